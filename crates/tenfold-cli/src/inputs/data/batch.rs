//! Rows that run in one call.

use tenfold_ir::{Result, Tensor};
use tenfold_tf::host::rows::join_rows;

use super::binding::{Binding, Item, Slot};
use super::record::Place;

#[derive(Clone)]
pub(super) struct Row {
    pub place: Place,
    /// One for each slot.
    pub items: Vec<Item>,
}

impl Row {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        const OVERHEAD: usize = 256;
        let of = |tensor: &Tensor| match tensor.as_strings() {
            Ok(strings) => strings.iter().map(|text| size_of_val(text) + text.len()).sum(),
            Err(_) => tensor.bytes().len(),
        };
        let each = self.items.iter().map(|item| match item {
            Item::Example(tensor) | Item::Alone(tensor) => OVERHEAD + of(tensor),
            Item::Nested(nest) => OVERHEAD + of(nest.values()),
            Item::Absent => size_of::<Item>(),
        });
        size_of::<Row>() + each.sum::<usize>()
    }

    /// Whether the two can be in one batch. Nothing is padded, since that could change results.
    pub fn joins(&self, other: &Row) -> bool {
        self.items.iter().zip(&other.items).all(|pair| match pair {
            (Item::Example(a), Item::Example(b)) => a.shape() == b.shape(),
            (Item::Absent, Item::Absent) | (Item::Nested(_), Item::Nested(_)) => true,
            _ => false,
        })
    }
}

pub struct Batch<'d, 'a> {
    pub(super) binding: &'d Binding<'a>,
    pub(super) rows: Vec<Row>,
}

impl Batch<'_, '_> {
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// The size of the inputs' first axis; `None` if they have no batch axis.
    pub fn size(&self) -> Option<usize> {
        let is_batched = |item: &Item| matches!(item, Item::Example(_) | Item::Nested(_));
        let size = self.binding.batch_size.unwrap_or(self.count());
        self.rows[0].items.iter().any(is_batched).then_some(size)
    }

    /// Where a row is, in words.
    pub fn place(&self, row: usize) -> String {
        self.rows[row].place.describe()
    }

    /// The file, if the row is a whole one.
    pub fn file(&self, row: usize) -> Option<&str> {
        let place = &self.rows[row].place;
        place.row.is_none().then_some(&place.file)
    }

    pub fn inputs(&self) -> Result<Vec<(String, Tensor)>> {
        self.join(&self.rows)
    }

    /// The inputs of one row alone.
    pub fn inputs_of(&self, row: usize) -> Result<Vec<(String, Tensor)>> {
        self.join(&self.rows[row..=row])
    }

    /// Where the signature fixes the size of a batch, copies of the last row fill it.
    fn join(&self, rows: &[Row]) -> Result<Vec<(String, Tensor)>> {
        let size = self.binding.batch_size.unwrap_or(rows.len());
        tenfold_tensor::limits::check_allocation(size, size_of::<&Item>())?;
        let mut inputs = Vec::new();
        for (index, slot) in self.binding.slots.iter().enumerate() {
            let items = (0..size).map(|row| &rows[row.min(rows.len() - 1)].items[index]);
            match (slot, &rows[0].items[index]) {
                (Slot::Dense(spec), Item::Alone(whole)) => {
                    inputs.push((spec.name().into(), whole.clone()))
                }
                (Slot::Dense(spec), Item::Example(first)) => {
                    let parts = items.filter_map(|item| match item {
                        Item::Example(example) => Some(example),
                        _ => None,
                    });
                    let shape = [&[size], first.shape()].concat();
                    let batch = join_rows(first.dtype(), &shape, &parts.collect::<Vec<_>>());
                    inputs.push((spec.name().into(), batch?));
                }
                (Slot::Nested(composite), _) => {
                    let nests = items.filter_map(|item| match item {
                        Item::Nested(nest) => Some(nest),
                        _ => None,
                    });
                    let components = composite.join(&nests.collect::<Vec<_>>());
                    inputs.extend(components.map_err(|cause| rows[0].place.blame(cause))?);
                }
                _ => {}
            }
        }
        Ok(inputs)
    }
}

//! Feature crosses: for each row, every way to take one value from each input, joined or hashed.

use std::borrow::Cow;

use tenfold_tensor::limits::check_allocation;
use tenfold_text::hash::{fingerprint_cat64, fingerprint64, strong_hash};

use super::coo::{self, Sparse};
use crate::ops::collector::{any_vector, exact_indices, integer, integers, with_room};
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;
use crate::ops::ragged::RowSplits;

const SEPARATOR: &[u8] = b"_X_";

/// One input: strings or `i64`, and where the values of each row start.
struct Column<'a> {
    values: &'a Tensor,
    splits: Vec<usize>,
    is_dense: bool,
}

impl<'a> Column<'a> {
    fn sparse(input: Sparse<'a>) -> Result<Column<'a>> {
        let input = input.read()?;
        let mut splits = repeated(&[input.sizes()?[0].saturating_add(1)], 0)?;
        // As in TensorFlow, a row that is out of order ends the input.
        let mut entry = 0;
        for (row, end) in splits.iter_mut().skip(1).enumerate() {
            while entry < input.count() && input.index(entry)[0] == row as i64 {
                entry += 1;
            }
            *end = entry;
        }
        Ok(Column { values: input.values, splits, is_dense: false })
    }

    fn dense(input: &'a Operand) -> Result<Column<'a>> {
        let values = input.data()?;
        let mut splits = with_room(values.shape()[0].saturating_add(1))?;
        splits.extend((0..=values.shape()[0]).map(|row| row * values.shape()[1]));
        Ok(Column { values, splits, is_dense: true })
    }

    fn ragged(values: &'a Operand, splits: &Operand) -> Result<Column<'a>> {
        let (values, splits) = (values.data()?, RowSplits::read(splits)?);
        splits.expect_cover(values.len())?;
        Ok(Column { values, splits: splits.into(), is_dense: false })
    }

    fn texts(&self) -> Result<Vec<Cow<'a, [u8]>>> {
        Ok(match self.values.as_strings() {
            Ok(strings) => strings.iter().map(|text| text[..].into()).collect(),
            Err(_) => {
                let numbers = self.values.as_slice::<i64>()?.iter();
                numbers.map(|number| number.to_string().into_bytes().into()).collect()
            }
        })
    }

    fn hashes(&self, text: impl Fn(&[u8]) -> u64, number: impl Fn(i64) -> u64) -> Result<Vec<u64>> {
        Ok(match self.values.as_strings() {
            Ok(strings) => strings.iter().map(|string| text(string)).collect(),
            Err(_) => self.values.as_slice()?.iter().map(|&value| number(value)).collect(),
        })
    }
}

struct Cross<'a> {
    columns: Vec<Column<'a>>,
    /// Where the combinations of each row start.
    splits: Vec<usize>,
}

impl<'a> Cross<'a> {
    fn new(columns: Vec<Column<'a>>) -> Result<Cross<'a>> {
        let rows = columns.first().map_or(0, |column| column.splits.len() - 1);
        for found in columns.iter().map(|column| column.splits.len() - 1) {
            ensure!(found == rows, "needs inputs with one batch size, but got {rows} and {found}");
        }
        let mut splits = vec![0_usize];
        for row in 0..rows {
            let lengths = columns.iter().map(|column| column.splits[row + 1] - column.splits[row]);
            splits.push(splits[row].saturating_add(lengths.fold(1, usize::saturating_mul)));
        }
        Ok(Cross { columns, splits })
    }

    fn of(sparse: Vec<Sparse<'a>>, dense: &'a [Operand]) -> Result<Cross<'a>> {
        let columns = sparse.into_iter().map(Column::sparse).chain(dense.iter().map(Column::dense));
        Cross::new(columns.collect::<Result<_>>()?)
    }

    fn count(&self) -> usize {
        self.splits[self.splits.len() - 1]
    }

    /// `combine` gets the position in each column; that in the last one changes fastest.
    fn map<T>(&self, mut combine: impl FnMut(&[usize]) -> T) -> Result<Vec<T>> {
        let (mut results, mut chosen) = (with_room(self.count())?, vec![0; self.columns.len()]);
        for (row, ends) in self.splits.windows(2).enumerate() {
            chosen.iter_mut().zip(&self.columns).for_each(|(at, column)| *at = column.splits[row]);
            for _ in ends[0]..ends[1] {
                results.push(combine(&chosen));
                for (at, column) in chosen.iter_mut().zip(&self.columns).rev() {
                    *at += 1;
                    if *at < column.splits[row + 1] {
                        break;
                    }
                    *at = column.splits[row];
                }
            }
        }
        Ok(results)
    }

    fn joined(&self, separator: &[u8]) -> Result<Tensor> {
        let texts: Vec<_> = self.columns.iter().map(Column::texts).collect::<Result<_>>()?;
        let longest = texts.iter().filter_map(|texts| texts.iter().map(|text| text.len()).max());
        let longest: usize = longest.map(|length| length + separator.len()).sum();
        check_allocation(self.count(), size_of::<Vec<u8>>() + longest)?;
        let mut parts = Vec::with_capacity(texts.len());
        let strings = self.map(|chosen| {
            parts.clear();
            parts.extend(texts.iter().zip(chosen).map(|(texts, &at)| &texts[at][..]));
            parts.join(separator)
        })?;
        Ok(Tensor::from_strings(&[self.count()], strings)?)
    }

    /// Chains the hashes of each combination, after `key` if there is one.
    fn hashed(
        &self,
        hashes: impl Fn(&Column) -> Result<Vec<u64>>,
        key: Option<i64>,
        buckets: i64,
    ) -> Result<Tensor> {
        let hashes: Vec<_> = self.columns.iter().map(hashes).collect::<Result<_>>()?;
        let buckets = if buckets > 0 { buckets } else { i64::MAX } as u64;
        Ok(Tensor::vector(self.map(|chosen| {
            let parts = hashes.iter().zip(chosen).map(|(hashes, &at)| hashes[at]);
            let hash = key.map(|key| key as u64).into_iter().chain(parts).reduce(fingerprint_cat64);
            (hash.unwrap_or(0) % buckets) as i64
        })?))
    }

    /// The values of the two ops whose attributes choose between joining and hashing.
    fn values(&self, dtype: DType, key: i64, buckets: i64) -> Result<Tensor> {
        let hashes = |column: &Column| column.hashes(fingerprint64, |number| number as u64);
        match dtype {
            DType::String => self.joined(SEPARATOR),
            DType::I64 => self.hashed(hashes, Some(key), buckets),
            _ => Err(error!("gives strings or int64, not {dtype}")),
        }
    }

    fn into_sparse(self, values: Tensor) -> Result<[Tensor; 3]> {
        let lengths = self.splits.windows(2).map(|ends| (ends[1] - ends[0]) as i64);
        let mut indices = with_room(2 * values.len())?;
        for (row, length) in lengths.clone().enumerate() {
            indices.extend((0..length).flat_map(|at| [row as i64, at]));
        }
        coo::results(indices, values, vec![lengths.len() as i64, lengths.max().unwrap_or(0)])
    }
}

fn verify_inputs(sparse: Vec<Sparse>, dense: &[Operand]) -> Result<()> {
    for input in sparse {
        input.verify()?;
        input.2.expect_shape("shapes", &[2][..].into())?;
    }
    dense.iter().try_for_each(|input| input.expect_rank("dense_inputs", 2))
}

macro_rules! sparse_crosses {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($($operand:tt)*) { $($attribute:tt)* }
        element: $element:expr, values: $values:expr;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(
                indices: [Index],
                values: [Tensor],
                shapes: [Index],
                dense_inputs: [Tensor],
                $($operand)*
            ) { $($attribute)* } -> output_indices, output_values, output_shape
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                let sparse = Sparse::each(&self.indices, &self.values, &self.shapes)?;
                verify_inputs(sparse, &self.dense_inputs)
            }

            fn infer(&self) -> Result<[Type; 3]> {
                let element: fn(&Self) -> DType = $element;
                Ok(coo::types(Dim::UNKNOWN, 2.into(), element(self)))
            }

            fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
                let sparse = Sparse::each(&self.indices, &self.values, &self.shapes)?;
                let cross = Cross::of(sparse, &self.dense_inputs)?;
                let values: fn(&Self, &Cross) -> Result<Tensor> = $values;
                let values = values(self, &cross)?;
                cross.into_sparse(values)
            }
        }
    )*};
}

sparse_crosses! {
    /// The crosses of sparse and dense matrices, joined by `_X_` or hashed.
    "tf.SparseCross" SparseCross() {
        hashed_output: bool,
        num_buckets: i64,
        hash_key: i64,
        out_type: DType => |op| derived::element_of(op, 1),
        internal_type: DType,
    }
    element: |op| op.out_type,
    values: |op, cross| {
        let is_text = |column: &Column| column.values.dtype() == DType::String;
        ensure!(
            op.internal_type != DType::String || cross.columns.iter().all(is_text),
            "needs only strings, since 'internal_type' is string"
        );
        cross.values(op.out_type, op.hash_key, op.num_buckets)
    };

    /// The crosses of sparse and dense matrices, joined by `sep`.
    "tf.SparseCrossV2" SparseCrossV2(sep: Text) {}
    element: |_| DType::String,
    values: |op, cross| {
        op.sep.expect_rank("sep", 0)?;
        cross.joined(&op.sep.strings()?[0])
    };

    /// The crosses of sparse and dense matrices, hashed, and with `strong_hash` salted too.
    "tf.SparseCrossHashed" SparseCrossHashed(num_buckets: Index, strong_hash: Bool, salt: Index) {}
    element: |_| DType::I64,
    values: SparseCrossHashed::hashed;
}

impl SparseCrossHashed {
    fn hashed(&self, cross: &Cross) -> Result<Tensor> {
        self.strong_hash.expect_one_element("strong_hash")?;
        self.salt.expect_shape("salt", &[2][..].into())?;
        let (is_strong, salt) = (self.strong_hash.slice::<bool>()?[0], integers(&self.salt)?);
        let text = |bytes: &[u8]| match is_strong {
            true => strong_hash([salt[0] as u64, salt[1] as u64], bytes),
            false => fingerprint64(bytes),
        };
        // TensorFlow hashes only the low four bytes of an integer, and a dense one not at all.
        let hashes = |column: &Column| {
            column.hashes(text, |number| match column.is_dense && !is_strong {
                true => number as u64,
                false => text(&number.to_le_bytes()[..4]),
            })
        };
        cross.hashed(hashes, None, integer("num_buckets", &self.num_buckets)?)
    }
}

host_op! {
    /// The ragged crosses of ragged, sparse and dense matrices, taken in `input_order`.
    Pure "tf.RaggedCross" RaggedCross(
        ragged_values: [Tensor],
        ragged_row_splits: [Index],
        sparse_indices: [Index],
        sparse_values: [Tensor],
        sparse_shape: [Index],
        dense_inputs: [Tensor],
    ) {
        input_order: Name,
        hashed_output: bool,
        num_buckets: i64,
        hash_key: i64,
        out_values_type: DType => derived::element,
        out_row_splits_type: DType => |op| derived::element_of(op, 1),
    } -> output_values, output_row_splits
}

impl RaggedCross {
    fn sparse(&self) -> Result<Vec<Sparse<'_>>> {
        Sparse::each(&self.sparse_indices, &self.sparse_values, &self.sparse_shape)
    }
}

impl HostRules for RaggedCross {
    fn verify(&self) -> Result<()> {
        let (values, splits) = (self.ragged_values.len(), self.ragged_row_splits.len());
        ensure!(values == splits, "needs splits for {values} ragged inputs, but got {splits}");
        self.ragged_values.iter().try_for_each(|values| values.expect_rank("ragged_values", 1))?;
        verify_inputs(self.sparse()?, &self.dense_inputs)
    }

    fn infer(&self) -> Result<[Type; 2]> {
        Ok([self.out_values_type, self.out_row_splits_type].map(any_vector))
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        let mut ragged = self.ragged_values.iter().zip(&self.ragged_row_splits);
        let (mut sparse, mut dense) = (self.sparse()?.into_iter(), self.dense_inputs.iter());
        let count = ragged.len() + sparse.len() + dense.len();
        let column = |kind| match kind {
            'R' => ragged.next().map(|(values, splits)| Column::ragged(values, splits)),
            'S' => sparse.next().map(Column::sparse),
            'D' => dense.next().map(Column::dense),
            _ => None,
        };
        let columns: Option<Result<Vec<Column>>> = self.input_order.chars().map(column).collect();
        let columns = columns.filter(|_| self.input_order.len() == count).ok_or_else(|| {
            error!("needs an R, S or D for each input, but 'input_order' is {:?}", self.input_order)
        })?;
        let cross = Cross::new(columns?)?;
        let values = cross.values(self.out_values_type, self.hash_key, self.num_buckets)?;
        Ok([values, exact_indices(self.out_row_splits_type, &cross.splits)?])
    }
}

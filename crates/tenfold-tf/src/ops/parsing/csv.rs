//! Splits lines of CSV into typed columns.

use std::borrow::Cow;
use std::sync::Arc;

use tenfold_text::numbers;

use crate::ops::collector::with_room;
use crate::ops::prelude::*;

host_op! {
    /// A tensor for each column of `records`. An empty field takes its column's default.
    Pure "tf.DecodeCSV" DecodeCSV(records: Text, record_defaults: [Tensor]) {
        field_delim: Arc<[u8]> = Arc::from(*b","),
        use_quote_delim: bool = true,
        na_value: Arc<[u8]> = Arc::from(*b""),
        select_cols: List<i64> = List::default(),
    } -> [output]
}

impl HostRules for DecodeCSV {
    fn verify(&self) -> Result<()> {
        let (length, columns) = (self.field_delim.len(), &self.select_cols);
        ensure!(length == 1, "needs a separator of one byte, but got {length}");
        ensure!(
            columns.is_empty() || columns.len() == self.record_defaults.len(),
            "needs a default for each of {} selected columns, but got {}",
            columns.len(),
            self.record_defaults.len()
        );
        let is_rising = columns.is_sorted_by(|a, b| a < b) && columns.iter().all(|&at| at >= 0);
        ensure!(is_rising, "needs 'select_cols' to rise from 0 or more, but got {:?}", columns.0);
        for default in &self.record_defaults {
            let (rank, count) = (default.rank(), default.shape().element_count().get());
            ensure!(
                rank <= Some(1) && count <= Some(1),
                "needs at most one default for a column, but got the shape {}",
                default.shape()
            );
        }
        Ok(())
    }

    fn infer(&self) -> Result<Vec<Type>> {
        let column = |default: &Operand| default.with_shape(self.records.shape().clone());
        self.record_defaults.iter().map(column).collect()
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let (records, width) = (self.records.strings()?, self.record_defaults.len());
        let mut fields = with_room(records.len().saturating_mul(width))?;
        for (row, record) in records.iter().enumerate() {
            let fault = |cause| error!("cannot read record {row}: {cause}");
            self.split(record, &mut fields).map_err(fault)?;
            let found = fields.len() - row * width;
            ensure!(found == width, "needs {width} fields in record {row}, but got {found}");
        }
        let shape = self.records.data()?.shape();
        let column = |(index, default): (usize, &Operand)| {
            let given = fields.iter().skip(index).step_by(width).map(|field| {
                Some(&field[..]).filter(|field| !field.is_empty() && **field != *self.na_value)
            });
            match default.dtype()? {
                dtype if dtype != DType::String => {
                    let default: Vec<_> = default.data()?.scalars().collect();
                    let parsed =
                        values(given, &default, index, |field| numbers::parse(field, dtype))?;
                    Ok(Tensor::from_fn(dtype, shape, |row| parsed[row])?)
                }
                _ => {
                    let copy = |field: &[u8]| Some(field.to_vec());
                    Ok(Tensor::from_strings(
                        shape,
                        values(given, default.strings()?, index, copy)?,
                    )?)
                }
            }
        };
        self.record_defaults.iter().enumerate().map(column).collect()
    }
}

impl DecodeCSV {
    /// Adds the selected fields of `record`.
    fn split<'a>(
        &self,
        record: &'a [u8],
        fields: &mut Vec<Cow<'a, [u8]>>,
    ) -> Result<(), &'static str> {
        let (separator, mut wanted) = (self.field_delim[0], &self.select_cols[..]);
        let takes_all = wanted.is_empty();
        let (mut rest, mut column) = (record, 0);
        while let [first, after @ ..] = rest {
            let field = match first {
                b'\n' | b'\r' => {
                    rest = after;
                    continue;
                }
                b'"' if self.use_quote_delim => {
                    rest = after;
                    unquote(&mut rest, separator)?.into()
                }
                _ => {
                    let end = memchr::memchr(separator, rest).unwrap_or(rest.len());
                    let field = &rest[..end];
                    rest = rest.get(end + 1..).unwrap_or_default();
                    let quote = if self.use_quote_delim { b'"' } else { b'\n' };
                    if field.iter().any(|&byte| [quote, b'\n', b'\r'].contains(&byte)) {
                        return Err("a field without quotes holds a quote or a line break");
                    }
                    Cow::Borrowed(field)
                }
            };
            if takes_all {
                fields.push(field);
            } else if wanted[0] == column {
                fields.push(field);
                wanted = &wanted[1..];
                if wanted.is_empty() {
                    return Ok(());
                }
            }
            column += 1;
        }
        if record.last() == Some(&separator) && (takes_all || wanted[0] == column) {
            fields.push(Cow::Borrowed(&[]));
        }
        Ok(())
    }
}

/// Takes a field from after its opening quote, with its closing quote and the separator.
fn unquote(rest: &mut &[u8], separator: u8) -> Result<Vec<u8>, &'static str> {
    let mut field = Vec::new();
    loop {
        let quote = memchr::memchr(b'"', rest).ok_or("a quoted field does not end")?;
        field.extend_from_slice(&rest[..quote]);
        let next = rest.get(quote + 1).copied();
        *rest = rest.get(quote + 2..).unwrap_or_default();
        match next {
            None => return Ok(field),
            Some(next) if next == separator => return Ok(field),
            Some(b'"') => field.push(b'"'),
            Some(_) => return Err("a quote inside a quoted field is not doubled"),
        }
    }
}

fn values<'a, T: Clone>(
    fields: impl Iterator<Item = Option<&'a [u8]>>,
    default: &[T],
    column: usize,
    parse: impl Fn(&[u8]) -> Option<T>,
) -> Result<Vec<T>> {
    let value = |(row, field): (usize, Option<&[u8]>)| match field {
        None => (default.first().cloned())
            .ok_or_else(|| error!("needs a value in field {column} of record {row}")),
        Some(field) => parse(field).ok_or_else(|| {
            let shown = String::from_utf8_lossy(&field[..field.len().min(80)]);
            error!("cannot read {shown:?}, field {column} of record {row}, as a number of its type")
        }),
    };
    fields.enumerate().map(value).collect()
}

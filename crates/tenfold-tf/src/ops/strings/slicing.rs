//! Ops that measure strings and take them apart.

use tenfold_ir::attribute_enum;
use tenfold_text::unicode::is_trail;
use tenfold_text::{is_space, strip, strip_start};

use super::{Strings, TextOperand, elementwise, shown, vector_of};
use crate::ops::prelude::*;

attribute_enum! {
    /// What positions in a string count.
    pub Unit { Byte = "BYTE", Character = "UTF8_CHAR" }
}

host_op! {
    /// The length of each string.
    Pure "tf.StringLength" StringLength(input: Text) { unit: Unit = Unit::Byte } -> output
}

host_op! {
    /// Removes the ASCII spaces from both ends of each string.
    Pure "tf.StringStrip" StringStrip(input: Text) -> output
}

elementwise! {
    StringLength(input) -> I32, |op, _| op.input.map_numbers(|string| match op.unit {
        Unit::Byte => string.len() as i32,
        Unit::Character => string.iter().filter(|&&byte| !is_trail(byte)).count() as i32,
    });
    StringStrip(input) -> String, |op, _| op.input.map_strings(|string| Ok(strip(string).into()));
}

host_op! {
    /// At most `len` units of each string, from `pos`, which may count from the end.
    Pure "tf.Substr" Substr(input: Text, pos: (T & Index), len: (T & Index))
        { unit: Unit = Unit::Byte } -> output
}

impl HostRules for Substr {
    fn verify(&self) -> Result<()> {
        self.len.expect_shape("len", self.pos.shape())
    }

    fn infer(&self) -> Result<Type> {
        self.input.with_shape(self.input.shape().broadcast(self.pos.shape())?)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (input, starts, lengths) = (self.input.data()?, self.pos.i64s()?, self.len.i64s()?);
        let (shape, mut parts) = (self.infer()?.static_dims()?, Strings::default());
        for position in 0..tenfold_tensor::element_count(&shape)? {
            let string = &input.as_strings()?[broadcast_source(position, &shape, input.shape())];
            let at = broadcast_source(position, &shape, self.pos.data()?.shape());
            let part = match self.unit {
                Unit::Byte => some_bytes(string, starts[at], lengths[at]),
                Unit::Character => some_characters(string, starts[at], lengths[at]),
            };
            parts.push(part.ok_or_else(|| {
                error!("got the position {}, which is outside {}", starts[at], shown(string))
            })?)?;
        }
        parts.shaped(&shape)
    }
}

/// Where the element at `position` of a broadcast to `shape` comes from.
fn broadcast_source(mut position: usize, shape: &[usize], source: &[usize]) -> usize {
    let (mut found, mut stride) = (0, 1);
    for (size, own) in shape.iter().rev().zip(source.iter().rev()) {
        found += position % size % own * stride;
        (position, stride) = (position / size, stride * own);
    }
    found
}

fn some_bytes(string: &[u8], start: i64, length: i64) -> Option<&[u8]> {
    let start = if start < 0 { start + string.len() as i64 } else { start };
    let rest = string.get(usize::try_from(start).ok()?..)?;
    Some(&rest[..rest.len().min(length.try_into().unwrap_or(usize::MAX))])
}

fn some_characters(string: &[u8], start: i64, length: i64) -> Option<&[u8]> {
    let is_edge = |&at: &usize| at == 0 || string.get(at).is_none_or(|&byte| !is_trail(byte));
    let mut edges = (0..=string.len()).filter(is_edge);
    let first = match usize::try_from(start) {
        Ok(start) => edges.nth(start)?,
        Err(_) if length < 0 => return None,
        Err(_) => edges.nth_back(start.unsigned_abs().try_into().ok()?)?,
    };
    let last = (first..=string.len()).filter(is_edge).nth(length.try_into().unwrap_or(0));
    Some(&string[first..last.unwrap_or(string.len())])
}

host_op! {
    /// Cuts each string at any byte of `delimiter`, or into bytes, and gives a sparse matrix.
    Pure "tf.StringSplit" StringSplit(input: Text, delimiter: Text) { skip_empty: bool = true }
        -> indices, values, shape
}

impl HostRules for StringSplit {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank("input", 1)?;
        self.delimiter.expect_rank("delimiter", 0)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        Ok(sparse_matrix())
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let delimiters = self.delimiter.string("delimiter")?;
        split(&self.input, |string, parts| match delimiters {
            _ if string.is_empty() => {}
            [] => parts.extend(string.chunks(1)),
            _ => {
                let all = string.split(|byte| delimiters.contains(byte));
                parts.extend(all.filter(|part| !(self.skip_empty && part.is_empty())));
            }
        })
    }
}

host_op! {
    /// Cuts each string at `sep`, or at runs of spaces, and gives a sparse matrix.
    Pure "tf.StringSplitV2" StringSplitV2(input: Text, sep: Text) { maxsplit: i64 = -1 }
        -> indices, values, shape
}

impl HostRules for StringSplitV2 {
    fn verify(&self) -> Result<()> {
        self.input.expect_rank("input", 1)?;
        self.sep.expect_rank("sep", 0)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        Ok(sparse_matrix())
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
        let (separator, most) =
            (self.sep.string("sep")?, self.maxsplit.try_into().unwrap_or(usize::MAX));
        if separator.is_empty() {
            return split(&self.input, |mut rest, parts| {
                while parts.len() < most {
                    rest = strip_start(rest);
                    let length = rest.iter().take_while(|&&byte| !is_space(byte)).count();
                    if length == 0 {
                        return;
                    }
                    parts.push(&rest[..length]);
                    rest = strip_start(&rest[length..]);
                }
                parts.push(rest);
            });
        }
        let finder = memchr::memmem::Finder::new(separator);
        split(&self.input, |string, parts| {
            let mut start = 0;
            for end in finder.find_iter(string).take(most) {
                parts.push(&string[start..end]);
                start = end + separator.len();
            }
            parts.push(&string[start..]);
        })
    }
}

fn sparse_matrix() -> [Type; 3] {
    let indices = Type::tensor([Dim::UNKNOWN, 2.into()][..].into(), DType::I64);
    [indices, vector_of(DType::String), Type::ranked(&[2], DType::I64)]
}

fn split<'a>(
    input: &'a Operand,
    cut: impl Fn(&'a [u8], &mut Vec<&'a [u8]>),
) -> Result<[Tensor; 3]> {
    let (strings, mut values) = (input.strings()?, Strings::default());
    let (mut indices, mut parts, mut widest) = (Vec::new(), Vec::new(), 0);
    for (string, row) in strings.iter().zip(0_i64..) {
        cut(string, &mut parts);
        widest = widest.max(parts.len());
        for (part, column) in parts.drain(..).zip(0..) {
            values.push(part)?;
            indices.extend([row, column]);
        }
    }
    let shape = Tensor::vector(vec![strings.len() as i64, widest as i64]);
    Ok([Tensor::from_vec(&[values.len(), 2], indices)?, values.vector()?, shape])
}

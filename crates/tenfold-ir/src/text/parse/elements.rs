//! Constant tensors and dense arrays. A literal's type comes after it, so the literal is skipped,
//! and then read straight into the bytes of that type.

use tenfold_tensor::limits::{MAX_RANK, check_allocation};
use tenfold_tensor::{Buffer, element_count};

use super::Parser;
use super::attributes::is_plain_number;
use super::tokens::hex_byte;
use crate::{Attribute, DType, Dims, Elements, Result, Tensor, Type, ensure, error};

/// The elements of a literal, as they are read.
struct Sink<'t> {
    element: &'t Type,
    dtype: DType,
    bytes: Vec<u8>,
    strings: Vec<Vec<u8>>,
}

impl<'t> Sink<'t> {
    fn new(element: &'t Type, dtype: DType) -> Sink<'t> {
        Sink { element, dtype, bytes: Vec::new(), strings: Vec::new() }
    }

    fn finish(self, dims: &[usize]) -> Result<Tensor> {
        Ok(match self.dtype {
            DType::String => Tensor::from_strings(dims, self.strings)?,
            dtype => Tensor::from_buffer(dtype, dims, Buffer::new(self.bytes))?,
        })
    }
}

impl<'a> Parser<'a> {
    /// `dense<...> : type` and its like, if one comes next.
    pub(super) fn optional_elements(&mut self) -> Result<Option<(Attribute, Type)>> {
        let start = self.mark();
        let Some(keyword) =
            ["dense", "dense_resource", "sparse"].into_iter().find(|word| self.eat(word))
        else {
            return Ok(None);
        };
        let open = self.mark();
        self.skip_literal()?;
        self.expect(":")?;
        let ty = self.ty()?;
        let end = std::mem::replace(&mut self.position, open);
        let attribute = self.elements(keyword, &ty).map_err(|error| self.place(start, error))?;
        self.position = end;
        Ok(Some((attribute, ty)))
    }

    fn skip_literal(&mut self) -> Result<()> {
        let start = self.mark();
        self.expect("<")?;
        loop {
            self.take_while(|byte| byte.is_ascii() && !matches!(byte, b'>' | b'"' | b'/' | b':'));
            match self.peek() {
                b'>' => return self.expect(">"),
                b'"' => drop(self.raw_string()?),
                _ if self.is_at_end() => {
                    return Err(self.error_at(start, "this bracket is never closed"));
                }
                b':' | b'/' | 0x80.. => return Err(self.expected("an element or '>'")),
                _ => {}
            }
        }
    }

    /// What is between the angle brackets. Elements that no tensor can hold are kept as text.
    fn elements(&mut self, keyword: &str, ty: &Type) -> Result<Attribute> {
        let open = self.position;
        if let Some(dtype) = ty.storage() {
            let dims = ty.shape().to_static().filter(|_| ty.is_tensor());
            let dims = dims.ok_or_else(|| {
                error!("a constant must be a tensor of known sizes, but got {ty}")
            })?;
            check_allocation(element_count(&dims)?, dtype.width())
                .map_err(|error| error!("the constant {ty} is too large: {error}"))?;
            self.expect("<")?;
            let data = match keyword {
                "dense" => Some(self.dense(ty.element(), dtype, &dims)?),
                "sparse" => Some(self.sparse(ty.element(), dtype, &dims)?),
                _ => self.resource(dtype, &dims)?,
            };
            self.expect(">")?;
            if let Some(data) = data {
                return Elements::new(ty.clone(), data).map(Attribute::Elements);
            }
        }
        self.position = open;
        Ok(Attribute::Opaque(format!("{} : {ty}", self.opaque_text(keyword)?).into()))
    }

    /// A tensor of the sizes `dims`, or a scalar that fills them.
    fn dense(&mut self, element: &Type, dtype: DType, dims: &[usize]) -> Result<Tensor> {
        let is_empty = dims.contains(&0);
        let data = match self.peek() {
            b'>' if is_empty => return Sink::new(element, dtype).finish(dims),
            b'"' if dtype != DType::String => from_hex(self.raw_string()?, dtype, dims)?,
            _ => self.literal(element, dtype)?,
        };
        if is_empty && data.is_empty() {
            return Sink::new(element, dtype).finish(dims);
        }
        let found = data.shape();
        ensure!(
            found.is_empty() || found == dims,
            "the elements have the shape {found:?}, but their type has {dims:?}"
        );
        Ok(data)
    }

    /// Elements in nested square brackets, which give the shape.
    fn literal(&mut self, element: &Type, dtype: DType) -> Result<Tensor> {
        let mut sink = Sink::new(element, dtype);
        let dims = self.literal_rows(&mut sink, 0)?;
        sink.finish(&dims)
    }

    fn literal_rows(&mut self, sink: &mut Sink, depth: usize) -> Result<Dims> {
        if !self.eat("[") {
            self.element(sink)?;
            return Ok(Dims::new());
        }
        if depth == MAX_RANK {
            return Err(self.error(format!("the rank is above the limit of {MAX_RANK}")));
        }
        let (mut count, mut row_dims) = (0, Dims::new());
        let mut is_done = self.eat("]");
        while !is_done {
            let start = self.mark();
            let dims = self.literal_rows(sink, depth + 1)?;
            if count > 0 && dims != row_dims {
                let message =
                    format!("this row has the shape {dims:?}, but the first has {row_dims:?}");
                return Err(self.error_at(start, message));
            }
            (count, row_dims) = (count + 1, dims);
            is_done = self.ends_list("]")?;
        }
        row_dims.insert(0, count);
        Ok(row_dims)
    }

    fn element(&mut self, sink: &mut Sink) -> Result<()> {
        match sink.dtype {
            DType::String => sink.strings.push(self.string()?.into_owned()),
            DType::Bool if self.eat("true") => sink.bytes.push(1),
            DType::Bool if self.eat("false") => sink.bytes.push(0),
            DType::C64 | DType::C128 => {
                for token in ["(", ","] {
                    self.expect(token)?;
                    self.real_element(sink)?;
                }
                self.expect(")")?;
            }
            _ => self.real_element(sink)?,
        }
        Ok(())
    }

    fn real_element(&mut self, sink: &mut Sink) -> Result<()> {
        let (number, dtype) = (self.number()?, sink.dtype.real());
        let bits = self.number_bits(number, sink.element, dtype)?;
        sink.bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.width()]);
        Ok(())
    }

    /// `indices, values`, expanded to a dense tensor.
    fn sparse(&mut self, element: &Type, dtype: DType, dims: &[usize]) -> Result<Tensor> {
        ensure!(dtype != DType::String, "sparse constants of strings are not supported");
        let width = dtype.width();
        self.expanded_bytes = self.expanded_bytes.saturating_add(element_count(dims)? * width);
        check_allocation(self.expanded_bytes, 1)?;
        if self.peek() == b'>' {
            return Ok(Tensor::filled(dtype, dims, |_| {})?);
        }
        let indices = self.literal(&DType::I64.into(), DType::I64)?;
        let count = indices.shape().first().copied().unwrap_or(1);
        let indices = match indices.rank() {
            0 => indices.to_i64s()?.repeat(dims.len()),
            _ => indices.to_i64s()?,
        };
        ensure!(
            indices.len() == count * dims.len(),
            "each sparse index needs {} coordinates",
            dims.len()
        );
        self.expect(",")?;
        let values = self.dense(element, dtype, &[count])?;
        let offset = |entry: usize| {
            let index = &indices[entry * dims.len()..][..dims.len()];
            let offset = index.iter().zip(dims).try_fold(0, |offset, (&at, &size)| {
                usize::try_from(at).ok().filter(|&at| at < size).map(|at| offset * size + at)
            });
            offset.ok_or_else(|| error!("the sparse index {index:?} is outside the shape {dims:?}"))
        };
        let offsets: Vec<usize> = (0..count).map(offset).collect::<Result<_>>()?;
        Ok(Tensor::filled(dtype, dims, |bytes| {
            for (offset, value) in offsets.into_iter().zip(values.bytes().chunks(width).cycle()) {
                bytes[offset * width..][..width].copy_from_slice(value);
            }
        })?)
    }

    /// `<i64: 1, 2>`
    pub(super) fn dense_array(&mut self) -> Result<Attribute> {
        self.expect("<")?;
        let start = self.mark();
        let element = self.ty()?;
        let Some(dtype) = element.dtype().filter(|&dtype| is_plain_number(&element, dtype)) else {
            let message = format!("an array must hold integers or floats, but got {element}");
            return Err(self.error_at(start, message));
        };
        let mut sink = Sink::new(&element, dtype);
        let count = match self.peek() {
            b':' => self.list(":", ">", |p| p.element(&mut sink))?.len(),
            _ => self.expect(">").map(|()| 0)?,
        };
        Ok(Attribute::DenseArray(sink.finish(&[count])?.into()))
    }
}

/// The bytes that `0x0A1B...` stands for.
pub(super) fn decode_hex(text: &str) -> Result<Buffer> {
    let digits = text.strip_prefix("0x").map(|digits| digits.as_bytes().as_chunks::<2>());
    let (pairs, mut is_valid) =
        digits.map_or((&[][..], false), |(pairs, odd)| (pairs, odd.is_empty()));
    let buffer = Buffer::filled(pairs.len(), |bytes| {
        for (slot, &pair) in bytes.iter_mut().zip(pairs) {
            let byte = hex_byte(pair);
            is_valid &= byte.is_some();
            *slot = byte.unwrap_or(0);
        }
    });
    ensure!(is_valid, "a string of elements must be \"0x\" and then pairs of hexadecimal digits");
    Ok(buffer)
}

fn from_hex(text: &str, dtype: DType, dims: &[usize]) -> Result<Tensor> {
    let (buffer, count) = (decode_hex(text)?, element_count(dims)?);
    // Booleans take a byte each or, from older writers, a bit each.
    if dtype == DType::Bool && buffer.len() == count.div_ceil(8) && count > 1 {
        return Ok(Tensor::from_fn(dtype, dims, |at| {
            (buffer[at / 8] >> (at % 8) & 1 == 1).into()
        })?);
    }
    let is_splat = buffer.len() == dtype.width();
    Ok(Tensor::from_buffer(dtype, if is_splat { &[] } else { dims }, buffer)?)
}

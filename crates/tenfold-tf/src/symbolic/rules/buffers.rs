//! The buffers of tensor lists. One whose elements' shape is not known yet is a [`Blank`], for
//! which a value that no op defines stands until a write tells the shape.

use super::super::Symbolic;
use super::prelude::*;

/// A buffer in which no element is set.
#[derive(Clone, PartialEq)]
pub struct Blank<'a> {
    length: Size<'a>,
    elements: Partial<'a>,
    dtype: DType,
}

/// A shape of which the rank or some sizes may be unknown.
type Partial<'a> = Option<Vec<Option<Size<'a>>>>;

impl<'a> Symbolic<'a> {
    pub(super) fn blank(&self, x: Expr<'a>) -> Result<Option<Blank<'a>>> {
        Ok(self.blanks.borrow().get(&x.finish()?).cloned())
    }

    /// Zeros, or else what stands for `blank`.
    fn new_buffer(&self, blank: Blank<'a>) -> Result<Expr<'a>> {
        let complete =
            blank.elements.clone().and_then(|sizes| sizes.into_iter().collect::<Option<Vec<_>>>());
        if let Some(elements) = complete {
            return self.full(blank.dtype, &[vec![blank.length], elements].concat(), 0);
        }
        let value = self.b.module_mut().create_placeholder(Type::unranked(blank.dtype));
        self.blanks.borrow_mut().insert(value, blank);
        Ok(self.b.expr(value))
    }

    /// Zeros in place of `blank`, with the elements of a buffer of these sizes.
    pub(super) fn filled_like(&self, blank: Blank<'a>, dims: &[Size<'a>]) -> Result<Expr<'a>> {
        self.new_buffer(Blank {
            elements: Some(dims.iter().skip(1).copied().map(Some).collect()),
            ..blank
        })
    }
}

impl<'a> Node<'_, 'a> {
    /// The shape that an `element_shape` operand spells.
    fn partial_shape(&self) -> Partial<'a> {
        let size = |size: Size<'a>| (size.get() != Some(-1)).then_some(size);
        Some(
            self.contents(self.x[1])
                .filter(|_| self.x[1].rank() == 1)?
                .into_iter()
                .map(size)
                .collect(),
        )
    }

    pub(super) fn buffer(&self) -> Lowered<'a> {
        if let Some(dtype) = self.attribute::<DType>("dtype") {
            let length = self.sizes_in(0)?[0];
            return Ok(vec![self.new_buffer(Blank {
                length,
                elements: self.partial_shape(),
                dtype,
            })?]);
        }
        let (buffer, blank) = (self.x[0], self.blank(self.x[0])?);
        let (length, held) = match &blank {
            Some(blank) => (blank.length, blank.elements.clone()),
            None => match &self.dims(buffer)?[..] {
                [length, rest @ ..] => (*length, Some(rest.iter().copied().map(Some).collect())),
                [] => bail!("needs a list, but got a scalar"),
            },
        };
        Ok(match (self.name, blank) {
            ("_ShapeBuffer", blank) => {
                let elements = self.merged(held, self.partial_shape())?;
                vec![
                    blank
                        .map_or(Ok(buffer), |blank| self.new_buffer(Blank { elements, ..blank }))?,
                ]
            }
            ("_ResizeBuffer", Some(blank)) => {
                vec![self.new_buffer(Blank { length: self.sizes_in(1)?[0], ..blank })?]
            }
            ("_ResizeBuffer", None) => {
                let mut edges = vec![[self.int(0); 2]; buffer.rank()];
                edges[0][1] = self.sizes_in(1)?[0] - length;
                vec![self.pad(buffer, buffer.scalar_like(0), &edges, &[])?]
            }
            _ => {
                let scalar = Type::ranked(&[], DType::I32);
                let shape = match held {
                    Some(sizes) => {
                        let sizes: Vec<Size> =
                            sizes.iter().map(|size| size.unwrap_or(self.int(-1))).collect();
                        self.vector(&sizes)?.convert(DType::I32)
                    }
                    None => self.b.scalar(DType::I32, -1),
                };
                vec![self.tensor(&[length], &scalar)?, shape]
            }
        })
    }

    fn merged(&self, held: Partial<'a>, wanted: Partial<'a>) -> Result<Partial<'a>> {
        let (Some(one), Some(other)) = (&held, &wanted) else { return Ok(held.or(wanted)) };
        ensure!(one.len() == other.len(), "uses elements of different ranks in one list");
        let merge = |(&a, &b): (&Option<Size<'a>>, &Option<Size<'a>>)| {
            a.zip(b).map_or(Ok(()), |(a, b)| {
                self.require_equal(a, b, "the sizes of a list's elements")
            })?;
            Ok(a.or(b))
        };
        one.iter().zip(other).map(merge).collect::<Result<_>>().map(Some)
    }
}

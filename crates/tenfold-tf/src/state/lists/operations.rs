//! What each list op is on a buffer.

use tenfold_ir::{Attributes, Builder, DType, Result, Shape, Value, bail};

use super::classes::Class;
use crate::ops;
use crate::term::{Term, Terms, blame, shape_literal};

/// What a list has become.
#[derive(Clone, Copy)]
pub(super) struct List<'b> {
    pub buffer: Term<'b>,
    /// The number of elements, if the list is counted.
    pub count: Option<Term<'b>>,
}

impl<'b> List<'b> {
    pub fn finish(self) -> Result<(Value, Option<Value>)> {
        Ok((self.buffer.finish()?, self.count.map(Term::finish).transpose()?))
    }

    /// The length of the buffer and the shape of its elements.
    fn sizes(self) -> [Term<'b>; 2] {
        self.buffer.builder().terms::<ops::BufferSizes, 2>(&[self.buffer], |op| op)
    }

    fn length(self) -> Term<'b> {
        self.count.unwrap_or_else(|| self.sizes()[0])
    }

    fn with(self, buffer: Term<'b>) -> List<'b> {
        List { buffer, ..self }
    }
}

/// The rewriting of one op.
pub(super) struct Rewrite<'a, 'b> {
    pub b: &'b Builder,
    pub op: &'a str,
    /// What errors call it.
    pub name: &'a str,
    pub attributes: &'a Attributes,
    pub class: Class,
}

impl<'b> Rewrite<'_, 'b> {
    pub fn make_list(&self, operands: &[Term<'b>]) -> Result<List<'b>> {
        let (b, uncounted) = (self.b, |buffer| List { buffer, count: None });
        Ok(match (self.op, operands) {
            ("tf.EmptyTensorList", &[shape, bound]) if self.class.is_counted => {
                List { buffer: self.new_buffer(bound, shape), count: Some(b.int(0)) }
            }
            ("tf.EmptyTensorList", &[shape, _]) => uncounted(self.new_buffer(b.int(0), shape)),
            ("tf.TensorListReserve", &[shape, length]) => uncounted(self.new_buffer(length, shape)),
            ("tf.TensorListFromTensor", &[tensor, shape]) => uncounted(self.shaped(tensor, shape)),
            ("tf.TensorListScatter", &[tensor, indices, shape]) => {
                self.scatter(uncounted(self.new_buffer(b.int(0), shape)), tensor, indices, false)
            }
            ("tf.TensorListScatterV2", &[tensor, indices, shape, length]) => {
                let length = length.cast(DType::I32);
                // A length that is given is final.
                let indices = indices.cast(DType::I32);
                let fits = indices
                    .lt(length)
                    .reduce::<ops::All>()
                    .op::<ops::LogicalOr>(&[length.lt(b.int(0))], |op| op);
                fits.require(self.name, "needs indices below {} but got {}", &[length, indices]);
                let buffer = self.new_buffer(length.maximum(b.int(0)), shape);
                self.scatter(uncounted(buffer), tensor, indices, true)
            }
            ("tf.TensorListSplit", &[tensor, shape, lengths]) => {
                let (lengths, count) = (lengths.cast(DType::I32), lengths.size());
                let each = tensor.dim(0) / count.maximum(b.int(1));
                let message = "supports only equal lengths that add up to {} but got {}";
                lengths.eq(each).reduce::<ops::All>().require(
                    self.name,
                    message,
                    &[tensor.dim(0), lengths],
                );
                uncounted(
                    self.shaped(
                        tensor.reshape(tensor.dims_from(1).after(each).after(count)),
                        shape,
                    ),
                )
            }
            _ => bail!("{} is not supported on these operands", self.name),
        })
    }

    /// Gives the new list, if the op makes one, and its other results.
    pub fn use_list(
        &self,
        list: List<'b>,
        operands: &[Term<'b>],
    ) -> Result<(Option<List<'b>>, Vec<Term<'b>>)> {
        let b = self.b;
        let (changed, read) = (|list| (Some(list), Vec::new()), |tensor| (None, vec![tensor]));
        Ok(match (self.op, operands) {
            ("tf.TensorListLength", []) => read(list.length()),
            ("tf.TensorListElementShape", []) => read(list.sizes()[1]),
            ("tf.TensorListGetItem", &[index, shape]) => {
                read(self.gather(list, scalar(index), shape))
            }
            ("tf.TensorListGather", &[indices, shape]) => {
                read(self.gather(list, indices.cast(DType::I32), shape))
            }
            ("tf.TensorListStack", &[shape]) => read(self.stack(list, shape)),
            ("tf.TensorListConcat", []) => {
                let shape = self.attributes.value("element_shape").unwrap_or(Shape::UNRANKED);
                (None, self.concat(list, shape_literal(b, &shape)))
            }
            ("tf.TensorListConcatV2", &[shape, _]) => (None, self.concat(list, shape)),
            ("tf.TensorListSetItem", &[index, item]) => {
                changed(self.set(list, scalar(index), item))
            }
            ("tf.TensorListScatterIntoExistingList", &[tensor, indices]) => {
                changed(self.scatter(list, tensor, indices, true))
            }
            ("tf.TensorListResize", &[length]) => {
                changed(list.with(self.resized(list.buffer, length, false)))
            }
            ("tf.ZerosLike", []) => changed(list.with(list.buffer.zeros_like())),
            ("tf.TensorListPushBack", &[item]) => changed(self.push(list, item)),
            ("tf.TensorListPopBack", &[shape]) => {
                let (rest, item) = self.pop(list, shape);
                (Some(rest), vec![item])
            }
            _ => bail!("{} is not supported on these operands", self.name),
        })
    }

    /// The sums of the elements. A list in which none is set takes its shape from the other.
    pub fn add(&self, one: List<'b>, other: List<'b>) -> List<'b> {
        let lengths = [one.length(), other.length()];
        let message = "needs lists of one length, but got {} and {}";
        lengths[0].eq(lengths[1]).require(self.name, message, &lengths);
        let first = self.shaped(one.buffer, other.sizes()[1]);
        let mut second = self.shaped(other.buffer, one.sizes()[1]);
        if one.count.is_some() {
            // The sum has the bound of the first list.
            second = self.resized(second, one.sizes()[0], false);
        }
        one.with(first.op::<ops::AddN>(&[second], blame(self.name)))
    }

    fn new_buffer(&self, length: Term<'b>, shape: Term<'b>) -> Term<'b> {
        length.op::<ops::NewBuffer>(&[shape], |op| {
            blame(self.name)(op).attribute("dtype", self.class.dtype)
        })
    }

    fn shaped(&self, buffer: Term<'b>, shape: Term<'b>) -> Term<'b> {
        buffer.op::<ops::ShapeBuffer>(&[shape], blame(self.name))
    }

    fn resized(&self, buffer: Term<'b>, length: Term<'b>, if_known: bool) -> Term<'b> {
        buffer.op::<ops::ResizeBuffer>(&[length], |op| {
            blame(self.name)(op).attribute("if_known", if_known)
        })
    }

    fn check_indices(&self, list: List<'b>, indices: Term<'b>) {
        let (length, mut inside) = (list.length(), indices.ge(self.b.int(0)));
        inside = inside.and(indices.lt(length));
        if indices.ty().shape().rank() != Some(0) {
            inside = inside.reduce::<ops::All>();
        }
        inside.require(self.name, "index {} is outside a list of length {}", &[indices, length]);
    }

    fn gather(&self, list: List<'b>, indices: Term<'b>, shape: Term<'b>) -> Term<'b> {
        // Otherwise the gather's own check is the right one.
        if list.count.is_some() {
            self.check_indices(list, indices);
        }
        self.shaped(list.buffer, shape).gather(indices, self.name)
    }

    fn stack(&self, list: List<'b>, shape: Term<'b>) -> Term<'b> {
        let buffer = self.shaped(list.buffer, shape);
        let Some(count) = self.attributes.value::<i32>("num_elements").filter(|&count| count >= 0)
        else {
            return buffer;
        };
        let (count, length) = (self.b.int(count), list.length());
        length.eq(count).require(
            self.name,
            "needs a list of length {} but got one of {}",
            &[count, length],
        );
        self.resized(buffer, count, false)
    }

    fn concat(&self, list: List<'b>, shape: Term<'b>) -> Vec<Term<'b>> {
        let buffer = self.shaped(list.buffer, shape);
        let (count, each) = (buffer.dim(0), buffer.dim(1));
        let joined = buffer.reshape(buffer.dims_from(2).after(count * each));
        vec![joined, count.expand_dims(0).fill(each.cast(DType::I64))]
    }

    /// `buffer` with `item` at `index`, which is in range.
    fn write(&self, buffer: Term<'b>, index: Term<'b>, item: Term<'b>) -> Term<'b> {
        let starts = item.shape().zeros_like().after(index);
        self.shaped(buffer, item.shape())
            .op::<ops::XlaDynamicUpdateSlice>(&[item.expand_dims(0), starts], |op| op)
    }

    fn set(&self, mut list: List<'b>, index: Term<'b>, item: Term<'b>) -> List<'b> {
        if self.attributes.value("resize_if_index_out_of_bounds") == Some(true) {
            list.buffer = self.resized(list.buffer, list.length().maximum(index + 1), false);
        }
        self.check_indices(list, index);
        list.with(self.write(list.buffer, index, item))
    }

    /// With `may_fit`, indices that depend on data are taken to fit the list as it is.
    fn scatter(
        &self,
        list: List<'b>,
        tensor: Term<'b>,
        indices: Term<'b>,
        may_fit: bool,
    ) -> List<'b> {
        let indices = indices.cast(DType::I32);
        let length = (indices + 1).after(list.length()).reduce::<ops::Max>();
        let buffer = self.shaped(self.resized(list.buffer, length, may_fit), tensor.dims_from(1));
        list.with(
            buffer.op::<ops::TensorScatterUpdate>(
                &[indices.expand_dims(1), tensor],
                blame(self.name),
            ),
        )
    }

    fn push(&self, list: List<'b>, item: Term<'b>) -> List<'b> {
        let length = list.length();
        let bound =
            list.count.map(|_| list.sizes()[0]).or(self.class.bound.map(|bound| self.b.int(bound)));
        if let Some(bound) = bound {
            length.lt(bound).require(self.name, "the list is full at length {}", &[bound]);
        }
        match list.count {
            Some(count) => {
                List { buffer: self.write(list.buffer, count, item), count: Some(count + 1) }
            }
            None => list.with(self.shaped(list.buffer, item.shape()).concat(item.expand_dims(0))),
        }
    }

    fn pop(&self, list: List<'b>, shape: Term<'b>) -> (List<'b>, Term<'b>) {
        let last = list.length() - 1;
        last.ge(self.b.int(0)).require(self.name, "the list is empty", &[]);
        let (buffer, last) = (self.shaped(list.buffer, shape), last.maximum(self.b.int(0)));
        let rest = match list.count {
            Some(_) => List { buffer, count: Some(last) },
            None => list.with(self.resized(buffer, last, false)),
        };
        (rest, buffer.gather(last, self.name))
    }
}

fn scalar(index: Term) -> Term {
    let index = index.cast(DType::I32);
    if index.ty().shape().rank() == Some(0) {
        index
    } else {
        index.reshape(index.builder().ints(&[]))
    }
}

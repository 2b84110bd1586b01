//! Tensor lists on the host: those that grow, hold strings, or pass through a loop with host ops.
//!
//! The elements are shared, and a list that nothing else uses is changed in place, so a step of a
//! loop costs only what it adds.

use std::sync::Arc;

use smallvec::smallvec;
use tenfold_ir::{
    Attributes, DType, Dim, Dims, Module, Op, Result, Shape, Tensor, Type, bail, ensure, error,
};
use tenfold_tensor::limits::{MAX_RANK, check_allocation};

use super::datum::{Datum, Held, Helds};
use super::node::stored_as;
use crate::host::rows::{join_rows, rows, zeros};

#[derive(Clone)]
pub(super) struct TensorList {
    /// An element that was never set is [`Datum::Nothing`].
    pub elements: Vec<Datum>,
    pub element_shape: Shape,
    pub most_elements: Option<usize>,
}

pub(super) fn run(module: &Module, op: Op, inputs: &mut Helds) -> Result<Helds> {
    let name = module.name(op).trim_start_matches("tf.").trim_start_matches("TensorList");
    let results = module.results(op).iter().map(|&result| module.ty(result));
    let read = results.clone().find(|ty| !super::ids::is_variant(ty)).and_then(stored_as);
    let (attributes, dtype) = (module.attributes(op), read.unwrap_or(DType::String));
    let operands = Vec::from_iter(inputs.drain(..).map(|input| input.datum));
    let held = |datum| Held { datum, is_static: false };
    if let Some(result) = super::list_sums::run(name, &operands)? {
        return Ok(smallvec![held(result)]);
    }
    let mut operands = operands.into_iter();
    let (mut list, operands) = match operands.as_slice().first() {
        Some(Datum::List(list)) => (list.clone(), operands.by_ref().skip(1).collect::<Vec<_>>()),
        _ => return Ok(smallvec![held(Datum::List(make(name, operands.as_slice())?.into()))]),
    };
    if let Some(values) = list.read(name, attributes, dtype, &operands)? {
        return Ok(values.into_iter().map(held).collect());
    }
    let popped = Arc::make_mut(&mut list).change(name, attributes, dtype, operands)?;
    Ok([Datum::List(list)].into_iter().chain(popped).map(held).collect())
}

fn make(name: &str, operands: &[Datum]) -> Result<TensorList> {
    let new = |shape: &Datum| -> Result<TensorList> {
        Ok(TensorList {
            elements: Vec::new(),
            element_shape: to_shape(shape)?,
            most_elements: None,
        })
    };
    let mut list;
    match (name, operands) {
        ("EmptyTensorList", [shape, most]) => {
            list = TensorList { most_elements: to_int(most)?.try_into().ok(), ..new(shape)? };
        }
        ("Reserve", [shape, length]) => {
            list = new(shape)?;
            list.resize(to_int(length)?)?;
        }
        ("FromTensor", [tensor, shape]) => {
            list = new(shape)?;
            let tensor = tensor.tensor()?;
            list.scatter(tensor, &Vec::from_iter(0..list.count_rows(tensor)? as i64))?;
        }
        ("Scatter" | "ScatterV2", [tensor, indices, shape, length @ ..]) => {
            list = new(shape)?;
            let (indices, length) = (to_ints(indices)?, length.first().map_or(Ok(-1), to_int)?);
            ensure!(length >= -1, "needs a length of -1 or more, but got {length}");
            let fits = length == -1 || indices.iter().all(|&index| index < length);
            ensure!(fits, "needs indices below {length} but got {indices:?}");
            list.resize(length.max(0))?;
            list.scatter(tensor.tensor()?, &indices)?;
        }
        ("Split", [tensor, shape, lengths]) => {
            list = new(shape)?;
            list.split(tensor.tensor()?, &to_ints(lengths)?)?;
        }
        _ => bail!("needs a tensor list"),
    }
    Ok(list)
}

impl TensorList {
    /// The results of an op that leaves the list as it is.
    fn read(
        &self,
        name: &str,
        attributes: &Attributes,
        dtype: DType,
        operands: &[Datum],
    ) -> Result<Option<Vec<Datum>>> {
        let length = self.elements.len();
        let tensors = match (name, operands) {
            ("Length", []) => vec![Tensor::scalar(length as i32)],
            ("ElementShape", []) => {
                let sizes =
                    |dims: &[Dim]| Tensor::vector(dims.iter().map(|it| it.to_signed()).collect());
                vec![self.element_shape.dims().map_or(Tensor::scalar(-1_i64), sizes).cast(dtype)?]
            }
            ("GetItem", [index, shape]) => {
                return Ok(Some(vec![self.get(self.position(to_int(index)?)?, shape, dtype)?]));
            }
            ("Gather", [indices, shape]) => {
                let positions = to_ints(indices)?.into_iter().map(|index| self.position(index));
                vec![self.stack(&positions.collect::<Result<Vec<_>>>()?, shape, dtype)?]
            }
            ("Stack", [shape]) => {
                let count = attributes.value("num_elements").unwrap_or(-1_i64);
                let fits = count == -1 || count == length as i64;
                ensure!(fits, "needs a list of length {count} but got one of {length}");
                vec![self.stack(&Vec::from_iter(0..length), shape, dtype)?]
            }
            ("Concat", []) => {
                let shape = attributes.value("element_shape").unwrap_or(Shape::UNRANKED);
                self.concat(&shape, &[], dtype)?
            }
            ("ConcatV2", [shape, leading]) => {
                self.concat(&to_shape(shape)?, &to_ints(leading)?, dtype)?
            }
            _ => return Ok(None),
        };
        Ok(Some(tensors.into_iter().map(Datum::Tensor).collect()))
    }

    /// Gives the element that the op takes out, if there is one.
    fn change(
        &mut self,
        name: &str,
        attributes: &Attributes,
        dtype: DType,
        operands: Vec<Datum>,
    ) -> Result<Option<Datum>> {
        let length = self.elements.len();
        match (name, &operands[..]) {
            ("SetItem", [index, item]) => {
                let index = to_int(index)?;
                if attributes.value("resize_if_index_out_of_bounds") == Some(true) {
                    self.resize(index.saturating_add(1).max(length as i64))?;
                }
                let position = self.position(index)?;
                self.elements[position] = self.admit(item)?;
            }
            ("PushBack", [item]) => {
                let has_room = self.most_elements.is_none_or(|most| length < most);
                ensure!(has_room, "the list is full at length {length}");
                check_allocation(length + 1, size_of::<Datum>())?;
                self.elements.push(self.admit(item)?);
            }
            ("ConcatLists", [Datum::List(other)]) => {
                let (ours, theirs) = (&self.element_shape, &other.element_shape);
                ensure!(ours == theirs, "needs one shape of elements, but got {ours} and {theirs}");
                check_allocation(length + other.elements.len(), size_of::<Datum>())?;
                self.elements.extend_from_slice(&other.elements);
            }
            ("PopBack", [shape]) => {
                ensure!(length > 0, "the list is empty");
                let item = self.get(length - 1, shape, dtype)?;
                self.elements.pop();
                return Ok(Some(item));
            }
            ("Resize", [length]) => self.resize(to_int(length)?)?,
            ("ScatterIntoExistingList", [tensor, indices]) => {
                self.scatter(tensor.tensor()?, &to_ints(indices)?)?;
            }
            _ => bail!("is not supported on these operands"),
        }
        Ok(None)
    }

    fn position(&self, index: i64) -> Result<usize> {
        let length = self.elements.len();
        let position = usize::try_from(index).ok().filter(|&position| position < length);
        position.ok_or_else(|| error!("index {index} is outside a list of length {length}"))
    }

    fn resize(&mut self, length: i64) -> Result<()> {
        ensure!(length >= 0, "needs a length that is not negative, but got {length}");
        check_allocation(length as usize, size_of::<Datum>())?;
        self.elements.resize(length as usize, Datum::Nothing);
        Ok(())
    }

    pub fn admit(&self, item: &Datum) -> Result<Datum> {
        if let Datum::Tensor(tensor) = item {
            merge(&self.element_shape, &tensor.shape().into())?;
        }
        Ok(item.clone())
    }

    /// The number of slices in `tensor`, which must fit this list.
    fn count_rows(&self, tensor: &Tensor) -> Result<usize> {
        let Some((&count, each)) = tensor.shape().split_first() else {
            bail!("needs a tensor of rank 1 or more, but got a scalar")
        };
        merge(&self.element_shape, &each.into())?;
        check_allocation(count, size_of::<Datum>())?;
        Ok(count)
    }

    fn scatter(&mut self, tensor: &Tensor, indices: &[i64]) -> Result<()> {
        let count = self.count_rows(tensor)?;
        ensure!(count == indices.len(), "has {} indices for {count} slices", indices.len());
        let end = indices.iter().map(|index| index.saturating_add(1)).max().unwrap_or(0);
        self.resize(end.max(self.elements.len() as i64))?;
        for (row, &index) in indices.iter().enumerate() {
            let (position, slice) = (self.position(index)?, rows(tensor, row..row + 1)?);
            self.elements[position] = Datum::Tensor(slice.reshape(&tensor.shape()[1..])?);
        }
        Ok(())
    }

    fn split(&mut self, tensor: &Tensor, lengths: &[i64]) -> Result<()> {
        ensure!(tensor.rank() > 0, "needs a tensor of rank 1 or more, but got a scalar");
        merge(&without_first(&self.element_shape)?, &tensor.shape()[1..].into())?;
        let total =
            lengths.iter().try_fold(0_usize, |sum, &it| sum.checked_add(it.try_into().ok()?));
        let size = tensor.shape()[0];
        ensure!(total == Some(size), "needs lengths that add up to {size}, but got {lengths:?}");
        let mut start = 0;
        for &length in lengths {
            self.elements.push(Datum::Tensor(rows(tensor, start..start + length as usize)?));
            start += length as usize;
        }
        Ok(())
    }

    fn get(&self, position: usize, shape: &Datum, dtype: DType) -> Result<Datum> {
        if !matches!(self.elements[position], Datum::Nothing) {
            let item = self.elements[position].clone();
            item.tensor().map_or(Ok(()), |tensor| expect_dtype(tensor, dtype))?;
            return Ok(item);
        }
        let mut shape = merge(&self.element_shape, &to_shape(shape)?)?;
        if !shape.is_static() {
            let mut set = self.elements.iter().flat_map(Datum::tensor);
            shape = set.try_fold(shape, |shape, tensor| merge(&shape, &tensor.shape().into()))?;
        }
        Ok(Datum::Tensor(zeros(dtype, &fully_known(&shape)?)?))
    }

    fn stack(&self, positions: &[usize], shape: &Datum, dtype: DType) -> Result<Tensor> {
        let mut shape = merge(&self.element_shape, &to_shape(shape)?)?;
        let chosen = || positions.iter().map(|&position| &self.elements[position]);
        for element in chosen().filter(|element| !matches!(element, Datum::Nothing)) {
            expect_dtype(element.tensor()?, dtype)?;
            shape = merge(&shape, &element.tensor()?.shape().into())?;
        }
        let each = fully_known(&shape)?;
        let is_full = chosen().all(|element| element.tensor().is_ok());
        let unset = zeros(dtype, if is_full { &[0] } else { &each })?;
        let parts = Vec::from_iter(chosen().map(|element| element.tensor().unwrap_or(&unset)));
        join_rows(dtype, &[&[positions.len()], &each[..]].concat(), &parts)
    }

    /// `leading` has the first size of the elements that are not set.
    fn concat(&self, shape: &Shape, leading: &[i64], dtype: DType) -> Result<Vec<Tensor>> {
        let first_size = |shape: &Shape| shape.dims()?.first()?.get();
        let stated = first_size(shape).or(first_size(&self.element_shape));
        let mut rest = merge(&without_first(shape)?, &without_first(&self.element_shape)?)?;
        let set = || self.elements.iter().flat_map(Datum::tensor);
        for tensor in set() {
            expect_dtype(tensor, dtype)?;
            rest = merge(&rest, &without_first(&tensor.shape().into())?)?;
        }
        let rest = fully_known(&rest)?;
        let common = set().next().map(|first| first.shape()[0]);
        let common = stated.or(common.filter(|&size| set().all(|other| other.shape()[0] == size)));
        let mut parts = Vec::with_capacity(self.elements.len());
        for (position, element) in self.elements.iter().enumerate() {
            let given = || usize::try_from(*leading.get(position)?).ok();
            parts.push(match (element, common.or_else(given)) {
                (Datum::Nothing, Some(size)) => zeros(dtype, &[&[size], &rest[..]].concat())?,
                (Datum::Nothing, None) => bail!("has no size for the unset element {position}"),
                _ => element.tensor()?.clone(),
            });
        }
        let lengths = Vec::from_iter(parts.iter().map(|part| part.shape()[0] as i64));
        let total = parts.iter().fold(0_usize, |sum, part| sum.saturating_add(part.shape()[0]));
        let joined = join_rows(dtype, &[&[total], &rest[..]].concat(), &Vec::from_iter(&parts))?;
        Ok(vec![joined, Tensor::vector(lengths)])
    }
}

fn expect_dtype(tensor: &Tensor, dtype: DType) -> Result<()> {
    ensure!(tensor.dtype() == dtype, "reads {dtype} from a list that holds a {}", Type::of(tensor));
    Ok(())
}

pub(super) fn merge(held: &Shape, used: &Shape) -> Result<Shape> {
    held.merge(used)
        .ok_or_else(|| error!("uses an element of shape {used} in a list of shape {held}"))
}

fn without_first(shape: &Shape) -> Result<Shape> {
    match shape.dims() {
        None => Ok(Shape::UNRANKED),
        Some([]) => bail!("needs elements of rank 1 or more, but got scalars"),
        Some([_, rest @ ..]) => Ok(rest.into()),
    }
}

fn fully_known(shape: &Shape) -> Result<Dims> {
    shape.to_static().ok_or_else(|| {
        error!("reads elements that are not set, and whose shape {shape} is not fully known")
    })
}

fn to_ints(operand: &Datum) -> Result<Vec<i64>> {
    Ok(operand.tensor()?.to_i64s()?)
}

fn to_int(operand: &Datum) -> Result<i64> {
    match to_ints(operand)?[..] {
        [value] => Ok(value),
        ref values => bail!("needs one integer, but got {}", values.len()),
    }
}

/// The shape that an `element_shape` operand spells.
fn to_shape(operand: &Datum) -> Result<Shape> {
    let (rank, sizes) = (operand.tensor()?.rank(), to_ints(operand)?);
    if rank == 0 && sizes == [-1] {
        return Ok(Shape::UNRANKED);
    }
    let is_shape = rank == 1 && sizes.len() < MAX_RANK && sizes.iter().all(|&size| size >= -1);
    ensure!(is_shape, "needs -1 or a vector of sizes for the element shape, but got {sizes:?}");
    Ok(sizes.into_iter().map(Dim::from_signed).collect())
}

//! Replaces TensorFlow 1's arrays and stacks with local variables that hold tensor lists. Lifting
//! then removes the variables, and the lists become buffers.
//!
//! Before:  %h = "tf.StackV2"(%n)
//!          "tf.StackPushV2"(%h, %x)
//!
//! Then:    %h = "tf.MlirLocalVarOp"()
//!          "tf.AssignVariableOp"(%h, "tf.EmptyTensorList"(-1, %n))
//!          "tf.AssignVariableOp"(%h, "tf.TensorListPushBack"("tf.ReadVariableOp"(%h), %x))

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::Function;
use tenfold_ir::{
    Attributes, Builder, Context, DType, Declared, Module, Name, NewOp, Op, Position, Result,
    Shape, Tensor, Type, TypeKind, Value, Values, bail, error,
};

use super::Lists;
use crate::ops::{self, list_type};
use crate::state::analysis::is_handle;
use crate::state::control_flow::{entry_functions, forward_unchanged, in_regions};
use crate::state::lifting::lift;
use crate::term::{ORIGIN, Term, Terms, shape_literal};

/// Decomposes the stacks that the entry functions make, and with them all lists.
pub fn decompose_stacks(module: &mut Module, which: Lists) -> Result<()> {
    decompose(module, "tf.Stack", Some(which))
}

/// Decomposes the arrays that the entry functions make, and with them all lists.
pub fn decompose_tensor_arrays(module: &mut Module, which: Lists) -> Result<()> {
    decompose(module, "tf.TensorArray", Some(which))
}

/// Makes lists of the stacks and arrays, and leaves all lists as they are.
pub(crate) fn arrays_to_lists(module: &mut Module) -> Result<()> {
    ["tf.Stack", "tf.TensorArray"].into_iter().try_for_each(|kind| decompose(module, kind, None))
}

fn decompose(module: &mut Module, prefix: &'static str, which: Option<Lists>) -> Result<()> {
    let is_member =
        |module: &Module, op| module.def(op).is_some_and(|def| def.name.starts_with(prefix));
    if !crate::state::has_op(module, |op| is_member(module, op)) {
        return Ok(());
    }
    let wanted = |ty: &Type| is_handle(ty) || super::is_list(ty);
    in_regions(module, &entry_functions(module), wanted, |module, function: Function| {
        let mut members = module.walk(function.0);
        members.retain(|&op| is_member(module, op));
        let locals = module.edit(|b| {
            let mut walk = Walk {
                b,
                arrays: FxHashMap::default(),
                gradients: FxHashMap::default(),
                locals: FxHashSet::default(),
            };
            for &op in &members {
                let location = b.module().location(op).clone();
                walk.op(op).at(&location)?;
            }
            Ok(walk.locals)
        })?;
        // A gradient's handle that passed through a loop is now seen to be unchanged.
        forward_unchanged(module, function)?;
        for op in members.into_iter().rev() {
            let mut uses = module.results(op).iter().flat_map(|&result| module.uses(result));
            if let Some(user) = uses.next().map(|used| used.op) {
                let error = error!(
                    "{} takes the handle of an array or stack, which is not supported",
                    module.name(user)
                );
                return Err(error.at(module.location(user)));
            }
            module.erase(op);
        }
        lift(module, function.0, &|_, handle| locals.contains(&handle))?;
        which.map_or(Ok(()), |which| super::decompose_in(module, function, which))
    })
}

/// What has been done with an element of an array.
const UNSET: i32 = 0;
const WRITTEN: i32 = 1;
const CLEARED: i32 = 2;

/// A stack or an array.
#[derive(Clone)]
struct Array<'b> {
    /// The handle to its list.
    elements: Term<'b>,
    /// The handle to a list with the state of each element. A gradient's writes add up instead.
    states: Option<Term<'b>>,
    dtype: Type,
    grows: bool,
    clears: bool,
    /// The op that makes the array, or the one that it is the gradient of.
    maker: Op,
}

struct Walk<'b> {
    b: &'b Builder,
    arrays: FxHashMap<Value, Array<'b>>,
    gradients: FxHashMap<(Value, Name), Array<'b>>,
    locals: FxHashSet<Value>,
}

impl<'b> Walk<'b> {
    fn op(&mut self, op: Op) -> Result<()> {
        let b = self.b;
        let parts = NewOp::like(&b.module(), op).ok_or_else(|| error!("is not a known op"))?;
        let (name, results) = (parts.def.name, Values::from(b.module().results(op)));
        let operands: Vec<Term> = parts.operands.iter().map(|value| b.term(value)).collect();
        b.move_to(Position::Before(op));
        b.set_location(b.module().location(op).clone());
        let first_new = b.module().ops_created();
        let (array, tensors) = match (name, self.arrays.get(&parts.operands[0]).cloned()) {
            ("tf.StackV2" | "tf.TensorArrayV3", _) => {
                (Some(self.make(op, &parts, operands[0])?), vec![b.literal(Tensor::scalar(0_f32))])
            }
            (_, None) => bail!(
                "{name} needs to know which op makes its handle, but that depends on data or is outside the program"
            ),
            ("tf.TensorArrayGradV3" | "tf.TensorArrayGradWithShape", Some(array)) => {
                let key = (parts.operands[0], parts.attributes.require("source")?);
                (Some(self.gradient(&array, key)?), vec![operands[1]])
            }
            (_, Some(array)) => (None, array.apply(name, &parts.attributes, &operands[1..])?),
        };
        b.check().map_err(|error| error.note(format!("in {name}")))?;
        for (&result, tensor) in results[usize::from(array.is_some())..].iter().zip(tensors) {
            let tensor = tensor.finish()?;
            b.module_mut().replace_uses(result, tensor);
        }
        self.arrays.extend(array.map(|array| (results[0], array)));
        name_origin(&mut b.module_mut(), first_new, name);
        Ok(())
    }

    /// A local variable that holds `list`.
    fn local(&mut self, list: Term<'b>) -> Result<Term<'b>> {
        let ty = Type::ranked(&[], Type::new(TypeKind::Resource(vec![list_type()])));
        let [handle] = self.b.terms::<ops::MlirLocalVarOp, 1>(&[], |op| op.result(ty));
        handle.assign(list);
        self.locals.insert(handle.finish()?);
        Ok(handle)
    }

    fn make(&mut self, maker: Op, parts: &NewOp, size: Term<'b>) -> Result<Array<'b>> {
        let (b, attributes) = (self.b, &parts.attributes);
        if parts.def == ops::StackV2::def() {
            let dtype: Type = attributes.require("elem_type")?;
            let elements =
                self.local(b.int(-1).op::<ops::EmptyTensorList>(&[size], of_type(&dtype)))?;
            return Ok(Array { elements, states: None, dtype, grows: false, clears: false, maker });
        }
        let (dtype, shape) = (attributes.require("dtype")?, attributes.value("element_shape"));
        let shape = shape_literal(b, &shape.unwrap_or(Shape::UNRANKED));
        let states = b.ints(&[]).op::<ops::TensorListReserve>(&[size], of_type(&DType::I32.into()));
        Ok(Array {
            elements: self.local(shape.op::<ops::TensorListReserve>(&[size], of_type(&dtype)))?,
            states: Some(self.local(states)?),
            dtype,
            grows: attributes.value("dynamic_size").unwrap_or(false),
            clears: attributes.value("clear_after_read").unwrap_or(true),
            maker,
        })
    }

    /// All that ask for one gradient share it, so it is made beside its array, and takes that
    /// array's sizes whenever it is asked for.
    fn gradient(&mut self, array: &Array<'b>, key: (Value, Name)) -> Result<Array<'b>> {
        let b = self.b;
        if !self.gradients.contains_key(&key) {
            let here = b.move_to(Position::Before(array.maker));
            let size = b.term(b.module().operands(array.maker)[0]);
            let elements =
                self.local(b.int(-1).op::<ops::TensorListReserve>(&[size], of_type(&array.dtype)))?;
            b.move_to(here);
            self.gradients.insert(
                key.clone(),
                Array { elements, states: None, grows: false, ..array.clone() },
            );
        }
        let gradient = self.gradients[&key].clone();
        if array.grows {
            change(gradient.elements, |list| {
                list.op::<ops::TensorListResize>(&[array.length()], |op| op)
            });
        }
        Ok(gradient)
    }
}

impl<'b> Array<'b> {
    fn apply(
        &self,
        name: &str,
        attributes: &Attributes,
        operands: &[Term<'b>],
    ) -> Result<Vec<Term<'b>>> {
        let b = self.elements.builder();
        let (list, any_shape) = (self.elements.read(&list_type()), b.int(-1));
        let stated = |name| shape_literal(b, &attributes.value(name).unwrap_or(Shape::UNRANKED));
        Ok(match (name, operands) {
            ("tf.StackCloseV2" | "tf.TensorArrayCloseV3", []) => Vec::new(),
            ("tf.StackPushV2", &[item]) => {
                self.elements.assign(list.op::<ops::TensorListPushBack>(&[item], |op| op));
                vec![item]
            }
            ("tf.StackPopV2", []) => {
                let [rest, item] =
                    b.terms::<ops::TensorListPopBack, 2>(&[list, any_shape], of_type(&self.dtype));
                self.elements.assign(rest);
                vec![item]
            }
            ("tf.TensorArraySizeV3", [_]) => vec![self.length()],
            ("tf.TensorArrayReadV3", &[index, _]) => {
                let item =
                    list.op::<ops::TensorListGetItem>(&[index, any_shape], of_type(&self.dtype));
                self.note_read(name, index.flatten());
                vec![item]
            }
            ("tf.TensorArrayGatherV3", &[indices, _]) => {
                let items = list.op::<ops::TensorListGather>(
                    &[indices, stated("element_shape")],
                    of_type(&self.dtype),
                );
                self.note_read(name, indices);
                vec![items]
            }
            ("tf.TensorArrayConcatV3", [_]) => {
                self.note_read(name, self.length().range());
                b.terms::<ops::TensorListConcat, 2>(&[list], of_type(&self.dtype)).into()
            }
            ("tf.TensorArrayWriteV3", &[index, item, flow]) => {
                self.write(name, index, item);
                vec![flow]
            }
            ("tf.TensorArrayScatterV3", &[indices, items, flow]) => {
                self.scatter(name, indices, items);
                vec![flow]
            }
            ("tf.TensorArraySplitV3", &[tensor, lengths, flow]) => {
                let pieces = tensor.op::<ops::TensorListSplit>(&[any_shape, lengths], |op| op);
                let items = pieces.op::<ops::TensorListStack>(&[any_shape], of_type(&self.dtype));
                self.scatter(name, lengths.size().range(), items);
                vec![flow]
            }
            _ => bail!("{name} is not supported on these operands"),
        })
    }

    fn length(&self) -> Term<'b> {
        self.elements.read(&list_type()).op::<ops::TensorListLength>(&[], |op| op)
    }

    fn grow_for(&self, indices: Term<'b>) {
        if self.grows {
            let length = (indices + 1).after(self.length()).reduce::<ops::Max>();
            for handle in self.states.into_iter().chain([self.elements]) {
                change(handle, |list| list.op::<ops::TensorListResize>(&[length], |op| op));
            }
        }
    }

    fn write(&self, name: &str, index: Term<'b>, mut item: Term<'b>) {
        self.grow_for(index.flatten());
        if self.states.is_none() {
            let list = self.elements.read(&list_type());
            item = item
                + list.op::<ops::TensorListGetItem>(&[index, item.shape()], of_type(&self.dtype));
        }
        self.note_write(name, index.flatten());
        change(self.elements, |list| list.op::<ops::TensorListSetItem>(&[index, item], |op| op));
    }

    fn scatter(&self, name: &str, indices: Term<'b>, mut items: Term<'b>) {
        self.grow_for(indices);
        if self.states.is_none() {
            let list = self.elements.read(&list_type());
            items = items
                + list.op::<ops::TensorListGather>(
                    &[indices, items.dims_from(1)],
                    of_type(&self.dtype),
                );
        }
        self.note_write(name, indices);
        change(self.elements, |list| {
            list.op::<ops::TensorListScatterIntoExistingList>(&[items, indices], |op| op)
        });
    }

    fn note_write(&self, name: &str, indices: Term<'b>) {
        let message = "an element can be written only once, but got {} again";
        self.note(indices, Some(WRITTEN), |states, b| {
            states.eq(b.int(UNSET)).reduce::<ops::All>().require(name, message, &[indices])
        });
    }

    fn note_read(&self, name: &str, indices: Term<'b>) {
        let message = "with clear_after_read an element can be read only once, but got {} again";
        if self.clears {
            self.note(indices, Some(CLEARED), |states, b| {
                states.ne(b.int(CLEARED)).reduce::<ops::All>().require(name, message, &[indices])
            });
        }
    }

    /// Checks the states of the elements at `indices`, and then sets them.
    fn note(
        &self,
        indices: Term<'b>,
        state: Option<i32>,
        check: impl FnOnce(Term<'b>, &'b Builder),
    ) {
        let (b, Some(handle), Some(state)) = (indices.builder(), self.states, state) else {
            return;
        };
        change(handle, |list| {
            check(
                list.op::<ops::TensorListGather>(
                    &[indices, b.ints(&[])],
                    of_type(&DType::I32.into()),
                ),
                b,
            );
            let states = indices.shape().fill(b.int(state));
            match indices.ty().shape().element_count().get() {
                Some(1) => list.op::<ops::TensorListSetItem>(&[indices, b.int(state)], |op| op),
                _ => list.op::<ops::TensorListScatterIntoExistingList>(&[states, indices], |op| op),
            }
        });
    }
}

fn change<'b>(handle: Term<'b>, change: impl FnOnce(Term<'b>) -> Term<'b>) {
    handle.assign(change(handle.read(&list_type())));
}

fn of_type(dtype: &Type) -> impl FnOnce(NewOp) -> NewOp + use<> {
    let dtype = dtype.clone();
    move |op| op.attribute("element_dtype", dtype)
}

/// Makes the list ops from `first` on report their errors under the name `origin`.
fn name_origin(module: &mut Module, first: usize, origin: &str) {
    for op in (first..module.ops_created()).map(|index| Op::from_u32(index as u32)) {
        if super::is_list_op(module, op) {
            module.attributes_mut(op).set(ORIGIN, Name::new(origin));
        }
    }
}

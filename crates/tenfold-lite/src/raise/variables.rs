//! Variables. A file gives them neither types nor values: it has a subgraph that runs once and
//! assigns to them. Constants that it assigns become the variables' saved values.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::Function;
use tenfold_ir::{
    Builder, Elements, Location, LocationKind, Module, Name, NewOp, Op, Result, Scalar, Shape,
    SymbolTable, Tensor, Type, Value, error,
};
use tenfold_tf::ops::VarHandleOp;

use super::formulas::{Term, Terms};
use super::{constants, plain};
use crate::ops;

#[derive(Default)]
pub(super) struct Variables {
    /// A type for all that each variable is seen to hold.
    types: FxHashMap<Name, Type>,
    /// The op that gives each variable's first value.
    first_values: FxHashMap<Name, Op>,
    /// The assignments that have become first values.
    pub settled: FxHashSet<Op>,
}

fn name_of(source: &Module, handle: Value) -> Option<Name> {
    let ops::VarHandle { container, shared_name, .. } = source.producer(handle)?;
    Some(if container.is_empty() {
        shared_name
    } else {
        format!("{container}/{shared_name}").into()
    })
}

impl Variables {
    pub fn of(source: &Module, symbols: &SymbolTable) -> Variables {
        let (mut variables, all) = (Variables::default(), source.walk(source.root()));
        for &op in &all {
            let (handle, held) = match (source.name(op), source.operands(op), source.results(op)) {
                ("tfl.read_variable", &[handle], &[held]) => (handle, held),
                ("tfl.assign_variable", &[handle, held], _) => (handle, held),
                _ => continue,
            };
            let (Some(name), ty) = (name_of(source, handle), plain(source.ty(held))) else {
                continue;
            };
            let known = variables.types.entry(name).or_insert(ty.clone());
            *known = known.with_shape(known.shape().join(ty.shape()));
        }
        let starts = all.iter().filter_map(|&op| source.view::<ops::CallOnce>(op));
        let starts =
            starts.flat_map(|op| Function::resolve(source, symbols, &op.session_init_function.0));
        let mut touched = FxHashSet::default();
        for op in starts.flat_map(|function| source.walk(function.0)) {
            let Some(name) =
                source.operands(op).first().and_then(|&handle| name_of(source, handle))
            else {
                continue;
            };
            let value = source.view::<ops::AssignVariable>(op).map(|assignment| assignment.value);
            let constant = value.filter(|value| value.constant.is_some());
            let constant = constant.and_then(|constant| source.defining_op(constant.value));
            if let (true, Some(constant)) = (touched.insert(name.clone()), constant) {
                variables.first_values.insert(name, constant);
                variables.settled.insert(op);
            }
        }
        variables
    }

    /// The raised form of the result of a `tfl.var_handle`.
    pub fn handle<'b>(&self, b: &'b Builder, source: &Module, op: Op) -> Result<Term<'b>> {
        let name = name_of(source, source.results(op)[0]).unwrap_or_default();
        let ty = self.types.get(&name).cloned().unwrap_or(Type::unranked(tenfold_ir::DType::F32));
        let value = match self.first_values.get(&name) {
            Some(&constant) => constants::contents(source, constant)?,
            None => filled(&ty, 0)?,
        };
        variable(b, name, ty, value)
    }
}

/// A tensor of the type's first sizes, with `value` everywhere.
pub(super) fn filled(ty: &Type, value: impl Into<Scalar>) -> Result<Elements> {
    let dtype = ty.dtype().ok_or_else(|| error!("cannot keep a {ty} in a variable"))?;
    let dims = ty.shape().dims().unwrap_or_default().iter().map(|dim| dim.get().unwrap_or(1));
    let shape: Shape = dims.collect();
    let one = match dtype.width() {
        0 => Tensor::from_strings(&[], vec![vec![]])?,
        _ => Tensor::full(dtype, &[], value)?,
    };
    Elements::new(ty.with_shape(shape), one)
}

/// A handle to the variable `name`, which starts as `value`.
pub(super) fn variable(b: &Builder, name: Name, ty: Type, value: Elements) -> Result<Term<'_>> {
    // A loaded model knows a variable by the name of its node.
    let file = match b.location().kind() {
        Some(LocationKind::Node { file, .. } | LocationKind::File { file, .. }) => file.clone(),
        _ => Name::default(),
    };
    let outside = b.set_location(Location::node(file, Name::default(), name.clone()));
    let handle = NewOp::new::<VarHandleOp>(&[])
        .attribute("shared_name", name)
        .attribute("dtype", ty.element().clone())
        .attribute("shape", ty.shape().clone())
        .attribute("_value", value);
    let handle = b.build_one(handle);
    b.set_location(outside);
    Ok(b.term(handle?))
}

//! Groups the values that are versions of one list, or meet in a loop or branch, since they need
//! one representation.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::Function;
use tenfold_ir::{Context, DType, Module, Op, Result, Type, TypeKind, Value, ensure, error};

use super::{Lists, is_list, is_list_op};
use crate::state::control_flow::{Flow, yielded};

/// What all lists of a group share.
#[derive(Clone, Copy)]
pub(super) struct Class {
    pub dtype: DType,
    pub is_counted: bool,
    /// Whether all its buffers have one shape.
    pub keeps_shape: bool,
    /// The most elements, if that is constant.
    pub bound: Option<i32>,
}

pub(super) struct Classes(FxHashMap<Value, Class>);

impl Classes {
    pub fn of(module: &Module, function: Function, which: Lists) -> Result<Classes> {
        let ops = module.walk(function.0);
        let mut groups = Groups::default();
        ops.iter().for_each(|&op| groups.join_at(module, op));
        let mut members: FxHashMap<Value, Vec<Op>> = FxHashMap::default();
        for &op in ops.iter().filter(|&&op| is_list_op(module, op)) {
            let list = lists_of(module, op).next();
            list.into_iter()
                .for_each(|list| members.entry(groups.find(list)).or_default().push(op));
        }
        let mut on_host = FxHashSet::default();
        for &op in &ops[1..] {
            let is_followed = is_list_op(module, op)
                || Flow::of_regions(module, op).is_some()
                || (module.next_op(op).is_none()
                    && module
                        .parent_op(op)
                        .is_some_and(|parent| Flow::of_regions(module, parent).is_some()));
            let used = lists_of(module, op).map(|list| groups.find(list));
            let used: Vec<Value> = used.filter(|group| members.contains_key(group)).collect();
            if !is_followed && !used.is_empty() && which == Lists::All {
                let error = error!(
                    "{} takes or gives a tensor list, which is not supported",
                    module.name(op)
                );
                return Err(error.at(module.location(op)));
            }
            if which == Lists::Fixed
                && !used.is_empty()
                && (!is_followed || is_loop_on_host(module, op))
            {
                on_host.extend(used);
            }
        }
        let mut classes = FxHashMap::default();
        for &op in ops.iter().filter(|&&op| is_list_op(module, op)) {
            if let Some(group) = lists_of(module, op).next().map(|list| groups.find(list))
                && !classes.contains_key(&group)
                && !on_host.contains(&group)
            {
                let ops = &members[&group];
                match class(module, ops).at(module.location(op)) {
                    Ok(class) if which == Lists::All || compiles_well(module, ops, class) => {
                        classes.insert(group, class);
                    }
                    Err(error) if which == Lists::All => return Err(error),
                    _ => drop(on_host.insert(group)),
                }
            }
        }
        let values: Vec<Value> = groups.0.keys().copied().collect();
        let of = |value| Some((value, *classes.get(&groups.find(value))?));
        Ok(Classes(values.into_iter().filter_map(of).collect()))
    }

    pub fn get(&self, value: Value) -> Option<Class> {
        self.0.get(&value).copied()
    }

    /// Whether `op` works on a list that is decomposed.
    pub fn covers(&self, module: &Module, op: Op) -> bool {
        let mut values = module.operands(op).iter().chain(module.results(op));
        is_list_op(module, op) && values.any(|value| self.0.contains_key(value))
    }
}

fn is_loop_on_host(module: &Module, op: Op) -> bool {
    Flow::of_regions(module, op) == Some(Flow::While)
        && module.walk(op).into_iter().any(|inner| crate::host::kernel_of(module, inner).is_some())
}

/// A buffer would be copied each time that its list grows, and its elements have one shape.
fn compiles_well(module: &Module, ops: &[Op], class: Class) -> bool {
    let suits_buffer = |&op: &Op| match module.name(op) {
        "tf.TensorListConcat" | "tf.TensorListConcatV2" | "tf.TensorListSplit" => false,
        "tf.TensorListScatterIntoExistingList" => true,
        _ => class.is_counted || !resizes(module, op),
    };
    ops.iter().all(suits_buffer)
}

fn lists_of(module: &Module, op: Op) -> impl Iterator<Item = Value> + '_ {
    module
        .operands(op)
        .iter()
        .chain(module.results(op))
        .copied()
        .filter(|&value| is_list(module.ty(value)))
}

fn class(module: &Module, ops: &[Op]) -> Result<Class> {
    let makes =
        |&&op: &&Op| !module.operands(op).iter().any(|&operand| is_list(module.ty(operand)));
    let makers: Vec<Op> = ops.iter().filter(makes).copied().collect();
    let name = module.name(ops[0]);
    ensure!(
        !makers.is_empty(),
        "{name} uses a list that is not made in the program, which is not supported"
    );
    let joins = ops.iter().any(|&op| module.name(op) == "tf.TensorListConcatLists");
    ensure!(!joins, "{name} makes a list that is joined to another, which runs only on the host");
    let elements: Vec<Type> = ops.iter().filter_map(|&op| element_of(module, op)).collect();
    let dtype = elements.first().and_then(Type::dtype).filter(|&dtype| dtype != DType::String);
    let Some(dtype) = dtype else {
        let found = elements.first().map_or("an unknown type".into(), Type::to_string);
        return Err(error!("{name} makes a list of {found}, which is not supported"));
    };
    if let Some(other) = elements.iter().find(|&other| *other != elements[0]) {
        return Err(error!("{name} makes a list of {dtype}, but it is used as one of {other}"));
    }
    let bound = |op: Op| match module.name(op) {
        "tf.EmptyTensorList" => module.operand(module.operands(op)[1]).int(),
        _ => Some(-1),
    };
    let is_counted = makers.iter().all(|&op| bound(op).is_none_or(|bound| bound >= 0))
        && ops.iter().all(|&op| allows_counting(module, op));
    let resizes = !is_counted && ops.iter().any(|&op| resizes(module, op));
    let first = bound(makers[0]).filter(|&first| makers.iter().all(|&op| bound(op) == Some(first)));
    let bound = first.filter(|&bound| bound >= 0).and_then(|bound| bound.try_into().ok());
    Ok(Class { dtype, is_counted, keeps_shape: makers.len() == 1 && !resizes, bound })
}

/// The element type that a list op tells of.
fn element_of(module: &Module, op: Op) -> Option<Type> {
    let element =
        |values: &[Value], index: usize| Some(module.ty(*values.get(index)?).element().clone());
    let (operands, results) = (module.operands(op), module.results(op));
    match module.name(op) {
        "tf.EmptyTensorList" | "tf.TensorListReserve" => module
            .attributes(op)
            .value("element_dtype")
            .or_else(|| match element(results, 0)?.kind() {
                TypeKind::Variant(held) => Some(held.first()?.element().clone()),
                _ => None,
            }),
        "tf.TensorListFromTensor"
        | "tf.TensorListScatter"
        | "tf.TensorListScatterV2"
        | "tf.TensorListSplit" => element(operands, 0),
        "tf.TensorListPushBack" | "tf.TensorListScatterIntoExistingList" => element(operands, 1),
        "tf.TensorListSetItem" => element(operands, 2),
        "tf.TensorListPopBack" => element(results, 1),
        "tf.AddN" | "tf.ZerosLike" => None,
        "tf.TensorListResize" | "tf.TensorListLength" | "tf.TensorListElementShape" => None,
        _ => element(results, 0),
    }
}

fn resizes(module: &Module, op: Op) -> bool {
    let names = ["PushBack", "PopBack", "Resize", "ScatterIntoExistingList"];
    module.name(op).strip_prefix("tf.TensorList").is_some_and(|name| names.contains(&name))
        || module.attributes(op).value("resize_if_index_out_of_bounds") == Some(true)
}

fn allows_counting(module: &Module, op: Op) -> bool {
    match module.name(op) {
        "tf.TensorListPushBack" | "tf.TensorListPopBack" => true,
        "tf.TensorListStack" => module.attributes(op).value::<i64>("num_elements") >= Some(0),
        "tf.TensorListConcat" | "tf.TensorListConcatV2" => false,
        _ => !resizes(module, op),
    }
}

/// Disjoint sets: each value's parent, which at the root is itself.
#[derive(Default)]
struct Groups(FxHashMap<Value, Value>);

impl Groups {
    fn find(&mut self, mut value: Value) -> Value {
        loop {
            let parent = *self.0.entry(value).or_insert(value);
            if parent == value {
                return value;
            }
            let grandparent = self.0[&parent];
            self.0.insert(value, grandparent);
            value = grandparent;
        }
    }

    fn join(&mut self, values: impl Iterator<Item = Value>) {
        let roots: Vec<Value> = values.map(|value| self.find(value)).collect();
        self.0.extend(roots.iter().map(|&root| (root, roots[0])));
    }

    fn join_at(&mut self, module: &Module, op: Op) {
        let Some(flow) = Flow::of_regions(module, op) else {
            return self.join(lists_of(module, op).filter(|_| is_list_op(module, op)));
        };
        for (index, &result) in
            module.results(op).iter().enumerate().filter(|&(_, &result)| is_list(module.ty(result)))
        {
            let blocks = || module.child_blocks(op);
            let yields = blocks()
                .skip(usize::from(flow == Flow::While))
                .map(|block| yielded(module, block)[index]);
            let arguments = blocks().filter_map(|block| module.arguments(block).get(index));
            let first = module.operands(op).get(index).filter(|_| flow == Flow::While);
            self.join([result].into_iter().chain(yields).chain(arguments.chain(first).copied()));
        }
    }
}

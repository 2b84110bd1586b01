//! Finds the axes along which a function treats its rows independently.
//!
//! Each op ties the axes that it carries from its operands to its results. Tied axes can be cut into
//! the same number of runs, with the op computing each run from the matching ones. Every axis that
//! an op does not carry is pinned, and so is all that is tied to it.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use tenfold_hlo::interpreter::captured_values;
use tenfold_hlo::ops::{
    BitcastConvert, BroadcastInDim, Check, Concatenate, Convolution, DotGeneral, DynamicSlice,
    DynamicUpdateSlice, Gather, Iota, Pad, Reduce, ReduceWindow, Reshape, Reverse, Slice, Sort,
    Transpose, While,
};
use tenfold_ir::{Block, Module, Op, Value};
use tenfold_tensor::{DType, Dims};

use crate::view::other_axes;

type Axis = (Value, usize);

/// Sets of tied axes, as a union-find forest.
pub struct Ties<'m> {
    module: &'m Module,
    /// Those of the function and its loops.
    pub values: Vec<Value>,
    /// The entry of each value's axis 0. Those of its other axes follow.
    first: SecondaryMap<Value, usize>,
    parents: Vec<usize>,
    /// The entries that the op at hand has carried.
    carried: Vec<usize>,
}

/// The entry to which all pinned axes are tied.
const PINNED: usize = 0;

/// The sizes of a value. One that is not a plain, static tensor has no axes to cut.
pub fn dims(module: &Module, value: Value) -> Dims {
    let ty = module.ty(value);
    ty.dtype()
        .filter(|&dtype| dtype != DType::String)
        .and(ty.shape().to_static())
        .unwrap_or_default()
}

impl<'m> Ties<'m> {
    /// The ties of a function's body, whose returned values are free.
    pub fn of(module: &'m Module, body: Block) -> Ties<'m> {
        let (values, parents, carried) = (Vec::new(), vec![PINNED], Vec::new());
        let mut ties = Ties { module, values, first: SecondaryMap::new(), parents, carried };
        ties.visit(body);
        ties
    }

    fn visit(&mut self, block: Block) {
        let module = self.module;
        self.add(module.arguments(block));
        for op in module.ops(block).filter(|&op| Some(op) != module.last_op(block)) {
            self.add(module.results(op));
            let values = || module.operands(op).iter().chain(module.results(op));
            let is_plain = values().all(|&value| dims(module, value).len() == rank(module, value));
            if is_plain && module.is::<While>(op) {
                self.visit_loop(op);
                continue;
            }
            self.carried.clear();
            if is_plain && self.carry(op).is_none() {
                self.carried.clear();
            }
            // An operand that is given twice may be carried in one place and not in the other.
            let mut uncarried = FxHashMap::<usize, isize>::default();
            for &value in values().chain(&captured_values(module, op)) {
                self.entries(value).for_each(|entry| *uncarried.entry(entry).or_default() += 1);
            }
            self.carried.iter().for_each(|&entry| *uncarried.entry(entry).or_default() -= 1);
            for (entry, _) in uncarried.into_iter().filter(|&(_, places)| places > 0) {
                self.join(entry, PINNED);
            }
        }
    }

    /// A loop's condition has no axis, so all runs take the same number of turns.
    fn visit_loop(&mut self, op: Op) {
        let module = self.module;
        module.child_blocks(op).for_each(|block| self.visit(block));
        let returned = module.child_blocks(op).next_back().map(|body| module.returned(body));
        let arguments = module.child_blocks(op).map(|block| module.arguments(block));
        for state in arguments.chain(returned).chain([module.results(op)]) {
            for (&value, &start) in state.iter().zip(module.operands(op)) {
                let is_alike = module.ty(value) == module.ty(start);
                for (axis, entry) in self.entries(start).enumerate() {
                    self.join(entry, if is_alike { self.first[value] + axis } else { PINNED });
                }
                self.entries(value)
                    .filter(|_| !is_alike)
                    .for_each(|entry| self.join(entry, PINNED));
            }
        }
    }

    /// The set of an axis, unless it is pinned.
    pub fn set(&mut self, (value, axis): Axis) -> Option<usize> {
        Some(self.root(self.first[value] + axis)).filter(|&root| root != PINNED)
    }

    fn add(&mut self, values: &[Value]) {
        self.values.extend(values);
        for &value in values {
            let first = self.parents.len();
            self.first[value] = first;
            self.parents.extend(first..first + dims(self.module, value).len());
        }
    }

    fn root(&mut self, mut entry: usize) -> usize {
        while self.parents[entry] != entry {
            self.parents[entry] = self.parents[self.parents[entry]];
            entry = self.parents[entry];
        }
        entry
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.parents[a.max(b)] = a.min(b);
    }

    fn entries(&self, value: Value) -> Range<usize> {
        self.first[value]..self.first[value] + dims(self.module, value).len()
    }

    fn tie(&mut self, axes: impl IntoIterator<Item = Axis>) {
        let start = self.carried.len();
        for (value, axis) in axes {
            self.carried.push(self.first[value] + axis);
            self.join(self.carried[start], self.first[value] + axis);
        }
    }

    /// Ties the axes that the op carries. `None` if it carries none.
    fn carry(&mut self, op: Op) -> Option<()> {
        let module = self.module;
        let (operands, results) = (module.operands(op), module.results(op));
        if module.is::<Check>(op) {
            // It holds for the whole if it holds for each run.
            for &value in operands {
                (0..rank(module, value)).for_each(|axis| self.tie([(value, axis)]));
            }
            return Some(());
        }
        let (result, to) = (*results.first()?, dims(module, *results.first()?));
        let Some(&operand) = operands.first() else {
            let counted = match module.view::<Iota>(op) {
                Some(iota) => Some(iota.iota_dimension),
                None => module.constant(result).map(|_| None)?,
            };
            let axes = (0..to.len()).filter(|&axis| Some(axis) != counted);
            axes.for_each(|axis| self.tie([(result, axis)]));
            return Some(());
        };
        let from = dims(module, operand);
        if let Some(untouched) = untouched_axes(module, op, &from, &to) {
            let tensors = operands.iter().chain(results).filter(|&&it| rank(module, it) > 0);
            tensors.clone().all(|&value| rank(module, value) == to.len()).then_some(())?;
            for axis in untouched {
                if tensors.clone().all(|&value| dims(module, value)[axis] == to[axis]) {
                    self.tie(tensors.clone().map(|&value| (value, axis)));
                }
            }
        } else if module.is::<Reshape>(op) {
            let outer = |dims: &[usize], axis: usize| dims[..axis].iter().product::<usize>();
            for axis in (0..from.len()).filter(|&axis| from[axis] > 1) {
                let starts_alike = |&it: &usize| to[it] > 1 && outer(&to, it) == outer(&from, axis);
                if let Some(other) = (0..to.len()).find(starts_alike) {
                    self.tie([(operand, axis), (result, other)]);
                }
            }
        } else if let Some(transpose) = module.view::<Transpose>(op) {
            for (axis, &source) in transpose.permutation.iter().enumerate() {
                self.tie([(operand, source), (result, axis)]);
            }
        } else if let Some(broadcast) = module.view::<BroadcastInDim>(op) {
            for axis in 0..to.len() {
                let source = broadcast.broadcast_dimensions.iter().position(|&it| it == axis);
                let source = source.filter(|&source| from[source] > 1);
                self.tie(
                    source.map(|source| (operand, source)).into_iter().chain([(result, axis)]),
                );
            }
        } else if let Some(reduce) = module.view::<Reduce>(op) {
            let inputs = &operands[..results.len()];
            for (axis, source) in other_axes(from.len(), &reduce.dimensions).enumerate() {
                let sources = inputs.iter().map(|&input| (input, source));
                self.tie(sources.chain(results.iter().map(|&result| (result, axis))));
            }
            if is_checked_conjunction(module, op) {
                reduce.dimensions.iter().for_each(|&axis| self.tie([(operand, axis)]));
            }
        } else if let Some(convolution) = module.view::<Convolution>(op) {
            let numbers = convolution.dimension_numbers;
            (convolution.batch_group_count == 1).then_some(())?;
            let batch = (operand, numbers.input_batch_dimension);
            self.tie([batch, (result, numbers.output_batch_dimension)]);
        } else if let Some(gather) = module.view::<Gather>(op) {
            self.carry_gather(&gather, result);
        } else {
            self.carry_product(&module.view::<DotGeneral>(op)?, result);
        }
        Some(())
    }

    fn carry_product(&mut self, dot: &DotGeneral, result: Value) {
        let (numbers, left, right) = (&dot.dot_dimension_numbers, dot.lhs.value, dot.rhs.value);
        let batches = [&numbers.lhs_batching_dimensions, &numbers.rhs_batching_dimensions];
        for (axis, (&a, &b)) in batches[0].iter().zip(batches[1]).enumerate() {
            self.tie([(left, a), (right, b), (result, axis)]);
        }
        let used = [
            [&batches[0][..], &numbers.lhs_contracting_dimensions].concat(),
            [&batches[1][..], &numbers.rhs_contracting_dimensions].concat(),
        ];
        let rows = other_axes(rank(self.module, left), &used[0]).map(|axis| (left, axis));
        let columns = other_axes(rank(self.module, right), &used[1]).map(|axis| (right, axis));
        for (source, axis) in rows.chain(columns).zip(batches[0].len()..) {
            self.tie([source, (result, axis)]);
        }
    }

    fn carry_gather(&mut self, gather: &Gather, result: Value) {
        let (module, numbers) = (self.module, &gather.dimension_numbers);
        let (operand, indices) = (gather.operand.value, gather.start_indices.value);
        let vector = [numbers.index_vector_dim];
        let batches = other_axes(rank(module, result), &numbers.offset_dims);
        for (source, axis) in other_axes(rank(module, indices), &vector).zip(batches) {
            let paired = numbers.start_indices_batching_dims.iter().position(|&it| it == source);
            let paired = paired.map(|index| (operand, numbers.operand_batching_dims[index]));
            self.tie([(indices, source), (result, axis)].into_iter().chain(paired));
        }
        let from = dims(module, operand);
        let dropped = [&numbers.collapsed_slice_dims[..], &numbers.operand_batching_dims].concat();
        for (source, &axis) in other_axes(from.len(), &dropped).zip(&numbers.offset_dims) {
            if gather.slice_sizes[source] == from[source] {
                self.tie([(operand, source), (result, axis)]);
            }
        }
    }
}

/// The rank, which for a tensor of unknown rank is one that no tensor has.
fn rank(module: &Module, value: Value) -> usize {
    module.ty(value).shape().dims().map_or(usize::MAX, |dims| dims.len())
}

/// For an op whose tensors all have one rank, the axes that it leaves alone if it keeps their size.
fn untouched_axes(module: &Module, op: Op, from: &[usize], to: &[usize]) -> Option<Dims> {
    let all_but = |axes: &[usize]| Some(other_axes(to.len(), axes).collect());
    let those = |keep: &dyn Fn(usize) -> bool| Some((0..to.len()).filter(|&it| keep(it)).collect());
    if tenfold_hlo::is_elementwise(module.def(op)?)
        || module.is::<Slice>(op)
        || module.is::<DynamicSlice>(op)
        || module.is::<DynamicUpdateSlice>(op)
        || module.is::<BitcastConvert>(op) && from == to
    {
        all_but(&[])
    } else if let Some(concatenate) = module.view::<Concatenate>(op) {
        all_but(&[concatenate.dimension])
    } else if let Some(reverse) = module.view::<Reverse>(op) {
        all_but(&reverse.dimensions)
    } else if let Some(sort) = module.view::<Sort>(op) {
        all_but(&[sort.axis().ok()?])
    } else if module.name(op) == "chlo.top_k" {
        all_but(&[to.len().checked_sub(1)?])
    } else if let Some(pad) = module.view::<Pad>(op) {
        those(&|axis| (pad.edge_padding_low[axis], pad.interior_padding[axis]) == (0, 0))
    } else {
        let reduction = module.view::<ReduceWindow>(op)?;
        let window = reduction.window();
        those(&|axis| {
            [&reduction.window_dimensions, &window.strides, &window.base_dilations]
                .iter()
                .all(|sizes| sizes[axis] == 1)
                && window.padding[axis] == (0, 0)
        })
    }
}

/// Whether the reduction tells if all elements are true, and only to be checked.
fn is_checked_conjunction(module: &Module, op: Op) -> bool {
    let (&[result], Some(body)) = (module.results(op), module.child_blocks(op).next()) else {
        return false;
    };
    let is_conjunction = module.defining_op(module.returned(body)[0]).is_some_and(|only| {
        module.name(only) == "stablehlo.and" && module.operands(only) == module.arguments(body)
    });
    is_conjunction && module.uses(result).iter().all(|user| module.is::<Check>(user.op))
}

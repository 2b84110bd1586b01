//! Takes the input product of a recurrent cell out of its loop. One large product runs at the speed
//! of the arithmetic, where a product for each step runs at the speed of reading the weight.
//!
//! Before:  while (i < T) { y = dot(xs[i], w) ... }
//!
//! After:   ys = dot(xs, w)
//!          while (i < T) { y = ys[i] ... }

use tenfold_hlo::Build;
use tenfold_hlo::ops::{DotGeneral, DynamicSlice, Gather, Reshape, While};
use tenfold_ir::passes::eliminate_dead_code;
use tenfold_ir::{
    Block, Builder, DType, Module, NewOp, Op, OpKind, Position, Result, Source, Value, Values,
};

/// The most elements that the products of all steps may have together.
const MOST_ELEMENTS: usize = 1 << 24;
/// With so many rows, each step's product is efficient as it is.
const MANY_ROWS: usize = 64;
/// How many ops may lie between a value from outside the loop and its use.
const MOST_INVARIANT_OPS: usize = 4;

pub fn input_products(module: &mut Module) -> Result<()> {
    let mut found = Vec::new();
    for op in module.walk(module.root()).into_iter().filter(|&op| module.is::<While>(op)) {
        if let [condition, body] = Vec::from_iter(module.child_blocks(op))[..] {
            let repeated = Loop { op, condition, body };
            found.extend(module.ops(body).filter_map(|dot| Product::of(module, repeated, dot)));
        }
    }
    if !found.is_empty() {
        module.edit(|b| found.iter().try_for_each(|product| product.hoist(b)))?;
        eliminate_dead_code(module);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Loop {
    op: Op,
    condition: Block,
    body: Block,
}

impl Loop {
    /// What `value` is before the loop, if it is there and no step changes it.
    fn before(self, module: &Module, value: Value) -> Option<Value> {
        match module.source(value) {
            Source::Argument(block, index) if block == self.body => {
                (module.returned(block)[index] == value).then(|| module.operands(self.op)[index])
            }
            Source::Result(op, _) if module.parent_block(op) == Some(self.body) => None,
            _ => Some(value),
        }
    }

    fn is_invariant(self, module: &Module, value: Value, depth: usize) -> bool {
        self.before(module, value).is_some()
            || module.defining_op(value).is_some_and(|op| {
                depth > 0
                    && matches!(module.kind(op), OpKind::Pure | OpKind::Constant)
                    && (module.regions(op).len(), module.results(op).len()) == (0, 1)
                    && module.operands(op).len() <= 2
                    && module
                        .operands(op)
                        .iter()
                        .all(|&it| self.is_invariant(module, it, depth - 1))
            })
    }

    /// Builds an invariant value before the loop.
    fn build_before(self, b: &Builder, value: Value) -> Result<Value> {
        let (before, op) = (self.before(&b.module(), value), b.module().defining_op(value));
        let copy = op.filter(|_| before.is_none()).and_then(|op| NewOp::like(&b.module(), op));
        let Some(mut copy) = copy else { return Ok(before.unwrap_or(value)) };
        let operands = copy.operands.iter().map(|&operand| self.build_before(b, operand));
        copy.operands = operands.collect::<Result<Values>>()?;
        let op = b.insert(copy)?;
        Ok(b.module().results(op)[0])
    }

    /// Whether the condition compares with `steps`, so that most products will be needed.
    fn counts_to(self, module: &Module, steps: usize) -> bool {
        let operands = module.ops(self.condition).flat_map(|op| module.operands(op));
        let mut known = operands.filter_map(|&value| match module.source(value) {
            Source::Argument(block, index) if block == self.condition => {
                self.before(module, module.arguments(self.body)[index])
            }
            _ => Some(value),
        });
        known.any(|value| module.operand(value).int() == Some(steps as i64))
    }
}

/// `sequence[index] × weight`, in a loop.
struct Product {
    repeated: Loop,
    dot: Op,
    sequence: Value,
    index: Value,
    weight: Value,
    /// The number of steps, and the rows, depth and columns of each one's product.
    sizes: [usize; 4],
}

impl Product {
    fn of(module: &Module, repeated: Loop, op: Op) -> Option<Product> {
        let dot = module.view::<DotGeneral>(op).filter(|dot| dot.algorithm.is_none())?;
        let (numbers, left) = (&dot.dot_dimension_numbers, dot.lhs.static_dims().ok()?);
        let &[depth, columns] = &dot.rhs.static_dims().ok()?[..] else { return None };
        let types = [&dot.lhs.ty, &dot.rhs.ty, module.ty(module.results(op)[0])];
        let is_plain = numbers.lhs_batching_dimensions.is_empty()
            && numbers.lhs_contracting_dimensions == [left.len().checked_sub(1)?]
            && numbers.rhs_contracting_dimensions == [0]
            && types.iter().all(|ty| ty.dtype() == Some(DType::F32));
        let mut step = dot.lhs.value;
        while let Some(reshape) = module.producer::<Reshape>(step) {
            step = reshape.operand.value;
        }
        let (sequence, index, steps) = slice_of_first_axis(module, step).filter(|_| is_plain)?;
        let rows = left.iter().product::<usize>().checked_div(depth)?;
        let pays = steps > 1
            && (1..MANY_ROWS).contains(&rows)
            && (steps * rows).checked_mul(columns)? <= MOST_ELEMENTS
            && repeated.counts_to(module, steps);
        let (weight, sizes) = (dot.rhs.value, [steps, rows, depth, columns]);
        let is_invariant = |value| repeated.is_invariant(module, value, MOST_INVARIANT_OPS);
        (pays && is_invariant(sequence) && is_invariant(weight)).then_some(Product {
            repeated,
            dot: op,
            sequence,
            index,
            weight,
            sizes,
        })
    }

    fn hoist(&self, b: &Builder) -> Result<()> {
        let [steps, rows, depth, columns] = self.sizes;
        let (result, location) = {
            let module = b.module();
            (module.results(self.dot)[0], module.location(self.dot).clone())
        };
        b.set_location(location);
        b.move_to(Position::Before(self.repeated.op));
        let sequence = b.expr(self.repeated.build_before(b, self.sequence)?);
        let weight = b.expr(self.repeated.build_before(b, self.weight)?);
        let all = sequence.reshape([steps * rows, depth]).matmul(weight);
        let all = all.reshape([steps, rows * columns]);
        b.move_to(Position::Before(self.dot));
        let index = b.expr(self.index).reshape([0; 0]);
        let step = all.dynamic_slice(&[index, b.scalar(index.dtype(), 0)], [1, rows * columns]);
        let step = step.reshape(b.ty(result).static_dims()?).finish()?;
        b.module_mut().replace_uses(result, step);
        Ok(())
    }
}

/// The tensor, the index and the tensor's first size, if `value` is all of one index of that axis.
fn slice_of_first_axis(module: &Module, value: Value) -> Option<(Value, Value, usize)> {
    let (whole, index, sizes) = match module.producer::<Gather>(value) {
        Some(gather) => {
            let is_one = gather.start_indices.shape().element_count() == 1
                && gather.dimension_numbers.start_index_map == [0];
            is_one.then_some((gather.operand, gather.start_indices.value, gather.slice_sizes))?
        }
        None => {
            let slice = module.producer::<DynamicSlice>(value)?;
            (slice.operand, slice.start_indices.first()?.value, slice.slice_sizes)
        }
    };
    let dims = whole.static_dims().ok()?;
    (sizes[0] == 1 && sizes[1..] == dims[1..]).then_some((whole.value, index, dims[0]))
}

//! Runs a large batch as several small ones. Their activations stay in cache, the arena is that of
//! one, and threads that take whole slices never wait for each other.
//!
//! Before:  f(x: 16 × 224 × 224 × 3) -> 16 × 1000
//!
//! After:   f(x: 2 × 224 × 224 × 3) -> 2 × 1000, called 8 times

mod axes;
mod cost;

use axes::{Ties, dims};
pub use cost::{best_count, is_shared_out};
use cranelift_entity::SecondaryMap;
use tenfold_hlo::ops::Check;
use tenfold_ir::func::Function;
use tenfold_ir::{Block, Elements, Module, OpKind, Result, Value};
use tenfold_tensor::Tensor;

/// The rows that a function treats independently: the first axis of all its results, and of some
/// of its arguments.
pub struct Batch<'m> {
    module: &'m Module,
    function: Function,
    body: Block,
    axes: SecondaryMap<Value, Option<usize>>,
    /// The slices can be any number that divides this.
    size: usize,
}

impl<'m> Batch<'m> {
    pub fn of(module: &'m Module, function: Function) -> Option<Batch<'m>> {
        let body = function.body(module)?;
        let (arguments, results) = (module.arguments(body), module.returned(body));
        let rows = |&value: &Value| dims(module, value).first().copied().unwrap_or(1);
        let mut size = results.iter().map(rows).reduce(common_divisor).filter(|&size| size > 1)?;
        // What does not depend on the rows is done again for each slice.
        let can_repeat = |op| module.is::<Check>(op) || module.kind(op) != OpKind::Effectful;
        module.walk(function.0).into_iter().all(can_repeat).then_some(())?;
        let mut ties = Ties::of(module, body);
        let batch = ties.set((results[0], 0))?;
        let mut axes = SecondaryMap::<Value, Option<usize>>::new();
        for value in std::mem::take(&mut ties.values) {
            let dims = dims(module, value);
            for axis in (0..dims.len()).filter(|&axis| ties.set((value, axis)) == Some(batch)) {
                (axes[value].replace(axis).is_none() && !dims.contains(&0)).then_some(())?;
                size = common_divisor(size, dims[axis]);
                if let Some(elements) = module.constant(value).filter(|it| !it.is_splat()) {
                    size = common_divisor(size, repeats(elements.stored(), &dims, axis));
                }
            }
        }
        let is_by_rows = results.iter().all(|&result| axes[result] == Some(0))
            && arguments.iter().all(|&argument| axes[argument].is_none_or(|axis| axis == 0));
        (is_by_rows && size > 1).then_some(Batch { module, function, body, axes, size })
    }

    pub fn divides_into(&self, count: usize) -> bool {
        count > 1 && self.size.is_multiple_of(count)
    }

    /// The module in which the function takes one of `count` slices.
    pub fn slice(&self, count: usize) -> Result<Module> {
        let mut sliced = self.module.clone();
        for (value, axis) in self.axes.iter().filter_map(|(value, axis)| Some((value, (*axis)?))) {
            let (whole, mut dims) = (dims(self.module, value), dims(self.module, value));
            dims[axis] /= count;
            let ty = self.module.ty(value).with_shape(dims[..].into());
            if let Some((op, elements)) = sliced.defining_op(value).zip(self.module.constant(value))
            {
                let stored = elements.stored();
                let run = dims[axis..].iter().product::<usize>();
                let data = match elements.is_splat() {
                    true => stored.reshape(&[])?,
                    false => stored.take(&dims, |at| at / run * run * count + at % run)?,
                };
                sliced.attributes_mut(op).set("value", Elements::new(ty.clone(), data)?);
            }
            sliced.set_type(value, ty);
            for user in self.module.uses(value).iter().filter(|user| user.operand == 0) {
                for name in ["limit_indices", "slice_sizes"] {
                    let attributes = sliced.attributes_mut(user.op);
                    if let Some(mut sizes) = attributes.value::<Vec<usize>>(name)
                        && sizes[axis] == whole[axis]
                    {
                        sizes[axis] = dims[axis];
                        attributes.set(name, sizes);
                    }
                }
            }
        }
        self.function.update_type(&mut sliced);
        Ok(sliced)
    }
}

fn common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

/// Into how many equal runs a constant falls along `axis`, as folded positions and masks do.
fn repeats(tensor: &Tensor, dims: &[usize], axis: usize) -> usize {
    let block = dims[axis..].iter().product::<usize>() * tensor.dtype().width();
    let repeat = |count: usize| {
        let mut blocks = tensor.bytes().chunks_exact(block);
        blocks.all(|bytes| bytes[block / count..] == bytes[..block - block / count])
    };
    let mut counts = (2..=dims[axis]).rev().filter(|&count| dims[axis].is_multiple_of(count));
    counts.find(|&count| repeat(count)).unwrap_or(1)
}

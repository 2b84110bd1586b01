//! Reductions that pick a value and its index, as argmax and argmin do, and `top_k`.
//!
//! Exporters differ on ties and NaN. A body that only compares and selects can do no more than
//! decide by the order of its two values and of its two indices, so running it once for each pair
//! of orders gives a table that is exactly the body.

use rustc_hash::FxHashMap;
use tenfold_hlo::attributes::ComparisonType;
use tenfold_hlo::interpreter::{Datum, Interpreter};
use tenfold_ir::{Block, Module, Op, Value};
use tenfold_tensor::{DType, Dims, Tensor};

use super::{Translator, dense_form};
use crate::graph::{Gather, NodeOp, Selection, Start};
use crate::view::{Axis, View};

/// A kept and a new value in each order, as [`Selection::takes`] numbers them. Where the two
/// compare alike, their bits still differ.
const VALUES: [[f32; 2]; 6] =
    [[1.0, 2.0], [-0.0, 0.0], [2.0, 1.0], [f32::NAN, 1.0], [1.0, f32::NAN], [f32::NAN, -f32::NAN]];
const INDICES: [[i32; 2]; 3] = [[1, 2], [1, 1], [2, 1]];

impl Translator<'_> {
    /// The results of `op`, if it is such a reduction of `f32` values along one axis.
    pub(super) fn selection(&mut self, op: Op, inputs: &[View]) -> Option<Vec<View>> {
        let (module, graph) = (self.module, &mut self.graph);
        let ("stablehlo.reduce", [values, indices, first_value, first_index]) =
            (module.name(op), inputs)
        else {
            return None;
        };
        let &[axis] = &module.attributes(op).value::<Vec<usize>>("dimensions")?[..] else {
            return None;
        };
        let index_type = module
            .ty(module.operands(op)[1])
            .dtype()
            .filter(|dtype| matches!(dtype, DType::I32 | DType::I64))?;
        let mut typed = module
            .operands(op)
            .iter()
            .chain(module.results(op))
            .zip([DType::F32, index_type].into_iter().cycle());
        let is_served = typed.all(|(&value, dtype)| {
            module.ty(value).dtype() == Some(dtype) && dense_form(module.ty(value)).is_some()
        });
        if !is_served || values.len() == 0 {
            return None;
        }
        let takes = decisions(module, module.child_blocks(op).next()?, index_type)?;
        let order: Dims = (0..values.rank()).filter(|&other| other != axis).chain([axis]).collect();
        let inputs = [
            values.transpose(&order),
            indices.transpose(&order),
            first_value.clone(),
            first_index.clone(),
        ];
        let dims = &inputs[0].dims()[..order.len() - 1];
        let mut part = |wants_index, dtype| {
            graph.add(NodeOp::Select(Selection { takes, wants_index }), inputs.clone(), dtype, dims)
        };
        Some(vec![part(false, DType::F32), part(true, index_type)])
    }

    /// The results of `op`, if it takes the largest of `f32` values.
    pub(super) fn top_k(&mut self, op: Op, inputs: &[View]) -> Option<Vec<View>> {
        let (module, graph) = (self.module, &mut self.graph);
        let ("chlo.top_k", [input]) = (module.name(op), inputs) else { return None };
        let (DType::F32, dims) = dense_form(module.ty(module.results(op)[0]))? else { return None };
        let (&k, length) = (dims.last()?, input.axes.last()?.size);
        if dims.contains(&0) || i32::try_from(length).is_err() {
            return None;
        }
        let rows = graph.make_dense(input).reshape(&[input.len() / length, length])?;
        let indices = graph.add(NodeOp::TopK(k), [rows.clone()], DType::I32, &dims);
        let gather = Gather {
            starts: vec![Start { limit: length - 1, stride: 1 }],
            batch: [rows.axes[0], Axis::new(k, 0)].into_iter().collect(),
        };
        let inputs = [rows.with_axes([]), indices.clone()];
        Some(vec![graph.add(NodeOp::Gather(Box::new(gather)), inputs, DType::F32, &dims), indices])
    }
}

fn decisions(module: &Module, body: Block, index_type: DType) -> Option<[[[bool; 2]; 3]; 6]> {
    let steps: Vec<Op> = module.ops(body).filter(|&op| module.next_op(op).is_some()).collect();
    let only_orders = |&op: &Op| match module.name(op).strip_prefix("stablehlo.") {
        Some("compare") => {
            module.attributes(op).value("compare_type") != Some(ComparisonType::TotalOrder)
        }
        Some("select") => true,
        Some("and" | "or" | "not") => module.ty(module.results(op)[0]).dtype() == Some(DType::Bool),
        Some("minimum" | "maximum") => module.ty(module.results(op)[0]).dtype() == Some(index_type),
        _ => false,
    };
    steps.iter().all(only_orders).then_some(())?;

    let interpreter = Interpreter::new(module);
    let mut takes = [[[false; 2]; 3]; 6];
    for (values, takes) in VALUES.iter().zip(&mut takes) {
        for (indices, takes) in INDICES.iter().zip(takes) {
            let pair = |side: usize| {
                Some(
                    [
                        Tensor::scalar(values[side]),
                        Tensor::full(index_type, &[], indices[side]).ok()?,
                    ]
                    .map(Datum::from),
                )
            };
            let (kept, new) = (pair(0)?, pair(1)?);
            let mut known: FxHashMap<Value, Datum> = module
                .arguments(body)
                .iter()
                .copied()
                .zip(kept.into_iter().chain(new.clone()))
                .collect();
            for &op in &steps {
                // A constant from outside would make the body depend on more than orders.
                module
                    .operands(op)
                    .iter()
                    .all(|operand| known.contains_key(operand))
                    .then_some(())?;
                let result =
                    interpreter.evaluate(op, &|value| known.get(&value).cloned()).ok()?.pop()?;
                known.insert(module.results(op)[0], result);
            }
            for part in 0..2 {
                takes[part] = *known.get(&module.returned(body)[part])? == new[part];
            }
        }
    }
    Some(takes)
}

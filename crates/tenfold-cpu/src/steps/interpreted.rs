//! Runs an op that has no kernel through its reference loop.

use std::sync::Arc;

use tenfold_hlo::interpreter::{Datum, Interpreter};
use tenfold_ir::{Module, Op, Result, Type, Value, ensure, error};
use tenfold_kernels::{Context, CopyAxis, copy_strided};
use tenfold_tensor::{DType, Tensor, row_major_strides};

use crate::graph::{self, Graph, Node};
use crate::plan::{Frame, Step};
use crate::view::View;

/// A view, with its element type unless it is opaque.
type Typed = (View, Option<DType>);

pub struct Interpreted {
    module: Arc<Module>,
    op: Op,
    inputs: Vec<(Value, Typed)>,
    results: Vec<Typed>,
    /// A dense condition; the op has nothing to do while it is true throughout.
    guard: Option<View>,
}

impl Interpreted {
    pub fn new(
        graph: &Graph,
        node: &Node,
        op: &graph::Interpreted,
        module: &Arc<Module>,
    ) -> Interpreted {
        let typed = |view: &View| (view.clone(), graph.node(view).dtype);
        Interpreted {
            module: module.clone(),
            op: op.op,
            inputs: op.values.iter().copied().zip(node.inputs.iter().map(typed)).collect(),
            results: op.results.iter().map(typed).collect(),
            guard: node
                .inputs
                .first()
                .filter(|input| op.is_check && graph.node(input).dtype.is_some())
                .cloned(),
        }
    }
}

impl Step for Interpreted {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()> {
        if self.guard.as_ref().is_some_and(|guard| {
            !frame.bytes(guard.node)[guard.offset..][..guard.len()].contains(&0)
        }) {
            return Ok(());
        }
        let inputs =
            self.inputs.iter().map(|(value, input)| Ok((*value, read(context, frame, input)?)));
        let inputs: rustc_hash::FxHashMap<Value, Datum> = inputs.collect::<Result<_>>()?;
        let results = Interpreter::new(&self.module)
            .evaluate(self.op, &|value| inputs.get(&value).cloned())?;
        for ((view, dtype), result) in self.results.iter().zip(results) {
            let Some(dtype) = *dtype else {
                frame.set_opaque(view.node, result);
                continue;
            };
            let (tensor, name) = (result.into_tensor()?, self.module.name(self.op));
            let declared = || Type::ranked(&view.dims(), dtype);
            let is_as_declared = tensor.dtype() == dtype && tensor.shape() == &view.dims()[..];
            ensure!(
                is_as_declared,
                "{name} gave a {}, but its result is declared as {}",
                Type::of(&tensor),
                declared()
            );
            frame.split(view.node).1.copy_from_slice(tensor.bytes());
        }
        Ok(())
    }

    fn describe(&self) -> String {
        let name = self.module.name(self.op);
        if self.guard.is_some() { "check".to_owned() } else { format!("reference {name}") }
    }
}

pub(super) fn read(context: &Context, frame: &Frame, (view, dtype): &Typed) -> Result<Datum> {
    let tensor = frame.tensor(view.node);
    let Some(dtype) = *dtype else {
        let datum = tensor.cloned().map(Datum::from).or_else(|| frame.opaque(view.node).cloned());
        return datum.ok_or_else(|| error!("a value is used before it is computed"));
    };
    let dims = view.dims();
    if let Some(tensor) = tensor.filter(|tensor| view.is_dense() && tensor.len() == view.len()) {
        return Ok(tensor.reshape(&dims)?.into());
    }
    let axes = view.axes.iter().zip(row_major_strides(&dims));
    let axes = axes.map(|(axis, target_stride)| CopyAxis {
        size: axis.size,
        source_stride: axis.stride as isize,
        target_stride,
    });
    let axes: Vec<CopyAxis> = axes.collect();
    let copy = |target: &mut [u8]| {
        copy_strided(context, dtype.width(), &axes, frame.bytes(view.node), view.offset, target)
    };
    Ok(Tensor::filled(dtype, &dims, copy)?.into())
}

//! Imports the nodes that other ops can stand for: `BatchFunction`, `For`, and the old forms of
//! arrays and stacks. Each becomes one op, a call if need be, so that it fits into an island.

use tenfold_ir::{
    DType, Declared, List, NewOp, OpDef, Result, Shape, Symbol, Type, Value, Values, ensure, func,
};

use super::attribute;
use super::import::Importer;
use super::node::{Results, definition};
use super::proto::NodeDef;
use crate::ops;
use crate::term::{Term, Terms};

/// Each op, with the one that does its work and has its results.
pub(crate) const SUCCESSORS: &[(&str, &str)] = &[
    ("BatchFunction", "StatefulPartitionedCall"),
    ("For", "While"),
    ("Stack", "StackV2"),
    ("StackClose", "StackCloseV2"),
    ("StackPop", "StackPopV2"),
    ("StackPush", "StackPushV2"),
    ("TensorArray", "TensorArrayV3"),
    ("TensorArrayClose", "TensorArrayCloseV3"),
    ("TensorArrayCloseV2", "TensorArrayCloseV3"),
    ("TensorArrayConcat", "TensorArrayConcatV3"),
    ("TensorArrayConcatV2", "TensorArrayConcatV3"),
    ("TensorArrayGather", "TensorArrayGatherV3"),
    ("TensorArrayGatherV2", "TensorArrayGatherV3"),
    ("TensorArrayGrad", "TensorArrayGradV3"),
    ("TensorArrayGradV2", "TensorArrayGradV3"),
    ("TensorArrayPack", "TensorArrayGatherV3"),
    ("TensorArrayRead", "TensorArrayReadV3"),
    ("TensorArrayReadV2", "TensorArrayReadV3"),
    ("TensorArrayScatter", "TensorArrayScatterV3"),
    ("TensorArrayScatterV2", "TensorArrayScatterV3"),
    ("TensorArraySize", "TensorArraySizeV3"),
    ("TensorArraySizeV2", "TensorArraySizeV3"),
    ("TensorArraySplit", "TensorArraySplitV3"),
    ("TensorArraySplitV2", "TensorArraySplitV3"),
    ("TensorArrayUnpack", "TensorArrayScatterV3"),
    ("TensorArrayV2", "TensorArrayV3"),
    ("TensorArrayWrite", "TensorArrayWriteV3"),
    ("TensorArrayWriteV2", "TensorArrayWriteV3"),
];

/// The op that does the work of the one that a node's `op` field names, if that is another.
pub fn successor(op: &str) -> Option<&'static OpDef> {
    definition(SUCCESSORS.iter().find(|(old, _)| *old == op)?.1)
}

impl Importer<'_> {
    pub fn upgraded<'a>(
        &mut self,
        node: &NodeDef,
        successor: &'static OpDef,
        operands: &[Value],
    ) -> Result<Results<'a>> {
        let call = match node.op.as_str() {
            // A batch of one request gives what the function gives.
            "BatchFunction" => {
                let mut call = node.clone();
                call.attributes.retain(|entry| ["f", "Tout"].contains(&entry.name.as_str()));
                return self.typed(&call, successor, operands);
            }
            "For" => self.counted_loop(node, operands)?,
            "Stack" => self.unbounded_stack(node, operands)?,
            "TensorArrayPack" => self.packed(node, operands)?,
            "TensorArrayUnpack" => self.unpacked(operands)?,
            _ => return self.typed(node, successor, operands),
        };
        Ok(Results::Typed(call.def, self.b.build(call)?))
    }

    fn unbounded_stack(&self, node: &NodeDef, operands: &[Value]) -> Result<NewOp> {
        ensure!(operands.is_empty(), "tf.Stack takes no inputs, but got {}", operands.len());
        let element = self.file.element(attribute::require(node, "elem_type", &self.file.bytes)?);
        self.call_of("stack", operands, |_| {
            finished([self
                .b
                .int(-1)
                .op::<ops::StackV2>(&[], |op| op.attribute("elem_type", element))])
        })
    }

    fn packed(&self, node: &NodeDef, operands: &[Value]) -> Result<NewOp> {
        ensure!(
            operands.len() == 2,
            "tf.TensorArrayPack takes 2 inputs, but got {}",
            operands.len()
        );
        let element = self.file.element(attribute::require(node, "dtype", &self.file.bytes)?);
        let shape = attribute::find(node, "element_shape", &self.file.bytes)?;
        self.call_of("pack", operands, |arguments| {
            let [handle, flow] = [0, 1].map(|index| self.b.term(arguments[index]));
            let all = handle.op::<ops::TensorArraySizeV3>(&[flow], |op| op).range();
            finished([handle.op::<ops::TensorArrayGatherV3>(&[all, flow], |op| {
                op.attribute("dtype", element).attribute("element_shape", shape)
            })])
        })
    }

    fn unpacked(&self, operands: &[Value]) -> Result<NewOp> {
        const NAME: &str = "tf.TensorArrayUnpack";
        ensure!(operands.len() == 3, "{NAME} takes 3 inputs, but got {}", operands.len());
        self.call_of("unpack", operands, |arguments| {
            let [handle, value, flow] = [0, 1, 2].map(|index| self.b.term(arguments[index]));
            let count = value.dim(0);
            let flow =
                handle.op::<ops::TensorArrayScatterV3>(&[count.range(), value, flow], |op| op);
            let size = handle.op::<ops::TensorArraySizeV3>(&[flow], |op| op);
            size.eq(count).require(
                NAME,
                "an array of size {} cannot take {} slices",
                &[size, count],
            );
            finished([flow])
        })
    }

    /// The loop carries its counter, limit and step as `i64`, so that the last step cannot wrap.
    fn counted_loop(&mut self, node: &NodeDef, operands: &[Value]) -> Result<NewOp> {
        ensure!(operands.len() >= 3, "tf.For takes 3 inputs or more, but got {}", operands.len());
        let body: Symbol = attribute::require(node, "body", &self.file.bytes)?;
        self.require_function(&body.0)?;
        let b = &self.b;
        let bounds = |values: &[Value]| [0, 1, 2].map(|index| b.term(values[index]));
        let carried = self.open_types(&operands[3..]);
        let state = [vec![Type::ranked(&[], DType::I64); 3], carried.clone()].concat();

        let (goes_on, _) = self.private_function("for_condition", &state, |state| {
            let [at, limit, delta] = bounds(state);
            finished([delta.gt(delta.scalar_like(0)).select(at.lt(limit), at.gt(limit))])
        })?;
        let (step, _) = self.private_function("for_step", &state, |state| {
            let [at, limit, delta] = bounds(state);
            let arguments = [&[at.cast(DType::I32).finish()?], &state[3..]].concat();
            let results = b.build(call(body, &arguments, &carried))?;
            Ok(finished([at + delta, limit, delta])?.into_iter().chain(results).collect())
        })?;
        self.call_of("for", operands, |arguments| {
            let [start, limit, delta] =
                bounds(arguments).map(|bound| bound.ensure_shape(&Shape::SCALAR).cast(DType::I64));
            let arrives =
                start.eq(limit).select(start.eq(limit), (limit - start).sign().eq(delta.sign()));
            let message = "cannot count from {} to {} in steps of {}";
            arrives.require("tf.For", message, &[start, limit, delta]);
            let mut first = finished([start, limit, delta])?;
            first.extend_from_slice(&arguments[3..]);
            let repeat = NewOp::new::<ops::While>(&first).attribute("cond", goes_on);
            Ok(b.build(repeat.attribute("body", step))?[3..].into())
        })
    }

    /// A call on `operands` of a new function, which `body` builds.
    fn call_of(
        &self,
        stem: &str,
        operands: &[Value],
        body: impl FnOnce(&[Value]) -> Result<Values>,
    ) -> Result<NewOp> {
        let (function, results) = self.private_function(stem, &self.open_types(operands), body)?;
        Ok(call(function, operands, &results))
    }

    /// Gives the function's name and its result types.
    fn private_function(
        &self,
        stem: &str,
        arguments: &[Type],
        body: impl FnOnce(&[Value]) -> Result<Values>,
    ) -> Result<(Symbol, Vec<Type>)> {
        let mut name = format!("{stem}_{}", self.b.module().ops_created());
        while self.file.has_function(&name) {
            name.push('_');
        }
        let function = func::build(&self.b, &name, arguments, body)?;
        function.make_private(&mut self.b.module_mut());
        let results = function.result_types(&self.b.module()).into_iter().collect();
        Ok((Symbol(name.into()), results))
    }

    /// The types of `values`, as a function of the file would take them.
    fn open_types(&self, values: &[Value]) -> Vec<Type> {
        let open = |&value: &Value| self.b.ty(value).dereferenced().with_shape(Shape::UNRANKED);
        values.iter().map(open).collect()
    }
}

fn call(function: Symbol, arguments: &[Value], results: &[Type]) -> NewOp {
    let elements = List(results.iter().map(|ty| ty.element().clone()).collect());
    NewOp::of(ops::StatefulPartitionedCall::def(), arguments)
        .attribute("f", function)
        .attribute("Tout", elements)
}

fn finished<const N: usize>(terms: [Term; N]) -> Result<Values> {
    terms.into_iter().map(Term::finish).collect()
}

//! While loops.

use std::ptr::slice_from_raw_parts_mut;

use super::graphs::{self, TF_NewGraph};
use super::prelude::*;
use crate::registry;

/// A loop that is being built. Build the condition and the body in their graphs, from their inputs,
/// and set `cond_output`, each of `body_outputs` and `name`.
#[derive(Default)]
#[repr(C)]
pub struct TF_WhileParams {
    ninputs: c_int,
    cond_graph: *mut TF_Graph,
    cond_inputs: *const TF_Output,
    cond_output: TF_Output,
    body_graph: *mut TF_Graph,
    body_inputs: *const TF_Output,
    body_outputs: *mut TF_Output,
    name: Text,
}

fn lend(outputs: Vec<TF_Output>) -> *mut TF_Output {
    Box::into_raw(outputs.into_boxed_slice()).cast()
}

impl TF_WhileParams {
    /// The graphs of the condition and the body, and the body's outputs.
    fn parts(&self) -> Result<(&TF_Graph, &TF_Graph, &[TF_Output])> {
        let is_whole = !self.cond_graph.is_null()
            && !self.body_graph.is_null()
            && !self.body_outputs.is_null();
        ensure!(is_whole, "'params' is not from a TF_NewWhile that succeeded");
        let outputs = slice_from_raw_parts_mut(self.body_outputs, self.ninputs as usize);
        // SAFETY: `TF_NewWhile` has made these, and the caller may change none of them.
        Ok(unsafe { (&*self.cond_graph, &*self.body_graph, &*outputs) })
    }

    fn free(&self) {
        [self.cond_graph, self.body_graph].into_iter().for_each(graphs::delete);
        let arrays = [self.cond_inputs.cast_mut(), self.body_inputs.cast_mut(), self.body_outputs];
        for array in arrays.into_iter().filter(|array| !array.is_null()) {
            // SAFETY: `lend` has made each with this length, and a loop is finished or aborted once.
            drop(unsafe { Box::from_raw(slice_from_raw_parts_mut(array, self.ninputs as usize)) });
        }
    }

    fn finish(&self, outputs: &Slots<TF_Output>) -> Result<()> {
        let (condition, body, body_outputs) = self.parts()?;
        let (name, count) = (self.name.get("name")?, outputs.expect(self.ninputs, "outputs")?);
        let (mut condition, body) = (condition.lock(), body.lock());
        let (outer, inputs) = required(condition.enclosing.take(), "cond_graph")?;
        let decision = condition.tensor_for(&self.cond_output, "cond_output")?;
        let next = body_outputs.iter().map(|output| body.tensor_for(output, "body_outputs"));
        let next: Vec<_> = next.collect::<Result<_>>()?;
        let parts = [condition.condition_function(count, decision)?, body.body_function(&next)?];
        let mut outer = outer.lock();
        let last = outer.add_loop(name, inputs, parts)?;
        outputs.fill(count, "outputs", last.into_iter().map(|at| outer.to_c(at))).map(drop)
    }
}

/// Starts a loop whose variables first have the values `inputs`. If it succeeds, the result must be
/// given to `TF_FinishWhile` or `TF_AbortWhile`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewWhile(
    graph: Option<&TF_Graph>,
    inputs: Items<TF_Output>,
    ninputs: c_int,
    status: Status,
) -> TF_WhileParams {
    report(status, || {
        let outer = required(graph, "graph")?.share()?;
        let graph = outer.lock();
        let inputs = graph.tensors_for(&inputs, ninputs, "inputs")?;
        ensure!(!inputs.is_empty(), "'inputs' is empty, but a loop needs a variable");
        let types = Vec::from_iter(inputs.iter().map(|&at| registry::base(graph.output(at).dtype)));
        drop(graph);
        let mut params = TF_WhileParams {
            ninputs,
            cond_graph: TF_NewGraph(),
            body_graph: TF_NewGraph(),
            body_outputs: lend(vec![TF_Output::default(); types.len()]),
            ..TF_WhileParams::default()
        };
        let (condition, body, _) = params.parts()?;
        let variables = |graph: &TF_Graph, stem| -> Result<_> {
            let mut graph = graph.lock();
            let variables = graph.add_loop_variables(stem, &types)?;
            Ok(lend(variables.into_iter().map(|at| graph.to_c(at)).collect()).cast_const())
        };
        condition.lock().enclosing = Some((outer, inputs));
        (params.cond_inputs, params.body_inputs) =
            (variables(condition, "cond")?, variables(body, "body")?);
        Ok(params)
    })
}

/// Adds the loop as one `While` operation, writes the last values of its variables to `outputs`, and
/// frees what `params` holds, even if it fails.
#[unsafe(no_mangle)]
pub extern "C" fn TF_FinishWhile(
    params: Option<&TF_WhileParams>,
    status: Status,
    outputs: Slots<TF_Output>,
) {
    report(status, || required(params, "params")?.finish(&outputs));
    TF_AbortWhile(params);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_AbortWhile(params: Option<&TF_WhileParams>) {
    params.into_iter().for_each(TF_WhileParams::free);
}

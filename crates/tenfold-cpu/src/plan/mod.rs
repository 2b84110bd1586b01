//! A plan: steps and jumps in a flat list, with a fixed place for every value.

mod frame;
mod layout;
mod schedule;
mod spare;

use std::sync::Arc;
use std::time::{Duration, Instant};

use cranelift_entity::SecondaryMap;
pub use frame::{Frame, Index, Operands, Place, Source};
pub use spare::SpareMemory;
use tenfold_ir::{Context as _, Location, Module, Result, Type, ensure, error};
use tenfold_kernels::Context;
use tenfold_tensor::{DType, Dims, Tensor};

use crate::Engine;
use crate::graph::{Graph, NodeId, NodeOp};
use crate::view::View;

/// One kernel call, with everything but its data decided.
pub trait Step: Send + Sync {
    fn run(&self, context: &Context, frame: &mut Frame) -> Result<()>;

    /// The kernel and its sizes, for a profile.
    fn describe(&self) -> String;

    /// The floating-point operations of a product; other steps count none.
    fn flops(&self) -> usize {
        0
    }
}

enum Action {
    Run(Box<dyn Step>),
    Jump(usize),
    /// Goes to the target that the index picks, or to the last if it is out of range.
    Switch(Index, Vec<usize>),
}

/// The time that one step of a plan took, over all its runs in a call.
#[derive(Debug, Clone)]
pub struct StepTime {
    pub kernel: String,
    pub location: Location,
    pub flops: usize,
    pub time: Duration,
}

/// How a result leaves a plan.
enum Output {
    /// Steps write it into a buffer of its own.
    Dense(DType, Dims),
    Opaque(NodeId),
}

/// A function compiled for inputs of fixed shapes. Several threads can run it at once.
pub struct Plan {
    engine: Engine,
    arguments: Vec<Type>,
    actions: Vec<(Action, Location)>,
    places: SecondaryMap<NodeId, Place>,
    arena_bytes: usize,
    outputs: Vec<Output>,
}

impl Plan {
    pub(crate) fn new(
        engine: &Engine,
        mut graph: Graph,
        results: Vec<View>,
        arguments: Vec<Type>,
        module: &Arc<Module>,
    ) -> Result<Plan> {
        let mut owned: Vec<View> = Vec::new();
        for result in results {
            let node = graph.node(&result);
            let is_borrowed = matches!(node.op, NodeOp::Argument(_) | NodeOp::Constant(_))
                || owned.iter().any(|earlier| earlier.node == result.node);
            let needs_copy = node.dtype.is_some() && (is_borrowed || !graph.is_whole(&result));
            owned.push(if needs_copy { graph.copy(&result) } else { result });
        }
        let schedule = schedule::build(engine, &graph, &owned, module)?;
        let (places, arena_bytes) = layout::place(&graph, &schedule, &owned)?;
        let output = |view: &View| {
            graph
                .node(view)
                .dtype
                .map_or(Output::Opaque(view.node), |dtype| Output::Dense(dtype, view.dims()))
        };
        let actions = schedule.into_iter().map(|entry| (entry.action, entry.location)).collect();
        Ok(Plan {
            engine: engine.clone(),
            arguments,
            actions,
            places,
            arena_bytes,
            outputs: owned.iter().map(output).collect(),
        })
    }

    /// Calls the function. Once warm, this allocates only the results.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.execute(inputs, |_, step, frame| step.run(&self.engine.context, frame))
    }

    /// Calls the function, and gives the time of each step that ran.
    pub fn profile(&self, inputs: &[Tensor]) -> Result<Vec<StepTime>> {
        let mut totals = vec![(0, Duration::ZERO); self.actions.len()];
        self.execute(inputs, |position, step, frame| {
            let start = Instant::now();
            step.run(&self.engine.context, frame)?;
            totals[position] = (totals[position].0 + 1, totals[position].1 + start.elapsed());
            Ok(())
        })?;
        let times =
            self.actions.iter().zip(totals).filter_map(|((action, location), (runs, time))| {
                match action {
                    Action::Run(step) if runs > 0 => Some(StepTime {
                        kernel: step.describe(),
                        location: location.clone(),
                        flops: runs * step.flops(),
                        time,
                    }),
                    _ => None,
                }
            });
        Ok(times.collect())
    }

    /// The kernel of each step, in order.
    pub fn kernels(&self) -> Vec<String> {
        self.actions
            .iter()
            .filter_map(
                |(action, _)| {
                    if let Action::Run(step) = action { Some(step.describe()) } else { None }
                },
            )
            .collect()
    }

    /// The working memory of one call.
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }

    fn execute(
        &self,
        inputs: &[Tensor],
        mut run: impl FnMut(usize, &dyn Step, &mut Frame) -> Result<()>,
    ) -> Result<Vec<Tensor>> {
        self.check(inputs)?;
        let spare = &self.engine.spare;
        let mut arena = spare.arena(self.arena_bytes);
        let bytes = |output: &Output| match output {
            Output::Dense(dtype, dims) => dims.iter().product::<usize>() * dtype.width(),
            Output::Opaque(_) => 0,
        };
        let mut buffers: smallvec::SmallVec<[_; 4]> =
            self.outputs.iter().map(|output| spare.output(bytes(output))).collect();
        let mut frame = Frame::new(&self.places, &mut arena, inputs, &mut buffers);
        let mut position = 0;
        while let Some((action, location)) = self.actions.get(position) {
            position = match action {
                Action::Run(step) => {
                    run(position, step.as_ref(), &mut frame).at(location).map(|()| position + 1)?
                }
                Action::Jump(target) => *target,
                Action::Switch(index, targets) => {
                    let chosen = usize::try_from(frame.index(index))
                        .ok()
                        .and_then(|index| targets.get(index));
                    *chosen.unwrap_or(&targets[targets.len() - 1])
                }
            };
        }
        let opaque = frame.into_opaque();
        let results = self.outputs.iter().zip(buffers).map(|(output, buffer)| match output {
            Output::Dense(dtype, dims) => Ok(Tensor::from_buffer(*dtype, dims, buffer.into())?),
            Output::Opaque(node) => match self.places[*node] {
                Place::Input(index) => Ok(inputs[index].clone()),
                _ => opaque
                    .get(node)
                    .cloned()
                    .ok_or_else(|| error!("a result was not computed"))?
                    .into_tensor(),
            },
        });
        results.collect()
    }

    fn check(&self, inputs: &[Tensor]) -> Result<()> {
        ensure!(
            inputs.len() == self.arguments.len(),
            "expected {} inputs, but got {}",
            self.arguments.len(),
            inputs.len()
        );
        for (position, (input, ty)) in inputs.iter().zip(&self.arguments).enumerate() {
            let is_exact = ty.shape().dims().is_some_and(|dims| dims == input.shape());
            let fits = ty.storage() == Some(input.dtype())
                && (is_exact || ty.shape().is_compatible(&input.shape().into()));
            ensure!(fits, "expected input {position} to be a {ty}, but got a {}", Type::of(input));
        }
        Ok(())
    }
}

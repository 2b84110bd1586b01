//! One function of a model, compiled for each set of input shapes that it meets.

use std::fmt;
use std::sync::{Arc, LazyLock};

use tenfold_ir::{Context, Location, LocationKind, Type, error, func};

use crate::backend::{Engine, Plan};
use crate::error::Blame;
use crate::formats::{Entry, Program};
use crate::plan_cache::PlanCache;
use crate::variables::Store;
use crate::{ErrorKind, Outputs, Report, Result, Tensor, TensorSpec, inputs, report};

type Loader = Box<dyn FnOnce() -> Result<Program> + Send>;

/// A function that a model offers, with named inputs and outputs.
///
/// It is read from the model's files when it is first used, so a fault in one signature does not
/// affect the others.
pub struct Signature {
    name: String,
    location: Location,
    inputs: Vec<TensorSpec>,
    outputs: Arc<[TensorSpec]>,
    program: LazyLock<Result<Program>, Loader>,
    plans: PlanCache<Result<Plan>>,
    engine: Arc<Engine>,
    store: Arc<Store>,
}

impl Signature {
    pub(crate) fn new(
        entry: Entry,
        model: &Location,
        engine: Arc<Engine>,
        store: Arc<Store>,
    ) -> Signature {
        let Entry { name, inputs, outputs, load } = entry;
        let place =
            LocationKind::Named { name: format!("signature {name}").into(), inner: model.clone() };
        Signature {
            name,
            location: Location::new(place),
            inputs,
            outputs: outputs.into(),
            program: LazyLock::new(Box::new(|| load().blame(ErrorKind::Model))),
            plans: PlanCache::new(),
            engine,
            store,
        }
    }

    /// The name, such as `serving_default`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the signature takes.
    pub fn inputs(&self) -> &[TensorSpec] {
        &self.inputs
    }

    /// The input `name`. In the name of a graph's tensor, `:0` is optional.
    pub fn input(&self, name: &str) -> Result<&TensorSpec> {
        let position = inputs::position(&self.inputs, name);
        Ok(&self.inputs[position.at(&self.location).blame(ErrorKind::Input)?])
    }

    /// What the signature gives.
    pub fn outputs(&self) -> &[TensorSpec] {
        &self.outputs
    }

    /// Does now what the first call would otherwise do whatever its inputs are, and so reports a
    /// malformed graph or unsupported ops.
    pub fn prepare(&self) -> Result<()> {
        self.runnable().map(drop)
    }

    /// What was odd in the graph but is no obstacle, such as unknown attributes.
    pub fn warnings(&self) -> Vec<String> {
        self.program.iter().flat_map(|program| &program.warnings).map(ToString::to_string).collect()
    }

    /// Computes the outputs. Each input must have just the element type that it is declared with.
    ///
    /// The first call with new shapes compiles a plan for them. The 32 latest plans are kept.
    ///
    /// The variables that it writes keep their new values, for all signatures of the model, unless
    /// the call fails. Calls that write take turns; others run beside them.
    pub fn run(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    ) -> Result<Outputs> {
        let writes = &self.runnable()?.bindings.writes;
        let turn = (!writes.is_empty()).then(|| self.store.take_turn());
        let mut results = self.with_plan(inputs, Plan::run)?;
        if turn.is_some() {
            let values = results.split_off(results.len() - writes.len());
            self.store.write(writes.iter().cloned().zip(values));
        }
        Ok(Outputs {
            specs: self.outputs.clone(),
            tensors: results.into_iter().map(Tensor).collect(),
        })
    }

    /// Checks `inputs`, and calls `run` with the plan for their shapes.
    pub(crate) fn with_plan<R>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
        run: fn(&Plan, &[tenfold_ir::Tensor]) -> tenfold_ir::Result<R>,
    ) -> Result<R> {
        let program = self.runnable()?;
        let mut inputs =
            inputs::arrange(&self.inputs, inputs).at(&self.location).blame(ErrorKind::Input)?;
        let variables = self.store.read(program, &program.bindings.reads, &mut inputs);
        variables.at(&self.location).blame(ErrorKind::Run)?;
        let slot = self.plans.slot(&inputs);
        let plan = slot.get_or_init(|| self.compile(&inputs)).as_ref().map_err(Clone::clone)?;
        run(plan, &inputs).at(&self.location).blame(ErrorKind::Run)
    }

    fn compile(&self, inputs: &[tenfold_ir::Tensor]) -> Result<Plan> {
        let program = self.runnable()?;
        let shaped = self.inputs.iter().zip(inputs);
        let mut types: Vec<Type> =
            shaped.map(|(spec, input)| spec.ty.with_shape(input.shape().into())).collect();
        types.extend(inputs[self.inputs.len()..].iter().map(Type::of));
        let compile = || {
            let module = program.specialize(&types)?;
            let main =
                func::find(&module, "main").ok_or_else(|| error!("there is no function @main"))?;
            self.engine.compile(module, main)
        };
        let with_inputs = |error: tenfold_ir::Error| {
            let shapes = self.inputs.iter().zip(&types);
            let shapes: Vec<String> =
                shapes.map(|(spec, ty)| format!("'{}' {}", spec.name, ty.shape())).collect();
            if shapes.is_empty() {
                error
            } else {
                error.note(format!("with the inputs {}", shapes.join(", ")))
            }
        };
        compile().map_err(with_inputs).at(&self.location).blame(ErrorKind::Run)
    }

    /// Counts ops, parameters and arithmetic, and lists what is not supported.
    ///
    /// FLOPs are counted for the given input shapes. In other inputs, unknown sizes count as 1.
    pub fn inspect<'a>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, &'a [usize])>,
    ) -> Result<Report> {
        let program = self.program()?;
        let smallest =
            |spec: &TensorSpec| Some(spec.shape()?.iter().map(|size| size.unwrap_or(1)).collect());
        let mut chosen: Vec<Option<Vec<usize>>> = self.inputs.iter().map(smallest).collect();
        for (name, dims) in shapes {
            let checked = inputs::position(&self.inputs, name).and_then(|index| {
                let spec = &self.inputs[index];
                spec.ty.storage().map_or(Ok(()), |dtype| inputs::check(spec, dtype, dims))?;
                Ok(index)
            });
            chosen[checked.at(&self.location).blame(ErrorKind::Input)?] = Some(dims.into());
        }
        let typed = self
            .inputs
            .iter()
            .zip(chosen)
            .map(|(spec, dims)| Some(spec.ty.with_shape(dims?[..].into())));
        Ok(report::of(program, typed.collect::<Option<Vec<Type>>>().as_deref()))
    }

    pub(crate) fn program(&self) -> Result<&Program> {
        self.program.as_ref().map_err(Clone::clone)
    }

    fn runnable(&self) -> Result<&Program> {
        let program = self.program()?;
        report::expect_supported(&program.unsupported)
            .at(&self.location)
            .blame(ErrorKind::Unsupported)?;
        Ok(program)
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Signature");
        fields
            .field("name", &self.name)
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish()
    }
}

//! Runs the regions that ops apply to single elements: combiners and comparators.

use smallvec::SmallVec;
use tenfold_ir::{Body, DType, Declared, Module, OpKind, Operand, Result, Scalar, Shape, Tensor};
use tenfold_ir::{Value, error};

use super::movement::Canvas;
use super::{Data, Datum, Known, Run};
use crate::rules::{ScalarFn, Semantics};
use crate::{ops, quantization};

/// A region, called on numbers.
pub(crate) struct ScalarBody<'a> {
    run: &'a Run<'a>,
    body: &'a Body,
    /// A body of elementwise ops on plain scalars runs without making tensors.
    program: Option<Program>,
    results: Vec<Scalar>,
}

impl<'a> ScalarBody<'a> {
    pub fn new(run: &'a Run, body: &'a Body) -> ScalarBody<'a> {
        ScalarBody { run, body, program: Program::of(run, body), results: Vec::new() }
    }

    pub fn call(&mut self, arguments: &[Scalar]) -> Result<&[Scalar]> {
        self.results.clear();
        if let Some(program) = &mut self.program {
            program.call(arguments, &mut self.results);
            return Ok(&self.results);
        }
        let tensors = arguments.iter().zip(&self.body.arguments).map(|(&value, ty)| {
            let dtype = ty.storage().ok_or_else(|| error!("a body cannot take a {ty}"))?;
            Ok(Datum::from(Tensor::full(dtype, &[], value)?))
        });
        for result in self.run.body(self.body, tensors.collect::<Result<_>>()?)? {
            self.results.push(result.into_tensor()?.at(0));
        }
        Ok(&self.results)
    }

    /// Calls a body that returns one boolean.
    pub fn holds(&mut self, arguments: &[Scalar]) -> Result<bool> {
        Ok(self.call(arguments)? == [Scalar::Bool(true)])
    }
}

struct Program {
    /// The arguments come first.
    registers: Vec<Scalar>,
    steps: Vec<Step>,
    results: Vec<usize>,
}

struct Step {
    function: ScalarFn,
    operands: Vec<usize>,
    result: usize,
    dtype: DType,
}

impl Program {
    fn of(run: &Run, body: &Body) -> Option<Program> {
        let module = run.module();
        let block = module.entry(body.region)?;
        let mut program = Program { registers: vec![], steps: vec![], results: vec![] };
        let mut places = rustc_hash::FxHashMap::default();
        let mut register = |program: &mut Program, value: Value, is_defined_here: bool| {
            let ty = module.ty(value);
            ty.dtype().filter(|_| *ty.shape() == Shape::SCALAR)?;
            if let Some(&place) = places.get(&value) {
                return Some(place);
            }
            let outer =
                || run.interpreter.read(&[value], run.lookup).ok()?.pop()?.into_tensor().ok();
            program.registers.push(if is_defined_here { Scalar::Int(0) } else { outer()?.at(0) });
            places.insert(value, program.registers.len() - 1);
            Some(program.registers.len() - 1)
        };
        for &argument in module.arguments(block) {
            register(&mut program, argument, true)?;
        }
        for op in module.ops(block).filter(|&op| module.kind(op) != OpKind::Constant) {
            let operands = module.operands(op).iter().map(|&x| register(&mut program, x, false));
            let operands = operands.collect::<Option<_>>()?;
            if module.kind(op) == OpKind::Terminator {
                program.results = operands;
                continue;
            }
            let function =
                module.with_view(op, module.def(op)?.rules::<Semantics>()?.scalar_fn)??;
            let value = *module.results(op).first()?;
            let result = register(&mut program, value, true)?;
            program.steps.push(Step {
                function,
                operands,
                result,
                dtype: module.ty(value).dtype()?,
            });
        }
        Some(program)
    }

    fn call(&mut self, arguments: &[Scalar], results: &mut Vec<Scalar>) {
        let registers = &mut self.registers;
        registers[..arguments.len()].copy_from_slice(arguments);
        for step in &self.steps {
            let operands: SmallVec<[Scalar; 3]> =
                step.operands.iter().map(|&at| registers[at]).collect();
            registers[step.result] = (step.function)(&operands).convert(step.dtype);
        }
        results.extend(self.results.iter().map(|&at| registers[at]));
    }
}

/// The contents of `operands`, in the element types that the combiner `body` works on.
pub(crate) fn promoted(operands: &[Operand], body: &Body) -> Result<Vec<Tensor>> {
    let promote =
        |(operand, ty): (&Operand, _)| quantization::convert(&operand.data()?, &operand.ty, ty);
    operands.iter().zip(&body.results).map(promote).collect()
}

/// Starts from `initial`, and for each `(target, source)` in turn replaces the elements at
/// `target` with `body` of them and those of `sources` at `source`.
pub(crate) fn accumulate(
    run: &Run,
    body: &Body,
    initial: &[Tensor],
    sources: &[Tensor],
    pairs: &mut dyn Iterator<Item = (usize, usize)>,
) -> Result<Data> {
    let mut results = initial.iter().map(Canvas::of).collect::<Result<Vec<_>>>()?;
    if let Some(combine) = float32_combiner(run.module(), body) {
        let (totals, source) = (results[0].elements::<f32>(), sources[0].words::<f32>());
        pairs.for_each(|(target, at)| totals[target] = combine(totals[target], source[at]));
    } else {
        let (mut body, mut arguments) = (ScalarBody::new(run, body), Vec::new());
        for (target, at) in pairs {
            arguments.clear();
            arguments.extend(results.iter_mut().map(|result| result.get(target)));
            arguments.extend(sources.iter().map(|source| source.at(at)));
            for (result, &value) in results.iter_mut().zip(body.call(&arguments)?) {
                result.set(target, value);
            }
        }
    }
    results.into_iter().map(|result| Ok(result.finish()?.into())).collect()
}

/// The body as a function, if it is the sum or maximum that pooling and normalisation use.
fn float32_combiner(module: &Module, body: &Body) -> Option<fn(f32, f32) -> f32> {
    let block = module.entry(body.region)?;
    let op = module.ops(block).next()?;
    let is_whole_body = module.ops(block).count() == 2
        && module.operands(op) == module.arguments(block)
        && module.results(op) == module.returned(block)
        && body.results.first()?.dtype() == Some(DType::F32);
    match module.def(op).filter(|_| is_whole_body)? {
        def if def == ops::Add::def() => Some(|a, b| a + b),
        def if def == ops::Maximum::def() => Some(|a, b| ops::maximum(a.into(), b.into()) as f32),
        _ => None,
    }
}

//! Every rule, of both dialects, on the differential tests' graphs and on the programs in
//! `fixtures/gradients`. `TENFOLD_SEEDS` sets how many cases of each op must tell something.
//! Without it, a case is tried only if it has a rule that is not yet held, and only the written
//! programs are differentiated twice.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use tenfold::internal::registry;
use tenfold_ir::func::{self, Function};
use tenfold_ir::text::{self, PrintOptions};
use tenfold_ir::{
    Attribute, Builder, DType, Elements, Module, OpKind, Tensor, Type, Value, Values,
};
use tenfold_tf::formats::Imported;
use tenfold_tf::gradient::{Treatment, ends, is_inexact, treatment};

use super::differences::{Check, Named, load, mapped};
use crate::tf_ops::{Case, accepted};

/// Gradients that are not derivatives, on purpose. `tools/gradients` compares them with TensorFlow's.
const NOT_DERIVATIVES: &str = "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars \
    FakeQuantWithMinMaxVarsPerChannel ImageProjectiveTransformV2 ImageProjectiveTransformV3 \
    PreventGradient QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 \
    QuantizeAndDequantizeV4 RandomGamma StatelessParameterizedTruncatedNormal StatelessRandomGammaV2 \
    StatelessRandomGammaV3";

/// Gradients that hold only for some operands or losses, which the written programs have.
const CONDITIONAL: &str = "BlockLSTM BlockLSTMV2 CTCLoss CTCLossV2 Cholesky Eig FusedBatchNorm \
    FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3 \
    MaxPoolGrad MaxPoolGradGrad MaxPoolGradGradV2 MaxPoolGradV2 Qr SelfAdjointEigV2 \
    SoftmaxCrossEntropyWithLogits Svd TensorScatterUpdate";

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name.trim_start_matches("tf."))
}

fn seeds() -> Option<usize> {
    std::env::var("TENFOLD_SEEDS").ok().map(|count| count.parse().unwrap())
}

fn print(module: &Module) -> String {
    text::print(module, registry(), PrintOptions::default())
}

fn op_names(module: &Module) -> BTreeSet<String> {
    module.walk(module.root()).into_iter().map(|op| module.name(op).to_string()).collect()
}

fn wider(ty: &Type) -> Type {
    match ty.dtype().filter(|&dtype| is_inexact(dtype)) {
        Some(dtype) => {
            let wide = if dtype.is_complex() { DType::C128 } else { DType::F64 };
            if ty.is_tensor() { ty.with_element(wide) } else { wide.into() }
        }
        None => ty.clone(),
    }
}

fn wider_attribute(attribute: &Attribute) -> Attribute {
    match attribute {
        Attribute::Type(ty) => Attribute::Type(wider(ty)),
        Attribute::Array(items) => Attribute::Array(items.iter().map(wider_attribute).collect()),
        Attribute::Elements(old) if wider(old.ty()) != *old.ty() => {
            let ty = wider(old.ty());
            let stored = old.stored().cast(ty.dtype().unwrap()).unwrap();
            Attribute::Elements(Elements::new(ty, stored).unwrap())
        }
        other => other.clone(),
    }
}

/// A program and its arguments.
#[derive(Clone)]
struct Program {
    module: Module,
    function: Function,
    arguments: Vec<Tensor>,
}

impl Program {
    /// The case's constant floats become arguments, so that they have gradients too.
    fn of_case(case: &Case) -> Program {
        let Imported { mut module, function, inputs, .. } = case.imported();
        let mut arguments = Vec::from_iter(inputs.iter().map(|port| case.value(&port.name)));
        let (body, _) = ends(&module, function).unwrap();
        for op in Vec::from_iter(module.ops(body)) {
            let value = module.results(op).first().and_then(|&result| module.constant(result));
            if let Some(value) = value.filter(|it| it.ty().dtype().is_some_and(is_inexact)).cloned()
            {
                let argument = module.add_argument(body, value.ty().clone());
                module.replace_op(op, &[argument]);
                arguments.push(value.tensor().unwrap());
            }
        }
        function.update_type(&mut module);
        Program { module, function, arguments }
    }

    /// An unknown size is 3, and an unknown rank 2.
    fn of_text(source: &str, rng: &mut Rng) -> Program {
        let source = text::Source::from_bytes("program", source.as_bytes()).unwrap();
        let module = text::parse(&source, registry()).unwrap();
        let function = func::all(&module).next().unwrap();
        let argument = |ty: Type| {
            let sizes =
                |dims: &[tenfold_ir::Dim]| dims.iter().map(|dim| dim.get().unwrap_or(3)).collect();
            let sizes: Vec<usize> = ty.shape().dims().map_or(vec![3, 3], sizes);
            mapped(&Tensor::full(ty.dtype().unwrap(), &sizes, 0).unwrap(), |_| {
                rng.f64() * 2.0 - 1.0
            })
        };
        let arguments = function.argument_types(&module).into_iter().map(argument).collect();
        Program { module, function, arguments }
    }

    fn widened(&self) -> Program {
        let mut module = self.module.clone();
        for op in module.walk(module.root()) {
            let arguments = module.child_blocks(op).flat_map(|block| module.arguments(block));
            for value in Values::from_iter(arguments.chain(module.results(op)).copied()) {
                module.set_type(value, wider(module.ty(value)));
            }
            let attributes = module.attributes(op).iter();
            *module.attributes_mut(op) =
                attributes.map(|(name, it)| (name.clone(), wider_attribute(it))).collect();
        }
        Vec::from_iter(func::all(&module)).into_iter().for_each(|it| it.update_type(&mut module));
        let wide =
            |x: &Tensor| x.cast(wider(&Type::of(x)).dtype().unwrap()).unwrap_or_else(|_| x.clone());
        Program {
            module,
            function: self.function,
            arguments: self.arguments.iter().map(wide).collect(),
        }
    }

    fn lowered(&self) -> Option<Program> {
        let types = Vec::from_iter(self.arguments.iter().map(Type::of));
        let module = tenfold_tf::specialize(&self.module, self.function, &types).ok()?;
        Some(Program {
            function: func::find(&module, "main")?,
            module,
            arguments: self.arguments.clone(),
        })
    }

    /// Whether differences have told something. They are taken near the arguments, or else at other
    /// points, in case those are outside the domain. Second derivatives are held where they exist.
    fn hold(&self, rng: &mut Rng, is_twice: bool) -> Result<bool, String> {
        let text = print(&self.module);
        if text.contains("f16>") {
            return Ok(false);
        }
        for start in [None, Some(0.1), Some(1.1)] {
            let Ok(model) = load(text.clone()) else { return Ok(false) };
            let mut point = |x: f64| match start {
                None if x.abs() <= 8.0 => x + (rng.f64() - 0.5) * 0.1,
                _ => start.unwrap_or(-0.4) + rng.f64() * 0.8,
            };
            let named =
                model.signatures()[0].inputs().iter().zip(&self.arguments).map(|(spec, x)| {
                    (
                        spec.name().into(),
                        if is_inexact(x.dtype()) { mapped(x, &mut point) } else { x.clone() },
                    )
                });
            let inputs: Named = named.collect();
            let check = Check { model, inputs, is_coarse: text.contains("f32>") };
            if let Some(gradient) = check.hold(rng)? {
                return match is_twice.then(|| gradient.hold(rng)) {
                    Some(Err(error)) if !error.contains("has no gradient") => {
                        Err(format!("second order: {error}"))
                    }
                    _ => Ok(true),
                };
            }
        }
        Ok(false)
    }
}

/// The ops whose gradients are not yet held, and the faults.
struct Tally {
    untested: BTreeSet<String>,
    faults: Vec<String>,
}

impl Tally {
    fn new(ops: impl Iterator<Item = &'static str>) -> Tally {
        Tally { untested: ops.map(String::from).collect(), faults: Vec::new() }
    }

    fn add(&mut self, label: &str, program: &Program) -> bool {
        let is_thorough = seeds().is_some() || label.starts_with("//");
        if !is_thorough && op_names(&program.module).is_disjoint(&self.untested) {
            return true;
        }
        let mut rng = Rng::with_seed(label.bytes().map(u64::from).sum());
        let outcome = program.hold(&mut rng, is_thorough);
        if outcome == Ok(true) {
            self.untested = &self.untested - &op_names(&program.module);
        }
        outcome.map_err(|fault| self.faults.push(format!("{label}: {fault}"))).unwrap_or(true)
    }

    /// Each program has a comment as its first line.
    fn add_written(&mut self, programs: &str) {
        for source in programs.split("// -----\n") {
            let label = source.trim_start().lines().next().unwrap();
            if !self.add(label, &Program::of_text(source, &mut Rng::with_seed(1))) {
                self.faults.push(format!("{label}: differences tell nothing"));
            }
        }
    }

    /// Adds the first of `forms` of each case that tells something, until its op has enough.
    fn add_cases(&mut self, forms: impl Fn(Program) -> Vec<Program>) {
        let enough = seeds().unwrap_or(1);
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for case in accepted() {
            let name = case.label.split(' ').next().unwrap();
            let count = counts.entry(name.into()).or_default();
            if *count < enough
                && treatment(name) == Treatment::Rule
                && !is_in(NOT_DERIVATIVES, name)
            {
                *count += usize::from(
                    forms(Program::of_case(&case)).iter().any(|it| self.add(&case.label, it)),
                );
            }
        }
    }

    fn finish(self) {
        let Tally { untested, faults } = self;
        let is_clean = faults.is_empty() && untested.is_empty();
        assert!(is_clean, "{}\nuntested: {untested:?}", faults.join("\n"));
    }
}

/// A `tf.XlaCallModule`, whose module has no text form.
fn wrapped_stablehlo() -> Program {
    let source = "func.func @main(%x: tensor<3xf64>, %y: tensor<3xf64>) -> tensor<3xf64> {
        %z = stablehlo.atan2 %x, %y : tensor<3xf64>
        return %z : tensor<3xf64>
    }";
    let Program { module, function, arguments } = Program::of_text(source, &mut Rng::with_seed(1));
    let (b, types) = (Builder::new(Module::new()), function.argument_types(&module));
    let call = |operands: &[Value]| tenfold_tf::ops::call_module(&b, module, operands);
    let function = func::build(&b, "main", &types, call).unwrap();
    Program { module: b.finish().unwrap(), function, arguments }
}

#[test]
fn the_rules_of_tf_agree_with_finite_differences() {
    let names = tenfold_tf::DIALECT.ops().map(|def| def.name);
    let mut tally =
        Tally::new(names.filter(|name| {
            treatment(&name[3..]) == Treatment::Rule && !is_in(NOT_DERIVATIVES, name)
        }));
    tally.add_written(include_str!("../../fixtures/gradients/tf.mlir"));
    tally.add("XlaCallModule", &wrapped_stablehlo());
    tally.add_cases(|program| {
        let is_left_out = |name: &String| is_in(NOT_DERIVATIVES, name) || is_in(CONDITIONAL, name);
        if op_names(&program.module).iter().any(is_left_out) {
            Vec::new()
        } else {
            vec![program.widened(), program]
        }
    });
    tally.finish();
}

#[test]
fn the_rules_of_stablehlo_agree_with_finite_differences() {
    let ops = tenfold_hlo::DIALECTS.iter().flat_map(|dialect| dialect.ops());
    let ops = ops.filter(|def| def.kind == OpKind::Pure && tenfold_hlo::gradient::has_rule(def));
    let mut tally = Tally::new(ops.map(|def| def.name));
    tally.add_written(include_str!("../../fixtures/gradients/stablehlo.mlir"));
    tally.add_cases(|program| program.widened().lowered().into_iter().collect());
    for seed in 0..40 * seeds().unwrap_or(1) as u64 {
        let tenfold_hlo::random::Program { module, function, inputs } =
            tenfold_hlo::random::Program::from_seed(seed).unwrap();
        tally.add(
            &format!("random program {seed}"),
            &Program { module, function, arguments: inputs }.widened(),
        );
    }
    tally.finish();
}

/// Keeps the table of `docs/gradients.md` current. `TENFOLD_REFRESH=1` rewrites it.
#[test]
fn the_docs_tell_the_treatment_of_every_op() {
    const START: &str = "<!-- gradients -->\n";
    let registered = include_str!("../../fixtures/gradients/registered.txt");
    let registered = BTreeSet::from_iter(registered.split_whitespace());
    let mut rows: [Vec<&str>; 4] = Default::default();
    for op in tenfold_tf::ops::catalog::supported_ops() {
        let is_structure = op.definition.is_none()
            || ["control flow", "tensor arrays", "variables", "variable updates"]
                .contains(&op.family.as_str());
        match (treatment(op.name), registered.contains(op.name)) {
            (Treatment::Rule, is_registered) => rows[usize::from(!is_registered)].push(op.name),
            (Treatment::Constant, _) => rows[2].push(op.name),
            (Treatment::Missing, true) if !is_structure => rows[3].push(op.name),
            _ => {}
        }
    }
    let titles =
        ["a rule, as in TensorFlow", "a rule, although TensorFlow has none", "constant", "missing"];
    let mut table = String::from("| gradient | count | ops |\n|---|---|---|\n");
    for (title, mut names) in titles.into_iter().zip(rows) {
        names.sort_unstable();
        table += &format!("| {title} | {} | {} |\n", names.len(), names.join(", "));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/gradients.md");
    let text = std::fs::read_to_string(path).unwrap();
    let (before, rest) = text.split_once(START).unwrap();
    let (listed, after) = rest.split_at(rest.find("<!-- end -->").unwrap());
    if std::env::var_os("TENFOLD_REFRESH").is_some() {
        std::fs::write(path, [before, START, &table, after].concat()).unwrap();
    } else {
        assert_eq!(listed, table, "run `TENFOLD_REFRESH=1 cargo test -p tenfold gradients`");
    }
}

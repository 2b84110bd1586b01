//! Replays the models that `tools/lite` drew and LiteRT ran; `compare.py` there describes the file.

use std::collections::HashSet;
use std::io::Read;

use tenfold::internal::{inner, registry};
use tenfold::{Backend, Model, Options};
use tenfold_ir::text::{self, PrintOptions, Source};
use tenfold_ir::{Module, Tensor, Type};
use tenfold_tensor::Buffer;
use tenfold_tf::formats::DiffOptions;

struct Case {
    label: String,
    /// How far an integer may be from LiteRT's.
    steps: f64,
    calls: usize,
    model: Vec<u8>,
    values: Vec<u8>,
}

fn cases() -> Vec<Case> {
    let (packed, mut bytes) = (&include_bytes!("../fixtures/lite_ops.gz")[..], Vec::new());
    flate2::read::GzDecoder::new(packed).read_to_end(&mut bytes).unwrap();
    let (mut rest, mut cases) = (&bytes[..], Vec::new());
    while let Some(end) = rest.iter().position(|&byte| byte == b'\n') {
        let line = str::from_utf8(rest.split_off(..=end).unwrap()).unwrap();
        let fields: Vec<&str> = line.trim_end().split('\t').collect();
        let [model, values] =
            [3, 4].map(|field| rest.split_off(..fields[field].parse().unwrap()).unwrap().to_vec());
        let (steps, calls) = (fields[1].parse().unwrap(), fields[2].parse().unwrap());
        cases.push(Case { label: fields[0].into(), steps, calls, model, values });
    }
    cases
}

fn read(bytes: &[u8]) -> tenfold_ir::Result<Module> {
    tenfold_lite::read("case.tflite".into(), &Buffer::copy_of(bytes))
}

impl Case {
    fn fault(&self, backend: Backend) -> tenfold::Result<Option<String>> {
        let options = Options::new().backend(backend).threads(1);
        let none: [(&str, &tenfold::Tensor); 0] = [];
        let values = options.load_bytes(self.values.clone())?.run(none)?;
        let model = options.load_bytes(self.model.clone())?;
        for call in 0..self.calls {
            let value = |name: &str| values.get(&format!("{call}/{name}")).unwrap();
            let inputs = model.default_signature()?.inputs().iter();
            for (name, found) in
                model.run(inputs.map(|input| (input.name(), value(input.name()))))?.iter()
            {
                let (found, expected) = (inner(found), inner(value(name)));
                if !self.agrees(found, expected) {
                    return Ok(Some(format!(
                        "{call}/{name}: expected {expected}, but got {found}"
                    )));
                }
            }
        }
        Ok(None)
    }

    fn agrees(&self, found: &Tensor, expected: &Tensor) -> bool {
        let sizes = expected.scalars().map(|value| value.to_complex().norm());
        let allowed = match expected.dtype().real().is_float() {
            true => 1e-4 * sizes.filter(|size| size.is_finite()).fold(1.0, f64::max),
            false => self.steps,
        };
        let is_close = |(a, b): (tenfold_ir::Scalar, tenfold_ir::Scalar)| {
            a == b || (allowed > 0.0 && (a.to_complex() - b.to_complex()).norm() <= allowed)
        };
        let is_numeric = expected.as_strings().is_err() && Type::of(found) == Type::of(expected);
        found == expected || (is_numeric && found.scalars().zip(expected.scalars()).all(is_close))
    }
}

fn assert_agrees(backend: Backend) {
    let fault = |case: &Case| {
        let fault = case.fault(backend).unwrap_or_else(|error| Some(error.to_string()));
        Some(format!("{}: {}", case.label, fault?))
    };
    let faults: Vec<String> = cases().iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{} cases fail:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn the_cpu_agrees_with_litert() {
    assert_agrees(Backend::Cpu);
}

#[test]
fn the_interpreter_agrees_with_litert() {
    assert_agrees(Backend::Reference);
}

/// The input has steps of an eighth and the zero point -1, so its last two are halves.
#[test]
fn a_hybrid_op_rounds_before_it_adds_the_zero_point() {
    let program = r#"
        !weights = tensor<2x4x!quant.uniform<i8:f32, 1.0>>
        func.func @main(%x: tensor<1x4xf32>) -> tensor<1x2xf32> {
          %w = "tfl.pseudo_qconst"() {value = dense<[[0, 0, 1, 0], [0, 0, 0, 1]]> : tensor<2x4xi8>} : () -> !weights
          %none = "tfl.no_value"() : () -> none
          %y = "tfl.fully_connected"(%x, %w, %none) {asymmetric_quantize_inputs = true}
              : (tensor<1x4xf32>, !weights, none) -> tensor<1x2xf32>
          return %y : tensor<1x2xf32>
        }"#;
    let module = text::parse(&Source::new("in.mlir", program), registry()).unwrap();
    let model = Options::new().load_bytes(tenfold_lite::write(&module).unwrap().to_vec()).unwrap();
    let name = model.default_signature().unwrap().inputs()[0].name();
    let x = tenfold::Tensor::from_vec(&[1, 4], vec![-15.875_f32, 16.0, 0.0625, -0.0625]).unwrap();
    let outputs = model.run([(name, x)]).unwrap();
    assert_eq!(outputs.iter().next().unwrap().1.as_slice::<f32>().unwrap(), [0.125, -0.125]);
}

#[test]
fn every_op_that_litert_runs_has_cases() {
    let mut seen = HashSet::new();
    for module in cases().iter().map(|case| read(&case.model).unwrap()) {
        seen.extend(module.walk(module.root()).into_iter().map(|op| module.name(op).to_string()));
    }
    let names = tenfold_lite::DIALECT.ops().map(|def| def.name);
    let mut missing: Vec<&str> =
        names.filter(|name| !seen.contains(*name) && !name.contains("stablehlo")).collect();
    missing.sort_unstable();
    assert_eq!(missing, ["tfl.call", "tfl.concat_embeddings", "tfl.delegate", "tfl.unset"]);
}

#[test]
fn files_and_text_lose_nothing() {
    let exactly = DiffOptions { ignores_internal: false, absolute: 0.0, relative: 0.0 };
    for Case { label, model, .. } in cases() {
        let module = read(&model).unwrap();
        let written = tenfold_lite::write(&module).unwrap().to_vec();
        assert_eq!(
            tenfold_lite::diff(&module, &read(&written).unwrap(), exactly),
            [""; 0],
            "{label}"
        );
        let printed = text::print(&module, registry(), PrintOptions::default());
        let parsed = text::parse(&Source::new("case.mlir", &printed), registry()).unwrap();
        assert!(tenfold_lite::write(&parsed).unwrap().to_vec() == written, "{label}:\n{printed}");
    }
}

/// Changes a few bytes or words, or copies a few over others.
fn damage(bytes: &mut [u8], random: &mut fastrand::Rng) {
    for _ in 0..random.usize(1..4) {
        let [at, from] = [(); 2].map(|()| random.usize(8..bytes.len() - 4));
        let word = random.choice([0, 1, 2, 3, 7, -1, -2, i32::MIN, i32::MAX]).unwrap();
        match random.u8(..4) {
            0 => bytes[at] = word as u8,
            1 => bytes[at] ^= 1 << random.u8(..8),
            2 => bytes[at & !3..][..4].copy_from_slice(&word.to_le_bytes()),
            _ => bytes.copy_within(from & !3..(from & !3) + 4, at & !3),
        }
    }
}

/// `TENFOLD_MUTATIONS` asks for more damaged copies of each model.
#[test]
fn damaged_files_are_refused_or_run() {
    let rounds = std::env::var("TENFOLD_MUTATIONS").map_or(2, |count| count.parse().unwrap());
    let (mut random, mut refused, mut panics) = (fastrand::Rng::with_seed(6), 0, Vec::new());
    let is_refused = |bytes: Vec<u8>| {
        let Ok(module) = read(&bytes) else { return true };
        if let Ok(written) = tenfold_lite::write(&module) {
            read(&written.to_vec()).unwrap();
        }
        let inspect = |model: Model| {
            model.signatures().iter().try_for_each(|each| each.inspect([]).map(drop))
        };
        Options::new().threads(1).load_bytes(bytes).and_then(inspect).is_err()
    };
    for Case { label, model, .. } in cases() {
        assert!(read(&model[..random.usize(..model.len() / 2)]).is_err());
        for _ in 0..rounds {
            let mut bytes = model.clone();
            damage(&mut bytes, &mut random);
            match std::panic::catch_unwind(|| is_refused(bytes)) {
                Ok(is_refused) => refused += usize::from(is_refused),
                Err(_) => panics.push(label.clone()),
            }
        }
    }
    assert!(panics.is_empty(), "damaged copies of these panic: {panics:?}");
    assert!(refused > 50, "only {refused} damaged files were refused");
}

//! Runs a converted model and its source on made-up inputs, and reports how far they differ.

use tenfold::internal::{inner, public, type_of};
use tenfold::{Model, Outputs, Signature, TensorSpec};
use tenfold_ir::{DType, Scalar, Tensor};

use crate::failure::{Failure, Result, tell};

/// What is tried for an unknown first size and for the others, until the source accepts a pair. A
/// batch of 1 would hide rows that are mixed up.
const TRIED_SIZES: [[usize; 2]; 5] = [[2, 8], [1, 8], [1, 1], [1, 224], [8, 8]];

type Inputs = Vec<(String, tenfold::Tensor)>;

/// Fails if `file` does not run where `source` does, or gives other shapes.
pub fn compare(source: &Model, file: Vec<u8>) -> Result<()> {
    let converted = Model::from_bytes(file)?;
    for signature in converted.signatures() {
        let name = signature.name();
        let (inputs, expected) = match sample(source.signature(name)?, signature) {
            Ok(sample) => sample,
            Err(cause) => {
                let what = "was not checked, since the model does not run on made-up inputs";
                tell("warning", format_args!("{name} {what}: {cause}"));
                continue;
            }
        };
        let found = signature.run(inputs).map_err(|cause| failed(&cause.to_string()))?;
        let (output, difference, magnitude) = largest_difference(&expected, &found)?;
        let size = format!("in '{output}', whose values reach {magnitude:.1e}");
        tell("note", format_args!("{name}: the largest difference is {difference:.1e}, {size}"));
    }
    Ok(())
}

fn failed(cause: &str) -> Failure {
    let help = "--no-check writes the file all the same";
    Failure::new(format!("the converted model failed its check: {cause}\n  help: {help}"))
}

/// Inputs that suit `converted`, and what `source` gives for them.
fn sample(source: &Signature, converted: &Signature) -> Result<(Inputs, Outputs), String> {
    let attempt = |sizes| {
        let mut random = fastrand::Rng::with_seed(0);
        let inputs = converted.inputs().iter().map(|spec| made_up(spec, sizes, &mut random));
        let inputs: Inputs = inputs.collect::<Result<_, _>>()?;
        let outputs = source.run(inputs.iter().map(|(name, tensor)| (name, tensor)));
        Ok((inputs, outputs.map_err(|cause| cause.to_string())?))
    };
    let [first, others @ ..] = TRIED_SIZES;
    others.into_iter().fold(attempt(first), |found, sizes| found.or_else(|_| attempt(sizes)))
}

/// Floats are uniform between 0 and 1, and integers are 1, which suits both indices and masks.
/// Strings are a common word.
fn made_up(
    spec: &TensorSpec,
    sizes: [usize; 2],
    random: &mut fastrand::Rng,
) -> Result<(String, tenfold::Tensor), String> {
    let declared = spec.shape().unwrap_or_default().into_iter().enumerate();
    let dims: Vec<usize> = declared.map(|(axis, dim)| dim.unwrap_or(sizes[axis.min(1)])).collect();
    let dtype = type_of(spec).dtype();
    let dtype = dtype.ok_or_else(|| format!("'{}' is a {spec}", spec.name()))?;
    let tensor = match dtype.integer_range() {
        _ if dtype == DType::String => {
            Tensor::from_strings(&dims, vec![b"the".to_vec(); dims.iter().product()])
        }
        Some(_) => Tensor::full(dtype, &dims, 1),
        None => Tensor::from_fn(dtype, &dims, |_| Scalar::Float(random.f64())),
    };
    Ok((spec.name().into(), public(tensor.map_err(|cause| cause.to_string())?)))
}

/// The output with the largest difference, that difference, and the output's largest magnitude.
fn largest_difference<'a>(expected: &'a Outputs, found: &Outputs) -> Result<(&'a str, f64, f64)> {
    let mut worst = ("", 0.0, 0.0);
    for (name, expected) in expected.iter() {
        let found = found.get(name).ok_or_else(|| failed(&format!("'{name}' is missing")))?;
        let (wanted, got) = (expected.shape(), found.shape());
        if wanted != got {
            return Err(failed(&format!("'{name}' has the shape {got:?}, and not {wanted:?}")));
        }
        let (expected, found) = (inner(expected), inner(found));
        if expected.as_strings().is_ok() {
            if expected != found {
                worst = (name, f64::INFINITY, 0.0);
            }
            continue;
        }
        let (mut difference, mut magnitude) = (0_f64, 0_f64);
        for (a, b) in expected.scalars().zip(found.scalars()).map(|(a, b)| (a.to_f64(), b.to_f64()))
        {
            magnitude = magnitude.max(a.abs());
            let gap = if a.is_nan() == b.is_nan() { (a - b).abs() } else { f64::INFINITY };
            difference = difference.max(gap);
        }
        if difference > worst.1 || worst.0.is_empty() {
            worst = (name, difference, magnitude);
        }
    }
    Ok(worst)
}

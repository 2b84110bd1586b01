//! Exports the cases of `tf_ops` to StableHLO, and runs what was written against TensorFlow's values.

use tenfold::internal::{self, Export, SizeChoice, type_of};
use tenfold::{Backend, Options, Signature};
use tenfold_ir::text::{self, PrintOptions};
use tenfold_ir::{DType, Module, Result};

use crate::tf_ops::{Case, accepted, assert_no_faults};

/// The inputs' shapes, with the sizes of the axes that `is_kept` picks left unknown.
pub fn shapes(
    case: &Case,
    signature: &Signature,
    is_kept: fn(usize) -> bool,
) -> Vec<Option<Vec<SizeChoice>>> {
    let shape = |spec: &tenfold::TensorSpec| {
        let value = case.value(spec.name().trim_end_matches(":0"));
        let size = |(axis, &size): (usize, &usize)| match is_kept(axis) {
            true => SizeChoice::Kept,
            false => SizeChoice::Fixed(size),
        };
        Some(value.shape().iter().enumerate().map(size).collect())
    };
    signature.inputs().iter().map(shape).collect()
}

fn export(case: &Case, signature: &Signature, is_kept: fn(usize) -> bool) -> Result<Module> {
    let shapes = shapes(case, signature, is_kept);
    internal::stablehlo(&[Export { signature, name: "main", shapes }])
}

/// Each case must give TensorFlow's values, unless its export is refused with one of `excuses`.
/// Gives the share of cases that had unknown sizes and were exported, among those of inference:
/// most gradient ops need fixed sizes.
fn share_exported(is_kept: fn(usize) -> bool, excuses: &[&str]) -> f64 {
    let [exported, refused] = [(); 2].map(|()| std::cell::Cell::new(0.0));
    assert_no_faults(accepted(), |case| {
        let model = case.load(Backend::Reference).unwrap();
        let signature = model.default_signature().unwrap();
        let ports = signature.inputs().iter().chain(signature.outputs());
        if ports.map(type_of).any(|ty| ty.dtype().is_none_or(|dtype| dtype == DType::String)) {
            return None;
        }
        let counts = f64::from(!["Grad", "Backprop"].iter().any(|word| case.label.contains(word)));
        let module = match export(case, signature, is_kept).map_err(|error| error.to_string()) {
            Ok(module) => module,
            Err(error) if error.contains("on the host") || error.contains("on strings") => {
                return None;
            }
            // These programs are made to leave compiled code, each in a way of its own.
            Err(_) if case.label.starts_with("StatefulPartitionedCall.") => return None,
            Err(error) => {
                refused.update(|count| count + counts);
                return Some(error)
                    .filter(|error| !excuses.iter().any(|excuse| error.contains(excuse)));
            }
        };
        let text = text::print(&module, internal::registry(), PrintOptions::default());
        exported.update(|count| count + counts * f64::from(text.contains("<?")));
        case.fault_of(Options::new().backend(Backend::Reference).threads(1).load_bytes(text))
    });
    exported.get() / (exported.get() + refused.get()).max(1.0)
}

/// A fed operand may decide a shape, which only Tenfold's own runtime allows.
const ON_DATA: &str = "depends on data";

#[test]
fn fixed_shapes_give_tensorflows_values() {
    share_exported(|_| false, &[ON_DATA]);
}

#[test]
fn an_unknown_batch_gives_tensorflows_values() {
    let share = share_exported(|axis| axis == 0, &[ON_DATA, "--shape"]);
    assert!(share > 0.5, "only {share} of the cases keep their batch");
}

#[test]
fn unknown_sizes_give_tensorflows_values() {
    let share = share_exported(|_| true, &[ON_DATA, "--shape"]);
    assert!(share > 0.5, "only {share} of the cases keep their sizes");
}

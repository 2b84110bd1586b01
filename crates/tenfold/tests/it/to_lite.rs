//! Converts the cases of `tf_ops` to TensorFlow Lite, and runs the files against TensorFlow's values.

use std::cell::Cell;

use tenfold::internal::{self, Export};
use tenfold::{Backend, Options};

use crate::tf_ops::{accepted, assert_no_faults};

/// Each case must give TensorFlow's values, or be refused. Gives how many were converted.
fn count_converted(is_kept: fn(usize) -> bool) -> usize {
    let converted = Cell::new(0);
    assert_no_faults(accepted(), |case| {
        let model = case.load(Backend::Reference).unwrap();
        let signature = model.default_signature().unwrap();
        let shapes = crate::export::shapes(case, signature, is_kept);
        let module = internal::tflite(&[Export { signature, name: "main", shapes }]);
        let file = match module.and_then(|module| tenfold_lite::write(&module)) {
            Ok(file) => file.to_vec(),
            Err(error) if error.message.contains("TensorFlow Lite") => return None,
            Err(error) => return Some(error.to_string()),
        };
        converted.update(|count| count + 1);
        case.fault_of(Options::new().backend(Backend::Reference).threads(1).load_bytes(file))
    });
    converted.get()
}

#[test]
fn fixed_shapes_give_tensorflows_values() {
    let count = count_converted(|_| false);
    assert!(count > 500, "only {count} cases were converted");
}

#[test]
fn unknown_sizes_give_tensorflows_values() {
    let count = count_converted(|_| true);
    assert!(count > 500, "only {count} cases were converted");
}

//! TensorFlow Lite models: reading, writing, and raising to `tf` ops.

#![no_main]

use tenfold_lite::{Entry, raise, read, write};
use tenfold_tensor::Buffer;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(module) = read("fuzz.tflite".into(), &Buffer::copy_of(bytes)) else { return };
    if let Ok(written) = write(&module) {
        read("written.tflite".into(), &Buffer::new(written.to_vec())).expect("it was just written");
    }
    for entry in Entry::all(&module).unwrap_or_default() {
        let _ = raise(&module, &entry);
    }
});

//! TFRecord files, for readers that have no TensorFlow.

use pyo3::prelude::*;
use tenfold_tf::formats::tfrecord;

use crate::errors::wrong_input;

/// The records of a file's contents, whose checksums must hold.
#[pyfunction]
pub fn records(py: Python<'_>, mut contents: &[u8]) -> PyResult<Vec<Vec<u8>>> {
    let mut records = Vec::new();
    loop {
        match tfrecord::read(&mut contents) {
            Ok(Some(record)) => records.push(record),
            Ok(None) => return Ok(records),
            Err(error) => {
                return Err(wrong_input(py, format!("record {}: {error}", records.len())));
            }
        }
    }
}

//! The JSON of responses.

use std::collections::BTreeMap;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tenfold::TensorSpec;
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{DType, Scalar, Tensor};

use super::inputs::Layout;
use crate::error::{Result, ensure, error};
use crate::models::Version;
use crate::proto::{
    self, DataType, InferenceResult, ModelVersionStatus, SignatureDef, TensorHeader, TensorInfo,
    TensorShapeProto,
};

/// The only float whose shortest digits give another one, when a client reads them as a double
/// and then rounds that.
const ROUNDS_TWICE: f32 = 7.038531e-26;

pub fn predictions(specs: &[TensorSpec], tensors: &[Tensor], layout: Layout) -> Result<Vec<u8>> {
    let outputs = specs.iter().zip(tensors).map(|(spec, tensor)| Output::new(spec.name(), tensor));
    let (outputs, mut out) = (outputs.collect::<Result<Vec<_>>>()?, Vec::with_capacity(256));
    if layout == Layout::Columns {
        out.extend(br#"{"outputs":"#);
        write_outputs(&mut out, &outputs, 0, 0);
    } else {
        let rows = tensors.first().and_then(|first| first.shape().first());
        for Output { name, tensor, .. } in &outputs {
            ensure!(
                rows.is_some() && tensor.shape().first() == rows,
                "'instances' needs outputs with one first size, but '{name}' has the shape {:?}; \
                 send 'inputs' instead",
                tensor.shape()
            );
        }
        out.extend(br#"{"predictions":"#);
        let count = rows.copied().unwrap_or(0);
        write_list(&mut out, 0..count, |out, row| write_outputs(out, &outputs, 1, row));
    }
    out.extend(b"}\n");
    Ok(out)
}

/// The results of Classify or Regress.
pub fn results(result: &InferenceResult) -> Vec<u8> {
    let mut out = br#"{"results":"#.to_vec();
    if let Some(result) = &result.classification_result {
        write_list(&mut out, &result.classifications, |out, example| {
            write_list(out, &example.classes, |out, class| {
                out.push(b'[');
                write_string(out, &class.label);
                out.push(b',');
                write_float32(out, class.score);
                out.push(b']');
            });
        });
    } else if let Some(result) = &result.regression_result {
        write_list(&mut out, &result.regressions, |out, own| write_float32(out, own.value));
    }
    out.extend(b"}\n");
    out
}

/// As protocol buffers have it in JSON, with 64-bit numbers as strings.
pub fn status(all: Vec<ModelVersionStatus>) -> Value {
    let one = |own: ModelVersionStatus| {
        let status = own.status.unwrap_or_default();
        json!({
            "version": own.version.to_string(),
            "state": own.state.name(),
            "status": {"error_code": status.error_code.name(), "error_message": status.error_message},
        })
    };
    json!({"model_version_status": all.into_iter().map(one).collect::<Value>()})
}

pub fn metadata(version: &Version) -> Value {
    fn map<T>(all: &BTreeMap<String, T>, value: impl Fn(&T) -> Value) -> Value {
        all.iter().map(|(name, own)| (name, value(own))).collect()
    }
    let typed = |dtype: DataType, shape: &TensorShapeProto| {
        let dims =
            shape.dim.iter().map(|dim| json!({"size": dim.size.to_string(), "name": dim.name}));
        let shape = json!({"dim": dims.collect::<Value>(), "unknown_rank": shape.unknown_rank});
        json!({"dtype": dtype.name(), "tensor_shape": shape})
    };
    let info = |info: &TensorInfo| {
        let mut value = typed(info.dtype, &info.tensor_shape.clone().unwrap_or_default());
        value["name"] = info.name.clone().into();
        value
    };
    let signature = |own: &SignatureDef| {
        let defaults = map(&own.defaults, |encoded| {
            let header: TensorHeader = proto::decode(encoded.0.clone()).unwrap_or_default();
            typed(header.dtype, &header.tensor_shape)
        });
        json!({
            "inputs": map(&own.inputs, info),
            "outputs": map(&own.outputs, info),
            "method_name": own.method_name,
            "defaults": defaults,
        })
    };
    let (name, number) = (&*version.name, version.number.to_string());
    json!({
        "model_spec": {"name": name, "signature_name": "", "version": number},
        "metadata": {"signature_def": {"signature_def": map(&version.declared, signature)}},
    })
}

struct Output<'a> {
    name: &'a str,
    tensor: &'a Tensor,
    /// The elements, if they are of that type.
    floats: &'a [f32],
    strings: &'a [Vec<u8>],
}

impl<'a> Output<'a> {
    fn new(name: &'a str, tensor: &'a Tensor) -> Result<Output<'a>> {
        if tensor.dtype().is_complex() {
            return Err(error!(Unimplemented, "JSON cannot hold the complex output '{name}'"));
        }
        // An empty tensor may still be a great many brackets.
        check_allocation(tensor.shape().iter().take_while(|&&size| size > 0).product(), 3)?;
        let (floats, strings) = (tensor.as_slice(), tensor.as_strings());
        Ok(Output { name, tensor, floats: floats.unwrap_or(&[]), strings: strings.unwrap_or(&[]) })
    }

    /// Writes the `index`th of the parts that have the axes from `axis` on.
    fn write(&self, out: &mut Vec<u8>, axis: usize, index: usize) {
        if let Some(&size) = self.tensor.shape().get(axis) {
            let parts = index * size..(index + 1) * size;
            return write_list(out, parts, |out, part| self.write(out, axis + 1, part));
        }
        match self.tensor.dtype() {
            DType::F32 => write_float32(out, self.floats[index]),
            DType::String => match str::from_utf8(&self.strings[index]) {
                Ok(text) if !self.name.ends_with("_bytes") => write_string(out, text),
                _ => drop(write!(out, r#"{{"b64":"{}"}}"#, STANDARD.encode(&self.strings[index]))),
            },
            dtype => match self.tensor.at(index) {
                Scalar::Bool(value) => drop(write!(out, "{value}")),
                Scalar::Int(value) => drop(write!(out, "{value}")),
                value if dtype == DType::F64 => write_float64(out, value.to_f64()),
                value => write_float32(out, value.to_f64() as f32),
            },
        }
    }
}

/// An only output goes without its name.
fn write_outputs(out: &mut Vec<u8>, outputs: &[Output], axis: usize, index: usize) {
    if let [only] = outputs {
        return only.write(out, axis, index);
    }
    write_between(out, *b"{}", outputs, |out, output| {
        write_string(out, output.name);
        out.push(b':');
        output.write(out, axis, index);
    });
}

fn write_list<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    write: impl FnMut(&mut Vec<u8>, T),
) {
    write_between(out, *b"[]", items, write);
}

fn write_between<T>(
    out: &mut Vec<u8>,
    [opening, closing]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(opening);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(closing);
}

// Writing to a vector cannot fail.

fn write_string(out: &mut Vec<u8>, text: &str) {
    let _ = serde_json::to_writer(out, text);
}

fn write_float32(out: &mut Vec<u8>, value: f32) {
    match value.is_finite() && value.abs() != ROUNDS_TWICE {
        true => drop(serde_json::to_writer(out, &value)),
        false => write_float64(out, value.into()),
    }
}

fn write_float64(out: &mut Vec<u8>, value: f64) {
    match value {
        f64::INFINITY => out.extend(b"Infinity"),
        f64::NEG_INFINITY => out.extend(b"-Infinity"),
        _ if value.is_nan() => out.extend(b"NaN"),
        _ => drop(serde_json::to_writer(out, &value)),
    }
}

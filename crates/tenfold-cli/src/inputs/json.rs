//! Inputs as nested JSON arrays, alone or in an object that names them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use tenfold_ir::{DType, Result, Tensor, bail, ensure, error};

use super::Target;
use super::cell::Cells;

pub(super) fn parse(text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|cause| {
        let error = error!("the JSON is malformed: {cause}");
        let has_bare_word = text.contains("NaN") || text.contains("Infinity");
        if has_bare_word { error.help("write NaN and Infinity in quotes") } else { error }
    })
}

/// The inputs in `value`, with their names if it has any. A request for TensorFlow Serving, with
/// `inputs` or `instances`, is read as one.
pub(super) fn split(
    value: Value,
    is_input: impl Fn(&str) -> bool,
) -> Result<Vec<(Option<String>, Value)>> {
    let mut value = value;
    for key in ["inputs", "instances"] {
        if let Some(inner) = value.get_mut(key).filter(|inner| !is_input(key) || inner.is_object())
        {
            value = inner.take();
            break;
        }
    }
    let is_record = |value: &Value| value.is_object() && base64_text(value).is_none();
    let named = match value {
        bytes if base64_text(&bytes).is_some() && !is_input("b64") => {
            return Ok(vec![(None, bytes)]);
        }
        Value::Object(named) => named,
        Value::Array(rows) if rows.first().is_some_and(is_record) => columns(rows)?,
        unnamed => return Ok(vec![(None, unnamed)]),
    };
    Ok(named.into_iter().map(|(name, value)| (Some(name), value)).collect())
}

/// The text in `{"b64": "..."}`, which is how TensorFlow Serving writes bytes.
fn base64_text(value: &Value) -> Option<&str> {
    value.as_object().filter(|object| object.len() == 1)?.get("b64")?.as_str()
}

/// Turns an object for each example into a batch for each name.
fn columns(rows: Vec<Value>) -> Result<Map<String, Value>> {
    let mut columns = Map::new();
    for (index, row) in rows.into_iter().enumerate() {
        let Value::Object(row) = row else { bail!("expected an object at [{index}], as at [0]") };
        let same_keys =
            row.len() == columns.len() && row.keys().all(|key| columns.contains_key(key));
        ensure!(index == 0 || same_keys, "the object at [{index}] has other keys than that at [0]");
        for (name, value) in row {
            let column = columns.entry(name).or_insert(Value::Array(vec![]));
            if let Value::Array(column) = column {
                column.push(value);
            }
        }
    }
    Ok(columns)
}

pub(super) fn read(value: &Value, target: &Target) -> Result<Tensor> {
    let value = value.get(target.name).unwrap_or(value);
    let firsts = std::iter::successors(value.as_array(), |items| items.first()?.as_array());
    let mut dims: Vec<usize> = firsts.map(Vec::len).collect();
    let mut cells = Cells::new(target);
    collect(value, &dims, &mut Vec::new(), &mut cells, target.dtype)?;
    // An empty list cannot show the sizes of the lists that it would hold.
    if dims.last() == Some(&0) {
        let inner = target.shape.dims().unwrap_or_default().iter().skip(dims.len());
        let inner: Option<Vec<usize>> = inner.map(|dim| dim.get()).collect();
        dims.extend(inner.unwrap_or_default());
    }
    target.batched(cells.finish(&dims)?)
}

/// The recursion is as deep as `dims` is long, which the parser limits.
fn collect(
    value: &Value,
    dims: &[usize],
    path: &mut Vec<usize>,
    cells: &mut Cells,
    dtype: DType,
) -> Result<()> {
    let place =
        |path: &[usize]| if path.is_empty() { "the top".into() } else { format!("{path:?}") };
    match (value, dims) {
        (Value::Array(items), [size, inner @ ..]) if items.len() == *size => {
            for (index, item) in items.iter().enumerate() {
                path.push(index);
                collect(item, inner, path, cells, dtype)?;
                path.pop();
            }
            Ok(())
        }
        (_, [size, ..]) => {
            bail!(
                "the arrays are ragged: expected {size} items at {}, but found {}",
                place(path),
                describe(value)
            )
        }
        (_, []) => push(value, cells, dtype, &|| place(path)),
    }
}

/// Adds one element. `place` says where it stands.
pub(super) fn push(
    value: &Value,
    cells: &mut Cells,
    dtype: DType,
    place: &dyn Fn() -> String,
) -> Result<()> {
    match value {
        Value::String(text) => cells.push(text, place),
        Value::Number(_) | Value::Bool(_) if dtype != DType::String => {
            cells.push(&value.to_string(), place)
        }
        _ => match base64_text(value).filter(|_| dtype == DType::String) {
            Some(text) => BASE64_STANDARD
                .decode(text)
                .map(|bytes| cells.push_bytes(bytes))
                .map_err(|cause| error!("the base64 at {} is malformed: {cause}", place())),
            None => Err(cells.refuse(&describe(value), &place())),
        },
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("an array of {}", items.len()),
        Value::Object(_) => "an object".into(),
        other => format!("{:.40}", other.to_string()),
    }
}

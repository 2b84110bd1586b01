//! The JSON of requests: tensors by rows or by columns, and examples.

use std::borrow::Cow;

use tenfold::{Signature, TensorSpec, internal};
use tenfold_tensor::limits::MAX_RANK;
use tenfold_tensor::{Buffer, DType, Scalar, Tensor};
use tenfold_tf::formats::example::{self, FeatureValues};

use super::json::{Reader, Token};
use crate::api::Allowance;
use crate::api::predict::input_position;
use crate::error::{Error, Result, ensure, error};
use crate::models::{Task, Version};
use crate::proto::{Encoded, ExampleListWithContext, Input};

/// What a string, a feature or an example takes beside its contents.
const HANDLE_BYTES: usize = size_of::<Vec<u8>>();

/// How a request is laid out, and so its response.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Rows,
    Columns,
}

pub fn predict(body: &[u8], version: &Version, memory: &mut Allowance) -> Result<(Task, Layout)> {
    let [name, instances, inputs] = Reader::open(body, ["signature_name", "instances", "inputs"])?;
    let position = version.find(&signature_name(name)?)?;
    let signature = version.signature(position);
    let all = signature.inputs().iter().map(|_| None).collect();
    let mut columns = Columns { signature, all, memory };
    let layout = match (instances, inputs) {
        (Some(instances), None) => columns.read_rows(instances).map(|()| Layout::Rows),
        (None, Some(inputs)) => columns.read_whole(inputs).map(|()| Layout::Columns),
        (None, None) => Err(error!(InvalidArgument, "Missing 'inputs' or 'instances' key")),
        _ => Err(error!(InvalidArgument, "expected 'inputs' or 'instances', but found both")),
    }?;
    let given = columns.all.into_iter().enumerate().filter_map(|(at, own)| Some((at, own?)));
    let inputs = given.map(|(at, column)| Ok((at, column.finish()?))).collect::<Result<_>>()?;
    Ok((Task { signature: position, inputs }, layout))
}

/// The signature's name and the examples of a Classify or Regress request.
pub fn examples(body: &[u8], memory: &mut Allowance) -> Result<(String, Input)> {
    let [name, context, listed] = Reader::open(body, ["signature_name", "context", "examples"])?;
    let mut list = ExampleListWithContext::default();
    if let Some(mut context) = context {
        let context =
            read_example(&mut context, memory).map_err(|error| error.during("'context'"))?;
        list.context = Encoded::new(context);
    }
    let mut listed = listed.ok_or_else(|| error!(InvalidArgument, "Missing 'examples' key"))?;
    open_list(&mut listed, "examples")?;
    listed.items(|reader, index| {
        let example =
            read_example(reader, memory).map_err(|error| error.during(format!("example {index}")));
        example.map(|example| list.examples.push(Encoded::new(example)))
    })?;
    let input = Input { example_list: None, example_list_with_context: Some(list) };
    Ok((signature_name(name)?.into(), input))
}

fn signature_name(value: Option<Reader<'_>>) -> Result<Cow<'_, str>> {
    match value.map(|mut reader| reader.token()).transpose()? {
        Some(Token::String(name)) => Ok(name),
        Some(other) => Err(unexpected("a string for 'signature_name'", &other)),
        None => Ok("".into()),
    }
}

fn open_list(reader: &mut Reader, key: &str) -> Result<()> {
    match reader.token()? {
        Token::List => Ok(()),
        other => Err(unexpected(&format!("a list for '{key}'"), &other)),
    }
}

fn unexpected(wanted: &str, found: &Token) -> Error {
    error!(InvalidArgument, "expected {wanted}, but found {}", found.describe())
}

/// The inputs of a signature, as far as they have been read.
struct Columns<'a> {
    signature: &'a Signature,
    all: Vec<Option<Column>>,
    memory: &'a mut Allowance,
}

impl Columns<'_> {
    fn read_rows(&mut self, mut reader: Reader) -> Result<()> {
        open_list(&mut reader, "instances")?;
        let count = reader.items(|reader, row| {
            self.read_row(reader, row).map_err(|error| error.during(format!("instance {row}")))
        })?;
        ensure!(count > 0, "No values in 'instances' array");
        self.all.iter_mut().flatten().for_each(|column| column.sizes[0] = Some(count));
        Ok(())
    }

    fn read_row(&mut self, reader: &mut Reader, row: usize) -> Result<()> {
        if reader.is_at_object() {
            reader.token()?;
            reader.members(|reader, name| {
                self.read(input_position(self.signature, name)?, reader, 1)
            })?;
        } else {
            self.read(self.only_input()?, reader, 1)?;
        }
        for (column, spec) in self.all.iter().zip(self.signature.inputs()) {
            let is_even = column.as_ref().is_none_or(|column| column.values == row + 1);
            ensure!(is_even, "every instance must have the input '{}' once", spec.name());
        }
        Ok(())
    }

    /// As in TensorFlow Serving, keys that name no input are passed over.
    fn read_whole(&mut self, mut reader: Reader) -> Result<()> {
        if !reader.is_at_object() {
            return self.read(self.only_input()?, &mut reader, 0);
        }
        reader.token()?;
        reader.members(|reader, name| match input_position(self.signature, name) {
            Ok(position) if self.all[position].is_none() => self.read(position, reader, 0),
            _ => reader.skip(),
        })
    }

    fn only_input(&self) -> Result<usize> {
        let specs = self.signature.inputs();
        ensure!(
            specs.len() == 1,
            "expected an object with the inputs {:?}, but found a plain value or list",
            specs.iter().map(TensorSpec::name).collect::<Vec<_>>()
        );
        Ok(0)
    }

    /// Reads a value whose first axis is the tensor's `axis`.
    fn read(&mut self, position: usize, reader: &mut Reader, axis: usize) -> Result<()> {
        let spec = &self.signature.inputs()[position];
        let column = match &mut self.all[position] {
            Some(column) => column,
            empty => empty.insert(Column::new(spec)?),
        };
        column.values += 1;
        column
            .read(reader, axis, self.memory)
            .map_err(|error| error.during(format!("the input '{}'", spec.name())))
    }
}

/// One tensor.
struct Column {
    dtype: DType,
    sizes: [Option<usize>; MAX_RANK],
    rank: Option<usize>,
    /// How many outermost values have been read.
    values: usize,
    bytes: Vec<u8>,
    strings: Vec<Vec<u8>>,
}

impl Column {
    fn new(spec: &TensorSpec) -> Result<Column> {
        let dtype = internal::type_of(spec).storage().filter(|dtype| !dtype.is_complex());
        let dtype = dtype.ok_or_else(|| {
            error!(Unimplemented, "JSON cannot hold the input '{}', which is {spec}", spec.name())
        })?;
        let (bytes, strings) = Default::default();
        Ok(Column { dtype, sizes: [None; MAX_RANK], rank: None, values: 0, bytes, strings })
    }

    fn read(&mut self, reader: &mut Reader, axis: usize, memory: &mut Allowance) -> Result<()> {
        let token = reader.token()?;
        let rank = if let Token::List = token {
            ensure!(axis < MAX_RANK, "lists may nest no more than {MAX_RANK} deep");
            let count = reader.items(|reader, _| self.read(reader, axis + 1, memory))?;
            let size = *self.sizes[axis].get_or_insert(count);
            ensure!(count == size, "lists on axis {axis} differ in length: {size} and {count}");
            (count == 0).then_some(axis + 1)
        } else {
            let is_string = self.dtype == DType::String;
            memory.take_decoded(if is_string { HANDLE_BYTES } else { self.dtype.width() })?;
            self.push(token, reader)?;
            Some(axis)
        };
        ensure!(
            rank.is_none_or(|rank| *self.rank.get_or_insert(rank) == rank),
            "values and lists stand side by side, near axis {axis}"
        );
        Ok(())
    }

    fn push(&mut self, token: Token, reader: &mut Reader) -> Result<()> {
        let dtype = self.dtype;
        let bits = match (&token, dtype) {
            (Token::Number(text), DType::F32) => float32(text).map(|value| value.to_bits().into()),
            (Token::Number(text), _) => number(text, dtype).map(|value| value.to_bits(dtype)),
            (Token::Bool(value), DType::Bool) => Some(u128::from(*value)),
            (Token::String(_) | Token::Object, DType::String) => {
                return bytes(token, reader).map(|bytes| self.strings.push(bytes));
            }
            _ => None,
        };
        let bits = bits.ok_or_else(|| unexpected(&format!("a value of type {dtype}"), &token))?;
        self.bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.width()]);
        Ok(())
    }

    fn finish(self) -> Result<Tensor> {
        let shape: Vec<usize> = self.sizes.into_iter().flatten().collect();
        Ok(match self.dtype {
            DType::String => Tensor::from_strings(&shape, self.strings),
            dtype => Tensor::from_buffer(dtype, &shape, Buffer::new(self.bytes)),
        }?)
    }
}

/// `None` for a finite number that is too large.
fn float32(text: &str) -> Option<f32> {
    text.parse().ok().filter(|value: &f32| !value.is_infinite() || text.contains('I'))
}

/// `None` if `dtype` has no such number.
fn number(text: &str, dtype: DType) -> Option<Scalar> {
    if let Some(format) = dtype.float_format() {
        let value: f64 = text.parse().ok()?;
        let is_kept = format.round(value).is_finite() || text.contains(['I', 'N']);
        return is_kept.then_some(Scalar::Float(value));
    }
    let (least, most) = dtype.integer_range().filter(|_| dtype.is_integer())?;
    text.parse().ok().filter(|value| (least..=most).contains(value)).map(Scalar::Int)
}

fn bytes(token: Token, reader: &mut Reader) -> Result<Vec<u8>> {
    let decoded = match &token {
        Token::String(text) => Some(Ok(text.as_bytes().into())),
        Token::Object => reader.base64(),
        _ => None,
    };
    decoded.ok_or_else(|| unexpected(r#"a string or {"b64": "..."}"#, &token))?
}

fn read_example(reader: &mut Reader, memory: &mut Allowance) -> Result<Vec<u8>> {
    memory.take_decoded(HANDLE_BYTES)?;
    let token = reader.token()?;
    let Token::Object = token else { return Err(unexpected("an object of features", &token)) };
    let mut features = Vec::new();
    reader.members(|reader, name| {
        memory.take_decoded(HANDLE_BYTES)?;
        let mut values = None;
        let mut add = |token: Token, reader: &mut Reader| {
            let is_number = matches!(token, Token::Number(_));
            memory.take_decoded(if is_number { size_of::<i64>() } else { HANDLE_BYTES })?;
            add_value(&mut values, token, reader)
        };
        let read = match reader.token()? {
            Token::List => reader.items(|reader, _| add(reader.token()?, reader)).map(drop),
            token => add(token, reader),
        };
        read.map_err(|error| error.during(format!("the feature '{name}'")))?;
        features.push((name.to_string(), values.map_or(vec![], |values| values.encode(true))));
        Ok(())
    })?;
    Ok(example::encode(features.iter().map(|(name, feature)| (&name[..], &feature[..]))))
}

/// A feature holds floats if any of its numbers is written as one.
fn add_value(values: &mut Option<FeatureValues>, token: Token, reader: &mut Reader) -> Result<()> {
    use FeatureValues::{Floats, Ints, Strings};

    let text = match token {
        Token::Bool(value) => ["0", "1"][usize::from(value)],
        Token::Number(text) => text,
        _ => {
            return match values.get_or_insert(Strings(vec![])) {
                Strings(all) => bytes(token, reader).map(|bytes| all.push(bytes)),
                _ => Err(unexpected("a number", &token)),
            };
        }
    };
    let values = values.get_or_insert(Ints(vec![]));
    if let (Ints(all), true) = (&*values, text.contains(['.', 'e', 'E', 'N', 'I'])) {
        *values = Floats(all.iter().map(|&value| value as f32).collect());
    }
    let added = match values {
        Ints(all) => text.parse().ok().map(|value| all.push(value)),
        Floats(all) => float32(text).map(|value| all.push(value)),
        Strings(_) => None,
    };
    added.ok_or_else(|| unexpected(&format!("a value of type {}", values.dtype()), &token))
}

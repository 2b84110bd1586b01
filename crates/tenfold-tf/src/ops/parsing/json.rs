//! `tf.Example` in the JSON form of protocol buffers.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hifijson::SliceLexer;
use hifijson::token::Lex;
use hifijson::value::parse_bounded;

use crate::formats::example::{self, FeatureValues};
use crate::ops::prelude::*;

/// Numbers stay text, so that none loses digits.
type Value<'a> = hifijson::value::Value<&'a str, Cow<'a, str>>;

/// More than an example nests.
const DEPTH: usize = 16;

host_op! {
    /// Each example in JSON as a serialized one.
    Pure "tf.DecodeJSONExample" DecodeJSONExample(json_examples: Text) -> binary_examples
}

impl HostRules for DecodeJSONExample {
    fn infer(&self) -> Result<Type> {
        Ok(self.json_examples.ty.clone())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let convert = |(index, text): (usize, &Vec<u8>)| {
            convert(text).map_err(|cause| cause.about(format_args!("cannot read example {index}:")))
        };
        let examples = self.json_examples.strings()?.iter().enumerate().map(convert);
        Ok(Tensor::from_strings(
            self.json_examples.data()?.shape(),
            examples.collect::<Result<_>>()?,
        )?)
    }
}

fn convert(text: &[u8]) -> Result<Vec<u8>> {
    let example: Result<Value, hifijson::Error> =
        SliceLexer::new(text).exactly_one(|token, lexer| parse_bounded(DEPTH, token, lexer));
    let example = example.map_err(|cause| error!("the JSON is malformed: {cause}"))?;
    let Some((_, features)) = only_field(&example, &["features"])? else { return Ok(Vec::new()) };
    let mut encoded: Vec<(&str, Vec<u8>)> = Vec::new();
    if let Some((_, named)) = only_field(features, &["feature"])? {
        let Value::Object(named) = named else { bail!("expected features by name") };
        for (name, value) in named {
            encoded.push((name.as_ref(), feature(value)?));
        }
    }
    Ok(example::encode(encoded.iter().map(|(name, feature)| (*name, &feature[..]))))
}

/// The field of a message that has at most one, which is among `names`. `null` stands for none.
fn only_field<'v, 'a>(
    message: &'v Value<'a>,
    names: &[&str],
) -> Result<Option<(&'v str, &'v Value<'a>)>> {
    let Value::Object(fields) = message else { bail!("expected an object with '{}'", names[0]) };
    let mut found = None;
    for (name, value) in fields {
        let name: &str = name;
        ensure!(names.contains(&name), "expected one of the fields {names:?}, but found '{name}'");
        if !matches!(value, Value::Null) {
            let earlier = found.replace((name, value));
            ensure!(earlier.is_none(), "expected only one of the fields {names:?}");
        }
    }
    Ok(found)
}

fn feature(feature: &Value) -> Result<Vec<u8>> {
    const KINDS: &[&str] =
        &["bytesList", "floatList", "int64List", "bytes_list", "float_list", "int64_list"];
    let Some((kind, list)) = only_field(feature, KINDS)? else { return Ok(Vec::new()) };
    let items = match only_field(list, &["value"])? {
        Some((_, Value::Array(items))) => &items[..],
        Some((_, item)) => std::slice::from_ref(item),
        None => &[],
    };
    let values = match &kind[..1] {
        "b" => items.iter().map(bytes).collect::<Option<_>>().map(FeatureValues::Strings),
        "f" => items.iter().map(float).collect::<Option<_>>().map(FeatureValues::Floats),
        _ => items.iter().map(integer).collect::<Option<_>>().map(FeatureValues::Ints),
    };
    Ok(values.ok_or_else(|| error!("a value does not suit its '{kind}'"))?.encode(false))
}

/// Base64 in either alphabet, padded or not.
fn bytes(item: &Value) -> Option<Vec<u8>> {
    let lenient =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let Value::String(text) = item else { return None };
    let text = text.replace('-', "+").replace('_', "/");
    GeneralPurpose::new(&STANDARD, lenient).decode(text).ok()
}

/// A number, in quotes or not.
fn number<T: std::str::FromStr>(item: &Value) -> Option<T> {
    match item {
        Value::Number((digits, _)) => digits.parse().ok(),
        Value::String(digits) => digits.parse().ok(),
        _ => None,
    }
}

fn float(item: &Value) -> Option<f32> {
    let wide: f64 = number(item)?;
    Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite())
}

fn integer(item: &Value) -> Option<i64> {
    let is_whole = |value: &f64| value.fract() == 0.0 && value.abs() < i64::MAX as f64;
    number::<i64>(item).or_else(|| Some(number::<f64>(item).filter(is_whole)? as i64))
}

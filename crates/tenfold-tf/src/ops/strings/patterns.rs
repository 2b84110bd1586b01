//! Regular expressions.

use std::sync::{Arc, Mutex, PoisonError};

use tenfold_text::pattern::{Pattern, Rewrite};

use super::{Bytes, TextOperand, elementwise};
use crate::ops::prelude::*;

host_op! {
    /// Whether `pattern` matches the whole of each string.
    Pure "tf.RegexFullMatch" RegexFullMatch(input: Text, pattern: Text) -> output
}

host_op! {
    /// Whether `pattern` matches the whole of each string.
    Pure "tf.StaticRegexFullMatch" StaticRegexFullMatch(input: Text) { pattern: Bytes } -> output
}

host_op! {
    /// Replaces the first match of `pattern` in each string, or all of them.
    Pure "tf.RegexReplace" RegexReplace(input: Text, pattern: Text, rewrite: Text)
        { replace_global: bool = true } -> output
}

host_op! {
    /// Replaces the first match of `pattern` in each string, or all of them.
    Pure "tf.StaticRegexReplace" StaticRegexReplace(input: Text)
        { pattern: Bytes, rewrite: Bytes, replace_global: bool = true } -> output
}

elementwise! {
    RegexFullMatch(input) -> Bool, |op, host| {
        let pattern = host.memo(|| Ok(LastUsed::default()))?.get(op.pattern.string("pattern")?, Pattern::whole)?;
        op.input.map_numbers(|string| pattern.is_match(string))
    };
    StaticRegexFullMatch(input) -> Bool, |op, host| {
        let pattern = host.memo(|| Pattern::whole(&op.pattern))?;
        op.input.map_numbers(|string| pattern.is_match(string))
    };
    RegexReplace(input) -> String, |op, host| {
        let pattern = host.memo(|| Ok(LastUsed::default()))?.get(op.pattern.string("pattern")?, Pattern::new)?;
        let rewrite = Rewrite::new(op.rewrite.string("rewrite")?);
        op.input.map_strings(|string| pattern.replace(string, &rewrite, op.replace_global))
    };
    StaticRegexReplace(input) -> String, |op, host| {
        let compile = || Ok((Pattern::new(&op.pattern)?, Rewrite::new(&op.rewrite)));
        let (pattern, rewrite) = host.memo(compile)?;
        op.input.map_strings(|string| pattern.replace(string, rewrite, op.replace_global))
    };
}

/// The pattern that a node compiled last, since an operand seldom changes.
#[derive(Default)]
pub(in crate::ops) struct LastUsed(Mutex<Option<(Vec<u8>, Arc<Pattern>)>>);

impl LastUsed {
    pub fn get(
        &self,
        source: &[u8],
        compile: fn(&[u8]) -> Result<Pattern>,
    ) -> Result<Arc<Pattern>> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*last {
            Some((known, pattern)) if known == source => Ok(pattern.clone()),
            _ => Ok(last.insert((source.into(), compile(source)?.into())).1.clone()),
        }
    }
}

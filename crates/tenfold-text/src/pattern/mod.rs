//! Regular expressions with the syntax and the meaning that they have in RE2.

mod translate;

use std::ops::Range;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};
use tenfold_ir::{Result, error};
use tenfold_tensor::limits::check_allocation;

/// A compiled pattern. Matching takes time that is linear in the text.
pub struct Pattern(Regex);

impl Pattern {
    /// A pattern that matches anywhere in a text.
    pub fn new(source: &[u8]) -> Result<Pattern> {
        Pattern::compile(source, "", "")
    }

    /// A pattern that matches whole texts only.
    pub fn whole(source: &[u8]) -> Result<Pattern> {
        Pattern::compile(source, r"\A(?:", r")\z")
    }

    fn compile(source: &[u8], before: &str, after: &str) -> Result<Pattern> {
        /// About what RE2's own limit on memory allows.
        const LARGEST: usize = 32 << 20;
        let compile = || -> Result<Regex, String> {
            let source = str::from_utf8(source).map_err(|_| "it is not UTF-8")?;
            Regex::builder()
                .configure(Regex::config().utf8_empty(false).nfa_size_limit(Some(LARGEST)))
                .syntax(syntax::Config::new().utf8(false))
                .build(&[before, &translate::from_re2(source)?, after].concat())
                .map_err(|_| "it is too large or too deeply nested".into())
        };
        compile().map(Pattern).map_err(|cause| {
            error!("cannot use the pattern {:.200?}: {cause}", String::from_utf8_lossy(source))
        })
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.0.is_match(text)
    }

    /// The first match.
    pub fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        self.0.find(text).map(|found| found.range())
    }

    /// Replaces the first match or all of them. In `rewrite`, `\0` to `\9` stand for groups; one
    /// that names a group which the pattern lacks replaces nothing.
    pub fn replace(&self, text: &[u8], rewrite: &Rewrite, is_global: bool) -> Result<Vec<u8>> {
        let last_group = rewrite.last_group;
        if last_group >= self.0.captures_len() || (rewrite.is_broken && !is_global) {
            return Ok(text.into());
        }
        let mut groups = (last_group > 0).then(|| self.0.create_captures());
        let (mut out, mut done, mut last_end) = (Vec::with_capacity(text.len()), 0, None);
        while let Some(found) = self.0.search(&Input::new(text).range(done..)) {
            out.extend_from_slice(&text[done..found.start()]);
            if found.is_empty() && last_end == Some(found.start()) {
                if done == text.len() {
                    break;
                }
                let step = character_length(&text[done..]);
                out.extend_from_slice(&text[done..done + step]);
                done += step;
                continue;
            }
            if let Some(groups) = &mut groups {
                let matched = Input::new(text).range(found.range()).anchored(Anchored::Yes);
                self.0.search_captures(&matched, groups);
            }
            for part in &rewrite.parts {
                out.extend_from_slice(match *part {
                    Part::Text(ref bytes) => bytes,
                    Part::Group(0) => &text[found.range()],
                    Part::Group(group) => {
                        let span = groups.as_ref().and_then(|groups| groups.get_group(group));
                        span.map_or(&[], |span| &text[span.range()])
                    }
                });
                check_allocation(out.len(), 2)?;
            }
            (done, last_end) = (found.end(), Some(found.end()));
            if !is_global {
                break;
            }
        }
        out.extend_from_slice(&text[done..]);
        Ok(out)
    }
}

/// The length of the first character. To RE2 a surrogate is one, and so is any stray byte.
fn character_length(text: &[u8]) -> usize {
    match text {
        [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
        _ => match crate::unicode::first_character(text) {
            (Some(_), length) => length,
            (None, _) => 1,
        },
    }
}

/// What replaces a match.
#[derive(Default)]
pub struct Rewrite {
    parts: Vec<Part>,
    last_group: usize,
    /// Whether a backslash that escapes nothing has cut it short.
    is_broken: bool,
}

enum Part {
    Text(Vec<u8>),
    Group(usize),
}

impl Rewrite {
    pub fn new(source: &[u8]) -> Rewrite {
        let (mut rewrite, mut bytes) = (Rewrite::default(), source.iter().copied());
        while let Some(byte) = bytes.next() {
            let escaped = (byte == b'\\').then(|| bytes.next());
            match (escaped, rewrite.parts.last_mut()) {
                (Some(Some(digit @ b'0'..=b'9')), _) => {
                    let group = usize::from(digit - b'0');
                    rewrite.last_group = rewrite.last_group.max(group);
                    rewrite.parts.extend((!rewrite.is_broken).then_some(Part::Group(group)));
                }
                _ if rewrite.is_broken => {}
                (None | Some(Some(b'\\')), Some(Part::Text(text))) => text.push(byte),
                (None | Some(Some(b'\\')), _) => rewrite.parts.push(Part::Text(vec![byte])),
                _ => rewrite.is_broken = true,
            }
        }
        rewrite
    }
}

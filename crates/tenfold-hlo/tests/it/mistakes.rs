//! A program with a wrong number, type or name in it is refused, or else can be written, read again
//! and simplified. Nothing panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use tenfold_ir::text::{self, Source};
use tenfold_ir::{Registry, passes, verify};

use crate::syntax::{registry, round_trip};

const FILES: [&str; 5] = [
    include_str!("forms.mlir"),
    include_str!("programs.mlir"),
    include_str!("simplifier.mlir"),
    include_str!("sizes.mlir"),
    include_str!("verifier.mlir"),
];
const NUMBERS: &[&str] =
    &["0", "1", "2", "3", "-1", "?", "", "4294967296000", "9223372036854775807"];
const ELEMENTS: &[&str] =
    &["i1", "ui8", "i4", "i7", "index", "bf16", "complex<f32>", "!tf_type.string"];

/// The runs of digits, of letters and of anything else. An element type is one run.
fn tokens(text: &str) -> Vec<String> {
    let mut tokens: Vec<String> = Vec::new();
    for next in text.chars() {
        let continues = |last: &&mut String| match last.chars().next() {
            Some('0'..='9') => next.is_ascii_digit(),
            Some('x') if last.len() == 1 => false,
            Some('%' | 'A'..='z') if !last.starts_with(['[', ']']) => {
                next.is_ascii_alphanumeric() || next == '_'
            }
            _ => false,
        };
        match tokens.last_mut().filter(continues) {
            Some(last) => last.push(next),
            None => tokens.push(next.into()),
        }
    }
    tokens
}

/// Replaces a token with another of its kind, in one place or in all.
fn with_mistake(tokens: &[String], rng: &mut Rng) -> String {
    let is_word =
        |token: &str| token.starts_with(|first: char| first.is_alphanumeric() || first == '%');
    let words: Vec<usize> = (0..tokens.len()).filter(|&at| is_word(&tokens[at])).collect();
    let chosen = words[rng.usize(..words.len())];
    let old = tokens[chosen].as_str();
    let new = match old.as_bytes() {
        [b'0'..=b'9', ..] => rng.choice(NUMBERS).copied(),
        [b'f' | b'i', b'0'..=b'9', ..] => rng.choice(ELEMENTS).copied(),
        _ => {
            let alike = tokens
                .iter()
                .filter(|token| is_word(token) && token.starts_with('%') == old.starts_with('%'));
            rng.choice(alike.map(String::as_str).collect::<Vec<_>>())
        }
    };
    let everywhere = rng.bool();
    let is_replaced = |at: usize| at == chosen || (everywhere && tokens[at] == old);
    (0..tokens.len()).map(|at| new.filter(|_| is_replaced(at)).unwrap_or(&tokens[at])).collect()
}

fn exercise(text: &str, registry: &Registry) {
    let source = Source::new("mistaken.mlir", text);
    let Ok(mut module) = text::parse(&source, registry) else { return };
    round_trip(&source, registry).unwrap();
    passes::canonicalize(&mut module).unwrap();
    verify(&module).unwrap();
}

#[test]
fn no_mistake_causes_a_panic() {
    let functions = FILES.iter().flat_map(|file| file.split("\nfunc.func").map(str::trim));
    let programs: Vec<Vec<String>> = functions
        .filter(|text| text.contains("return"))
        .map(|text| {
            tokens(&format!("{}{text}", if text.starts_with("module") { "" } else { "func.func " }))
        })
        .collect();
    let registry = registry();
    let mistaken = |seed| {
        let mut rng = Rng::with_seed(seed);
        with_mistake(&programs[rng.usize(..programs.len())], &mut rng)
    };
    let panics =
        |text: &String| catch_unwind(AssertUnwindSafe(|| exercise(text, &registry))).is_err();
    let failing: Vec<String> = (0..5000).map(mistaken).filter(panics).collect();
    assert!(failing.is_empty(), "{} programs panic, such as:\n{}", failing.len(), failing[0]);
}

//! No pass panics on a module that verifies. The modules are mutations of `tests/passes/*.mlir`.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use regex_lite::Regex;
use tenfold::internal::registry;
use tenfold_ir::passes::{Pass, PassOptions};
use tenfold_ir::{Module, text, verify};

use crate::program::root;

/// Each match of one of these can stand for another.
const PARTS: &[&str] =
    &[r"%[\w#]+", r"tensor<[^<>]*>", r"@\w+", r"tf\.\w+", r"tf_executor\.\w+", r"\b\d+\b"];

fn mutate(text: &str, parts: &[Regex], rng: &mut Rng) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    let (at, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
    let found: Vec<_> = parts[rng.usize(..parts.len())].find_iter(text).collect();
    match (rng.choice(&found).zip(rng.choice(&found)), rng.u8(..8)) {
        (Some((old, new)), 0..3) => {
            return [&text[..old.start()], new.as_str(), &text[old.end()..]].concat();
        }
        (Some((old, new)), 3..5) => return text.replace(old.as_str(), new.as_str()),
        (_, 5) => lines.swap(at, other),
        (_, 6) => lines.insert(at, lines[other]),
        _ => lines[at] = "",
    }
    lines.join("\n")
}

fn parse(text: &str) -> Option<Module> {
    text::parse(&text::Source::from_bytes("mutant", text.as_bytes()).ok()?, registry()).ok()
}

/// Runs every pass on the module, and on what a few others have made of it.
fn panicking_pass(mut module: Module, rng: &mut Rng) -> Option<Vec<&'static str>> {
    let passes: Vec<&Pass> = registry().passes().collect();
    let mut history = Vec::new();
    for _ in 0..2 {
        let mut results = Vec::new();
        for pass in &passes {
            let mut copy = module.clone();
            match catch_unwind(AssertUnwindSafe(|| (pass.run)(&mut copy, &PassOptions::default())))
            {
                Ok(Ok(())) if copy.ops_created() > module.ops_created() => {
                    results.push((pass.name, copy))
                }
                Ok(_) => {}
                Err(_) => return Some([&history[..], &[pass.name]].concat()),
            }
        }
        let (name, next) = rng.choice(results).filter(|(_, next)| verify(next).is_ok())?;
        history.push(name);
        module = next;
    }
    None
}

/// `TENFOLD_MUTATIONS` sets how many to try of each module.
#[test]
fn no_pass_panics_on_a_mutated_module() {
    let count = std::env::var("TENFOLD_MUTATIONS").map_or(16, |count| count.parse().unwrap());
    let parts: Vec<Regex> = PARTS.iter().map(|part| Regex::new(part).unwrap()).collect();
    let (mut faults, mut verified) = (Vec::new(), 0);
    let files = fs::read_dir(root().join("crates/tenfold-cli/tests/passes")).unwrap();
    for path in files.map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|suffix| suffix != "mlir") {
            continue;
        }
        for original in fs::read_to_string(&path).unwrap().split("// -----") {
            let (mut rng, mut text) = (Rng::with_seed(original.len() as u64), original.to_string());
            for _ in 0..count {
                let mutant = mutate(&text, &parts, &mut rng);
                let Some(module) = parse(&mutant).filter(|_| mutant != text) else { continue };
                verified += 1;
                if let Some(passes) = panicking_pass(module, &mut rng) {
                    faults
                        .push(format!("{passes:?} on a mutation of {}:\n{mutant}", path.display()));
                    break;
                }
                text = if rng.u8(..4) == 0 { original.into() } else { mutant };
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(verified >= 4 * count, "only {verified} mutations verify");
}

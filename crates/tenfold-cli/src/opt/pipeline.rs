//! Reads pipelines such as `builtin.module(inline,func.func(a{x=1 y=2,3},b))`.
//!
//! Every pass works on the whole module, so the nesting only has to be well formed.

use tenfold_ir::passes::{PassOptions, Pipeline};
use tenfold_ir::{Name, Registry, Result, bail, ensure, error};
use tenfold_tf::executor::passes::for_graphs;

const ANCHORS: [&str; 3] = ["builtin.module", "func.func", "any"];

/// Adds the passes that `text` names to `pipeline`.
pub fn append(pipeline: &mut Pipeline, text: &str, registry: &Registry) -> Result<()> {
    for (name, options) in steps(text)? {
        let pass = for_graphs(name).or(registry.pass(name)).ok_or_else(|| {
            error!("there is no pass named '{name}'").help("tenfold opt --list-passes lists them")
        })?;
        pipeline.push(pass, options)?;
    }
    Ok(())
}

fn steps(text: &str) -> Result<Vec<(&str, PassOptions)>> {
    let (mut rest, mut depth, mut steps) = (text, 0_usize, Vec::new());
    while !rest.trim().is_empty() {
        let (name, after) = rest.split_at(rest.find(['(', ')', ',', '{']).unwrap_or(rest.len()));
        let (name, mut options) = (name.trim(), PassOptions::default());
        rest = after;
        if let Some(inside) = rest.strip_prefix('(') {
            ensure!(
                ANCHORS.contains(&name),
                "passes nest in {}, but not in '{name}'",
                ANCHORS.join(", ")
            );
            (rest, depth) = (inside, depth + 1);
            continue;
        }
        if let Some(inside) = rest.strip_prefix('{') {
            let end = find_outside_brackets(inside, |character| character == '}');
            let end = end.ok_or_else(|| error!("the options of '{name}' lack their '}}'"))?;
            (options, rest) = (read_options(&inside[..end]), inside[end + 1..].trim_start());
        }
        if !name.is_empty() || !rest.starts_with(')') {
            steps.push((name, options));
        }
        while let Some(after) = rest.strip_prefix(')') {
            depth =
                depth.checked_sub(1).ok_or_else(|| error!("the pipeline has a ')' too many"))?;
            rest = after.trim_start();
        }
        match rest.strip_prefix(',') {
            Some(after) => rest = after,
            None if rest.is_empty() => {}
            None => bail!("expected ',' in the pipeline, but found '{rest}'"),
        }
    }
    ensure!(depth == 0, "the pipeline lacks a ')'");
    Ok(steps)
}

/// `a=1 b c="d e"`. An option with no value is true.
fn read_options(text: &str) -> PassOptions {
    let (mut rest, mut options) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let (option, after) =
            rest.split_at(find_outside_brackets(rest, char::is_whitespace).unwrap_or(rest.len()));
        let (name, value) = option.split_once('=').unwrap_or((option, "true"));
        let unwrapped = |(open, close)| value.strip_prefix(open)?.strip_suffix(close);
        let value =
            [('"', '"'), ('\'', '\''), ('{', '}')].into_iter().find_map(unwrapped).unwrap_or(value);
        options.push((Name::new(name), value.to_owned()));
        rest = after.trim_start();
    }
    PassOptions(options)
}

/// The first `wanted` character that is in no quotes or braces.
fn find_outside_brackets(text: &str, wanted: impl Fn(char) -> bool) -> Option<usize> {
    let (mut quote, mut depth) = (None, 0_usize);
    for (position, character) in text.char_indices() {
        match (quote, character) {
            (Some(open), _) => quote = Some(open).filter(|&open| open != character),
            _ if depth == 0 && wanted(character) => return Some(position),
            (_, '"' | '\'') => quote = Some(character),
            (_, '{') => depth += 1,
            (_, '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_is_flattened_and_options_are_kept() {
        let steps = steps("builtin.module(a, func.func(b{x=1,2 y z='p} q'},c), any(), d)").unwrap();
        assert_eq!(steps.iter().map(|(name, _)| *name).collect::<Vec<_>>(), ["a", "b", "c", "d"]);
        assert_eq!(
            ["x", "y", "z"].map(|name| steps[1].1.get(name).unwrap()),
            ["1,2", "true", "p} q"]
        );
    }

    #[test]
    fn malformed_pipelines_are_refused() {
        for text in ["builtin.module(a", "a)", "a{x", "other.op(a)", "a{} b"] {
            assert!(steps(text).is_err(), "{text}");
        }
    }
}

//! Holds a text's error against its comments, such as `// expected-error @+1 {{needs two}}`.

use std::sync::LazyLock;

use regex_lite::Regex;
use tenfold_ir::text::Source;
use tenfold_ir::{Error, Location, LocationKind, Result, error};

static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"expected-(error|warning|note|remark)(-re)? *(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}\s*$";
    Regex::new(pattern).expect("the pattern is valid")
});

struct Expectation {
    comment: Location,
    kind: String,
    text: String,
    message: Regex,
    /// `None` is any place that is not a line of the text.
    line: Option<i64>,
}

/// The differences between the error that `source` gave, if any, and the ones that it expects.
pub fn compare(source: &Source, error: Option<Error>) -> Vec<Error> {
    let mut expected = match expectations(source) {
        Ok(expected) => expected,
        Err(fault) => return vec![fault],
    };
    let mut differences = Vec::new();
    if let Some(error) = error {
        let line = match error.location.kind() {
            Some(LocationKind::File { file, line: line @ 1.., .. }) if file == source.name() => {
                Some(i64::from(*line))
            }
            _ => None,
        };
        let fits = |it: &Expectation| {
            it.kind == "error" && it.line == line && it.message.is_match(&error.message)
        };
        match expected.iter().position(fits) {
            Some(index) => drop(expected.remove(index)),
            None => differences.push(source.quote(error).about("unexpected error:")),
        }
    }
    let missing = |it: Expectation| {
        error!("expected {} \"{}\" was not produced", it.kind, it.text).at(&it.comment)
    };
    differences.extend(expected.into_iter().map(missing));
    differences
}

fn expectations(source: &Source) -> Result<Vec<Expectation>> {
    let comment_in = |text| {
        Some(text)
            .filter(|text: &&str| text.contains("expected-"))
            .and_then(|text| COMMENT.captures(text))
    };
    let lines: Vec<_> = source.lines().map(|(number, text)| (number, comment_in(text))).collect();
    let is_plain = |(_, comment): &&(u32, Option<_>)| comment.is_none();
    let mut all = Vec::new();
    for (index, (number, comment)) in lines.iter().enumerate() {
        let Some(parts) = comment else { continue };
        let column = parts.get(0).map_or(0, |whole| whole.start()) as u32 + 1;
        let comment = Location::text(source.name(), *number, column);
        let number_of = |line: Option<&(u32, _)>| line.map_or(0, |line| i64::from(line.0));
        let line = match parts.get(3).map(|place| place.as_str()) {
            None => Some(i64::from(*number)),
            Some("unknown") => None,
            Some("above") => Some(number_of(lines[..index].iter().rfind(is_plain))),
            Some("below") => Some(number_of(lines[index..].iter().find(is_plain))),
            Some(offset) => {
                Some(offset.parse().unwrap_or(i64::MIN).saturating_add(i64::from(*number)))
            }
        };
        let text = parts[4].to_owned();
        let pattern =
            if parts.get(2).is_some() { with_patterns(&text) } else { regex_lite::escape(&text) };
        let message = Regex::new(&pattern)
            .map_err(|fault| error!("this pattern is not valid: {fault}").at(&comment))?;
        all.push(Expectation { comment, kind: parts[1].to_owned(), text, message, line });
    }
    Ok(all)
}

/// A pattern in which only the parts of `text` between `{{` and `}}` are special.
fn with_patterns(mut text: &str) -> String {
    let mut pattern = String::new();
    while let Some((plain, rest)) = text.split_once("{{")
        && let Some((special, rest)) = rest.split_once("}}")
    {
        pattern += &format!("{}(?:{special})", regex_lite::escape(plain));
        text = rest;
    }
    pattern + &regex_lite::escape(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differences(text: &str, line: u32) -> usize {
        let error = error!("needs (2) operands").at(&Location::text("in.mlir", line, 1));
        compare(&Source::new("in.mlir", text), Some(error)).len()
    }

    #[test]
    fn an_error_must_have_the_expected_line_and_words() {
        assert_eq!(differences("op // expected-error {{(2) op}}\r\n", 1), 0);
        assert_eq!(differences("// expected-error@+2 {{needs}}\n\nop", 3), 0);
        assert_eq!(differences("// expected-error @below {{needs}}\nop", 2), 0);
        assert_eq!(differences("op\n// expected-error-re @above {{needs ({{[0-9]+}}) op}}", 1), 0);
        assert_eq!(differences("// expected-error@+1 {{needs}}\n\nop", 3), 2);
        assert_eq!(differences("op // expected-error {{n.eds}}", 1), 2);
        assert_eq!(differences("op", 1), 1);
    }
}

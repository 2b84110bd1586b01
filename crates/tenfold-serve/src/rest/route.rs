//! The paths under `/v1/models`.

use axum::http::Method as Verb;
use percent_encoding::percent_decode_str;

use crate::api::examples::Method;
use crate::proto::{Int64Value, ModelSpec};

#[derive(Clone, Copy)]
pub enum Action {
    Status,
    Metadata,
    Predict,
    Examples(Method),
}

impl Action {
    /// In metrics and logs.
    pub fn name(self) -> &'static str {
        match self {
            Action::Status => "GetModelStatus",
            Action::Metadata => "GetModelMetadata",
            Action::Predict => "predict",
            Action::Examples(Method::Classify) => "classify",
            Action::Examples(Method::Regress) => "regress",
        }
    }
}

/// Reads `/v1/models/NAME[/versions/N|/labels/LABEL][/metadata|:METHOD]`, whose fixed words may be
/// in any case.
pub fn parse(verb: &Verb, path: &str) -> Option<(ModelSpec, Action)> {
    let is = |step: &str, word: &str| step.eq_ignore_ascii_case(word);
    let (path, method) = path.split_once(':').map_or((path, None), |(path, end)| (path, Some(end)));
    let steps: Vec<&str> = path.split('/').collect();
    let ["", v1, models, ref rest @ ..] = steps[..] else { return None };
    let (name, rest) = rest.split_first().unwrap_or((&"", &[]));
    let text = |step| Some(percent_decode_str(step).decode_utf8().ok()?.into_owned());
    let mut spec = ModelSpec { name: text(name)?, ..ModelSpec::default() };
    let rest = match rest {
        [word, number, rest @ ..] if is(word, "versions") => {
            let value = number.parse().ok().filter(|_| !number.starts_with(['-', '+']))?;
            spec.version = Some(Int64Value { value });
            rest
        }
        [word, label, rest @ ..] if is(word, "labels") && !label.is_empty() => {
            spec.version_label = text(label)?;
            rest
        }
        _ => rest,
    };
    let action = match (verb, method, rest) {
        (&Verb::GET, None, []) => Action::Status,
        (&Verb::GET, None, [word]) if is(word, "metadata") => Action::Metadata,
        (&Verb::POST, Some(word), []) if is(word, "predict") => Action::Predict,
        (&Verb::POST, Some(word), []) if is(word, "classify") => Action::Examples(Method::Classify),
        (&Verb::POST, Some(word), []) if is(word, "regress") => Action::Examples(Method::Regress),
        _ => return None,
    };
    (is(v1, "v1") && is(models, "models")).then_some((spec, action))
}

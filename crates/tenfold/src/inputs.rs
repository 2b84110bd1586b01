//! Matches what a caller gives with the inputs of a signature.

use tenfold_ir::{DType, Error, Result, Shape, Tensor, ensure, error};
use tenfold_tf::formats::suggest;

use crate::TensorSpec;
use crate::composite::Layout;

/// The position of the input `name`. A tensor's name may have or lack its `:0`, and a component
/// that TensorFlow 2 has numbered may go by its key.
pub(crate) fn position(specs: &[TensorSpec], name: &str) -> Result<usize> {
    fn node(name: &str) -> &str {
        name.strip_suffix(":0").unwrap_or(name)
    }
    let exact = specs.iter().position(|spec| spec.answers_to(name)).or_else(|| {
        let (name, key) = name.rsplit_once('/')?;
        Layout::find(specs, name)?.component(key)
    });
    exact.or_else(|| specs.iter().position(|spec| node(&spec.name) == node(name))).ok_or_else(
        || {
            let error = with_expected(error!("there is no input named '{name}'"), specs);
            suggest(error, name, specs.iter().map(TensorSpec::name))
        },
    )
}

/// The tensors in the order of `specs`, each checked against its own.
pub(crate) fn arrange(
    specs: &[TensorSpec],
    given: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<crate::Tensor>)>,
) -> Result<Vec<Tensor>> {
    let mut slots: Vec<Option<Tensor>> = vec![None; specs.len()];
    for (name, tensor) in given {
        let (index, tensor) = (position(specs, name.as_ref())?, &tensor.as_ref().0);
        check(&specs[index], tensor.dtype(), tensor.shape())?;
        let earlier = slots[index].replace(tensor.clone());
        ensure!(earlier.is_none(), "the input '{}' is given twice", specs[index].name);
    }
    let is_missing =
        |(slot, spec): &(&Option<Tensor>, &TensorSpec)| slot.is_none() && !spec.is_optional();
    let missing: Vec<String> = slots
        .iter()
        .zip(specs)
        .filter(is_missing)
        .map(|(_, spec)| format!("'{}'", spec.name))
        .collect();
    match &missing[..] {
        [] => {}
        [one] => return Err(with_expected(error!("the input {one} is missing"), specs)),
        _ => {
            return Err(with_expected(
                error!("the inputs {} are missing", missing.join(", ")),
                specs,
            ));
        }
    }
    Ok(slots
        .into_iter()
        .zip(specs)
        .filter_map(|(slot, spec)| slot.or_else(|| spec.default.clone()))
        .collect())
}

/// Checks that a tensor of this type and shape can be the input `spec`.
pub(crate) fn check(spec: &TensorSpec, dtype: DType, dims: &[usize]) -> Result<()> {
    let expected = spec.ty.shape().dims();
    let wrong_axis = expected.and_then(|expected| {
        expected.iter().zip(dims).position(|(expected, &size)| !expected.is_compatible(size))
    });
    let difference = match (expected.map(<[_]>::len), wrong_axis) {
        _ if spec.ty.storage() != Some(dtype) => "element type".into(),
        (Some(rank), _) if rank != dims.len() => "rank".into(),
        (_, Some(axis)) if !spec.is_resizable => format!("size on axis {axis}"),
        _ => return Ok(()),
    };
    let shape = Shape::from(dims);
    let error = error!(
        "the input '{}' has the wrong {difference}: expected {spec}, but found {dtype} {shape}",
        spec.name
    );
    let batched: Shape = [1].iter().chain(dims).copied().collect();
    if difference == "rank" && spec.ty.shape().is_compatible(&batched) {
        return Err(error.help(format!("for a batch of one, give it the shape {batched}")));
    }
    Err(error)
}

fn with_expected(error: Error, specs: &[TensorSpec]) -> Error {
    match specs {
        [] => error.note("the signature takes no inputs"),
        _ => specs
            .iter()
            .fold(error, |error, spec| error.note(format!("expected '{}': {spec}", spec.name))),
    }
}

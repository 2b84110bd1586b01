//! Matches what a caller gives with the inputs of a signature.

use smallvec::SmallVec;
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
    let mut slots = SmallVec::<[Option<Tensor>; 4]>::new();
    specs.iter().for_each(|_| slots.push(None));
    for (name, tensor) in given {
        let (index, tensor) = (position(specs, name.as_ref())?, &tensor.as_ref().0);
        check(&specs[index], tensor.dtype(), tensor.shape())?;
        let earlier = slots[index].replace(tensor.clone());
        ensure!(earlier.is_none(), "the input '{}' is given twice", specs[index].name);
    }
    for (slot, spec) in slots.iter_mut().zip(specs).filter(|(slot, _)| slot.is_none()) {
        *slot = spec.default.clone();
    }
    if slots.iter().any(Option::is_none) {
        return Err(with_expected(missing(specs, &slots), specs));
    }
    let mut tensors = Vec::with_capacity(specs.len());
    slots.iter_mut().filter_map(Option::take).for_each(|tensor| tensors.push(tensor));
    Ok(tensors)
}

fn missing(specs: &[TensorSpec], slots: &[Option<Tensor>]) -> Error {
    let absent = specs.iter().zip(slots).filter(|(_, slot)| slot.is_none());
    match &Vec::from_iter(absent.map(|(spec, _)| format!("'{}'", spec.name)))[..] {
        [one] => error!("the input {one} is missing"),
        names => error!("the inputs {} are missing", names.join(", ")),
    }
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

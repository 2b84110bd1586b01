//! Calibration data: checks it, and cuts arrays of many examples into calls.

use std::fmt;
use std::sync::Arc;

use tenfold_ir::{Context, DType, Location, Module, Result, Shape, Tensor, ensure, error};
use tenfold_lite::quantize::Sample;
use tenfold_tf::host::rows::rows;

use crate::{Signature, TensorSpec, inputs};

type Reader = dyn Fn(&Signature, &mut Calls, &str) -> Result<()> + Send + Sync;
type Named = Vec<(String, Tensor)>;

/// Typical inputs of a model, from which [quantization](crate::Quantization) learns its ranges.
#[derive(Clone)]
#[must_use]
pub struct Calibration {
    pub(super) signature: Option<String>,
    name: String,
    read: Arc<Reader>,
}

impl Calibration {
    /// An array of examples for each input. It has them along the input's first axis, or along one
    /// more axis before that. An array that fills a single call serves all calls.
    pub fn examples(
        arrays: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<crate::Tensor>)>,
    ) -> Calibration {
        let arrays = named(arrays);
        Calibration::read_by(move |_, calls, name| calls.add_arrays(&arrays, name))
    }

    /// The inputs of each call, as [`Signature::run`] takes them. Their sizes may differ.
    pub fn calls<Inputs: IntoIterator<Item = (impl AsRef<str>, impl AsRef<crate::Tensor>)>>(
        calls: impl IntoIterator<Item = Inputs>,
    ) -> Calibration {
        let all: Vec<Named> = calls.into_iter().map(named).collect();
        Calibration::read_by(move |_, calls, name| {
            let mut numbered = all.iter().zip(1..);
            numbered
                .try_for_each(|(it, at)| calls.add_call(it.clone(), format!("{name}, call {at}")))
        })
    }

    /// The signature that the data is for. By default it is for each.
    pub fn signature(self, name: impl Into<String>) -> Calibration {
        Calibration { signature: Some(name.into()), ..self }
    }

    /// What errors call the data, such as the name of its file.
    pub fn named(self, name: impl Into<String>) -> Calibration {
        Calibration { name: name.into(), ..self }
    }

    /// Data that is read for a signature. `read` also gets its name.
    pub(crate) fn read_by(
        read: impl Fn(&Signature, &mut Calls, &str) -> Result<()> + Send + Sync + 'static,
    ) -> Calibration {
        Calibration { signature: None, name: "<calibration>".into(), read: Arc::new(read) }
    }

    pub(super) fn add_to(&self, calls: &mut Calls, signature: &Signature) -> Result<()> {
        if self.signature.as_ref().is_some_and(|name| name != signature.name()) {
            return Ok(());
        }
        let before = calls.samples.len();
        (self.read)(signature, calls, &self.name)?;
        let none = || error!("the calibration data has no rows").at(&Location::file(&*self.name));
        (calls.samples.len() > before).then_some(()).ok_or_else(none)
    }
}

impl fmt::Debug for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calibration")
            .field("signature", &self.signature)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

fn named(all: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<crate::Tensor>)>) -> Named {
    all.into_iter().map(|(name, it)| (name.as_ref().into(), it.as_ref().0.clone())).collect()
}

/// Checked calls of one signature.
pub struct Calls {
    signature: String,
    specs: Vec<TensorSpec>,
    /// Their inputs are in the order of `specs`.
    samples: Vec<Sample>,
}

impl Calls {
    pub(super) fn new(signature: &Signature) -> Calls {
        let exact = |spec: &TensorSpec| TensorSpec { is_resizable: false, ..spec.clone() };
        let specs = signature.inputs().iter().map(exact).collect();
        Calls { signature: signature.name().into(), specs, samples: Vec::new() }
    }

    pub(super) fn signature(&self) -> &str {
        &self.signature
    }

    pub(super) fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Adds one call. `place` says where it comes from.
    pub fn add_call(&mut self, given: Named, place: String) -> Result<()> {
        let given = given.into_iter().map(|(name, tensor)| (name, crate::Tensor(tensor)));
        let inputs = inputs::arrange(&self.specs, given).and_then(|inputs| {
            self.specs.iter().zip(&inputs).try_for_each(|(spec, it)| expect_finite(spec, it))?;
            Ok(inputs)
        });
        let inputs = inputs.at(&Location::file(place.as_str()))?;
        self.samples.push(Sample { inputs, place });
        Ok(())
    }

    /// Adds [examples](Calibration::examples).
    pub fn add_arrays(&mut self, arrays: &[(String, Tensor)], file: &str) -> Result<()> {
        let parts = arrays.iter().map(|(name, array)| {
            // NumPy gives this name to an array that is saved without one.
            let is_unnamed = matches!(name.as_str(), "" | "arr_0") && self.specs.len() == 1;
            let spec =
                &self.specs[if is_unnamed { 0 } else { inputs::position(&self.specs, name)? }];
            Ok((spec.name().to_string(), self.calls(spec, &converted(spec, array)?)?))
        });
        let location = Location::file(file);
        let parts: Vec<(String, Vec<Tensor>)> = parts.collect::<Result<_>>().at(&location)?;
        let longest = parts.iter().max_by_key(|(_, calls)| calls.len());
        let (first, count) = longest.map_or(("", 1), |(name, calls)| (name, calls.len()));
        if let Some((name, calls)) = parts.iter().find(|it| it.1.len() != count && it.1.len() != 1)
        {
            let own = calls.len();
            return Err(error!("'{first}' has data for {count} calls, but '{name}' for {own}")
                .at(&location));
        }
        for call in 0..count {
            let own = |(name, calls): &(String, Vec<Tensor>)| {
                (name.clone(), calls[call % calls.len()].clone())
            };
            self.add_call(parts.iter().map(own).collect(), format!("{file}, call {}", call + 1))?;
        }
        Ok(())
    }

    /// The part of `array` that each call gets.
    fn calls(&self, spec: &TensorSpec, array: &Tensor) -> Result<Vec<Tensor>> {
        let (name, declared, dims) = (spec.name(), spec.ty.shape(), array.shape());
        let Some((&count, inner)) = dims.split_first() else { return Ok(vec![array.clone()]) };
        ensure!(count > 0, "the array for '{name}' has no examples");
        if declared.rank() == Some(inner.len()) && declared.is_compatible(&inner.into()) {
            return (0..count).map(|at| Ok(rows(array, at..at + 1)?.reshape(inner)?)).collect();
        }
        // The elements of a lone vector are more likely a signal than examples.
        let is_signal =
            self.specs.iter().all(|spec| spec.ty.shape().rank().is_some_and(|it| it <= 1));
        let size = declared.dim(0).get().unwrap_or(if is_signal { count } else { 1 });
        let call: Shape = [size].iter().chain(inner).copied().collect();
        ensure!(
            declared.is_compatible(&call) && (1..=count).contains(&size),
            "the array for '{name}' has the wrong shape: expected examples of {spec} along its first \
             axis, but found {}",
            Shape::from(dims)
        );
        // The last call overlaps the one before, if too few examples are left for it.
        let starts = (0..count).step_by(size).map(|start| start.min(count - size));
        starts.map(|start| rows(array, start..start + size)).collect()
    }

    /// The samples, with their inputs in the order of the function's arguments.
    pub(super) fn by_argument(
        &self,
        module: &Module,
        entry: &tenfold_lite::Entry,
    ) -> Result<Vec<Sample>> {
        let arguments = entry.function.body(module).map(|body| module.arguments(body));
        let place = |argument| {
            let name =
                entry.inputs.iter().find(|input| input.1 == argument).map(|it| it.0.as_str());
            inputs::position(&self.specs, name.unwrap_or_default())
        };
        let places: Vec<usize> =
            arguments.unwrap_or_default().iter().copied().map(place).collect::<Result<_>>()?;
        let arranged = |sample: &Sample| Sample {
            inputs: places.iter().map(|&at| sample.inputs[at].clone()).collect(),
            place: sample.place.clone(),
        };
        Ok(self.samples.iter().map(arranged).collect())
    }
}

/// Floats and integers may have another width, but cannot stand for each other: integer pixels in
/// place of floats have most often missed their normalisation.
fn converted(spec: &TensorSpec, array: &Tensor) -> Result<Tensor> {
    let (from, to) = (array.dtype(), spec.ty.storage().unwrap_or(array.dtype()));
    if from == to {
        return Ok(array.clone());
    }
    let fits = |(low, high)| array.scalars().all(|x| (low..=high).contains(&x.to_i128()));
    let is_alike = from.is_float() && to.is_float()
        || from.is_integer() && to.is_integer() && to.integer_range().is_some_and(fits);
    let name = spec.name();
    ensure!(
        is_alike,
        "the input '{name}' has the wrong element type: expected {to}, but found {from}"
    );
    Ok(array.cast(to)?)
}

fn expect_finite(spec: &TensorSpec, input: &Tensor) -> Result<()> {
    if !input.dtype().is_float() {
        return Ok(());
    }
    let input = input.cast(DType::F32)?;
    let values = input.words::<f32>();
    values.iter().position(|x| !x.is_finite()).map_or(Ok(()), |at| {
        let (name, value) = (spec.name(), values[at]);
        Err(error!(
            "the input '{name}' has {value} at element {at}, but calibration needs finite numbers"
        ))
    })
}

//! One function of a model, and the path of a call from Python.

use std::time::Duration;

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyTuple};
use smallvec::SmallVec;
use tenfold::internal::{self, public, type_of};
use tenfold::{Cancellation, Outputs, TensorSpec};
use tenfold_ir::Type;

use crate::arrays::{self, Loans};
use crate::detached::{self, ON_SIGNAL};
use crate::errors::wrong_input;
use crate::model::{Model, dictionary, expected, text};

/// A function that a model offers. Calling it with arrays gives a dict of arrays.
#[pyclass(frozen, module = "tenfold")]
pub struct Signature {
    pub model: Py<Model>,
    pub index: usize,
}

impl Signature {
    pub fn inner(&self) -> &tenfold::Signature {
        &self.model.get().inner.signatures()[self.index]
    }
}

#[pymethods]
impl Signature {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        Call::new(self.model.get(), self.index).with_arguments(args, kwargs)
    }

    /// Calls the signature, and raises `DeadlineError` if that takes over `timeout` seconds.
    #[pyo3(signature = (inputs, *, timeout = None))]
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        timeout: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, mut limit) = (inputs.py(), ON_SIGNAL.clone());
        if let Some(timeout) = timeout {
            let seconds: f64 =
                timeout.extract().map_err(|_| expected(timeout, "timeout", "a number"))?;
            if seconds.is_nan() || seconds < 0.0 {
                return Err(wrong_input(
                    py,
                    format!("timeout must be 0 or more, but is {seconds}"),
                ));
            }
            limit =
                limit.with_timeout(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        }
        let mut call = Call::new(self.model.get(), self.index);
        call.add_all(&dictionary(inputs, "inputs")?)?;
        call.finish(py, &limit)
    }

    /// Reads the graph now, and so raises if it is malformed or has unsupported ops.
    fn prepare(&self, py: Python<'_>) -> PyResult<()> {
        detached::run(py, || self.inner().prepare())
    }

    /// The name, such as `serving_default`.
    #[getter]
    fn name(&self) -> &str {
        self.inner().name()
    }

    /// What the signature takes, by name.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        describe(py, self.inner().inputs())
    }

    /// What the signature gives, by name.
    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        describe(py, self.inner().outputs())
    }

    /// The outputs' shapes for inputs of these, if they are known without a call.
    fn _output_shapes(&self, py: Python<'_>, shapes: Vec<Vec<usize>>) -> Option<Vec<Vec<usize>>> {
        let signature = self.inner();
        detached::between_forks(py, || {
            let (module, main) = internal::specialized(signature, &shapes).ok()?;
            let results = main.result_types(&module);
            let dims = |ty: &Type| Some(ty.static_dims().ok()?.to_vec());
            results.iter().take(signature.outputs().len()).map(dims).collect()
        })
    }

    fn __repr__(&self) -> String {
        let list = |specs: &[TensorSpec]| {
            Vec::from_iter(specs.iter().map(|spec| format!("{}: {spec}", spec.name()))).join(", ")
        };
        let (inputs, outputs) = (list(self.inner().inputs()), list(self.inner().outputs()));
        format!("<tenfold.Signature {}({inputs}) -> ({outputs})>", self.name())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (&str,))> {
        Ok((self.model.bind(py).getattr("signature")?, (self.name(),)))
    }
}

fn describe<'py>(py: Python<'py>, specs: &[TensorSpec]) -> PyResult<Bound<'py, PyDict>> {
    let (class, all) = (py.import("tenfold._model")?.getattr("TensorSpec")?, PyDict::new(py));
    for spec in specs {
        let dtype = type_of(spec).storage().map(|dtype| arrays::numpy_type(py, dtype));
        let shape = spec.shape().map(|sizes| PyTuple::new(py, sizes)).transpose()?;
        let fields = (dtype.transpose()?, shape, spec.quantization(), spec.is_optional());
        all.set_item(spec.name(), class.call1(fields)?)?;
    }
    Ok(all)
}

/// The inputs of a call, as they are gathered. Up to four need no list on the heap.
pub struct Call<'m> {
    model: &'m Model,
    index: usize,
    // Fields are dropped in this order, which the loans rely on.
    inputs: SmallVec<[(&'m str, tenfold::Tensor); 4]>,
    loans: Loans,
}

impl<'m> Call<'m> {
    pub fn new(model: &'m Model, index: usize) -> Call<'m> {
        Call { model, index, inputs: SmallVec::new(), loans: Loans::new() }
    }

    fn signature(&self) -> &'m tenfold::Signature {
        &self.model.inner.signatures()[self.index]
    }

    pub fn with_arguments<'py>(
        mut self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let is_mapping = |value: &Bound<'_, PyAny>| {
            !value.is_instance_of::<PyUntypedArray>() && value.is_instance_of::<PyMapping>()
        };
        match args.iter_borrowed().next() {
            Some(only) if args.len() == 1 && is_mapping(&only) => {
                self.add_all(&dictionary(&only, "inputs")?)?
            }
            Some(_) => self.add_in_order(args)?,
            None => {}
        }
        kwargs.into_iter().try_for_each(|kwargs| self.add_all(kwargs))?;
        self.finish(args.py(), &ON_SIGNAL)
    }

    fn add_in_order(&mut self, args: &Bound<'_, PyTuple>) -> PyResult<()> {
        let (signature, count) = (self.signature(), args.len());
        let is_open = |spec: &&TensorSpec| self.model.is_positional || !spec.is_optional();
        let specs: SmallVec<[_; 4]> = signature.inputs().iter().filter(is_open).collect();
        let is_ambiguous = specs.len() > 1 && !self.model.is_positional;
        if is_ambiguous || count > specs.len() {
            // A signature that could not be read has no inputs, and a better error.
            detached::run(args.py(), || signature.prepare())?;
            let names = Vec::from_iter(signature.inputs().iter().map(TensorSpec::name));
            let fault = match is_ambiguous {
                true => "several inputs must be given by name".into(),
                false => format!("got {count} inputs by position, which is too many"),
            };
            let message = format!("{fault}; {} takes {names:?}", signature.name());
            return Err(wrong_input(args.py(), message));
        }
        specs.into_iter().zip(args.iter_borrowed()).try_for_each(|(spec, arg)| self.add(spec, &arg))
    }

    fn add_all(&mut self, values: &Bound<'_, PyDict>) -> PyResult<()> {
        let (py, signature) = (values.py(), self.signature());
        values.iter().try_for_each(|(name, value)| {
            match signature.input(text(&name, "an input's name")?) {
                Ok(spec) => self.add(spec, &value),
                Err(unknown) => detached::run(py, || signature.prepare().and(Err(unknown))),
            }
        })
    }

    pub fn add(&mut self, spec: &'m TensorSpec, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let name = spec.name();
        let dtype = type_of(spec).storage().ok_or_else(|| {
            wrong_input(value.py(), format!("the input '{name}' is a {spec}, which no array holds"))
        })?;
        let tensor = arrays::to_tensor(value, dtype, ("input", name), &mut self.loans)?;
        self.inputs.push((name, public(tensor)));
        Ok(())
    }

    pub fn run(&self, py: Python<'_>, limit: &Cancellation) -> PyResult<Outputs> {
        let (signature, inputs) = (self.signature(), &self.inputs);
        let given = inputs.iter().map(|(name, tensor)| (name, tensor));
        detached::run(py, || signature.run_with(given, limit))
    }

    fn finish<'py>(&self, py: Python<'py>, limit: &Cancellation) -> PyResult<Bound<'py, PyDict>> {
        let (outputs, named) = (self.run(py, limit)?, PyDict::new(py));
        for (key, tensor) in self.model.keys[self.index].iter().zip(internal::tensors(outputs)) {
            named.set_item(key, arrays::to_array(py, tensor)?)?;
        }
        Ok(named)
    }
}

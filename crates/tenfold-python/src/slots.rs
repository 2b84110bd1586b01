//! What LiteRT's interpreter holds between `set_tensor`, `invoke` and `get_tensor`.

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use tenfold::{ErrorKind, internal};
use tenfold_tensor::Tensor;

use crate::arrays;
use crate::detached::ON_SIGNAL;
use crate::errors::exception;
use crate::signature::{Call, Signature};

/// The inputs and results of one subgraph, by their tensors' indices.
#[pyclass(module = "tenfold._native")]
pub struct Slots {
    signature: Py<Signature>,
    /// In the order of the signature's, once they are allocated.
    inputs: Option<Vec<(usize, Py<PyUntypedArray>)>>,
    outputs: Vec<usize>,
    /// In the order of `outputs`; none until a call has succeeded.
    results: Vec<Tensor>,
}

#[pymethods]
impl Slots {
    /// The signature's outputs are named by their indices.
    #[new]
    fn new(signature: Py<Signature>) -> PyResult<Slots> {
        let outputs = signature.get().inner().outputs().iter().map(|spec| spec.name().parse());
        let outputs = outputs.collect::<Result<_, _>>()?;
        Ok(Slots { signature, inputs: None, outputs, results: Vec::new() })
    }

    /// Takes the arrays that calls will read, and forgets the results.
    fn allocate(&mut self, inputs: Vec<(usize, Py<PyUntypedArray>)>) {
        self.inputs = Some(inputs);
        self.results.clear();
    }

    fn release(&mut self) {
        self.inputs = None;
    }

    /// Copies `value` into an input if that needs no conversion, and tells whether it did.
    fn fill(&self, index: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> bool {
        let fill = || {
            let index: usize = index.extract().ok()?;
            let (_, target) = self.inputs.as_ref()?.iter().find(|(own, _)| *own == index)?;
            Some(arrays::copy_if_alike(value.cast().ok()?, target.bind(value.py())))
        };
        fill().unwrap_or(false)
    }

    fn invoke(&mut self, py: Python<'_>) -> PyResult<()> {
        let Some(inputs) = &self.inputs else {
            let message = "cannot invoke the model before allocate_tensors()";
            return Err(exception(py, Some(ErrorKind::Run), message));
        };
        // The call can then use their memory again.
        self.results.clear();
        let signature = self.signature.get();
        let mut call = Call::new(signature.model.get(), signature.index);
        for (spec, (_, array)) in signature.inner().inputs().iter().zip(inputs) {
            call.add(spec, array.bind(py))?;
        }
        self.results.extend(internal::tensors(call.run(py, &ON_SIGNAL)?));
        Ok(())
    }

    /// A copy of what the last call gave for a tensor.
    fn result<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let found = index.extract().ok().and_then(|index| self.find(index));
        found.map(|tensor| arrays::to_array(index.py(), tensor.clone())).transpose()
    }

    fn result_shape(&self, index: usize) -> Option<&[usize]> {
        self.find(index).map(Tensor::shape)
    }
}

impl Slots {
    fn find(&self, index: usize) -> Option<&Tensor> {
        self.results.get(self.outputs.iter().position(|&own| own == index)?)
    }
}

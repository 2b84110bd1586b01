//! A `.tflite` file by its subgraphs and numbered tensors, as LiteRT's interpreter shows one.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyDict, PyList};
use tenfold::{Options, internal};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Attribute, Attributes, Block, Module, Name, Result, Value, error};
use tenfold_lite::{Port, Signature, tensor_index};
use tenfold_tensor::Buffer;

use crate::errors::Raise;
use crate::model::Model;
use crate::{arrays, detached};

#[derive(FromPyObject)]
enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

#[pyclass(frozen, module = "tenfold._native")]
pub struct LiteFile {
    bytes: Buffer,
    module: Module,
}

#[pymethods]
impl LiteFile {
    #[new]
    fn new(py: Python<'_>, source: Source) -> PyResult<LiteFile> {
        detached::run(py, || -> Result<LiteFile> {
            let (name, bytes) = match source {
                Source::Bytes(bytes) => ("model_content".into(), Buffer::new(bytes)),
                Source::Path(path) => {
                    let name = Name::from(path.to_string_lossy());
                    let bytes = Buffer::map(&path);
                    let bytes = bytes.map_err(|cause| error!("cannot read {name}: {cause}"))?;
                    (name, bytes)
                }
            };
            Ok(LiteFile { module: tenfold_lite::read(name, &bytes)?, bytes })
        })
    }

    /// The file's tables as dicts and lists, without its buffers.
    fn tables<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let mut root = tenfold_lite::tables(&self.bytes).raise(py)?;
        root.remove("buffers");
        table(py, &root)
    }

    /// The elements of a tensor, if it is a dense constant.
    fn constant<'py>(
        &self,
        py: Python<'py>,
        subgraph: usize,
        index: usize,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let module = &self.module;
        let (_, body) = find(module, subgraph).raise(py)?;
        let mut values = module.ops(body).flat_map(|op| module.results(op));
        let value = values.find(|&&value| tensor_index(module, value) == Some(index));
        let elements = value.and_then(|&value| module.constant(value));
        elements.map(|elements| arrays::to_array(py, elements.tensor().raise(py)?)).transpose()
    }

    /// A model with a signature for each of `subgraphs`. Signatures and their outputs are named
    /// by their indices. With `keeps_all`, every tensor that an op computes is an output.
    fn load(
        &self,
        py: Python<'_>,
        subgraphs: Vec<usize>,
        threads: usize,
        keeps_all: bool,
    ) -> PyResult<Model> {
        let model = detached::run(py, || {
            let mut module = self.module.clone();
            Signature::remove_all(&mut module);
            subgraphs.iter().try_for_each(|&index| publish(&mut module, index, keeps_all))?;
            internal::load_lite(module, &Options::new().threads(threads))
        })?;
        Ok(Model::of(py, model, true))
    }
}

fn find(module: &Module, subgraph: usize) -> Result<(Function, Block)> {
    let function = func::all(module).nth(subgraph);
    let found = function.and_then(|function| Some((function, function.body(module)?)));
    found.ok_or_else(|| error!("there is no subgraph {subgraph}"))
}

fn publish(module: &mut Module, subgraph: usize, keeps_all: bool) -> Result<()> {
    let (function, body) = find(module, subgraph)?;
    if let Some(end) = module.last_op(body).filter(|_| keeps_all) {
        let computing = module.ops(body).filter(|&op| !module.operands(op).is_empty());
        let results = computing.flat_map(|op| module.results(op));
        let inner = results.filter(|&&value| module.ty(value).storage().is_some());
        let all: Vec<Value> = module.returned(body).iter().chain(inner).copied().collect();
        module.set_operands(end, &all);
        function.update_type(module);
    }
    let names = |values: &[Value]| {
        let name = |&value: &Value| tensor_index(module, value).unwrap_or_default().to_string();
        Vec::from_iter(values.iter().map(name))
    };
    let mut outputs = Port::in_order(names(module.returned(body)));
    outputs.sort_by(|a, b| a.name.cmp(&b.name));
    outputs.dedup_by(|a, b| a.name == b.name);
    let signature = Signature {
        key: subgraph.to_string().into(),
        function: function.name(module).into(),
        inputs: Port::in_order(names(module.arguments(body))),
        outputs,
    };
    signature.add_to(module);
    Ok(())
}

fn table<'py>(py: Python<'py>, fields: &Attributes) -> PyResult<Bound<'py, PyAny>> {
    let all = PyDict::new(py);
    for (name, field) in fields.iter().filter(|(name, _)| *name != "operators") {
        all.set_item(name.as_str(), value(py, field)?)?;
    }
    Ok(all.into_any())
}

/// The schema bounds the depth.
fn value<'py>(py: Python<'py>, field: &Attribute) -> PyResult<Bound<'py, PyAny>> {
    match field {
        Attribute::Int(number, _) => number.into_bound_py_any(py),
        Attribute::Bool(flag) => flag.into_bound_py_any(py),
        Attribute::String(bytes) => String::from_utf8_lossy(bytes).into_bound_py_any(py),
        Attribute::DenseArray(tensor) => arrays::to_array(py, (**tensor).clone()),
        Attribute::Type(ty) => {
            let dtype = ty.dtype().map(|dtype| arrays::numpy_type(py, dtype));
            dtype.transpose()?.into_bound_py_any(py)
        }
        Attribute::Dict(fields) => table(py, fields),
        Attribute::Array(items) => {
            let items: Vec<_> =
                items.iter().map(|item| value(py, item)).collect::<PyResult<_>>()?;
            Ok(PyList::new(py, items)?.into_any())
        }
        _ => Ok(py.None().into_bound(py)),
    }
}

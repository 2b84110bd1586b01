//! `tenfold._native`, the compiled part of the Python package in `python/tenfold`.
//!
//! | part | where |
//! |---|---|
//! | loading and calling | `model`, `choices`, `signature` |
//! | between arrays and tensors, without copies | `arrays`, `loan` |
//! | releasing the GIL, Ctrl-C and `fork` | `detached` |
//! | what `tenfold.lite` stands on | `lite`, `slots` |
//! | the command, and the functions that share its code | `commands` |

mod arrays;
mod choices;
mod commands;
mod detached;
mod errors;
mod lite;
mod loan;
mod model;
mod records;
mod signature;
mod slots;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<lite::LiteFile>()?;
    module.add_class::<model::MappedFile>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<signature::Signature>()?;
    module.add_class::<slots::Slots>()?;
    module.add_function(wrap_pyfunction!(commands::main, module)?)?;
    module.add_function(wrap_pyfunction!(commands::command, module)?)?;
    module.add_function(wrap_pyfunction!(records::records, module)?)?;
    module.add_function(wrap_pyfunction!(detached::before_fork, module)?)?;
    module.add_function(wrap_pyfunction!(detached::after_fork, module)?)
}

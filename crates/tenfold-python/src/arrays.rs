//! Between NumPy's arrays and tensors. Whatever needs converting goes to `tenfold._arrays`.

#![allow(unsafe_code)]

use std::ptr::null_mut;

use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, NpyTypes, get_type_object};
use numpy::{
    PY_ARRAY_API, PyArray1, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;
use smallvec::SmallVec;
use tenfold_tensor::{DType, Tensor};

use crate::errors::{Raise, wrong_input};
use crate::loan::Loan;

/// Copying this many bytes is quicker than making an object that owns them.
const MOST_COPIED: usize = 1024;

pub type Loans = SmallVec<[Loan; 4]>;

/// The type of the arrays that hold elements of some type: the same one, if NumPy has it.
struct Carrier {
    descriptor: Py<PyArrayDescr>,
    dtype: DType,
}

fn carrier(py: Python<'_>, dtype: DType) -> PyResult<&'static Carrier> {
    const COUNT: usize = DType::ALL.len();
    static CARRIERS: [PyOnceLock<Carrier>; COUNT] = [const { PyOnceLock::new() }; COUNT];
    CARRIERS[dtype as usize].get_or_try_init(py, || {
        let descriptor = helpers(py)?.call_method1("carrier", (dtype.to_string(),))?;
        let name = descriptor.getattr("name")?.to_string();
        let own = DType::ALL.iter().find(|own| own.to_string() == name);
        let descriptor = descriptor.cast_into::<PyArrayDescr>()?.unbind();
        Ok(Carrier { descriptor, dtype: *own.unwrap_or(&DType::String) })
    })
}

fn helpers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("tenfold._arrays")
}

/// The NumPy type that elements of `dtype` have in Python.
pub fn numpy_type(py: Python<'_>, dtype: DType) -> PyResult<&Bound<'_, PyArrayDescr>> {
    Ok(carrier(py, dtype)?.descriptor.bind(py))
}

/// `value` as a tensor of `dtype`, which may use the memory of an array that is added to `loans`.
/// Errors speak of "the `role` '`name`'".
pub fn to_tensor(
    value: &Bound<'_, PyAny>,
    dtype: DType,
    (role, name): (&str, &str),
    loans: &mut Loans,
) -> PyResult<Tensor> {
    let py = value.py();
    let subject = || format!("the {role} '{name}'");
    let refuse = |cause| wrong_input(py, format_args!("{} is refused: {cause}", subject()));
    if dtype == DType::String {
        let (shape, strings): (Vec<usize>, Vec<PyBackedBytes>) =
            helpers(py)?.call_method1("strings", (value, subject()))?.extract()?;
        let strings = strings.iter().map(|string| string.to_vec()).collect();
        return Tensor::from_strings(&shape, strings).map_err(refuse);
    }
    let carrier = carrier(py, dtype)?;
    let mut borrow = |value: &Bound<'_, PyAny>| {
        let array = value.cast::<PyUntypedArray>().ok()?;
        let is_same = array.dtype().is_equiv_to(carrier.descriptor.bind(py));
        let loan = is_same.then(|| Loan::of(array))??;
        let tensor = Tensor::from_buffer(carrier.dtype, array.shape(), loan.buffer());
        loans.push(loan);
        Some(tensor)
    };
    let is_carried_as_it_is = carrier.dtype == dtype;
    if let Some(tensor) = is_carried_as_it_is.then(|| borrow(value)).flatten() {
        return tensor.map_err(refuse);
    }
    let fitted = helpers(py)?.call_method1("numbers", (value, dtype.to_string(), subject()))?;
    let tensor = borrow(&fitted)
        .ok_or_else(|| wrong_input(py, format_args!("{} is not an array", subject())))?;
    tensor.and_then(|tensor| tensor.cast(dtype)).map_err(refuse)
}

/// Fills `target` from `source` if they are contiguous numbers of one type and shape.
pub fn copy_if_alike(
    source: &Bound<'_, PyUntypedArray>,
    target: &Bound<'_, PyUntypedArray>,
) -> bool {
    let dtype = target.dtype();
    let is_alike = source.dtype().is_equiv_to(&dtype)
        && !dtype.has_object()
        && source.shape() == target.shape()
        && source.is_c_contiguous()
        && target.is_c_contiguous();
    if is_alike {
        // SAFETY: both are live arrays of that many bytes, none of which is a reference. They may
        // overlap. Only arrays that the package has allocated are targets.
        unsafe {
            let [from, to] =
                [source, target].map(|it| (*_PyArray_GET_ITEM_DATA(it.as_array_ptr())).data);
            std::ptr::copy(from, to, target.len() * dtype.itemsize());
        }
    }
    is_alike
}

/// Keeps the memory of an array alive.
#[pyclass(frozen, module = "tenfold._native")]
struct Owner {
    _tensor: Tensor,
}

/// A writable array. It takes over the elements, unless something else shares them.
pub fn to_array(py: Python<'_>, mut tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    if let Ok(strings) = tensor.as_strings() {
        let objects = strings.iter().map(|string| PyBytes::new(py, string).into_any().unbind());
        return PyArray1::from_iter(py, objects).call_method1("reshape", (tensor.shape(),));
    }
    let carrier = carrier(py, tensor.dtype())?;
    if carrier.dtype != tensor.dtype() {
        tensor = tensor.cast(carrier.dtype).raise(py)?;
    }
    let is_large = tensor.bytes().len() > MOST_COPIED;
    let own = tensor.bytes_mut().filter(|_| is_large).map(<[u8]>::as_mut_ptr);
    // SAFETY: NumPy takes a reference to the descriptor and copies the sizes, which a tensor keeps
    // within `isize`. The descriptor's elements are as wide as the tensor's.
    let array = unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            get_type_object(py, NpyTypes::PyArray_Type),
            carrier.descriptor.bind(py).clone().into_dtype_ptr(),
            tensor.rank() as _,
            tensor.shape().as_ptr().cast_mut().cast(),
            null_mut(),
            own.unwrap_or(null_mut()).cast(),
            own.map_or(0, |_| NPY_ARRAY_WRITEABLE),
            null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, array)?
    };
    if own.is_some() {
        let owner = Bound::new(py, Owner { _tensor: tensor })?.into_ptr();
        // SAFETY: the array is new, and takes the reference. Nothing else sees the owner's bytes.
        if unsafe { PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner) } != 0 {
            return Err(PyErr::fetch(py));
        }
    } else {
        let bytes = tensor.bytes();
        // SAFETY: NumPy has just allocated that many bytes.
        unsafe {
            let target = (*_PyArray_GET_ITEM_DATA(array.as_ptr().cast())).data;
            std::ptr::copy_nonoverlapping(bytes.as_ptr(), target.cast(), bytes.len());
        }
    }
    Ok(array)
}

//! Elementwise loops. Numbers are widened, so that one formula serves a whole class of types,
//! and each result is rounded or wrapped once.

use std::ops::Range;

use tenfold_ir::{DType, Result, Scalar, Tensor};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{Class, Complex64};

/// How many elements are widened at a time.
const CHUNK: usize = 1024;

/// A type that holds every number of a class exactly.
pub(crate) trait Wide: Copy + Into<Scalar> {
    fn from_scalar(scalar: Scalar) -> Self;

    /// Appends elements of a common type, or gives `false`.
    fn load_common(_dtype: DType, _bytes: &[u8], _into: &mut Vec<Self>) -> bool {
        false
    }

    /// Stores elements of a common type, or gives `false`.
    fn store_common(_values: &[Self], _dtype: DType, _bytes: &mut [u8]) -> bool {
        false
    }
}

macro_rules! common_types {
    ($($dtype:ident $rust:ty),*) => {
        fn load_common(dtype: DType, bytes: &[u8], into: &mut Vec<Self>) -> bool {
            match dtype {
                $(DType::$dtype => {
                    let elements = bytes.as_chunks().0.iter();
                    into.extend(elements.map(|&x| <$rust>::from_le_bytes(x) as Self))
                })*
                _ => return false,
            }
            true
        }

        fn store_common(values: &[Self], dtype: DType, bytes: &mut [u8]) -> bool {
            match dtype {
                $(DType::$dtype => {
                    for (slot, &value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
                        *slot = (value as $rust).to_le_bytes();
                    }
                })*
                DType::Bool => {
                    for (slot, &value) in bytes.iter_mut().zip(values) {
                        *slot = u8::from(value != Self::default());
                    }
                }
                _ => return false,
            }
            true
        }
    };
}

impl Wide for f64 {
    fn from_scalar(scalar: Scalar) -> f64 {
        scalar.to_f64()
    }

    common_types!(F32 f32, F64 f64, I32 i32);
}

impl Wide for i128 {
    fn from_scalar(scalar: Scalar) -> i128 {
        scalar.to_i128()
    }

    common_types!(I32 i32, I64 i64, U32 u32, I8 i8, U8 u8, F32 f32);
}

impl Wide for Complex64 {
    fn from_scalar(scalar: Scalar) -> Complex64 {
        scalar.to_complex()
    }
}

fn load<W: Wide>(tensor: &Tensor, positions: Range<usize>, into: &mut Vec<W>) {
    let width = tensor.dtype().width();
    let bytes =
        tensor.buffer().map_or(&[][..], |all| &all[positions.start * width..positions.end * width]);
    into.clear();
    if !W::load_common(tensor.dtype(), bytes, into) {
        into.extend(positions.map(|position| W::from_scalar(tensor.at(position))));
    }
}

fn store<W: Wide>(values: &[W], dtype: DType, bytes: &mut [u8]) {
    if !W::store_common(values, dtype, bytes) {
        for (slot, &value) in bytes.chunks_exact_mut(dtype.width()).zip(values) {
            slot.copy_from_slice(&value.into().to_bits(dtype).to_le_bytes()[..dtype.width()]);
        }
    }
}

/// All the elements, widened.
pub(crate) fn widen<W: Wide>(tensor: &Tensor) -> Result<Vec<W>> {
    check_allocation(tensor.len(), size_of::<W>())?;
    let mut values = Vec::new();
    load(tensor, 0..tensor.len(), &mut values);
    Ok(values)
}

/// A tensor of `values`, of which there is one for each element.
pub(crate) fn narrow<W: Wide>(values: &[W], dtype: DType, dims: &[usize]) -> Result<Tensor> {
    Ok(Tensor::filled(dtype, dims, |bytes| store(values, dtype, bytes))?)
}

/// Applies `formula` at each position of `inputs`, which have one shape.
pub(crate) fn map<W: Wide, const N: usize>(
    inputs: &[Tensor; N],
    dtype: DType,
    formula: &dyn Fn([W; N]) -> W,
) -> Result<Tensor> {
    let mut columns: [Vec<W>; N] = std::array::from_fn(|_| Vec::new());
    let mut results = Vec::new();
    Ok(Tensor::filled(dtype, inputs[0].shape(), |bytes| {
        for (index, bytes) in bytes.chunks_mut(CHUNK * dtype.width().max(1)).enumerate() {
            let count = bytes.len() / dtype.width();
            for (input, column) in inputs.iter().zip(&mut columns) {
                load(input, index * CHUNK..index * CHUNK + count, column);
            }
            results.clear();
            results.extend((0..count).map(|at| formula(std::array::from_fn(|i| columns[i][at]))));
            store(&results, dtype, bytes);
        }
    })?)
}

/// The elements as `dtype`: integers wrap, and floats round or saturate.
pub(crate) fn convert(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let input = std::array::from_ref(tensor);
    match tensor.dtype().class() {
        _ if tensor.dtype() == dtype => Ok(tensor.clone()),
        Class::Float => map::<f64, 1>(input, dtype, &|[x]| x),
        Class::Bool | Class::Signed | Class::Unsigned => map::<i128, 1>(input, dtype, &|[x]| x),
        Class::Complex | Class::String => Ok(tensor.cast(dtype)?),
    }
}

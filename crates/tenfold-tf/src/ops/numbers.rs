//! The few element types that host kernels compute in, and the moving of whole rows.

use std::borrow::Cow;

use tenfold_ir::{DType, Result, Scalar, Tensor, ensure};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{Complex64, Element, element_count};

/// A type that stands for all the narrower ones of its class. Integers wrap.
pub trait Wide: Element + Default + PartialEq {
    fn from_scalar(value: Scalar) -> Self;

    fn plus(self, other: Self) -> Self;

    fn times(self, other: Self) -> Self;

    /// False for NaN, and for complex numbers.
    fn is_below(self, other: Self) -> bool;

    /// Integers round towards zero, and need a divisor that is not zero.
    fn over(self, divisor: f64) -> Self;
}

macro_rules! wide {
    ($($rust:ty: $from:expr, $plus:expr, $times:expr, $below:expr, $over:expr;)*) => {$(
        impl Wide for $rust {
            fn from_scalar(value: Scalar) -> Self {
                let from: fn(Scalar) -> Self = $from;
                from(value)
            }

            #[inline]
            fn plus(self, other: Self) -> Self {
                let plus: fn(Self, Self) -> Self = $plus;
                plus(self, other)
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                let times: fn(Self, Self) -> Self = $times;
                times(self, other)
            }

            #[inline]
            fn is_below(self, other: Self) -> bool {
                let below: fn(Self, Self) -> bool = $below;
                below(self, other)
            }

            #[inline]
            fn over(self, divisor: f64) -> Self {
                let over: fn(Self, f64) -> Self = $over;
                over(self, divisor)
            }
        }
    )*};
}

wide! {
    f32: |x| x.to_f64() as f32, |x, y| x + y, |x, y| x * y, |x, y| x < y, |x, y| x / y as f32;
    f64: Scalar::to_f64, |x, y| x + y, |x, y| x * y, |x, y| x < y, |x, y| x / y;
    i64: |x| x.to_i128() as i64, i64::wrapping_add, i64::wrapping_mul, |x, y| x < y, |x, y| x / y as i64;
    u64: |x| x.to_i128() as u64, u64::wrapping_add, u64::wrapping_mul, |x, y| x < y, |x, y| x / y as u64;
    Complex64: Scalar::to_complex, |x, y| x + y, |x, y| x * y, |_, _| false, |x, y| x / y;
}

/// Calls a function that is generic over [`Wide`], with the type that stands for `dtype`.
/// The form `W => body` evaluates `body` with `W` naming that type.
macro_rules! in_wide_type {
    (@as $rust:ty, $wide:ident => $body:expr) => {{
        type $wide = $rust;
        $body
    }};
    ($dtype:expr, $wide:ident => $body:expr) => {
        match $crate::ops::numbers::wide_type($dtype) {
            DType::F32 => in_wide_type!(@as f32, $wide => $body),
            DType::F64 => in_wide_type!(@as f64, $wide => $body),
            DType::I64 => in_wide_type!(@as i64, $wide => $body),
            DType::U64 => in_wide_type!(@as u64, $wide => $body),
            _ => in_wide_type!(@as tenfold_tensor::Complex64, $wide => $body),
        }
    };
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $crate::ops::numbers::wide_type($dtype) {
            DType::F32 => $function::<f32>($($argument),*),
            DType::F64 => $function::<f64>($($argument),*),
            DType::I64 => $function::<i64>($($argument),*),
            DType::U64 => $function::<u64>($($argument),*),
            _ => $function::<tenfold_tensor::Complex64>($($argument),*),
        }
    };
}
pub(super) use in_wide_type;

pub fn wide_type(dtype: DType) -> DType {
    match dtype {
        DType::F64 | DType::U64 => dtype,
        _ if dtype.is_float() => DType::F32,
        _ if dtype.is_complex() => DType::C128,
        _ => DType::I64,
    }
}

/// The elements of a numeric tensor as `T`s.
pub fn widen<T: Wide>(tensor: &Tensor) -> Result<Cow<'_, [T]>> {
    fn each<S: Element + Into<Scalar>, T: Wide>(tensor: &Tensor) -> Result<Vec<T>> {
        Ok(tensor.as_slice::<S>()?.iter().map(|&value| T::from_scalar(value.into())).collect())
    }
    Ok(match tensor.dtype() {
        dtype if dtype == T::DTYPE => tensor.as_slice()?.into(),
        DType::F32 => each::<f32, T>(tensor)?.into(),
        DType::F64 => each::<f64, T>(tensor)?.into(),
        DType::I32 => each::<i32, T>(tensor)?.into(),
        dtype => {
            ensure!(dtype != DType::String, "needs numbers, but got strings");
            tensor.scalars().map(T::from_scalar).collect()
        }
    })
}

/// A tensor of `dtype` with these elements.
pub fn narrow<T: Element>(shape: &[usize], elements: Vec<T>, dtype: DType) -> Result<Tensor> {
    converted(Tensor::from_vec(shape, elements)?, dtype)
}

fn converted(tensor: Tensor, dtype: DType) -> Result<Tensor> {
    let shape = tensor.shape();
    Ok(match (tensor.dtype(), dtype) {
        (DType::I64, DType::I32) => {
            Tensor::from_vec(shape, tensor.as_slice::<i64>()?.iter().map(|&x| x as i32).collect())?
        }
        (DType::F64, DType::F32) => {
            Tensor::from_vec(shape, tensor.as_slice::<f64>()?.iter().map(|&x| x as f32).collect())?
        }
        _ => tensor.cast(dtype)?,
    })
}

/// The elements of a tensor of `shape` with `value` everywhere, if the memory budget allows them.
pub fn repeated<T: Clone>(shape: &[usize], value: T) -> Result<Vec<T>> {
    let count = element_count(shape)?;
    check_allocation(count, size_of::<T>())?;
    Ok(vec![value; count])
}

/// The sum of two tensors of one type.
pub fn sum_of(one: &Tensor, other: &Tensor) -> Result<Tensor> {
    let types = [one, other].map(tenfold_ir::Type::of);
    ensure!(types[0] == types[1], "cannot add a {} and a {}", types[0], types[1]);
    in_wide_type!(one.dtype(), W => {
        let sums = widen::<W>(one)?.iter().zip(&*widen::<W>(other)?).map(|(a, &b)| a.plus(b)).collect();
        narrow::<W>(one.shape(), sums, one.dtype())
    })
}

/// A vector of positions or counts.
pub fn index_vector(values: &[usize], dtype: DType) -> Result<Tensor> {
    narrow(&[values.len()], values.iter().map(|&value| value as i64).collect(), dtype)
}

/// Checks the attribute `name`, which sets the type of positions or counts.
pub fn expect_index_type(name: &str, dtype: DType) -> Result<()> {
    let is_index = matches!(dtype, DType::I32 | DType::I64);
    ensure!(is_index, "needs '{name}' to be int32 or int64, but got {dtype}");
    Ok(())
}

/// The slices of `tensor` at `rows`, which count along its first `depth` axes and must exist.
pub fn take_rows(tensor: &Tensor, depth: usize, rows: &[usize]) -> Result<Tensor> {
    let shape = [&[rows.len()], &tensor.shape()[depth..]].concat();
    let length: usize = shape[1..].iter().product();
    let size = length * tensor.dtype().width();
    if length <= 1 || size == 0 {
        return Ok(tensor.take(&shape, |at| rows[at / length] * length + at % length)?);
    }
    let from = tensor.bytes();
    Ok(Tensor::filled(tensor.dtype(), &shape, |to| {
        for (slot, row) in to.chunks_exact_mut(size).zip(rows) {
            slot.copy_from_slice(&from[row * size..][..size]);
        }
    })?)
}

/// The position in a tensor of the shape `from` that broadcasting to `to` brings to `position`.
pub fn broadcast_source(from: &[usize], to: &[usize], mut position: usize) -> usize {
    let (mut source, mut stride) = (0, 1);
    for (&from, &to) in from.iter().rev().zip(to.iter().rev()) {
        source += position % to % from * stride;
        (position, stride) = (position / to, stride * from);
    }
    source
}

/// The elements of `tensor` as it is broadcast to `shape`, which it must fit.
pub fn broadcast_f64s(tensor: &Tensor, shape: &[usize]) -> Result<Vec<f64>> {
    let (values, from) = (widen::<f64>(tensor)?, tensor.shape());
    if from == shape {
        return Ok(values.into_owned());
    }
    let mut all = repeated(shape, 0.0)?;
    for (position, slot) in all.iter_mut().enumerate() {
        *slot = values[broadcast_source(from, shape, position)];
    }
    Ok(all)
}

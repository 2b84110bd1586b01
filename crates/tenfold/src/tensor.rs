//! The tensors that go into and come out of a model.

use std::fmt;

use tenfold_tensor::{Buffer, DType as Inner};

use crate::error::Blame;
use crate::{ErrorKind, Result};

/// The type of a tensor's elements. It prints as NumPy names it, such as `float32`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DType(pub(crate) Inner);

macro_rules! dtypes {
    ($($name:ident $inner:ident $doc:literal,)*) => {
        impl DType {
            $(#[doc = $doc] pub const $name: DType = DType(Inner::$inner);)*
        }
    };
}

dtypes! {
    BOOL Bool "`bool`",
    I8 I8 "`int8`",
    I16 I16 "`int16`",
    I32 I32 "`int32`",
    I64 I64 "`int64`",
    U8 U8 "`uint8`",
    U16 U16 "`uint16`",
    U32 U32 "`uint32`",
    U64 U64 "`uint64`",
    BF16 BF16 "`bfloat16`",
    F16 F16 "`float16`",
    F32 F32 "`float32`",
    F64 F64 "`float64`",
    C64 C64 "`complex64`",
    C128 C128 "`complex128`",
    STRING String "Strings of bytes, which need not be UTF-8.",
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_string())
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A Rust type that tensors hold: `bool`, the integers of 8 to 64 bits, [`f16`](crate::f16),
/// [`bf16`](crate::bf16), `f32`, `f64` and the complex numbers.
pub trait Element: tenfold_tensor::Element {}

impl<T: tenfold_tensor::Element> Element for T {}

/// A dense, row-major, immutable array. Cloning shares the elements. Equality compares bits.
///
/// ```
/// use tenfold::{DType, Tensor};
///
/// let matrix = Tensor::from_vec(&[2, 2], vec![1_i32, 2, 3, 4])?;
/// assert_eq!((matrix.dtype(), matrix.shape()), (DType::I32, &[2, 2][..]));
/// assert_eq!(matrix.as_slice::<i32>()?[2], 3);
///
/// let words = Tensor::from_strings(&[2], ["one", "two"])?;
/// assert_eq!(words.strings()?.last(), Some(&b"two"[..]));
/// # Ok::<(), tenfold::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor(pub(crate) tenfold_tensor::Tensor);

impl Tensor {
    /// Takes over `elements`, which must fill `shape`.
    pub fn from_vec<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Tensor> {
        tenfold_tensor::Tensor::from_vec(shape, elements).map(Tensor).blame(ErrorKind::Input)
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Tensor {
        Tensor(tenfold_tensor::Tensor::scalar(value))
    }

    /// A tensor of strings, which must fill `shape`.
    pub fn from_strings(
        shape: &[usize],
        strings: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Result<Tensor> {
        let strings = strings.into_iter().map(Into::into).collect();
        tenfold_tensor::Tensor::from_strings(shape, strings).map(Tensor).blame(ErrorKind::Input)
    }

    /// Shares the little-endian elements in `bytes`. Types narrower than a byte take one each.
    pub fn from_bytes(
        dtype: DType,
        shape: &[usize],
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let tensor = tenfold_tensor::Tensor::from_buffer(dtype.0, shape, Buffer::new(bytes));
        tensor.map(Tensor).blame(ErrorKind::Input)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        DType(self.0.dtype())
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The elements, which must be of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.0.as_slice().blame(ErrorKind::Input)
    }

    /// The elements, which must be strings.
    pub fn strings(&self) -> Result<impl ExactSizeIterator<Item = &[u8]>> {
        Ok(self.0.as_strings().blame(ErrorKind::Input)?.iter().map(Vec::as_slice))
    }

    /// The elements' little-endian bytes. A tensor of strings has none.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// The same elements in another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Tensor> {
        self.0.reshape(shape).map(Tensor).blame(ErrorKind::Input)
    }
}

/// Writes nested brackets, leaving out the middle of long axes.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl AsRef<Tensor> for Tensor {
    fn as_ref(&self) -> &Tensor {
        self
    }
}

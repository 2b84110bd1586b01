//! Tensors. C may write to one at any time, so the engine only ever sees copies.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::sync::Arc;
use std::{ptr, slice};

use tenfold_ir::{DType, Tensor};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::{Buffer, element_count};
use tenfold_tf::formats::proto::{self, TensorProto};
use tenfold_tf::formats::{read_tensor, tensor_proto, unquantized_element};

use super::prelude::*;
use super::status::TF_RESOURCE_EXHAUSTED;
use super::strings::TF_TString;
use crate::failure::Failure;
use crate::registry;
use crate::session::Typed;

enumeration! {
    TF_DataType {
        TF_FLOAT = 1,
        TF_DOUBLE = 2,
        TF_INT32 = 3,
        TF_UINT8 = 4,
        TF_INT16 = 5,
        TF_INT8 = 6,
        TF_STRING = 7,
        TF_COMPLEX64 = 8,
        TF_COMPLEX = 8,
        TF_INT64 = 9,
        TF_BOOL = 10,
        TF_QINT8 = 11,
        TF_QUINT8 = 12,
        TF_QINT32 = 13,
        TF_BFLOAT16 = 14,
        TF_QINT16 = 15,
        TF_QUINT16 = 16,
        TF_UINT16 = 17,
        TF_COMPLEX128 = 18,
        TF_HALF = 19,
        TF_RESOURCE = 20,
        TF_VARIANT = 21,
        TF_UINT32 = 22,
        TF_UINT64 = 23,
        TF_FLOAT8_E5M2 = 24,
        TF_FLOAT8_E4M3FN = 25,
        TF_FLOAT8_E4M3FNUZ = 26,
        TF_FLOAT8_E4M3B11FNUZ = 27,
        TF_FLOAT8_E5M2FNUZ = 28,
        TF_INT4 = 29,
        TF_UINT4 = 30,
        TF_INT2 = 31,
        TF_UINT2 = 32,
        TF_FLOAT4_E2M1FN = 33,
    }
}

const ALIGNMENT: usize = 64;

pub type TF_TensorDeallocator =
    Option<extern "C" fn(data: *mut c_void, len: usize, arg: *mut c_void)>;

pub struct TF_Tensor {
    dtype: TF_DataType,
    dims: Vec<i64>,
    storage: Arc<Storage>,
}

/// `data` is valid for `length` bytes until this is dropped.
struct Storage {
    data: *mut u8,
    length: usize,
    owner: Owner,
}

enum Owner {
    /// It also owns the strings if it has made them.
    Library {
        layout: Layout,
        owns_strings: bool,
    },
    Caller {
        deallocator: TF_TensorDeallocator,
        argument: *mut c_void,
    },
}

// SAFETY: TensorFlow lets any thread use and delete a tensor, so the caller's memory must allow that.
unsafe impl Send for Storage {}
// SAFETY: the library writes to storage only before it is shared.
unsafe impl Sync for Storage {}

impl Storage {
    fn zeroed(length: usize, owns_strings: bool) -> Result<Storage> {
        check_allocation(length, 1).map_err(|error| Failure::new(TF_RESOURCE_EXHAUSTED, error))?;
        let layout = Layout::from_size_align(length.max(1), ALIGNMENT);
        let layout = layout.map_err(|error| Failure::new(TF_RESOURCE_EXHAUSTED, error))?;
        // SAFETY: the size is not zero.
        let data = unsafe { alloc_zeroed(layout) };
        if data.is_null() {
            fail!(TF_RESOURCE_EXHAUSTED, "cannot allocate a tensor of {length} bytes");
        }
        Ok(Storage { data, length, owner: Owner::Library { layout, owns_strings } })
    }

    fn copy_of(bytes: &[u8]) -> Result<Storage> {
        let storage = Storage::zeroed(bytes.len(), false)?;
        // SAFETY: the storage is new, and as long as the bytes.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), storage.data, bytes.len()) };
        Ok(storage)
    }

    fn of_strings(strings: &[Vec<u8>]) -> Result<Storage> {
        let storage = Storage::zeroed(strings.len() * size_of::<TF_TString>(), true)?;
        for (position, bytes) in strings.iter().enumerate() {
            let string = TF_TString::of(bytes)?;
            // SAFETY: the storage is new and aligned, and has room for each string.
            unsafe { storage.data.cast::<TF_TString>().add(position).write(string) };
        }
        Ok(storage)
    }

    /// The first `count` items, which must be plain bytes or strings.
    fn items<T>(&self, count: usize) -> Result<&[T]> {
        let (needed, length) = (count.saturating_mul(size_of::<T>()), self.length);
        ensure!(needed <= length, "its shape needs {needed} bytes, but it has {length}");
        if count == 0 {
            return Ok(&[]);
        }
        ensure!(self.data.cast::<T>().is_aligned(), "its data is not aligned");
        // SAFETY: the items are in bounds and aligned, and any bits are bytes or words.
        Ok(unsafe { slice::from_raw_parts(self.data.cast(), count) })
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        match self.owner {
            Owner::Library { layout, owns_strings } => {
                let count = if owns_strings { self.length / size_of::<TF_TString>() } else { 0 };
                // SAFETY: the memory was allocated with this layout, and holds `count` strings.
                unsafe {
                    let strings = slice::from_raw_parts_mut(self.data.cast(), count);
                    strings.iter_mut().for_each(TF_TString::release);
                    dealloc(self.data, layout);
                }
            }
            Owner::Caller { deallocator: Some(free), argument } => {
                free(self.data.cast(), self.length, argument)
            }
            Owner::Caller { .. } => {}
        }
    }
}

/// The type of the engine's tensors for `dtype`.
fn element(dtype: TF_DataType) -> Result<DType> {
    ensure!(dtype == registry::base(dtype), "a tensor cannot be a reference");
    match unquantized_element(dtype)?.dtype() {
        Some(element) => Ok(element),
        None => {
            fail!(TF_UNIMPLEMENTED, "tensors of {} are not supported", registry::type_name(dtype))
        }
    }
}

fn sizes(dims: &[i64]) -> Result<Vec<usize>> {
    let sizes = dims.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<_>>();
    Ok(sizes.ok_or_else(|| error!("the sizes {dims:?} must not be negative"))?)
}

/// The bytes that a tensor needs; none for strings.
fn bytes_for(dtype: TF_DataType, dims: &[i64]) -> Result<usize> {
    Ok(element_count(&sizes(dims)?)?.saturating_mul(TF_DataTypeSize(dtype)))
}

impl TF_Tensor {
    fn new(dtype: TF_DataType, dims: &[i64], storage: Storage) -> Result<Option<Box<TF_Tensor>>> {
        unquantized_element(dtype)?;
        ensure!(bytes_for(dtype, dims)? <= storage.length, "'len' is too small for the shape");
        Ok(Some(Box::new(TF_Tensor { dtype, dims: dims.into(), storage: Arc::new(storage) })))
    }

    pub(crate) fn of((dtype, tensor): &Typed) -> Result<Box<TF_Tensor>> {
        let storage = match tensor.dtype() {
            DType::String => Storage::of_strings(tensor.as_strings()?)?,
            _ => Storage::copy_of(tensor.bytes())?,
        };
        let dims = tensor.shape().iter().map(|&size| size as i64).collect();
        Ok(Box::new(TF_Tensor { dtype: *dtype, dims, storage: Arc::new(storage) }))
    }

    pub(crate) fn of_proto(proto: TensorProto) -> Result<Box<TF_Tensor>> {
        TF_Tensor::of(&(proto.dtype, read_tensor(proto, &Buffer::new([]))?.tensor()?))
    }

    /// A copy of the argument `name`.
    pub(crate) fn read(tensor: Option<&TF_Tensor>, name: &str) -> Result<Typed> {
        let tensor = required(tensor, name)?;
        Ok((tensor.dtype, tensor.copy().map_err(|it| it.about(format_args!("'{name}'")))?))
    }

    pub(crate) fn to_proto(tensor: Option<&TF_Tensor>, name: &str) -> Result<TensorProto> {
        let (dtype, tensor) = TF_Tensor::read(tensor, name)?;
        Ok(TensorProto { dtype, ..tensor_proto(&tensor.into())? })
    }

    fn copy(&self) -> Result<Tensor> {
        let (element, sizes) = (element(self.dtype)?, sizes(&self.dims)?);
        if element == DType::String {
            let strings: &[TF_TString] = self.storage.items(element_count(&sizes)?)?;
            let total =
                strings.iter().fold(0, |total: usize, it| total.saturating_add(it.bytes().len()));
            check_allocation(total, 1)?;
            return Ok(Tensor::from_strings(
                &sizes,
                strings.iter().map(|it| it.bytes().into()).collect(),
            )?);
        }
        let bytes = self.storage.items(bytes_for(self.dtype, &self.dims)?)?;
        Ok(Tensor::from_buffer(element, &sizes, Buffer::copy_of(bytes))?)
    }
}

/// The bytes of one element; 0 for strings, resources and variants.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DataTypeSize(dtype: TF_DataType) -> usize {
    element(dtype).map_or(0, |element| if element == DType::String { 0 } else { element.width() })
}

/// Takes over `data`, and calls `deallocator` when it is done with it. Numbers that are not aligned
/// to 64 bytes are copied at once. It gives null if `len` is too small for the shape.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewTensor(
    dtype: TF_DataType,
    dims: Items<i64>,
    num_dims: c_int,
    data: *mut c_void,
    len: usize,
    deallocator: TF_TensorDeallocator,
    deallocator_arg: *mut c_void,
) -> Option<Box<TF_Tensor>> {
    quietly(|| {
        let owner = Owner::Caller { deallocator, argument: deallocator_arg };
        let mut storage = Storage { data: data.cast(), length: len, owner };
        ensure!(len == 0 || !data.is_null(), "'data' is null");
        if TF_DataTypeSize(dtype) > 0 && !data.addr().is_multiple_of(ALIGNMENT) {
            check_allocation(len, 1)?;
            storage = Storage::copy_of(storage.items(len)?)?;
        }
        TF_Tensor::new(dtype, dims.get(num_dims, "dims")?, storage)
    })
}

/// A tensor of `len` zeroed bytes. It gives null if they are too few for the shape, or too many.
#[unsafe(no_mangle)]
pub extern "C" fn TF_AllocateTensor(
    dtype: TF_DataType,
    dims: Items<i64>,
    num_dims: c_int,
    len: usize,
) -> Option<Box<TF_Tensor>> {
    quietly(|| TF_Tensor::new(dtype, dims.get(num_dims, "dims")?, Storage::zeroed(len, false)?))
}

/// Makes `to` the tensor of an encoded `TensorProto`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorFromProto(
    from: Option<&TF_Buffer>,
    to: Option<&mut TF_Tensor>,
    status: Status,
) {
    report(status, || {
        let proto = proto::decode(&TF_Buffer::read(from, "from")?, "a TensorProto in 'from'")?;
        *required(to, "to")? = *TF_Tensor::of_proto(proto)?;
        Ok(())
    });
}

/// Frees the strings of a tensor that the library has filled, but not those that the caller has.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteTensor(tensor: Option<Box<TF_Tensor>>) {
    drop(tensor);
}

/// Gives the tensor itself if nothing else has its data, and otherwise null.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorMaybeMove(tensor: Option<&mut TF_Tensor>) -> Option<&mut TF_Tensor> {
    tensor.filter(|TF_Tensor { storage, .. }| {
        Arc::strong_count(storage) == 1 && matches!(storage.owner, Owner::Library { .. })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorType(tensor: Option<&TF_Tensor>) -> TF_DataType {
    tensor.map_or(0, |tensor| tensor.dtype)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NumDims(tensor: Option<&TF_Tensor>) -> c_int {
    tensor.map_or(0, |tensor| tensor.dims.len() as c_int)
}

/// It gives -1 if there is no such axis.
#[unsafe(no_mangle)]
pub extern "C" fn TF_Dim(tensor: Option<&TF_Tensor>, dim_index: c_int) -> i64 {
    tensor.and_then(|it| it.dims.get(usize::try_from(dim_index).ok()?)).copied().unwrap_or(-1)
}

/// A shape that the data does not fill is an error where the tensor is used.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetShape(tensor: Option<&mut TF_Tensor>, dims: Items<i64>, num_dims: c_int) {
    quietly(|| {
        required(tensor, "tensor")?.dims = dims.get(num_dims, "dims")?.into();
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorElementCount(tensor: Option<&TF_Tensor>) -> i64 {
    tensor.map_or(0, |tensor| tensor.dims.iter().fold(1, |count, &size| count.saturating_mul(size)))
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorByteSize(tensor: Option<&TF_Tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.storage.length)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorData(tensor: Option<&TF_Tensor>) -> *mut c_void {
    tensor.map_or(ptr::null_mut(), |tensor| tensor.storage.data.cast())
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorDefaultAlignment() -> usize {
    ALIGNMENT
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorIsAligned(tensor: Option<&TF_Tensor>) -> bool {
    TF_TensorData(tensor).addr().is_multiple_of(ALIGNMENT)
}

/// Makes `to` share the data of `from`, which must be just enough for the new type and shape.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorBitcastFrom(
    from: Items<TF_Tensor>,
    dtype: TF_DataType,
    to: Slots<TF_Tensor>,
    new_dims: Items<i64>,
    num_new_dims: c_int,
    status: Status,
) {
    report(status, || {
        let (from, dims) = (&from.get(1, "from")?[0], new_dims.get(num_new_dims, "new_dims")?);
        let are_numbers = TF_DataTypeSize(from.dtype) > 0 && TF_DataTypeSize(dtype) > 0;
        ensure!(are_numbers, "'from' and 'dtype' must be of numbers");
        let (found, needed) = (bytes_for(from.dtype, &from.dims)?, bytes_for(dtype, dims)?);
        ensure!(found == needed, "'new_dims' needs {needed} bytes, but 'from' has {found}");
        let cast = TF_Tensor { dtype, dims: dims.into(), storage: from.storage.clone() };
        to.expect(1, "to")?;
        // SAFETY: `to` is a tensor. It may be `from`, which is no longer borrowed.
        unsafe { *to.address(0) = cast };
        Ok(())
    });
}

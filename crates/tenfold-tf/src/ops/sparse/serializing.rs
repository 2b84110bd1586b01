//! Ops that turn sparse tensors, or the rows of one, into strings, variants or handles, and back.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use tenfold_tensor::limits::check_allocation;

use super::coo::{self, Coo, Sparse};
use crate::formats::serialized::{self, Strings};
use crate::ops::collector::{any_vector, integers, joined, picked, sized};
use crate::ops::prelude::*;
use crate::ops::variant::{self, Kind};
use crate::runtime::ids::is_variant;

/// Indices, values and a shape.
type Parts = [Tensor; 3];

fn whole(input: Sparse) -> Result<Parts> {
    Ok([input.0.data()?.clone(), input.1.data()?.clone(), input.2.data()?.clone()])
}

/// A sparse tensor for each index along the first axis.
fn rows(input: Sparse) -> Result<Vec<Parts>> {
    let input = input.read()?;
    input.expect_rank_at_least(2)?;
    input.expect_canonical()?;
    check_allocation(input.shape[0] as usize, 4 * size_of::<Parts>() + 8 * input.rank())?;
    let mut end = 0;
    let row = |row| {
        let entries = (end..input.count()).take_while(|&entry| input.index(entry)[0] == row);
        let entries: Vec<usize> = entries.collect();
        end += entries.len();
        let indices = entries.iter().flat_map(|&entry| &input.index(entry)[1..]).copied();
        coo::results(indices.collect(), picked(input.values, &entries)?, input.shape[1..].into())
    };
    (0..input.shape[0]).map(row).collect()
}

/// The sparse tensors under new first axes of the sizes `batch`, in the largest of their shapes.
fn stack(rows: &[Parts], batch: &[usize], dtype: DType) -> Result<Parts> {
    ensure!(!rows.is_empty(), "needs at least one sparse tensor");
    let mut shape: Vec<i64> = batch.iter().map(|&size| size as i64).collect();
    let (strides, mut stacked) = (tenfold_tensor::row_major_strides(batch), Vec::new());
    shape.resize(batch.len() + rows[0][2].len(), i64::MIN);
    for (row, [indices, values, sizes]) in rows.iter().enumerate() {
        let rank = shape.len() - batch.len();
        let is_whole = (values.rank(), sizes.shape()) == (1, &[rank])
            && indices.shape() == [values.len(), rank];
        ensure!(is_whole, "needs sparse tensors of rank {rank}, but number {row} is not one");
        let input =
            Coo { indices: indices.as_slice()?.into(), values, shape: sizes.as_slice()?.into() };
        let largest = shape[batch.len()..].iter_mut().zip(input.shape.iter());
        largest.for_each(|(largest, &size)| *largest = size.max(*largest));
        for index in input.entries() {
            stacked
                .extend(strides.iter().zip(batch).map(|(step, size)| (row / step % size) as i64));
            stacked.extend(index);
        }
    }
    let values = rows.iter().map(|[_, values, _]| values);
    let count = values.clone().map(Tensor::len).sum();
    coo::results(stacked, joined(dtype, &[count], values)?, shape)
}

fn serialize(rows: &[Parts], shape: &[usize], out_type: &Type) -> Result<Tensor> {
    let encode = |part| match is_variant(out_type) {
        true => Ok(variant::encode(Kind::Tensor, [part])),
        false => serialized::encode(part, Strings::Joined),
    };
    Ok(Tensor::from_strings(shape, rows.iter().flatten().map(encode).collect::<Result<_>>()?)?)
}

/// Declares ops whose only operand is one sparse tensor.
macro_rules! storing {
    ($($(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident { $($attribute:tt)* }
        -> $result:ident: $ty:expr, $run:expr;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            $kind $name $view(sparse_indices: Index, sparse_values: Tensor, sparse_shape: Index)
                { $($attribute)* } -> $result
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                Sparse(&self.sparse_indices, &self.sparse_values, &self.sparse_shape).verify()
            }

            fn infer(&self) -> Result<Type> {
                let ty: fn(&Self) -> Type = $ty;
                Ok(ty(self))
            }

            fn run(&self, host: &Host) -> Result<Tensor> {
                let run: fn(&Self, Sparse, &Host) -> Result<Tensor> = $run;
                run(self, Sparse(&self.sparse_indices, &self.sparse_values, &self.sparse_shape), host)
            }
        }
    )*};
}

storing! {
    /// Three strings or variants that hold a sparse tensor.
    Pure "tf.SerializeSparse" SerializeSparse
        { out_type: Type => |op| derived::element_or(op, DType::String) }
        -> serialized_sparse: |op| sized([3.into()], op.out_type.clone()),
        |op, input, _| serialize(&[whole(input)?], &[3], &op.out_type);

    /// Three strings or variants for each row of a sparse tensor.
    Pure "tf.SerializeManySparse" SerializeManySparse
        { out_type: Type => |op| derived::element_or(op, DType::String) }
        -> serialized_sparse: |op| sized([Dim::UNKNOWN, 3.into()], op.out_type.clone()),
        |op, input, _| {
            let rows = rows(input)?;
            serialize(&rows, &[rows.len(), 3], &op.out_type)
        };

    /// Keeps a sparse tensor until it is taken, and gives its handle.
    Effectful "tf.AddSparseToTensorsMap" AddSparseToTensorsMap
        { container: Name = Name::default(), shared_name: Name = Name::default() }
        -> sparse_handle: |_| sized([], DType::I64),
        |_, input, host| Ok(Kept::add(host, vec![whole(input)?])?.reshape(&[])?);

    /// Keeps each row of a sparse tensor until it is taken, and gives their handles.
    Effectful "tf.AddManySparseToTensorsMap" AddManySparseToTensorsMap
        { container: Name = Name::default(), shared_name: Name = Name::default() }
        -> sparse_handles: |_| any_vector(DType::I64),
        |_, input, host| Kept::add(host, rows(input)?);
}

macro_rules! deserializing {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(serialized_sparse: Tensor)
                { dtype: DType => |op| derived::element_of(op, 1) }
                -> sparse_indices, sparse_values, sparse_shape
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                self.serialized_sparse.expect_rank_at_least("serialized_sparse", 1)?;
                let parts = self.serialized_sparse.dim_from_end(1);
                ensure!(parts.is_compatible(3), "needs a last axis of size 3, but got {parts}");
                Ok(())
            }

            fn infer(&self) -> Result<[Type; 3]> {
                Ok(coo::types(Dim::UNKNOWN, Dim::UNKNOWN, self.dtype))
            }

            fn run(&self, _: &Host) -> Result<Parts> {
                deserialize(&self.serialized_sparse, self.dtype)
            }
        }
    )*};
}

deserializing! {
    /// One sparse tensor from serialized ones, whose batch axes become its first.
    "tf.DeserializeSparse" DeserializeSparse;
    /// The older name of `DeserializeSparse`.
    "tf.DeserializeManySparse" DeserializeManySparse;
}

fn deserialize(input: &Operand, dtype: DType) -> Result<Parts> {
    let decode = |bytes: &[u8]| match is_variant(&input.ty) {
        true => variant::decode(Kind::Tensor, bytes)?.pop().ok_or_else(|| error!("needs a tensor")),
        false => serialized::decode(bytes),
    };
    let row = |[a, b, c]: &[Vec<u8>; 3]| Ok([decode(a)?, decode(b)?, decode(c)?]);
    let rows: Vec<Parts> = input.strings()?.as_chunks().0.iter().map(row).collect::<Result<_>>()?;
    let shape = input.data()?.shape();
    stack(&rows, &shape[..shape.len() - 1], dtype)
}

/// The sparse tensors that were added and not taken yet. A handle is unique in its model, so one
/// map serves for every name.
#[derive(Default)]
struct Kept {
    next: i64,
    tensors: FxHashMap<i64, Parts>,
}

impl Kept {
    fn with<R>(host: &Host, edit: impl FnOnce(&mut Kept) -> R) -> Result<R> {
        let make = || Ok(Mutex::<Kept>::default());
        let kept = host.resources.get_or_make(b"\0sparse tensors", make)?;
        Ok(edit(&mut kept.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn add(host: &Host, rows: Vec<Parts>) -> Result<Tensor> {
        Kept::with(host, |kept| {
            let handles = kept.next..kept.next + rows.len() as i64;
            kept.next = handles.end;
            kept.tensors.extend(handles.clone().zip(rows));
            Tensor::vector(handles.collect())
        })
    }
}

host_op! {
    /// Removes the kept sparse tensors that have these handles, and stacks them.
    Effectful "tf.TakeManySparseFromTensorsMap" TakeManySparseFromTensorsMap(sparse_handles: Index) {
        dtype: DType => |op| derived::element_of(op, 1),
        container: Name = Name::default(),
        shared_name: Name = Name::default(),
    } -> sparse_indices, sparse_values, sparse_shape
}

impl HostRules for TakeManySparseFromTensorsMap {
    fn verify(&self) -> Result<()> {
        self.sparse_handles.expect_rank("sparse_handles", 1)
    }

    fn infer(&self) -> Result<[Type; 3]> {
        Ok(coo::types(Dim::UNKNOWN, Dim::UNKNOWN, self.dtype))
    }

    fn run(&self, host: &Host) -> Result<Parts> {
        let handles = integers(&self.sparse_handles)?;
        let rows: Result<Vec<Parts>> = Kept::with(host, |kept| {
            let take = |handle| {
                kept.tensors.remove(handle).ok_or_else(|| error!("finds no sparse tensor {handle}"))
            };
            handles.iter().map(take).collect()
        })?;
        stack(&rows?, &[handles.len()], self.dtype)
    }
}

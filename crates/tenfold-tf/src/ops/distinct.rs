//! Telling elements apart. NaN differs from everything, and -0 is 0.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::numbers::{expect_index_type, index_vector, widen};
use super::prelude::*;

family![Unique, UniqueV2, UniqueWithCounts, UniqueWithCountsV2, ListDiff];

/// Items in groups of equal ones, which are numbered as they first appear.
struct Groups {
    /// The group of each item.
    numbers: Vec<usize>,
    /// The first item of each group.
    firsts: Vec<usize>,
}

impl Groups {
    /// An item with no key is a group of its own.
    fn by_key<K: Hash + Eq>(keys: impl Iterator<Item = Option<K>>) -> Groups {
        let room = keys.size_hint().0.min(1 << 16);
        let mut seen = FxHashMap::with_capacity_and_hasher(room, Default::default());
        let mut firsts = Vec::new();
        let number = |(item, key): (usize, Option<K>)| {
            let number = key.map_or(firsts.len(), |key| *seen.entry(key).or_insert(firsts.len()));
            if number == firsts.len() {
                firsts.push(item);
            }
            number
        };
        let numbers = keys.enumerate().map(number).collect();
        Groups { numbers, firsts }
    }

    /// Groups the elements of tensors of one type, one tensor after the other.
    fn of_elements(tensors: &[&Tensor]) -> Result<Groups> {
        let (mut strings, mut keys) = (Vec::new(), Vec::new());
        for tensor in tensors {
            match tensor.dtype() {
                DType::String => strings.extend(tensor.as_strings()?.iter().map(Some)),
                dtype if dtype.is_float() => {
                    let key = |x: &f64| (!x.is_nan()).then(|| (x + 0.0).to_bits() as i64);
                    keys.extend(widen::<f64>(tensor)?.iter().map(key));
                }
                dtype if dtype.is_complex() => bail!("does not support {dtype}"),
                _ => keys.extend(widen::<i64>(tensor)?.iter().copied().map(Some)),
            }
        }
        Ok(if keys.is_empty() {
            Groups::by_key(strings.into_iter())
        } else {
            Groups::by_key(keys.into_iter())
        })
    }

    /// Groups the slices of `x` along `axis`.
    fn of_slices(x: &Tensor, axis: usize) -> Result<Groups> {
        let elements = Groups::of_elements(&[x])?;
        if x.rank() == 1 {
            return Ok(elements);
        }
        let (count, inner) = (x.shape()[axis], x.shape()[axis + 1..].iter().product::<usize>());
        tenfold_tensor::limits::check_allocation(count, size_of::<usize>())?;
        let key = |slice: usize| {
            let blocks = elements.numbers.chunks((count * inner).max(1));
            Some(blocks.map(|block| &block[slice * inner..][..inner]).collect::<Vec<_>>())
        };
        Ok(Groups::by_key((0..count).map(key)))
    }

    fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.firsts.len()];
        self.numbers.iter().for_each(|&number| counts[number] += 1);
        counts
    }
}

/// The axis along which slices are compared, if it is known.
fn slice_axis(x: &Operand, axis: Option<&Operand>) -> Result<Option<usize>> {
    axis.map(|axis| axis.expect_rank("axis", 1)).transpose()?;
    match axis.map_or(Some(Vec::new()), Operand::ints).as_deref() {
        None => Ok(None),
        Some([]) => x.expect_rank("x", 1).map(|()| Some(0)),
        Some(&[axis]) => x.rank().map(|rank| resolve_axis(axis, rank)).transpose(),
        Some(axes) => bail!("needs at most one axis, but got {axes:?}"),
    }
}

fn unique_types(x: &Operand, axis: Option<&Operand>, index: DType) -> Result<Vec<Type>> {
    expect_index_type("out_idx", index)?;
    let (distinct, count) = match slice_axis(x, axis)? {
        Some(axis) => {
            let kept = |at: usize| if at == axis { Dim::UNKNOWN } else { x.dim(at) };
            (x.with_dims((0..x.rank().unwrap_or(1)).map(kept))?, x.dim(axis))
        }
        None => (x.same_rank()?, Dim::UNKNOWN),
    };
    let vector = |size: Dim| Type::tensor([size][..].into(), index);
    Ok(vec![distinct, vector(count), vector(Dim::UNKNOWN)])
}

fn unique(x: &Operand, axis: Option<&Operand>, index: DType, counts: bool) -> Result<Vec<Tensor>> {
    expect_index_type("out_idx", index)?;
    let (axis, x) = (slice_axis(x, axis)?.unwrap_or(0), x.data()?);
    let groups = Groups::of_slices(x, axis)?;
    let (mut shape, firsts) = (x.shape().to_vec(), &groups.firsts);
    let (size, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    shape[axis] = firsts.len();
    let distinct = match x.rank() {
        1 => x.take(&shape, |at| firsts[at])?,
        _ => x.take(&shape, |at| {
            let (outer, slice) = (at / inner / firsts.len(), at / inner % firsts.len());
            (outer * size + firsts[slice]) * inner + at % inner
        })?,
    };
    let mut results = vec![distinct, index_vector(&groups.numbers, index)?];
    if counts {
        results.push(index_vector(&groups.counts(), index)?);
    }
    Ok(results)
}

macro_rules! uniques {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident(x $(, $axis:ident)?) -> y, idx $(, $count:ident)?;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view(x: Tensor $(, $axis: Index)?)
                { out_idx: DType => |op| derived::element_or(op, DType::I32) } -> y, idx $(, $count)?
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                let mut types = unique_types(&self.x, None$(.or(Some(&self.$axis)))?, self.out_idx)?;
                types.truncate(<Self as tenfold_ir::Signature>::RESULTS.len());
                Ok(types)
            }

            fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
                let counts = <Self as tenfold_ir::Signature>::RESULTS.len() == 3;
                unique(&self.x, None$(.or(Some(&self.$axis)))?, self.out_idx, counts)
            }
        }
    )*};
}

uniques! {
    /// The distinct elements of a vector as they first appear, and each element's place among them.
    "tf.Unique" Unique(x) -> y, idx;
    /// Like `tf.Unique`, for the slices along an axis.
    "tf.UniqueV2" UniqueV2(x, axis) -> y, idx;
    /// Like `tf.Unique`, and also how often each appears.
    "tf.UniqueWithCounts" UniqueWithCounts(x) -> y, idx, count;
    /// Like `tf.UniqueV2`, and also how often each appears.
    "tf.UniqueWithCountsV2" UniqueWithCountsV2(x, axis) -> y, idx, count;
}

host_op! {
    /// The elements of `x` that are not in `y`, and their positions.
    Pure "tf.ListDiff" ListDiff(x: T, y: T)
        { out_idx: DType => |op| derived::element_or(op, DType::I32) } -> out, idx
}

impl HostRules for ListDiff {
    fn verify(&self) -> Result<()> {
        self.x.expect_rank("x", 1)?;
        self.y.expect_rank("y", 1)?;
        expect_index_type("out_idx", self.out_idx)
    }

    fn infer(&self) -> Result<[Type; 2]> {
        let kept = self.x.with_dims([Dim::UNKNOWN])?;
        Ok([kept.clone(), kept.with_element(self.out_idx)])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        let (x, y) = (self.x.data()?, self.y.data()?);
        let groups = Groups::of_elements(&[y, x])?;
        let is_new = |&at: &usize| groups.firsts[groups.numbers[y.len() + at]] >= y.len();
        let kept: Vec<usize> = (0..x.len()).filter(is_new).collect();
        Ok([x.take(&[kept.len()], |at| kept[at])?, index_vector(&kept, self.out_idx)?])
    }
}

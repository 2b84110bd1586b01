//! The gradients of ops on sparse and ragged tensors, and on segments.

use super::rows::add_rows;
use crate::ops::collector::{Collector, any_vector, exact_indices, integer, integers, sized};
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;
use crate::ops::variant::{self, Kind};

/// The operands of the gradient of a reduction over sparse segments.
struct Segments<'a> {
    gradient: &'a Operand,
    indices: &'a Operand,
    ids: &'a Operand,
    /// The number of rows that `indices` chose from.
    size: &'a Operand,
    /// What a segment's sum was divided by, given its number of rows.
    divisor: fn(f64) -> f64,
}

impl Segments<'_> {
    fn result_type(&self, is_sparse: bool) -> Result<Type> {
        self.gradient.expect_rank_at_least("grad", 1)?;
        self.indices.expect_rank("indices", 1)?;
        self.ids.expect_shape("segment_ids", &Shape::from_iter([self.indices.dim(0)]))?;
        self.size.expect_rank("output_dim0", 0)?;
        let size = self.size.int().map(|size| to_size("output_dim0", size)).transpose()?;
        let Some(dims) = self.gradient.dims() else { return self.gradient.unranked() };
        self.gradient.with_dims([&[size.filter(|_| !is_sparse).into()], &dims[1..]].concat())
    }

    fn size(&self) -> Result<usize> {
        to_size("output_dim0", integer("output_dim0", self.size)?)
    }

    fn dense(&self) -> Result<Tensor> {
        self.add_to(&positions("indices", self.indices, self.size()?)?, self.size()?)
    }

    /// Only the rows that were used, and which they are.
    fn sparse(&self) -> Result<[Tensor; 2]> {
        let rows = positions("indices", self.indices, self.size()?)?;
        let mut used = rows.clone();
        used.sort_unstable();
        used.dedup();
        let places: Vec<usize> =
            rows.iter().map(|row| used.partition_point(|it| it < row)).collect();
        Ok([self.add_to(&places, used.len())?, exact_indices(self.indices.dtype()?, &used)?])
    }

    fn add_to(&self, rows: &[usize], count: usize) -> Result<Tensor> {
        let gradient = self.gradient.data()?;
        let (segments, inner) = (gradient.shape()[0], &gradient.shape()[1..]);
        let (ids, mut sizes) =
            (positions("segment_ids", self.ids, segments)?, repeated(&[segments], 0.0)?);
        ids.iter().for_each(|&id| sizes[id] += 1.0);
        let mut moves =
            ids.iter().zip(rows).map(|(&id, &row)| (id, row, (self.divisor)(sizes[id])));
        add_rows(gradient, &[&[count], inner].concat(), inner.iter().product(), &mut moves)
    }
}

/// The integers of an operand, which must lie in `[0, size)`.
fn positions(name: &str, operand: &Operand, size: usize) -> Result<Vec<usize>> {
    let check = |&index: &i64| {
        let position = usize::try_from(index).ok().filter(|&position| position < size);
        position.ok_or_else(|| error!("needs '{name}' in [0, {size}), but got {index}"))
    };
    integers(operand)?.iter().map(check).collect()
}

macro_rules! segment_gradients {
    ($($name:literal $view:ident, $sparse_name:literal $sparse_view:ident = $divisor:expr;)*) => {$(
        host_op! {
            /// The gradient of the reduction over sparse segments, for data with `output_dim0` rows.
            Pure $name $view(grad: Float, indices: Index, segment_ids: Index, output_dim0: Index) -> output
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Type> {
                segment_gradients!(@parts self, output_dim0, $divisor).result_type(false)
            }

            fn run(&self, _: &Host) -> Result<Tensor> {
                segment_gradients!(@parts self, output_dim0, $divisor).dense()
            }
        }

        host_op! {
            /// The gradient of the reduction over sparse segments, for only the rows that it used.
            Pure $sparse_name $sparse_view(grad: Float, indices: Index, segment_ids: Index, dense_output_dim0: Index)
                -> output, sorted_unique_indices
        }

        impl HostRules for $sparse_view {
            fn infer(&self) -> Result<[Type; 2]> {
                let rows = segment_gradients!(@parts self, dense_output_dim0, $divisor).result_type(true)?;
                Ok([rows, any_vector(self.indices.dtype()?)])
            }

            fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
                segment_gradients!(@parts self, dense_output_dim0, $divisor).sparse()
            }
        }
    )*};
    (@parts $op:ident, $size:ident, $divisor:expr) => {
        (Segments { gradient: &$op.grad, indices: &$op.indices, ids: &$op.segment_ids, size: &$op.$size, divisor: $divisor })
    };
}

segment_gradients! {
    "tf.SparseSegmentSumGrad" SparseSegmentSumGrad, "tf.SparseSegmentSumGradV2" SparseSegmentSumGradV2 = |_| 1.0;
    "tf.SparseSegmentMeanGrad" SparseSegmentMeanGrad, "tf.SparseSegmentMeanGradV2" SparseSegmentMeanGradV2 = |n| n;
    "tf.SparseSegmentSqrtNGrad" SparseSegmentSqrtNGrad, "tf.SparseSegmentSqrtNGradV2" SparseSegmentSqrtNGradV2 = f64::sqrt;
}

/// The gradient of the values of a sparse operand, given that of a result at the `found` indices.
struct Entries<'a> {
    gradient: &'a Operand,
    found: (&'a str, &'a Operand),
}

impl Entries<'_> {
    fn result_type(&self, name: &str, wanted: &Operand) -> Result<Type> {
        let (found_name, found) = self.found;
        self.gradient.expect_rank("backprop_val_grad", 1)?;
        wanted.expect_rank(name, 2)?;
        found.expect_shape(found_name, &Shape::from_iter([self.gradient.dim(0), wanted.dim(1)]))?;
        ensure!(wanted.dim(1) != 0, "needs a sparse tensor of rank 1 or more");
        self.gradient.with_dims([wanted.dim(0)])
    }

    /// The result's indices count from `origin`. An entry that it lacks has no gradient.
    fn at(&self, wanted: &Operand, origin: &[i64]) -> Result<Tensor> {
        let (mut found, wanted) = (integers(self.found.1)?.into_owned(), integers(wanted)?);
        found
            .iter_mut()
            .zip(origin.iter().cycle())
            .for_each(|(at, start)| *at = at.wrapping_add(*start));
        let places: rustc_hash::FxHashMap<&[i64], usize> =
            found.chunks(origin.len()).zip(0..).collect();
        let entries = wanted.chunks(origin.len()).enumerate();
        let mut moves = entries.filter_map(|(to, index)| Some((*places.get(index)?, to, 1.0)));
        add_rows(self.gradient.data()?, &[wanted.len() / origin.len()], 1, &mut moves)
    }
}

host_op! {
    /// The gradients of `tf.SparseAdd` for the values of its operands.
    Pure "tf.SparseAddGrad"
    SparseAddGrad(backprop_val_grad: Number, a_indices: Index, b_indices: Index, sum_indices: Index)
        -> a_val_grad, b_val_grad
}

impl SparseAddGrad {
    fn entries(&self) -> Entries<'_> {
        Entries { gradient: &self.backprop_val_grad, found: ("sum_indices", &self.sum_indices) }
    }
}

impl HostRules for SparseAddGrad {
    fn infer(&self) -> Result<[Type; 2]> {
        let entries = self.entries();
        Ok([
            entries.result_type("a_indices", &self.a_indices)?,
            entries.result_type("b_indices", &self.b_indices)?,
        ])
    }

    fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
        self.infer()?;
        let origin = repeated(&self.sum_indices.data()?.shape()[1..], 0)?;
        Ok([
            self.entries().at(&self.a_indices, &origin)?,
            self.entries().at(&self.b_indices, &origin)?,
        ])
    }
}

host_op! {
    /// The gradient of `tf.SparseSlice` for the values of its operand.
    Pure "tf.SparseSliceGrad"
    SparseSliceGrad(backprop_val_grad: Number, input_indices: Index, input_start: Index, output_indices: Index)
        -> val_grad
}

impl SparseSliceGrad {
    fn entries(&self) -> Entries<'_> {
        Entries {
            gradient: &self.backprop_val_grad,
            found: ("output_indices", &self.output_indices),
        }
    }
}

impl HostRules for SparseSliceGrad {
    fn infer(&self) -> Result<Type> {
        self.input_start
            .expect_shape("input_start", &Shape::from_iter([self.input_indices.dim(1)]))?;
        self.entries().result_type("input_indices", &self.input_indices)
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        self.infer()?;
        self.entries().at(&self.input_indices, &integers(&self.input_start)?)
    }
}

macro_rules! filling_gradients {
    ($($name:literal $view:ident;)*) => {$(
        host_op! {
            /// The gradients of filling empty rows: for the values that were there, and for the filler.
            Pure $name $view(reverse_index_map: Index, grad_values: Number) -> d_values, d_default_value
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                self.reverse_index_map.expect_rank("reverse_index_map", 1)?;
                self.grad_values.expect_rank("grad_values", 1)
            }

            fn infer(&self) -> Result<[Type; 2]> {
                let element = self.grad_values.dtype()?;
                Ok([sized([self.reverse_index_map.dim(0)], element), sized([], element)])
            }

            fn run(&self, _: &Host) -> Result<[Tensor; 2]> {
                unfill(&self.reverse_index_map, self.grad_values.data()?)
            }
        }
    )*};
}

filling_gradients! {
    "tf.SparseFillEmptyRowsGrad" SparseFillEmptyRowsGrad;
    "tf.RaggedFillEmptyRowsGrad" RaggedFillEmptyRowsGrad;
}

fn unfill(places: &Operand, gradient: &Tensor) -> Result<[Tensor; 2]> {
    let places = positions("reverse_index_map", places, gradient.len())?;
    let mut is_filler = vec![true; gradient.len()];
    places.iter().for_each(|&place| is_filler[place] = false);
    let mut fillers = (0..gradient.len()).filter(|&at| is_filler[at]).map(|at| (at, 0, 1.0));
    Ok([
        gradient.take(&[places.len()], |at| places[at])?,
        add_rows(gradient, &[], 1, &mut fillers)?,
    ])
}

host_op! {
    /// The gradient of `tf.RaggedTensorToVariant`: the values of all the variants, one after another.
    Pure "tf.RaggedTensorToVariantGradient"
    RaggedTensorToVariantGradient(encoded_ragged_grad: Variant, row_splits: Index, dense_values_shape: Index)
        { values_type "Tvalues": DType => derived::element } -> dense_values_grad
}

impl HostRules for RaggedTensorToVariantGradient {
    fn infer(&self) -> Result<Type> {
        self.row_splits.expect_rank("row_splits", 1)?;
        Ok(Type::tensor(self.dense_values_shape.to_shape("dense_values_shape")?, self.values_type))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (shape, splits) = (self.infer()?.static_dims()?, integers(&self.row_splits)?);
        let zero = crate::host::rows::zeros(self.values_type, &[])?;
        let mut all = Collector::new(self.values_type, &shape)?;
        let mut room = tenfold_tensor::element_count(&shape)?;
        let row_length = room.checked_div(shape.first().copied().unwrap_or(1)).unwrap_or(0);
        for (row, encoded) in self.encoded_ragged_grad.strings()?.iter().enumerate() {
            // The zeros of a variant are the empty string, whose size only the splits tell.
            let values = match encoded.is_empty() {
                true => None,
                false => variant::decode(Kind::Ragged, encoded)?.pop(),
            };
            let count = match (&values, splits.get(row..row + 2)) {
                (Some(values), _) => values.len(),
                (None, Some(ends)) => to_size("row_splits", ends[1].saturating_sub(ends[0]))?
                    .saturating_mul(row_length),
                (None, None) => bail!("has no 'row_splits' for row {row}"),
            };
            room = room
                .checked_sub(count)
                .ok_or_else(|| error!("has too many values for shape {shape:?}"))?;
            match values {
                Some(values) => all.push(&values, 0..count)?,
                None => all.repeat(&zero, count)?,
            }
        }
        all.finish()
    }
}

//! More ways to build `tf` ops from formulas.

use tenfold_ir::{Attributes, DType, Name, NewOp, Result, Scalar, Tensor, Values};
pub(crate) use tenfold_tf::term::{Term, Terms};

pub(crate) fn finish_all(terms: Vec<Term>) -> Result<Values> {
    terms.into_iter().map(Term::finish).collect()
}

/// Attributes from `name = value` pairs.
macro_rules! attributes {
    ($($name:ident = $value:expr),* $(,)?) => {
        tenfold_ir::Attributes::new()$(.with(stringify!($name), $value))*
    };
}
pub(crate) use attributes;

/// The tensors `parts`, stacked along a new axis.
pub(crate) fn stack<'b, const N: usize>(parts: [Term<'b>; N], axis: i64) -> Term<'b> {
    parts[0].tf_with("Pack", &parts[1..], attributes!(axis = axis))
}

/// The tensors `parts`, of which there must be one or more, joined along an axis.
pub(crate) fn join<'b>(parts: &[Term<'b>], axis: i32) -> Term<'b> {
    parts[0].tf("ConcatV2", &[&parts[1..], &[parts[0].builder().int(axis)]].concat())
}

pub(crate) trait Formulas<'b>: Copy {
    fn term(self) -> Term<'b>;

    /// TensorFlow's op `name` on this and `others`.
    fn tf(self, name: &str, others: &[Term<'b>]) -> Term<'b> {
        self.tf_with(name, others, Attributes::new())
    }

    fn tf_with(self, name: &str, others: &[Term<'b>], attributes: Attributes) -> Term<'b> {
        self.term().named(name, others, |op| NewOp { attributes, ..op })
    }

    fn like(self, value: impl Into<Scalar>) -> Term<'b> {
        self.term().scalar_like(value)
    }

    fn dtype(self) -> Option<DType> {
        self.term().ty().dtype()
    }

    fn to(self, dtype: DType) -> Term<'b> {
        if self.dtype() == Some(dtype) { self.term() } else { self.term().cast(dtype) }
    }

    fn plus(self, value: impl Into<Scalar>) -> Term<'b> {
        let value = value.into();
        if value.is_zero() { self.term() } else { self.term() + self.like(value) }
    }

    fn times(self, factor: impl Into<Scalar>) -> Term<'b> {
        self.term() * self.like(factor)
    }

    fn at_least(self, low: impl Into<Scalar>) -> Term<'b> {
        self.term().maximum(self.like(low))
    }

    fn at_most(self, high: impl Into<Scalar>) -> Term<'b> {
        self.tf("Minimum", &[self.like(high)])
    }

    fn clamp<T: Into<Scalar>>(self, (low, high): (T, T)) -> Term<'b> {
        self.at_least(low).at_most(high)
    }

    fn is_negative(self) -> Term<'b> {
        self.term().lt(self.like(0))
    }

    /// The quotient as division gives it, never by way of a reciprocal; 0 where `divisor` is.
    fn over(self, divisor: Term<'b>) -> Term<'b> {
        self.tf("DivNoNan", &[divisor])
    }

    fn shift_right(self, bits: Term<'b>) -> Term<'b> {
        self.tf("RightShift", &[bits])
    }

    fn shift_left(self, bits: Term<'b>) -> Term<'b> {
        self.tf("LeftShift", &[bits])
    }

    /// The nearest integer to a float, with halves away from zero.
    fn round_to(self, dtype: DType) -> Term<'b> {
        // Adding a whole half would round the float just below a half up.
        let half = if self.dtype() == Some(DType::F64) {
            0.5_f64.next_down()
        } else {
            0.5_f32.next_down().into()
        };
        (self.term() + self.is_negative().select(self.like(-half), self.like(half))).cast(dtype)
    }

    /// The nearest integer to the quotient by a positive integer, with halves away from zero.
    fn divide_rounding(self, divisor: Term<'b>) -> Term<'b> {
        let half = divisor / 2;
        (self.term() + self.is_negative().select(-half, half)) / divisor
    }

    /// How many bits a positive 64-bit integer has.
    fn bit_length(self) -> Term<'b> {
        let powers = Tensor::vector((0..63).map(|bit| 1_i64 << bit).collect());
        let reached = self.term().expand_dims(-1).ge(self.term().builder().literal(powers));
        reached.cast(DType::I64).along("Sum", &[-1], false)
    }

    fn reshaped(self, sizes: &[i32]) -> Term<'b> {
        self.term().reshape(self.term().builder().ints(sizes))
    }

    /// The one element of this, with rank 0.
    fn scalar(self) -> Term<'b> {
        if self.term().ty().shape().rank() == Some(0) { self.term() } else { self.reshaped(&[]) }
    }

    fn transposed(self, order: &[i32]) -> Term<'b> {
        self.tf("Transpose", &[self.term().builder().ints(order)])
    }

    /// The reduction `name` along `axes`.
    fn along(self, name: &str, axes: &[i32], keep_dims: bool) -> Term<'b> {
        self.tf_with(name, &[self.term().builder().ints(axes)], attributes!(keep_dims = keep_dims))
    }

    /// The slices at `indices` along `axis`.
    fn take(self, indices: Term<'b>, axis: i32) -> Term<'b> {
        self.tf("GatherV2", &[indices, self.term().builder().int(axis)])
    }

    /// `self[..., start:end]`, where an `end` of 0 means all the rest.
    fn columns(self, start: i32, end: i32) -> Term<'b> {
        let bounds = [start, end, 1].map(|bound| self.term().builder().ints(&[0, bound]));
        let end_mask = if end == 0 { 2_i64 } else { 0 };
        self.tf_with(
            "StridedSlice",
            &bounds,
            attributes!(ellipsis_mask = 1_i64, end_mask = end_mask),
        )
    }

    /// `self[..., index]`.
    fn column(self, index: i32) -> Term<'b> {
        let bounds = [index, index + 1, 1].map(|bound| self.term().builder().ints(&[0, bound]));
        self.tf_with(
            "StridedSlice",
            &bounds,
            attributes!(ellipsis_mask = 1_i64, shrink_axis_mask = 2_i64),
        )
    }

    /// The size of one axis, as a constant if it is known.
    fn length(self, axis: i32) -> Term<'b> {
        let ty = self.term().ty();
        let from_start = if axis < 0 { axis + ty.shape().rank().unwrap_or(0) as i32 } else { axis };
        let size = usize::try_from(from_start).ok().and_then(|axis| ty.shape().dim(axis).get());
        match size.and_then(|size| i32::try_from(size).ok()) {
            Some(size) => self.term().builder().int(size),
            None => self.term().dim(axis),
        }
    }

    /// This as a matrix with `width` columns.
    fn rows(self, width: Term<'b>) -> Term<'b> {
        self.term().reshape(stack([width.like(-1), width], 0))
    }

    /// This matrix, with its rows arranged as the leading axes of `model` are.
    fn rows_like(self, model: Term<'b>) -> Term<'b> {
        self.term().reshape(model.shape().columns(0, -1).concat(self.length(1).expand_dims(0)))
    }

    /// The product with the transpose of `weights`.
    fn times_rows_of(self, weights: Term<'b>) -> Term<'b> {
        self.tf_with("MatMul", &[weights], attributes!(transpose_b = true))
    }
}

impl<'b> Formulas<'b> for Term<'b> {
    fn term(self) -> Term<'b> {
        self
    }
}

/// A string attribute.
pub(crate) fn text(text: &str) -> Name {
    Name::new(text)
}

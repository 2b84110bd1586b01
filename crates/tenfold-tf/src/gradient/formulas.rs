//! What the rules of gradients add to [`Term`]. All of it works on unknown sizes and ranks, and
//! builds constants where it can, so that the types of gradients stay exact.

use std::ops::{Add, Div, Mul, Sub};

use tenfold_ir::reverse::Contribution;
use tenfold_ir::{Builder, DType, Dim, NewOp, Result, Shape, Tensor, Values, error};

use super::Part;
use crate::runtime::ids::is_variant;
use crate::term::{Term, Terms};

macro_rules! functions {
    ($($method:ident $op:literal($($other:ident),*),)*) => {$(
        pub fn $method(self $(, $other: Term<'b>)*) -> Term<'b> {
            self.call($op, &[$($other),*])
        }
    )*};
}

impl<'b> Term<'b> {
    functions! {
        log "Log"(), sin "Sin"(), cos "Cos"(), sigmoid "Sigmoid"(), lgamma "Lgamma"(),
        le "LessEqual"(other), or "LogicalOr"(other), minimum "Minimum"(other),
        div_no_nan "DivNoNan"(divisor), transpose "Transpose"(axes), slice "Slice"(begin, size),
        gather_nd "GatherNd"(indices), segment_sum "UnsortedSegmentSum"(ids, count),
        sum "Sum"(axes),
    }

    /// Builds the op that a graph calls `name` on this and `others`.
    pub fn call(self, name: &str, others: &[Term<'b>]) -> Term<'b> {
        self.named(name, others, |op| op)
    }

    /// Builds the op that a graph calls `name`, and gives all of its results. After an error, there
    /// are as many as any rule reads.
    pub(crate) fn several(
        b: &'b Builder,
        name: &str,
        operands: &[Term<'b>],
        describe: impl FnOnce(NewOp) -> NewOp,
    ) -> Vec<Term<'b>> {
        let build = || {
            let def = crate::formats::find_op(name);
            let def = def.ok_or_else(|| error!("needs tf.{name}, which is not supported"))?;
            let operands: Values = operands.iter().map(|x| x.finish()).collect::<Result<_, _>>()?;
            b.build(describe(NewOp::of(def, &operands)))
        };
        match build() {
            Ok(results) => results.iter().map(|result| b.term(result)).collect(),
            Err(error) => vec![Term::failed(b, error); 8],
        }
    }

    pub(crate) fn rank(self) -> Option<usize> {
        self.ty().shape().rank()
    }

    /// The rank, known or not.
    pub(crate) fn axis_count(self) -> Term<'b> {
        self.rank().map_or_else(|| self.shape().size(), |rank| self.builder().int(rank as i32))
    }

    /// The elements, if they are constant integers.
    pub(crate) fn known_ints(self) -> Option<Vec<i64>> {
        self.builder().operand(self.value()?).ints()
    }

    pub(crate) fn is_inexact(self) -> bool {
        self.ty().dtype().is_some_and(super::is_inexact)
    }

    pub(crate) fn is_complex(self) -> bool {
        self.ty().dtype().is_some_and(DType::is_complex)
    }

    /// What is known of the size of an axis, which may count from the end.
    pub(crate) fn known_length(self, axis: i32) -> Dim {
        let at = usize::try_from(axis).ok();
        let at = at.or_else(|| self.rank()?.checked_add_signed(axis as isize));
        at.map_or(Dim::UNKNOWN, |at| self.ty().shape().dim(at))
    }

    /// The size of an axis, which may count from the end.
    pub(crate) fn length(self, axis: i32) -> Term<'b> {
        match self.known_length(axis).get().and_then(|size| size.try_into().ok()) {
            Some(size) => self.builder().int(size),
            None => self.dim(axis),
        }
    }

    /// The elements of this vector from `start` up to `end`.
    pub(crate) fn between(self, start: Term<'b>, end: Term<'b>) -> Term<'b> {
        self.slice(start.expand_dims(0), (end - start).expand_dims(0))
    }

    /// The product of this vector's elements.
    pub(crate) fn product(self) -> Term<'b> {
        self.call("Prod", &[self.builder().int(0)])
    }

    /// This scalar and `others`, as a vector.
    pub(crate) fn pack(self, others: &[Term<'b>]) -> Term<'b> {
        self.call("Pack", others)
    }

    /// These axes of `x`, counted from the start.
    pub(crate) fn axes_of(self, x: Term<'b>) -> Term<'b> {
        let (axes, rank) = (self.cast(DType::I32), x.axis_count());
        (axes + rank).call("FloorMod", &[rank.maximum(self.builder().int(1))])
    }

    pub(crate) fn take(self, indices: Term<'b>) -> Term<'b> {
        self.take_along(indices, 0)
    }

    pub(crate) fn take_along(self, indices: Term<'b>, axis: i32) -> Term<'b> {
        self.call("GatherV2", &[indices, self.builder().int(axis)])
    }

    /// This, in the shape of `model`.
    pub fn reshape_like(self, model: Term<'b>) -> Term<'b> {
        let ty = model.ty();
        let dims = ty.shape().dims().filter(|dims| {
            dims.iter().filter(|dim| !dim.is_known()).count() == 1 && !dims.contains(&0.into())
        });
        let sizes = |dims: &[Dim]| dims.iter().map(|dim| dim.to_signed().try_into().ok()).collect();
        let sizes: Option<Vec<i32>> = dims.and_then(sizes);
        self.reshape(sizes.map_or_else(|| model.shape(), |sizes| self.builder().ints(&sizes)))
    }

    /// Zeros in this shape, which need nothing else of it; or a list of this length.
    pub(crate) fn zeros(self) -> Term<'b> {
        if is_variant(&self.ty()) {
            return super::tapes::blank_list(self);
        }
        self.shape().fill(self.scalar_like(0))
    }

    pub(crate) fn ones(self) -> Term<'b> {
        self.shape().fill(self.scalar_like(1))
    }

    /// This where `condition` holds, and zero elsewhere.
    pub(crate) fn only_where(self, condition: Term<'b>) -> Term<'b> {
        condition.select(self, self.scalar_like(0))
    }

    pub(crate) fn is_zero(self) -> Term<'b> {
        self.eq(self.scalar_like(0))
    }

    pub fn is_positive(self) -> Term<'b> {
        self.gt(self.scalar_like(0))
    }

    pub fn cast_like(self, model: Term<'b>) -> Term<'b> {
        self.cast(model.ty().element().clone())
    }

    /// The complex conjugate; a real number is its own.
    pub(crate) fn conj(self) -> Term<'b> {
        if self.is_complex() { self.call("Conj", &[]) } else { self }
    }

    /// `tf.Real` or `tf.Imag`.
    pub(crate) fn part(self, name: &str) -> Term<'b> {
        self.named(name, &[], |op| op.attribute("Tout", self.ty().dtype().map(DType::real)))
    }

    /// This without its imaginary part, in the same type.
    pub(crate) fn real(self) -> Term<'b> {
        if self.is_complex() { self.part("Real").cast_like(self) } else { self }
    }

    /// This gradient, through a function with that derivative.
    pub(crate) fn times(self, derivative: Term<'b>) -> Term<'b> {
        self * derivative.conj()
    }

    pub fn sum_all(self) -> Term<'b> {
        self.sum(self.axis_count().range())
    }

    /// A reduction such as `Sum`, which keeps `axes` with size 1.
    pub(crate) fn keeping(self, name: &str, axes: Term<'b>) -> Term<'b> {
        self.named(name, &[axes], |op| op.attribute("keep_dims", true))
    }

    /// This, summed over the axes along which `x` was broadcast against the shape `other`.
    pub(crate) fn sum_to(self, x: Term<'b>, other: &Shape) -> Term<'b> {
        if *other == Shape::SCALAR {
            return self;
        }
        let (b, ty) = (self.builder(), x.ty());
        let Some((added, ones)) = broadcast_axes(ty.shape(), other) else {
            let axes = x.shape().call("BroadcastGradientArgs", &[self.shape()]);
            return self.sum(axes).reshape_like(x);
        };
        let kept = if ones.is_empty() { self } else { self.keeping("Sum", b.ints(&ones)) };
        if added == 0 { kept } else { kept.sum(b.ints(&Vec::from_iter(0..added))) }
    }

    /// Like [`Term::sum_to`], where only the axes before the last two broadcast.
    pub(crate) fn sum_to_batches(self, x: Term<'b>, other: Term<'b>) -> Term<'b> {
        let batch = |dims: &[Dim]| match dims.len().saturating_sub(2) {
            0 => Shape::SCALAR,
            rank => dims[..rank].iter().copied().chain([1.into(); 2]).collect(),
        };
        self.sum_to(x, &other.ty().shape().dims().map_or(Shape::UNRANKED, batch))
    }

    /// This gradient where `condition` holds, and where it does not.
    pub(crate) fn shared_by(self, condition: Term<'b>) -> [Term<'b>; 2] {
        [self.only_where(condition), condition.select(self.scalar_like(0), self)]
    }

    /// This gradient in equal shares for the elements that are `chosen` along `axes`.
    pub(crate) fn shared_among(self, chosen: Term<'b>, axes: Term<'b>) -> Term<'b> {
        (self / chosen.cast_like(self).keeping("Sum", axes)).only_where(chosen)
    }

    /// This gradient of `x.take(indices)`, as a part of the gradient of `x`.
    pub(crate) fn as_rows_of(self, x: Term<'b>, indices: Term<'b>) -> Result<Contribution<Part>> {
        let values = match indices.rank() {
            Some(1) => self,
            _ => self.reshape(x.dims_from(1).after(indices.size())),
        };
        let (indices, values) = (indices.flatten().finish()?, values.finish()?);
        Ok(Contribution::Part(Part::Rows { indices, values }))
    }

    /// The gradient of `x`, from this one of its elements at `indices` along `axis`.
    pub(crate) fn put_along(self, x: Term<'b>, indices: Term<'b>, axis: i32) -> Term<'b> {
        let (at, one) = (self.builder().int(axis).axes_of(x), self.builder().int(1));
        let before = x.shape().between(one - 1, at).product();
        let after = x.shape().between(at + 1, x.axis_count()).product();
        let sizes = before.pack(&[indices.length(axis), after]);
        let starts = (before.range() * x.length(axis)).reshape(before.pack(&[one, one]));
        let places = (starts + indices.cast(DType::I32).reshape(sizes)) * after + after.range();
        self.reshape(sizes).segment_sum(places, x.size()).reshape_like(x)
    }

    /// This, with all axes but the last made one.
    pub fn as_matrix(self) -> Term<'b> {
        let rows = match self.known_length(-1).get() {
            Some(1..) => self.builder().int(-1),
            _ => self.shape().between(self.builder().int(0), self.axis_count() - 1).product(),
        };
        self.reshape(rows.pack(&[self.length(-1)]))
    }

    /// The product of the matrices in the last two axes, either of which may be made its adjoint.
    pub(crate) fn matmul(self, other: Term<'b>, adjoints: [bool; 2]) -> Term<'b> {
        self.named("BatchMatMulV2", &[other], |op| {
            op.attribute("adj_x", adjoints[0]).attribute("adj_y", adjoints[1])
        })
    }

    /// The conjugate transposes of the matrices in the last two axes.
    pub(crate) fn adjoint(self) -> Term<'b> {
        let first = self.axis_count() - 2;
        self.transpose(first.range().concat((first + 1).pack(&[first]))).conj()
    }

    /// The lower or the upper triangles of the matrices in the last two axes.
    pub(crate) fn triangle(self, is_lower: bool) -> Term<'b> {
        let [lower, upper] = [is_lower, !is_lower]
            .map(|is_kept| self.builder().literal(Tensor::scalar(-i64::from(is_kept))));
        self.call("MatrixBandPart", &[lower, upper])
    }
}

/// How many axes broadcasting puts before those of `own`, and which of the others it may stretch.
/// `None` if a size that is not known decides.
fn broadcast_axes(own: &Shape, other: &Shape) -> Option<(i32, Vec<i32>)> {
    let (own, other) = (own.dims()?, other.dims()?);
    let rank = own.len().max(other.len());
    let mut ones = Vec::new();
    for ((own, other), axis) in own.iter().rev().zip(other.iter().rev()).zip((0..rank).rev()) {
        if *other != 1 && own.get()? == 1 {
            ones.insert(0, axis as i32);
        }
    }
    Some(((rank - own.len()) as i32, ones))
}

macro_rules! float_operators {
    ($($operator:ident $method:ident,)*) => {$(
        impl<'b> $operator<f64> for Term<'b> {
            type Output = Term<'b>;

            fn $method(self, other: f64) -> Term<'b> {
                self.$method(self.scalar_like(other))
            }
        }
    )*};
}
float_operators!(Add add, Sub sub, Mul mul, Div div,);

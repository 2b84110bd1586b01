//! What rules ask of operands and results, with the messages for wrong answers.

use tenfold_ir::{DeclaredTypes, Dim, Dims, Error, Operand, Result, Shape, Type, ensure, error};
use tenfold_tensor::limits::MAX_RANK;

/// Every check passes while its answer is unknown. `name` is the operand's, for messages.
pub trait OperandRules {
    /// The sizes, if the rank is known.
    fn dims(&self) -> Option<&[Dim]>;

    /// The size of the axis that is `count` before the end.
    fn dim_from_end(&self, count: usize) -> Dim;

    /// A result with these elements and this shape.
    fn with_shape(&self, shape: Shape) -> Result<Type>;

    /// A result with these elements and these sizes.
    fn with_dims<D: Into<Dim>>(&self, dims: impl IntoIterator<Item = D>) -> Result<Type> {
        self.with_shape(dims.into_iter().collect())
    }

    /// A result with these elements, of which nothing else is known.
    fn unranked(&self) -> Result<Type> {
        self.with_shape(Shape::UNRANKED)
    }

    /// A result with these elements and this rank, of unknown sizes.
    fn same_rank(&self) -> Result<Type> {
        self.with_shape(self.dims().map_or(Shape::UNRANKED, |dims| Shape::of_rank(dims.len())))
    }

    fn expect_rank(&self, name: &str, rank: usize) -> Result<()>;

    fn expect_rank_at_least(&self, name: &str, rank: usize) -> Result<()>;

    fn expect_shape(&self, name: &str, shape: &Shape) -> Result<()>;

    fn expect_one_element(&self, name: &str) -> Result<()>;

    /// Expects a vector with an entry for each axis of `tensor`.
    fn expect_one_per_axis(&self, name: &str, tensor: &Operand) -> Result<()>;

    /// The shape whose sizes this vector holds, as far as they are known.
    fn to_shape(&self, name: &str) -> Result<Shape>;

    /// The integers, which a lowering needs to be constant.
    fn fixed_ints(&self, name: &str) -> Result<Vec<i64>>;

    /// Like [`OperandRules::fixed_ints`], for one integer.
    fn fixed_int(&self, name: &str) -> Result<i64> {
        self.expect_one_element(name)?;
        Ok(self.fixed_ints(name)?[0])
    }
}

impl OperandRules for Operand {
    fn dims(&self) -> Option<&[Dim]> {
        self.shape().dims()
    }

    fn dim_from_end(&self, count: usize) -> Dim {
        let axis = self.rank().and_then(|rank| rank.checked_sub(count));
        axis.map_or(Dim::UNKNOWN, |axis| self.dim(axis))
    }

    fn with_shape(&self, shape: Shape) -> Result<Type> {
        Ok(self.ty.with_shape(shape))
    }

    fn expect_rank(&self, name: &str, rank: usize) -> Result<()> {
        let found = self.rank().unwrap_or(rank);
        ensure!(found == rank, "needs '{name}' to have rank {rank}, but got rank {found}");
        Ok(())
    }

    fn expect_rank_at_least(&self, name: &str, rank: usize) -> Result<()> {
        let found = self.rank().unwrap_or(rank);
        ensure!(found >= rank, "needs '{name}' to have rank {rank} or more, but got rank {found}");
        Ok(())
    }

    fn expect_shape(&self, name: &str, shape: &Shape) -> Result<()> {
        let found = self.shape();
        ensure!(
            found.is_compatible(shape),
            "needs '{name}' to have shape {shape}, but got {found}"
        );
        Ok(())
    }

    fn expect_one_element(&self, name: &str) -> Result<()> {
        let count = self.shape().element_count();
        ensure!(count.is_compatible(1), "needs '{name}' to be one value, but got {count}");
        Ok(())
    }

    fn expect_one_per_axis(&self, name: &str, tensor: &Operand) -> Result<()> {
        self.expect_rank(name, 1)?;
        let (count, rank) = (self.dim(0), Dim::from(tensor.rank()));
        ensure!(
            count.is_compatible(rank),
            "needs one entry of '{name}' per axis, but got {count} for rank {rank}"
        );
        Ok(())
    }

    fn to_shape(&self, name: &str) -> Result<Shape> {
        // TensorFlow takes a scalar for a vector of one size.
        if self.rank() != Some(0) {
            self.expect_rank(name, 1)?;
        }
        let Some(rank) = self.shape().element_count().get() else { return Ok(Shape::UNRANKED) };
        ensure!(rank <= MAX_RANK, "needs at most {MAX_RANK} entries in '{name}', but got {rank}");
        let Some(sizes) = self.ints() else { return Ok(Shape::of_rank(rank)) };
        sizes.into_iter().map(|size| to_size(name, size)).collect()
    }

    fn fixed_ints(&self, name: &str) -> Result<Vec<i64>> {
        self.ints().ok_or_else(|| depends_on_data(&format!("a '{name}' that")))
    }
}

/// What a lowering asks of `self.declared`.
pub trait ResultRules {
    /// The sizes of the first result.
    fn sizes(&self) -> Result<Dims>;

    /// The number of elements in the first result.
    fn elements(&self) -> u64;
}

impl ResultRules for DeclaredTypes {
    fn sizes(&self) -> Result<Dims> {
        let sizes = self.first().and_then(|ty| ty.shape().to_static());
        sizes.ok_or_else(|| depends_on_data("a result whose shape"))
    }

    fn elements(&self) -> u64 {
        self.first().map_or(0, |ty| elements(ty.shape()))
    }
}

/// The number of elements, for counting FLOPs.
pub fn elements(shape: &Shape) -> u64 {
    shape.element_count().get().unwrap_or(0) as u64
}

pub fn depends_on_data(what: &str) -> Error {
    error!("has {what} depends on data, which is not supported")
        .help("it must follow from constants and the shapes of the model's inputs")
}

/// The index of an axis that may count from the end.
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let index = if axis < 0 { axis + rank as i64 } else { axis };
    let index = usize::try_from(index).ok().filter(|&index| index < rank);
    index.ok_or_else(|| error!("needs an axis in [-{rank}, {rank}), but got {axis}"))
}

/// Like [`resolve_axis`], for several axes that must all differ.
pub fn resolve_distinct_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let index = resolve_axis(axis, rank)?;
        ensure!(!resolved.contains(&index), "needs distinct axes, but got axis {index} twice");
        resolved.push(index);
    }
    Ok(resolved)
}

/// An entry of the operand or attribute `name`, which must not be negative.
pub fn to_size(name: &str, value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| error!("needs '{name}' not to be negative, but got {value}"))
}

/// The shape that all of `operands` have.
pub fn common_shape<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Result<Shape> {
    operands.into_iter().try_fold(Shape::UNRANKED, |shape, operand| {
        let other = operand.shape();
        let merged = shape.merge(other);
        merged.ok_or_else(|| error!("needs operands of one shape, but got {shape} and {other}"))
    })
}

/// The first of a list of operands that must not be empty.
pub fn first<'a>(name: &str, operands: &'a [Operand]) -> Result<&'a Operand> {
    operands.first().ok_or_else(|| error!("needs at least one tensor in '{name}'"))
}

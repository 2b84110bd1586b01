//! Giving the same elements another shape, or repeating them to fill one.

use tenfold_tensor::limits::MAX_RANK;

use super::prelude::*;

family![Reshape, Squeeze, ExpandDims, BroadcastTo, Tile];

op! {
    /// The same elements in the shape `shape`, in which one -1 stands for whatever fits.
    Pure "tf.Reshape" Reshape(tensor: Tensor, shape: Index) -> output
}

impl Rules for Reshape {
    fn infer(&self) -> Result<Type> {
        let Some(sizes) = self.shape.ints().filter(|sizes| sizes.len() <= MAX_RANK) else {
            return self.tensor.with_shape(self.shape.to_shape("shape")?);
        };
        if self.shape.rank() != Some(0) {
            self.shape.expect_rank("shape", 1)?;
        }
        let open: Vec<usize> = (0..sizes.len()).filter(|&axis| sizes[axis] < 0).collect();
        let is_plain = open.len() <= 1 && sizes.iter().all(|&size| size >= -1);
        ensure!(is_plain, "takes no negative size but one -1, and got {sizes:?}");
        let mut dims: Vec<Dim> = sizes.iter().map(|&size| Dim::from_signed(size)).collect();
        if let ([axis], Some(old)) = (&open[..], self.tensor.dims()) {
            // Zeros on both sides cancel, so that an empty batch keeps the sizes of its rows.
            let cancels = sizes.contains(&0);
            let count: Dim = old.iter().copied().filter(|&dim| !(cancels && dim == 0)).product();
            let given: Dim = dims.iter().copied().filter(|dim| dim.get() > Some(0)).product();
            dims[*axis] = count.map(|count| count / given.get().unwrap_or(1));
        }
        let (old, new) = (self.tensor.shape(), Shape::from(&dims[..]));
        ensure!(
            old.element_count().is_compatible(new.element_count()),
            "cannot give the {} elements of shape {old} the shape {sizes:?}",
            old.element_count()
        );
        self.tensor.with_shape(new)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.tensor).reshape(self.declared.sizes()?))
    }
}

op! {
    /// Removes the axes `squeeze_dims`, or if there are none, every axis of size 1.
    Pure "tf.Squeeze" Squeeze(input: Tensor) { squeeze_dims: List<i64> = List::default() } -> output
}

impl Rules for Squeeze {
    fn infer(&self) -> Result<Type> {
        let Some(dims) = self.input.dims() else { return self.input.unranked() };
        if self.squeeze_dims.is_empty() {
            let kept = dims.iter().copied().filter(|&dim| dim != 1);
            let is_static = self.input.shape().is_static();
            return if is_static { self.input.with_dims(kept) } else { self.input.unranked() };
        }
        let mut kept: Vec<Option<Dim>> = dims.iter().copied().map(Some).collect();
        for &axis in self.squeeze_dims.iter() {
            let index = resolve_axis(axis, dims.len())?;
            let size = dims[index];
            ensure!(size.is_compatible(1), "needs axis {axis} to have size 1, but got {size}");
            kept[index] = None;
        }
        self.input.with_dims(kept.into_iter().flatten())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.input).reshape(self.declared.sizes()?))
    }
}

op! {
    /// Adds an axis of size 1, which is axis `dim` of the result.
    Pure "tf.ExpandDims" ExpandDims(input: Tensor, dim: Index) -> output
}

impl Rules for ExpandDims {
    fn verify(&self) -> Result<()> {
        self.dim.expect_one_element("dim")
    }

    fn infer(&self) -> Result<Type> {
        let Some(dims) = self.input.dims() else { return self.input.unranked() };
        let rank = dims.len() + 1;
        let Some(axis) = self.dim.int() else { return self.input.with_shape(Shape::of_rank(rank)) };
        let (before, after) = dims.split_at(resolve_axis(axis, rank)?);
        self.input.with_dims([before, &[1.into()], after].concat())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.input).reshape(self.declared.sizes()?))
    }
}

op! {
    /// Repeats `input` to fill `shape`, as NumPy does.
    Pure "tf.BroadcastTo" BroadcastTo(input: Tensor, shape: Index) -> output
}

impl Rules for BroadcastTo {
    fn infer(&self) -> Result<Type> {
        let (old, new) = (self.input.shape(), self.shape.to_shape("shape")?);
        let fits = old.broadcast(&new).is_ok_and(|both| both.is_compatible(&new));
        ensure!(fits, "cannot broadcast shape {old} to {new}");
        self.input.with_shape(new)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.expr(&self.input).broadcast_to(self.declared.sizes()?))
    }
}

op! {
    /// Repeats `input` `multiples[i]` times along each axis `i`.
    Pure "tf.Tile" Tile(input: Tensor, multiples: Index) -> output
}

impl Rules for Tile {
    fn verify(&self) -> Result<()> {
        self.multiples.expect_one_per_axis("multiples", &self.input)
    }

    fn infer(&self) -> Result<Type> {
        let multiples = self.multiples.to_shape("multiples")?;
        let Some(multiples) = multiples.dims() else { return self.input.same_rank() };
        self.input
            .with_dims(multiples.iter().enumerate().map(|(axis, &n)| self.input.dim(axis) * n))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        // [d0, d1] -> [m0, d0, m1, d1] -> [m0 * d0, m1 * d1]
        let (x, sizes) = (b.expr(&self.input), self.declared.sizes()?);
        let wide = sizes.iter().zip(x.dims()).flat_map(|(size, dim)| [size / dim, dim]);
        let odd_axes = (0..x.rank()).map(|axis| 2 * axis + 1);
        Ok(x.broadcast_in_dim(wide, odd_axes).reshape(sizes))
    }
}

gradients! { |op, g|
    Reshape | ExpandDims | Squeeze(x) => g.reshape_like(x);
    BroadcastTo(x) -> y => g.sum_to(x, y.ty().shape());
    Tile(x, multiples) => {
        // [m0 * d0, m1 * d1] -> [m0, d0, m1, d1] -> [d0, d1]
        let pairs = multiples.cast(DType::I32).pack(&[x.shape()]).transpose(op.ints(&[1, 0]));
        g.reshape(pairs.flatten()).sum(x.axis_count().range() * 2)
    };
}

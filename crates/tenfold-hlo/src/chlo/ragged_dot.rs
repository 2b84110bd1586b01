//! Matrix products over groups of unequal size.

use tenfold_ir::{Attribute, Builder, DType, Dim, Result, Type, Types, Values, ensure, error};
use tenfold_ir::{AttributeValue, Attributes, family, smallvec};

use crate::attributes::{DotDimensions, Field, attribute_struct};
use crate::rules::{Rules, one, op};
use crate::{Build, Expr, ops};

family![RaggedDot];

attribute_struct! {
    /// The axes of a `dot_general`, the left operand's ragged axis, and the right one's axis of
    /// groups.
    RaggedDotDimensions "chlo.ragged_dot" {
        lhs_batching_dimensions: Vec<usize>,
        rhs_batching_dimensions: Vec<usize>,
        lhs_contracting_dimensions: Vec<usize>,
        rhs_contracting_dimensions: Vec<usize>,
        lhs_ragged_dimensions: Vec<usize>,
        rhs_group_dimensions: Vec<usize>,
    }
}

op! {
    /// A `dot_general` in which `group_sizes` cuts one axis of `lhs` into runs. Runs of rows each
    /// meet their own slice of `rhs`; runs of a contracted axis each give their own result.
    Pure "chlo.ragged_dot" RaggedDot(lhs: Tensor, rhs: Tensor, group_sizes: Int) {
        axes "ragged_dot_dimension_numbers": RaggedDotDimensions,
        precision_config: Option<Attribute>,
    } -> result
}

/// What the ragged axis is, with its position among the axes of its kind.
#[derive(Clone, Copy)]
enum Ragged {
    Rows(usize),
    Contracted(usize),
    Batch,
}

impl RaggedDot {
    /// The axes of an operand that are none of `used`, which must be different and exist.
    fn free_axes(rank: Option<usize>, used: &[&[usize]]) -> Result<Vec<usize>> {
        let (rank, used) =
            (rank.ok_or_else(|| error!("needs operands of known rank"))?, used.concat());
        let free: Vec<usize> = (0..rank).filter(|axis| !used.contains(axis)).collect();
        ensure!(
            free.len() + used.len() == rank,
            "needs different axes below {rank}, but got {used:?}"
        );
        Ok(free)
    }

    fn rows(&self) -> Result<Vec<usize>> {
        let axes = &self.axes;
        Self::free_axes(
            self.lhs.rank(),
            &[&axes.lhs_batching_dimensions, &axes.lhs_contracting_dimensions],
        )
    }

    fn ragged(&self) -> Result<Ragged> {
        let [axis] = self.axes.lhs_ragged_dimensions[..] else {
            return Err(error!("needs exactly one ragged axis"));
        };
        let position = |axes: &[usize]| axes.iter().position(|&other| other == axis);
        let ragged = (position(&self.rows()?).map(Ragged::Rows))
            .or(position(&self.axes.lhs_contracting_dimensions).map(Ragged::Contracted))
            .or(position(&self.axes.lhs_batching_dimensions).map(|_| Ragged::Batch))
            .ok_or_else(|| error!("has no axis {axis} in 'lhs'"))?;
        let (groups, needed) =
            (self.axes.rhs_group_dimensions.len(), matches!(ragged, Ragged::Rows(_)).into());
        ensure!(groups == needed, "needs {needed} axes of groups in 'rhs', but got {groups}");
        Ok(ragged)
    }

    /// Whether each index of `axis` in a tensor like `x` lies in `group`. The axes `outer` are
    /// those that may have group sizes of their own.
    fn mask<'b>(&self, x: Expr<'b>, outer: &[usize], axis: usize, group: usize) -> Expr<'b> {
        let sizes = x.builder().expr(&self.group_sizes).convert(DType::I64);
        let outer = if sizes.rank() == 1 { &[] } else { outer };
        let edge =
            |groups| sizes.slice_axis(-1, 0..groups).sum(-1).broadcast_in_dim(x.dims(), outer);
        let index = x.builder().iota(DType::I64, x.dims(), axis);
        index.ge(edge(group)) & index.lt(edge(group + 1))
    }

    fn product<'b>(&self, lhs: Expr<'b>, rhs: Expr<'b>, dims: &[usize]) -> Expr<'b> {
        let group_axis = self.axes.rhs_group_dimensions.first().copied().unwrap_or(usize::MAX);
        let ungrouped =
            |axes: &[usize]| axes.iter().map(|&a| a - usize::from(a > group_axis)).collect();
        let axes = DotDimensions {
            lhs_batching_dimensions: self.axes.lhs_batching_dimensions.clone(),
            rhs_batching_dimensions: ungrouped(&self.axes.rhs_batching_dimensions),
            lhs_contracting_dimensions: self.axes.lhs_contracting_dimensions.clone(),
            rhs_contracting_dimensions: ungrouped(&self.axes.rhs_contracting_dimensions),
        };
        let ty = self.declared[0].with_shape(dims.into());
        lhs.op::<ops::DotGeneral>(&[rhs], |op| {
            op.attribute("dot_dimension_numbers", axes).result(ty)
        })
    }
}

impl Rules for RaggedDot {
    fn infer(&self) -> Result<Types> {
        let (axes, lhs, rhs) = (&self.axes, &self.lhs, &self.rhs);
        let (batch, contracted) = (&axes.lhs_batching_dimensions, &axes.lhs_contracting_dimensions);
        let used: [&[usize]; 3] = [
            &axes.rhs_batching_dimensions,
            &axes.rhs_contracting_dimensions,
            &axes.rhs_group_dimensions,
        ];
        let (rows, columns) = (self.rows()?, Self::free_axes(rhs.rank(), &used)?);
        for (left, right) in [(batch, used[0]), (contracted, used[1])] {
            let agree = |(&a, &b): (&usize, &usize)| lhs.dim(a).is_compatible(rhs.dim(b));
            ensure!(
                left.len() == right.len() && left.iter().zip(right).all(agree),
                "needs equal sizes for axes {left:?} of 'lhs' and {right:?} of 'rhs'"
            );
        }
        let Some([outer @ .., groups]) = self.group_sizes.shape().dims() else {
            return Err(error!("needs 'group_sizes' of rank 1 or more"));
        };
        let ragged = self.ragged()?;
        let before = match ragged {
            Ragged::Rows(position) => [batch, &rows[..position]].concat(),
            Ragged::Contracted(position) => [batch, &contracted[..position]].concat(),
            Ragged::Batch => {
                batch.iter().copied().take_while(|&a| a != axes.lhs_ragged_dimensions[0]).collect()
            }
        };
        let fits = outer.len() == before.len()
            && outer.iter().zip(&before).all(|(size, &axis)| size.is_compatible(lhs.dim(axis)));
        ensure!(
            outer.is_empty() || fits,
            "needs group sizes for each index of axes {before:?} of 'lhs'"
        );
        ensure!(
            used[2].iter().all(|&axis| groups.is_compatible(rhs.dim(axis))),
            "needs a slice of 'rhs' for each of the {groups} groups"
        );
        let leading: Option<Dim> = matches!(ragged, Ragged::Contracted(_)).then_some(*groups);
        let dims = leading.into_iter().chain(batch.iter().chain(&rows).map(|&axis| lhs.dim(axis)));
        let element = self.declared.first().unwrap_or(&lhs.ty).element().clone();
        one(Type::tensor(dims.chain(columns.iter().map(|&axis| rhs.dim(axis))).collect(), element))
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let (lhs, rhs, axes) = (b.expr(&self.lhs), b.expr(&self.rhs), &self.axes);
        let (groups, dims) = (b.expr(&self.group_sizes).dim(-1), self.declared[0].static_dims()?);
        let zeros = b.full(self.declared[0].storage().unwrap_or(lhs.dtype()), &dims, 0);
        let result = match self.ragged()? {
            Ragged::Batch => self.product(lhs, rhs, &dims),
            Ragged::Rows(position) => {
                let axis = axes.lhs_batching_dimensions.len() + position;
                let (outer, group_axis) = (Vec::from_iter(0..axis), axes.rhs_group_dimensions[0]);
                (0..groups).try_fold(zeros, |result, group| {
                    let matrix = rhs.slice_axis(group_axis, group..group + 1).squeeze(group_axis);
                    let inside = self.mask(result, &outer, axis, group);
                    let result = inside.select(self.product(lhs, matrix, &dims), result);
                    b.check().map(|()| result)
                })?
            }
            Ragged::Contracted(_) if groups == 0 => zeros,
            Ragged::Contracted(position) => {
                let sides = [
                    (lhs, &axes.lhs_batching_dimensions, &axes.lhs_contracting_dimensions),
                    (rhs, &axes.rhs_batching_dimensions, &axes.rhs_contracting_dimensions),
                ];
                let product = |group| {
                    let [lhs, rhs] = sides.map(|(x, batch, contracted)| {
                        let outer = [batch, &contracted[..position]].concat();
                        self.mask(x, &outer, contracted[position], group).select(x, 0)
                    });
                    let product = self.product(lhs, rhs, &dims[1..]);
                    b.check().map(|()| product)
                };
                b.stack(&(0..groups).map(product).collect::<Result<Vec<_>>>()?, 0)
            }
        };
        Ok(Some(smallvec![result.finish()?]))
    }
}

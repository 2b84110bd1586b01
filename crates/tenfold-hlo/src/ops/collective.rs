//! Ops that every process of a group runs together.

use tenfold_ir::{
    Attribute, Body, Builder, Dim, NewOp, Operand, Result, Shape, Tensor, Type, Types,
};
use tenfold_ir::{Values, ensure, error, family};

use super::groups::{Groups, expect_distinct, replicas_or_partitions};
use crate::attributes::{ChannelHandle, Pairs, Rows};
use crate::interpreter::grid::{Ids, Route};
use crate::interpreter::{Data, Known, Run, body, movement, single};
use crate::rules::{Rules, Style, one, op};
use crate::{Build, typing};

family![
    AllGather,
    AllReduce,
    ReduceScatter,
    AllToAll,
    CollectiveBroadcast,
    CollectivePermute,
    CollectiveReduce,
    CrossReplicaSum,
];

/// The operand's type with one size changed.
fn resized(
    ty: &Type,
    name: &str,
    axis: usize,
    size: impl FnOnce(Dim) -> Result<Dim>,
) -> Result<Type> {
    let mut dims = typing::type_dims(ty)?.to_vec();
    typing::expect_axes(name, &[axis], dims.len())?;
    dims[axis] = size(dims[axis])?;
    Ok(ty.with_shape(dims[..].into()))
}

fn divided(size: Dim, parts: Dim) -> Result<Dim> {
    let Some((size, parts)) = size.get().zip(parts.get()) else { return Ok(Dim::UNKNOWN) };
    ensure!(
        parts > 0 && size % parts == 0,
        "cannot split an axis of size {size} into {parts} parts"
    );
    Ok((size / parts).into())
}

/// One of `count` equal parts along `axis`.
fn part(tensor: &Tensor, axis: usize, index: usize, count: usize) -> Result<Tensor> {
    let mut dims = tensor.shape().to_vec();
    dims[axis] = divided(dims[axis].into(), count.into())?.get().unwrap_or(0);
    let starts = movement::spread(dims.len(), &[axis], &[index * dims[axis]]);
    movement::slice(tensor, &dims, &starts, &movement::ones(dims.len()))
}

fn reduced_types(operands: &[Operand], computation: &Body) -> Result<Types> {
    let reduced = |operand: &Operand| {
        let elements =
            typing::combined_elements("computation", computation, std::slice::from_ref(operand))?;
        Ok(operand.ty.with_element(elements[0].clone()))
    };
    operands.iter().map(reduced).collect()
}

/// This process's place in its group, the group's size, and each operand combined over the group.
fn reduce(
    run: &Run,
    groups: &Groups,
    operands: &[Operand],
    computation: &Body,
) -> Result<(usize, usize, Vec<Tensor>)> {
    let promoted =
        |operand| Ok(body::promoted(std::slice::from_ref(operand), computation)?.remove(0));
    let (place, shared) =
        groups.exchange(run, operands.iter().map(promoted).collect::<Result<_>>()?)?;
    let combine = |total: Tensor, next: &Tensor| {
        let mut pairs = (0..total.len()).zip(0..);
        body::accumulate(run, computation, &[total], std::slice::from_ref(next), &mut pairs)?
            .remove(0)
            .into_tensor()
    };
    let totals = shared.iter().map(|all| all[1..].iter().try_fold(all[0].clone(), combine));
    Ok((place, shared.first().map_or(1, Vec::len), totals.collect::<Result<_>>()?))
}

fn zeros_like(tensor: &Tensor) -> Result<Tensor> {
    Ok(Tensor::full(tensor.dtype(), tensor.shape(), 0)?)
}

op! {
    /// Joins the group's operands along `all_gather_dim`.
    Effectful "stablehlo.all_gather" AllGather(operands: [Tensor]) {
        all_gather_dim: usize,
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
        use_global_device_ids: Option<Attribute>,
    } -> [results]
}

op! {
    /// Combines the group's operands, element by element.
    Effectful "stablehlo.all_reduce" AllReduce(operands: [Tensor]) {
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
        use_global_device_ids: Option<Attribute>,
    } regions(computation) -> [results]
}

op! {
    /// An `all_reduce` of which each process keeps its own part along `scatter_dimension`.
    Effectful "stablehlo.reduce_scatter" ReduceScatter(operand: Tensor) {
        scatter_dimension: usize,
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
        use_global_device_ids: Option<Attribute>,
    } regions(computation) -> result
}

op! {
    /// An `all_reduce` for each group's root, as in `collective_broadcast`; the others get zeros.
    Effectful "stablehlo.collective_reduce" CollectiveReduce(operands: [Tensor]) {
        has_dynamic_root: Option<Attribute>,
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
        use_global_device_ids: Option<Attribute>,
    } regions(computation) -> [results]
}

macro_rules! groups {
    ($op:ident) => {
        Groups::spanning(&$op.replica_groups, &$op.channel_handle, &$op.use_global_device_ids)?
    };
}

impl Rules for AllGather {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let count = groups!(self).verify()?;
        let gathered = |x: &Operand| {
            resized(&x.ty, "all_gather_dim", self.all_gather_dim, |size| Ok(size * count))
        };
        self.operands.iter().map(gathered).collect()
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (_, shared) = groups!(self).exchange(run, self.operands.data()?)?;
        let joined =
            shared.iter().map(|all| Ok(movement::concatenate(all, self.all_gather_dim)?.into()));
        run.checked(joined.collect::<Result<_>>()?)
    }
}

impl Rules for AllReduce {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        groups!(self).verify()?;
        reduced_types(&self.operands, &self.computation)
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (.., totals) = reduce(run, &groups!(self), &self.operands, &self.computation)?;
        Ok(totals.into_iter().map(Into::into).collect())
    }
}

impl Rules for ReduceScatter {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let count = groups!(self).verify()?;
        let whole = reduced_types(std::slice::from_ref(&self.operand), &self.computation)?;
        one(resized(&whole[0], "scatter_dimension", self.scatter_dimension, |size| {
            divided(size, count)
        })?)
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (place, count, totals) =
            reduce(run, &groups!(self), std::slice::from_ref(&self.operand), &self.computation)?;
        run.checked(single(part(&totals[0], self.scatter_dimension, place, count)?)?)
    }
}

impl Rules for CollectiveReduce {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        groups!(self).verify()?;
        reduced_types(split_roots(&self.operands, &self.has_dynamic_root)?.0, &self.computation)
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (data, roots) = split_roots(&self.operands, &self.has_dynamic_root)?;
        let (place, size, totals) = reduce(run, &groups!(self), data, &self.computation)?;
        let for_root = |(index, total)| {
            Ok(if place == root(roots, index, size)? { total } else { zeros_like(&total)? }.into())
        };
        totals.into_iter().enumerate().map(for_root).collect()
    }
}

op! {
    /// Splits each operand among the group, and joins the parts that each process receives.
    Effectful "stablehlo.all_to_all" AllToAll(operands: [Tensor]) {
        split_dimension: usize,
        concat_dimension: usize,
        split_count: usize,
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
    } -> [results]
}

impl Rules for AllToAll {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (count, size) =
            (self.split_count, Groups(&self.replica_groups, Ids::Replicas).verify()?);
        ensure!(size.is_compatible(count), "has a 'split_count' of {count} for groups of {size}");
        let exchanged = |operand: &Operand| {
            let part = resized(&operand.ty, "split_dimension", self.split_dimension, |size| {
                divided(size, count.into())
            })?;
            resized(&part, "concat_dimension", self.concat_dimension, |size| Ok(size * count))
        };
        self.operands.iter().map(exchanged).collect()
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let groups = Groups(&self.replica_groups, replicas_or_partitions(&self.channel_handle));
        let (place, shared) = groups.exchange(run, self.operands.data()?)?;
        let join = |all: &Vec<Tensor>| {
            let parts =
                all.iter().map(|tensor| part(tensor, self.split_dimension, place, all.len()));
            Ok(movement::concatenate(&parts.collect::<Result<Vec<_>>>()?, self.concat_dimension)?
                .into())
        };
        run.checked(shared.iter().map(join).collect::<Result<_>>()?)
    }
}

op! {
    /// The operands of the group's root; zeros for a process in no group. The root is the first
    /// member, or with `has_dynamic_root` the last operand has each other operand's root.
    Effectful "stablehlo.collective_broadcast" CollectiveBroadcast(operands: [Tensor]) {
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
        has_dynamic_root: Option<Attribute>,
    } -> [results]
}

/// The operands that hold data, and the one that holds their roots, if there is one.
fn split_roots<'a>(
    operands: &'a [Operand],
    has_dynamic_root: &Option<Attribute>,
) -> Result<(&'a [Operand], Option<&'a Operand>)> {
    if has_dynamic_root.is_none() {
        return Ok((operands, None));
    }
    let (roots, data) = operands.split_last().ok_or_else(|| error!("needs an operand of roots"))?;
    let expected = Type::ranked(&[data.len()], tenfold_ir::DType::I32);
    ensure!(
        roots.ty.is_compatible(&expected),
        "needs its roots as a {expected}, but got {}",
        roots.ty
    );
    Ok((data, Some(roots)))
}

/// The place in a group of `size` of the root for operand `index`.
fn root(roots: Option<&Operand>, index: usize, size: usize) -> Result<usize> {
    let root = roots.map_or(Ok(0), |roots| roots.data().map(|roots| roots.at(index).to_i128()))?;
    let place = usize::try_from(root).ok().filter(|&place| place < size);
    place.ok_or_else(|| error!("a group of {size} processes has no root {root}"))
}

impl Rules for CollectiveBroadcast {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        Groups(&self.replica_groups, Ids::Replicas).verify()?;
        Ok(typing::types(split_roots(&self.operands, &self.has_dynamic_root)?.0).into())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let groups = Groups(&self.replica_groups, replicas_or_partitions(&self.channel_handle));
        let (data, roots) = split_roots(&self.operands, &self.has_dynamic_root)?;
        let Some((_, shared)) = groups.exchange_if_member(run, data.data()?)? else {
            return data.iter().map(|operand| Ok(zeros_like(&operand.data()?)?.into())).collect();
        };
        let of_root = |(index, all): (usize, &Vec<Tensor>)| {
            Ok(all[root(roots, index, all.len())?].clone().into())
        };
        shared.iter().enumerate().map(of_root).collect()
    }
}

op! {
    /// The operand of the process that names this one as its target, or else zeros.
    Effectful "stablehlo.collective_permute" CollectivePermute(operand: Tensor)
        { source_target_pairs: Pairs, channel_handle: Option<ChannelHandle> } -> result
}

impl Rules for CollectivePermute {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        expect_distinct("the sources", self.source_target_pairs.0.iter().map(|pair| pair.0))?;
        expect_distinct("the targets", self.source_target_pairs.0.iter().map(|pair| pair.1))?;
        one(self.operand.ty.clone())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (process, operand) = (run.process(), self.operand.data()?);
        let (source, target) = process
            .partners(replicas_or_partitions(&self.channel_handle), &self.source_target_pairs)?;
        if let Some(target) = target {
            process.send(Route::Between(process.index(), target), vec![operand.clone()]);
        }
        single(match source {
            Some(source) => process
                .receive(Route::Between(source, process.index()), &[Type::of(&operand)])?
                .remove(0),
            None => zeros_like(&operand)?,
        })
    }
}

op! {
    /// The sum of the group's operands.
    Effectful "stablehlo.cross-replica-sum" CrossReplicaSum(operand: Tensor)
        { replica_groups: Rows } -> result
}

impl Rules for CrossReplicaSum {
    fn infer(&self) -> Result<Types> {
        Groups(&self.replica_groups, Ids::Replicas).verify()?;
        one(self.operand.ty.clone())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (_, shared) = Groups(&self.replica_groups, Ids::Replicas)
            .exchange(run, vec![self.operand.data()?])?;
        let add = |total, next: &Tensor| super::Add::FORMULA.apply(&[total, next.clone()]);
        single(shared[0][1..].iter().try_fold(shared[0][0].clone(), add)?)
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let scalar = self.operand.ty.with_shape(Shape::SCALAR);
        let sum = b.body(&[scalar.clone(), scalar], |x| Ok(vec![x[0] + x[1]]))?;
        let op = NewOp::new::<AllReduce>(&[self.operand.value])
            .attribute("replica_groups", self.replica_groups.clone());
        b.build(op.region(sum)).map(Some)
    }
}

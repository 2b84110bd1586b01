//! Ops that every process of a group runs together.

use tenfold_ir::{Body, Dim, NewOp, Operand, Result, Tensor, Type, Types, Values, bail, ensure, family};

use crate::attributes::{ChannelHandle, Pairs, Rows};
use crate::interpreter::grid::{Ids, Route};
use crate::interpreter::{Data, Known, Run, body, movement, single};
use crate::rules::{Rules, Style, one, op};
use crate::{Build, typing};

family![
    AllGather, AllReduce, ReduceScatter, AllToAll, CollectiveBroadcast, CollectivePermute,
    CollectiveReduce, CrossReplicaSum,
];

/// The groups of an op, and what their numbers mean.
struct Groups<'a>(&'a Rows, Ids);

fn has_channel(channel: &Option<ChannelHandle>) -> bool {
    channel.as_ref().is_some_and(|channel| channel.handle > 0)
}

/// A channel turns groups of replicas into groups of partitions.
fn replicas_or_partitions(channel: &Option<ChannelHandle>) -> Ids {
    if has_channel(channel) { Ids::Partitions } else { Ids::Replicas }
}

impl<'a> Groups<'a> {
    /// A channel makes the groups span partitions.
    fn spanning(rows: &'a Rows, channel: &Option<ChannelHandle>, global: &Option<tenfold_ir::Attribute>) -> Result<Groups<'a>> {
        Ok(Groups(rows, match (has_channel(channel), global.is_some()) {
            (false, false) => Ids::Replicas,
            (true, false) => Ids::ReplicasOfAllPartitions,
            (true, true) => Ids::Processes,
            (false, true) => bail!("needs a channel for 'use_global_device_ids'"),
        }))
    }

    /// Checks the groups, and gives their size if it does not depend on the grid.
    fn verify(&self) -> Result<Dim> {
        expect_distinct("replica_groups", self.0.0.iter().flatten().copied().filter(|&id| id != -1))?;
        let first = self.0.0.first().filter(|_| self.1 != Ids::ReplicasOfAllPartitions);
        Ok(first.filter(|_| !self.0.0.iter().flatten().any(|&id| id == -1)).map(Vec::len).into())
    }

    /// Shares each of `tensors` with this process's group. Gives this process's place in the
    /// group, and for each tensor those of all members.
    fn exchange(&self, run: &Run, tensors: Vec<Tensor>) -> Result<(usize, Vec<Vec<Tensor>>)> {
        let shared = self.exchange_if_member(run, tensors)?;
        shared.ok_or_else(|| tenfold_ir::error!("process {} is in none of the groups {:?}", run.process(), self.0.0))
    }

    #[allow(clippy::type_complexity)]
    fn exchange_if_member(&self, run: &Run, tensors: Vec<Tensor>) -> Result<Option<(usize, Vec<Vec<Tensor>>)>> {
        let process = run.process();
        let Some(group) = process.group(self.1, &self.0.0)? else { return Ok(None) };
        group.iter().for_each(|&member| process.send(Route::Between(process.index(), member), tensors.clone()));
        let mut shared = vec![Vec::new(); tensors.len()];
        for &member in &group {
            let received = process.receive(Route::Between(member, process.index()), &types_of(&tensors))?;
            shared.iter_mut().zip(received).for_each(|(all, tensor)| all.push(tensor));
        }
        Ok(group.iter().position(|&member| member == process.index()).map(|place| (place, shared)))
    }
}

fn types_of(tensors: &[Tensor]) -> Vec<Type> {
    tensors.iter().map(Type::of).collect()
}

fn expect_distinct(name: &str, ids: impl Iterator<Item = i64>) -> Result<()> {
    let mut seen = rustc_hash::FxHashSet::default();
    for id in ids {
        ensure!(id >= 0, "has the negative id {id} in '{name}'");
        ensure!(seen.insert(id), "has the id {id} twice in '{name}'");
    }
    Ok(())
}

/// The operand's type with one size changed.
fn resized(ty: &Type, name: &str, axis: usize, size: impl FnOnce(Dim) -> Result<Dim>) -> Result<Type> {
    let mut dims = typing::type_dims(ty)?.to_vec();
    typing::expect_axes(name, &[axis], dims.len())?;
    dims[axis] = size(dims[axis])?;
    Ok(ty.with_shape(dims[..].into()))
}

fn divided(size: Dim, parts: Dim) -> Result<Dim> {
    let Some((size, parts)) = size.get().zip(parts.get()) else { return Ok(Dim::UNKNOWN) };
    ensure!(parts > 0 && size % parts == 0, "cannot split an axis of size {size} into {parts} parts");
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
        let elements = typing::combined_elements("computation", computation, std::slice::from_ref(operand))?;
        Ok(operand.ty.with_element(elements[0].clone()))
    };
    operands.iter().map(reduced).collect()
}

/// This process's place in its group, the group's size, and each operand combined over the group.
fn reduce(run: &Run, groups: &Groups, operands: &[Operand], computation: &Body) -> Result<(usize, usize, Vec<Tensor>)> {
    let promoted = |operand| Ok(body::promoted(std::slice::from_ref(operand), computation)?.remove(0));
    let (place, shared) = groups.exchange(run, operands.iter().map(promoted).collect::<Result<_>>()?)?;
    let combine = |total: Tensor, next: &Tensor| {
        let mut pairs = (0..total.len()).zip(0..);
        body::accumulate(run, computation, &[total], std::slice::from_ref(next), &mut pairs)?.remove(0).into_tensor()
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
        use_global_device_ids: Option<tenfold_ir::Attribute>,
    } -> [results]
}

op! {
    /// Combines the group's operands, element by element.
    Effectful "stablehlo.all_reduce" AllReduce(operands: [Tensor]) {
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
        use_global_device_ids: Option<tenfold_ir::Attribute>,
    } regions(computation) -> [results]
}

op! {
    /// An `all_reduce` of which each process keeps its own part along `scatter_dimension`.
    Effectful "stablehlo.reduce_scatter" ReduceScatter(operand: Tensor) {
        scatter_dimension: usize,
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
        use_global_device_ids: Option<tenfold_ir::Attribute>,
    } regions(computation) -> result
}

op! {
    /// An `all_reduce` for the first process of each group; the others get zeros.
    Effectful "stablehlo.collective_reduce" CollectiveReduce(operands: [Tensor]) {
        replica_groups: Rows,
        channel_handle: Option<ChannelHandle>,
        use_global_device_ids: Option<tenfold_ir::Attribute>,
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
        let gathered = |x: &Operand| resized(&x.ty, "all_gather_dim", self.all_gather_dim, |size| Ok(size * count));
        self.operands.iter().map(gathered).collect()
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (_, shared) = groups!(self).exchange(run, self.operands.data()?)?;
        shared.iter().map(|all| Ok(movement::concatenate(all, self.all_gather_dim)?.into())).collect()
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
        one(resized(&whole[0], "scatter_dimension", self.scatter_dimension, |size| divided(size, count))?)
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (place, count, totals) = reduce(run, &groups!(self), std::slice::from_ref(&self.operand), &self.computation)?;
        single(part(&totals[0], self.scatter_dimension, place, count)?)
    }
}

impl Rules for CollectiveReduce {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        groups!(self).verify()?;
        reduced_types(&self.operands, &self.computation)
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (place, _, totals) = reduce(run, &groups!(self), &self.operands, &self.computation)?;
        totals.into_iter().map(|total| Ok(if place == 0 { total } else { zeros_like(&total)? }.into())).collect()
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
        let (count, size) = (self.split_count, Groups(&self.replica_groups, Ids::Replicas).verify()?);
        ensure!(size.is_compatible(count), "has a 'split_count' of {count} for groups of {size}");
        let exchanged = |operand: &Operand| {
            let part = resized(&operand.ty, "split_dimension", self.split_dimension, |size| divided(size, count.into()))?;
            resized(&part, "concat_dimension", self.concat_dimension, |size| Ok(size * count))
        };
        self.operands.iter().map(exchanged).collect()
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let groups = Groups(&self.replica_groups, replicas_or_partitions(&self.channel_handle));
        let (place, shared) = groups.exchange(run, self.operands.data()?)?;
        let join = |all: &Vec<Tensor>| {
            let parts = all.iter().map(|tensor| part(tensor, self.split_dimension, place, all.len()));
            Ok(movement::concatenate(&parts.collect::<Result<Vec<_>>>()?, self.concat_dimension)?.into())
        };
        shared.iter().map(join).collect()
    }
}

op! {
    /// The operands of the group's first process; zeros for a process in no group.
    Effectful "stablehlo.collective_broadcast" CollectiveBroadcast(operands: [Tensor])
        { replica_groups: Rows, channel_handle: Option<ChannelHandle> } -> [results]
}

impl Rules for CollectiveBroadcast {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        Groups(&self.replica_groups, Ids::Replicas).verify()?;
        Ok(typing::types(&self.operands).into())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let groups = Groups(&self.replica_groups, replicas_or_partitions(&self.channel_handle));
        match groups.exchange_if_member(run, self.operands.data()?)? {
            Some((_, shared)) => Ok(shared.iter().map(|all| all[0].clone().into()).collect()),
            None => self.operands.iter().map(|operand| Ok(zeros_like(&operand.data()?)?.into())).collect(),
        }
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
        let (source, target) = process.partners(replicas_or_partitions(&self.channel_handle), &self.source_target_pairs)?;
        if let Some(target) = target {
            process.send(Route::Between(process.index(), target), vec![operand.clone()]);
        }
        single(match source {
            Some(source) => process.receive(Route::Between(source, process.index()), &[Type::of(&operand)])?.remove(0),
            None => zeros_like(&operand)?,
        })
    }
}

op! {
    /// The sum of the group's operands.
    Effectful "stablehlo.cross-replica-sum" CrossReplicaSum(operand: Tensor) { replica_groups: Rows } -> result
}

impl Rules for CrossReplicaSum {
    fn infer(&self) -> Result<Types> {
        Groups(&self.replica_groups, Ids::Replicas).verify()?;
        one(self.operand.ty.clone())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (_, shared) = Groups(&self.replica_groups, Ids::Replicas).exchange(run, vec![self.operand.data()?])?;
        let add = |total, next: &Tensor| super::Add::FORMULA.apply(&[total, next.clone()]);
        single(shared[0][1..].iter().try_fold(shared[0][0].clone(), add)?)
    }

    fn decompose(&self, b: &tenfold_ir::Builder) -> Result<Option<Values>> {
        let scalar = self.operand.ty.with_shape(tenfold_ir::Shape::SCALAR);
        let sum = b.body(&[scalar.clone(), scalar], |x| Ok(vec![x[0] + x[1]]))?;
        let op = NewOp::new::<AllReduce>(&[self.operand.value]).attribute("replica_groups", self.replica_groups.clone());
        b.build(op.region(sum)).map(Some)
    }
}

//! The groups of processes that collective ops name, and how their members share tensors.

use tenfold_ir::{Attribute, Dim, Result, Tensor, Type, bail, ensure, error};

use crate::attributes::{ChannelHandle, Rows};
use crate::interpreter::Run;
use crate::interpreter::grid::{Ids, Route};

/// A process's place in its group, and for each tensor those of all members.
type Shared = (usize, Vec<Vec<Tensor>>);

/// The groups of an op, and what their numbers mean.
pub(super) struct Groups<'a>(pub &'a Rows, pub Ids);

fn has_channel(channel: &Option<ChannelHandle>) -> bool {
    channel.as_ref().is_some_and(|channel| channel.handle > 0)
}

/// A channel turns groups of replicas into groups of partitions.
pub(super) fn replicas_or_partitions(channel: &Option<ChannelHandle>) -> Ids {
    if has_channel(channel) { Ids::Partitions } else { Ids::Replicas }
}

impl<'a> Groups<'a> {
    /// A channel makes the groups span partitions.
    pub fn spanning(
        rows: &'a Rows,
        channel: &Option<ChannelHandle>,
        global: &Option<Attribute>,
    ) -> Result<Groups<'a>> {
        Ok(Groups(
            rows,
            match (has_channel(channel), global.is_some()) {
                (false, false) => Ids::Replicas,
                (true, false) => Ids::ReplicasOfAllPartitions,
                (true, true) => Ids::Processes,
                (false, true) => bail!("needs a channel for 'use_global_device_ids'"),
            },
        ))
    }

    /// Checks the groups, and gives their size if it does not depend on the grid.
    pub fn verify(&self) -> Result<Dim> {
        expect_distinct(
            "replica_groups",
            self.0.0.iter().flatten().copied().filter(|&id| id != -1),
        )?;
        let first = self.0.0.first().filter(|_| self.1 != Ids::ReplicasOfAllPartitions);
        Ok(first.filter(|_| !self.0.0.iter().flatten().any(|&id| id == -1)).map(Vec::len).into())
    }

    /// Shares each of `tensors` with this process's group.
    pub fn exchange(&self, run: &Run, tensors: Vec<Tensor>) -> Result<Shared> {
        let shared = self.exchange_if_member(run, tensors)?;
        shared.ok_or_else(|| {
            error!("process {} is in none of the groups {:?}", run.process(), self.0.0)
        })
    }

    pub fn exchange_if_member(&self, run: &Run, tensors: Vec<Tensor>) -> Result<Option<Shared>> {
        let process = run.process();
        let Some(group) = process.group(self.1, &self.0.0)? else { return Ok(None) };
        group.iter().for_each(|&member| {
            process.send(Route::Between(process.index(), member), tensors.clone())
        });
        let mut shared = vec![Vec::new(); tensors.len()];
        for &member in &group {
            let received =
                process.receive(Route::Between(member, process.index()), &types_of(&tensors))?;
            shared.iter_mut().zip(received).for_each(|(all, tensor)| all.push(tensor));
        }
        Ok(group.iter().position(|&member| member == process.index()).map(|place| (place, shared)))
    }
}

fn types_of(tensors: &[Tensor]) -> Vec<Type> {
    tensors.iter().map(Type::of).collect()
}

pub(super) fn expect_distinct(name: &str, ids: impl Iterator<Item = i64>) -> Result<()> {
    let mut seen = rustc_hash::FxHashSet::default();
    for id in ids {
        ensure!(id >= 0, "has the negative id {id} in '{name}'");
        ensure!(seen.insert(id), "has the id {id} twice in '{name}'");
    }
    Ok(())
}

//! Ops that take the last axis of a tensor for a set or a sequence.

use std::collections::BTreeMap;

use tenfold_ir::{Scalar, attribute_enum};

use super::coo::{self, Coo, Sparse, position, to_sizes};
use crate::ops::collector::Collector;
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;

/// An element that can be a member of a set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Member<'a> {
    Integer(i128),
    Text(&'a [u8]),
}

/// Each member of a set, with its position in `values`.
type Set<'a> = BTreeMap<Member<'a>, usize>;

/// The sets of a tensor that are not empty, by the index of all axes but the last.
struct Sets<'a> {
    values: &'a Tensor,
    shape: Vec<i64>,
    sets: BTreeMap<Vec<i64>, Set<'a>>,
}

impl<'a> Sets<'a> {
    fn new(values: &'a Tensor, shape: &[i64]) -> Result<Sets<'a>> {
        let (rank, dtype) = (shape.len(), values.dtype());
        ensure!(rank >= 2, "needs sets in a tensor of rank 2 or more, but got rank {rank}");
        ensure!(
            dtype.is_integer() || dtype == DType::String,
            "needs sets of integers or strings, but got {dtype}"
        );
        Ok(Sets { values, shape: shape[..rank - 1].into(), sets: BTreeMap::new() })
    }

    fn insert(&mut self, index: Vec<i64>, positions: impl Iterator<Item = usize>) {
        let member = |at: usize| match self.values.as_strings() {
            Ok(strings) => (Member::Text(&strings[at]), at),
            Err(_) => (Member::Integer(self.values.at(at).to_i128()), at),
        };
        self.sets.entry(index).or_default().extend(positions.map(member));
    }

    fn dense(input: &'a Operand) -> Result<Sets<'a>> {
        let values = input.data()?;
        let shape: Vec<i64> = values.shape().iter().map(|&size| size as i64).collect();
        let (mut sets, width) = (Sets::new(values, &shape)?, values.shape()[shape.len() - 1]);
        let strides = tenfold_tensor::row_major_strides(values.shape());
        for start in (0..values.len()).step_by(width.max(1)) {
            let along = |(stride, size): (&usize, &i64)| (start / stride) as i64 % size;
            let index = strides.iter().zip(&sets.shape).map(along).collect();
            sets.insert(index, start..start + width);
        }
        Ok(sets)
    }

    fn sparse(input: Sparse<'a>, validates: bool) -> Result<Sets<'a>> {
        let input = input.read()?;
        let mut sets = Sets::new(input.values, &input.shape)?;
        if validates { input.expect_canonical() } else { input.expect_inside() }?;
        let entries: Vec<usize> = (0..input.count()).collect();
        for group in input.groups(&entries, input.rank() - 1) {
            sets.insert(input.index(group[0])[..input.rank() - 1].into(), group.iter().copied());
        }
        Ok(sets)
    }
}

attribute_enum! {
    /// Which members of two sets make up the result.
    pub SetOperation { AMinusB = "a-b", BMinusA = "b-a", Intersection = "intersection", Union = "union" }
}

fn combine(a: Sets, b: Sets, operation: SetOperation) -> Result<[Tensor; 3]> {
    ensure!(
        a.shape == b.shape,
        "needs shapes that differ only in the last size, but they begin {:?} and {:?}",
        a.shape,
        b.shape
    );
    let mut groups: Vec<&Vec<i64>> = a.sets.keys().chain(b.sets.keys()).collect();
    groups.sort();
    groups.dedup();
    let (none, mut indices, mut chosen, mut largest) = (Set::new(), Vec::new(), Vec::new(), 0);
    for group in groups {
        let (left, right) =
            (a.sets.get(group).unwrap_or(&none), b.sets.get(group).unwrap_or(&none));
        let mut members = BTreeMap::new();
        members.extend(left.iter().map(|(member, &at)| (member, (a.values, at))));
        members.extend(right.iter().map(|(member, &at)| (member, (b.values, at))));
        members.retain(|member, _| match operation {
            SetOperation::AMinusB => !right.contains_key(member),
            SetOperation::BMinusA => !left.contains_key(member),
            SetOperation::Intersection => left.contains_key(member) && right.contains_key(member),
            SetOperation::Union => true,
        });
        indices.extend((0..members.len() as i64).flat_map(|at| group.iter().copied().chain([at])));
        largest = largest.max(members.len() as i64);
        chosen.extend(members.into_values());
    }
    let mut values = Collector::new(a.values.dtype(), &[chosen.len()])?;
    chosen.into_iter().try_for_each(|(source, at)| values.push(source, at..at + 1))?;
    coo::results(indices, values.finish()?, [&a.shape[..], &[largest]].concat())
}

macro_rules! set_operations {
    (@verify $op:ident $dense:ident) => { $op.$dense.expect_rank_at_least(stringify!($dense), 2) };
    (@verify $op:ident $($part:ident)*) => { Sparse($(&$op.$part),*).verify() };
    (@sets $op:ident $dense:ident) => { Sets::dense(&$op.$dense) };
    (@sets $op:ident $($part:ident)*) => { Sets::sparse(Sparse($(&$op.$part),*), $op.validate_indices) };
    ($($(#[doc = $doc:literal])* $name:literal $view:ident
        ($($a:ident: $a_kind:ident),*) ($($b:ident: $b_kind:ident),*) values: $values:ident;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Pure $name $view($($a: $a_kind,)* $($b: $b_kind),*)
                { set_operation: SetOperation, validate_indices: bool = true }
                -> result_indices, result_values, result_shape
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                set_operations!(@verify self $($a)*)?;
                set_operations!(@verify self $($b)*)
            }

            fn infer(&self) -> Result<[Type; 3]> {
                Ok(coo::types(Dim::UNKNOWN, Dim::UNKNOWN, self.$values.dtype()?))
            }

            fn run(&self, _: &Host) -> Result<[Tensor; 3]> {
                let a = set_operations!(@sets self $($a)*)?;
                combine(a, set_operations!(@sets self $($b)*)?, self.set_operation)
            }
        }
    )*};
}

set_operations! {
    /// Combines the sets of two dense tensors into sorted, sparse ones.
    "tf.DenseToDenseSetOperation" DenseToDenseSetOperation(set1: T) (set2: T) values: set1;
    /// Combines the sets of a dense and a sparse tensor into sorted, sparse ones.
    "tf.DenseToSparseSetOperation" DenseToSparseSetOperation
        (set1: T) (set2_indices: Index, set2_values: T, set2_shape: Index) values: set1;
    /// Combines the sets of two sparse tensors into sorted, sparse ones.
    "tf.SparseToSparseSetOperation" SparseToSparseSetOperation
        (set1_indices: Index, set1_values: T, set1_shape: Index)
        (set2_indices: Index, set2_values: T, set2_shape: Index) values: set1_values;
}

host_op! {
    /// The number of distinct values along the last axis of a sparse tensor.
    Pure "tf.SetSize" SetSize(set_indices: Index, set_values: Tensor, set_shape: Index)
        { validate_indices: bool = true } -> size
}

impl HostRules for SetSize {
    fn verify(&self) -> Result<()> {
        set_operations!(@verify self set_indices set_values set_shape)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(DType::I32))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let sets = set_operations!(@sets self set_indices set_values set_shape)?;
        let shape = to_sizes("set_shape", &sets.shape)?;
        let mut sizes = repeated(&shape, 0)?;
        for (index, set) in &sets.sets {
            sizes[position(index, &shape)?] = set.len() as i32;
        }
        Ok(Tensor::from_vec(&shape, sizes)?)
    }
}

host_op! {
    /// The Levenshtein distances between sequences along the last axis. With `normalize`, each is
    /// divided by the length of the truth.
    Pure "tf.EditDistance" EditDistance(
        hypothesis_indices: Index,
        hypothesis_values: T,
        hypothesis_shape: Index,
        truth_indices: Index,
        truth_values: T,
        truth_shape: Index,
    ) { normalize: bool = true } -> output
}

impl EditDistance {
    fn inputs(&self) -> [Sparse<'_>; 2] {
        [
            Sparse(&self.hypothesis_indices, &self.hypothesis_values, &self.hypothesis_shape),
            Sparse(&self.truth_indices, &self.truth_values, &self.truth_shape),
        ]
    }
}

impl HostRules for EditDistance {
    fn verify(&self) -> Result<()> {
        self.inputs().into_iter().try_for_each(Sparse::verify)?;
        self.truth_shape.expect_shape("truth_shape", self.hypothesis_shape.shape())
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(DType::F32))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let [guess, truth] = self.inputs().map(Sparse::read);
        let (guess, truth) = (guess?, truth?);
        truth.expect_rank_at_least(2)?;
        let sizes = guess.sizes()?.into_iter().zip(truth.sizes()?);
        let shape: Dims = sizes.map(|(a, b)| a.max(b)).take(truth.rank() - 1).collect();
        let mut distances = repeated(&shape, 0.0)?;
        let mut pairs: BTreeMap<usize, [Vec<Token>; 2]> = BTreeMap::new();
        for (side, input) in [&guess, &truth].into_iter().enumerate() {
            for (entry, index) in input.entries().enumerate() {
                let place = position(&index[..shape.len()], &shape)?;
                pairs.entry(place).or_default()[side].push(token(input, entry));
            }
        }
        for (place, [guess, truth]) in pairs {
            let length = if self.normalize { truth.len() } else { 1 };
            distances[place] = levenshtein(&guess, &truth) as f32 / length as f32;
        }
        Ok(Tensor::from_vec(&shape, distances)?)
    }
}

#[derive(PartialEq)]
enum Token<'a> {
    Number(Scalar),
    Text(&'a [u8]),
}

fn token<'a>(input: &Coo<'a>, entry: usize) -> Token<'a> {
    match input.values.as_strings() {
        Ok(strings) => Token::Text(&strings[entry]),
        Err(_) => Token::Number(input.values.at(entry)),
    }
}

fn levenshtein(a: &[Token], b: &[Token]) -> usize {
    let mut costs: Vec<usize> = (0..=b.len()).collect();
    for (row, token) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut costs[0], row + 1);
        for (column, other) in b.iter().enumerate() {
            let edited = costs[column].min(costs[column + 1]) + 1;
            let cost = edited.min(diagonal + usize::from(token != other));
            diagonal = std::mem::replace(&mut costs[column + 1], cost);
        }
    }
    costs[b.len()]
}

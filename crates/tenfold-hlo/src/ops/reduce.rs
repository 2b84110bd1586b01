//! Ops that apply a region to elements: reducing, mapping and sorting.

mod gradients;

pub(crate) use gradients::GRADIENTS;
use tenfold_ir::{Body, DType, Operand, Result, Scalar, Shape, Type, Types, ensure, error, family};
use tenfold_tensor::limits::check_allocation;
use tenfold_tensor::row_major_strides;

use crate::interpreter::body::{self, ScalarBody};
use crate::interpreter::movement::{self, Canvas, Positions};
use crate::interpreter::{Data, Known, Run, single};
use crate::rules::{Rules, Style, one, op};
use crate::typing;

family![Reduce, Map, Sort];

op! {
    /// Removes `dimensions` by combining their elements with `body`, in any order.
    Pure "stablehlo.reduce" Reduce(inputs: [Tensor], init_values: [Tensor])
        { dimensions: Vec<usize> } regions(body) -> [results]
}

/// Checks a reduction's initial values and body, and gives its results' element types.
pub(super) fn reduced_elements(
    inputs: &[Operand],
    inits: &[Operand],
    body: &Body,
) -> Result<Vec<Type>> {
    for (input, init) in inputs.iter().zip(inits) {
        typing::expect_scalar("init_values", init)?;
        ensure!(
            typing::same_baseline(&input.ty, &init.ty),
            "cannot reduce a {} from a {}",
            input.ty,
            init.ty
        );
    }
    typing::combined_elements("body", body, inputs)
}

impl Rules for Reduce {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let input = typing::same_shape(&self.inputs)?;
        let rank = typing::type_dims(&input)?.len();
        typing::expect_axes("dimensions", &self.dimensions, rank)?;
        let kept = typing::pick_axes(&input, &typing::other_axes(rank, &self.dimensions));
        let elements = reduced_elements(&self.inputs, &self.init_values, &self.body)?;
        Ok(elements.into_iter().map(|element| kept.with_element(element)).collect())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (inputs, dims) = (body::promoted(&self.inputs, &self.body)?, self.declared.data()?.1);
        let inits = body::promoted(&self.init_values, &self.body)?;
        let initial = inits
            .iter()
            .map(|init| movement::broadcast(init, &dims, &[]))
            .collect::<Result<Vec<_>>>()?;
        let rank = inputs[0].rank();
        let strides = movement::spread(
            rank,
            &typing::other_axes(rank, &self.dimensions),
            &row_major_strides(&dims),
        );
        let targets = Positions::new(inputs[0].shape(), &strides, 0);
        body::accumulate(run, &self.body, &initial, &inputs, &mut targets.zip(0..))
    }
}

fn scalar_type(operand: &Operand) -> Type {
    operand.ty.with_shape(Shape::SCALAR)
}

op! {
    /// Applies `computation` to the inputs' elements at each position.
    Pure "stablehlo.map" Map(inputs: [Tensor])
        { dimensions: Vec<usize> } regions(computation) -> result
}

impl Rules for Map {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (input, axes) = (typing::same_shape(&self.inputs)?, &self.dimensions);
        let is_whole = axes.iter().copied().eq(0..typing::type_dims(&input)?.len());
        ensure!(is_whole, "needs 'dimensions' to list every axis in order, but got {axes:?}");
        let result = self
            .computation
            .results
            .first()
            .ok_or_else(|| error!("needs 'computation' to return a value"))?;
        let arguments: Vec<Type> = self.inputs.iter().map(scalar_type).collect();
        typing::expect_body(
            "computation",
            &self.computation,
            &arguments,
            &[result.with_shape(Shape::SCALAR)],
        )?;
        one(input.with_element(result.element().clone()))
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (inputs, (dtype, dims)) = (self.inputs.data()?, self.declared.data()?);
        let (mut result, mut computation) =
            (Canvas::zeros(dtype, &dims)?, ScalarBody::new(run, &self.computation));
        for position in 0..inputs[0].len() {
            let arguments: Vec<Scalar> = inputs.iter().map(|input| input.at(position)).collect();
            result.set(position, computation.call(&arguments)?[0]);
        }
        single(result.finish()?)
    }
}

op! {
    /// Sorts the inputs together along `dimension`. `comparator` gets two elements of each, and
    /// tells whether the first goes before the second. Tenfold's sort is always stable.
    Pure "stablehlo.sort" Sort(inputs: [Tensor]) { dimension: i64 = -1, is_stable: bool = false }
        regions(comparator) -> [results]
}

impl Sort {
    /// The axis to sort along, counted from the front.
    pub fn axis(&self) -> Result<usize> {
        let rank = typing::type_dims(&typing::same_shape(&self.inputs)?)?.len();
        crate::expr::Axis::resolve(self.dimension, rank)
    }
}

impl Rules for Sort {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        self.axis()?;
        let arguments: Vec<Type> =
            self.inputs.iter().flat_map(|x| [scalar_type(x), scalar_type(x)]).collect();
        typing::expect_body(
            "comparator",
            &self.comparator,
            &arguments,
            &[Type::ranked(&[], DType::Bool)],
        )?;
        Ok(typing::types(&self.inputs).into())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (inputs, axis) = (self.inputs.data()?, self.axis()?);
        let (dims, count) = (inputs[0].shape(), inputs[0].len());
        let strides = row_major_strides(dims);
        check_allocation(count, size_of::<usize>())?;
        let (mut comparator, mut arguments) = (ScalarBody::new(run, &self.comparator), Vec::new());
        let mut goes_before = |a: usize, b: usize| {
            arguments.clear();
            arguments.extend(inputs.iter().flat_map(|input| [input.at(a), input.at(b)]));
            comparator.holds(&arguments)
        };
        let mut origins = vec![0; count];
        let others = typing::other_axes(dims.len(), &[axis]);
        let firsts =
            Positions::new(&typing::pick(dims, &others), &typing::pick(&strides, &others), 0);
        for first in firsts.take(count) {
            let line = Positions::new(&[dims[axis]], &[strides[axis]], first);
            for (position, origin) in
                line.clone().zip(merge_sort(line.collect(), &mut goes_before)?)
            {
                origins[position] = origin;
            }
        }
        inputs.iter().map(|input| Ok(input.take(dims, |at| origins[at])?.into())).collect()
    }

    fn cost(&self) -> usize {
        self.inputs[0].shape().element_count().get().unwrap_or(0).saturating_mul(256)
    }
}

/// A stable sort that, unlike the standard library's, accepts any comparator, even one that fails.
fn merge_sort(
    mut items: Vec<usize>,
    goes_before: &mut dyn FnMut(usize, usize) -> Result<bool>,
) -> Result<Vec<usize>> {
    let (mut merged, mut sorted_length) = (Vec::with_capacity(items.len()), 1);
    while sorted_length < items.len() {
        for pair in items.chunks(2 * sorted_length) {
            let (mut left, mut right) = pair.split_at(sorted_length.min(pair.len()));
            while let (Some(&a), Some(&b)) = (left.first(), right.first()) {
                let side = if goes_before(b, a)? { &mut right } else { &mut left };
                merged.extend(side.split_off_first());
            }
            merged.extend(left.iter().chain(right));
        }
        std::mem::swap(&mut items, &mut merged);
        merged.clear();
        sorted_length *= 2;
    }
    Ok(items)
}

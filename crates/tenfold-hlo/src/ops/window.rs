//! Ops that slide a window over a tensor: pooling and its gradient.

mod gradients;

pub(crate) use gradients::GRADIENTS;
use tenfold_ir::{DType, Dim, Result, Shape, Tensor, Type, Types, ensure, family};
use tenfold_tensor::row_major_strides;

use super::reduce::reduced_elements;
use crate::attributes::{Pairs, Window};
use crate::interpreter::body::{self, ScalarBody};
use crate::interpreter::movement::{self, Positions};
use crate::interpreter::{Data, Known, Run};
use crate::rules::{NEVER_FOLD, Rules, Style, one, op};
use crate::typing;

family![ReduceWindow, SelectAndScatter];

/// A window from an op's strides, base dilations, window dilations and padding, if it has them.
pub(super) fn complete(
    rank: usize,
    lists: [&Option<Vec<usize>>; 3],
    padding: &Option<Pairs>,
) -> Window {
    let [strides, base_dilations, window_dilations] = lists
        .map(|list| list.clone().filter(|list| !list.is_empty()).unwrap_or_else(|| vec![1; rank]));
    let padding = padding.clone().map(|pairs| pairs.0).filter(|pairs| !pairs.is_empty());
    Window {
        strides,
        padding: padding.unwrap_or_else(|| vec![(0, 0); rank]),
        base_dilations,
        window_dilations,
    }
}

impl Window {
    /// At how many places along each of `dims` a window of `sizes` fits.
    pub(super) fn places(&self, dims: &[Dim], sizes: &[Dim]) -> Result<Vec<Dim>> {
        typing::expect_length("window_dimensions", sizes, dims.len())?;
        typing::expect_length("padding", &self.padding, dims.len())?;
        let lists = [&self.strides, &self.base_dilations, &self.window_dilations];
        for (name, list) in
            ["window_strides", "the input's dilations", "the window's dilations"].iter().zip(lists)
        {
            typing::expect_length(name, list, dims.len())?;
            typing::expect_positive(name, list)?;
        }
        let places = |axis: usize| {
            let Some((dim, size)) = dims[axis].get().zip(sizes[axis].get()) else {
                return Dim::UNKNOWN;
            };
            let padded = movement::padded_size(dim, self.padding[axis], self.base_dilations[axis]);
            let span = movement::padded_size(size, (0, 0), self.window_dilations[axis]);
            let count = if padded <= 0 || span > padded {
                0
            } else {
                (padded - span) / self.strides[axis] as i128 + 1
            };
            Dim::from_signed(count.min(i64::MAX.into()) as i64)
        };
        Ok((0..dims.len()).map(places).collect())
    }

    /// The positions in a padded tensor of `dims` of each element of each window in turn.
    fn positions(&self, dims: &[usize], places: &[usize], sizes: &[usize]) -> Positions {
        let strides = row_major_strides(dims);
        let steps =
            [&self.strides, &self.window_dilations].map(|steps| movement::scaled(steps, &strides));
        Positions::new(&[places, sizes].concat(), &[&steps[0][..], &steps[1]].concat(), 0)
    }
}

fn window_sizes(sizes: &[usize]) -> Result<Vec<Dim>> {
    typing::expect_positive("window_dimensions", sizes)?;
    Shape::from(sizes).check_limits()?;
    Ok(sizes.iter().map(|&size| size.into()).collect())
}

op! {
    /// Combines the elements of each window with `body`. Padding holds the initial values.
    Pure "stablehlo.reduce_window" ReduceWindow(inputs: [Tensor], init_values: [Tensor]) {
        window_dimensions: Vec<usize>,
        window_strides: Option<Vec<usize>>,
        base_dilations: Option<Vec<usize>>,
        window_dilations: Option<Vec<usize>>,
        padding: Option<Pairs>,
    } regions(body) -> [results]
}

impl ReduceWindow {
    /// How the window slides, with an entry for each axis.
    pub fn window(&self) -> Window {
        let lists = [&self.window_strides, &self.base_dilations, &self.window_dilations];
        complete(self.window_dimensions.len(), lists, &self.padding)
    }
}

impl Rules for ReduceWindow {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let input = typing::same_shape(&self.inputs)?;
        let sizes = window_sizes(&self.window_dimensions)?;
        let places = self.window().places(typing::type_dims(&input)?, &sizes)?;
        let elements = reduced_elements(&self.inputs, &self.init_values, &self.body)?;
        Ok(elements.into_iter().map(|element| Type::tensor(places[..].into(), element)).collect())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (window, places) = (self.window(), self.declared.data()?.1);
        let (mut initial, mut padded) = (Vec::new(), Vec::new());
        let inputs = body::promoted(&self.inputs, &self.body)?;
        for (input, init) in inputs.iter().zip(body::promoted(&self.init_values, &self.body)?) {
            initial.push(movement::broadcast(&init, &places, &[])?);
            padded.push(movement::pad(input, &init, &window.padding, &window.base_dilations)?);
        }
        let count: usize = self.window_dimensions.iter().product();
        let targets = Positions::new(&[initial[0].len(), count], &[1, 0], 0);
        let sources = window.positions(padded[0].shape(), &places, &self.window_dimensions);
        body::accumulate(run, &self.body, &initial, &padded, &mut targets.zip(sources))
    }

    fn cost(&self) -> usize {
        let (window, places) = (self.window(), self.declared[0].shape().element_count());
        let lists = [&self.window_dimensions, &window.strides, &window.window_dilations];
        let cost = lists.into_iter().flatten().fold(places, |cost, &factor| cost * factor);
        cost.get().filter(|&cost| cost > 0).unwrap_or(NEVER_FOLD)
    }
}

op! {
    /// Picks one element of each window with `select`, and combines that window's element of
    /// `source` into its place with `scatter`.
    Pure "stablehlo.select_and_scatter" SelectAndScatter(operand: T, source: T, init_value: T) {
        window_dimensions: Option<Vec<usize>>,
        window_strides: Option<Vec<usize>>,
        padding: Option<Pairs>,
    } regions(select, scatter) -> result
}

impl SelectAndScatter {
    fn sizes_and_window(&self) -> (&[usize], Window) {
        let sizes = self.window_dimensions.as_deref().unwrap_or_default();
        (sizes, complete(sizes.len(), [&self.window_strides, &None, &None], &self.padding))
    }
}

impl Rules for SelectAndScatter {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (sizes, window) = self.sizes_and_window();
        let places =
            Shape::from(&window.places(typing::dims(&self.operand)?, &window_sizes(sizes)?)?[..]);
        let source = self.source.shape();
        ensure!(places.is_compatible(source), "needs a source of shape {places}, but got {source}");
        let scalar = self.operand.ty.with_shape(Shape::SCALAR);
        typing::expect_body(
            "select",
            &self.select,
            &[scalar.clone(), scalar],
            &[Type::ranked(&[], DType::Bool)],
        )?;
        typing::expect_scalar("init_value", &self.init_value)?;
        let elements = typing::combined_elements(
            "scatter",
            &self.scatter,
            std::slice::from_ref(&self.source),
        )?;
        one(self.operand.ty.with_element(elements[0].clone()))
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (operand, (sizes, window)) = (self.operand.data()?, self.sizes_and_window());
        let promoted = |operand| body::promoted(std::slice::from_ref(operand), &self.scatter);
        let (source, init) = (promoted(&self.source)?, promoted(&self.init_value)?);
        // Each element's own position, and -1 in the padding.
        let origins = Tensor::from_fn(DType::I64, operand.shape(), Into::into)?;
        let origins = movement::pad(
            &origins,
            &Tensor::scalar(-1_i64),
            &window.padding,
            &window.base_dilations,
        )?;
        let mut positions = window.positions(origins.shape(), source[0].shape(), sizes);
        let (origins, mut select) =
            (origins.as_slice::<i64>()?, ScalarBody::new(run, &self.select));
        let mut pairs = Vec::new();
        for place in 0..source[0].len() {
            let mut chosen = None;
            let members = positions.by_ref().take(sizes.iter().product());
            for candidate in members.filter_map(|at| usize::try_from(origins[at]).ok()) {
                chosen = match chosen {
                    Some(best) if select.holds(&[operand.at(best), operand.at(candidate)])? => {
                        chosen
                    }
                    _ => Some(candidate),
                };
            }
            pairs.extend(chosen.map(|target| (target, place)));
        }
        let initial = movement::broadcast(&init[0], operand.shape(), &[])?;
        body::accumulate(run, &self.scatter, &[initial], &source, &mut pairs.into_iter())
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }
}

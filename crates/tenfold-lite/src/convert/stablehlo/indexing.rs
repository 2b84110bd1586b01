//! Gathers and scatters. Both work out the row of each element of their windows, among the
//! operand's *addressed* axes. The other axes are taken whole.

use tenfold_hlo::attributes::{GatherDimensions, ScatterDimensions};
use tenfold_ir::Dim;

use super::prelude::*;
use super::reductions::Reducer;
use crate::convert::axes::saturated;
use crate::convert::scatter::combine_rows;

pub(super) const RULES: Rules =
    &[("gather dynamic_gather", One(gather)), ("scatter", One(scatter))];

/// An axis of a gather's result, or of a scatter's updates.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    Batch(usize),
    /// A window along this axis of the operand.
    Window(usize),
}

/// What a gather and a scatter have in common, in a gather's words.
struct Windows<'b> {
    axes: GatherDimensions,
    /// The index vectors lie along the last axis.
    indices: Term<'b>,
    labels: Vec<Label>,
}

/// Where the windows lie along one axis. Both terms have the batch's axes, then the windows'.
struct Address<'b> {
    axis: usize,
    start: Term<'b>,
    offsets: Option<Term<'b>>,
    /// The last start at which a window fits.
    last: Term<'b>,
}

impl<'b> Address<'b> {
    fn from(&self, start: Term<'b>) -> Term<'b> {
        self.offsets.map_or(start, |offsets| start + offsets)
    }
}

impl<'b> Windows<'b> {
    /// `rank` is that of the result or the updates.
    fn new(n: &Step<'_, 'b>, axes: GatherDimensions, rank: usize) -> Windows<'b> {
        let (given, vectors) = (saturated(n.x(1)), axes.index_vector_dim);
        let order = Vec::from_iter((0..n.rank(1)).filter(|&axis| axis != vectors).chain([vectors]));
        let indices =
            if vectors == n.rank(1) { given.expand_dims(-1) } else { transposed(given, &order) };
        let dropped = [&axes.collapsed_slice_dims[..], &axes.operand_batching_dims].concat();
        let mut windows = (0..n.rank(0)).filter(|axis| !dropped.contains(axis)).map(Label::Window);
        let mut batch = (0..).map(Label::Batch);
        let label =
            |axis| if axes.offset_dims.contains(&axis) { windows.next() } else { batch.next() };
        let labels = (0..rank).filter_map(label).collect();
        Windows { axes, indices, labels }
    }

    fn batch_rank(&self) -> usize {
        self.labels.len() - self.axes.offset_dims.len()
    }

    fn place(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// The batch's labels, and then those of the windows along `axes`.
    fn labelled(&self, axes: &[usize]) -> Vec<Label> {
        let windows = axes.iter().map(|&axis| Label::Window(axis));
        let all = (0..self.batch_rank()).map(Label::Batch).chain(windows);
        all.filter(|&label| self.place(label).is_some()).collect()
    }

    /// The axes that are not taken whole, and those that are, if the windows have these sizes.
    fn split(&self, x: Term, sizes: &[Dim], may_start: bool) -> (Vec<usize>, Vec<usize>) {
        let (ty, started) = (x.ty(), &self.axes.start_index_map);
        (0..ty.shape().rank().unwrap_or(0)).partition(|axis| {
            let size = self.place(Label::Window(*axis)).and_then(|place| sizes[place].get());
            let is_whole = size.is_some() && size == ty.shape().dim(*axis).get();
            !is_whole || (!may_start && started.contains(axis))
        })
    }

    /// `width` gives the size of the windows along an axis of `x`.
    fn addresses(
        &self,
        x: Term<'b>,
        addressed: &[usize],
        width: impl Fn(usize) -> Term<'b>,
    ) -> Vec<Address<'b>> {
        let (b, labels, axes) = (x.builder(), self.labelled(addressed), &self.axes);
        let address = |&axis: &usize| {
            let started = axes.start_index_map.iter().position(|&own| own == axis);
            let batched = axes.operand_batching_dims.iter().position(|&own| own == axis);
            let start = match (started, batched) {
                (Some(component), _) => {
                    let start = self.indices.take(b.int(component as i32), -1);
                    (self.batch_rank()..labels.len()).fold(start, |it, _| it.expand_dims(-1))
                }
                (_, Some(pair)) => {
                    let own = axes.start_indices_batching_dims[pair];
                    let own = own - usize::from(own > axes.index_vector_dim);
                    spread_along(x.length(axis as i32).range(), own, labels.len())
                }
                _ => b.int(0),
            };
            let place = labels.iter().position(|&label| label == Label::Window(axis));
            let offsets = place.map(|place| spread_along(width(axis).range(), place, labels.len()));
            let last = x.length(axis as i32) - place.map_or(b.int(1), |_| width(axis));
            Address { axis, start, offsets, last }
        };
        addressed.iter().map(address).collect()
    }

    /// The number of each row, from its place along each addressed axis.
    fn rows(
        &self,
        x: Term<'b>,
        addresses: &[Address<'b>],
        place: impl Fn(&Address<'b>) -> Term<'b>,
    ) -> Term<'b> {
        let b = x.builder();
        let rows = addresses.split_first().map_or(b.int(0), |(first, rest)| {
            rest.iter().fold(place(first), |rows, it| rows * x.length(it.axis as i32) + place(it))
        });
        if addresses.iter().any(|address| self.axes.start_index_map.contains(&address.axis)) {
            return rows;
        }
        let mut sizes = lengths(self.indices)[..self.batch_rank()].to_vec();
        sizes.extend(addresses.iter().filter_map(|address| Some(address.offsets?.length(0))));
        rows.broadcast_to(packed(b, &sizes))
    }
}

/// `x` with its first `count` axes made one.
fn merged(x: Term, count: usize) -> Term {
    let (b, sizes) = (x.builder(), lengths(x));
    x.reshape(packed(b, &[&[product(b, &sizes[..count])], &sizes[count..]].concat()))
}

fn gather<'b>(n: &Step<'_, 'b>) -> Result<Term<'b>> {
    let (b, x, windows) = (n.b, n.x(0), Windows::new(n, n.attr("dimension_numbers"), n.out_rank()));
    let widths = if n.name == "gather" { vector(b, n.axes("slice_sizes")) } else { n.x(2) };
    let (addressed, whole) = windows.split(x, n.out().shape().dims().unwrap_or_default(), true);
    let width = |axis: usize| widths.to(DType::I32).take(b.int(axis as i32), 0);
    let rows = windows.rows(x, &windows.addresses(x, &addressed, width), |address| {
        address.from(address.start.at_least(0).tf("Minimum", &[address.last]))
    });
    let (y, before) = match addressed[..] {
        [axis] => (x.take(rows, axis as i32), axis),
        _ => {
            let table = transposed(x, &[&addressed[..], &whole].concat());
            (merged(table, addressed.len()).take(rows, 0), 0)
        }
    };
    let mut labels: Vec<Label> = whole.into_iter().map(Label::Window).collect();
    labels.splice(before..before, windows.labelled(&addressed));
    let places: Vec<usize> = labels.into_iter().filter_map(|label| windows.place(label)).collect();
    Ok(transposed(y, &inverse(&places)))
}

fn scatter<'b>(n: &Step<'_, 'b>) -> Result<Term<'b>> {
    ensure!(n.results.len() == 1, "has no builtin op for several inputs");
    let reduction = match Reducer::of(n) {
        None if n.formulas() == ["1"] => None,
        reducer => Some(reducer.ok_or_else(|| error!("has no builtin op for its region"))?.1),
    };
    let given: ScatterDimensions = n.attr("scatter_dimension_numbers");
    let axes = GatherDimensions {
        offset_dims: given.update_window_dims,
        collapsed_slice_dims: given.inserted_window_dims,
        operand_batching_dims: given.input_batching_dims,
        start_indices_batching_dims: given.scatter_indices_batching_dims,
        start_index_map: given.scatter_dims_to_operand_dims,
        index_vector_dim: given.index_vector_dim,
    };
    let (b, x, updates, windows) = (n.b, n.x(0), n.x(2), Windows::new(n, axes, n.rank(2)));
    let (addressed, whole) = windows.split(x, n.ty(2).shape().dims().unwrap_or_default(), false);
    let width = |axis| updates.length(windows.place(Label::Window(axis)).unwrap_or(0) as i32);
    let addresses = windows.addresses(x, &addressed, width);
    let rows = windows.rows(x, &addresses, |address| address.from(address.start));
    let is_inside = |address: &Address<'b>| {
        let (place, last) = match n.attr("tenfold.whole_windows") {
            true => (address.start, address.last),
            false => (address.from(address.start), x.length(address.axis as i32) - 1),
        };
        place.ge(b.int(0)).and(last.ge(place))
    };
    let inside = addresses.iter().map(is_inside).reduce(Term::and);
    let rows = inside.map_or(rows, |inside| inside.select(rows, b.int(-1))).flatten();

    let order = [&addressed[..], &whole].concat();
    let places = windows.labelled(&order).into_iter().filter_map(|label| windows.place(label));
    let updates = merged(transposed(updates, &Vec::from_iter(places)), n.rank(2) - whole.len());
    let table = transposed(x, &order);
    let y = combine_rows(merged(table, addressed.len()), rows, updates, reduction);
    Ok(transposed(y.reshape(packed(b, &lengths(table))), &inverse(&order)))
}

//! Reductions, windows and sorting.

use tenfold_hlo::attributes::ComparisonDirection;
use tenfold_tf::ops::TopKV2;

use super::elementwise::counterpart;
use super::layout::{dilated, padded};
use super::prelude::*;
use crate::convert::axes::pairs;
use crate::convert::windows::same_edges;

pub(super) const RULES: Rules = &[
    ("reduce", Many(reduce)),
    ("reduce_window", Many(reduce_window)),
    ("sort", Many(sort)),
    ("chlo.top_k", Many(|n| Ok(top(n.x(0), n.b.int(n.attr("k"))).into()))),
];

/// A region that is one op: its name, and TensorFlow's reductions of numbers and of booleans.
#[derive(Clone, Copy)]
pub(super) struct Reducer(&'static str, pub &'static str, &'static str);

const REDUCERS: [Reducer; 6] = [
    Reducer("add", "Sum", "Any"),
    Reducer("multiply", "Prod", "All"),
    Reducer("maximum", "Max", "Any"),
    Reducer("minimum", "Min", "All"),
    Reducer("or", "Max", "Any"),
    Reducer("and", "Min", "All"),
];

impl Reducer {
    pub fn of(n: &Step) -> Option<Reducer> {
        let [formula] = &n.formulas()[..] else { return None };
        let name = formula.strip_suffix("(0,1)").or(formula.strip_suffix("(1,0)"))?;
        let is_bitwise = matches!(name, "or" | "and") && n.ty(0).dtype() != Some(DType::Bool);
        let keeps_type = n.ty(0).element() == n.out().element();
        REDUCERS.into_iter().find(|reducer| reducer.0 == name && keeps_type && !is_bitwise)
    }

    fn name(self, x: Term) -> &'static str {
        if x.dtype() == Some(DType::Bool) { self.2 } else { self.1 }
    }

    /// Whether the value that the op's first input starts from changes nothing.
    fn starts_neutral(self, n: &Step) -> bool {
        let place = n.results.len();
        let first = n.source.constant(n.operands[place]).map(|first| first.stored().at(0).to_f64());
        let range = n.ty(0).dtype().and_then(DType::integer_range);
        let (low, high) =
            range.map_or((-f64::INFINITY, f64::INFINITY), |(low, high)| (low as f64, high as f64));
        first
            == Some(match self.name(n.x(place)) {
                "Sum" | "Any" => 0.0,
                "Prod" | "All" => 1.0,
                "Max" => low,
                _ => high,
            })
    }
}

fn reduce<'b>(n: &Step<'_, 'b>) -> Result<Vec<Term<'b>>> {
    let axes = n.axes("dimensions");
    if let Some(reducer) = Reducer::of(n) {
        let y = n.x(0).tf(reducer.name(n.x(0)), &[vector(n.b, axes)]);
        let is_done = reducer.starts_neutral(n);
        return Ok(vec![if is_done { y } else { counterpart(reducer.0, &[y, n.x(1)])? }]);
    }
    extreme(n, &axes).map_or_else(|| by_halves(n, &axes), Ok)
}

/// The largest or smallest element with its index, as JAX spells that.
fn extreme<'b>(n: &Step<'_, 'b>, axes: &[usize]) -> Option<Vec<Term<'b>>> {
    let (&[axis], [value, index]) = (axes, &n.formulas()[..]) else { return None };
    let places = Step::new(n.translation, n.source.defining_op(n.operands[1])?);
    (places.name.ends_with("iota") && places.attr::<usize>("iota_dimension") == axis)
        .then_some(())?;
    let wins = value.strip_prefix("select(")?.strip_suffix(",0,2)")?;
    (*index == format!("select(or({wins},and(EQ(0,2),LT(1,3))),1,3)")).then_some(())?;
    let (reducer, search) = match wins {
        "GT(0,2)" | "or(GT(0,2),NE(0,0))" => (REDUCERS[2], "ArgMax"),
        "LT(0,2)" | "or(LT(0,2),NE(0,0))" => (REDUCERS[3], "ArgMin"),
        _ => return None,
    };
    let starts_first = n.source.constant(n.operands[3])?.stored().at(0).is_zero();
    (starts_first && reducer.starts_neutral(n)).then_some(())?;
    let (x, axis) = (n.x(0), n.b.int(axis as i32));
    let index = x.tf_with(search, &[axis], attributes!(output_type = DType::I32));
    Some(vec![x.tf(reducer.name(x), &[axis]), index.cast(n.ty(1).element().clone())])
}

/// `x[start:end:step]` along one axis, where an `end` that is not positive counts from the end.
fn sliced<'b>(x: Term<'b>, axis: usize, [start, end, step]: [i64; 3]) -> Term<'b> {
    let bounds = [(0, start), (0, end), (1, step)];
    let bounds =
        bounds.map(|(other, own)| vector(x.builder(), [vec![other; axis], vec![own]].concat()));
    let end_mask = (1_i64 << (axis + usize::from(end == 0))) - 1;
    x.tf_with("StridedSlice", &bounds, attributes!(end_mask = end_mask))
}

fn all_sliced<'b>(all: &[Term<'b>], axis: usize, bounds: [i64; 3]) -> Vec<Term<'b>> {
    all.iter().map(|&x| sliced(x, axis, bounds)).collect()
}

/// Any region: each round combines neighbours.
fn by_halves<'b>(n: &Step<'_, 'b>, axes: &[usize]) -> Result<Vec<Term<'b>>> {
    let (b, all) = (n.b, n.rest(0));
    let (inputs, first) = all.split_at(n.results.len());
    let count = axes.iter().map(|&axis| n.ty(0).shape().dim(axis)).product::<tenfold_ir::Dim>();
    let count = count.get().filter(|&count| count > 0);
    let mut count =
        count.ok_or_else(|| error!("needs known sizes to reduce with its region"))? as i64;
    let kept: Vec<usize> = (0..n.rank(0)).filter(|axis| !axes.contains(axis)).collect();
    let flat = |&x: &Term<'b>| {
        let x = transposed(x, &[axes, &kept].concat());
        let sizes = lengths(x);
        let (reduced, rest) = sizes.split_at(axes.len());
        x.reshape(packed(b, &[&[product(b, reduced)], rest].concat()))
    };
    let mut parts: Vec<Term> = inputs.iter().map(flat).collect();
    while count > 1 {
        let [even, odd] = [0, 1].map(|start| all_sliced(&parts, 0, [start, count & !1, 2]));
        let mut next = n.mapped(&[even, odd].concat())?;
        if count % 2 == 1 {
            let last = all_sliced(&parts, 0, [count - 1, count, 1]);
            next = next.into_iter().zip(last).map(|(pairs, last)| pairs.concat(last)).collect();
        }
        (parts, count) = (next, (count + 1) / 2);
    }
    n.mapped(&Vec::from_iter(
        first.iter().copied().chain(parts.iter().map(|x| x.take(b.int(0), 0))),
    ))
}

fn reduce_window<'b>(n: &Step<'_, 'b>) -> Result<Vec<Term<'b>>> {
    let (rank, all) = (n.rank(0), n.rest(0));
    let [window, strides, spacing, dilations] =
        ["window_dimensions", "window_strides", "base_dilations", "window_dilations"]
            .map(|name| n.steps(name, rank));
    let reducer = Reducer::of(n).filter(|reducer| reducer.starts_neutral(n));
    let is_dense = spacing.iter().chain(&dilations).all(|&step| step == 1);
    let builtin = reducer.filter(|_| is_dense).and_then(|Reducer(_, name, _)| {
        running_sum(n, name, &window, &strides).or_else(|| pool(n, name, &window, &strides))
    });
    if let Some(y) = builtin {
        return Ok(vec![y]);
    }
    let (inputs, first) = all.split_at(n.results.len());
    let gaps = Vec::from_iter(spacing.iter().map(|step| step - 1));
    let wide = |(&x, &first)| padded(dilated(x, first, &gaps), first, pairs(n.b, &n.edges(rank)));
    let mut parts: Vec<Term> = inputs.iter().zip(first).map(wide).collect();
    for axis in 0..rank {
        parts = slide(n, parts, axis, window[axis] as i64, dilations[axis] as i64)?;
        if strides[axis] > 1 {
            parts = all_sliced(&parts, axis, [0, 0, strides[axis] as i64]);
        }
    }
    if reducer.is_some() { Ok(parts) } else { n.mapped(&[first, &parts].concat()) }
}

/// Reduces every window of `width` elements, `step` apart, by doubling the windows' width.
fn slide<'b>(
    n: &Step<'_, 'b>,
    parts: Vec<Term<'b>>,
    axis: usize,
    width: i64,
    step: i64,
) -> Result<Vec<Term<'b>>> {
    let joined = |left: &[Term<'b>], right: &[Term<'b>], [own, other]: [i64; 2]| {
        let left = all_sliced(left, axis, [0, -other.saturating_mul(step), 1]);
        n.mapped(&[left, all_sliced(right, axis, [own.saturating_mul(step), 0, 1])].concat())
    };
    let (mut windows, mut reached) = (parts.clone(), 1);
    for bit in (0..width.ilog2()).rev() {
        (windows, reached) = (joined(&windows, &windows, [reached; 2])?, 2 * reached);
        if width >> bit & 1 == 1 {
            (windows, reached) = (joined(&windows, &parts, [reached, 1])?, reached + 1);
        }
    }
    Ok(windows)
}

/// A window as long as its axis, with one side padded to make room for it.
fn running_sum<'b>(
    n: &Step<'_, 'b>,
    name: &str,
    window: &[usize],
    strides: &[usize],
) -> Option<Term<'b>> {
    let (axis, edges) = (window.iter().position(|&size| size > 1)?, n.edges(window.len()));
    let side = edges.iter().position(|&edge| edge != 0).filter(|side| side / 2 == axis)?;
    let is_running = name == "Sum"
        && n.ty(0).shape().dim(axis) == window[axis]
        && window[axis + 1..].iter().chain(strides).all(|&size| size == 1)
        && edges[side] == window[axis] as i64 - 1
        && edges[side + 1..].iter().all(|&edge| edge == 0);
    let reverse = attributes!(reverse = side % 2 == 1);
    is_running.then(|| n.x(0).tf_with("Cumsum", &[n.b.int(axis as i32)], reverse))
}

/// The largest element or the sum of windows along one or two of at most four axes.
fn pool<'b>(n: &Step<'_, 'b>, name: &str, window: &[usize], strides: &[usize]) -> Option<Term<'b>> {
    let (rank, edges) = (window.len(), n.edges(window.len()));
    (matches!(name, "Sum" | "Max") && n.ty(0).dtype() == Some(DType::F32)).then_some(())?;
    let is_spatial =
        |&axis: &usize| window[axis] > 1 || strides[axis] > 1 || edges[2 * axis..][..2] != [0, 0];
    let (spatial, others): (Vec<usize>, Vec<usize>) = (0..rank).partition(is_spatial);
    let (&batch, &channels) = (others.first()?, others.last()?);
    (matches!(rank, 3 | 4) && batch != channels).then_some(())?;
    let order = [&[batch], &spatial[..], &others[1..]].concat();
    let listed = |steps: &[usize]| {
        List([vec![1; 4 - rank], order.iter().map(|&axis| steps[axis]).collect()].concat())
    };
    let is_same = name == "Max"
        && spatial.iter().all(|&axis| {
            let size = if strides[axis] == 1 { Some(1) } else { n.ty(0).shape().dim(axis).get() };
            let (span, stride) = (window[axis] as i64 - 1, strides[axis] as i64);
            size.is_some_and(|size| same_edges(size as i64, span, stride) == edges[2 * axis..][..2])
        });
    let x = if is_same { n.x(0) } else { padded(n.x(0), n.x(1), pairs(n.b, &edges)) };
    let x = transposed(x, &order);
    let x = if rank == 3 { x.expand_dims(1) } else { x };
    let padding = text(if is_same { "SAME" } else { "VALID" });
    let options = attributes!(ksize = listed(window), strides = listed(strides), padding = padding);
    let y = match name {
        "Max" => x.tf_with("MaxPool", &[], options),
        _ => x
            .tf_with("AvgPool", &[], options)
            .times(window.iter().map(|&it| it as f64).product::<f64>()),
    };
    let squeezed = attributes!(squeeze_dims = List::from([1_i64]));
    let y = if rank == 3 { y.tf_with("Squeeze", &[], squeezed) } else { y };
    Some(transposed(y, &inverse(&order)))
}

fn top<'b>(x: Term<'b>, count: Term<'b>) -> [Term<'b>; 2] {
    x.builder().terms::<TopKV2, 2>(&[x, count], |op| op)
}

/// The region must compare one key, which is the same function of both sides. Ties keep their order.
fn sort<'b>(n: &Step<'_, 'b>) -> Result<Vec<Term<'b>>> {
    let (key, is_rising) = sort_key(n).ok_or_else(|| error!("has no builtin op for its region"))?;
    let rank = n.rank(0);
    let axis = n.source.attributes(n.op).value("dimension").unwrap_or(-1_i64);
    let axis = axis.rem_euclid(rank as i64) as usize;
    let order: Vec<usize> = (0..rank).filter(|&other| other != axis).chain([axis]).collect();
    let inputs: Vec<Term> = n.rest(0).into_iter().map(|x| transposed(x, &order)).collect();
    n.mapped(&Vec::from_iter(inputs.iter().flat_map(|&x| [x, x])))?;
    let key = match n.translation.whole(key) {
        key if key.dtype() == Some(DType::Bool) => key.cast(DType::I32),
        key => key,
    };
    let key = match key.dtype() {
        _ if !is_rising => key,
        Some(dtype) if dtype.is_float() => -key,
        _ => key.tf("Invert", &[]),
    };
    let [_, places] = top(key, key.length(-1));
    let last = rank as i32 - 1;
    let sorted = |x: Term<'b>| {
        let batch = attributes!(batch_dims = i64::from(last));
        transposed(x.tf_with("GatherV2", &[places, n.b.int(last)], batch), &inverse(&order))
    };
    Ok(inputs.into_iter().map(sorted).collect())
}

fn sort_key(n: &Step) -> Option<(tenfold_ir::Value, bool)> {
    const DEEPEST: usize = 5;
    let returned = *n.source.returned(n.blocks()[0]).first()?;
    let test = Step::new(n.translation, n.source.defining_op(returned)?);
    let is_rising = match test.direction()? {
        ComparisonDirection::Lt => true,
        ComparisonDirection::Gt => false,
        _ => return None,
    };
    let [left, right] = [0, 1].map(|side| {
        let number = |place: usize| (place % 2 == side).then_some(place / 2);
        n.spelled(test.operands[side], &number, DEEPEST)
    });
    (left? == right?).then_some((test.operands[0], is_rising))
}

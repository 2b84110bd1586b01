//! New tensors, and ops that move elements.

use tenfold_ir::Elements;

use super::prelude::*;
use crate::convert::axes::{saturated, with_length};

pub(super) const RULES: Rules = &[
    ("constant", Lazy(constant)),
    ("iota dynamic_iota", Lazy(iota)),
    ("broadcast_in_dim dynamic_broadcast_in_dim", Lazy(broadcast)),
    ("reshape dynamic_reshape", One(|n| Ok(n.x(0).reshape(n.out_sizes()?)))),
    ("get_dimension_size", One(|n| Ok(n.x(0).length(n.attr("dimension"))))),
    ("transpose", One(|n| Ok(transposed(n.x(0), &n.axes("permutation"))))),
    ("reverse", One(|n| Ok(n.x(0).tf("ReverseV2", &[vector(n.b, n.axes("dimensions"))])))),
    (
        "concatenate",
        One(|n| {
            Ok(if n.operands.len() == 1 { n.x(0) } else { join(&n.rest(0), n.attr("dimension")) })
        }),
    ),
    (
        "slice",
        One(|n| {
            let bounds = ["start_indices", "limit_indices", "strides"];
            Ok(n.x(0).tf("StridedSlice", &bounds.map(|name| vector(n.b, n.axes(name)))))
        }),
    ),
    ("real_dynamic_slice", One(|n| Ok(n.x(0).tf("StridedSlice", &n.rest(1))))),
    (
        "dynamic_slice",
        One(|n| {
            let sizes = vector(n.b, n.axes("slice_sizes"));
            Ok(n.x(0).tf("XlaDynamicSlice", &[starts(n, 1), sizes]))
        }),
    ),
    (
        "dynamic_update_slice",
        One(|n| Ok(n.x(0).tf("XlaDynamicUpdateSlice", &[n.x(1), starts(n, 2)]))),
    ),
    (
        "pad",
        One(|n| {
            let sides = ["edge_padding_low", "edge_padding_high"];
            let edges = stack(sides.map(|name| vector(n.b, n.attr::<Vec<i64>>(name))), 1);
            Ok(padded(dilated(n.x(0), n.x(1), &n.axes("interior_padding")), n.x(1), edges))
        }),
    ),
    (
        "dynamic_pad",
        One(|n| {
            let gaps = n.source.constant(n.operands[4]).and_then(|it| it.tensor().ok());
            let gaps = gaps.ok_or_else(|| error!("needs constant padding between elements"))?;
            let gaps = Vec::from_iter(gaps.to_i64s()?.into_iter().map(|gap| gap.max(0) as usize));
            let edges = stack([n.x(2), n.x(3)], 1).to(DType::I32);
            Ok(padded(dilated(n.x(0), n.x(1), &gaps), n.x(1), edges))
        }),
    ),
];

fn constant<'b>(n: &Step<'_, 'b>) -> Result<Spread<'b>> {
    let value: Elements = n.source.attributes(n.op).require("value")?;
    if !value.is_splat() || value.ty().shape().element_count().get() <= Some(1) {
        return Ok(n.b.literal(value).into());
    }
    Ok(Spread { x: n.b.literal(value.stored().reshape(&[])?), sizes: Some(n.out_sizes()?) })
}

fn iota<'b>(n: &Step<'_, 'b>) -> Result<Spread<'b>> {
    let (axis, sizes) = (n.attr::<usize>("iota_dimension"), n.out_sizes()?);
    let count = match n.out().shape().dim(axis).get() {
        Some(count) => vector(n.b, [count]).scalar(),
        None => sizes.take(n.b.int(axis as i32), 0),
    };
    let x = spread_along(count.range().cast(n.out().element().clone()), axis, n.out_rank());
    Ok(Spread { x, sizes: Some(sizes).filter(|_| n.out_rank() > 1) })
}

fn broadcast<'b>(n: &Step<'_, 'b>) -> Result<Spread<'b>> {
    let (x, all) = (n.translation.spread(n.operands[0]).x, n.axes("broadcast_dimensions"));
    // The axes that the operand has yet to get come first.
    let places = &all[all.len().saturating_sub(x.ty().shape().rank().unwrap_or(0))..];
    let mut order: Vec<usize> = (0..places.len()).collect();
    order.sort_by_key(|&axis| places[axis]);
    let first = places.iter().copied().min().unwrap_or(n.out_rank());
    let added = (first..n.out_rank()).filter(|axis| !places.contains(axis));
    let x = added.fold(transposed(x, &order), |x, axis| x.expand_dims((axis - first) as i32));
    let is_whole = n.out().shape().is_static() && x.ty().shape() == n.out().shape();
    Ok(Spread { x, sizes: Some(n.out_sizes()?).filter(|_| !is_whole) })
}

fn starts<'b>(n: &Step<'_, 'b>, first: usize) -> Term<'b> {
    packed(n.b, &Vec::from_iter(n.rest(first).into_iter().map(saturated)))
}

/// `x` with this many copies of `value` between neighbours along each axis.
pub(super) fn dilated<'b>(x: Term<'b>, value: Term<'b>, gaps: &[usize]) -> Term<'b> {
    let b = x.builder();
    gaps.iter().enumerate().filter(|(_, gap)| **gap > 0).fold(x, |x, (axis, &gap)| {
        let (sizes, gap) = (lengths(x), vector(b, [gap]).scalar());
        let rows = [product(b, &sizes[..=axis]), b.int(1), product(b, &sizes[axis + 1..])];
        let edges = stack([b.ints(&[0; 3]), packed(b, &[b.int(0), gap, b.int(0)])], 1);
        let wide = x.reshape(packed(b, &rows)).tf("PadV2", &[edges, value]);
        let length = sizes[axis] * (gap + 1);
        let kept = with_length(x, axis, (length - gap).at_least(0));
        wide.reshape(with_length(x, axis, length))
            .tf("Slice", &[vector(b, vec![0; sizes.len()]), kept])
    })
}

/// `x` with `value` before and after each axis. A negative edge crops.
pub(super) fn padded<'b>(x: Term<'b>, value: Term<'b>, edges: Term<'b>) -> Term<'b> {
    let b = x.builder();
    let wide = x.tf("PadV2", &[edges.at_least(0), value]);
    let known = crate::convert::axes::ints(edges);
    if known.is_some_and(|edges| edges.iter().all(|&edge| edge >= 0)) {
        return wide;
    }
    let cut = (-edges).at_least(0);
    let kept = packed(b, &lengths(wide)) - cut.along("Sum", &[1], false);
    wide.tf("Slice", &[cut.column(0), kept])
}

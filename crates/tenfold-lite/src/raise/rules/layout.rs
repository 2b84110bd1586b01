//! Constants, shapes, new tensors, and ops that only move elements.

use tenfold_ir::Name;

use super::prelude::*;
use super::unary::convert;
use crate::raise::entry::record;
use crate::raise::{constants, plain, variables};

const SEEDS: &[&str] = &["seed", "seed2"];

pub(super) const RULES: Rules = &[
    (
        "pseudo_const pseudo_qconst pseudo_sparse_const",
        One(|n| Ok(n.b.literal(constants::contents(n.source(), n.op)?))),
    ),
    ("unset", One(unset)),
    ("state", One(state)),
    ("shape", Same("Shape", &[])),
    ("rank", Same("Rank", &[])),
    ("broadcast_args", Same("BroadcastArgs", &[])),
    ("fill", Many(|n| n.tf("Fill", &[n.x(0), n.x(1).scalar()], attributes!()))),
    ("range", Many(|n| n.tf("Range", &[0, 1, 2].map(|place| n.x(place).scalar()), attributes!()))),
    (
        "one_hot",
        Many(|n| {
            n.tf(
                "OneHot",
                &[n.x(0), n.x(1).scalar(), n.x(2).scalar(), n.x(3).scalar()],
                n.same(&["axis"])?,
            )
        }),
    ),
    ("random_uniform", Same("RandomUniform", SEEDS)),
    ("random_standard_normal", Same("RandomStandardNormal", SEEDS)),
    ("multinomial", Many(|n| n.tf("Multinomial", &[n.x(0), n.x(1).scalar()], n.same(SEEDS)?))),
    ("reshape", One(reshape)),
    (
        "squeeze",
        One(|n| {
            Ok(n.x(0).tf_with(
                "Squeeze",
                &[],
                attributes!(squeeze_dims = List(n.attr::<Vec<i64>>("squeeze_dims")?)),
            ))
        }),
    ),
    ("expand_dims", One(|n| Ok(n.x(0).tf("ExpandDims", &[n.x(1).scalar()])))),
    ("broadcast_to", Same("BroadcastTo", &[])),
    ("tile", Same("Tile", &[])),
    ("transpose", One(transpose)),
    ("reverse_v2", Same("ReverseV2", &[])),
    ("reverse_sequence", Same("ReverseSequence", &["seq_dim", "batch_dim"])),
    ("concatenation", One(concatenation)),
    ("pack", Same("Pack", &["axis"])),
    ("unpack", Same("Unpack", &["axis"])),
    ("split", Many(|n| n.tf("Split", &[n.x(0).scalar(), n.x(1)], attributes!()))),
    ("split_v", Many(|n| n.tf("SplitV", &[n.x(0), n.x(1), n.x(2).scalar()], attributes!()))),
    ("slice", Same("Slice", &[])),
    ("strided_slice", One(strided_slice)),
    ("dynamic_update_slice", Same("XlaDynamicUpdateSlice", &[])),
    ("pad padv2", One(pad)),
    ("mirror_pad", Same("MirrorPad", &["mode"])),
    ("dilate", One(dilate)),
    ("space_to_depth", Same("SpaceToDepth", &["block_size"])),
    ("depth_to_space", Same("DepthToSpace", &["block_size"])),
    ("space_to_batch_nd", One(space_to_batch)),
    ("batch_to_space_nd", Same("BatchToSpaceND", &[])),
    ("matrix_diag", Same("MatrixDiag", &[])),
    ("matrix_set_diag", Same("MatrixSetDiag", &[])),
];

fn own_record(n: &Node) -> Attributes {
    record(n.source(), n.source().results(n.op)[0]).unwrap_or_default()
}

fn unset<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    match own_record(n).value::<i64>("external_buffer") {
        Some(1..) => {
            bail!("has its data in another file, so the model must be loaded from its folder")
        }
        _ => bail!("is a tensor that is read, but has no data and is never written"),
    }
}

fn state<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let (ty, record) = (n.out(0), own_record(n));
    let zero = if ty.storage() == Some(DType::I8) {
        Affine::of(&ty).map_or(0, |affine| affine.zero)
    } else {
        0
    };
    let first: Option<Vec<usize>> = record.value("shape");
    let ty = first.map_or(plain(&ty), |sizes| plain(&ty).with_shape(sizes[..].into()));
    let value = variables::filled(&ty, zero)?;
    // Names need not differ, so the place in the module is part of this one.
    let name = format!("{}:{}", record.value("name").unwrap_or(Name::new("state")), n.op.as_u32());
    variables::variable(n.b, name.into(), value.ty().clone(), value)
}

fn reshape<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let is_vector = |sizes: &Term| sizes.ty().shape().rank().is_none_or(|rank| rank == 1);
    if let Some(sizes) = n.optional(1).filter(is_vector) {
        return Ok(n.x(0).reshape(sizes));
    }
    let sizes: Vec<i32> =
        n.attr::<Vec<i64>>("new_shape")?.iter().map(|&size| size as i32).collect();
    // Early files could not store an empty list, and wrote [0] for a scalar.
    Ok(n.x(0).reshaped(if sizes == [0] { &[] } else { &sizes }))
}

fn transpose<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let order = n.x(1);
    Ok(match n.ints(1) {
        Ok(axes) => {
            let from_first =
                |&axis: &i64| if axis < 0 { axis + axes.len() as i64 } else { axis } as i32;
            n.x(0).transposed(&Vec::from_iter(axes.iter().map(from_first)))
        }
        Err(_) => n.x(0).tf("Transpose", &[order]),
    })
}

fn concatenation<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let mut parts = n.rest(0);
    ensure!(!parts.is_empty(), "needs at least one operand");
    for (place, part) in parts.iter_mut().enumerate() {
        // Only unsigned bytes may differ in scale.
        if part.dtype() == Some(DType::U8)
            && n.is_quantized(place)
            && n.affine(place)? != n.target()?
        {
            let to = n.target()?;
            let factor = Factor::new(n.affine(place)?.scale / to.scale);
            *part = requantize(n.centred(place)?, &[factor], Rounding::Once, to);
        }
    }
    let joined = if let [only] = parts[..] { only } else { join(&parts, n.attr("axis")?) };
    match n.is_quantized(0) && n.activation() != Activation::None {
        true => convert(Affine::of(&n.out(0))?.centre(joined), n.target()?, n.target()?),
        false => Ok(n.activate(joined)),
    }
}

fn strided_slice<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let masks =
        n.same(&["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"])?;
    let end = if n.attr("offset")? { n.x(1) + n.x(2) } else { n.x(2) };
    Ok(n.x(0).tf_with("StridedSlice", &[n.x(1), end, n.x(3)], masks))
}

fn zero_point(n: &Node) -> i32 {
    Affine::of(&n.out(0)).map_or(0, |affine| affine.zero)
}

fn pad<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let (x, amounts) = (n.x(0), n.x(1));
    Ok(match (n.optional(2), zero_point(n)) {
        (Some(value), _) => x.tf("PadV2", &[amounts, value.scalar()]),
        (None, 0) => x.tf("Pad", &[amounts]),
        (None, zero) => x.tf("PadV2", &[amounts, x.like(zero)]),
    })
}

fn space_to_batch<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let blocks = |x: Term<'b>| x.tf("SpaceToBatchND", &[n.x(1), n.x(2)]);
    Ok(match zero_point(n) {
        0 => blocks(n.x(0)),
        zero => blocks(n.x(0).cast(DType::I32) - zero).plus(zero).cast(n.out_dtype()?),
    })
}

fn dilate<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let (mut x, rank) = (n.x(0), n.rank(0)?);
    for axis in 0..rank {
        let step = n.x(1).column(axis as i32).to(DType::I32);
        let positions = ((x.length(axis as i32) - 1) * step + 1).at_least(0).range();
        let mut upright = vec![1; rank - axis];
        upright[0] = -1;
        let is_kept = positions.tf("FloorMod", &[step]).eq(step.like(0)).reshaped(&upright);
        x = is_kept.select(x.take(positions / step, axis as i32), n.x(2).scalar());
    }
    Ok(x)
}

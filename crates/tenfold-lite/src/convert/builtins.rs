//! The builtin op for each `tf` op, with the types and ranks that LiteRT's kernels take.

use tenfold_ir::DType::{Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32};
use tenfold_ir::{Attribute, DType, Declared, Error, NewOp, OpDef, Result, Values, ensure, error};
use tenfold_tf::term::{Term, Terms};

use super::node::{Node, narrowed};
use super::{control, products, sizes};
use crate::ops;

pub(super) const FLOAT: &[DType] = &[F32];
const NARROW: &[DType] = &[F32, I32];
const NUMBERS: &[DType] = &[F32, I32, I64];
const TRUTHS: &[DType] = &[Bool];
const USUAL: &[DType] = &[F32, I32, I64, Bool];
const ORDERED: &[DType] = &[F32, I32, I64, I8, U8];
const MOVED: &[DType] = &[F32, I32, I64, I8, U8, Bool];
const CAST: &[DType] = &[F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, Bool];

/// The highest rank of an op that has no limit of its own.
const ANY_RANK: usize = 8;

/// A builtin that takes the operands of a `tf` op in their order.
struct Counterpart {
    /// The `tf` ops, between spaces.
    names: &'static str,
    def: fn() -> &'static OpDef,
    /// For each operand: `x` if it has one of `dtypes`, `i` if it is made `i32`, `n` if it is `i32`
    /// or `i64`, and `-` for any. The last letter serves all further operands.
    operands: &'static str,
    dtypes: &'static [DType],
    highest_rank: usize,
    /// The attributes to copy, as `name` or as `ours=TensorFlow's`, between spaces.
    attributes: &'static str,
}

macro_rules! counterparts {
    ($($names:literal $op:ident $operands:literal $dtypes:ident $rank:tt $($attributes:literal)?;)*) => {
        &[$(Counterpart {
            names: $names,
            def: <ops::$op as Declared>::def,
            operands: $operands,
            dtypes: $dtypes,
            highest_rank: $rank,
            attributes: concat!("" $(, $attributes)?),
        }),*]
    };
}

const COUNTERPARTS: &[Counterpart] = counterparts! {
    "Abs" Abs "x" FLOAT ANY_RANK;
    "Ceil" Ceil "x" FLOAT ANY_RANK;
    "Cos" Cos "x" FLOAT ANY_RANK;
    "Elu" Elu "x" FLOAT ANY_RANK;
    "Exp" Exp "x" FLOAT ANY_RANK;
    "Floor" Floor "x" FLOAT ANY_RANK;
    "LeakyRelu" LeakyRelu "x" FLOAT ANY_RANK "alpha";
    "Log" Log "x" FLOAT ANY_RANK;
    "LogSoftmax" LogSoftmax "x" FLOAT ANY_RANK;
    "LogicalNot" LogicalNot "x" TRUTHS ANY_RANK;
    "Neg" Neg "x" NUMBERS ANY_RANK;
    "Relu" Relu "x" FLOAT ANY_RANK;
    "Relu6" Relu6 "x" FLOAT ANY_RANK;
    "Round" Round "x" FLOAT ANY_RANK;
    "Rsqrt" Rsqrt "x" FLOAT ANY_RANK;
    "Sigmoid" Logistic "x" FLOAT ANY_RANK;
    "Sign" Sign "x" NARROW ANY_RANK;
    "Sin" Sin "x" FLOAT ANY_RANK;
    "Sqrt" Sqrt "x" FLOAT ANY_RANK;
    "Square" Square "x" FLOAT ANY_RANK;
    "Tanh" Tanh "x" FLOAT ANY_RANK;
    "ZerosLike" ZerosLike "x" NUMBERS ANY_RANK;

    "Add AddV2 BiasAdd" Add "x" NUMBERS 6;
    "Sub" Sub "x" NUMBERS 6;
    "Mul" Mul "x" NUMBERS 6;
    "Div RealDiv" Div "x" NARROW 5;
    "FloorDiv" FloorDiv "x" NARROW 4;
    "FloorMod" FloorMod "x" NUMBERS 4;
    "Pow" Pow "x" NARROW 4;
    "Maximum" Maximum "x" ORDERED 5;
    "Minimum" Minimum "x" ORDERED 5;
    "SquaredDifference" SquaredDifference "x" NARROW 6;
    "Equal" Equal "x" USUAL 4;
    "NotEqual" NotEqual "x" USUAL 4;
    "Less" Less "x" NUMBERS 4;
    "LessEqual" LessEqual "x" NUMBERS 4;
    "Greater" Greater "x" NUMBERS 4;
    "GreaterEqual" GreaterEqual "x" NUMBERS 4;
    "LogicalAnd" LogicalAnd "x" TRUTHS 4;
    "LogicalOr" LogicalOr "x" TRUTHS 4;
    "Select" Select "-x" MOVED 5;
    "SelectV2" SelectV2 "-x" MOVED 5;

    "Sum" Sum "xi" NUMBERS ANY_RANK "keep_dims";
    "Mean" Mean "xi" FLOAT ANY_RANK "keep_dims";
    "Prod" ReduceProd "xi" NUMBERS ANY_RANK "keep_dims";
    "Max" ReduceMax "xi" NUMBERS ANY_RANK "keep_dims";
    "Min" ReduceMin "xi" NUMBERS ANY_RANK "keep_dims";
    "All" ReduceAll "xi" TRUTHS ANY_RANK "keep_dims";
    "Any" ReduceAny "xi" TRUTHS ANY_RANK "keep_dims";
    "ArgMax" ArgMax "xi" NARROW ANY_RANK;
    "ArgMin" ArgMin "xi" NARROW ANY_RANK;
    "Cumsum" Cumsum "xi" NUMBERS ANY_RANK "exclusive reverse";
    "TopKV2" TopKV2 "xi" ORDERED ANY_RANK;
    "LRN" LocalResponseNormalization "x" FLOAT 4 "radius=depth_radius bias alpha beta";
    "ResizeBilinear" ResizeBilinear "xi" FLOAT 4 "align_corners half_pixel_centers";
    "ResizeNearestNeighbor" ResizeNearestNeighbor "xi" FLOAT 4 "align_corners half_pixel_centers";

    "Shape" ShapeOf "x" CAST ANY_RANK;
    "Rank" Rank "x" CAST ANY_RANK;
    "BroadcastArgs" BroadcastArgs "n" NUMBERS ANY_RANK;
    "Fill" Fill "ix" USUAL ANY_RANK;
    "Range" Range "x" NUMBERS ANY_RANK;
    "OneHot" OneHot "nix" USUAL ANY_RANK "axis";

    "Reshape" Reshape "xi" CAST ANY_RANK;
    "ExpandDims" ExpandDims "xi" CAST ANY_RANK;
    "BroadcastTo" BroadcastTo "xi" MOVED ANY_RANK;
    "Tile" Tile "xi" MOVED ANY_RANK;
    "Transpose" Transpose "xi" MOVED 6;
    "ReverseSequence" ReverseSequence "xn" NUMBERS ANY_RANK "seq_dim batch_dim";
    "Pack" Pack "x" NUMBERS ANY_RANK "axis";
    "Unpack" Unpack "x" NARROW ANY_RANK "axis";
    "Split" Split "ix" ORDERED ANY_RANK;
    "SplitV" SplitV "xi" ORDERED ANY_RANK;
    "Slice" Slice "xi" MOVED 5;
    "StridedSlice" StridedSlice "xi" MOVED 5
        "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask";
    "XlaDynamicUpdateSlice" DynamicUpdateSlice "xxi" USUAL ANY_RANK;
    "Pad" Pad "xi" NUMBERS 5;
    "PadV2" PadV2 "xix" NUMBERS 5;
    "SpaceToDepth" SpaceToDepth "x" ORDERED 4 "block_size";
    "DepthToSpace" DepthToSpace "x" ORDERED 4 "block_size";
    "SpaceToBatchND" SpaceToBatchNd "xi" NUMBERS 4;
    "BatchToSpaceND" BatchToSpaceNd "xi" NUMBERS 4;
    "MatrixDiag" MatrixDiag "x" NUMBERS ANY_RANK;

    "GatherNd" GatherNd "xn" MOVED ANY_RANK;
    "ScatterNd" ScatterNd "ixi" NUMBERS ANY_RANK;
    "Where" Where "x" USUAL ANY_RANK;
    "Unique" Unique "x" ORDERED 1;
};

pub(super) fn no_builtin() -> Error {
    error!("has no builtin op")
}

/// Builds the builtin ops for `n`, or simpler `tf` ops. The error says why there are none.
pub(super) fn convert(n: &Node) -> Result<Values> {
    let format = n.text("data_format");
    ensure!(!format.starts_with("NC"), "has no builtin op for this use of {format}");
    if let Some(built) = products::convert(n).or_else(|| control::convert(n)) {
        return built;
    }
    match n.name {
        "Cast" => {
            n.expect(0, CAST)?;
            let (target, is_plain) = (n.result(), !n.is_set("Truncate"));
            let is_served = target.dtype().is_some_and(|dtype| CAST.contains(&dtype));
            ensure!(
                is_served && is_plain,
                "has no builtin op for this cast to {}",
                target.element()
            );
            n.builtin::<ops::Cast>(&[n.x(0)], |op| op)
        }
        "Softmax" => {
            n.expect(0, FLOAT)?;
            n.builtin::<ops::Softmax>(&[n.x(0)], |op| op.attribute("beta", 1_f32))
        }
        "Squeeze" | "ExpandDims" => {
            n.expect(0, CAST)?;
            match sizes::constant_sizes(n.b, n.result().shape()) {
                Some(sizes) => n.builtin::<ops::Reshape>(&[n.x(0), sizes], |op| op),
                None if n.name == "ExpandDims" => by_table(n),
                None => n.builtin::<ops::Squeeze>(&[n.x(0)], |op| {
                    op.attribute("squeeze_dims", n.list("squeeze_dims"))
                }),
            }
        }
        "ConcatV2" => {
            n.expect(0, MOVED)?;
            let count = n.operands.len() - 1;
            let axis = n.axis(count)?;
            n.builtin::<ops::Concatenation>(&n.terms()[..count], |op| op.attribute("axis", axis))
        }
        "GatherV2" => {
            n.expect(0, MOVED)?;
            let (axis, batch_dims) = (n.axis(2)?, n.attr::<i32>("batch_dims"));
            n.builtin::<ops::Gather>(&[n.x(0), index(n.x(1))], |op| {
                op.attribute("axis", axis).attribute("batch_dims", batch_dims)
            })
        }
        "MirrorPad" => {
            n.expect(0, NUMBERS)?;
            let mode = ops::MirrorMode::from_name(&n.text("mode"));
            n.builtin::<ops::MirrorPad>(&[n.x(0), narrowed(n.x(1))], |op| {
                op.attribute("mode", mode)
            })
        }
        "ReverseV2" => reverse(n),
        _ => by_table(n),
    }
}

/// Indices, which may have 32 or 64 bits.
fn index(x: Term) -> Term {
    if x.ty().dtype() == Some(I64) { x } else { narrowed(x) }
}

/// The builtin reverses one axis.
fn reverse(n: &Node) -> Result<Values> {
    n.expect(0, MOVED)?;
    let axes = n.ints(1).ok_or_else(|| error!("needs constant axes"))?;
    let mut values: Values = n.operands[..1].into();
    for axis in axes {
        let operands = [n.b.term(values[0]), super::node::vector(n.b, [axis])];
        values = n.builtin::<ops::ReverseV2>(&operands, |op| op)?;
    }
    Ok(values)
}

/// What the kernels cannot do, beyond types and ranks.
fn check_limits(n: &Node) -> Result<()> {
    match n.name {
        "SpaceToBatchND" | "BatchToSpaceND" => {
            let is_spatial =
                n.rank(0).is_some_and(|rank| rank >= 3 && n.ty(1).shape().dim(0) == rank - 2);
            ensure!(is_spatial, "needs a block size for each axis between the first and the last");
        }
        "ArgMax" | "ArgMin" | "TopKV2" => {
            let indices = n.b.ty(n.results[n.results.len() - 1]);
            let is_served = indices.dtype() == Some(I32)
                || (indices.dtype() == Some(I64) && n.name != "TopKV2");
            ensure!(is_served, "has no builtin op for indices of {}", indices.element());
        }
        _ => {}
    }
    Ok(())
}

fn by_table(n: &Node) -> Result<Values> {
    let is_listed = |entry: &&Counterpart| entry.names.split(' ').any(|name| name == n.name);
    let entry = COUNTERPARTS.iter().find(is_listed).ok_or_else(no_builtin)?;
    check_limits(n)?;
    let rank =
        n.operands.iter().chain(&n.results).filter_map(|&it| n.b.ty(it).shape().rank()).max();
    let highest = entry.highest_rank;
    ensure!(rank.unwrap_or(0) <= highest, "has no builtin op for ranks above {highest}");
    let kinds = entry.operands.as_bytes();
    let operand = |at: usize| match kinds[at.min(kinds.len() - 1)] {
        b'x' => n.expect(at, entry.dtypes).map(|()| n.x(at)),
        b'i' => Ok(saturated(n, at)),
        b'n' => Ok(index(n.x(at))),
        _ => Ok(n.x(at)),
    };
    let operands: Vec<Term> = (0..n.operands.len()).map(operand).collect::<Result<_>>()?;
    n.builtin::<ops::Abs>(&operands, |op| {
        let mut op = NewOp { def: (entry.def)(), ..op };
        for names in entry.attributes.split_whitespace() {
            let (ours, theirs) = names.split_once('=').unwrap_or((names, names));
            op = match n.attr::<i32>(theirs) {
                Some(number) => op.attribute(ours, number),
                None => op.attribute(ours, n.attr::<Attribute>(theirs)),
            };
        }
        op
    })
}

/// An operand as `i32`. The bounds of a slice may lie far outside its tensor, and must stay there.
fn saturated<'b>(n: &Node<'b>, at: usize) -> Term<'b> {
    let x = n.x(at);
    if n.name != "StridedSlice" || x.ty().dtype() != Some(I64) {
        return narrowed(x);
    }
    let below = super::node::call("Minimum", &[x, x.scalar_like(i32::MAX)]);
    narrowed(below.maximum(x.scalar_like(-i32::MAX)))
}

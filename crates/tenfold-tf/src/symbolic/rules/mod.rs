//! How each op keeps unknown sizes. Most rules only say which sizes must be equal or static, and
//! then [reuse](Node::reuse) the op's static lowering.

mod buffers;
mod control;
mod elementwise;
mod layout;
mod normalization;
mod reductions;
mod slicing;
mod windows;

use std::ops::Deref;

pub(super) use buffers::Blank;
use prelude::*;
use tenfold_ir::{
    AttributeValue, Builder, Error, Op, OpView, Shape, Signature, SymbolTable, Types, Value,
};

use super::Symbolic;
use super::stand_ins::cannot_keep;
use crate::specialize::Lowering;
use crate::term::ORIGIN;

mod prelude {
    pub(super) use tenfold_hlo::{Build, Expr};
    pub(super) use tenfold_ir::{DType, List, Result, Type, bail, ensure, error};

    pub(super) use super::super::dynamic::shape_of;
    pub(super) use super::super::size::Size;
    pub(super) use super::{Lowered, Node};
    pub(super) use crate::ops;
}

type Lowered<'a> = Result<Vec<Expr<'a>>>;

/// An op of the model, with what its operands have become.
struct Node<'n, 'a> {
    cx: &'n Symbolic<'a>,
    op: Op,
    /// Without the `tf.`.
    name: &'a str,
    view: OpView<'n>,
    x: Vec<Expr<'a>>,
}

impl<'a> Deref for Node<'_, 'a> {
    type Target = Symbolic<'a>;

    fn deref(&self) -> &Symbolic<'a> {
        self.cx
    }
}

pub(super) fn lower<'a>(cx: &Symbolic<'a>, op: Op, operands: Vec<Expr<'a>>) -> Lowered<'a> {
    let (source, name) = (cx.source, cx.source.name(op));
    let def = source.def(op).ok_or_else(|| error!("{name} is not supported"))?;
    let values = Expr::finish_all(operands.iter().copied())?;
    let without_shape = |&result: &Value| source.ty(result).with_shape(Shape::UNRANKED);
    let declared: Types = source.results(op).iter().map(without_shape).collect();
    let view = cx.b.module().view_of(def, &values, source.attributes(op), &[], &declared);
    let node = Node { cx, op, name: name.trim_start_matches("tf."), view, x: operands };

    let is_static = node.x.iter().all(|x| x.ty().shape().is_static());
    // The bounds of a range may be sizes that were made floats.
    let holds_sizes =
        node.name == "Range" || values.iter().any(|&value| cx.symbolic_contents(value).is_some());
    let is_structure = def.callee.is_some() || node.name.contains("Buffer");
    if is_static && !holds_sizes && !is_structure {
        return node.lower_statically();
    }
    if is_static
        && !is_structure
        && source.referenced_symbols(op).is_empty()
        && !matches!(node.name, "FloorDiv" | "FloorMod")
        && let Ok(results) = cx.lowering.tentatively(|| node.lower_statically(), |_| true)
    {
        return Ok(results);
    }
    if def.callee.is_none() {
        node.view.result_types()?;
    }
    node.by_rule()
        .and_then(|results| cx.b.check().and(Ok(results)))
        .map_err(|error| node.blame(error))
}

impl<'a> Node<'_, 'a> {
    fn by_rule(&self) -> Lowered<'a> {
        match self.name {
            name if elementwise::is_elementwise(name) => self.elementwise(),
            "FloorDiv" | "FloorMod" => self.floor_division(),
            "AddN" | "ApproximateEqual" | "ClipByValue" | "Pack" => self.of_one_shape(),
            "Select" => self.select(),
            "BiasAdd" | "BiasAddV1" | "FusedBatchNorm" | "FusedBatchNormV2"
            | "FusedBatchNormV3" => self.per_channel(),
            "MatMul" | "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => self.matmul(),
            "Einsum" => self.einsum(),

            "Identity"
            | "IdentityN"
            | "StopGradient"
            | "PreventGradient"
            | "Snapshot"
            | "GuaranteeConst"
            | "DeepCopy"
            | "PlaceholderWithDefault"
            | "CheckNumerics" => Ok(self.x.clone()),
            "Assert" => self.lower_condition(),
            "Shape" | "ShapeN" | "Size" | "Rank" | "ToBool" | "BroadcastArgs" => self.measure(),
            "EnsureShape" => self.ensure_shape(),
            "Reshape" => self.tf_reshape(),
            "Squeeze" | "Unpack" => self.remove_axes(),
            "Concat" | "ConcatV2" => self.concat(),
            "Split" | "SplitV" => self.split(),
            "Pad" | "PadV2" | "MirrorPad" => self.tf_pad(),
            "BroadcastTo" => Ok(vec![self.broadcast_to(self.x[0], &self.sizes_in(1)?)?]),
            "Range" => self.range(),
            "Fill" => self.reuse_sized_by(0),
            "Tile" | "OneHot" => self.reuse_sized_by(1),
            "ExpandDims" | "Transpose" | "ConjugateTranspose" | "Reverse" | "ReverseV2"
            | "Gather" | "MatrixBandPart" => self.reuse(),
            "Bitcast" => self.bitcast(),

            "Slice" | "XlaDynamicSlice" => self.tf_slice(),
            "StridedSlice" => self.strided_slice(),
            "XlaDynamicUpdateSlice" => self.update_slice(),
            "GatherV2" | "GatherNd" | "ReverseSequence" => self.gather(),
            "Roll" => self.reuse_if_static(self.axes_in(2)?),
            "TensorScatterUpdate"
            | "TensorScatterAdd"
            | "TensorScatterSub"
            | "TensorScatterMax"
            | "TensorScatterMin"
            | "ScatterNd" => self.scatter(),
            "UnsortedSegmentSum"
            | "UnsortedSegmentProd"
            | "UnsortedSegmentMax"
            | "UnsortedSegmentMin" => self.segments(),

            "Sum" | "Prod" | "Max" | "Min" | "All" | "Any" | "EuclideanNorm" | "L2Loss"
            | "ArgMax" | "ArgMin" | "Softmax" | "LogSoftmax" => self.reuse(),
            "Mean" => self.mean(),
            "Cumsum" | "Cumprod" => self.scan(),
            "TopKV2" => self.top_k(),
            "FFT" | "IFFT" | "RFFT" | "IRFFT" => self.fourier(1),
            "FFT2D" | "IFFT2D" | "RFFT2D" | "IRFFT2D" => self.fourier(2),
            "FFT3D" | "IFFT3D" | "RFFT3D" | "IRFFT3D" => self.fourier(3),
            "QuantizeAndDequantize"
            | "QuantizeAndDequantizeV2"
            | "QuantizeAndDequantizeV3"
            | "QuantizeAndDequantizeV4" => self.quantize(),
            "LRN" => self.reuse_if_static([3]),

            "Conv2D" | "Conv3D" | "Conv" | "DepthwiseConv2dNative" => self.convolution(),
            "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => self.transposed_convolution(),
            "MaxPool" | "MaxPoolV2" | "MaxPool3D" | "AvgPool" | "AvgPool3D" => self.pool(),
            "ExtractImagePatches" => self.reuse_if_static(1..3),
            "ResizeBilinear" | "ResizeNearestNeighbor" => self.resize(),
            "DepthToSpace" | "SpaceToDepth" => self.depth_blocks(),
            "SpaceToBatchND" | "BatchToSpaceND" | "SpaceToBatch" | "BatchToSpace" => {
                self.batch_blocks()
            }

            "func.call" | "PartitionedCall" | "StatefulPartitionedCall" => self.call(),
            "If" | "StatelessIf" | "Case" | "StatelessCase" => self.branches(),
            "While" | "StatelessWhile" => self.repeat(),
            "XlaCallModule" => self.lower_statically(),
            "_NewBuffer" | "_ShapeBuffer" | "_ResizeBuffer" | "_BufferSizes" => self.buffer(),
            _ => Err(cannot_keep()),
        }
    }

    fn blame(&self, error: Error) -> Error {
        const HELP: &str = "fix the inputs' sizes with --shape";
        // An error that has its place already is the builder's, or about an op of a callee.
        if !error.location.is_unknown() {
            return error.help(HELP);
        }
        let error = self.view.blame(error);
        match self.view.attributes.get(ORIGIN).and_then(|origin| origin.as_str()) {
            Some(origin) => error.note(format!("it is part of {origin}")).help(HELP),
            None => error.help(HELP),
        }
    }

    /// The op's ordinary lowering, on its operands as they are.
    fn lower_statically(&self) -> Lowered<'a> {
        let results = self.lowering.op(self.op, &Expr::finish_all(self.x.iter().copied())?)?;
        let result = |value: Value| match self.name {
            "XlaCallModule" => self.measured(self.b.expr(value)),
            _ => Ok(self.b.expr(value)),
        };
        results.into_iter().map(result).collect()
    }

    /// The op's ordinary lowering, which must only hand the unknown sizes on.
    fn reuse(&self) -> Lowered<'a> {
        self.reuse_on(&self.x, &[])
    }

    /// Like [`Node::reuse`], for an op with sizes in this operand.
    fn reuse_sized_by(&self, index: usize) -> Lowered<'a> {
        for size in self.sizes_in(index)? {
            self.require_natural(size, "a size")?;
        }
        self.reuse_on(&self.x, &[index])
    }

    /// Like [`Node::reuse`], for a lowering that computes with these sizes of the first operand.
    fn reuse_if_static(&self, axes: impl IntoIterator<Item = usize>) -> Lowered<'a> {
        self.static_sizes(self.x[0], axes)?;
        self.reuse()
    }

    fn reuse_on(&self, operands: &[Expr<'a>], shapes: &[usize]) -> Lowered<'a> {
        self.with_stand_ins(operands, shapes, |b: &Builder, values: &[Value]| {
            Lowering::new(b, self.source, SymbolTable::default()).op(self.op, values)
        })
    }

    fn static_sizes(&self, x: Expr<'a>, axes: impl IntoIterator<Item = usize>) -> Result<Vec<i64>> {
        let dims = self.dims(x)?;
        let size = |axis: usize| {
            let size = dims.get(axis).and_then(|size| size.get());
            size.ok_or_else(|| error!("needs to know the size of axis {axis} of a {}", x.ty()))
        };
        axes.into_iter().map(size).collect()
    }

    /// The elements of an operand, which must not depend on data.
    fn sizes_in(&self, index: usize) -> Result<Vec<Size<'a>>> {
        self.contents(self.x[index]).ok_or_else(|| {
            error!("needs operand {index} to follow from sizes by integer arithmetic")
        })
    }

    /// The elements of an operand, which must be constant.
    fn ints_in(&self, index: usize) -> Result<Vec<i64>> {
        self.view.operands[index]
            .ints()
            .ok_or_else(|| error!("needs operand {index} to be constant"))
    }

    /// The axes of the first operand that a constant operand names.
    fn axes_in(&self, index: usize) -> Result<Vec<usize>> {
        let axes = self.x[0].axes(self.ints_in(index)?);
        self.b.check().and(Ok(axes))
    }

    fn typed<T: Signature>(&self) -> Result<T> {
        T::from_view(&self.view)
    }

    /// An attribute or its default, if the op declares it.
    fn attribute<T: AttributeValue>(&self, name: &str) -> Option<T> {
        self.view.attribute(self.view.def.attribute(name)?).ok()
    }

    fn require_same(&self, first: &[Size<'a>], second: &[Size<'a>]) -> Result<()> {
        let (one, other) = (first.len(), second.len());
        ensure!(one == other, "needs as many sizes on each side, but got {one} and {other}");
        let what = format!("the sizes that meet in {}", self.view.def.name);
        first.iter().zip(second).try_for_each(|(&a, &b)| self.require_equal(a, b, &what))
    }
}

//! The other spellings of a transposed convolution.

use tenfold_ir::DeclaredTypes;

use super::convolution::{Conv2DBackpropInput, Conv3DBackpropInputV2};
use super::prelude::*;
use super::window::{DataFormat, Padding};

family![Conv2DBackpropInputV2, Conv3DBackpropInput, DepthwiseConv2dNativeBackpropInput];

op! {
    /// Like `tf.Conv2DBackpropInput`, for an input of the shape of `input`.
    Pure "tf.Conv2DBackpropInputV2" Conv2DBackpropInputV2(input: (T & Real), filter: T, out_backprop: T) {
        strides: List<i64>,
        use_cudnn_on_gpu: bool = true,
        padding: Padding,
        explicit_paddings: List<i64> = List::default(),
        data_format: DataFormat = DataFormat::Nhwc,
        dilations: List<i64> = [1; 4].into(),
    } -> output
}

impl Conv2DBackpropInputV2 {
    fn plain(&self) -> Result<Conv2DBackpropInput> {
        let Self {
            input,
            filter,
            out_backprop,
            strides,
            use_cudnn_on_gpu,
            padding,
            explicit_paddings,
            data_format,
            dilations,
            declared,
        } = self.clone();
        let input_sizes = sizes_operand(&input, 4)?;
        Ok(Conv2DBackpropInput {
            input_sizes,
            filter,
            out_backprop,
            strides,
            use_cudnn_on_gpu,
            padding,
            explicit_paddings,
            data_format,
            dilations,
            declared,
        })
    }
}

impl Rules for Conv2DBackpropInputV2 {
    fn infer(&self) -> Result<Type> {
        self.plain()?.infer()
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        self.plain()?.lower(b)
    }
}

op! {
    /// Like `tf.Conv3DBackpropInputV2`, for an input of the shape of `input`.
    Pure "tf.Conv3DBackpropInput" Conv3DBackpropInput(input: (T & Float), filter: T, out_backprop: T)
        { strides: List<i64>, padding: Padding, dilations: List<i64> = [1; 5].into() } -> output
}

impl Conv3DBackpropInput {
    fn plain(&self) -> Result<Conv3DBackpropInputV2> {
        let Self { input, filter, out_backprop, strides, padding, dilations, declared } =
            self.clone();
        let (input_sizes, data_format) = (sizes_operand(&input, 5)?, DataFormat::Ndhwc);
        Ok(Conv3DBackpropInputV2 {
            input_sizes,
            filter,
            out_backprop,
            strides,
            padding,
            data_format,
            dilations,
            declared,
        })
    }
}

impl Rules for Conv3DBackpropInput {
    fn infer(&self) -> Result<Type> {
        self.plain()?.infer()
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        self.plain()?.lower(b)
    }
}

/// Stands for a vector of the sizes of `input`, in rules that never build with it.
fn sizes_operand(input: &Operand, rank: usize) -> Result<Operand> {
    input.expect_rank("input", rank)?;
    let sizes = input
        .shape()
        .to_static()
        .map(|sizes| Tensor::vector(sizes.iter().map(|&size| size as i64).collect()));
    Ok(Operand {
        value: input.value,
        ty: Type::ranked(&[rank], DType::I64),
        constant: sizes.map(Elements::from),
    })
}

op! {
    /// The gradient of `tf.DepthwiseConv2dNative` for an input of `input_sizes`.
    Pure "tf.DepthwiseConv2dNativeBackpropInput"
    DepthwiseConv2dNativeBackpropInput(input_sizes: Index, filter: (T & Float), out_backprop: T) {
        strides: List<i64>,
        padding: Padding,
        explicit_paddings: List<i64> = List::default(),
        data_format: DataFormat = DataFormat::Nhwc,
        dilations: List<i64> = [1; 4].into(),
    } -> output
}

impl DepthwiseConv2dNativeBackpropInput {
    /// The same with a group for each channel. `filter` has the shape for that.
    fn grouped(&self, filter: Operand, declared: DeclaredTypes) -> Conv2DBackpropInput {
        let Self {
            input_sizes,
            out_backprop,
            strides,
            padding,
            explicit_paddings,
            data_format,
            dilations,
            ..
        } = self.clone();
        Conv2DBackpropInput {
            input_sizes,
            filter,
            out_backprop,
            strides,
            use_cudnn_on_gpu: true,
            padding,
            explicit_paddings,
            data_format,
            dilations,
            declared,
        }
    }

    fn grouped_filter(&self) -> Result<Type> {
        let filter = &self.filter;
        filter.with_dims([filter.dim(0), filter.dim(1), 1.into(), filter.dim(2) * filter.dim(3)])
    }
}

impl Rules for DepthwiseConv2dNativeBackpropInput {
    fn infer(&self) -> Result<Type> {
        self.input_sizes.expect_shape("input_sizes", &Shape::from_iter([4]))?;
        let filter = Operand { ty: self.grouped_filter()?, constant: None, ..self.filter };
        let ty = self.grouped(filter, self.declared.clone()).infer()?;
        let channels = ty.shape().dim(self.data_format.channel_axis(4));
        self.filter.expect_shape(
            "filter",
            &Shape::from_iter([Dim::UNKNOWN, Dim::UNKNOWN, channels, Dim::UNKNOWN]),
        )?;
        Ok(ty)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let filter = b.expr(&self.filter).reshape(self.grouped_filter()?.static_dims()?);
        self.grouped(b.operand(filter.finish()?), self.declared.clone()).lower(b)
    }
}

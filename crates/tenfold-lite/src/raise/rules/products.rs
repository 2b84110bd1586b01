//! Convolutions and matrix products: of floats, of integers, and of floats with integer weights.

use super::prelude::*;
use super::unary::dequantized;
use crate::raise::constants::block_scales;
use crate::raise::integer::hybrid;

pub(super) const RULES: Rules = &[
    ("conv_2d", One(convolution)),
    ("depthwise_conv_2d", One(depthwise)),
    ("transpose_conv", One(transposed)),
    ("conv_3d", One(|n| volume(n, "Conv3D", 0))),
    ("conv_3d_transpose", One(|n| volume(n, "Conv3DBackpropInputV2", 2))),
    ("fully_connected", Many(fully_connected)),
    ("batch_matmul", One(batch_matmul)),
    ("rfft2d", Many(fourier)),
];

/// A product of an op's input with its weights, plus its bias.
struct Product<'b> {
    input: Term<'b>,
    /// Their channels are along the result's last axis.
    weights: Term<'b>,
    /// The places of the input, the weights and the bias among the op's operands.
    places: [usize; 3],
    /// The axes of the input that share a scale, if it is quantized as the model runs.
    group: &'static [i32],
    is_asymmetric: bool,
    /// How sums of 32 bits are scaled.
    rounding: Rounding,
}

impl<'b> Product<'b> {
    /// The op's result, given how to multiply operands of one type.
    fn finish(
        self,
        n: &Node<'b>,
        multiply: impl Fn(Term<'b>, Term<'b>) -> Term<'b>,
    ) -> Result<Term<'b>> {
        let [input_type, weights_type, _] = self.places.map(|place| n.ty(place));
        let bias = n.optional(self.places[2]);
        if input_type.quantized().is_some() {
            return self.of_integers(n, multiply);
        }
        let product = if hybrid::is_hybrid(&input_type, &weights_type) {
            let (steps, scale) = hybrid::quantize(self.input, self.group, self.is_asymmetric);
            let sums = multiply(steps, hybrid::weights(self.weights).cast(DType::I32));
            hybrid::dequantize(sums, scale, &weights_type)?
        } else {
            let dtype = n.out_dtype()?;
            multiply(self.input.to(dtype), self.weights.to(dtype))
        };
        let dtype = n.out_dtype()?;
        Ok(n.activate(bias.map_or(product, |bias| with_bias(product, bias.to(dtype)))))
    }

    /// Every quantized product has this form:
    ///
    /// ```text
    /// requantize(multiply(Cast(input) - zero_point, Cast(weights) - zero_point) + bias)
    /// ```
    fn of_integers(
        self,
        n: &Node<'b>,
        multiply: impl Fn(Term<'b>, Term<'b>) -> Term<'b>,
    ) -> Result<Term<'b>> {
        let [input, weights, bias] = self.places;
        let (from, by) = (n.affine(input)?, Affine::first_of(&n.ty(weights))?);
        let bias_type = n.ty(bias).storage().or(n.attr::<DType>("quantized_bias_type").ok());
        let (wide, rounding) = match from.dtype.bits() > 8 && bias_type != Some(DType::I32) {
            true if self.rounding == Rounding::Twice => (DType::I64, Rounding::Short),
            true => (DType::I64, self.rounding),
            false => (DType::I32, self.rounding),
        };
        let centre = |affine: Affine, x: Term<'b>| {
            if affine.zero == 0 { x.to(wide) } else { x.to(wide) - affine.zero }
        };
        let sums = multiply(centre(from, self.input), centre(by, self.weights));
        let sums = n.optional(bias).map_or(sums, |bias| with_bias(sums, bias.to(wide)));
        if n.out(0).quantized().is_none() && n.out_dtype()? == DType::I32 {
            return Ok(sums.to(DType::I32));
        }
        let to = n.target()?;
        let is_single_precision = from.dtype == DType::U8 || n.name() == "batch_matmul";
        let factor = |scale: f32| match is_single_precision && rounding != Rounding::Once {
            true => Factor::new(f64::from(from.scale * scale) / f64::from(to.scale)),
            false => Factor::new(f64::from(from.scale) * f64::from(scale) / f64::from(to.scale)),
        };
        let factors: Vec<Factor> =
            integer::scales(&n.ty(weights))?.into_iter().map(factor).collect();
        // A full multiplier leaves room for 32 bits, and sums beyond them saturate the result.
        let limit = 1_i64 << 31;
        let is_exact = wide == DType::I32 || rounding == Rounding::Short;
        let has_room = factors.iter().all(|factor| factor.exponent > -15);
        Ok(match (is_exact, has_room) {
            (true, _) => requantize(sums, &factors, rounding, to),
            (_, true) => requantize(sums.clamp((-limit, limit)), &factors, rounding, to),
            _ => {
                const SPARE: i32 = 8;
                let coarse = |factor: &Factor| Factor {
                    exponent: (factor.exponent + SPARE).min(30),
                    ..*factor
                };
                let sums = sums.divide_rounding(sums.like(1 << SPARE)).clamp((-limit, limit));
                requantize(sums, &Vec::from_iter(factors.iter().map(coarse)), rounding, to)
            }
        })
    }
}

fn with_bias<'b>(x: Term<'b>, bias: Term<'b>) -> Term<'b> {
    let vector = if bias.ty().shape().rank() == Some(1) { bias } else { bias.flatten() };
    x.tf("BiasAdd", &[vector])
}

/// The options `names`, with a 1 for the batch and the channels.
pub(super) fn spatial(n: &Node, names: &[&str]) -> Result<List<i64>> {
    let given = names.iter().map(|name| n.attr(name));
    Ok(List([Ok(1)].into_iter().chain(given).chain([Ok(1)]).collect::<Result<_>>()?))
}

/// The strides and padding of a window on images.
pub(super) fn placement(n: &Node) -> Result<Attributes> {
    Ok(n.same(&["padding"])?.with("strides", spatial(n, &["stride_h", "stride_w"])?))
}

fn dilated(n: &Node) -> Result<Attributes> {
    Ok(placement(n)?.with("dilations", spatial(n, &["dilation_h_factor", "dilation_w_factor"])?))
}

fn on_images<'b>(n: &Node<'b>, weights: Term<'b>, places: [usize; 3]) -> Product<'b> {
    let input = n.x(places[0]);
    Product {
        input,
        weights,
        places,
        group: &[1, 2, 3],
        is_asymmetric: true,
        rounding: Rounding::Twice,
    }
}

fn convolution<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let (options, scales) = (dilated(n)?, integer::scales(&n.ty(1)).unwrap_or_default());
    let is_grouped = !n.ty(0).shape().dim(3).is_compatible(n.ty(1).shape().dim(3));
    let is_asymmetric = scales.iter().any(|&scale| scale != scales[0]) || is_grouped;
    let product =
        Product { is_asymmetric, ..on_images(n, n.x(1).transposed(&[1, 2, 3, 0]), [0, 1, 2]) };
    product.finish(n, |x, filter| x.tf_with("Conv2D", &[filter], options.clone()))
}

fn depthwise<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let (options, stored) = (dilated(n)?, n.x(1));
    // TensorFlow's own op takes only floats, so integers go through one group for each channel.
    let is_float = stored.dtype().is_some_and(DType::is_float);
    let (name, channels) =
        match n.ty(0).shape().dim(3).get().and_then(|size| i32::try_from(size).ok()) {
            _ if !is_float => ("Conv2D", n.b.int(1)),
            Some(channels) if n.ty(0).shape().rank() == Some(4) => {
                ("DepthwiseConv2dNative", n.b.int(channels))
            }
            _ => ("DepthwiseConv2dNative", n.x(0).length(3)),
        };
    let filter =
        stored.reshape(stack([stored.length(1), stored.length(2), channels, n.b.int(-1)], 0));
    on_images(n, filter, [0, 1, 2])
        .finish(n, |x, filter| x.tf_with(name, &[filter], options.clone()))
}

fn transposed<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let (options, sizes) = (placement(n)?, n.x(0));
    let product = on_images(n, n.x(1).transposed(&[1, 2, 0, 3]), [2, 1, 3]);
    product
        .finish(n, |x, filter| sizes.tf_with("Conv2DBackpropInput", &[filter, x], options.clone()))
}

/// `input` is the place of the input, which is the last operand of TensorFlow's op or its first.
fn volume<'b>(n: &Node<'b>, name: &str, input: usize) -> Result<Term<'b>> {
    let options = (n.same(&["padding"])?)
        .with("strides", spatial(n, &["stride_d", "stride_h", "stride_w"])?)
        .with(
            "dilations",
            spatial(n, &["dilation_d_factor", "dilation_h_factor", "dilation_w_factor"])?,
        );
    let bias = input.max(1) + 1;
    let operands: Vec<Term> = (1..bias).map(|place| n.x(place)).collect();
    let product = n.x(0).tf_with(name, &operands, options);
    Ok(n.activate(n.optional(bias).map_or(product, |bias| with_bias(product, bias))))
}

fn fully_connected<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let op: ops::FullyConnected = n.view()?;
    ensure!(op.quant_spec.is_empty(), "has a 'quant_spec', which is not supported");
    let mut weights = n.x(1);
    if op.weights_format == ops::WeightsFormat::Shuffled {
        // Blocks of 4 by 16 follow each other, with their sign bits flipped.
        let blocks = weights
            .reshape(stack([weights.length(0) / 4, n.b.int(-1), n.b.int(4), n.b.int(16)], 0));
        let rows = blocks.transposed(&[0, 2, 1, 3]).reshape(weights.shape());
        weights = rows.tf("BitwiseXor", &[rows.like(0x80)]);
    }
    let input = n.x(0).rows(weights.length(1));
    let result = if block_scales(n.source(), op.filter.value)?.is_some() {
        let (steps, scale) = hybrid::quantize(input, &[1], true);
        let product = steps.cast(DType::F32).times_rows_of(dequantized(n, 1)?) * scale;
        n.activate(n.optional(2).map_or(product, |bias| with_bias(product, bias)))
    } else {
        let (is_asymmetric, rounding) = (op.asymmetric_quantize_inputs, Rounding::Once);
        Product { input, weights, places: [0, 1, 2], group: &[1], is_asymmetric, rounding }
            .finish(n, Formulas::times_rows_of)?
    };
    let mut results = vec![if op.keep_num_dims { result.rows_like(n.x(0)) } else { result }];
    // The kernel for shuffled weights has a second result, which is only room to work in.
    results.extend((n.result_count() == 2).then(|| n.x(0).zeros_like()));
    Ok(results)
}

fn batch_matmul<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    let op: ops::BatchMatMul = n.view()?;
    let mut input = n.x(0);
    let is_hybrid = hybrid::is_hybrid(&n.ty(0), &n.ty(1));
    if op.adj_x && is_hybrid {
        let rank = n.rank(0)? as i32;
        input = input.transposed(&Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2])));
    }
    let options = attributes!(adj_x = op.adj_x && !is_hybrid, adj_y = op.adj_y);
    let (is_asymmetric, rounding) = (op.asymmetric_quantize_inputs, Rounding::Twice);
    Product { input, weights: n.x(1), places: [0, 1, 2], group: &[-1], is_asymmetric, rounding }
        .finish(n, |x, y| x.tf_with("BatchMatMulV2", &[y], options.clone()))
}

/// An input that is shorter than the transform is padded with zeros.
fn fourier<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let (x, lengths) = (n.x(0), n.x(1));
    let none = x.shape().zeros_like();
    let missing = none.columns(2, 0).concat((lengths - x.shape().columns(-2, 0)).at_least(0));
    n.tf("RFFT2D", &[x.tf("Pad", &[stack([none, missing], 1)]), lengths], attributes!())
}

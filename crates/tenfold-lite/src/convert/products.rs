//! The builtin ops for convolutions, pools and matrix products.

use tenfold_ir::{DType, NewOp, Result, Tensor, Values, bail, ensure, error};
use tenfold_tf::term::{Term, Terms};

use super::axes::{narrowed, transposed, vector};
use super::builtins::FLOAT;
use super::node::Node;
use crate::{no_value, ops};

const HIGHEST_PRODUCT_RANK: usize = 5;

pub(super) fn convert(n: &Node) -> Option<Result<Values>> {
    Some(builder_of(n.name)?(n))
}

pub(super) fn builder_of(name: &str) -> Option<fn(&Node) -> Result<Values>> {
    Some(match name {
        "Conv2D" | "DepthwiseConv2dNative" => convolution,
        "Conv3D" => volume_convolution,
        "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => transposed_convolution,
        "MaxPool" | "AvgPool" => pool,
        "MatMul" | "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => matrix_product,
        _ => return None,
    })
}

/// The options that place a window: its padding, and those of `lists` for each spatial axis.
fn placement(n: &Node, lists: &[&str]) -> Result<impl FnOnce(NewOp) -> NewOp + use<>> {
    let padding = ops::Padding::from_name(&n.text("padding"));
    let padding = padding.ok_or_else(|| error!("has no builtin op for explicit padding"))?;
    let mut options = Vec::new();
    for &name in lists {
        let names = match name {
            "strides" => ["stride_w", "stride_h", "stride_d"],
            "dilations" => ["dilation_w_factor", "dilation_h_factor", "dilation_d_factor"],
            _ => ["filter_width", "filter_height", "filter_depth"],
        };
        let list = n.list(name);
        let [1, spatial @ .., 1] = &list[..] else {
            bail!("needs {name} of 1 for the batch and the channels");
        };
        for (option, &size) in names.into_iter().zip(spatial.iter().rev()) {
            options
                .push((option, i32::try_from(size).map_err(|_| error!("has too large {name}"))?));
        }
    }
    Ok(move |op: NewOp| {
        let op = op.attribute("padding", padding);
        options.into_iter().fold(op, |op, (name, size)| op.attribute(name, size))
    })
}

fn filter_sizes(n: &Node) -> Result<tenfold_ir::Dims> {
    n.expect(1, FLOAT)?;
    n.ty(1).shape().to_static().ok_or_else(|| error!("needs a filter of known sizes"))
}

fn absent<'b>(n: &Node<'b>) -> Result<Term<'b>> {
    Ok(n.b.term(no_value(n.b)?))
}

fn convolution(n: &Node) -> Result<Values> {
    let [height, width, inputs, outputs] = filter_sizes(n)?[..] else {
        bail!("needs a filter of rank 4");
    };
    let place = placement(n, &["strides", "dilations"])?;
    let (multiplier, channels) = match n.ty(0).shape().dim(3).get() {
        _ if n.name != "Conv2D" => (Some(outputs), inputs * outputs),
        Some(groups @ 2..) if inputs == 1 => (Some(outputs / groups), outputs),
        _ => (None, outputs),
    };
    // The kernels need a bias.
    let bias = n.b.literal(Tensor::full(DType::F32, &[channels], 0)?);
    let Some(multiplier) = multiplier else {
        return n.builtin::<ops::Conv2D>(&[n.x(0), transposed(n.x(1), &[3, 0, 1, 2]), bias], place);
    };
    let filter = n.x(1).reshape(vector(n.b, [1, height, width, channels]));
    n.builtin::<ops::DepthwiseConv2D>(&[n.x(0), filter, bias], |op| {
        place(op).attribute("depth_multiplier", multiplier as i32)
    })
}

fn expect_one_group(n: &Node, data: usize) -> Result<()> {
    let filter = filter_sizes(n)?;
    let rank = filter.len();
    let input = if data == 0 { n.ty(0) } else { n.result() };
    let is_whole = rank >= 4 && input.shape().dim(rank - 1).is_compatible(filter[rank - 2]);
    ensure!(is_whole, "has no builtin op for groups");
    Ok(())
}

fn volume_convolution(n: &Node) -> Result<Values> {
    expect_one_group(n, 0)?;
    let place = placement(n, &["strides", "dilations"])?;
    n.builtin::<ops::Conv3D>(&[n.x(0), n.x(1), absent(n)?], place)
}

fn transposed_convolution(n: &Node) -> Result<Values> {
    expect_one_group(n, 2)?;
    ensure!(n.list("dilations").iter().all(|&step| step == 1), "has no builtin op for dilations");
    let (sizes, place) = (narrowed(n.x(0)), placement(n, &["strides"])?);
    if n.name == "Conv3DBackpropInputV2" {
        return n.builtin::<ops::Conv3DTranspose>(&[sizes, n.x(1), n.x(2), absent(n)?], place);
    }
    ensure!(n.ty(0).shape().dim(0) == 4, "needs all four sizes of its result");
    let filter = transposed(n.x(1), &[2, 0, 1, 3]);
    n.builtin::<ops::TransposeConv>(&[sizes, filter, n.x(2), absent(n)?], place)
}

fn pool(n: &Node) -> Result<Values> {
    n.expect(0, FLOAT)?;
    let place = placement(n, &["strides", "ksize"])?;
    match n.name {
        "MaxPool" => n.builtin::<ops::MaxPool2D>(&[n.x(0)], place),
        _ => n.builtin::<ops::AveragePool2D>(&[n.x(0)], place),
    }
}

fn matrix_product(n: &Node) -> Result<Values> {
    n.expect(0, FLOAT)?;
    n.expect(1, FLOAT)?;
    let adj_x = n.is_set("transpose_a") || n.is_set("adj_x");
    let adj_y = n.is_set("transpose_b") || n.is_set("adj_y");
    let has_weights = n.is_constant(1) && n.ty(1).shape().element_count().get() != Some(0);
    if has_weights && n.rank(1) == Some(2) && !adj_x {
        let filter = if adj_y { n.x(1) } else { transposed(n.x(1), &[1, 0]) };
        return n.builtin::<ops::FullyConnected>(&[n.x(0), filter, absent(n)?], |op| {
            op.attribute("keep_num_dims", n.name != "MatMul" && n.rank(0) != Some(2))
        });
    }
    let fits = n.result().shape().rank().is_none_or(|rank| rank <= HIGHEST_PRODUCT_RANK);
    ensure!(fits, "has no builtin op for ranks above {HIGHEST_PRODUCT_RANK}");
    n.builtin::<ops::BatchMatMul>(&n.terms(), |op| {
        op.attribute("adj_x", adj_x).attribute("adj_y", adj_y)
    })
}

//! The targets that stand for ordinary ops.

use tenfold_ir::{Attribute, Builder, DType, Declared, List, NewOp, Operand, Region, Result};
use tenfold_ir::{Shape, Symbol, Type, Value, Values, bail, ensure, error};

use super::call::{Call, Inline};
use crate::attributes::{MatrixTranspose, Pairs};
use crate::{Build, Expr, chlo, ops};

fn values(operands: &[Operand]) -> Values {
    operands.iter().map(|operand| operand.value).collect()
}

fn integers(operand: &Operand, what: &str) -> Result<Vec<i64>> {
    operand.ints().ok_or_else(|| error!("needs {what} to follow from the shapes of the inputs"))
}

fn count(operand: &Operand, what: &str) -> Result<usize> {
    match integers(operand, what)?[..] {
        [count] if count >= 0 => Ok(count as usize),
        ref other => bail!("needs {what} to be one size, but got {other:?}"),
    }
}

/// A region that does what the call's one called computation does to `types`.
fn computation(call: &Call, b: &Builder, inline: Inline, types: &[Type]) -> Result<Region> {
    let List(functions) = call.attributes.require::<List<Symbol>>("called_computations")?;
    let [Symbol(name)] = &functions[..] else { bail!("needs one called computation") };
    b.region::<ops::Return>(types, |arguments| inline(name, arguments))
}

fn scalar_type(operand: &Operand) -> Type {
    operand.ty.with_shape(Shape::SCALAR)
}

/// The edge of a region in which each device has its own part of the data.
pub fn whole_shard(call: &Call, _: &Builder, _: Inline) -> Result<Values> {
    let is_whole = |(operand, result): (&Operand, &Type)| operand.ty.is_compatible(result);
    ensure!(
        call.operands.iter().zip(&call.results).all(is_whole),
        "divides its work among several devices, but Tenfold runs on one"
    );
    Ok(values(&call.operands))
}

/// Memory whose contents do not matter.
pub fn zeros(call: &Call, b: &Builder, _: Inline) -> Result<Values> {
    let zeros = |ty: &Type| {
        let dtype = ty.dtype().ok_or_else(|| error!("cannot make a {ty}"))?;
        b.full(dtype, ty.static_dims()?, 0).finish()
    };
    call.results.iter().map(zeros).collect()
}

pub fn plain<T: Declared>(call: &Call, b: &Builder, _: Inline) -> Result<Values> {
    chlo::build(b, NewOp::new::<T>(&values(&call.operands)))
}

pub fn top_k(call: &Call, b: &Builder, _: Inline) -> Result<Values> {
    let (operand, k) = match &call.operands[..] {
        [operand, k] => (operand, count(k, "k")?),
        _ => (&call.exactly::<1>()?[0], call.option("k")?),
    };
    let top_k = |x: Value| b.build(NewOp::new::<chlo::TopK>(&[x]).attribute("k", k));
    if call.option::<Option<bool>>("largest")?.unwrap_or(true) {
        return top_k(operand.value);
    }
    let reversed =
        |x: Value| if operand.dtype()?.is_float() { -b.expr(x) } else { !b.expr(x) }.finish();
    let mut results = top_k(reversed(operand.value)?)?;
    results[0] = reversed(results[0])?;
    Ok(results)
}

/// The exact answer is one of those that the target may give.
pub fn approximate_top_k(call: &Call, b: &Builder, inline: Inline) -> Result<Values> {
    let inputs = call.operands.get(..call.results.len()).filter(|inputs| !inputs.is_empty());
    let inputs = inputs.ok_or_else(|| error!("needs an input for each result"))?;
    let axis: usize = call.option("reduction_dim")?;
    let k = match (call.results[0].shape().dim(axis).get(), call.operands.get(2 * inputs.len())) {
        (Some(k), _) => k,
        (None, Some(k)) => count(k, "k")?,
        (None, None) => call.option("top_k")?,
    };
    let types: Vec<Type> = inputs.iter().flat_map(|x| [scalar_type(x), scalar_type(x)]).collect();
    let sort = NewOp::new::<ops::Sort>(&values(inputs)).attribute("dimension", axis);
    let sort = sort.attribute("is_stable", true).region(computation(call, b, inline, &types)?);
    Expr::finish_all(b.build(sort)?.iter().map(|all| b.expr(all).slice_axis(axis, 0..k)))
}

pub fn reduce_window(call: &Call, b: &Builder, inline: Inline) -> Result<Values> {
    let Some((data, [sizes, strides, base_dilations, dilations, padding])) =
        call.operands.split_last_chunk()
    else {
        bail!("needs inputs, initial values and five operands that describe the window")
    };
    let inits = &data[data.len() / 2..];
    let types: Vec<Type> = inits.iter().chain(inits).map(scalar_type).collect();
    let padding = integers(padding, "the padding")?;
    let padding = Pairs(padding.as_chunks().0.iter().map(|&[low, high]| (low, high)).collect());
    b.build(
        NewOp::new::<ops::ReduceWindow>(&values(data))
            .attribute("window_dimensions", integers(sizes, "the window's sizes")?)
            .attribute("window_strides", integers(strides, "the strides")?)
            .attribute("base_dilations", integers(base_dilations, "the dilations")?)
            .attribute("window_dilations", integers(dilations, "the dilations")?)
            .attribute("padding", padding)
            .region(computation(call, b, inline, &types)?),
    )
}

pub fn random_bits(call: &Call, b: &Builder, _: Inline) -> Result<Values> {
    let ([state, shape], [_, bits]) = (call.exactly()?, &call.results[..]) else {
        bail!("needs two results")
    };
    let sizes = integers(shape, "the shape")?;
    let shape = sizes.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<Shape>>();
    let shape = shape.ok_or_else(|| error!("cannot make a tensor of shape {sizes:?}"))?;
    let algorithm: Attribute = call.attributes.require("rng_algorithm")?;
    let op =
        NewOp::new::<ops::RngBitGenerator>(&[state.value]).attribute("rng_algorithm", algorithm);
    b.build(op.result(state.ty.clone()).result(bits.with_shape(shape)))
}

/// BLAS's `trsm`, whose options are letters. Older exporters also pass a factor.
pub fn triangular_solve(call: &Call, b: &Builder, _: Inline) -> Result<Values> {
    let is = |name: &str, letter: u8| call.option::<i64>(name).map(|code| code == letter.into());
    let (matrix, right) = match &call.operands[..] {
        [matrix, right] => (matrix.value, right.value),
        [matrix, right, factor] => (matrix.value, (b.expr(right) * b.expr(factor)).finish()?),
        _ => bail!("needs a matrix and a right-hand side"),
    };
    let transpose = match (is("trans_x", b'T')?, is("trans_x", b'C')?) {
        (true, _) => MatrixTranspose::Transpose,
        (_, true) => MatrixTranspose::Adjoint,
        _ => MatrixTranspose::None,
    };
    b.build(
        NewOp::new::<ops::TriangularSolve>(&[matrix, right])
            .attribute("left_side", is("side", b'L')?)
            .attribute("lower", is("uplo", b'L')?)
            .attribute("unit_diagonal", is("diag", b'U')?)
            .attribute("transpose_a", transpose),
    )
}

/// The Threefry-2x32 hash of 20 rounds (Salmon et al., 2011), as exports for GPUs call it.
pub fn threefry(call: &Call, b: &Builder, _: Inline) -> Result<Values> {
    const ROTATIONS: [[u64; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    const PARITY: u64 = 0x1bd1_1bda;
    let [first_key, second_key, x, y] = call.exactly()?.each_ref().map(|operand| b.expr(operand));
    ensure!(x.dtype() == DType::U32, "needs operands of type uint32");
    let keys = [first_key, second_key, first_key ^ second_key ^ PARITY];
    let (mut x, mut y) = (x + keys[0], y + keys[1]);
    for group in 1..=5_usize {
        for bits in ROTATIONS[(group - 1) % 2] {
            x = x + y;
            y = x ^ (y.shift_left(bits) | y.shift_right_logical(32 - bits));
        }
        (x, y) = (x + keys[group % 3], y + keys[(group + 1) % 3] + group);
    }
    Expr::finish_all([x, y])
}

//! MediaPipe's layers. Their options are the bytes of a C struct of 32-bit numbers.

use super::super::prelude::*;

/// The first `N` numbers of the options.
fn words<const N: usize>(bytes: &[u8]) -> Result<[i32; N]> {
    let (words, _) = bytes.as_chunks::<4>();
    let words = words.first_chunk::<N>();
    let words =
        words.ok_or_else(|| error!("needs {} bytes of options, but has {}", 4 * N, bytes.len()))?;
    Ok(words.map(i32::from_le_bytes))
}

/// In these structs, padding is 1 for `SAME` and 2 for `VALID`.
const SAME: i32 = 1;

fn spatial(height: i32, width: i32) -> List<i64> {
    [1, height.into(), width.into(), 1].into()
}

pub(super) fn transposed_convolution<'b>(n: &Node<'b>, options: &[u8]) -> Result<Vec<Term<'b>>> {
    let [padding, stride_w, stride_h] = words(options)?;
    let (x, filter, zero) = (n.x(0), n.x(1), n.b.int(0));
    let [(height, cut_y), (width, cut_x)] = [(1, stride_h), (2, stride_w)].map(|(axis, stride)| {
        let (last, taps) = (x.length(axis) - 1, filter.length(axis));
        let cut = (taps - last.tf("FloorMod", &[n.b.int(stride)]) - 1).at_least(0);
        (last * stride + taps, if padding == SAME { cut } else { zero })
    });
    let sizes = stack([x.length(0), height, width, filter.length(0)], 0);
    let options = attributes!(strides = spatial(stride_h, stride_w), padding = text("VALID"));
    let whole =
        sizes.tf_with("Conv2DBackpropInput", &[filter.transposed(&[1, 2, 0, 3]), x], options);
    let cuts = stack([zero, cut_y, cut_x, zero], 0);
    Ok(vec![whole.tf("Slice", &[cuts / 2, sizes - cuts]).tf("BiasAdd", &[n.x(2)])])
}

/// The largest of each window, and its place in the window plus a tenth.
pub(super) fn pool_with_places<'b>(n: &Node<'b>, options: &[u8]) -> Result<Vec<Term<'b>>> {
    let [padding, stride_w, stride_h, width, height, activation] = words(options)?;
    let patches = |x: Term<'b>| {
        let options = attributes!(
            ksizes = spatial(height, width),
            strides = spatial(stride_h, stride_w),
            rates = spatial(1, 1),
            padding = text(if padding == SAME { "SAME" } else { "VALID" }),
        );
        let patches = x.tf_with("ExtractImagePatches", &[], options);
        patches.reshape(patches.shape().columns(0, 3).concat(stack([n.b.int(-1), x.length(3)], 0)))
    };
    let (x, one) = (n.x(0), n.b.int(1));
    let inside = patches(stack([one, x.length(1), x.length(2), one], 0).fill(x.like(1)));
    let windows = inside.gt(x.like(0)).select(patches(x), x.like(f32::MIN));
    let places = windows.tf_with("ArgMax", &[n.b.int(3)], attributes!(output_type = DType::I32));
    let activation = Activation::ALL.get(activation as usize).copied().unwrap_or(Activation::None);
    Ok(vec![
        clamp_for(activation, windows.along("Max", &[3], false)),
        places.cast(DType::F32).plus(0.1),
    ])
}

/// Puts each element at its place in a window of zeros.
pub(super) fn unpool<'b>(n: &Node<'b>, options: &[u8]) -> Result<Vec<Term<'b>>> {
    let [_, stride_w, stride_h, width, height] = words(options)?;
    ensure!(
        (stride_h, stride_w) == (height, width),
        "needs strides as large as its {height} x {width} window, but has {stride_h} x {stride_w}"
    );
    let spread = |x: Term<'b>| x.expand_dims(2).expand_dims(4);
    let numbers = n.b.int(height.saturating_mul(width)).range().reshaped(&[height, 1, width, 1]);
    let x = n.x(0);
    let windows = spread(n.x(1).cast(DType::I32)).eq(numbers).select(spread(x), x.like(0));
    Ok(vec![windows.reshape(x.shape() * n.b.ints(&[1, height, width, 1]))])
}

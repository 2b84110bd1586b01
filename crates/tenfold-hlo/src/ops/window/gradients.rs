//! The gradients of pooling, and of its gradient.

use tenfold_ir::{DType, NewOp, Result, ensure, error};

use super::{ReduceWindow, SelectAndScatter};
use crate::attributes::{Pairs, Window};
use crate::gradient::bodies::{Combiner, apply};
use crate::gradient::rule::{All, Backward, gradients};
use crate::{Build, Expr};

gradients! { |op, g|
    ReduceWindow(x) => {
        let pool: ReduceWindow = op.view()?;
        let (sizes, window) = (&pool.window_dimensions, pool.window());
        let is_plain = window.base_dilations.iter().chain(&window.window_dilations).all(|&by| by == 1)
            && window.padding.iter().all(|&(before, after)| before.min(after) >= 0);
        let starts_at = |neutral| op.x[1].constant().and_then(|init| init.splat()) == Some(neutral);
        match Combiner::of(op.b, &pool.body).filter(|_| !op.step.wanted[1] && x.dtype() == g.dtype()) {
            Some(Combiner::Sum) => spread_sums(x, g, sizes, &window),
            Some(Combiner::Maximum) if is_plain && starts_at(x.lowest()) => to_chosen(op, &pool, |a, b| a.ge(b))?,
            Some(Combiner::Minimum) if is_plain && starts_at(x.highest()) => to_chosen(op, &pool, |a, b| a.le(b))?,
            _ => return tap_by_tap(op, &pool),
        }
    };
    SelectAndScatter(x, source) => {
        let scatter: SelectAndScatter = op.view()?;
        ensure!(Combiner::of(op.b, &scatter.scatter) == Some(Combiner::Sum), "is known only for sums");
        let (sizes, window) = scatter.sizes_and_window();
        let inside = op.b.full(DType::Bool, x.dims(), true);
        let [values, gradients, insides] =
            [x, g, inside].map(|all| taps(all, all.scalar_like(0), sizes, &window, &source.dims()));
        let mut candidates = values?.into_iter().zip(gradients?).zip(insides?);
        let first = candidates.next().ok_or_else(|| error!("needs a window"))?;
        let ((_, chosen), _) = candidates.try_fold(first, |((best, g), has), ((value, other), is_inside)| {
            let stays = !is_inside | (has & apply(&scatter.select, &[best, value])?[0]);
            Result::<_>::Ok(((stays.select(best, value), stays.select(g, other)), has | is_inside))
        })?;
        (x.full_like(0), chosen.convert_like(source), g.sum_all().convert_like(source))
    };
}

impl Window {
    /// How far the input, the window and the result reach along an axis, given their sizes, when the
    /// gaps between their elements are counted.
    pub(crate) fn spans(&self, axis: usize, sizes: [usize; 3]) -> [i64; 3] {
        let steps = [&self.base_dilations, &self.window_dilations, &self.strides];
        std::array::from_fn(|at| ((sizes[at] as i64 - 1) * steps[at][axis] as i64 + 1).max(0))
    }

    /// The padding with which the window gives the input's shape again, from the spread result.
    pub(crate) fn transposed_padding(
        &self,
        axis: usize,
        [input, taps, output]: [i64; 3],
    ) -> (i64, i64) {
        (taps - 1 - self.padding[axis].0, input + self.padding[axis].0 - output)
    }
}

fn spread_sums<'b>(x: Expr<'b>, g: Expr<'b>, sizes: &[usize], window: &Window) -> Expr<'b> {
    let spans = |axis| window.spans(axis, [x.dim(axis), sizes[axis], g.dim(axis)]);
    let edges =
        Vec::from_iter((0..x.rank()).map(|axis| window.transposed_padding(axis, spans(axis))));
    let spread = g.pad_interior(0, &edges, window.strides.iter().map(|stride| stride - 1));
    let (strides, window_dilations) =
        (window.base_dilations.clone(), window.window_dilations.clone());
    spread.reduce_window(
        sizes,
        Window { strides, window_dilations, ..Window::default() },
        0,
        |a, b| a + b,
    )
}

fn to_chosen<'b>(
    op: &Backward<'b>,
    pool: &ReduceWindow,
    stays: fn(Expr<'b>, Expr<'b>) -> Expr<'b>,
) -> Result<Expr<'b>> {
    let (b, zero, window) = (op.b, op.x[0].scalar_like(0), pool.window());
    let pair = [zero.ty(), zero.ty()];
    let scatter = NewOp::new::<SelectAndScatter>(&Expr::finish_all([op.x[0], op.g(0), zero])?)
        .attribute("window_dimensions", pool.window_dimensions.clone())
        .attribute("window_strides", window.strides)
        .attribute("padding", Pairs(window.padding))
        .region(b.body(&pair, |x| Ok(vec![stays(x[0], x[1])]))?)
        .region(b.body(&pair, |x| Ok(vec![x[0] + x[1]]))?);
    Ok(b.expr(b.build_one(scatter)?))
}

/// For each element of the window, what it meets at each of `places`.
fn taps<'b>(
    x: Expr<'b>,
    fill: Expr<'b>,
    sizes: &[usize],
    window: &Window,
    places: &[usize],
) -> Result<Vec<Expr<'b>>> {
    const MOST_TAPS: usize = 1 << 14;
    let count: usize = sizes.iter().product();
    ensure!(
        count <= MOST_TAPS,
        "is not known for this body and more than {MOST_TAPS} elements in a window"
    );
    let padded =
        x.pad_interior(fill, &window.padding, window.base_dilations.iter().map(|by| by - 1));
    let strides = tenfold_tensor::row_major_strides(sizes);
    let tap = |index: usize| {
        let start =
            |axis: usize| index / strides[axis] % sizes[axis] * window.window_dilations[axis];
        let limit = |axis: usize| start(axis) + (places[axis] - 1) * window.strides[axis] + 1;
        padded.strided_slice(
            (0..sizes.len()).map(start),
            (0..sizes.len()).map(limit),
            &window.strides,
        )
    };
    Ok((0..count).map(tap).collect())
}

/// Differentiates any body, by applying it to whole tensors, once for each element of the window.
fn tap_by_tap(op: &Backward, pool: &ReduceWindow) -> Result<All> {
    op.through(|x| {
        let ((inputs, inits), places) = (x.split_at(x.len() / 2), op.y[0].dims());
        let each = inputs.iter().zip(inits);
        let each =
            each.map(|(&x, &init)| taps(x, init, &pool.window_dimensions, &pool.window(), &places));
        let each: Vec<Vec<Expr>> = each.collect::<Result<_>>()?;
        let start = Vec::from_iter(inits.iter().map(|init| init.broadcast_to(&places)));
        (0..each[0].len()).try_fold(start, |mut state, tap| {
            state.extend(each.iter().map(|taps| taps[tap]));
            apply(&pool.body, &state)
        })
    })
}

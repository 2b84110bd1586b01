//! Cutting a box out of a tensor. Its sizes must be known; its start may be left to run time.

mod gradients;

use super::offset::Offset;
use super::operands::depends_on_data;
use super::prelude::*;
pub(crate) use gradients::GRADIENTS;

mod update;
pub use update::TensorStridedSliceUpdate;

family![TensorStridedSliceUpdate, Slice, StridedSlice, XlaDynamicSlice, XlaDynamicUpdateSlice];

op! {
    /// The box of `size` at `begin`; a size of -1 reaches to the end of its axis.
    Pure "tf.Slice" Slice(input: Tensor, begin: (T & Index), size: T) -> output
}

impl Slice {
    /// The size along `axis`, from as much as is known.
    fn extent(&self, axis: usize, begin: Option<i64>, size: Option<i64>) -> Result<Dim> {
        let whole = self.input.dim(axis);
        let start = to_size("begin", begin.unwrap_or(0))?;
        let count = to_size("size", size.filter(|&size| size != -1).unwrap_or(0))?;
        let fits = whole.get().is_none_or(|whole| start + count <= whole);
        ensure!(fits, "cannot take {count} elements at {start} from axis {axis} of size {whole}");
        Ok(match (begin, size) {
            (Some(_), Some(-1)) => whole.map(|whole| whole - start),
            (_, Some(0..)) => count.into(),
            _ => Dim::UNKNOWN,
        })
    }
}

impl Rules for Slice {
    fn verify(&self) -> Result<()> {
        self.begin.expect_one_per_axis("begin", &self.input)?;
        self.size.expect_one_per_axis("size", &self.input)
    }

    fn infer(&self) -> Result<Type> {
        let Some(rank) = self.input.rank() else { return self.input.unranked() };
        let (begin, size) = (self.begin.ints(), self.size.ints());
        let extent = |axis| self.extent(axis, entry(&begin, axis), entry(&size, axis));
        self.input.with_shape((0..rank).map(extent).collect::<Result<_>>()?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let mut cuts = Vec::new();
        for (axis, whole) in self.input.static_dims()?.into_iter().enumerate() {
            let [begin, size] = [&self.begin, &self.size].map(|all| Offset::of(b, all, axis).get());
            let count = self.extent(axis, begin, size)?.get();
            let count = count.ok_or_else(|| depends_on_data("a size that"))?;
            let start = match begin {
                Some(start) => Start::Fixed(start as usize),
                None => {
                    let start = b.expr(&self.begin).entry(axis);
                    let message = format!(
                        "cannot take {count} elements at {{}} from axis {axis} of size {whole}"
                    );
                    b.require(start.in_range(whole - count + 1), &message, &[start]);
                    Start::Moving(start)
                }
            };
            cuts.push(Cut { start, count, stride: 1 });
        }
        Ok(cut(b.expr(&self.input), &cuts))
    }
}

op! {
    /// Python's `input[...]`. Bit `i` of each mask tells how to read entry `i` of the bounds: with
    /// no start, with no end, as `...`, as a new axis, or as one index.
    Pure "tf.StridedSlice" StridedSlice(input: Tensor, begin: (T & Int), end: T, strides: T) {
        begin_mask: i64 = 0,
        end_mask: i64 = 0,
        ellipsis_mask: i64 = 0,
        new_axis_mask: i64 = 0,
        shrink_axis_mask: i64 = 0,
    } -> output
}

/// What becomes of one axis. `entry` counts along the bounds.
#[derive(Clone, Copy)]
pub(crate) enum Subscript {
    NewAxis,
    Whole { axis: usize },
    Index { axis: usize, entry: usize },
    Range { axis: usize, entry: usize },
}

impl StridedSlice {
    /// The subscripts with `...` spelled out, if the ranks are known.
    pub(crate) fn subscripts(&self) -> Result<Option<Vec<Subscript>>> {
        let (Some(rank), Some(count)) = (self.input.rank(), self.strides.dim(0).get()) else {
            return Ok(None);
        };
        let ellipsis =
            (0..count).find(|&entry| has_bit(self.ellipsis_mask, entry)).unwrap_or(count);
        let reads_axis = |&entry: &usize| entry != ellipsis && !has_bit(self.new_axis_mask, entry);
        let named = (0..count).filter(reads_axis).count();
        ensure!(named <= rank, "has {named} subscripts for a tensor of rank {rank}");
        let (mut subscripts, mut axes) = (Vec::new(), 0..rank);
        for entry in 0..count.max(ellipsis + 1) {
            if entry == ellipsis {
                subscripts
                    .extend(axes.by_ref().take(rank - named).map(|axis| Subscript::Whole { axis }));
            } else if has_bit(self.new_axis_mask, entry) {
                subscripts.push(Subscript::NewAxis);
            } else if has_bit(self.shrink_axis_mask, entry) {
                subscripts.extend(axes.next().map(|axis| Subscript::Index { axis, entry }));
            } else {
                subscripts.extend(axes.next().map(|axis| Subscript::Range { axis, entry }));
            }
        }
        Ok(Some(subscripts))
    }

    /// The elements that a range picks, if enough is known. Bounds beyond an axis are clamped.
    fn range(
        &self,
        entry: usize,
        size: Dim,
        [begin, end, stride]: [Option<i64>; 3],
    ) -> Result<Option<Cut<'static>>> {
        ensure!(stride != Some(0), "cannot take steps of 0");
        let (Some(size), Some(stride)) = (size.get().map(|size| size as i64), stride) else {
            return Ok(None);
        };
        let (first, last) = if stride > 0 { (0, size) } else { (size - 1, -1) };
        let place = |bound: Option<i64>, mask: i64, open: i64| match bound {
            _ if has_bit(mask, entry) => Some(open),
            Some(at) => {
                Some(if at < 0 { at + size } else { at }.clamp(first.min(last), first.max(last)))
            }
            None => None,
        };
        let bounds = place(begin, self.begin_mask, first).zip(place(end, self.end_mask, last));
        Ok(bounds.map(|(begin, end)| {
            let count = steps(end - begin, stride);
            Cut { start: Start::Fixed(if count == 0 { 0 } else { begin as usize }), count, stride }
        }))
    }

    fn lower_index<'b>(&self, b: &'b Lowering, size: usize, entry: usize) -> Result<Cut<'b>> {
        let start = match Offset::of(b, &self.begin, entry).get() {
            Some(at) => Start::Fixed(resolve_index(at, size)?),
            None => {
                ensure!(size > 0, "cannot take an element from an empty axis");
                let at = b.expr(&self.begin).entry(entry).convert(DType::I64);
                let start = at.lt(0).select(at + size, at);
                let message = format!("needs an index in [-{size}, {size}), but got {{}}");
                b.require(start.in_range(size), &message, &[at]);
                Start::Moving(start)
            }
        };
        Ok(Cut { start, count: 1, stride: 1 })
    }

    fn lower_range<'b>(&self, b: &'b Lowering, size: usize, entry: usize) -> Result<Cut<'b>> {
        let bounds = [&self.begin, &self.end, &self.strides].map(|all| Offset::of(b, all, entry));
        if let Some(cut) = self.range(entry, size.into(), bounds.map(Offset::get))? {
            return Ok(cut);
        }
        let is_closed = !has_bit(self.begin_mask | self.end_mask, entry);
        let length =
            bounds[0].distance_to(bounds[1]).filter(|length| (1..=size as i64).contains(length));
        let (Some(length), Some(stride @ 1..), true) = (length, bounds[2].get(), is_closed) else {
            return Err(depends_on_data("a result whose shape"));
        };
        // A range that passes an end of its axis is cut short, which a static shape cannot show.
        let at = b.expr(&self.begin).entry(entry).convert(DType::I64);
        let start = at.lt(-length).select(at + size, at);
        let message = format!(
            "takes {length} elements at {{}} from an axis of size {size}, so the shape of its \
             result depends on data, which is not supported"
        );
        b.require(start.in_range(size - length as usize + 1), &message, &[at]);
        Ok(Cut { start: Start::Moving(start), count: steps(length, stride), stride })
    }
}

impl Rules for StridedSlice {
    fn verify(&self) -> Result<()> {
        self.strides.expect_rank("strides", 1)?;
        self.begin.expect_shape("begin", self.strides.shape())?;
        self.end.expect_shape("end", self.strides.shape())?;
        let count = self.strides.dim(0);
        ensure!(count.get() < Some(32), "takes at most 31 subscripts, but got {count}");
        ensure!(self.ellipsis_mask.count_ones() <= 1, "takes at most one '...'");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        let Some(subscripts) = self.subscripts()? else { return self.input.unranked() };
        let bounds = [&self.begin, &self.end, &self.strides].map(Operand::ints);
        let bounds = |at: usize| bounds.each_ref().map(|all| entry(all, at));
        let mut dims = Vec::new();
        for subscript in subscripts {
            match subscript {
                Subscript::NewAxis => dims.push(1.into()),
                Subscript::Whole { axis } => dims.push(self.input.dim(axis)),
                Subscript::Range { axis, entry } => {
                    let cut = self.range(entry, self.input.dim(axis), bounds(entry))?;
                    dims.push(cut.map(|cut| cut.count).into());
                }
                Subscript::Index { axis, entry } => {
                    let [at, _, stride] = bounds(entry);
                    ensure!(
                        stride.is_none_or(|stride| stride > 0),
                        "needs a positive step for an index"
                    );
                    at.zip(self.input.dim(axis).get())
                        .map(|(at, size)| resolve_index(at, size))
                        .transpose()?;
                }
            }
        }
        self.input.with_dims(dims)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let (cuts, sizes) = self.cuts(b)?;
        Ok(cut(b.expr(&self.input), &cuts).reshape(sizes))
    }
}

impl StridedSlice {
    /// What is taken along each axis, and the sizes of the result.
    fn cuts<'b>(&self, b: &'b Lowering) -> Result<(Vec<Cut<'b>>, Vec<usize>)> {
        let x = b.expr(&self.input);
        let (mut cuts, mut sizes) = (Vec::new(), Vec::new());
        for subscript in self.subscripts()?.unwrap_or_default() {
            let cut = match subscript {
                Subscript::NewAxis => None,
                Subscript::Whole { axis } => {
                    Some(Cut { start: Start::Fixed(0), count: x.dim(axis), stride: 1 })
                }
                Subscript::Index { axis, entry } => {
                    Some(self.lower_index(b, x.dim(axis), entry)?)
                }
                Subscript::Range { axis, entry } => {
                    Some(self.lower_range(b, x.dim(axis), entry)?)
                }
            };
            if !matches!(subscript, Subscript::Index { .. }) {
                sizes.push(cut.map_or(1, |cut| cut.count));
            }
            cuts.extend(cut);
        }
        Ok((cuts, sizes))
    }
}

fn entry(values: &Option<Vec<i64>>, position: usize) -> Option<i64> {
    values.as_ref()?.get(position).copied()
}

fn has_bit(mask: i64, bit: usize) -> bool {
    mask >> bit & 1 != 0
}

/// How many steps of `stride` start within `distance`.
fn steps(distance: i64, stride: i64) -> usize {
    let forwards = (distance * stride.signum()).max(0).unsigned_abs();
    forwards.div_ceil(stride.unsigned_abs()) as usize
}

fn resolve_index(at: i64, size: usize) -> Result<usize> {
    resolve_axis(at, size).map_err(|_| error!("needs an index in [-{size}, {size}), but got {at}"))
}

/// The elements that are taken along one axis.
#[derive(Clone, Copy)]
struct Cut<'b> {
    start: Start<'b>,
    count: usize,
    /// Negative only with a fixed start.
    stride: i64,
}

#[derive(Clone, Copy)]
enum Start<'b> {
    Fixed(usize),
    Moving(Expr<'b>),
}

impl Cut<'_> {
    fn step(self) -> usize {
        if self.count > 1 { self.stride.unsigned_abs() as usize } else { 1 }
    }

    /// The distance from the lowest index taken to just past the highest.
    fn span(self) -> usize {
        self.count.checked_sub(1).map_or(0, |gaps| gaps * self.step() + 1)
    }

    /// The lowest index taken, if it is fixed.
    fn lowest(self) -> Option<usize> {
        let Start::Fixed(start) = self.start else { return None };
        Some(if self.stride < 0 { start - self.span().saturating_sub(1) } else { start })
    }
}

fn cut<'b>(x: Expr<'b>, cuts: &[Cut<'b>]) -> Expr<'b> {
    let (x, starts) = match cuts.iter().map(|cut| cut.lowest()).collect::<Option<Vec<usize>>>() {
        Some(starts) => (x, starts),
        None => {
            let start = |cut: &Cut<'b>| match cut.start {
                Start::Moving(start) => start.convert(DType::I64),
                Start::Fixed(_) => x.builder().scalar(DType::I64, cut.lowest().unwrap_or(0)),
            };
            let starts: Vec<Expr> = cuts.iter().map(start).collect();
            (x.dynamic_slice(&starts, cuts.iter().map(|cut| cut.span())), vec![0; cuts.len()])
        }
    };
    let limits = starts.iter().zip(cuts).map(|(start, cut)| start + cut.span());
    let backwards: Vec<usize> = (0..cuts.len()).filter(|&axis| cuts[axis].stride < 0).collect();
    x.strided_slice(&starts, limits, cuts.iter().map(|cut| cut.step())).reverse(backwards)
}

op! {
    /// The box of `size_indices` at `start_indices`, which are clamped so that it fits.
    Pure "tf.XlaDynamicSlice"
    XlaDynamicSlice(input: Tensor, start_indices: (T & Index), size_indices: T) -> output
}

impl Rules for XlaDynamicSlice {
    fn verify(&self) -> Result<()> {
        self.start_indices.expect_one_per_axis("start_indices", &self.input)?;
        self.size_indices.expect_one_per_axis("size_indices", &self.input)?;
        expect_inside(&self.size_indices.to_shape("size_indices")?, self.input.shape())
    }

    fn infer(&self) -> Result<Type> {
        self.input.with_shape(self.size_indices.to_shape("size_indices")?)
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let starts = entries(b.expr(&self.start_indices));
        Ok(b.expr(&self.input).dynamic_slice(&starts, self.declared.sizes()?))
    }
}

op! {
    /// `input` with `update` written at `indices`, which are clamped so that it fits.
    Pure "tf.XlaDynamicUpdateSlice" XlaDynamicUpdateSlice(input: T, update: T, indices: Index) -> output
}

impl Rules for XlaDynamicUpdateSlice {
    fn verify(&self) -> Result<()> {
        self.indices.expect_one_per_axis("indices", &self.input)?;
        expect_inside(self.update.shape(), self.input.shape())
    }

    fn infer(&self) -> Result<Type> {
        Ok(self.input.ty.clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let starts = entries(b.expr(&self.indices));
        Ok(b.expr(&self.input).dynamic_update_slice(b.expr(&self.update), &starts))
    }
}

fn entries(vector: Expr) -> Vec<Expr> {
    (0..vector.dim(0)).map(|position| vector.entry(position)).collect()
}

fn expect_inside(part: &Shape, whole: &Shape) -> Result<()> {
    let (Some(inner), Some(outer)) = (part.dims(), whole.dims()) else { return Ok(()) };
    let fits = |(inner, outer): (&Dim, &Dim)| !outer.is_known() || inner.get() <= outer.get();
    let inside = inner.len() == outer.len() && inner.iter().zip(outer).all(fits);
    ensure!(inside, "cannot fit a box of shape {part} in shape {whole}");
    Ok(())
}

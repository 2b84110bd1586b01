//! What a random op asks for, whatever its generator comes from.

use super::bounded::{self, MOST_REJECTIONS, rounding};
use super::philox::{Philox, unit_double};
use super::plain::{self, Law};
use super::rejection::{self, BLOCKS_EACH};
use crate::ops::numbers::{broadcast_f64s, expect_index_type, narrow, repeated, take_rows, widen};
use crate::ops::prelude::*;

/// A law with parameters, each of which may differ from element to element.
#[derive(Clone, Copy)]
pub enum Varying<'a> {
    Gamma(&'a Operand),
    Poisson(&'a Operand),
    /// The number of trials, and the chance of each.
    Binomial([&'a Operand; 2]),
    /// The mean, the deviation and the two bounds of a normal law.
    Bounded([&'a Operand; 4]),
}

/// The first operand of most is the result's shape.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Floats(&'a Operand, Law, DType),
    Bits(&'a Operand, DType),
    /// Integers from the first bound up to the second.
    Between(&'a Operand, [&'a Operand; 2]),
    /// The shape ends with that of the parameters.
    Ending(&'a Operand, Varying<'a>, DType),
    /// The shape goes before that of the parameters.
    Before(&'a Operand, Varying<'a>, DType),
    /// Like [`Varying::Bounded`], with parameters for each index of the first axis.
    BoundedRows(&'a Operand, [&'a Operand; 4]),
    /// Logits, and how many classes to draw for each row.
    Classes([&'a Operand; 2], DType),
    Shuffled(&'a Operand),
}

/// Gives the generator, of which this many blocks are then used up.
pub type Start<'a> = &'a dyn Fn(u64) -> Result<Philox>;

impl Varying<'_> {
    fn parameters(&self) -> &[&Operand] {
        match self {
            Varying::Gamma(one) | Varying::Poisson(one) => std::slice::from_ref(one),
            Varying::Binomial(all) => all,
            Varying::Bounded(all) => all,
        }
    }

    fn shape(&self) -> Result<Shape> {
        self.parameters()
            .iter()
            .try_fold(Shape::SCALAR, |shape, each| shape.broadcast(each.shape()))
    }

    /// All the elements of one set of parameters are drawn before those of the next.
    fn draw(&self, mut philox: Philox, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let (batch, mut all) =
            (self.shape()?.to_static().unwrap_or_default(), repeated(shape, 0.0)?);
        let values = self.parameters().iter().map(|each| broadcast_f64s(each.data()?, &batch));
        let (values, round) =
            (values.collect::<Result<Vec<_>>>()?, rounding(self.parameters()[0].dtype()?));
        let (sets, largest) =
            (values[0].len(), dtype.float_format().map(|format| format.max_finite()));
        let most = largest.or(dtype.integer_range().map(|(_, most)| most as f64)).unwrap_or(0.0);
        for set in 0..sets {
            let (count, at) = (all.len() / sets, |parameter: usize| values[parameter][set]);
            let elements = (set * count) as u64..((set + 1) * count) as u64;
            let drawn: Vec<f64> = match self {
                Varying::Gamma(_) => {
                    elements.map(|element| rejection::gamma(philox, element, at(0))).collect()
                }
                Varying::Poisson(_) => elements
                    .map(|element| rejection::poisson(philox, element, at(0), most))
                    .collect::<Result<_>>()?,
                Varying::Binomial(_) => elements
                    .map(|element| rejection::binomial(philox, element, at(0), at(1), round))
                    .collect(),
                Varying::Bounded(_) => {
                    bounded::draw(&mut philox, dtype, count, [0, 1, 2, 3].map(at))?
                }
            };
            all[set..].iter_mut().step_by(sets).zip(drawn).for_each(|(slot, value)| *slot = value);
        }
        narrow(shape, all, dtype)
    }
}

impl Request<'_> {
    pub fn infer(self) -> Result<Type> {
        let shaped =
            |shape: &Operand, dtype: DType| Ok(Type::tensor(shape.to_shape("shape")?, dtype));
        match self {
            Request::Floats(shape, _, dtype) => {
                ensure!(
                    dtype.is_float() && dtype.bits() >= 16,
                    "needs a float 'dtype', but got {dtype}"
                );
                shaped(shape, dtype)
            }
            Request::Bits(shape, dtype) => {
                ensure!(dtype.is_integer(), "needs an integer 'dtype', but got {dtype}");
                shaped(shape, dtype)
            }
            Request::Between(shape, [low, high]) => {
                low.expect_rank("minval", 0)?;
                high.expect_rank("maxval", 0)?;
                shaped(shape, low.dtype()?)
            }
            Request::Ending(shape, law, dtype) => {
                let (whole, end) = (shape.to_shape("shape")?, law.shape()?);
                if let (Some(dims), Some(rank)) = (whole.dims(), end.rank()) {
                    let fits = end.is_compatible(&dims[dims.len().saturating_sub(rank)..].into());
                    ensure!(fits, "needs a shape that ends with {end}, but got {whole}");
                }
                shaped(shape, dtype)
            }
            Request::Before(shape, law, dtype) => {
                Ok(match (shape.to_shape("shape")?.dims(), law.shape()?.dims()) {
                    (Some(first), Some(last)) => {
                        Type::tensor([first, last].concat()[..].into(), dtype)
                    }
                    _ => Type::unranked(dtype),
                })
            }
            Request::BoundedRows(shape, parameters) => {
                let whole = shape.to_shape("shape")?;
                ensure!(whole.rank() != Some(0), "needs a shape of rank 1 or more");
                for found in parameters.map(Operand::shape) {
                    let length = found.dim(0);
                    let fits = found.rank() < Some(2)
                        && (length == 1 || length.is_compatible(whole.dim(0)));
                    ensure!(
                        fits,
                        "needs one parameter or one for each row of {whole}, but got {found}"
                    );
                }
                shaped(shape, parameters[0].dtype()?)
            }
            Request::Classes([logits, count], dtype) => {
                logits.expect_rank("logits", 2)?;
                count.expect_rank("num_samples", 0)?;
                expect_index_type("output_dtype", dtype)?;
                ensure!(logits.dim(1) != 0, "needs at least one class");
                let count = count.int().map(|count| to_size("num_samples", count)).transpose()?;
                Ok(Type::tensor([logits.dim(0), count.into()][..].into(), dtype))
            }
            Request::Shuffled(value) => Ok(value.ty.clone()),
        }
    }

    pub fn run(self, host: &Host, start: Start) -> Result<Tensor> {
        let ty = self.infer()?;
        let (shape, dtype) =
            (ty.static_dims()?, ty.dtype().ok_or_else(|| error!("cannot give a {ty}"))?);
        let count = tenfold_tensor::element_count(&shape)?;
        let start_elements = || start((count as u64).wrapping_mul(BLOCKS_EACH));
        match self {
            Request::Shuffled(value) => shuffle(value.data()?, start),
            _ if count == 0 => Ok(Tensor::full(dtype, &shape, 0)?),
            Request::Floats(_, law, _) => plain::draw(host, law, start_elements()?, &shape, dtype),
            Request::Bits(..) => plain::draw(host, Law::Uniform, start_elements()?, &shape, dtype),
            Request::Between(_, [low, high]) => {
                let (low, high) = (low.i64s()?[0], high.i64s()?[0]);
                ensure!(low < high, "needs 'minval' below 'maxval', but got {low} and {high}");
                plain::integers(start_elements()?, &shape, dtype, low, Some(high.abs_diff(low)))
            }
            Request::Ending(_, law, _) | Request::Before(_, law, _) => {
                law.draw(start_elements()?, &shape, dtype)
            }
            Request::BoundedRows(_, parameters) => bounded_rows(parameters, &shape, dtype, start),
            Request::Classes([logits, _], _) => classes(logits.data()?, &shape, dtype, start),
        }
    }
}

fn bounded_rows(
    parameters: [&Operand; 4],
    shape: &[usize],
    dtype: DType,
    start: Start,
) -> Result<Tensor> {
    let values =
        parameters.iter().map(|each| Ok(each.data()?.to_f64s()?)).collect::<Result<Vec<_>>>()?;
    let mut all = repeated(shape, 0.0)?;
    // With one set of parameters, TensorFlow draws in rows of its own choice.
    let is_shared = values.iter().all(|each| each.len() == 1)
        && parameters[2..].iter().all(|bound| bound.rank() == Some(0));
    let length = if is_shared { 100 } else { all.len() / shape[0] };
    let mut philox =
        start((all.len().div_ceil(length) * 2 * MOST_REJECTIONS * (length + 3) / 4) as u64)?;
    for (row, slots) in all.chunks_mut(length).enumerate() {
        let parameters = [0, 1, 2, 3].map(|at| values[at][row % values[at].len()]);
        slots.copy_from_slice(&bounded::draw(&mut philox, dtype, slots.len(), parameters)?);
    }
    narrow(shape, all, dtype)
}

/// Logits that are not finite have no chance.
fn classes(logits: &Tensor, shape: &[usize], dtype: DType, start: Start) -> Result<Tensor> {
    let mut drawn = repeated(shape, 0_i64)?;
    let mut word =
        start((shape[0] * shape[1].next_multiple_of(4) * 2) as u64 * BLOCKS_EACH)?.words();
    for (row, slots) in
        widen::<f64>(logits)?.chunks(logits.shape()[1]).zip(drawn.chunks_mut(shape[1]))
    {
        let (largest, mut total) =
            (row.iter().copied().filter(|x| x.is_finite()).fold(f64::MIN, f64::max), 0.0);
        let running = |&logit: &f64| {
            total += if logit.is_finite() { (logit - largest).exp() } else { 0.0 };
            total
        };
        let totals: Vec<f64> = row.iter().map(running).collect();
        for slot in slots {
            let target = unit_double(word(), word()) * total;
            *slot = totals.partition_point(|&total| total <= target) as i64;
        }
    }
    narrow(shape, drawn, dtype)
}

fn shuffle(value: &Tensor, start: Start) -> Result<Tensor> {
    let count = value.shape().first().copied().unwrap_or(0);
    if value.len() <= 1 || count <= 1 {
        return Ok(value.clone());
    }
    let (mut word, mut order) =
        (start((count as u64 - 1).div_ceil(4))?.words(), Vec::from_iter(0..count));
    (0..count - 1).for_each(|at| order.swap(at, at + word() as usize % (count - at)));
    take_rows(value, 1, &order)
}

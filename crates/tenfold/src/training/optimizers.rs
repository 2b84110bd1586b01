//! The optimisers' steps, as `tf` ops on variables. What an optimiser remembers of a variable is in
//! further variables, its *slots*.

use tenfold_ir::{Builder, DType, Elements, NewOp, Result, Tensor, Type, TypeKind};
use tenfold_tf::gradient::{Gradient, OpenVariable};
use tenfold_tf::ops::VarHandleOp;
use tenfold_tf::term::{Term, Terms};

use super::losses::computed_in;
use super::{Optimizer, Training};

/// The names of slots start so.
pub(super) const SLOTS: &str = "tenfold.optimizer/";
const EPSILON: f64 = 1e-7;
/// What errors call the ops of a step.
pub(super) const ORIGIN: &str = "training";
const ADAGRAD_START: f64 = 0.1;
const ADAM_DECAYS: [f64; 2] = [0.9, 0.999];

impl Optimizer {
    /// What the learning rate is multiplied by in the step of this number, counted from 1.
    pub(super) fn correction(self, step: u64) -> f64 {
        let [first, second] = ADAM_DECAYS.map(|decay| 1.0 - decay.powf(step as f64));
        if self == Optimizer::Adam { second.sqrt() / first } else { 1.0 }
    }
}

/// The gradient of one variable, in the type that its step is computed in.
struct Slope<'b> {
    /// The rows that `values` are for, if not all. Where one repeats, its later values are zeros.
    rows: Option<Term<'b>>,
    values: Term<'b>,
}

impl<'b> Slope<'b> {
    fn of(b: &'b Builder, training: &Training, of: &OpenVariable, it: Gradient) -> Result<Self> {
        let dtype = computed_in(&b.ty(of.value));
        // The other steps move rows that have no gradient too.
        let moves_rows_alone = training.weight_decay == 0.0
            && b.ty(of.value).dtype() == Some(dtype)
            && [Optimizer::Adagrad, Optimizer::Sgd { momentum: 0.0 }].contains(&training.optimizer);
        match it {
            Gradient::Rows { indices, values } if moves_rows_alone => {
                // Unlike `tf.Unique`, this keeps the shapes, and so the plan, from step to step.
                let (rows, values) = (b.term(indices), b.term(values));
                let (count, length) = (rows.size(), b.term(of.value).dim(0));
                let firsts =
                    count.range().call("UnsortedSegmentMin", &[rows, length]).gather(rows, ORIGIN);
                Ok(Slope { rows: Some(rows), values: values.segment_sum(firsts, count) })
            }
            _ => Ok(Slope { rows: None, values: b.term(it.dense(b, of.value)?).cast(dtype) }),
        }
    }

    /// The part of `whole` that this is for.
    fn part_of(&self, whole: Term<'b>) -> Term<'b> {
        self.rows.map_or(whole, |rows| whole.gather(rows, ORIGIN))
    }

    /// `whole`, with `change` added to that part.
    fn add(&self, whole: Term<'b>, change: Term<'b>) -> Term<'b> {
        match self.rows {
            Some(rows) => whole.call("TensorScatterAdd", &[rows.expand_dims(1), change]),
            None => whole + change,
        }
    }
}

/// Assigns each variable its next value. `rates` are the learning rate without and with its
/// [correction](Optimizer::correction).
pub(super) fn apply<'b>(
    b: &'b Builder,
    training: &Training,
    gradients: &[(&OpenVariable, Gradient)],
    rates: [Term<'b>; 2],
) -> Result<()> {
    let slopes = gradients.iter().map(|&(variable, it)| Slope::of(b, training, variable, it));
    let mut slopes = slopes.collect::<Result<Vec<_>>>()?;
    if let Some(limit) = training.clip_norm {
        let squares = slopes.iter().map(|it| it.values.square().sum_all().cast(DType::F32));
        let norm = squares.fold(rates[0].scalar_like(0).cast(DType::F32), |a, b| a + b).sqrt();
        let factor = norm.scalar_like(limit) / norm.maximum(norm.scalar_like(limit));
        slopes.iter_mut().for_each(|it| it.values = it.values * factor.cast_like(it.values));
    }
    for ((variable, _), slope) in gradients.iter().zip(slopes) {
        let ([plain, rate], old) =
            (rates.map(|it| it.cast_like(slope.values)), b.term(variable.value));
        let mut value = old.cast_like(slope.values);
        if training.weight_decay != 0.0 {
            value = value - value * (plain * training.weight_decay);
        }
        let change = change(training.optimizer, variable, &slope, rate)?;
        b.term(variable.handle).assign(slope.add(value, change).cast_like(old));
    }
    b.check()
}

fn change<'b>(
    optimizer: Optimizer,
    variable: &OpenVariable,
    slope: &Slope<'b>,
    rate: Term<'b>,
) -> Result<Term<'b>> {
    let (b, g) = (rate.builder(), slope.values);
    Ok(match optimizer {
        Optimizer::Sgd { momentum: 0.0 } => g * -rate,
        Optimizer::Sgd { momentum } => {
            update_slot(b, variable, "momentum", 0.0, |old| old * momentum - g * rate)?
        }
        Optimizer::Adagrad => {
            let add = |old| slope.add(old, g.square());
            let sum = update_slot(b, variable, "accumulator", ADAGRAD_START, add)?;
            g * -rate / (slope.part_of(sum) + EPSILON).sqrt()
        }
        Optimizer::Adam => {
            let [first, second] = ADAM_DECAYS.map(|decay| 1.0 - decay);
            let mean = update_slot(b, variable, "mean", 0.0, |old| old + (g - old) * first)?;
            let square =
                update_slot(b, variable, "square", 0.0, |old| old + (g.square() - old) * second)?;
            mean * -rate / (square.sqrt() + EPSILON)
        }
    })
}

/// Makes a slot that is filled with `start`, and assigns and gives its `next` value.
fn update_slot<'b>(
    b: &'b Builder,
    of: &OpenVariable,
    role: &str,
    start: f64,
    next: impl FnOnce(Term<'b>) -> Term<'b>,
) -> Result<Term<'b>> {
    let saved = super::variables::saved_type(&b.module(), of)?;
    let (dtype, ty) = (computed_in(&saved), saved.with_element(computed_in(&saved)));
    let handle = NewOp::new::<VarHandleOp>(&[])
        .attribute("shared_name", tenfold_ir::Name::from(format!("{SLOTS}{}/{role}", of.name)))
        .attribute("_value", Elements::new(ty.clone(), Tensor::full(dtype, &[], start)?)?)
        .result(Type::ranked(&[], Type::new(TypeKind::Resource(vec![ty.clone()]))));
    let handle = b.term(b.build_one(handle)?);
    let value = next(handle.read(&ty));
    handle.assign(value);
    Ok(value)
}

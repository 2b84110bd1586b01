//! Compares a model's gradients with central differences, along a random direction for each input.

use fastrand::Rng;
use tenfold::internal::{inner, public};
use tenfold::{Backend, Complex64, Gradient, Model, Options};
use tenfold_ir::{DType, Scalar, Tensor};
use tenfold_tf::gradient::is_inexact;

pub type Named = Vec<(String, Tensor)>;

pub fn load(text: String) -> tenfold::Result<Model> {
    Options::new().backend(Backend::Reference).threads(1).load_bytes(text)
}

pub fn run(model: &Model, inputs: &Named) -> tenfold::Result<Named> {
    let outputs = model.run(inputs.iter().map(|(name, x)| (name, public(x.clone()))))?;
    Ok(outputs.iter().map(|(name, y)| (name.to_string(), inner(y).clone())).collect())
}

/// A tensor like `x` whose real and imaginary parts are what `part` makes of those of `x`.
pub fn mapped(x: &Tensor, mut part: impl FnMut(f64) -> f64) -> Tensor {
    let element = |at| match x.at(at) {
        Scalar::Complex(z) => Complex64::new(part(z.re), part(z.im)).into(),
        other => part(other.to_f64()).into(),
    };
    Tensor::from_fn(x.dtype(), x.shape(), element).unwrap()
}

fn dot(a: &Tensor, b: &Tensor) -> f64 {
    a.scalars().zip(b.scalars()).map(|(a, b)| (a.to_complex().conj() * b.to_complex()).re).sum()
}

fn inexact(named: &Named) -> impl Iterator<Item = &(String, Tensor)> {
    named.iter().filter(|(_, x)| is_inexact(x.dtype()))
}

/// A model at a point.
pub struct Check {
    pub model: Model,
    pub inputs: Named,
    /// Whether any of it computes in `float32`.
    pub is_coarse: bool,
}

impl Check {
    /// Gives the gradient model as a check of its own, unless the differences told nothing, because
    /// the model jumps or is not finite at this point.
    pub fn hold(&self, rng: &mut Rng) -> Result<Option<Check>, String> {
        let Ok(outputs) = run(&self.model, &self.inputs) else { return Ok(None) };
        let weigh =
            |(name, y): &(String, Tensor)| (name.clone(), mapped(y, |_| rng.f64() * 2.0 - 0.7));
        let weights: Named = inexact(&outputs).map(weigh).collect();
        let mut sources: Named = inexact(&self.inputs).cloned().collect();
        if sources.is_empty()
            || !self.loss(&self.inputs, &weights).is_finite()
            || weights.is_empty()
        {
            return Ok(None);
        }
        let gradient_by = |sources: &[(String, Tensor)]| {
            let wanted = Gradient::of(weights.iter().map(|it| &it.0)).initial_gradients(true);
            self.model.gradient(
                &wanted.with_respect_to(sources.iter().map(|it| &it.0)).allow_unconnected(true),
            )
        };
        let model = gradient_by(&sources).or_else(|error| {
            if !error.to_string().contains("is not known with respect to") {
                return Err(error);
            }
            sources.retain(|source| gradient_by(std::slice::from_ref(source)).is_ok());
            gradient_by(&sources)
        });
        let model = model.map_err(|error| error.to_string())?;
        let initial =
            weights.iter().map(|(name, weight)| (format!("initial_{name}"), weight.clone()));
        let inputs: Named = self.inputs.iter().cloned().chain(initial).collect();
        let gradients = run(&model, &inputs).map_err(|error| error.to_string())?;
        let mut has_told = false;
        for (name, x) in &sources {
            let gradient = &gradients.iter().find(|it| it.0 == format!("grad_{name}")).unwrap().1;
            if (gradient.dtype(), gradient.shape()) != (x.dtype(), x.shape()) {
                return Err(format!("the gradient of {name}, which is {x}, is {gradient}"));
            }
            let direction = mapped(x, |_| rng.f64() * 2.0 - 1.0);
            let Some((slope, tolerance)) = self.slope(name, &direction, &weights) else { continue };
            let found = dot(gradient, &direction);
            if (found - slope).abs() > tolerance || !found.is_finite() {
                return Err(format!("expected the slope {slope} along {name}, but got {found}"));
            }
            has_told |= slope != 0.0
                || (!x.is_empty()
                    && gradient.scalars().all(Scalar::is_zero)
                    && weights.iter().any(|it| !it.1.is_empty()));
        }
        Ok(has_told.then_some(Check { model, inputs, is_coarse: self.is_coarse }))
    }

    fn loss(&self, inputs: &Named, weights: &Named) -> f64 {
        let Ok(outputs) = run(&self.model, inputs) else { return f64::NAN };
        let weighed = |((_, y), (_, weight)): (&(String, Tensor), &(String, Tensor))| {
            if y.shape() == weight.shape() { dot(y, weight) } else { f64::NAN }
        };
        inexact(&outputs).zip(weights).map(weighed).sum()
    }

    /// The slope of the loss and how far off it may be, if the loss is smooth.
    fn slope(&self, name: &str, direction: &Tensor, weights: &Named) -> Option<(f64, f64)> {
        let is_coarse = self.is_coarse || direction.dtype() == DType::F32;
        let (step, precision, rounding) =
            if is_coarse { (2e-3, 1e-2, 1e-6) } else { (1e-6, 1e-5, 1e-14) };
        let [behind, here, ahead] = [-step, 0.0, step].map(|step| {
            let mut inputs = self.inputs.clone();
            let x = &mut inputs.iter_mut().find(|input| input.0 == name).unwrap().1;
            let moved = |at| match x.at(at).to_complex() + direction.at(at).to_complex() * step {
                z if x.dtype().is_complex() => z.into(),
                z => z.re.into(),
            };
            *x = Tensor::from_fn(x.dtype(), x.shape(), moved).unwrap();
            self.loss(&inputs, weights)
        });
        let slope = (ahead - behind) / (2.0 * step);
        let tolerance = precision * slope.abs().max(1.0) + rounding * here.abs() / step;
        ((ahead + behind - 2.0 * here).abs() / step <= tolerance && tolerance.is_finite())
            .then_some((slope, tolerance))
    }
}

//! Makes a model that computes the gradients of another.

mod build;

pub use build::{Derivative, derivative};
pub(crate) use build::{find_input, start_from};
use tenfold_ir::{Context, error};

use crate::error::Blame;
use crate::formats::editable;
use crate::{ErrorKind, Model, Result};

/// Which gradients [`Model::gradient`] computes.
///
/// ```
/// use tenfold::{Gradient, Model, Tensor};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
/// let model = Model::load("examples/digits/saved_model")?;
/// let wanted = Gradient::of(["probabilities"]).with_respect_to(["image"]).initial_gradients(true);
/// let saliency = model.gradient(&wanted)?;
///
/// // Which pixels speak for a seven?
/// let image = Tensor::from_vec(&[1, 28, 28, 1], vec![100.0_f32; 28 * 28])?;
/// let seven = Tensor::from_vec(&[1, 10], (0..10).map(|digit| f32::from(digit == 7)).collect())?;
/// let outputs = saliency.run([("image", &image), ("initial_probabilities", &seven)])?;
/// assert_eq!(outputs["grad_image"].shape(), image.shape());
/// # Ok::<(), tenfold::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Gradient {
    pub(crate) signature: Option<String>,
    pub(crate) outputs: Vec<String>,
    sources: Vec<String>,
    has_all_variables: bool,
    has_initial: bool,
    keeps_outputs: bool,
    is_dense: bool,
    allows_unconnected: bool,
    shapes: Vec<(String, Vec<usize>)>,
}

impl Gradient {
    /// The gradient of the sum of all elements of these outputs, or of these tensors of a graph.
    /// With none, the model must have one output.
    pub fn of(outputs: impl IntoIterator<Item = impl Into<String>>) -> Gradient {
        Gradient { outputs: crate::options::distinct(outputs), ..Gradient::default() }
    }

    /// The inputs and variables to differentiate by. Each gives the output `grad_NAME`.
    pub fn with_respect_to(self, names: impl IntoIterator<Item = impl Into<String>>) -> Gradient {
        Gradient { sources: crate::options::distinct(names), ..self }
    }

    /// Whether to differentiate also by every variable that the outputs depend on.
    pub fn all_variables(self, has_all_variables: bool) -> Gradient {
        Gradient { has_all_variables, ..self }
    }

    /// The signature to differentiate, in place of the default one.
    pub fn signature(self, name: impl Into<String>) -> Gradient {
        Gradient { signature: Some(name.into()), ..self }
    }

    /// Whether each output gets an input `initial_NAME`, with the weights of its elements in the sum.
    pub fn initial_gradients(self, has_initial: bool) -> Gradient {
        Gradient { has_initial, ..self }
    }

    /// Whether the new model gives the differentiated outputs too.
    pub fn keep_outputs(self, keeps_outputs: bool) -> Gradient {
        Gradient { keeps_outputs, ..self }
    }

    /// Whether every gradient is one tensor. Otherwise that of a variable of which only rows are
    /// read, such as an embedding, is `grad_NAME_indices` and `grad_NAME_values`.
    pub fn dense(self, is_dense: bool) -> Gradient {
        Gradient { is_dense, ..self }
    }

    /// Whether a gradient is zeros, and not an error, if no output depends on what it is named for.
    pub fn allow_unconnected(self, allows_unconnected: bool) -> Gradient {
        Gradient { allows_unconnected, ..self }
    }

    /// Fixes the shape of an input. StableHLO is differentiated only for known sizes.
    pub fn shape(mut self, input: impl Into<String>, sizes: &[usize]) -> Gradient {
        self.shapes.push((input.into(), sizes.into()));
        self
    }
}

impl Model {
    /// A model of one signature that takes the same inputs and gives gradients. It has a copy of
    /// this model's variables as they are now, and can be differentiated in turn.
    pub fn gradient(&self, gradient: &Gradient) -> Result<Model> {
        let origin =
            self.origin.clone().ok_or_else(|| error!("the model was not read from a file"));
        let (source, mut options) = origin.blame(ErrorKind::Model)?;
        let (location, signature) = (source.location(), gradient.signature.as_deref());
        let fetches =
            if gradient.outputs.is_empty() { &options.fetches } else { &gradient.outputs };
        let model = editable::read(source, &options, signature, fetches).blame(ErrorKind::Input)?;
        let derivative = derivative(model, gradient, &self.variables()?, &location)?;
        (options.feeds, options.fetches, options.tags) = Default::default();
        match derivative.stablehlo() {
            Some(text) => options.load_bytes(text),
            None => options
                .load_files(derivative.saved_model().at(&location).blame(ErrorKind::Unsupported)?),
        }
    }
}

//! What is trained, towards what, and how.

/// What training makes small. Each but [`Loss::Output`] compares an output with a label, and is
/// the mean over all examples, as in Keras.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The output scores the classes along its last axis, and the label is the number of one.
    SparseCategoricalCrossentropy,
    /// The output scores the classes along its last axis, and the label has their probabilities.
    CategoricalCrossentropy,
    /// Each element scores a yes against a no, and its label is from 0 to 1.
    BinaryCrossentropy,
    /// The squared difference.
    MeanSquaredError,
    /// The absolute difference.
    MeanAbsoluteError,
    /// Half the squared difference up to 1, and linear beyond.
    Huber,
    /// The mean of this output, or tensor of a graph: the model computes its own loss.
    Output(String),
}

pub(super) static LOSSES: [(&str, Loss); 8] = [
    ("sparse_categorical_crossentropy", Loss::SparseCategoricalCrossentropy),
    ("categorical_crossentropy", Loss::CategoricalCrossentropy),
    ("binary_crossentropy", Loss::BinaryCrossentropy),
    ("mean_squared_error", Loss::MeanSquaredError),
    ("mse", Loss::MeanSquaredError),
    ("mean_absolute_error", Loss::MeanAbsoluteError),
    ("mae", Loss::MeanAbsoluteError),
    ("huber", Loss::Huber),
];

impl Loss {
    /// The loss that Keras calls `name`, or else the output of that name.
    pub fn named(name: &str) -> Loss {
        let known = LOSSES.iter().find(|(own, _)| *own == name);
        known.map_or_else(|| Loss::Output(name.into()), |(_, loss)| loss.clone())
    }
}

/// How gradients become steps. The formulas and their constants are Keras's.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum Optimizer {
    /// Gradient descent.
    Sgd {
        /// The share of each step that goes into the next, from 0 to 1.
        momentum: f64,
    },
    /// Divides by the root of the sum of all squared gradients so far.
    Adagrad,
    /// Divides the running mean of the gradients by the root of that of their squares.
    #[default]
    Adam,
}

/// How [`Model::trainer`](crate::Model::trainer) trains.
#[derive(Debug, Clone)]
#[must_use]
pub struct Training {
    pub(super) loss: Loss,
    pub(super) optimizer: Optimizer,
    learning_rate: Option<f64>,
    pub(super) weight_decay: f64,
    pub(super) clip_norm: Option<f64>,
    pub(super) signature: Option<String>,
    pub(super) output: Option<String>,
    pub(super) label: String,
    pub(super) takes_probabilities: bool,
    pub(super) variables: Vec<String>,
    pub(super) frozen: Vec<String>,
    pub(super) fresh_seed: Option<u64>,
}

impl Training {
    /// Trains all trainable variables of the default signature with Adam.
    pub fn new(loss: Loss) -> Training {
        Training {
            loss,
            optimizer: Optimizer::default(),
            learning_rate: None,
            weight_decay: 0.0,
            clip_norm: None,
            signature: None,
            output: None,
            label: "label".into(),
            takes_probabilities: false,
            variables: Vec::new(),
            frozen: Vec::new(),
            fresh_seed: None,
        }
    }

    /// How gradients become steps.
    pub fn optimizer(self, optimizer: Optimizer) -> Training {
        Training { optimizer, ..self }
    }

    /// The first learning rate. The default is 0.01 for SGD, and else 0.001.
    pub fn learning_rate(self, rate: f64) -> Training {
        Training { learning_rate: Some(rate), ..self }
    }

    /// Each step first shrinks the variables by this share of the learning rate, as in AdamW.
    pub fn weight_decay(self, weight_decay: f64) -> Training {
        Training { weight_decay, ..self }
    }

    /// Scales the gradients down where their joint norm is more than this.
    pub fn clip_norm(self, norm: f64) -> Training {
        Training { clip_norm: Some(norm), ..self }
    }

    /// The signature to train, in place of the default one.
    pub fn signature(self, name: impl Into<String>) -> Training {
        Training { signature: Some(name.into()), ..self }
    }

    /// The output, or tensor of a graph, that is compared with the label. The default is the only
    /// output of floats.
    pub fn output(self, name: impl Into<String>) -> Training {
        Training { output: Some(name.into()), ..self }
    }

    /// The name under which a batch gives its labels, in place of `label`. It may be that of an
    /// input, as for an autoencoder.
    pub fn label(self, name: impl Into<String>) -> Training {
        Training { label: name.into(), ..self }
    }

    /// Whether a cross entropy takes the output for probabilities even if no softmax or sigmoid
    /// gives it. Otherwise it takes such an output for logits.
    pub fn probabilities(self, takes_probabilities: bool) -> Training {
        Training { takes_probabilities, ..self }
    }

    /// Trains only the variables that these patterns match. A pattern is a variable's name, or
    /// its start up to a `/`, and `*` stands for any text. A variable that the model marks as not
    /// trainable is matched by its whole name alone.
    pub fn variables(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Training {
        Training { variables: crate::options::distinct(patterns), ..self }
    }

    /// Leaves the variables that these [patterns](Training::variables) match as they are.
    pub fn freeze(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Training {
        Training { frozen: crate::options::distinct(patterns), ..self }
    }

    /// Gives the trained variables new values first, as Keras would start them, drawn with `seed`.
    pub fn from_scratch(self, seed: u64) -> Training {
        Training { fresh_seed: Some(seed), ..self }
    }

    pub(super) fn first_rate(&self) -> f64 {
        let usual = if matches!(self.optimizer, Optimizer::Sgd { .. }) { 0.01 } else { 0.001 };
        self.learning_rate.unwrap_or(usual)
    }

    pub(super) fn verify(&self) -> tenfold_ir::Result<()> {
        let momentum =
            if let Optimizer::Sgd { momentum } = self.optimizer { momentum } else { 0.0 };
        expect_amount("the learning rate", self.first_rate())?;
        expect_amount("the weight decay", self.weight_decay)?;
        tenfold_ir::ensure!(
            (0.0..=1.0).contains(&momentum),
            "the momentum must be from 0 to 1, but is {momentum}"
        );
        let norm = self.clip_norm.unwrap_or(1.0);
        tenfold_ir::ensure!(
            norm > 0.0 && norm.is_finite(),
            "the norm to clip at must be positive, but is {norm}"
        );
        Ok(())
    }
}

pub(super) fn expect_amount(what: &str, value: f64) -> tenfold_ir::Result<()> {
    tenfold_ir::ensure!(
        value >= 0.0 && value.is_finite(),
        "{what} must be 0 or more, but is {value}"
    );
    Ok(())
}

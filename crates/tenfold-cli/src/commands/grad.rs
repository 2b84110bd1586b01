//! `tenfold grad`: writes a model that computes the gradients of another.

use std::io::Write;
use std::path::PathBuf;

use tenfold::internal::{self, SizeChoice};
use tenfold::{Gradient, Options};
use tenfold_ir::{Context, Location};

use crate::atomic_file;
use crate::failure::{Failure, Result, tell};
use crate::graph_output::write_saved_model;

#[derive(clap::Args)]
pub struct Grad {
    /// A SavedModel, a GraphDef, a MetaGraph, a .tflite file, MLIR or a JAX export
    model: PathBuf,

    /// The outputs, or tensors of a graph, whose sum is differentiated [default: the only output]
    #[arg(long, value_name = "OUTPUT", num_args = 1..)]
    of: Vec<String>,

    /// The inputs and variables to differentiate by; each gives the output grad_NAME
    #[arg(long, value_name = "NAME", num_args = 1.., required_unless_present = "all_variables")]
    wrt: Vec<String>,

    /// Also differentiate by every variable that the outputs depend on
    #[arg(long)]
    all_variables: bool,

    /// The SavedModel to write, or a .mlir file if the model is StableHLO
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Give each output an input initial_NAME, with the weights of its elements in the sum
    #[arg(long)]
    initial_gradients: bool,

    /// Give the differentiated outputs too
    #[arg(long)]
    keep_outputs: bool,

    /// Give an embedding's gradient as one tensor, in place of grad_NAME_indices and grad_NAME_values
    #[arg(long)]
    dense: bool,

    /// Give zeros, in place of an error, for what the outputs do not depend on
    #[arg(long)]
    allow_unconnected: bool,

    /// Fix the sizes of an input, such as image=1x224x224x3, as StableHLO needs
    #[arg(long = "shape", value_name = "NAME=SIZES", value_parser = parse_shape)]
    shapes: Vec<(String, Vec<usize>)>,

    /// The signature or function [default: the only one, or serving_default, or main]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,

    /// The tags of the graph to take from a SavedModel [default: serve]
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    tags: Option<Vec<String>>,

    /// A tensor of a GraphDef, a MetaGraph or a .tflite file that becomes an input
    #[arg(long, value_name = "TENSOR")]
    feed: Vec<String>,

    /// A file of tfr functions that define missing or custom ops in terms of others
    #[arg(long, value_name = "FILE")]
    op_library: Vec<PathBuf>,
}

fn parse_shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, sizes) = crate::stablehlo_output::parse_shape(text)?;
    let fixed = |size| if let SizeChoice::Fixed(size) = size { Some(size) } else { None };
    let shape = name.zip(sizes.into_iter().map(fixed).collect());
    shape.ok_or_else(|| "expected a name and known sizes, such as image=1x224x224x3".into())
}

impl Grad {
    pub fn run(self) -> Result<()> {
        let (suffix, name) =
            (self.output.extension().and_then(|it| it.to_str()), self.output.display());
        let wrong_format = || {
            Failure::Usage(format!(
                "expected a folder for a SavedModel, or a .mlir file for StableHLO, but got {name}; \
                 `tenfold convert` makes other formats of those"
            ))
        };
        if matches!(suffix, Some("pb" | "pbtxt" | "tflite" | "mlirbc")) {
            return Err(wrong_format());
        }
        let model = internal::differentiable(
            &self.model,
            &self.options(),
            self.signature.as_deref(),
            &self.of,
        )?;
        model.imported.warnings.iter().for_each(|warning| tell("warning", warning));
        let location = Location::file(self.model.to_string_lossy());
        let derivative = internal::derivative(model, &self.gradient(), &[], &location)?;
        if suffix == Some("mlir") {
            let text = derivative.stablehlo().ok_or_else(wrong_format)?;
            return atomic_file::write(&self.output, |file| file.write_all(text.as_bytes()));
        }
        write_saved_model(&self.output, &derivative.saved_model().at(&location)?)
    }

    fn options(&self) -> Options {
        let options =
            self.op_library.iter().fold(Options::new().feeds(&self.feed), Options::op_library);
        self.tags.iter().fold(options, Options::tags)
    }

    fn gradient(&self) -> Gradient {
        let gradient = Gradient::of(&self.of)
            .with_respect_to(&self.wrt)
            .all_variables(self.all_variables)
            .initial_gradients(self.initial_gradients)
            .keep_outputs(self.keep_outputs)
            .dense(self.dense)
            .allow_unconnected(self.allow_unconnected);
        self.shapes.iter().fold(gradient, |gradient, (name, sizes)| gradient.shape(name, sizes))
    }
}

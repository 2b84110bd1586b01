//! `tenfold convert`: writes a model in another format.

use std::io::Write;
use std::path::PathBuf;

use tenfold::internal;
use tenfold_hlo::bytecode::{self, Version};
use tenfold_hlo::passes::{legalize_chlo, outline_attention};
use tenfold_ir::text::{self, PrintOptions};
use tenfold_ir::{Context, Location};

use crate::atomic_file;
use crate::failure::{Failure, Result};
use crate::graph_output::GraphFlags;
use crate::lite_output::LiteFlags;
use crate::stablehlo_output::StableHloFlags;

#[derive(clap::Args)]
pub struct Convert {
    /// A SavedModel, a GraphDef, a MetaGraph, MLIR text, StableHLO bytecode or a JAX export
    model: PathBuf,

    /// The file to write: .mlir for StableHLO as text, .mlirbc for a portable StableHLO artifact, .pb or .pbtxt
    /// for a GraphDef, .tflite for TensorFlow Lite, or a folder with no suffix for a SavedModel
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// The oldest version of StableHLO that must read the .mlirbc [default: the newest]
    #[arg(long, value_name = "X.Y.Z")]
    target_version: Option<Version>,

    #[command(flatten)]
    graph: GraphFlags,

    #[command(flatten)]
    stablehlo: StableHloFlags,

    #[command(flatten)]
    lite: LiteFlags,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        let suffix = self.output.extension().and_then(|suffix| suffix.to_str());
        let is_stablehlo =
            matches!(suffix, Some("mlir" | "mlirbc")) && self.graph.dialect.is_none();
        let is_lite = suffix == Some("tflite");
        if self.lite.are_given() && !is_lite {
            return Err(Failure::Usage("--no-check and --flex are for .tflite files only".into()));
        }
        if (self.stablehlo.are_given() && !is_lite || self.stablehlo.composites) && !is_stablehlo {
            return Err(Failure::Usage(
                "--composites, --shape and --all-signatures are for StableHLO only; a .tflite file takes the last two".into(),
            ));
        }
        let target = match (suffix, self.target_version) {
            (Some("tflite"), None) => {
                return self.lite.convert(&self.model, &self.output, &self.graph, &self.stablehlo);
            }
            (Some("pb" | "pbtxt") | None, None) => {
                return self.graph.convert(&self.model, &self.output);
            }
            (Some("mlir"), None) if self.graph.dialect.is_some() => {
                return self.graph.convert(&self.model, &self.output);
            }
            (Some("mlirbc"), _) if self.graph.dialect.is_some() => {
                return Err(Failure::Usage(
                    "a .mlirbc file holds StableHLO, so it takes no --dialect".into(),
                ));
            }
            (Some("mlirbc"), version) => Some(version.unwrap_or(Version::CURRENT)),
            (Some("mlir"), None) => None,
            (Some("mlir" | "pb" | "pbtxt" | "tflite") | None, Some(_)) => {
                return Err(Failure::Usage("--target-version is for .mlirbc files only".into()));
            }
            _ => {
                let name = self.output.display();
                return Err(Failure::Usage(format!(
                    "expected an output that ends in .mlir, .mlirbc, .pb, .pbtxt or .tflite, or a folder, but got {name}"
                )));
            }
        };
        // A StableHLO program stays as it is, unless it is given shapes.
        let program = (!self.stablehlo.are_given()).then(|| internal::read_mlir(&self.model));
        let mut module = match program {
            Some(Ok(module))
                if !internal::has_tensorflow_ops(&module) && !tenfold_lite::is_model(&module) =>
            {
                module
            }
            _ => self.stablehlo.lower(&self.model, &self.graph)?,
        };
        if self.stablehlo.composites {
            outline_attention(&mut module)?;
        }
        let bytes = match target {
            Some(version) => legalize_chlo(&mut module)
                .and_then(|()| bytecode::write(&module, version))
                .at(&Location::file(self.model.to_string_lossy()))?,
            None => {
                text::print(&module, internal::registry(), PrintOptions::default()).into_bytes()
            }
        };
        atomic_file::write(&self.output, |file| file.write_all(&bytes))
    }
}

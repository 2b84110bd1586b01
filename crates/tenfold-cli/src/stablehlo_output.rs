//! The part of `tenfold convert` that lowers a model to StableHLO.

use std::path::Path;

use tenfold::internal::{self, Export, SizeChoice};
use tenfold::{ErrorKind, Model, Signature, TensorSpec};
use tenfold_ir::Module;

use crate::failure::{Result, tell};
use crate::graph_output::GraphFlags;

#[derive(clap::Args)]
pub struct StableHloFlags {
    /// Fix the sizes of an input in StableHLO or a .tflite file, such as image=1x224x224x3. A ? keeps a size unknown,
    /// and so does a word, which makes it equal to all of that name: ids=batch,length. The input's
    /// name may be left out to give every input this shape
    #[arg(long = "shape", value_name = "NAME=SIZES", value_parser = parse_shape, allow_hyphen_values = true)]
    shapes: Vec<(Option<String>, Vec<SizeChoice>)>,

    /// Write each signature as a StableHLO function of its own name, in place of one as @main, or each
    /// into the .tflite file
    #[arg(long, conflicts_with = "signature")]
    all_signatures: bool,

    /// Write each attention as a stablehlo.composite named tenfold.attention
    #[arg(long)]
    pub composites: bool,
}

pub fn parse_shape(text: &str) -> Result<(Option<String>, Vec<SizeChoice>), String> {
    let (name, sizes) =
        text.rsplit_once('=').map_or((None, text), |(name, sizes)| (Some(name.into()), sizes));
    let is_word = |size: &str| {
        size.starts_with(char::is_alphabetic)
            && size.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    };
    let size = |size: &str| match (size.trim(), size.trim().parse()) {
        (_, Ok(size)) => Ok(SizeChoice::Fixed(size)),
        ("?" | "-1" | "None", _) => Ok(SizeChoice::Kept),
        (word, _) if is_word(word) => Ok(SizeChoice::Named(word.into())),
        _ => Err("expected sizes such as 1x224x224x3, ?x128 or batch,length"),
    };
    let separator = if sizes.contains(',') { ',' } else { 'x' };
    let sizes = sizes.trim_matches(['[', ']']).split_terminator(separator).map(size);
    Ok((name, sizes.collect::<Result<_, _>>()?))
}

impl StableHloFlags {
    pub fn are_given(&self) -> bool {
        !self.shapes.is_empty() || self.all_signatures
    }

    pub fn lower(&self, path: &Path, graph: &GraphFlags) -> Result<Module> {
        let model = graph.options().threads(1).load(path)?;
        Ok(internal::stablehlo(&self.exports(&model, graph)?)?)
    }

    /// The chosen signatures, prepared, with their shapes.
    pub fn exports<'m>(&self, model: &'m Model, graph: &GraphFlags) -> Result<Vec<Export<'m>>> {
        let exports = self.unprepared_exports(model, graph)?;
        exports.iter().try_for_each(|export| export.signature.prepare())?;
        Ok(exports)
    }

    /// As [`Self::exports`], but the signatures may have unsupported ops.
    pub fn unprepared_exports<'m>(
        &self,
        model: &'m Model,
        graph: &GraphFlags,
    ) -> Result<Vec<Export<'m>>> {
        let signatures: Vec<&Signature> = match &graph.signature {
            Some(name) => vec![model.signature(name)?],
            None if self.all_signatures => model.signatures().iter().collect(),
            None => vec![model.default_signature()?],
        };
        for signature in &signatures {
            signature.warnings().iter().for_each(|warning| tell("warning", warning));
            match signature.prepare() {
                Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error.into()),
                _ => {}
            }
        }
        for name in self.shapes.iter().filter_map(|(name, _)| name.as_ref()) {
            let found = signatures.iter().map(|signature| signature.input(name));
            found.reduce(Result::or).transpose()?;
        }
        let export = |signature| Export {
            signature,
            name: if self.all_signatures { Signature::name(signature) } else { "main" },
            shapes: self.shapes_of(signature),
        };
        Ok(signatures.into_iter().map(export).collect())
    }

    /// For each input, the sizes of the last flag that applies to it.
    fn shapes_of(&self, signature: &Signature) -> Vec<Option<Vec<SizeChoice>>> {
        let shape = |spec: &TensorSpec| {
            let names_it =
                |name: &String| signature.input(name).is_ok_and(|named| std::ptr::eq(named, spec));
            let flag = self.shapes.iter().rfind(|(name, _)| name.as_ref().is_none_or(names_it));
            flag.map(|(_, sizes)| sizes.clone())
        };
        signature.inputs().iter().map(shape).collect()
    }
}

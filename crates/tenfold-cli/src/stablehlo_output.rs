//! The flags of `tenfold convert` that choose signatures and shapes, and StableHLO's form.

use tenfold::{Conversion, SizeChoice};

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

    pub fn apply(&self, conversion: Conversion) -> Conversion {
        let conversion = conversion.all_signatures(self.all_signatures).composites(self.composites);
        self.shapes.iter().cloned().fold(conversion, |conversion, (name, sizes)| match name {
            Some(name) => conversion.shape(name, sizes),
            None => conversion.shape_of_all(sizes),
        })
    }
}

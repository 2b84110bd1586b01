//! Makes up inputs, for timing a model without any data.

use tenfold::internal::{public, type_of};
use tenfold::{Signature, TensorSpec};
use tenfold_ir::{DType, Scalar, Tensor, error};

use crate::failure::{Result, tell};

#[derive(clap::Args)]
pub struct ShapeFlags {
    /// The shape of an input that no file gives, such as image=1x224x224x3. Unknown sizes are
    /// otherwise 1. The name may be left out to give every input this shape
    #[arg(long = "shape", value_name = "NAME=SIZES", value_parser = parse_shape)]
    shapes: Vec<(Option<String>, Vec<usize>)>,
}

fn parse_shape(text: &str) -> Result<(Option<String>, Vec<usize>), String> {
    let (name, sizes) =
        text.rsplit_once('=').map_or((None, text), |(name, sizes)| (Some(name.into()), sizes));
    let sizes =
        sizes.trim_matches(['[', ']']).split_terminator(['x', ',']).map(|size| size.trim().parse());
    Ok((name, sizes.collect::<Result<_, _>>().map_err(|_| "expected sizes such as 1x224x224x3")?))
}

impl ShapeFlags {
    /// The shape for each input, in order, where a flag or its rank gives one.
    pub fn resolve(&self, signature: &Signature) -> Result<Vec<Option<Vec<usize>>>> {
        let smallest =
            |spec: &TensorSpec| Some(spec.shape()?.iter().map(|size| size.unwrap_or(1)).collect());
        let mut shapes: Vec<Option<Vec<usize>>> = signature.inputs().iter().map(smallest).collect();
        for (name, dims) in &self.shapes {
            let named = name.as_ref().map(|name| signature.input(name)).transpose()?;
            for (shape, spec) in shapes.iter_mut().zip(signature.inputs()) {
                if named.is_none_or(|named| named.name() == spec.name()) {
                    *shape = Some(dims.clone());
                }
            }
        }
        Ok(shapes)
    }
}

/// Adds the inputs that `given` lacks. Floats are uniform between 0 and 1, and integers are 1,
/// which suits both indices and masks.
pub fn generate(
    signature: &Signature,
    shapes: &ShapeFlags,
    given: &mut Vec<(String, tenfold::Tensor)>,
) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    for (spec, dims) in signature.inputs().iter().zip(shapes.resolve(signature)?) {
        let name = spec.name();
        if spec.is_optional() || given.iter().any(|(own, _)| own == name) {
            continue;
        }
        let help = format!("give --shape {name}=SIZES, or a file");
        let dims =
            dims.ok_or_else(|| error!("the input '{name}' has an unknown rank").help(help))?;
        let dtype = type_of(spec)
            .storage()
            .ok_or_else(|| error!("cannot make up the input '{name}', a {spec}"))?;
        let tensor = match dtype {
            DType::String => {
                Tensor::from_strings(&[], vec![vec![]]).and_then(|empty| empty.take(&dims, |_| 0))
            }
            _ if dtype.integer_range().is_some() => Tensor::full(dtype, &dims, 1),
            _ => Tensor::from_fn(dtype, &dims, |_| Scalar::Float(random.f64())),
        };
        let tensor =
            tensor.map_err(|cause| error!("cannot make up the input '{name}': {cause}"))?;
        tell("note", format_args!("input '{name}': made up as {dtype} {dims:?}"));
        given.push((name.into(), public(tensor)));
    }
    Ok(())
}

//! Ops that are not built in: TensorFlow's own, and the common custom ones.

mod detection;
mod landmarks;
mod mediapipe;

use tenfold_ir::{Attribute, AttributeValue};
use tenfold_tf::formats::{find_op, read_node};

use super::prelude::*;
use crate::flexbuffer;

pub(super) const RULES: Rules = &[("custom", Many(custom))];

fn custom<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    let ops::Custom { custom_code: code, custom_option: bytes, .. } = n.view()?;
    let options = || Options::read(&bytes);
    let results = match code.as_str() {
        name if name.starts_with("Flex") => return flex(n, &bytes),
        "TFLite_Detection_PostProcess" => {
            options().and_then(|options| detection::postprocess(n, &options))
        }
        "Convolution2DTransposeBias" => mediapipe::transposed_convolution(n, &bytes),
        "MaxPoolingWithArgmax2D" => mediapipe::pool_with_places(n, &bytes),
        "MaxUnpooling2D" => mediapipe::unpool(n, &bytes),
        "Landmarks2TransformMatrix" => {
            options().and_then(|options| landmarks::crop_matrix(n, &options))
        }
        "TransformTensorBilinear" => {
            options().and_then(|options| landmarks::transform_image(n, &options))
        }
        "TransformLandmarks" => landmarks::transform_points(n),
        "AudioSpectrogram" => options().and_then(|options| spectrogram(n, &options)),
        "Mfcc" => options().and_then(|options| mfcc(n, &options)),
        _ => return n.unknown(&format!("tfl.custom {code:?}")),
    };
    results.map_err(|error| {
        if error.message.starts_with("tf.") { error } else { error.about(format_args!("{code:?}")) }
    })
}

/// The options are the op's name and its `NodeDef`.
fn flex<'b>(n: &Node<'b>, bytes: &[u8]) -> Result<Vec<Term<'b>>> {
    let parts: List<Attribute> = flexbuffer::read(bytes)?.to().unwrap_or_default();
    let [_, Attribute::String(node)] = &parts[..] else {
        bail!("needs the node of its TensorFlow op")
    };
    let (name, mut attributes) = read_node(node)?;
    if let Some(def) = find_op(&name) {
        let is_kept = |name: &str| def.attribute(name).is_some() || name.ends_with("SegmentSizes");
        let kept = attributes.iter().filter(|(name, _)| is_kept(name));
        attributes = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
    n.tf(&name, &n.rest(0), attributes)
}

/// A map of options, in which numbers and booleans stand for each other.
struct Options(Attributes);

impl Options {
    fn read(bytes: &[u8]) -> Result<Options> {
        flexbuffer::read(bytes)?.to().map(Options).ok_or_else(|| error!("needs a map of options"))
    }

    fn optional(&self, name: &str) -> Option<f64> {
        let value = self.0.get(name)?;
        value
            .to()
            .or(value.to::<i64>().map(|whole| whole as f64))
            .or(value.to::<bool>().map(f64::from))
    }

    fn float(&self, name: &str) -> Result<f32> {
        self.optional(name)
            .map(|value| value as f32)
            .ok_or_else(|| error!("needs the number '{name}' among its options"))
    }

    fn int(&self, name: &str) -> Result<i32> {
        self.float(name).map(|value| value as i32)
    }

    fn flag(&self, name: &str) -> bool {
        self.optional(name).is_some_and(|value| value != 0.0)
    }

    fn list<T: AttributeValue>(&self, name: &str) -> Result<Vec<T>> {
        Ok(self.0.require::<List<T>>(name)?.0)
    }
}

fn spectrogram<'b>(n: &Node<'b>, options: &Options) -> Result<Vec<Term<'b>>> {
    let attributes = attributes!(
        window_size = i64::from(options.int("window_size")?),
        stride = i64::from(options.int("stride")?),
        magnitude_squared = options.flag("magnitude_squared"),
    );
    n.tf("AudioSpectrogram", &[n.x(0)], attributes)
}

fn mfcc<'b>(n: &Node<'b>, options: &Options) -> Result<Vec<Term<'b>>> {
    let attributes = attributes!(
        upper_frequency_limit = options.int("upper_frequency_limit")? as f32,
        lower_frequency_limit = options.int("lower_frequency_limit")? as f32,
        filterbank_channel_count = i64::from(options.int("filterbank_channel_count")?),
        dct_coefficient_count = i64::from(options.int("dct_coefficient_count")?),
    );
    n.tf("Mfcc", &[n.x(0), n.x(1).scalar()], attributes)
}

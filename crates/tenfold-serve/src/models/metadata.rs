//! Describes the signatures of a model of any format as a SavedModel does.

use std::collections::BTreeMap;

use tenfold::{Model, Signature, TensorSpec, internal};
use tenfold_tf::formats::{declared_signatures, element_number};

use super::version::DEFAULT_SIGNATURE;
use crate::error::Result;
use crate::proto::{self, DataType, Dim, SignatureDef, TensorInfo, TensorShapeProto};

pub fn signatures(
    model: &Model,
    tags: Option<&[String]>,
) -> Result<BTreeMap<String, SignatureDef>> {
    let mut all = BTreeMap::new();
    if let Some(folder) = internal::folder(model) {
        for (name, encoded) in declared_signatures(folder, tags)? {
            all.insert(name, proto::decode(encoded.into())?);
        }
    }
    let named = model.signatures().iter().map(|signature| (signature.name(), signature));
    let default = model.default_signature().ok().map(|signature| (DEFAULT_SIGNATURE, signature));
    for (name, signature) in named.chain(default) {
        all.entry(name.into()).or_insert_with(|| describe(signature));
    }
    Ok(all)
}

fn describe(signature: &Signature) -> SignatureDef {
    let infos = |specs: &[TensorSpec]| {
        specs.iter().map(|spec| (spec.name().to_string(), info(spec))).collect()
    };
    SignatureDef {
        inputs: infos(signature.inputs()),
        outputs: infos(signature.outputs()),
        method_name: "tensorflow/serving/predict".into(),
        defaults: BTreeMap::new(),
    }
}

fn info(spec: &TensorSpec) -> TensorInfo {
    let dtype = internal::type_of(spec).storage();
    let size = |size: Option<usize>| size.map_or(-1, |size| size as i64);
    let dims =
        spec.shape().into_iter().flatten().map(|own| Dim { size: size(own), ..Dim::default() });
    TensorInfo {
        name: spec.name().into(),
        dtype: DataType(dtype.and_then(|dtype| element_number(&dtype.into()).ok()).unwrap_or(0)),
        tensor_shape: Some(TensorShapeProto {
            dim: dims.collect(),
            unknown_rank: spec.shape().is_none(),
        }),
    }
}

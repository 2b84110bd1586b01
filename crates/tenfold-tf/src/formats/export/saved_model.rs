//! Writes a SavedModel: one graph for all signatures, with a saver if there are variables.

use std::collections::BTreeMap;

use tenfold_ir::{DType, Elements, Result, Shape, Tensor, Type};

use super::attributes::{element_kind, element_number, shape_proto, tensor_proto};
use super::graph::{Tensors, Writer};
use super::startup::{Startup, read_paths, store_paths};
use super::{bundle, encode};
use crate::formats::proto::{
    Asset, AttrKind, AttrList, Collection, MetaGraph, MetaInfo, NodeDef, NodeNames,
    SavedModelProto, Saver, SignatureDef, TensorInfo,
};
use crate::formats::startup::INIT_COLLECTIONS;
use crate::formats::{Imported, SAVED_MODEL_FILE};
use crate::host::ASSETS;

/// The files of a SavedModel with these signatures, by their paths in its folder.
pub fn export_saved_model(
    signatures: Vec<(String, Imported)>,
    startup: Startup,
) -> Result<Vec<(String, Vec<u8>)>> {
    let (mut writer, mut defs) = (Writer::default(), BTreeMap::new());
    let is_alone = signatures.len() == 1;
    for (name, mut signature) in signatures {
        read_paths(&mut signature.module, &startup.assets);
        let prefix = if is_alone { String::new() } else { format!("{name}/") };
        let [inputs, outputs] = writer.signature(&prefix, signature)?;
        let defaults =
            inputs.iter().filter_map(|(port, _)| Some((&port.name, port.default.clone()?)));
        let defaults =
            defaults.map(|(name, value)| Ok((name.clone(), tensor_proto(&value.into())?)));
        let defaults = defaults.collect::<Result<_>>()?;
        let method = "tensorflow/serving/predict".into();
        defs.insert(
            name,
            SignatureDef { inputs: infos(inputs)?, outputs: infos(outputs)?, method, defaults },
        );
    }
    let (mut files, mut assets, mut collections) = (Vec::new(), Vec::new(), BTreeMap::new());
    if let Some(mut initializer) = startup.initializer {
        read_paths(&mut initializer.module, &startup.assets);
        store_paths(&mut initializer, &startup.assets)?;
        let (node, paths) = writer.initializer(initializer)?;
        let nodes = Some(NodeNames { names: vec![node] });
        collections
            .insert(INIT_COLLECTIONS[0].into(), Collection { nodes, ..Collection::default() });
        for (asset, (_, node)) in startup.assets.into_iter().zip(paths) {
            files.push((format!("{ASSETS}/{}", asset.name), asset.contents.to_vec()));
            let info = TensorInfo { tensor: format!("{node}:0"), ..TensorInfo::default() };
            assets.push(Asset { info, name: asset.name });
        }
    }
    let (variables, mut saver) = (std::mem::take(&mut writer.variables), None);
    if !variables.is_empty() {
        let (index, shard) = bundle::write(&variables)?;
        files.push(("variables/variables.index".into(), index));
        files.push(("variables/variables.data-00000-of-00001".into(), shard));
        saver = Some(add_saver(&mut writer, &variables)?);
    }
    let info = MetaInfo { tags: vec!["serve".into()], ..MetaInfo::default() };
    let graph = encode(&writer.finish())?.into();
    let meta = MetaGraph {
        info,
        graph,
        saver,
        collections,
        signatures: defs,
        assets,
        ..MetaGraph::default()
    };
    files.push((
        SAVED_MODEL_FILE.into(),
        encode(&SavedModelProto { schema_version: 1, meta_graphs: vec![meta] })?,
    ));
    Ok(files)
}

fn infos(tensors: Tensors) -> Result<BTreeMap<String, TensorInfo>> {
    let info = |(port, node): (crate::formats::Port, String)| {
        let (dtype, shape) = (element_number(&port.ty)?, Some(shape_proto(port.ty.shape())));
        Ok((port.name, TensorInfo::dense(format!("{node}:0"), dtype, shape)))
    };
    tensors.into_iter().map(info).collect()
}

/// Adds the nodes that save and restore `variables`, each under the name of its node.
fn add_saver(writer: &mut Writer, variables: &BTreeMap<String, Elements>) -> Result<Saver> {
    let mut add = |wish: &str, op: &str, inputs: Vec<String>, attributes: Vec<(&str, AttrKind)>| {
        let node = NodeDef::new(&writer.names.fresh(&format!("save/{wish}")), op, inputs);
        let name = node.name.clone();
        writer
            .nodes
            .push(attributes.into_iter().fold(node, |node, (name, value)| node.with(name, value)));
        name
    };
    let text = element_kind(&Type::from(DType::String))?;
    let scalar = AttrKind::Shape(shape_proto(&Shape::SCALAR));
    let path = add("path", "Placeholder", vec![], vec![("dtype", text.clone()), ("shape", scalar)]);
    let mut request = vec![path.clone()];
    let keys: Vec<Vec<u8>> = variables.keys().map(|key| key.clone().into()).collect();
    for (wish, strings) in [("keys", keys), ("slices", vec![vec![]; variables.len()])] {
        let value = tensor_proto(&Tensor::from_strings(&[variables.len()], strings)?.into())?;
        request.push(add(
            wish,
            "Const",
            vec![],
            vec![("dtype", text.clone()), ("value", AttrKind::Tensor(value.into()))],
        ));
    }
    let types =
        variables.values().map(|value| element_number(value.ty())).collect::<Result<_>>()?;
    let types = vec![("dtypes", AttrKind::List(AttrList { types, ..AttrList::default() }.into()))];
    let restored = add("RestoreV2", "RestoreV2", request.clone(), types.clone());
    let mut assignments = Vec::new();
    for (index, (variable, value)) in variables.iter().enumerate() {
        let dtype = vec![("dtype", element_kind(value.ty())?)];
        let inputs = vec![variable.clone(), format!("{restored}:{index}")];
        assignments.push(format!("^{}", add("Assign", "AssignVariableOp", inputs, dtype.clone())));
        request.push(add("Read", "ReadVariableOp", vec![variable.clone()], dtype));
    }
    let saved = format!("^{}", add("SaveV2", "SaveV2", request, types));
    let done = add("done", "Identity", vec![path.clone(), saved], vec![("T", text)]);
    let restore_node = add("restore_all", "NoOp", assignments, vec![]);
    Ok(Saver {
        path_tensor: format!("{path}:0"),
        save_tensor: format!("{done}:0"),
        restore_node,
        version: 2,
    })
}

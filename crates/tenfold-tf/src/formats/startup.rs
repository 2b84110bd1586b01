//! What must happen before a model's first call: assets get their paths, and tables their entries.
//!
//! Tables are restored from the checkpoint, then filled by the node that the model declares for
//! that, and last by any initialiser in the graph whose table nothing has filled.

use rustc_hash::FxHashSet;
use tenfold_ir::{Elements, Result, Tensor};

use super::graph::Graph;
use super::graph_file::GraphFile;
use super::import::import_effects;
use super::proto::{self, Asset, MetaGraph, NodeDef};
use super::restore::{Restored, Variables};
use super::{Folder, Imported, attribute};
use crate::host::ASSETS;

const INIT_SIGNATURE: &str = "__saved_model_init_op";
pub const INIT_COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];

/// The nodes that a MetaGraph wants run when it is loaded.
pub fn declared_initializers(meta: &MetaGraph) -> Vec<String> {
    if let Some(signature) = meta.signatures.get(INIT_SIGNATURE) {
        return signature.outputs.values().map(|info| info.tensor.clone()).collect();
    }
    let collection =
        INIT_COLLECTIONS.iter().find_map(|&name| meta.collections.get(name)?.nodes.as_ref());
    collection.map(|nodes| nodes.names.clone()).unwrap_or_default()
}

/// The assets, which TensorFlow 1 lists in a collection.
pub fn assets(meta: &MetaGraph) -> Result<Vec<Asset>> {
    match meta.collections.get("saved_model_assets").and_then(|assets| assets.messages.as_ref()) {
        Some(listed) if meta.assets.is_empty() => {
            listed.items.iter().map(|item| proto::decode(&item.value, "an asset")).collect()
        }
        _ => Ok(meta.assets.clone()),
    }
}

/// Gives each asset's node the path of its file.
pub fn locate_assets(file: &mut GraphFile, assets: &[Asset], folder: &Folder) -> Result<()> {
    for Asset { info, name } in assets {
        let path = folder.name_of(&format!("{ASSETS}/{name}"));
        let node = info.tensor.strip_suffix(":0").unwrap_or(&info.tensor);
        file.given.insert(node.into(), Tensor::from_strings(&[], vec![path.as_bytes().into()])?);
    }
    Ok(())
}

/// Adds nodes that restore tables, and notes these and `declared` as the initialisers. A variable
/// that is not in the checkpoint, and that they set to a constant, gets that value.
pub fn schedule(
    file: &mut GraphFile,
    declared: Vec<String>,
    restored: &mut Restored,
) -> Result<()> {
    for (table, contents) in std::mem::take(&mut restored.tables) {
        // No name of TensorFlow's has a space.
        let name = format!("restore {table} {}", file.initializers.len());
        let is_old = |node: &NodeDef| {
            node.name == table && node.op.starts_with("Mutable") && !node.op.ends_with("V2")
        };
        let op =
            if file.nodes.iter().any(is_old) { "LookupTableImport" } else { "LookupTableImportV2" };
        let mut inputs = vec![table];
        for (role, tensor) in ["keys", "values"].into_iter().zip(contents) {
            let constant = format!("{name} {role}");
            file.nodes.push(NodeDef::new(&constant, "Const", []));
            file.given.insert(constant.clone(), tensor?);
            inputs.push(constant);
        }
        file.nodes.push(NodeDef::new(&name, op, inputs));
        file.initializers.push(name);
    }
    if !declared.is_empty() {
        for (node, variable, value) in constant_assignments(file, &declared).unwrap_or_default() {
            if let std::collections::hash_map::Entry::Vacant(unset) =
                restored.variables.entry(variable)
            {
                unset.insert(Ok(value.clone()));
                file.given.insert(node, value);
            }
        }
    }
    file.initializers.extend(declared);
    Ok(())
}

fn is_assignment(node: &NodeDef) -> bool {
    matches!(node.op.as_str(), "Assign" | "AssignVariableOp")
}

/// The nodes under `roots` that give a variable a constant, each with the variable and the value.
fn constant_assignments(
    file: &GraphFile,
    roots: &[String],
) -> Result<Vec<(String, String, Tensor)>> {
    let graph = file.main_graph()?;
    let assignment = |node: usize| {
        let mut sources = graph.operands(node).map(|edge| Some(&graph.nodes[edge.ok()?.node()?]));
        let (variable, source) = (sources.next()??, sources.next()??);
        let constant =
            || attribute::require::<Elements>(source, "value", &file.bytes).ok()?.tensor().ok();
        let value = file.given.get(&source.name).cloned().or_else(constant)?;
        Some((graph.nodes[node].name.clone(), variable.name.clone(), value))
    };
    let reached = graph.order(&nodes_named(&graph, roots)?, |_| false)?;
    Ok(reached
        .into_iter()
        .filter(|&node| is_assignment(&graph.nodes[node]))
        .filter_map(assignment)
        .collect())
}

fn nodes_named(graph: &Graph, names: &[String]) -> Result<Vec<usize>> {
    names.iter().map(|name| Ok(graph.output(name)?.node)).collect()
}

/// Imports what fills the tables, as a function with no inputs or outputs. If there are `outputs`,
/// it leaves out the undeclared initialisers of tables that they do not need.
pub fn import_initializer(
    file: &GraphFile,
    variables: &Variables,
    outputs: &[String],
) -> Result<Imported> {
    let graph = file.main_graph()?;
    let mut effects = members(&graph, nodes_named(&graph, &file.initializers)?)?;
    effects.retain(|&node| !is_assignment(&graph.nodes[node]));
    let reached = |roots: &[usize]| graph.order(roots, |_| false).map(FxHashSet::from_iter);
    let (mut filled, needed) = (reached(&effects)?, reached(&nodes_named(&graph, outputs)?)?);
    let is_outside = |node: &usize| {
        let node = &graph.nodes[*node];
        let is_input = super::node::is_placeholder(node) || node.op.starts_with("Restore");
        is_input && !file.given.contains_key(&node.name)
    };
    for (index, node) in graph.nodes.iter().enumerate() {
        if (node.op.starts_with("InitializeTable") || node.op.starts_with("LookupTableImport"))
            && let Some(table) =
                graph.operands(index).next().transpose()?.and_then(|edge| edge.node())
            && (outputs.is_empty() || needed.contains(&table))
            && !reached(&[index])?.iter().any(is_outside)
            && filled.insert(table)
        {
            effects.push(index);
        }
    }
    let imported = import_effects(file, &graph, variables, effects);
    file.release();
    imported
}

/// `nodes`, with each group in turn replaced by what is in it.
fn members(graph: &Graph, mut nodes: Vec<usize>) -> Result<Vec<usize>> {
    let (mut members, mut seen) = (Vec::new(), FxHashSet::default());
    nodes.reverse();
    while let Some(node) = nodes.pop() {
        match graph.nodes[node].op.as_str() {
            _ if !seen.insert(node) => {}
            "NoOp" => nodes.extend(graph.controls(node).collect::<Result<Vec<_>>>()?.iter().rev()),
            _ => members.push(node),
        }
    }
    Ok(members)
}

//! What the page of `tenfold view` knows of a model. The page itself is in `viewer/`, where
//! `src/facts.d.ts` describes this JSON.

mod graph;
mod labels;
mod shapes;

use serde_json::{Value, json};
use tenfold::internal::{self, StepTime};
use tenfold::{Signature, TensorSpec};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{Module, error};
use tenfold_tf::cluster::Placement;
use tenfold_tf::formats::{Imported, Port, Selection};
use tenfold_tf::saved_model;

use self::graph::{Origins, Stage};
use self::shapes::Shapes;
use crate::failure::Result;
use crate::model_flags::ModelFlags;

macro_rules! assets {
    ($($path:literal),*) => { concat!($(include_str!(concat!("../../viewer/", $path)), "\n"),*) };
}

/// One HTML file that needs nothing else.
pub fn page(facts: &Value) -> String {
    // In JSON, only a string can hold a `<`. Without one, no name can end its element.
    let facts = facts.to_string().replace('<', "\\u003c");
    let (style, body) = (assets!("src/page.css"), assets!("src/page.html"));
    let (licence, library) = (assets!("vendor/dagre.LICENSE"), assets!("vendor/dagre.min.js"));
    let script = assets!(
        "src/elements.js",
        "src/graph.js",
        "src/scopes.js",
        "src/layout.js",
        "src/drawing.js",
        "src/camera.js",
        "src/details.js",
        "src/timeline.js",
        "src/main.js"
    );
    format!(
        "{body}<style>\n{style}</style>\n\
         <script id=\"facts\" type=\"application/json\">{facts}</script>\n\
         <script>\n/* dagre and graphlib\n\n{licence}*/\n{library}</script>\n\
         <script>\n\"use strict\";\n{script}</script>\n"
    )
}

/// The stages of `signature` that can be had, and why the others cannot. `shapes` are its inputs'.
pub fn describe(
    flags: &ModelFlags,
    signature: &Signature,
    shapes: &[Option<Vec<usize>>],
    steps: &[StepTime],
) -> Result<Value> {
    let (mut origins, mut stages, mut notes) = (Origins::default(), Vec::new(), Vec::new());
    let names = |specs: &[TensorSpec]| Vec::from_iter(specs.iter().map(|it| it.name().into()));
    let ports = [names(signature.inputs()), names(signature.outputs())];
    let mut add = |title: &str, stage: Stage| {
        stages.push(json!({ "title": title, "nodes": stage.nodes(&mut origins) }));
    };

    let saved = saved(flags, signature.name(), &ports);
    let known = signature.inputs().iter().zip(shapes);
    let known =
        Vec::from_iter(known.filter_map(|(spec, dims)| Some((spec.name(), dims.as_ref()?))));
    let report = signature.inspect(known.iter().map(|(name, dims)| (*name, &dims[..])));
    let is_input_wrong = |error: &tenfold::Error| error.kind() == tenfold::ErrorKind::Input;
    if let Some(error) = report.as_ref().err().filter(|it| saved.is_err() || is_input_wrong(it)) {
        return Err(error.clone().into());
    }
    let runs = report.as_ref().is_ok_and(|report| report.unsupported.is_empty());
    let infer = |module: &Module, function| match runs && internal::has_tensorflow_ops(module) {
        true => Shapes::infer(module, function, shapes),
        false => Shapes::default(),
    };
    let prepared = internal::prepared(signature);
    let inferred = prepared.as_ref().map(|&(module, function)| infer(module, function));
    let inferred = inferred.unwrap_or_default();
    match &saved {
        Ok((module, function, own)) => {
            // With feeds, the loaded model has other inputs.
            let mut shapes =
                if own[0] == ports[0] { infer(module, *function) } else { Shapes::default() };
            shapes.learn(&inferred);
            add("As saved", Stage { shapes, ..Stage::new(module, *function, own) });
        }
        Err(error) => notes.push(format!("The graph cannot be shown as it was saved: {error}")),
    }
    let mut facts = json!({ "signature": signature.name() });
    match &report {
        Err(error) => notes.push(format!("The graph cannot be optimised: {error}")),
        Ok(report) => {
            let (module, function) = prepared?;
            let is_tensorflow = internal::has_tensorflow_ops(module);
            if is_tensorflow {
                let placement = runs.then(|| Placement::new(module));
                let (shapes, left_out) = (inferred, &report.left_out);
                add(
                    "Optimised",
                    Stage { module, function, ports: &ports, placement, left_out, shapes },
                );
            }
            let sizes: Option<Vec<Vec<usize>>> = shapes.iter().cloned().collect();
            let is_whole = runs && report.left_out.is_empty();
            match sizes.filter(|_| is_whole).map(|sizes| internal::specialized(signature, &sizes)) {
                Some(Ok((module, main))) => {
                    let title = if is_tensorflow { "StableHLO" } else { "Optimised" };
                    add(title, Stage::new(&module, main, &ports));
                }
                Some(Err(error)) => notes.push(format!("There is no StableHLO to show: {error}")),
                None => {}
            }
            facts["parameters"] = json!(report.parameters);
            facts["flops"] = json!(report.flops);
            facts["unsupported"] = report.unsupported.iter().map(|op| op.name.as_str()).collect();
        }
    }
    let step = |step: &StepTime| {
        let origins = Vec::from_iter(step.sources.iter().filter_map(|it| origins.number(it)));
        let ms = step.time.as_secs_f64() * 1e3;
        json!({ "kernel": *step.kernel, "ms": ms, "flops": step.flops, "origins": origins })
    };
    facts["steps"] = steps.iter().map(step).collect();
    facts["shapes"] = known.iter().map(|(name, dims)| format!("{name} {dims:?}")).collect();
    notes.extend(signature.warnings());
    (facts["stages"], facts["notes"]) = (json!(stages), json!(notes));
    Ok(facts)
}

/// The names of a function's inputs and of its outputs.
type Ports = [Vec<String>; 2];

/// The signature `name` as it is in the file. `loaded` are its ports after loading.
fn saved(
    flags: &ModelFlags,
    name: &str,
    loaded: &Ports,
) -> tenfold_ir::Result<(Module, Function, Ports)> {
    let missing = || error!("the file has no function for the signature '{name}'");
    if let Some(stored) = internal::open_stored(&flags.model, flags.tags.as_deref())? {
        let selection = Selection { signature: Some(name), feeds: &[], fetches: &flags.fetch };
        let mut stored = stored.with_library(internal::read_library(&flags.op_library)?);
        let (_, imported) = stored.import(&selection)?.pop().ok_or_else(missing)?;
        let Imported { module, function, inputs, outputs, .. } = imported;
        let names = |ports: Vec<Port>| ports.into_iter().map(|port| port.name).collect();
        return Ok((module, function, [names(inputs), names(outputs)]));
    }
    let module = internal::read_mlir(&flags.model)?;
    if tenfold_lite::is_model(&module) {
        let entry = tenfold_lite::Entry::all(&module)?.into_iter().find(|it| it.name == name);
        let whole = tenfold_lite::Entry::whole(&module, entry.ok_or_else(missing)?.function)?;
        let names = |ports: Vec<(String, _)>| ports.into_iter().map(|port| port.0).collect();
        return Ok((module, whole.function, [names(whole.inputs), names(whole.outputs)]));
    }
    let is_it = |&function: &Function| saved_model::signature_name(&module, function) == name;
    let function = func::all(&module).find(is_it).ok_or_else(missing)?;
    let outputs = if flags.fetch.is_empty() { loaded[1].clone() } else { Vec::new() };
    Ok((module, function, [loaded[0].clone(), outputs]))
}

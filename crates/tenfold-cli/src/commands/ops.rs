//! `tenfold ops`: lists the TensorFlow ops that run, or shows one.

use std::io::{self, Write};

use serde_json::{Value, json};
use tenfold_ir::{AttributeDef, Fallback, OpDef, PortDef};
use tenfold_tf::ops::catalog::{
    ExcludedFamily, Execution, SupportedOp, excluded_families, supported_ops,
};

use crate::failure::{Failure, Result};

const LINE_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Ops {
    /// Show this op's signature, or why it is not supported
    name: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Ops {
    pub fn run(self) -> Result<()> {
        let (mut ops, mut out) = (supported_ops(), io::stdout().lock());
        ops.retain(|op| !op.name.starts_with('_'));
        match (self.name.as_deref().map(|name| find(&ops, name)).transpose()?, self.json) {
            (Some(op), true) => writeln!(out, "{:#}", to_json(op))?,
            (Some(op), false) => describe(&mut out, op)?,
            (None, true) => {
                let family = |family: ExcludedFamily| json!({ "family": family.name, "reason": family.reason, "patterns": Vec::from_iter(family.patterns()) });
                let excluded = Value::from_iter(excluded_families().map(family));
                writeln!(
                    out,
                    "{:#}",
                    json!({ "ops": Value::from_iter(ops.iter().map(to_json)), "excluded": excluded })
                )?;
            }
            (None, false) => list(&mut out, &ops)?,
        }
        Ok(())
    }
}

fn find<'a>(ops: &'a [SupportedOp], name: &str) -> Result<&'a SupportedOp> {
    let name = name.strip_prefix("tf.").unwrap_or(name);
    let exact = ops.iter().find(|op| op.name == name);
    exact.or_else(|| ops.iter().find(|op| op.name.eq_ignore_ascii_case(name))).ok_or_else(|| {
        if let Some(reason) = tenfold_tf::ops::refusal(&format!("tf.{name}")) {
            return Failure::new(format!("the op {name} is not supported: {reason}"));
        }
        let part = name.to_lowercase();
        let similar: Vec<&str> = ops
            .iter()
            .map(|op| op.name)
            .filter(|op| op.to_lowercase().contains(&part))
            .take(12)
            .collect();
        Failure::new(match ExcludedFamily::of(name) {
            Some(family) => format!(
                "the op {name} is not supported; it is one of the {} ops: {}",
                family.name, family.reason
            ),
            None if similar.is_empty() => format!("the op {name} is not supported"),
            None => format!("there is no op {name}, but there are {}", similar.join(", ")),
        })
    })
}

fn list(out: &mut impl Write, ops: &[SupportedOp]) -> io::Result<()> {
    const KINDS: [Execution; 3] = [Execution::Compiled, Execution::Host, Execution::Rewritten];
    for family in ops.chunk_by(|a, b| a.family == b.family) {
        writeln!(out, "{}", family[0].family)?;
        for kind in KINDS {
            let mut lines: Vec<String> = Vec::new();
            for SupportedOp { name, .. } in family.iter().filter(|op| op.execution == kind) {
                match lines.last_mut() {
                    Some(line) if line.len() + name.len() < LINE_WIDTH => {
                        *line += &format!(" {name}")
                    }
                    Some(_) => lines.push(format!("  {:10}{name}", "")),
                    None => lines.push(format!("  {:10}{name}", kind.name())),
                }
            }
            lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        }
    }
    let count = |kind: Execution| {
        format!("{} {}", ops.iter().filter(|op| op.execution == kind).count(), kind.name())
    };
    writeln!(out, "\n{} ops: {}", ops.len(), KINDS.map(count).join(", "))?;
    writeln!(
        out,
        "left out: {}",
        Vec::from_iter(excluded_families().map(|family| family.name)).join("; ")
    )
}

fn default_of(attribute: &AttributeDef) -> Option<String> {
    let Fallback::Default(default) = attribute.fallback else { return None };
    let text = default()?.to_string();
    // MLIR writes a number with its type.
    Some(text.rsplit_once(" : ").map_or(&*text, |(number, _)| number).into())
}

fn describe(out: &mut impl Write, op: &SupportedOp) -> io::Result<()> {
    writeln!(out, "{} ({}, {})", op.name, op.family, op.execution.name())?;
    let Some(def) = op.definition else { return Ok(()) };
    writeln!(out, "{}\n", def.doc)?;
    let dots = |port: &PortDef| if port.variadic { "..." } else { "" };
    for port in def.operands {
        writeln!(out, "  input      {}{}: {}", port.name, dots(port), accepted(def, port))?;
    }
    for attribute in def.attributes {
        let default = default_of(attribute).map(|default| format!(" = {default}"));
        writeln!(out, "  attribute  {}{}", attribute.name, default.unwrap_or_default())?;
    }
    def.results
        .iter()
        .try_for_each(|port| writeln!(out, "  output     {}{}", port.name, dots(port)))
}

/// What an operand takes, in words. One that shares its type with an earlier one names that.
fn accepted(def: &OpDef, port: &PortDef) -> String {
    use tenfold_ir::Constraint::{T, U};
    let shared = port.constraints.iter().find(|constraint| [T, U].contains(constraint));
    let first = shared
        .and_then(|shared| def.operands.iter().find(|other| other.constraints.contains(shared)));
    match (first.filter(|first| first.name != port.name), port.constraints.last()) {
        (Some(first), _) => format!("a tensor of the type of {}", first.name),
        (None, constraint) => {
            constraint.map_or("a value", |constraint| constraint.describe()).into()
        }
    }
}

fn to_json(op: &SupportedOp) -> Value {
    let mut entry = json!({ "name": op.name, "family": op.family, "runs": op.execution.name() });
    if let Some(def) = op.definition {
        let input = |port: &PortDef| json!({ "name": port.name, "list": port.variadic, "takes": accepted(def, port) });
        let attribute = |attribute: &AttributeDef| json!({ "name": attribute.name, "default": default_of(attribute) });
        entry["summary"] = def.doc.into();
        entry["inputs"] = def.operands.iter().map(input).collect();
        entry["attributes"] = def.attributes.iter().map(attribute).collect();
        entry["outputs"] = def
            .results
            .iter()
            .map(|port| json!({ "name": port.name, "list": port.variadic }))
            .collect();
    }
    entry
}

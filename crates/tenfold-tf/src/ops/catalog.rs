//! The list of supported ops, and of the families that are left out on purpose.

use tenfold_ir::OpDef;

use super::{FAMILIES, FAMILY_NAMES};
use crate::rules::DialectRules;

/// How an op comes to run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Execution {
    Compiled,
    Host,
    /// Loading a model turns it into other ops, or into values that the runtime keeps.
    Rewritten,
}

impl Execution {
    pub fn name(self) -> &'static str {
        match self {
            Execution::Compiled => "compiled",
            Execution::Host => "host",
            Execution::Rewritten => "rewritten",
        }
    }
}

pub struct SupportedOp {
    /// Without `tf.`.
    pub name: &'static str,
    pub family: String,
    pub execution: Execution,
    /// `None` for a node that the importer reads without making a `tf` op of it.
    pub definition: Option<&'static OpDef>,
}

/// The nodes that only the importer knows.
const IMPORTED: &str = "ControlTrigger Enter Exit LoopCond Merge NextIteration PlaceholderV2 RefEnter \
    RefExit RefIdentity RefMerge RefNextIteration RefSwitch Switch Variable";

/// Every op, by family and then by name.
pub fn supported_ops() -> Vec<SupportedOp> {
    let declared = |family: &str, def: &'static OpDef| SupportedOp {
        name: &def.name["tf.".len()..],
        family: family.replace('_', " "),
        execution: match def.rules::<DialectRules>() {
            Some(rules) if rules.host.is_some() => Execution::Host,
            Some(rules) if rules.lowers => Execution::Compiled,
            _ => Execution::Rewritten,
        },
        definition: Some(def),
    };
    let families = FAMILY_NAMES.iter().zip(FAMILIES);
    let mut ops: Vec<SupportedOp> =
        families.flat_map(|(family, ops)| ops.iter().map(|def| declared(family, def()))).collect();
    let upgraded = crate::formats::upgrade::SUCCESSORS.iter().map(|&(name, _)| name);
    for name in IMPORTED.split(' ').chain(upgraded) {
        if ops.iter().all(|op| op.name != name) {
            ops.push(SupportedOp {
                name,
                family: "graph".into(),
                execution: Execution::Rewritten,
                definition: None,
            });
        }
    }
    ops.sort_by(|a, b| (&a.family, a.name).cmp(&(&b.family, b.name)));
    ops
}

/// Ops that Tenfold does not run, unless they are in [`supported_ops`].
#[derive(Clone, Copy)]
pub struct ExcludedFamily {
    pub name: &'static str,
    pub reason: &'static str,
    patterns: &'static str,
}

impl ExcludedFamily {
    /// The names of its ops, with `*` at either end for any text.
    pub fn patterns(self) -> impl Iterator<Item = &'static str> {
        self.patterns.split(' ')
    }

    /// The first family with a pattern for `op`, whose name may have `tf.` before it.
    pub fn of(op: &str) -> Option<ExcludedFamily> {
        let op = op.strip_prefix("tf.").unwrap_or(op);
        let fits = |pattern: &str| match (
            pattern.starts_with('*'),
            pattern.trim_matches('*'),
            pattern.ends_with('*'),
        ) {
            (true, part, true) => op.contains(part),
            (true, end, false) => op.ends_with(end),
            (false, start, true) => op.starts_with(start),
            (false, whole, false) => op == whole,
        };
        // Another dialect's op has a dot in its name.
        excluded_families().find(|family| !op.contains('.') && family.patterns().any(fits))
    }
}

pub fn excluded_families() -> impl Iterator<Item = ExcludedFamily> {
    include_str!("excluded.txt").lines().filter_map(|line| {
        let [name, reason, patterns] = line.split('|').collect::<Vec<_>>()[..] else { return None };
        Some(ExcludedFamily { name, reason, patterns })
    })
}

/// Keeps the table of ops in `docs/ops.md` current. `TENFOLD_REFRESH=1` rewrites it.
#[test]
fn the_docs_list_every_op() {
    const START: &str = "<!-- ops -->\n";
    const END: &str = "<!-- end -->\n";
    let mut table = String::from("| family | ops |\n|---|---|\n");
    for ops in supported_ops().chunk_by(|a, b| a.family == b.family) {
        let names: Vec<&str> = ops.iter().map(|op| op.name).collect();
        table += &format!("| {} | {} |\n", ops[0].family, names.join(", "));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/ops.md");
    let text = std::fs::read_to_string(path).unwrap();
    let (before, rest) = text.split_once(START).unwrap();
    let (listed, after) = rest.split_once(END).unwrap();
    if std::env::var_os("TENFOLD_REFRESH").is_some() {
        std::fs::write(path, [before, START, &table, END, after].concat()).unwrap();
    } else {
        assert_eq!(listed, table, "run `TENFOLD_REFRESH=1 cargo test -p tenfold-tf`");
    }
}

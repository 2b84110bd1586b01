//! The ways to call a model, and cutting one at named tensors.

use rustc_hash::FxHashSet;
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, List, Module, Name, Op, OpKind, Result, Source, Value, ensure, error,
};
use tenfold_tf::formats::suggest;

use super::{body_of, slice};
use crate::file::TENSORS;
use crate::{Port, Signature, ops};

/// Named values of one function, of which the outputs are computed from the inputs.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub function: Function,
    pub inputs: Vec<(String, Value)>,
    pub outputs: Vec<(String, Value)>,
    /// Whether the inputs may have any sizes, and not only those that their types allow.
    pub is_resizable: bool,
}

impl Entry {
    /// The model's signatures. One that has none is called as `main`, by its tensors' names.
    pub fn all(module: &Module) -> Result<Vec<Entry>> {
        let signatures = Signature::all(module)?;
        if signatures.is_empty() {
            let main = func::find(module, "main").or_else(|| func::all(module).next());
            let main = main.ok_or_else(|| error!("the model has no function to run"))?;
            return Ok(vec![Entry::whole(module, main)?]);
        }
        signatures.iter().map(|signature| Entry::of(module, signature)).collect()
    }

    fn of(module: &Module, signature: &Signature) -> Result<Entry> {
        let Signature { key, function, .. } = signature;
        let missing = || error!("the signature '{key}' is for @{function}, which is not there");
        let whole = Entry::whole(module, func::find(module, function).ok_or_else(missing)?)?;
        let named = |ports: &[Port], all: &[(String, Value)]| -> Result<Vec<(String, Value)>> {
            let mut ports = ports.to_vec();
            ports.sort_by_key(|port| port.position);
            let port = |Port { name, position }: &Port| match all.get(*position) {
                Some(&(_, value)) => Ok((name.to_string(), value)),
                None => {
                    Err(error!("the signature '{key}' names '{name}', which @{function} lacks"))
                }
            };
            ports.iter().map(port).collect()
        };
        let mut inputs = named(&signature.inputs, &whole.inputs)?;
        let listed: FxHashSet<Value> = inputs.iter().map(|input| input.1).collect();
        inputs.extend(whole.inputs.iter().filter(|input| !listed.contains(&input.1)).cloned());
        let outputs = named(&signature.outputs, &whole.outputs)?;
        Ok(Entry { name: key.to_string(), inputs, outputs, ..whole })
    }

    /// A function with its own arguments and results, under their tensors' names.
    pub fn whole(module: &Module, function: Function) -> Result<Entry> {
        let body = body_of(module, function)?;
        let named = |stem: &str, values: &[Value]| {
            let mut taken = FxHashSet::default();
            let port = |(index, &value): (usize, &Value)| {
                let own = tensor_name(module, value).filter(|name| taken.insert(name.clone()));
                (own.map_or_else(|| format!("{stem}{index}"), Into::into), value)
            };
            values.iter().enumerate().map(port).collect()
        };
        Ok(Entry {
            name: function.name(module).into(),
            function,
            inputs: named("arg", module.arguments(body)),
            outputs: named("result", module.returned(body)),
            is_resizable: false,
        })
    }

    /// Makes the tensors `feeds` inputs, and the tensors `fetches` the outputs if there are any.
    /// With feeds, the inputs that are then not needed are dropped.
    pub fn cut(mut self, module: &Module, feeds: &[String], fetches: &[String]) -> Result<Entry> {
        if feeds.is_empty() && fetches.is_empty() {
            return Ok(self);
        }
        let body = body_of(module, self.function)?;
        let results = module.ops(body).flat_map(|op| module.results(op));
        let tensors = module.arguments(body).iter().chain(results);
        let tensors =
            tensors.filter_map(|&value| Some((tensor_name(module, value)?.into(), value)));
        let known: Vec<(String, Value)> =
            self.outputs.iter().chain(&self.inputs).cloned().chain(tensors).collect();
        let find = |name: &String| {
            known.iter().find(|(known, _)| known == name).cloned().ok_or_else(|| {
                let names = known.iter().map(|(name, _)| name.as_str());
                suggest(error!("there is no tensor named '{name}'"), name, names)
            })
        };
        if !fetches.is_empty() {
            self.outputs = fetches.iter().map(find).collect::<Result<_>>()?;
        }
        if !feeds.is_empty() {
            let fed: Vec<(String, Value)> = feeds.iter().map(find).collect::<Result<_>>()?;
            for (name, value) in &fed {
                let is_state =
                    module.defining_op(*value).is_some_and(|op| module.is::<ops::State>(op));
                ensure!(!is_state, "the tensor '{name}' is a variable, so it cannot be fed");
            }
            let former = std::mem::replace(&mut self.inputs, fed);
            let ops = self.needed_ops(module)?;
            let mut used: FxHashSet<Value> = self.outputs.iter().map(|output| output.1).collect();
            used.extend(ops.iter().flat_map(|&op| module.operands(op)));
            self.inputs.iter().for_each(|input| _ = used.remove(&input.1));
            self.inputs.extend(former.into_iter().filter(|input| used.contains(&input.1)));
        }
        Ok(self)
    }

    /// Lets the inputs have any sizes, as LiteRT does, unless the model depends on those in its
    /// file: state, StableHLO ops and lists do.
    pub fn resizable(self, module: &Module) -> Entry {
        let is_rigid = |op: Op| {
            let holds_list =
                |&value: &Value| tenfold_ir::Constraint::Variant.accepts(module.ty(value));
            module.is::<ops::State>(op)
                || module.is::<ops::VarHandle>(op)
                || module.name(op).starts_with("tfl.stablehlo_")
                || module.results(op).iter().any(holds_list)
        };
        Entry { is_resizable: !module.walk(module.root()).into_iter().any(is_rigid), ..self }
    }

    pub(super) fn needed_ops(&self, module: &Module) -> Result<Vec<Op>> {
        let body = body_of(module, self.function)?;
        let given: FxHashSet<Value> = self.inputs.iter().map(|input| input.1).collect();
        let is_cut = given.iter().any(|&value| module.defining_op(value).is_some());
        let acts = |op| match module.kind(op) {
            OpKind::Effectful if is_cut => module.is::<ops::CallOnce>(op),
            kind => kind == OpKind::Effectful && !module.is::<ops::State>(op),
        };
        Ok(slice(module, body, (&given, self.outputs.iter().map(|output| output.1)), acts))
    }
}

/// What the file says about a tensor, beyond its type.
pub(super) fn record(module: &Module, value: Value) -> Option<Attributes> {
    let (op, place) = match module.source(value) {
        Source::Result(op, place) => (op, place),
        Source::Argument(block, place) => (module.block_owner(block)?, place),
        _ => return None,
    };
    module.attributes(op).value::<List<Attributes>>(TENSORS)?.get(place).cloned()
}

/// The place of a value among the tensors of its subgraph, if it was read from a file.
pub fn tensor_index(module: &Module, value: Value) -> Option<usize> {
    record(module, value)?.value("index")
}

fn tensor_name(module: &Module, value: Value) -> Option<Name> {
    record(module, value)?.value::<Name>("name").filter(|name| !name.is_empty())
}

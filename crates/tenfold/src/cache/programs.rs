//! A model's list of signatures, and the prepared program of each. With both in the cache, the
//! model's graph is not read, nor its weights checked again.

use std::sync::{Arc, Mutex, PoisonError};

use tenfold_ir::{Module, Name, Result, error, func};
use tenfold_tf::cluster::{CallStacks, Frame};
use tenfold_tf::runtime::Runtime;
use tenfold_tf::state::{Bindings, Variable};

use super::codec::{Codec, Decoder, Encoder, by_way_of, cases, decode, encode, record};
use super::{Key, ModelCache, key_of};
use crate::formats::{self, Entry, Program};
use crate::{Format, Options, Report, TensorSpec};

/// What a signature declares.
struct Declaration {
    name: String,
    inputs: Vec<TensorSpec>,
    outputs: Vec<TensorSpec>,
}

/// Gives each signature's program, from the cache or else from the model.
struct Loader {
    cache: ModelCache,
    options: Options,
    key: Key,
    /// The signatures as the model's reader gives them, once it has run. Each is used once.
    originals: Mutex<Option<Vec<Option<Entry>>>>,
}

pub(super) fn read(cache: &ModelCache, options: &Options) -> Result<(Format, Vec<Entry>)> {
    let Some(choices) = options.identity() else {
        return formats::read(cache.contents.source(), options);
    };
    let key = key_of(("signatures", cache.key, cache.contents.name(), choices));
    let known = cache.folder.get_bytes(key).and_then(|bytes| decode(&cache.contents, &bytes));
    let ((format, declarations), originals): ((Format, Vec<Declaration>), _) = match known {
        Some(known) => (known, None),
        None => {
            let (format, entries) = formats::read(cache.contents.source(), options)?;
            // Its variables are in files beside it, of which the key knows nothing.
            if format == Format::MetaGraph {
                return Ok((format, entries));
            }
            let declared = (format, entries.iter().map(declaration).collect());
            let bytes = encode(&cache.contents, |to| to.put(&declared));
            bytes.inspect(|bytes| cache.folder.put_bytes(key, bytes));
            (declared, Some(entries.into_iter().map(Some).collect()))
        }
    };
    let (cache, options, originals) = (cache.clone(), options.clone(), Mutex::new(originals));
    let loader = Arc::new(Loader { cache, options, key, originals });
    let entry = |(index, Declaration { name, inputs, outputs })| {
        let loader = loader.clone();
        Entry { name, inputs, outputs, load: Box::new(move || loader.program(index)) }
    };
    Ok((format, declarations.into_iter().enumerate().map(entry).collect()))
}

fn declaration(Entry { name, inputs, outputs, .. }: &Entry) -> Declaration {
    Declaration { name: name.clone(), inputs: inputs.clone(), outputs: outputs.clone() }
}

impl Loader {
    fn program(&self, index: usize) -> Result<Program> {
        let (ModelCache { folder, contents, .. }, key) = (&self.cache, key_of((self.key, index)));
        if let Some(program) = folder.get_bytes(key).and_then(|bytes| decode(contents, &bytes)) {
            return Ok(program);
        }
        let program = (self.original(index)?.load)()?;
        encode(contents, |to| to.put(&program)).inspect(|bytes| folder.put_bytes(key, bytes));
        Ok(program)
    }

    fn original(&self, index: usize) -> Result<Entry> {
        let mut originals = self.originals.lock().unwrap_or_else(PoisonError::into_inner);
        if originals.is_none() {
            let (_, entries) = formats::read(self.cache.contents.source(), &self.options)?;
            *originals = Some(entries.into_iter().map(Some).collect());
        }
        let entry = originals.as_mut().and_then(|entries| entries.get_mut(index)?.take());
        entry.ok_or_else(|| error!("the model has changed since it was loaded"))
    }
}

cases! { Format:
    0 SavedModel, 1 GraphDef, 2 MetaGraph, 3 Mlir, 4 Bytecode, 5 JaxExport, 6 TfLite,
}

record!(Declaration { name, inputs, outputs });
record!(TensorSpec { name, alias, ty, default, is_resizable, quantized });
record!(Variable { name, ty, value });
record!(Bindings { reads, writes, updated_in_place });
record!(Frame { function, op, location });
record!(CallStacks { frames, places });

by_way_of! {
    // Only what a census has.
    Report as (std::collections::BTreeMap<String, usize>, (u64, u64)):
        |it| (it.ops.clone(), (it.parameters, it.parameter_bytes)),
        |(ops, (parameters, parameter_bytes))| {
            Some(Report { ops, parameters, parameter_bytes, ..Report::default() })
        };
}

/// A program that has something to complain of is read afresh each time. So is one with tables,
/// whose initialiser it shares with other signatures.
impl Codec for Program {
    fn put(&self, to: &mut Encoder) {
        if !self.warnings.is_empty() || !self.unsupported.is_empty() || self.initializer.is_some() {
            to.has_failed = true;
            return;
        }
        to.put(&self.module);
        to.put(&(Name::from(self.function.name(&self.module)), self.is_stablehlo));
        to.put(&self.census);
        to.put(&self.call_stacks);
        to.put(&self.variables);
        to.put(&self.bindings);
    }

    fn get(from: &mut Decoder) -> Option<Program> {
        let (module, (name, is_stablehlo)): (Module, (Name, bool)) = from.get()?;
        Some(Program {
            function: func::find(&module, &name)?,
            runtime: (!is_stablehlo).then(|| Runtime::new(&module)),
            module,
            census: from.get()?,
            call_stacks: from.get()?,
            variables: from.get()?,
            bindings: from.get()?,
            warnings: Vec::new(),
            unsupported: Vec::new(),
            initializer: None,
            is_stablehlo,
        })
    }
}

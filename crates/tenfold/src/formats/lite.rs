//! TensorFlow Lite models, and modules of their ops. They run as the `tf` ops that they raise to.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use tenfold_ir::{Module, Name, Result, Value};
use tenfold_lite::raise;
use tenfold_tensor::Buffer;
use tenfold_tf::formats::{Folder, Imported};
use tenfold_tf::state::{Variable, written_variables};

use super::{Entry, Program};
use crate::{Options, TensorSpec, report};

pub(super) fn read(name: Name, bytes: Buffer, options: &Options) -> Result<Vec<Entry>> {
    let mut module = tenfold_lite::read(name.clone(), &bytes)?;
    // A model that was given as bytes has a name that is no file's.
    let path = Path::new(&name);
    if let Some(folder) = path.parent().filter(|_| path.is_file()) {
        let folder = Folder::Disk(folder.into());
        tenfold_lite::load_external_data(&mut module, |file| {
            folder.read(file, "a model's weights")
        })?;
    }
    entries(module, options)
}

struct Model {
    module: Module,
    entries: Vec<tenfold_lite::Entry>,
    written: OnceLock<Vec<Variable>>,
}

impl Model {
    /// The variables that any signature writes, which each must know of before it freezes any.
    fn written(&self) -> &[Variable] {
        self.written.get_or_init(|| {
            let others = self.entries.iter().filter(|_| self.entries.len() > 1);
            let raised = others.flat_map(|entry| raise(&self.module, entry));
            raised.flat_map(|raised| written_variables(&raised.module)).collect()
        })
    }

    fn load(&self, entry: &tenfold_lite::Entry) -> Result<Program> {
        let Imported { module, function, warnings, .. } = raise(&self.module, entry)?;
        let mut program = Program::tensorflow(module, function, warnings, self.written())?;
        program.census = report::census(&self.module, entry.function);
        Ok(program)
    }
}

/// The signatures of a verified module of `tfl` ops.
pub(crate) fn entries(module: Module, options: &Options) -> Result<Vec<Entry>> {
    let entries = tenfold_lite::Entry::all(&module)?;
    let model = Arc::new(Model { module, entries, written: OnceLock::new() });
    let entry = |whole: &tenfold_lite::Entry| {
        let (name, module) = (whole.name.clone(), &model.module);
        let entry = match whole.clone().cut(module, &options.feeds, &options.fetches) {
            Ok(entry) => entry.resizable(module),
            Err(error) if model.entries.len() == 1 => return Err(error),
            Err(error) => {
                return Ok(Entry {
                    name,
                    inputs: vec![],
                    outputs: vec![],
                    load: Box::new(|| Err(error)),
                });
            }
        };
        let spec = |(name, value): &(String, Value)| TensorSpec {
            is_resizable: entry.is_resizable,
            quantized: module.ty(*value).quantized().cloned(),
            ..TensorSpec::new(name, tenfold_lite::raised_type(module.ty(*value)))
        };
        let (inputs, outputs) =
            (entry.inputs.iter().map(spec).collect(), entry.outputs.iter().map(spec).collect());
        let model = model.clone();
        Ok(Entry { name, inputs, outputs, load: Box::new(move || model.load(&entry)) })
    };
    model.entries.iter().map(entry).collect()
}

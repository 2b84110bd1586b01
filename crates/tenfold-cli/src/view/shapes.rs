//! The types that TensorFlow's ops have for given inputs. A file leaves most of them open.

use std::collections::HashMap;

use tenfold_ir::func::Function;
use tenfold_ir::passes::inline_calls;
use tenfold_ir::{Module, Op, OpKind, Result, Type};

/// By place and op; or with no op's name, for what was folded there. `None` stands for several ops
/// that differ, as when a function is called twice.
#[derive(Default)]
pub struct Shapes(HashMap<(String, String), Option<Vec<Type>>>);

impl Shapes {
    /// `module` must hold only ops that Tenfold knows. `inputs` are the first arguments' sizes.
    pub fn infer(module: &Module, function: Function, inputs: &[Option<Vec<usize>>]) -> Shapes {
        let mut all = HashMap::new();
        let Ok(module) = bound(module.clone(), function, inputs) else { return Shapes(all) };
        for op in module.walk(module.root()) {
            let name = if module.kind(op) == OpKind::Constant { "" } else { module.name(op) };
            let types = Some(module.types(module.results(op)));
            let key = (module.location(op).to_string(), name.into());
            all.entry(key)
                .and_modify(|known| _ = known.take_if(|it| types.as_ref() != Some(it)))
                .or_insert(types);
        }
        Shapes(all)
    }

    /// Adds what is known of the ops that are still there after optimising, which sees through
    /// variables and lists.
    pub fn learn(&mut self, optimised: &Shapes) {
        for (key, types) in optimised.0.iter().filter(|((_, name), _)| !name.is_empty()) {
            if let (Some(Some(own)), Some(types)) = (self.0.get_mut(key), types) {
                refine(own, types);
            }
        }
    }

    /// The types of the results of `op`, which is in the module that these were inferred from.
    pub fn of(&self, module: &Module, op: Op) -> Vec<Type> {
        let mut types: Vec<Type> = module.types(module.results(op));
        let find = |name: &str| self.0.get(&(module.location(op).to_string(), name.into()));
        if let Some(Some(inferred)) = find(module.name(op)).or_else(|| find("")) {
            refine(&mut types, inferred);
        }
        types
    }
}

fn refine(types: &mut [Type], known: &[Type]) {
    // A loop may have gained or lost values.
    if types.len() == known.len() {
        for (ty, known) in types.iter_mut().zip(known) {
            *ty = ty.merge(known).unwrap_or_else(|| ty.clone());
        }
    }
}

fn bound(mut module: Module, function: Function, inputs: &[Option<Vec<usize>>]) -> Result<Module> {
    tenfold_tf::executor::lower(&mut module)?;
    inline_calls(&mut module)?;
    let arguments = function.body(&module).map(|body| module.arguments(body).to_vec());
    for (argument, dims) in arguments.into_iter().flatten().zip(inputs) {
        if let Some(dims) = dims {
            module.set_type(argument, module.ty(argument).with_shape(dims[..].into()));
        }
    }
    tenfold_tf::passes::infer_shapes(&mut module)?;
    Ok(module)
}

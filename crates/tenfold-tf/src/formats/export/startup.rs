//! What a written model does when it is loaded: it learns where its assets are, and fills its tables.
//!
//! Importing gives each asset's path as a constant. In a SavedModel that becomes a variable, which
//! the initialiser sets from the placeholder that a loader feeds.

use tenfold_ir::{
    Attributes, DType, Declared, Elements, Module, Name, Op, Position, Result, Type, TypeKind,
    Value, error,
};
use tenfold_tensor::Buffer;

use crate::formats::{Imported, Port};
use crate::ops::{AssignVariableOp, Const, ReadVariableOp, VarHandleOp};

/// A file of a SavedModel.
pub struct AssetFile {
    /// Its name in the folder `assets`.
    pub name: String,
    /// Where it was when the model was imported.
    pub path: Name,
    pub contents: Buffer,
}

/// The parts of a model that all of its signatures share.
#[derive(Default)]
pub struct Startup {
    /// What fills the tables, as a function with no inputs or outputs.
    pub initializer: Option<Imported>,
    pub assets: Vec<AssetFile>,
}

fn path_type() -> Type {
    Type::ranked(&[], DType::String)
}

fn handle_attributes(asset: &AssetFile) -> Attributes {
    Attributes::new().with("shared_name", Name::from(format!("asset/{}", asset.name)))
}

/// Puts a handle to the variable with the path of `asset` in front of `next`.
fn handle(module: &mut Module, asset: &AssetFile, next: Op) -> Value {
    let ty = Type::ranked(&[], Type::new(TypeKind::Resource(vec![path_type()])));
    let (name, attributes) = (VarHandleOp::def().into(), handle_attributes(asset));
    let op = module.create_op(name, &[], &[ty], attributes, &[], Default::default());
    module.insert(op, Position::Before(next));
    module.results(op)[0]
}

/// Makes the ops that hold an asset's path get it from the asset's variable.
pub(super) fn read_paths(module: &mut Module, assets: &[AssetFile]) {
    for op in module.walk(module.root()) {
        let is_constant = module.is::<Const>(op);
        let held =
            module.attributes(op).value::<Elements>(if is_constant { "value" } else { "_value" });
        let Some(held) = held.filter(|held| *held.ty() == path_type()) else { continue };
        let is_it = |asset: &&AssetFile| {
            held.stored().as_strings().is_ok_and(|path| path[0] == asset.path.as_bytes())
        };
        let Some(asset) = assets.iter().find(is_it) else { continue };
        if is_constant {
            let handle = handle(module, asset, op);
            module.set_name(op, ReadVariableOp::def().into());
            module.set_operands(op, &[handle]);
            *module.attributes_mut(op) = Attributes::new();
        } else if module.is::<VarHandleOp>(op) {
            *module.attributes_mut(op) = handle_attributes(asset);
        }
    }
}

/// Makes `initializer` take the path of each asset, and store it first of all.
pub(super) fn store_paths(initializer: &mut Imported, assets: &[AssetFile]) -> Result<()> {
    let Imported { module, function, inputs, .. } = initializer;
    let first = function.body(module).and_then(|body| Some((body, module.ops(body).next()?)));
    let (body, first) = first.ok_or_else(|| error!("the initialiser has no body"))?;
    for asset in assets {
        let operands = [handle(module, asset, first), module.add_argument(body, path_type())];
        let name = AssignVariableOp::def().into();
        let op = module.create_op(name, &operands, &[], Attributes::new(), &[], Default::default());
        module.insert(op, Position::Before(first));
        inputs.push(Port { name: format!("asset/{}", asset.name), ty: path_type(), default: None });
    }
    function.update_type(module);
    Ok(())
}

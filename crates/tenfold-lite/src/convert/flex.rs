//! Leaves ops to TensorFlow's own kernels, which an app must then link.

use tenfold_ir::{
    Attribute, AttributeValue, List, Module, Name, NewOp, Op, Position, Result, error,
};
use tenfold_tf::formats::write_node;

use crate::{flexbuffer, ops};

/// Makes `op` a Flex op. Its options are its name and its `NodeDef`.
pub(super) fn wrap(module: &mut Module, op: Op) -> Result<()> {
    let (name, node) = write_node(module, op)?;
    let parts = List::from([Attribute::string(&name), Attribute::string(node)]).into_attribute();
    let options = flexbuffer::write(&parts.ok_or_else(|| error!("has no options"))?)?;
    let custom = NewOp::new::<ops::Custom>(module.operands(op))
        .attribute("custom_code", Name::from(format!("Flex{name}")))
        .attribute("custom_option", Attribute::string(options));
    let custom = NewOp { declared: module.types(module.results(op)), ..custom };
    let location = module.location(op).clone();
    let results = module.edit(|b| {
        b.move_to(Position::Before(op));
        b.set_location(location);
        b.build(custom)
    })?;
    module.replace_op(op, &results);
    Ok(())
}

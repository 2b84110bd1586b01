//! A custom call's parts, as the code for its target sees them.

use tenfold_ir::{AttributeValue, Attributes, Builder, Module, Name, NewOp, OpView, Operand};
use tenfold_ir::{Result, Type, TypeKind, Types, Value, Values, ensure, error};

use super::{Handler, SHAPE_OPERANDS, handler};
use crate::ops;

/// Builds the ops of the function with this name, for these arguments.
pub type Inline<'a> = &'a mut dyn FnMut(&str, &[Value]) -> Result<Values>;

pub struct Call {
    pub target: Name,
    pub operands: Vec<Operand>,
    pub attributes: Attributes,
    /// Older exporters give several results as one tuple, which this has taken apart.
    pub results: Types,
    pub returns_tuple: bool,
}

impl Call {
    pub fn new(module: &Module, op: &NewOp) -> Result<Call> {
        Call::of(&module.view_of(op.def, &op.operands, &op.attributes, &[], &op.declared))
    }

    pub fn of(op: &OpView) -> Result<Call> {
        let (mut operands, mut results) = (op.operands.to_vec(), op.declared.into());
        bind_shapes(op.attributes, &mut operands, &mut results)?;
        let tuple = match &results[..] {
            [only] if !operands.iter().any(|operand| operand.ty == *only) => match only.kind() {
                TypeKind::Tuple(types) => Some(types[..].into()),
                _ => None,
            },
            _ => None,
        };
        Ok(Call {
            target: op.attributes.require("call_target_name")?,
            operands,
            attributes: op.attributes.clone(),
            returns_tuple: tuple.is_some(),
            results: tuple.unwrap_or(results),
        })
    }

    /// Builds the call's results from ordinary ops, if its target has such a form.
    pub fn lower(&self, b: &Builder, inline: Inline) -> Result<Option<Values>> {
        let results = match handler(&self.target).ok_or_else(|| self.unknown())? {
            Handler::Identity => {
                Ok(self.operands.iter().take(self.results.len()).map(|x| x.value).collect())
            }
            Handler::Lower(lower) => lower(self, b, inline),
            Handler::Assertion => return super::assertion::lower(self, b).map(Some),
            Handler::Compute(_) | Handler::Check(_) => return Ok(None),
        };
        let results = b.check().and(results).map_err(|error| self.blame(error))?;
        let found: Vec<Type> = b.module().types(&results);
        let fits = found.len() == self.results.len()
            && found
                .iter()
                .zip(&self.results)
                .all(|(found, declared)| found.is_compatible(declared));
        ensure!(fits, "@{} gives {found:?}, but declares {:?}", self.target, self.results);
        match self.returns_tuple {
            true => b.build(NewOp::new::<ops::Tuple>(&results)).map(Some),
            false => Ok(Some(results)),
        }
    }

    pub fn unknown(&self) -> tenfold_ir::Error {
        error!("the custom call @{} has a target that Tenfold cannot run", self.target)
            .help("if the model was made for a GPU or TPU, export it for the platform 'cpu'")
    }

    pub fn blame(&self, error: tenfold_ir::Error) -> tenfold_ir::Error {
        error.about(format_args!("the custom call @{}:", self.target))
    }

    /// The operands, of which there must be `N`.
    pub fn exactly<const N: usize>(&self) -> Result<&[Operand; N]> {
        let given = self.operands.len();
        self.operands[..].try_into().map_err(|_| error!("needs {N} operands, but got {given}"))
    }

    /// An option of the target, wherever exporters of different ages put it.
    pub fn option<T: AttributeValue>(&self, name: &str) -> Result<T> {
        let places = ["backend_config", "mhlo.backend_config", "mhlo.attributes"];
        let mut options =
            places.iter().filter_map(|place| self.attributes.value::<Attributes>(place));
        options.find(|options| options.get(name).is_some()).unwrap_or_default().require(name)
    }
}

/// Gives `op`'s results the shapes in its constant shape operands, and drops those.
pub fn bind_shape_operands(module: &Module, op: &mut NewOp) -> Result<()> {
    let mut operands: Vec<Operand> =
        op.operands.iter().map(|&value| module.operand(value)).collect();
    let Some(dropped) = bind_shapes(&op.attributes, &mut operands, &mut op.declared)? else {
        return Ok(());
    };
    op.operands = operands.iter().map(|operand| operand.value).collect();
    op.attributes.remove(SHAPE_OPERANDS);
    if let Some(tenfold_ir::List(layouts)) = op.attributes.value("operand_layouts") {
        op.attributes.set(
            "operand_layouts",
            tenfold_ir::List::<tenfold_ir::Attribute>(without(layouts, &dropped)),
        );
    }
    Ok(())
}

/// Gives the positions of the operands that it drops.
fn bind_shapes(
    attributes: &Attributes,
    operands: &mut Vec<Operand>,
    results: &mut Types,
) -> Result<Option<Vec<usize>>> {
    let Some(indices) = attributes.value::<Vec<usize>>(SHAPE_OPERANDS) else { return Ok(None) };
    let shapes: Option<Vec<Vec<i64>>> =
        indices.iter().map(|&index| operands.get(index)?.ints()).collect();
    let Some(shapes) = shapes else { return Ok(None) };
    let mut shapes = shapes.into_iter();
    for result in results.iter_mut() {
        *result = with_shapes(result, &mut shapes)?;
    }
    *operands = without(std::mem::take(operands), &indices);
    Ok(Some(indices))
}

fn with_shapes(ty: &Type, shapes: &mut impl Iterator<Item = Vec<i64>>) -> Result<Type> {
    if let TypeKind::Tuple(types) = ty.kind() {
        let types = types.iter().map(|ty| with_shapes(ty, shapes)).collect::<Result<_>>()?;
        return Ok(Type::new(TypeKind::Tuple(types)));
    }
    let sizes =
        shapes.next().ok_or_else(|| error!("a custom call needs a shape for each result"))?;
    if !ty.is_tensor() {
        return Ok(ty.clone());
    }
    let shape = sizes.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<_>>();
    let bound = shape.and_then(|shape| ty.merge(&ty.with_shape(shape)));
    bound.ok_or_else(|| error!("a custom call gives a {ty} the shape {sizes:?}"))
}

fn without<T>(items: Vec<T>, dropped: &[usize]) -> Vec<T> {
    let kept = items.into_iter().enumerate().filter(|(index, _)| !dropped.contains(index));
    kept.map(|(_, item)| item).collect()
}

//! Ties the operands, attributes and results of an op to the arguments and results of its
//! composition.

use tenfold_ir::func::Function;
use tenfold_ir::{
    Attribute, Attributes, List, Module, Name, NewOp, Op, OpName, Result, Type, TypeKind, Value,
    Values, bail, ensure, error,
};

use super::expand::{Expander, is_inherited};
use super::kinds::{Kind, keys};
use super::ops;
use super::verify::NAME;
use crate::state::port_attributes;

/// The value of an attribute that an op, or a call, leaves out.
pub(super) const DEFAULT: &str = "tfr.default";

impl Expander<'_> {
    /// Builds the composition of `op`, and gives results of the types that `op` has.
    pub fn use_of(
        &mut self,
        source: &Module,
        op: Op,
        definition: Function,
        operands: &[Value],
    ) -> Result<Values> {
        let (name, results) = (source.name(op), source.results(op));
        let mut attributes = source.attributes(op).clone();
        if let OpName::Unknown { properties: Some(properties), .. } = source.op_name(op) {
            let properties = properties.to::<Attributes>().unwrap_or_default();
            properties.iter().for_each(|(name, value)| attributes.set(name.clone(), value.clone()));
        }
        // TensorFlow's MLIR leaves this one out, because the result tells it.
        if let (None, Some(&first)) = (attributes.get("out_type"), results.first()) {
            attributes.set("out_type", source.ty(first).element().clone());
        }
        let outputs =
            self.compose(&name[3..], definition, operands, &attributes, Some(results.len()))?;
        let (outputs, expected) = (outputs.concat(), results.len());
        let found = outputs.len();
        ensure!(found == expected, "{name} has {expected} results, but its composition {found}");
        let each = outputs.into_iter().zip(results).map(|(output, &result)| {
            self.cast(output, source.ty(result)).map_err(|error| error.about(name))
        });
        each.collect()
    }

    /// Builds the composition of the op `name`, and gives the `!tfr.tensor`s of each output.
    /// `count` is how many there are in all, if that is known.
    pub fn compose(
        &mut self,
        name: &str,
        definition: Function,
        operands: &[Value],
        attributes: &Attributes,
        count: Option<usize>,
    ) -> Result<Vec<Vec<Value>>> {
        let about = |error: tenfold_ir::Error| error.about(format_args!("tf.{name}"));
        let arguments = self.bind(definition, operands, attributes).map_err(about)?;
        let results = self.inline(definition, &arguments, attributes)?;
        let is_list = |value| Kind::of(&self.b.ty(value)) == Kind::List;
        let singles = results.iter().filter(|&&result| !is_list(result)).count();
        let output = |result: Value| match (self.items(result), count) {
            _ if !is_list(result) => Ok(vec![result]),
            (Some(items), _) => Ok(items.into_vec()),
            (None, Some(count)) if singles + 1 == results.len() => (0..count
                .saturating_sub(singles))
                .map(|index| self.element(result, index))
                .collect(),
            _ => Err(about(error!("gives a list whose length is not known"))),
        };
        results.iter().copied().map(output).collect()
    }

    fn element(&self, list: Value, index: usize) -> Result<Value> {
        let index = self.number(index.into(), &Type::new(TypeKind::Index))?;
        self.insert(NewOp::new::<ops::GetElement>(&[list, index]), &Kind::Tensor.plain())
    }

    fn bind(
        &self,
        definition: Function,
        operands: &[Value],
        attributes: &Attributes,
    ) -> Result<Values> {
        let library = &*self.library.module;
        let types = definition.argument_types(library);
        let ports = port_attributes(library, definition, "arg_attrs");
        let names: Vec<Option<Name>> = ports.iter().map(|port| port.value(NAME)).collect();
        self.expect_known(definition, &names, attributes)?;

        let tensors = &types[..types.iter().take_while(|ty| Kind::of(ty).holds_tensors()).count()];
        let (mut arguments, mut rest) = (Values::new(), operands);
        for (ty, count) in tensors.iter().zip(deal(tensors, operands.len(), attributes)?) {
            let group = rest.split_off(..count).unwrap_or_default();
            let group: Values = group.iter().map(|&it| self.wrapped(it)).collect::<Result<_>>()?;
            arguments.push(if Kind::of(ty) == Kind::List { self.list(&group)? } else { group[0] });
        }
        for ((ty, port), name) in types.iter().zip(&ports).zip(names).skip(tensors.len()) {
            let name = name.unwrap_or_default();
            let value = attributes.get(&name).or(port.get(DEFAULT)).cloned();
            let value = value.or_else(|| self.implied(tensors, &arguments, &name));
            let value = value.ok_or_else(|| error!("needs the attribute '{name}'"))?;
            let about = |error: tenfold_ir::Error| error.about(format_args!("in '{name}'"));
            arguments.push(self.constant(&value, ty).map_err(about)?);
        }
        Ok(arguments)
    }

    /// An attribute that a composition ignores could change what the op means.
    fn expect_known(
        &self,
        definition: Function,
        names: &[Option<Name>],
        attributes: &Attributes,
    ) -> Result<()> {
        let library = &*self.library.module;
        let declared = self.library.signature(definition.name(library)).unwrap_or(definition);
        for (name, value) in attributes.iter() {
            let repeats_types = name == "N"
                || value.to::<Type>().is_some()
                || value.to::<List<Type>>().is_some_and(|types| !types.is_empty());
            let is_listed = [definition, declared]
                .iter()
                .any(|it| library.attributes(it.0).get(name).is_some());
            let is_internal = is_inherited(name) || name.starts_with('_');
            ensure!(
                is_internal || repeats_types || is_listed || names.contains(&Some(name.clone())),
                "has the attribute '{name}', which @{} does not take",
                definition.name(library)
            );
        }
        Ok(())
    }

    /// The element type or the length that an argument's type calls `name`.
    pub fn implied(&self, types: &[Type], arguments: &[Value], name: &str) -> Option<Attribute> {
        types.iter().zip(arguments).find_map(|(ty, &argument)| {
            let items = self.items(argument).unwrap_or_else(|| Values::from(&[argument][..]));
            let element = |&item: &Value| Some(self.b.ty(self.tensor(item)?).element().clone());
            match (Kind::of(ty), &keys(ty)[..]) {
                (Kind::List, &[length, _]) if length == name => {
                    Some(Attribute::Int(items.len() as i64, tenfold_ir::DType::I64.into()))
                }
                (Kind::List, &[types]) if types == name => {
                    let each = items.iter().map(|item| element(item).map(Attribute::Type));
                    each.collect::<Option<_>>().map(Attribute::Array)
                }
                (_, &[.., key]) if key == name => element(items.first()?).map(Attribute::Type),
                _ => None,
            }
        })
    }

    /// What a call gives `function`: numbers of its types, and defaults for the rest.
    pub fn arguments(&self, function: Function, given: &[Value]) -> Result<Values> {
        let library = &*self.library.module;
        let (name, types) = (function.name(library), function.argument_types(library));
        let count = types.len();
        ensure!(given.len() <= count, "@{name} takes {count} arguments, but got {}", given.len());
        let ports = port_attributes(library, function, "arg_attrs");
        let argument = |(index, ty): (usize, &Type)| {
            let Some(&value) = given.get(index) else {
                let default = ports[index].get(DEFAULT);
                let default = default.ok_or_else(|| error!("@{name} needs argument #{index}"))?;
                return self.constant(default, ty);
            };
            let (found, expected) = (self.b.ty(value), Kind::of(ty));
            if (expected.holds_tensors() || Kind::of(&found).holds_tensors())
                && Kind::of(&found) != expected
            {
                bail!("@{name} needs argument #{index} to be {ty}, but got {found}");
            }
            match self.attribute(value).filter(|_| expected == Kind::Number && found != *ty) {
                Some(number) => self.constant(&number, ty),
                None => Ok(value),
            }
        };
        types.iter().enumerate().map(argument).collect()
    }
}

/// How many of `total` tensors each of `types` takes. A list has the length that its attributes
/// state, and one list can take the rest.
pub(super) fn deal(types: &[Type], total: usize, attributes: &Attributes) -> Result<Vec<usize>> {
    let lists = types.iter().filter(|ty| Kind::of(ty) == Kind::List).count();
    let stated = |ty: &Type| match (Kind::of(ty), &keys(ty)[..]) {
        (Kind::Tensor, _) => Some(1),
        _ if lists == 1 => None,
        (_, &[length, _]) => attributes.value::<usize>(length).map(|it| it.min(total + 1)),
        (_, &[types]) => attributes.value::<List<Type>>(types).map(|types| types.len()),
        _ => None,
    };
    let stated: Vec<Option<usize>> = types.iter().map(stated).collect();
    let open = stated.iter().filter(|count| count.is_none()).count();
    ensure!(open <= 1, "has {open} lists whose lengths no attribute gives");
    let rest = total.saturating_sub(stated.iter().flatten().sum());
    let counts: Vec<usize> = stated.iter().map(|count| count.unwrap_or(rest)).collect();
    ensure!(
        counts.iter().sum::<usize>() == total,
        "has {total} tensors, which do not fit {types:?}"
    );
    Ok(counts)
}

//! Turns a call of an op that exists into that op.
//!
//! The declaration `@tf__name_` says which attribute each argument is. For one of TensorFlow's ops
//! it may be left out: its attributes then follow its tensors in TensorFlow's order, without those
//! that the tensors imply.
//!
//! Before:  %y = tfr.call @tf__cast(%x, %f32)
//!
//! After:   %y = "tf.Cast"(%x) {DstT = f32}

use tenfold_ir::{
    Attribute, Attributes, List, Module, Name, NewOp, Op, OpName, Result, Type, TypeKind, Value,
    Values, bail, ensure, error,
};

use super::bind::{DEFAULT, deal};
use super::expand::{Expander, Steps, is_inherited};
use super::fold::elements;
use super::kinds::{Kind, fixed_element, keys};
use super::library::op_name;
use super::verify::NAME;
use crate::formats::signatures::{self, Typing};
use crate::formats::{find_op, tensor_element};
use crate::state::port_attributes;
use crate::term::Terms;

/// Far more than any op has.
const MOST_RESULTS: usize = 1 << 16;

/// The signature of an op, as a declaration gives it.
#[derive(Default)]
struct Signature {
    tensors: Vec<Type>,
    /// Each with its `tfr.name`, and perhaps a `tfr.default` and a `tfr.type`.
    attributes: Vec<Attributes>,
    results: Vec<Type>,
}

impl Expander<'_> {
    /// The results of the `tfr.call` `op`, if its operands are known.
    pub fn raise(
        &self,
        source: &Module,
        op: Op,
        callee: &str,
        operands: &[Value],
    ) -> Result<Option<Values>> {
        let Some((name, signature)) =
            op_name(callee).and_then(|name| Some((name.clone(), self.signature(callee, &name)?)))
        else {
            ensure!(self.steps != Steps::ALL, "@{callee} is neither a composition nor an op");
            return Ok(None);
        };
        let about = |error: tenfold_ir::Error| error.about(format_args!("@{callee}"));
        let count =
            operands.iter().take_while(|&&it| Kind::of(&self.b.ty(it)).holds_tensors()).count();
        let (tensors, given) = operands.split_at(count);
        let given: Option<Vec<Attribute>> = given.iter().map(|&it| self.attribute(it)).collect();
        let inputs = self.inputs(&signature, tensors).map_err(about)?;
        let (Some(inputs), Some(given)) = (inputs, given) else { return Ok(None) };

        let mut attributes = stated(&signature, given).map_err(about)?;
        for (name, value) in source.attributes(op).iter().filter(|(name, _)| *name != "callee") {
            attributes.set(name.clone(), value.clone());
        }
        let mut known = attributes.clone();
        for key in signature.tensors.iter().flat_map(keys) {
            known.set(
                key,
                known.get(key).cloned().or_else(|| self.implied(&signature.tensors, tensors, key)),
            );
        }
        let results = self.build(&name, &signature, &inputs, attributes, &known)?;

        let declared: Vec<Type> = source.types(source.results(op));
        let keyed =
            if signature.results.len() == declared.len() { &signature.results } else { &declared };
        let mut rest = &results[..];
        let counts = deal(keyed, results.len(), &known).map_err(about)?;
        let each = counts.into_iter().zip(&declared).map(|(count, ty)| {
            let group = rest.split_off(..count).unwrap_or_default();
            let group: Values = group.iter().map(|&it| self.wrapped(it)).collect::<Result<_>>()?;
            match (Kind::of(ty), &group[..]) {
                (Kind::List, _) => self.list(&group),
                (_, &[only]) => Ok(only),
                _ => Err(about(error!("gives {count} tensors where the call has one"))),
            }
        });
        each.collect::<Result<_>>().map(Some)
    }

    fn signature(&self, callee: &str, op: &str) -> Option<Signature> {
        let library = &*self.library.module;
        let Some(declared) = self.library.signature(callee) else { return of_tensorflow(op) };
        let mut tensors = declared.argument_types(library);
        tensors.retain(|ty| Kind::of(ty).holds_tensors());
        let attributes = port_attributes(library, declared, "arg_attrs").split_off(tensors.len());
        Some(Signature { tensors, attributes, results: declared.result_types(library) })
    }

    /// The operands. One whose type is fixed is cast to it, and a list of one type to its first's.
    fn inputs(&self, signature: &Signature, given: &[Value]) -> Result<Option<Values>> {
        let (expected, found) = (signature.tensors.len(), given.len());
        ensure!(expected == found, "takes {expected} tensors and lists, but got {found}");
        let mut inputs = Values::new();
        for (&value, ty) in given.iter().zip(&signature.tensors) {
            let found = self.b.ty(value);
            ensure!(Kind::of(&found) == Kind::of(ty), "needs {ty}, but got {found}");
            let items = if Kind::of(ty) == Kind::List {
                self.items(value)
            } else {
                Some([value][..].into())
            };
            let group = items.and_then(|items| items.iter().map(|&it| self.tensor(it)).collect());
            let Some(group): Option<Values> = group else { return Ok(None) };
            let element_of = |&tensor: &Value| self.b.ty(tensor).element().clone();
            let first = group.first().map(element_of).filter(|_| keys(ty).len() == 2);
            let wanted = keys(ty).last().and_then(|key| fixed_element(key)).or(first);
            for tensor in group {
                inputs.push(
                    match wanted.clone().filter(|it| !it.is_compatible(&element_of(&tensor))) {
                        Some(element) => self.b.term(tensor).cast(element).finish()?,
                        None => tensor,
                    },
                );
            }
        }
        Ok(Some(inputs))
    }

    /// `known` also has the attributes that the inputs imply.
    fn build(
        &self,
        name: &str,
        signature: &Signature,
        inputs: &[Value],
        attributes: Attributes,
        known: &Attributes,
    ) -> Result<Values> {
        let b = self.b;
        if let Some(def) = find_op(name) {
            let mut kept = Attributes::new();
            for (key, value) in known.iter() {
                if is_inherited(key) || def.attribute(key).is_some() {
                    kept.set(key.clone(), value.clone());
                }
            }
            return b
                .build(NewOp { attributes: self.with_inherited(kept), ..NewOp::of(def, inputs) });
        }
        let mut types = Vec::new();
        for ty in &signature.results {
            let found = result_elements(ty, known);
            let found =
                found.ok_or_else(|| error!("tf.{name} has a result {ty} of unknown type"))?;
            types.extend(found.into_iter().map(Type::unranked));
        }
        let (name, attributes) =
            (OpName::unknown(format!("tf.{name}")), self.with_inherited(attributes));
        let mut module = b.module_mut();
        let op = module.create_op(name, inputs, &types, attributes, &[], b.location());
        module.insert(op, b.position());
        Ok(module.results(op).into())
    }
}

/// The attributes that a call gives, and the defaults of the others.
fn stated(signature: &Signature, given: Vec<Attribute>) -> Result<Attributes> {
    if given.len() > signature.attributes.len() {
        let names = signature.attributes.iter().filter_map(|port| port.value::<Name>(NAME));
        bail!("takes the attributes {:?}, but got {}", Vec::from_iter(names), given.len());
    }
    let (mut attributes, mut given) = (Attributes::new(), given.into_iter());
    for port in &signature.attributes {
        let mut value = given.next().or_else(|| port.get(DEFAULT).cloned());
        if port.value::<Name>("tfr.type").is_some_and(|ty| ty == "tensor") {
            value = value.map(|value| elements(&value).map(Attribute::Elements)).transpose()?;
        }
        attributes.set(port.require::<Name>(NAME)?, value);
    }
    Ok(attributes)
}

fn result_elements(ty: &Type, known: &Attributes) -> Option<Vec<Type>> {
    let element = |key| known.value::<Type>(key).or_else(|| fixed_element(key));
    match (Kind::of(ty), &keys(ty)[..]) {
        (Kind::Tensor, &[key]) => Some(vec![element(key)?]),
        (Kind::List, &[types]) => known.value::<List<Type>>(types).map(|list| list.0),
        (Kind::List, &[length, key]) => {
            Some(vec![element(key)?; known.value(length).filter(|&count| count <= MOST_RESULTS)?])
        }
        _ => None,
    }
}

/// The declaration that one of TensorFlow's ops would have.
fn of_tensorflow(op: &str) -> Option<Signature> {
    let signature = signatures::find(op)?;
    let key = |name: &str| {
        let fixed = name.parse().ok().and_then(|number| tensor_element(number).ok()?.dtype());
        let fixed = fixed.filter(|dtype| dtype.is_integer() || dtype.is_float());
        fixed.map_or(name.into(), |dtype| format!("{}_", dtype.name()))
    };
    let ty = |typing| {
        let text = match typing {
            Typing::One(element) => format!("!tfr.tensor<{}>", key(element)),
            Typing::List(types) => format!("!tfr.tensor_list<{types}>"),
            Typing::Repeated { count, element } => {
                format!("!tfr.tensor_list<[{count}, {}]>", key(element))
            }
        };
        Type::new(TypeKind::Opaque(text.into()))
    };
    let tensors: Vec<Type> = signature.inputs().map(ty).collect();
    let stated =
        signature.attributes().filter(|name| !tensors.iter().any(|ty| keys(ty).contains(name)));
    let port = |name| {
        Attributes::new().with(NAME, Name::new(name)).with(DEFAULT, signature.default_type(name))
    };
    let attributes = stated.map(port).collect();
    Some(Signature {
        tensors,
        attributes,
        results: signature.outputs().map(|(_, it)| ty(it)).collect(),
    })
}

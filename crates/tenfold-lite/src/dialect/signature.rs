//! The names under which a model's functions, inputs and outputs are called.

use tenfold_ir::{Attribute, AttributeValue, Attributes, List, Module, Name, Result};

const SIGNATURES: &str = "tfl.signatures";

/// A named way to call a function. A module lists them in its attribute `tfl.signatures`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Signature {
    pub key: Name,
    pub function: Name,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// The name of the argument or result at `position`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    pub name: Name,
    pub position: usize,
}

impl Port {
    /// Ports with these names, in the function's own order.
    pub fn in_order(names: impl IntoIterator<Item = impl Into<Name>>) -> Vec<Port> {
        let ports = names.into_iter().enumerate();
        ports.map(|(position, name)| Port { name: name.into(), position }).collect()
    }
}

impl Signature {
    /// The signatures that `module` lists.
    pub fn all(module: &Module) -> Result<Vec<Signature>> {
        let listed: Option<List<Attributes>> =
            module.attributes(module.root()).require(SIGNATURES)?;
        listed.unwrap_or_default().iter().map(Signature::decode).collect()
    }

    /// Puts this at the end of the module's list.
    pub fn add_to(&self, module: &mut Module) {
        let ports = |ports: &[Port]| {
            let port = |Port { name, position }: &Port| {
                Attributes::new().with("name", name.clone()).with("position", *position)
            };
            List(ports.iter().map(port).collect())
        };
        let entry = Attributes::new()
            .with("key", self.key.clone())
            .with("function", self.function.clone())
            .with("inputs", ports(&self.inputs))
            .with("outputs", ports(&self.outputs));
        let attributes = module.attributes_mut(module.root());
        let mut listed: List<Attribute> = attributes.value(SIGNATURES).unwrap_or_default();
        listed.0.extend(entry.into_attribute());
        attributes.set(SIGNATURES, listed);
    }

    /// Empties the module's list.
    pub fn remove_all(module: &mut Module) {
        module.attributes_mut(module.root()).remove(SIGNATURES);
    }

    fn decode(entry: &Attributes) -> Result<Signature> {
        let port = |port: &Attributes| {
            Ok(Port { name: port.require("name")?, position: port.require("position")? })
        };
        let ports = |key| -> Result<Vec<Port>> {
            entry.require::<List<Attributes>>(key)?.iter().map(port).collect()
        };
        Ok(Signature {
            key: entry.require("key")?,
            function: entry.require("function")?,
            inputs: ports("inputs")?,
            outputs: ports("outputs")?,
        })
    }
}

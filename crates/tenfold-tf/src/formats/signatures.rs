//! The signatures of TensorFlow's ops, as far as a GraphDef needs them: which attributes repeat
//! the types and numbers of an op's inputs and outputs.
//!
//! `tools/graphs/signatures.py` writes the table. A line is `ops|inputs|outputs|attributes`. A
//! typing is `T`, `N*T` for a list of one type or `*T` for a list of many, and a number stands for
//! a fixed element type. `T=3` gives a type attribute's default.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tenfold_ir::{Attribute, Attributes, List, Result, Tensor, Type, bail, ensure};

use super::tensor;

/// Far more than any graph has.
const MOST_OUTPUTS: usize = 1 << 16;

/// The attributes that give the size of each group of an op's operands and results.
pub const OPERAND_SEGMENTS: &str = "operandSegmentSizes";
pub const RESULT_SEGMENTS: &str = "resultSegmentSizes";

#[derive(Clone, Copy)]
pub struct Signature {
    inputs: &'static str,
    outputs: &'static str,
    attributes: &'static str,
}

/// The types of one input or output.
#[derive(Clone, Copy)]
pub enum Typing {
    One(&'static str),
    Repeated { count: &'static str, element: &'static str },
    List(&'static str),
}

impl Typing {
    fn parse(text: &'static str) -> Typing {
        match text.split_once('*') {
            None => Typing::One(text),
            Some(("", list)) => Typing::List(list),
            Some((count, element)) => Typing::Repeated { count, element },
        }
    }
}

pub fn find(op: &str) -> Option<Signature> {
    static TABLE: LazyLock<BTreeMap<&str, Signature>> = LazyLock::new(|| {
        let mut table = BTreeMap::new();
        for line in include_str!("signatures.txt").lines() {
            if let [ops, inputs, outputs, attributes] = line.split('|').collect::<Vec<_>>()[..] {
                table.extend(
                    ops.split(' ').map(|op| (op, Signature { inputs, outputs, attributes })),
                );
            }
        }
        table
    });
    TABLE.get(op).copied()
}

impl Signature {
    pub fn inputs(self) -> impl Iterator<Item = Typing> + Clone {
        self.inputs.split_ascii_whitespace().map(Typing::parse)
    }

    /// Each with its name.
    pub fn outputs(self) -> impl Iterator<Item = (&'static str, Typing)> + Clone {
        let outputs = self.outputs.split_ascii_whitespace().filter_map(|text| text.split_once(':'));
        outputs.map(|(name, typing)| (name, Typing::parse(typing)))
    }

    pub fn attributes(self) -> impl Iterator<Item = &'static str> {
        self.attributes
            .split_ascii_whitespace()
            .map(|text| text.split_once('=').map_or(text, |(name, _)| name))
    }

    pub fn default_type(self, attribute: &str) -> Option<Type> {
        let mut defaults =
            self.attributes.split_ascii_whitespace().filter_map(|text| text.split_once('='));
        tensor::element_type(defaults.find(|&(name, _)| name == attribute)?.1.parse().ok()?).ok()
    }

    /// Whether `attribute` gives the number or the types of some inputs or outputs.
    pub fn is_typing(self, attribute: &str) -> bool {
        self.inputs().chain(self.outputs().map(|(_, typing)| typing)).any(|typing| match typing {
            Typing::One(name) | Typing::List(name) => name == attribute,
            Typing::Repeated { count, element } => count == attribute || element == attribute,
        })
    }

    /// The element types that `typing` stands for in a node with these attributes.
    pub fn elements(self, typing: Typing, attributes: &Attributes) -> Result<Vec<Type>> {
        let element = |name: &str| match (name.parse(), self.default_type(name)) {
            (Ok(number), _) => tensor::element_type(number),
            (_, Some(default)) if attributes.get(name).is_none() => Ok(default),
            _ => attributes.require::<Type>(name),
        };
        Ok(match typing {
            Typing::One(name) => vec![element(name)?],
            Typing::List(name) => attributes.require::<List<Type>>(name)?.0,
            Typing::Repeated { count, element: name } => {
                let count: usize = attributes.require(count)?;
                ensure!(count <= MOST_OUTPUTS, "cannot have {count} outputs");
                vec![element(name)?; count]
            }
        })
    }
}

/// How many values each of `typings` has in a node with these attributes. It is `None` if their
/// total tells, because all lists have one length.
pub fn segment_sizes(
    typings: impl Iterator<Item = Typing> + Clone,
    attributes: &Attributes,
) -> Result<Option<Attribute>> {
    let mut lengths = typings.clone().filter_map(|typing| match typing {
        Typing::One(_) => None,
        Typing::Repeated { count: name, .. } | Typing::List(name) => Some(name),
    });
    let first = lengths.next();
    if lengths.all(|name| Some(name) == first) {
        return Ok(None);
    }
    let size = |typing| {
        // A SavedModel leaves out a length of 0 where that is the default.
        let size = match typing {
            Typing::One(_) => 1,
            Typing::Repeated { count, .. } => {
                attributes.require::<Option<usize>>(count)?.unwrap_or(0)
            }
            Typing::List(name) => {
                attributes.require::<Option<List<Attribute>>>(name)?.map_or(0, |list| list.len())
            }
        };
        ensure!(size <= MOST_OUTPUTS, "cannot have a list of {size} inputs or outputs");
        Ok(size as i32)
    };
    let sizes = typings.map(size).collect::<Result<_>>()?;
    Ok(Some(Attribute::DenseArray(Tensor::vector(sizes).into())))
}

/// Deals `elements` out to `typings`, and sets the attributes that say so. Gives how many each
/// takes. Lists have the lengths in the attribute `segments`, or else those that the other
/// attributes state, and the remaining ones share the rest equally.
pub fn deal(
    typings: impl Iterator<Item = Typing> + Clone,
    elements: &[Type],
    segments: &str,
    attributes: &mut Attributes,
) -> Result<Vec<usize>> {
    let is_alone = typings.clone().filter(|typing| !matches!(typing, Typing::One(_))).count() == 1;
    let stated = |typing| match typing {
        Typing::One(_) => Some(1),
        _ if is_alone => None,
        Typing::Repeated { count, .. } => attributes.value::<usize>(count),
        Typing::List(name) => attributes.value::<List<Attribute>>(name).map(|list| list.len()),
    };
    let stated: Vec<Option<usize>> = match attributes.value::<Vec<usize>>(segments) {
        Some(sizes) => sizes.into_iter().map(|size| Some(size.min(MOST_OUTPUTS))).collect(),
        None => typings.clone().map(stated).collect(),
    };
    let (taken, open) = (
        stated.iter().flatten().sum::<usize>(),
        stated.iter().filter(|count| count.is_none()).count(),
    );
    let each = elements.len().saturating_sub(taken) / open.max(1);
    let counts: Vec<usize> = stated.iter().map(|count| count.unwrap_or(each)).collect();
    let mut rest = elements;
    for (typing, &count) in typings.zip(&counts) {
        let Some(group) = rest.split_off(..count) else { break };
        let element = match typing {
            Typing::One(element) => element,
            Typing::List(name) => {
                attributes.set(name, List(group.to_vec()));
                continue;
            }
            Typing::Repeated { count: name, element } => {
                attributes.set(name, count);
                element
            }
        };
        if let (Err(_), Some(first)) = (element.parse::<i32>(), group.first()) {
            attributes.set(element, first.clone());
        }
    }
    if counts.iter().sum::<usize>() != elements.len() {
        bail!("has {} inputs or outputs, which TensorFlow's op does not", elements.len());
    }
    Ok(counts)
}

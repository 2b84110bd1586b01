//! Inside a cluster a string, handle or variant is a number: its place in a table that lasts for one
//! run. So every op that only moves elements works on them, loops and branches included.
//!
//! The empty string is 0, which is what padding and `ZerosLike` give.

use std::collections::HashMap;
use std::sync::Arc;

use tenfold_ir::{
    Attribute, Attributes, DType, Elements, Module, Op, Result, Tensor, Type, TypeKind, ensure,
    error,
};
use tenfold_tensor::limits::check_allocation;

use super::datum::Datum;
use super::list_sums::Batch;
use super::lists::TensorList;

pub(crate) const ID: DType = DType::I32;

/// The ops that take tensors of any type, but compute with the elements.
const ARITHMETIC: &[&str] = &[
    "tf.Add",
    "tf.OnesLike",
    "tf.ScatterNd",
    "tf.TensorScatterAdd",
    "tf.TensorScatterMax",
    "tf.TensorScatterMin",
    "tf.TensorScatterSub",
];

/// The ops that need equal strings to have equal numbers.
const COMPARISONS: &[&str] = &[
    "tf.Equal",
    "tf.If",
    "tf.NotEqual",
    "tf.StatelessIf",
    "tf.StatelessWhile",
    "tf.ToBool",
    "tf.While",
];

pub(crate) fn is_variant(ty: &Type) -> bool {
    matches!(ty.element().kind(), TypeKind::Variant(_))
}

pub(crate) fn is_opaque(ty: &Type) -> bool {
    ty.dtype() == Some(DType::String)
        || matches!(ty.element().kind(), TypeKind::Variant(_) | TypeKind::Resource(_))
}

/// Whether `op` takes or gives opaque values as numbers. An assertion shows its constant strings.
pub(crate) fn works_on_numbers(module: &Module, op: Op) -> bool {
    let mut values = module.operands(op).iter().chain(module.results(op));
    values.any(|&value| is_opaque(module.ty(value)))
        && !module.is::<crate::ops::Const>(op)
        && !module.is::<crate::ops::Assert>(op)
}

/// The type that values of type `ty` have in a cluster.
pub(crate) fn numbered(ty: &Type) -> Type {
    match (is_opaque(ty), ty.is_tensor()) {
        (false, _) => ty.clone(),
        (true, true) => ty.with_element(ID),
        (true, false) => ID.into(),
    }
}

/// The strings that a cluster's constants hold.
pub(crate) struct Constants {
    strings: Vec<Vec<u8>>,
    ids: HashMap<Vec<u8>, i32>,
    is_compared: bool,
}

impl Default for Constants {
    fn default() -> Constants {
        Constants { strings: vec![Vec::new()], ids: [(Vec::new(), 0)].into(), is_compared: false }
    }
}

impl Constants {
    /// The attributes for lowering `op`, which takes or gives opaque values, on their numbers.
    pub fn admit(&mut self, module: &Module, op: Op) -> Result<Attributes> {
        let name = module.name(op);
        let mut values = module.operands(op).iter().chain(module.results(op));
        let converts = name == "tf.Cast" && !values.all(|&value| is_opaque(module.ty(value)));
        ensure!(!converts && !ARITHMETIC.contains(&name), "{name} does not work on strings");
        self.is_compared |= COMPARISONS.contains(&name);
        let attributes = module.attributes(op).iter();
        Ok(attributes.map(|(name, value)| (name.clone(), with_numbers(value))).collect())
    }

    pub fn number(&mut self, constant: &Elements) -> Result<Elements> {
        let mut id = |string: &Vec<u8>| {
            *self.ids.entry(string.clone()).or_insert_with(|| {
                self.strings.push(string.clone());
                self.strings.len() as i32 - 1
            })
        };
        let stored = constant.stored();
        let ids = stored.as_strings()?.iter().map(&mut id).collect();
        Elements::new(numbered(constant.ty()), Tensor::from_vec(stored.shape(), ids)?)
    }
}

fn with_numbers(attribute: &Attribute) -> Attribute {
    match attribute {
        Attribute::Type(ty) => Attribute::Type(numbered(ty)),
        Attribute::Array(items) => Attribute::Array(items.iter().map(with_numbers).collect()),
        other => other.clone(),
    }
}

enum Item<'a> {
    String(&'a [u8]),
    List(&'a Arc<TensorList>),
}

/// The constants, and after them what one run was given.
pub(super) struct Table<'a> {
    constants: &'a Constants,
    items: Vec<Item<'a>>,
    ids: HashMap<&'a [u8], i32>,
}

impl<'a> Table<'a> {
    pub fn new(constants: &'a Constants) -> Table<'a> {
        Table { constants, items: Vec::new(), ids: HashMap::new() }
    }

    pub fn number(&mut self, datum: &'a Datum) -> Result<Tensor> {
        if let Datum::List(list) = datum {
            return Ok(Tensor::scalar(self.add(Item::List(list))?));
        }
        if let Datum::Lists(batch) = datum {
            let ids: Result<Vec<i32>> =
                batch.lists.iter().map(|it| self.add(Item::List(it))).collect();
            return Ok(Tensor::from_vec(&batch.shape, ids?)?);
        }
        let tensor = datum.tensor()?;
        let ids: Result<Vec<i32>> = tensor.as_strings()?.iter().map(|it| self.id(it)).collect();
        Ok(Tensor::from_vec(tensor.shape(), ids?)?)
    }

    fn id(&mut self, string: &'a [u8]) -> Result<i32> {
        if !self.constants.is_compared {
            return self.add(Item::String(string));
        }
        if let Some(&id) = self.constants.ids.get(string).or_else(|| self.ids.get(string)) {
            return Ok(id);
        }
        let id = self.add(Item::String(string))?;
        self.ids.insert(string, id);
        Ok(id)
    }

    fn add(&mut self, item: Item<'a>) -> Result<i32> {
        let id = i32::try_from(self.constants.strings.len() + self.items.len());
        self.items.push(item);
        id.map_err(|_| error!("a cluster takes more than {} strings", i32::MAX))
    }

    fn resolve_lists(&self, ids: &Tensor) -> Result<Datum> {
        let list = |&id: &i32| match self
            .items
            .get((id as usize).wrapping_sub(self.constants.strings.len()))
        {
            Some(Item::List(list)) => Ok(Arc::clone(list)),
            _ => Err(error!("a tensor holds both lists and other variants")),
        };
        let lists = ids.as_slice()?.iter().map(list).collect::<Result<_>>()?;
        Ok(Datum::Lists(Arc::new(Batch { shape: ids.shape().into(), lists })))
    }

    /// What `ids` stand for.
    pub fn resolve(&self, ids: &Tensor) -> Result<Datum> {
        let constants = &self.constants.strings;
        let (mut strings, mut bytes) = (Vec::with_capacity(ids.len()), 0_usize);
        for &id in ids.as_slice::<i32>()? {
            let index = id as usize;
            let string = match constants.get(index) {
                Some(constant) => &constant[..],
                None => match self.items.get(index - constants.len()) {
                    Some(Item::String(string)) => string,
                    Some(Item::List(list)) if ids.rank() == 0 => {
                        return Ok(Datum::List(Arc::clone(list)));
                    }
                    Some(Item::List(_)) => return self.resolve_lists(ids),
                    None => return Err(error!("an op has computed with strings")),
                },
            };
            bytes = bytes.saturating_add(string.len() + size_of::<Vec<u8>>());
            strings.push(string);
        }
        check_allocation(bytes, 1)?;
        let strings = strings.into_iter().map(<[u8]>::to_vec).collect();
        Ok(Datum::Tensor(Tensor::from_strings(ids.shape(), strings)?))
    }
}

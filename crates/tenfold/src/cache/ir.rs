//! A module as bytes. Unlike MLIR's bytecode, they keep every location and point to the weights.
//!
//! Recursion follows the nesting of regions, types and attributes, which is bounded.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenfold_ir::{
    Attribute, Block, DType, Dim, Elements, FloatBits, Location, LocationKind, Module, Name, Op,
    Position, Quantized, Region, Shape, Signedness, Symbol, Tensor, Type, TypeKind, Types, Value,
    Values,
};

use super::codec::{Codec, Decoder, Encoder, by_way_of, cases, record};
use crate::internal::registry;

/// What is written once, and then goes by its number.
#[derive(Default)]
pub(super) struct Numbers {
    types: FxHashMap<Type, usize>,
    /// By address, since locations can nest deeply.
    locations: FxHashMap<*const LocationKind, usize>,
    values: FxHashMap<Value, usize>,
}

#[derive(Default)]
pub(super) struct Numbered {
    types: Vec<Type>,
    locations: Vec<Location>,
    values: Vec<Value>,
}

by_way_of! {
    DType as usize: |&it| it as usize, |it| DType::ALL.get(it).copied();
    Dim as i64: |it| it.to_signed(), |it| Some(Dim::from_signed(it));
    FloatBits as u64: |it| it.get().to_bits(), |it| Some(FloatBits::new(f64::from_bits(it)));
    Symbol as Name: |it| it.0.clone(), |it| Some(Symbol(it));
    Arc<[Attribute]> as Vec<Attribute>: |it| it.to_vec(), |it| Some(it.into());
    Shape as Option<Vec<Dim>>:
        |it| it.dims().map(Vec::from),
        |it| Some(it.map_or(Shape::UNRANKED, Shape::from_iter));
    Elements as (Type, Tensor):
        |it| (it.ty().clone(), it.stored().clone()),
        |(ty, stored)| Elements::new(ty, stored).ok();
}

record!(Quantized { storage, range, expressed, axis, scales, zero_points });

cases! { Signedness: 0 Signless, 1 Signed, 2 Unsigned, }

cases! { TypeKind:
    0 Scalar(dtype), 1 Integer { bits, signedness }, 2 Index, 3 Quantized(quantized),
    4 Tensor { shape, element, bounds }, 5 Tuple(types), 6 Function { inputs, results }, 7 Token,
    8 None, 9 Resource(held), 10 Variant(held), 11 Opaque(text),
}

cases! { Attribute:
    0 Unit, 1 Bool(value), 2 Int(value, ty), 3 Float(value, dtype), 4 String(bytes), 5 Type(ty),
    6 Symbol(symbol), 7 Array(items), 8 Dict(entries), 9 Elements(elements), 10 DenseArray(tensor),
    11 Shape(shape), 12 Enum(case), 13 Struct(fields), 14 Opaque(text),
}

cases! { LocationKind:
    0 File { file, line, column, end }, 1 Node { file, function, node }, 2 Named { name, inner },
    3 CallSite { callee, caller }, 4 Fused { locations, metadata },
}

impl Codec for Type {
    fn put(&self, to: &mut Encoder) {
        let number = to.numbers.types.get(self).copied();
        to.put(&number);
        if number.is_none() {
            to.put(self.kind());
            let next = to.numbers.types.len();
            to.numbers.types.insert(self.clone(), next);
        }
    }

    fn get(from: &mut Decoder) -> Option<Type> {
        if let Some(number) = from.get::<Option<usize>>()? {
            return from.numbered.types.get(number).cloned();
        }
        let ty = Type::new(from.get()?);
        from.numbered.types.push(ty.clone());
        Some(ty)
    }
}

impl Codec for Location {
    fn put(&self, to: &mut Encoder) {
        to.put(&self.is_unknown());
        let Some(kind) = self.kind() else { return };
        let number = to.numbers.locations.get(&std::ptr::from_ref(kind)).copied();
        to.put(&number);
        if number.is_none() {
            to.put(kind);
            let next = to.numbers.locations.len();
            to.numbers.locations.insert(kind, next);
        }
    }

    fn get(from: &mut Decoder) -> Option<Location> {
        if from.get()? {
            return Some(Location::UNKNOWN);
        }
        if let Some(number) = from.get::<Option<usize>>()? {
            return from.numbered.locations.get(number).cloned();
        }
        let location = Location::new(from.get()?);
        from.numbered.locations.push(location.clone());
        Some(location)
    }
}

impl Codec for Value {
    fn put(&self, to: &mut Encoder) {
        let number = to.numbers.values.get(self).copied();
        // Only a graph uses a value before it is made, and no prepared program has one.
        to.has_failed |= number.is_none();
        to.put(&number.unwrap_or_default());
    }

    fn get(from: &mut Decoder) -> Option<Value> {
        let number: usize = from.get()?;
        from.numbered.values.get(number).copied()
    }
}

impl Codec for Module {
    fn put(&self, to: &mut Encoder) {
        put_op(self, self.root(), to);
    }

    fn get(from: &mut Decoder) -> Option<Module> {
        let mut module = Module::new();
        let root = get_op(&mut module, from)?;
        module.set_root(root);
        Some(module)
    }
}

fn put_op(module: &Module, op: Op, to: &mut Encoder) {
    let is_known = module.def(op).is_some() && registry().op(module.name(op)) == module.def(op);
    to.has_failed |= !is_known || !module.successors(op).is_empty();
    to.put(&module.regions(op).len());
    for &region in module.regions(op) {
        to.put(&module.blocks(region).len());
        for &block in module.blocks(region) {
            put_definitions(module, module.arguments(block), to);
            to.put(&module.ops(block).count());
            module.ops(block).for_each(|inner| put_op(module, inner, to));
        }
    }
    to.run(module.name(op).as_bytes());
    to.list(module.operands(op).iter());
    put_definitions(module, module.results(op), to);
    to.put(module.attributes(op));
    to.put(module.location(op));
}

fn put_definitions(module: &Module, values: &[Value], to: &mut Encoder) {
    to.list(values.iter().map(|&value| module.ty(value)));
    let next = to.numbers.values.len();
    to.numbers.values.extend(values.iter().copied().zip(next..));
}

fn get_op(module: &mut Module, from: &mut Decoder) -> Option<Op> {
    let regions = (0..from.get::<usize>()?).map(|_| get_region(module, from));
    let regions: Vec<Region> = regions.collect::<Option<_>>()?;
    let name = registry().op(from.text()?)?.into();
    let (operands, types) = (from.list::<Value, Values>()?, from.list::<Type, Types>()?);
    let op = module.create_op(name, &operands, &types, from.get()?, &regions, from.get()?);
    from.numbered.values.extend(module.results(op));
    Some(op)
}

fn get_region(module: &mut Module, from: &mut Decoder) -> Option<Region> {
    let region = module.create_region();
    for _ in 0..from.get::<usize>()? {
        let block: Block = module.create_block();
        module.append_block(region, block);
        for ty in from.get::<Vec<Type>>()? {
            from.numbered.values.push(module.add_argument(block, ty));
        }
        for _ in 0..from.get::<usize>()? {
            let op = get_op(module, from)?;
            module.insert(op, Position::End(block));
        }
    }
    Some(region)
}

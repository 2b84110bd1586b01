//! Small changes to a module of `tfl` ops, and the quantized types that they use.

use tenfold_ir::func::{self, Function};
use tenfold_ir::passes::eliminate_dead_code;
use tenfold_ir::{
    Attributes, Builder, DType, Declared, FloatBits, List, Module, NewOp, Op, Position, Quantized,
    Result, Source, Tensor, Type, TypeKind, Value, error,
};
use tenfold_quant::{Affine, Width};

use crate::file::TENSORS;

/// The ops of a function, in order, its `return` among them.
pub(super) fn ops_of(module: &Module, function: Function) -> Vec<Op> {
    function.body(module).into_iter().flat_map(|body| module.ops(body)).collect()
}

/// Makes `b` build just before `op`, and in its name.
pub(super) fn move_before(b: &Builder, op: Op) {
    b.move_to(Position::Before(op));
    let location = b.module().location(op).clone();
    b.set_location(location);
}

/// Builds a `T` that gives `value` other elements.
pub(super) fn convert<T: Declared>(
    b: &Builder,
    value: Value,
    to: impl Into<Type>,
) -> Result<Value> {
    b.build_one(NewOp::new::<T>(&[value]).result(b.ty(value).with_element(to)))
}

/// Builds a `T` whose result has any shape.
pub(super) fn build<T: Declared>(b: &Builder, operands: &[Value], dtype: DType) -> Result<Value> {
    b.build_one(NewOp::new::<T>(operands).result(Type::unranked(dtype)))
}

pub(super) fn ints(b: &Builder, values: &[i32]) -> Result<Value> {
    literal(b, Tensor::vector(values.to_vec()))
}

/// A constant that is not quantized.
pub(super) fn literal(b: &Builder, data: Tensor) -> Result<Value> {
    let dtype = data.dtype();
    crate::constant(b, data, dtype)
}

pub(super) fn contents(module: &Module, constant: Value) -> Result<Tensor> {
    module.constant(constant).ok_or_else(|| error!("needs a constant"))?.tensor()
}

/// Gives `to`, which is a new op's only result, the name that `from` has in the file.
pub(super) fn move_name(module: &mut Module, from: Value, to: Value) {
    let (Source::Result(op, place), Some(new)) = (module.source(from), module.defining_op(to))
    else {
        return;
    };
    let mut records: List<Attributes> = module.attributes(op).value(TENSORS).unwrap_or_default();
    if let Some(record) = records.0.get_mut(place).filter(|_| from != to) {
        let record = std::mem::take(record);
        module.attributes_mut(op).set(TENSORS, records);
        module.attributes_mut(new).set(TENSORS, List(vec![record]));
    }
}

/// Drops what is no longer used, and makes the functions' types follow their bodies.
pub(super) fn tidy(module: &mut Module) {
    eliminate_dead_code(module);
    for function in Vec::from_iter(func::all(module)) {
        function.update_type(module);
    }
}

/// Integers with one scale, or with one for each index of `axis`.
pub(super) fn element(storage: DType, scales: &[f32], zero: i32, axis: usize) -> Type {
    let (low, high) = storage.integer_range().unwrap_or_default();
    Type::new(TypeKind::Quantized(Quantized {
        storage,
        range: (low as i64, high as i64),
        expressed: DType::F32,
        axis: (scales.len() > 1).then_some(axis),
        scales: scales.iter().map(|&scale| FloatBits::new(scale.into())).collect(),
        zero_points: vec![zero.into(); scales.len()],
    }))
}

pub(super) fn storage(width: Width) -> DType {
    match width {
        Width::Bits8 => DType::I8,
        Width::Bits16 => DType::I16,
    }
}

pub(super) fn element_of(affine: Affine) -> Type {
    element(storage(affine.width), &[affine.scale], affine.zero, 0)
}

/// The integers for `floats`.
pub(super) fn store(floats: &Tensor, affine: Affine) -> Result<Tensor> {
    let (shape, values) = (floats.shape(), floats.words::<f32>());
    Ok(match affine.width {
        Width::Bits8 => Tensor::from_vec(shape, affine.store_bytes(&values))?,
        Width::Bits16 => Tensor::from_vec(shape, affine.store(&values))?,
    })
}

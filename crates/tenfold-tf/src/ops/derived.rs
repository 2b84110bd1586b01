//! Attributes that follow from an op's result types. A GraphDef stores them; TensorFlow's MLIR
//! leaves them out.

use tenfold_ir::{Attribute, AttributeValue, DType, OpView, Type, TypeKind};

/// The element type of the first result.
pub fn element(op: &OpView) -> Option<Attribute> {
    op.declared.first()?.element().clone().into_attribute()
}

/// The element type of the last result, or else TensorFlow's default for the attribute.
pub fn element_or(op: &OpView, default: DType) -> Option<Attribute> {
    op.declared.last().map_or(default.into(), |ty| ty.element().clone()).into_attribute()
}

/// The element type of each result.
pub fn elements(op: &OpView) -> Option<Attribute> {
    Some(Attribute::Array(
        op.declared.iter().map(|ty| Attribute::Type(ty.element().clone())).collect(),
    ))
}

/// The element type of each result in the group `index` of an op that has several.
pub fn group(op: &OpView, index: usize) -> Option<Attribute> {
    let sizes: Vec<usize> = op.attributes.value("resultSegmentSizes").unwrap_or_default();
    let before = sizes.iter().take(index).fold(0, |sum: usize, &size| sum.saturating_add(size));
    let group = op.declared.iter().skip(before).take(sizes.get(index).copied().unwrap_or(0));
    Some(Attribute::Array(group.map(|ty| Attribute::Type(ty.element().clone())).collect()))
}

/// The element type of the result `index`.
pub fn element_of(op: &OpView, index: usize) -> Option<Attribute> {
    op.declared.get(index)?.element().clone().into_attribute()
}

/// The number of results.
pub fn count(op: &OpView) -> Option<Attribute> {
    op.declared.len().into_attribute()
}

/// The shape of the first result.
pub fn shape(op: &OpView) -> Option<Attribute> {
    op.declared
        .first()
        .map_or(tenfold_ir::Shape::UNRANKED, |ty| ty.shape().clone())
        .into_attribute()
}

/// The element type of the variable that the first result is a handle to.
pub fn held_element(op: &OpView) -> Option<Attribute> {
    held(op.declared.first()?)?.element().clone().into_attribute()
}

/// The shape of the variable that the first result is a handle to.
pub fn held_shape(op: &OpView) -> Option<Attribute> {
    held(op.declared.first()?)?.shape().clone().into_attribute()
}

/// The type of the variable behind a handle, if the handle's type tells.
pub fn held(handle: &Type) -> Option<&Type> {
    match handle.element().kind() {
        TypeKind::Resource(held) => held.first(),
        _ => None,
    }
}

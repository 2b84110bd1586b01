//! Optional values, composite tensors and tensor maps, each in a variant.

use std::sync::Arc;

use super::collector::{joined, sized};
use super::prelude::*;
use super::variant::{self, Kind};

family![
    OptionalFromValue,
    OptionalNone,
    OptionalHasValue,
    OptionalGetValue,
    CompositeTensorVariantFromComponents,
    CompositeTensorVariantToComponents,
    EmptyTensorMap,
    TensorMapInsert,
    TensorMapErase,
    TensorMapLookup,
    TensorMapHasKey,
    TensorMapSize,
    TensorMapStackKeys,
];

host_op! {
    /// An optional value that holds `components`.
    Pure "tf.OptionalFromValue" OptionalFromValue(components: [Tensor]) -> optional
}

impl HostRules for OptionalFromValue {
    fn verify(&self) -> Result<()> {
        super::operands::first("components", &self.components).map(drop)
    }

    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let components: Result<Vec<_>> = self.components.iter().map(Contents::data).collect();
        variant::scalar(Kind::Optional, components?)
    }
}

host_op! {
    /// An optional value that holds nothing.
    Pure "tf.OptionalNone" OptionalNone() -> optional
}

impl HostRules for OptionalNone {
    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        variant::scalar(Kind::Optional, [])
    }
}

host_op! {
    /// Whether `optional` holds anything.
    Pure "tf.OptionalHasValue" OptionalHasValue(optional: Variant) -> has_value
}

impl HostRules for OptionalHasValue {
    fn verify(&self) -> Result<()> {
        self.optional.expect_rank("optional", 0)
    }

    fn infer(&self) -> Result<Type> {
        Ok(sized([], DType::Bool))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        Ok(Tensor::scalar(!variant::contents(Kind::Optional, &self.optional)?.is_empty()))
    }
}

host_op! {
    /// What `optional` holds.
    Pure "tf.OptionalGetValue" OptionalGetValue(optional: Variant) {
        output_types: List<Type> => derived::elements,
        output_shapes: List<Shape> => |op| {
            let shapes = op.declared.iter().map(|ty| ty.shape().clone());
            tenfold_ir::AttributeValue::into_attribute(List(shapes.collect()))
        },
    } -> [components]
}

impl HostRules for OptionalGetValue {
    fn verify(&self) -> Result<()> {
        let (types, shapes) = (self.output_types.len(), self.output_shapes.len());
        ensure!(types == shapes, "needs a shape for each of {types} types, but got {shapes}");
        self.optional.expect_rank("optional", 0)
    }

    fn infer(&self) -> Result<Vec<Type>> {
        let parts = self.output_shapes.iter().zip(self.output_types.iter());
        Ok(parts.map(|(shape, element)| Type::tensor(shape.clone(), element.clone())).collect())
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        let components = variant::contents(Kind::Optional, &self.optional)?;
        ensure!(!components.is_empty(), "got an optional that has no value");
        expect_types(components, &self.infer()?)
    }
}

host_op! {
    /// A variant that holds the parts of an extension type, which `metadata` describes.
    Pure "tf.CompositeTensorVariantFromComponents"
        CompositeTensorVariantFromComponents(components: [Tensor]) { metadata: Arc<[u8]> } -> encoded
}

impl HostRules for CompositeTensorVariantFromComponents {
    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let components: Result<Vec<_>> = self.components.iter().map(Contents::data).collect();
        variant::scalar(Kind::Composite, components?)
    }
}

host_op! {
    /// The parts of the extension type in `encoded`.
    Pure "tf.CompositeTensorVariantToComponents" CompositeTensorVariantToComponents(encoded: Variant)
        { metadata: Arc<[u8]>, types "Tcomponents": List<Type> => derived::elements } -> [components]
}

impl HostRules for CompositeTensorVariantToComponents {
    fn infer(&self) -> Result<Vec<Type>> {
        Ok(self.types.iter().cloned().map(Type::unranked).collect())
    }

    fn run(&self, _: &Host) -> Result<Vec<Tensor>> {
        expect_types(variant::contents(Kind::Composite, &self.encoded)?, &self.infer()?)
    }
}

fn expect_types(components: Vec<Tensor>, types: &[Type]) -> Result<Vec<Tensor>> {
    let (found, count) = (components.len(), types.len());
    ensure!(found == count, "needs {count} components, but the variant holds {found}");
    components.iter().zip(types).try_for_each(|(component, ty)| expect_type(component, ty))?;
    Ok(components)
}

fn expect_type(tensor: &Tensor, ty: &Type) -> Result<()> {
    let found = Type::of(tensor);
    let fits = tensor.dtype() == variant::storage(ty) && found.shape().is_compatible(ty.shape());
    ensure!(fits, "needs a {ty}, but the variant holds a {found}");
    Ok(())
}

/// The keys and values of a map, in turn.
struct Entries(Vec<Tensor>);

impl Entries {
    fn of(handle: &Operand) -> Result<Entries> {
        handle.expect_rank("input_handle", 0)?;
        let tensors = variant::contents(Kind::Map, handle)?;
        ensure!(tensors.len() % 2 == 0, "needs a variant that holds a tensor map");
        Ok(Entries(tensors))
    }

    fn position(&self, key: &Operand) -> Result<Option<usize>> {
        let key = key.data()?;
        Ok((0..self.0.len()).step_by(2).find(|&at| self.0[at] == *key))
    }

    fn require(&self, key: &Operand) -> Result<usize> {
        let shown = key.data()?;
        self.position(key)?.ok_or_else(|| error!("finds no key {shown} in the map"))
    }
}

host_op! {
    /// A map from tensors to tensors, with no entries.
    Pure "tf.EmptyTensorMap" EmptyTensorMap() -> handle
}

impl HostRules for EmptyTensorMap {
    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        variant::scalar(Kind::Map, [])
    }
}

host_op! {
    /// The map in which `key` has `value`.
    Pure "tf.TensorMapInsert" TensorMapInsert(input_handle: Variant, key: Tensor, value: Tensor)
        -> output_handle
}

impl HostRules for TensorMapInsert {
    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let (mut entries, value) = (Entries::of(&self.input_handle)?, self.value.data()?.clone());
        match entries.position(&self.key)? {
            Some(at) => entries.0[at + 1] = value,
            None => entries.0.extend([self.key.data()?.clone(), value]),
        }
        variant::scalar(Kind::Map, &entries.0)
    }
}

host_op! {
    /// The map without `key`, which it must have.
    Pure "tf.TensorMapErase" TensorMapErase(input_handle: Variant, key: Tensor)
        { value_dtype: Type } -> output_handle
}

impl HostRules for TensorMapErase {
    fn infer(&self) -> Result<Type> {
        Ok(variant::scalar_type())
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let mut entries = Entries::of(&self.input_handle)?;
        let at = entries.require(&self.key)?;
        entries.0.drain(at..at + 2);
        variant::scalar(Kind::Map, &entries.0)
    }
}

host_op! {
    /// The value of `key`.
    Pure "tf.TensorMapLookup" TensorMapLookup(input_handle: Variant, key: Tensor)
        { value_dtype: Type => derived::element } -> value
}

impl HostRules for TensorMapLookup {
    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(self.value_dtype.clone()))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let entries = Entries::of(&self.input_handle)?;
        let value = &entries.0[entries.require(&self.key)? + 1];
        expect_type(value, &self.infer()?)?;
        Ok(value.clone())
    }
}

host_op! {
    /// Whether the map has `key`.
    Pure "tf.TensorMapHasKey" TensorMapHasKey(input_handle: Variant, key: Tensor) -> has_key
}

impl HostRules for TensorMapHasKey {
    fn infer(&self) -> Result<Type> {
        Ok(sized([], DType::Bool))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        Ok(Tensor::scalar(Entries::of(&self.input_handle)?.position(&self.key)?.is_some()))
    }
}

host_op! {
    /// The number of keys.
    Pure "tf.TensorMapSize" TensorMapSize(input_handle: Variant) -> size
}

impl HostRules for TensorMapSize {
    fn infer(&self) -> Result<Type> {
        Ok(sized([], DType::I32))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        Ok(Tensor::scalar((Entries::of(&self.input_handle)?.0.len() / 2) as i32))
    }
}

host_op! {
    /// The keys along a new first axis, in the order of their insertion.
    Pure "tf.TensorMapStackKeys" TensorMapStackKeys(input_handle: Variant)
        { key_dtype: DType => derived::element } -> keys
}

impl HostRules for TensorMapStackKeys {
    fn infer(&self) -> Result<Type> {
        Ok(Type::unranked(self.key_dtype))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let entries = Entries::of(&self.input_handle)?;
        let first = entries.0.first().ok_or_else(|| error!("needs a map that is not empty"))?;
        let (keys, ty) = (entries.0.iter().step_by(2), Type::ranked(first.shape(), self.key_dtype));
        keys.clone().try_for_each(|key| expect_type(key, &ty))?;
        joined(self.key_dtype, &[&[keys.len()], first.shape()].concat(), keys)
    }
}

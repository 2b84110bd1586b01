//! Ops that give the handle of a table, which they make if it is not there yet.

use std::sync::atomic::{AtomicU64, Ordering};

use tenfold_ir::TypeKind;

use super::buckets::{Buckets, Layout};
use super::column::Column;
use super::map::Map;
use super::table::{Entries, Table};
use crate::ops::prelude::*;

/// What the ops of one kind of table have in common.
struct Recipe<'a> {
    key: DType,
    value: DType,
    value_shape: &'a Shape,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Fixed,
    Mutable,
    Dense { empty: &'a Operand, deleted: Option<&'a Operand>, buckets: usize, max_load: f32 },
}

static SCALAR: Shape = Shape::SCALAR;

impl Recipe<'_> {
    fn verify(&self) -> Result<()> {
        let (key, shape) = (self.key, self.value_shape);
        ensure!(
            matches!(key, DType::I32 | DType::I64 | DType::String),
            "cannot have keys of type {key}"
        );
        ensure!(
            shape.is_static() && shape.rank() <= Some(1),
            "needs values that are scalars or vectors, but got {shape}"
        );
        if let Kind::Dense { empty, deleted, max_load, .. } = self.kind {
            ensure!(
                max_load > 0.0 && max_load < 1.0,
                "needs 'max_load_factor' in (0, 1), but got {max_load}"
            );
            ensure!(
                empty.dtype()? == key && empty.rank() <= Some(1),
                "needs 'empty_key' to be a scalar or a vector of {key}"
            );
            deleted.map_or(Ok(()), |deleted| deleted.expect_shape("deleted_key", empty.shape()))?;
        }
        Ok(())
    }

    /// A resource's type tells those of one key and one value.
    fn handle_type(&self, is_resource: bool, declared: &[Type]) -> Type {
        let key_shape = match self.kind {
            Kind::Dense { empty, .. } => empty.shape().clone(),
            _ => Shape::SCALAR,
        };
        let held = vec![
            Type::tensor(key_shape, self.key),
            Type::tensor(self.value_shape.clone(), self.value),
        ];
        match (is_resource, Type::ranked(&[2], DType::String)) {
            (true, _) => Type::ranked(&[], Type::new(TypeKind::Resource(held))),
            (false, names) if declared.iter().any(Type::is_reference) => names.reference(),
            (false, names) => names,
        }
    }

    fn make(&self) -> Result<Table> {
        let shape = self.value_shape.to_static().unwrap_or_default();
        let entries = match self.kind {
            Kind::Fixed => Entries::Awaited,
            Kind::Mutable => Entries::Mutable(Map::new(self.value)),
            Kind::Dense { empty, deleted, buckets, max_load } => {
                let (empty, deleted) =
                    (empty.data()?.clone(), deleted.map(Contents::data).transpose()?.cloned());
                ensure!(
                    Some(&empty) != deleted.as_ref(),
                    "needs 'empty_key' and 'deleted_key' to differ"
                );
                let value = Column::zeros(self.value, tenfold_tensor::element_count(&shape)?)?
                    .into_tensor(&shape)?;
                Entries::Dense(
                    Buckets::new(Layout { empty, deleted, value, max_load }, buckets)?.into(),
                )
            }
        };
        Ok(Table::new(self.key, self.value, shape, entries))
    }

    /// The name of the table that all nodes with these names share. A node with none has its own.
    fn shared(&self, host: &Host, container: &str, name: &str) -> Result<Vec<u8>> {
        let own = || if name.is_empty() { unique_name() } else { format!("{container}/{name}") };
        let name = host.memo(|| Ok(own().into_bytes()))?;
        host.resources.get_or_make(name, || self.make())?.expect_types(self.key, self.value)?;
        Ok(name.clone())
    }

    /// The name of a new table, which takes the place of the last that this node made on this thread.
    fn fresh(&self, host: &Host) -> Result<Vec<u8>> {
        let slot =
            format!("{} on {:?}", host.memo(|| Ok(unique_name()))?, std::thread::current().id());
        let name = unique_name().into_bytes();
        host.resources.get_or_make(&name, || self.make())?;
        if let Some(last) = host.resources.remove::<Vec<u8>>(slot.as_bytes()) {
            host.resources.remove::<Table>(&last);
        }
        host.resources.get_or_make(slot.as_bytes(), || Ok(name.clone()))?;
        Ok(name)
    }
}

fn unique_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("unnamed table {}", COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Declares one op that makes a table. `$handle` is `strings`, `resource` or `anonymous`.
macro_rules! table_op {
    ($doc:literal, anonymous $name:literal $view:ident $operands:tt { $($attributes:tt)* } |$op:ident| $recipe:expr) => {
        host_op! {
            #[doc = $doc]
            Effectful $name $view $operands {
                key_dtype: DType, value_dtype: DType, shared_name: Option<Name>, $($attributes)*
            } -> table_handle
        }
        // A node of the main graph has a name, since its table must outlive the call that fills it.
        table_op!(@rules $view, true, |$op, host, recipe| $recipe, match &$op.shared_name {
            Some(name) => recipe.shared(host, "anonymous", name),
            None => recipe.fresh(host),
        });
    };
    ($doc:literal, $handle:ident $name:literal $view:ident $operands:tt { $($attributes:tt)* } |$op:ident| $recipe:expr) => {
        host_op! {
            #[doc = $doc]
            Effectful $name $view $operands {
                container: Name = Name::default(), shared_name: Name = Name::default(),
                use_node_name_sharing: bool = false, key_dtype: DType, value_dtype: DType, $($attributes)*
            } -> table_handle
        }
        table_op!(@rules $view, stringify!($handle) == "resource", |$op, host, recipe| $recipe,
            recipe.shared(host, &$op.container, &$op.shared_name));
    };
    (@rules $view:ident, $is_resource:expr, |$op:ident, $host:ident, $made:ident| $recipe:expr, $open:expr) => {
        impl $view {
            fn recipe(&self) -> Recipe<'_> {
                let $op = self;
                let (value_shape, kind) = $recipe;
                Recipe { key: self.key_dtype, value: self.value_dtype, value_shape, kind }
            }
        }

        impl HostRules for $view {
            fn verify(&self) -> Result<()> {
                self.recipe().verify()
            }

            fn infer(&self) -> Result<Type> {
                Ok(self.recipe().handle_type($is_resource, &self.declared))
            }

            fn run(&self, $host: &Host) -> Result<Tensor> {
                let ($op, $made) = (self, self.recipe());
                let name = $open?;
                Ok(match $is_resource {
                    true => Tensor::from_strings(&[], vec![name])?,
                    false => Tensor::from_strings(&[2], vec![Vec::new(), name])?,
                })
            }
        }
    };
}

/// Declares the ops for one kind of table.
macro_rules! table_ops {
    ($doc:literal: $($handle:ident $name:literal $view:ident),+; $operands:tt $attributes:tt |$op:ident| $recipe:expr) => {
        $(table_op!($doc, $handle $name $view $operands $attributes |$op| $recipe);)+
    };
}

table_ops! {
    "A table that is filled once.":
    strings "tf.HashTable" HashTable,
    resource "tf.HashTableV2" HashTableV2,
    anonymous "tf.AnonymousHashTable" AnonymousHashTable;
    () {} |_op| (&SCALAR, Kind::Fixed)
}

table_ops! {
    "A table of scalars that can change.":
    strings "tf.MutableHashTable" MutableHashTable,
    resource "tf.MutableHashTableV2" MutableHashTableV2,
    anonymous "tf.AnonymousMutableHashTable" AnonymousMutableHashTable;
    () {} |_op| (&SCALAR, Kind::Mutable)
}

table_ops! {
    "A table of vectors that can change.":
    strings "tf.MutableHashTableOfTensors" MutableHashTableOfTensors,
    resource "tf.MutableHashTableOfTensorsV2" MutableHashTableOfTensorsV2,
    anonymous "tf.AnonymousMutableHashTableOfTensors" AnonymousMutableHashTableOfTensors;
    () { value_shape: Shape = Shape::SCALAR } |op| (&op.value_shape, Kind::Mutable)
}

table_ops! {
    "A table that can change, and whose keys may be vectors.":
    resource "tf.MutableDenseHashTableV2" MutableDenseHashTableV2,
    anonymous "tf.AnonymousMutableDenseHashTable" AnonymousMutableDenseHashTable;
    (empty_key: T, deleted_key: T)
    { value_shape: Shape = Shape::SCALAR, initial_num_buckets: usize = 1 << 17, max_load_factor: f32 = 0.8 }
    |op| (&op.value_shape, Kind::Dense {
        empty: &op.empty_key, deleted: Some(&op.deleted_key),
        buckets: op.initial_num_buckets, max_load: op.max_load_factor,
    })
}

table_ops! {
    "A table that can grow, and whose keys may be vectors.":
    strings "tf.MutableDenseHashTable" MutableDenseHashTable;
    (empty_key: T)
    { value_shape: Shape = Shape::SCALAR, initial_num_buckets: usize = 1 << 17, max_load_factor: f32 = 0.8 }
    |op| (&op.value_shape, Kind::Dense {
        empty: &op.empty_key, deleted: None, buckets: op.initial_num_buckets, max_load: op.max_load_factor,
    })
}

//! Ops that read and write tables. Each has a form for either kind of handle.

use tenfold_ir::TypeKind;

use super::table_of;
use crate::ops::prelude::*;

/// Declares ops that differ only in their handles, with the rules that they share.
macro_rules! either_handle {
    ($doc:literal: $($name:literal $view:ident $handle:ident),+; $signature:tt $rules:tt) => {
        $(either_handle!(@one $doc $name $view $handle $signature); impl HostRules for $view $rules)+
    };
    (@one $doc:literal $name:literal $view:ident $handle:ident [($($operands:tt)*) $($rest:tt)*]) => {
        host_op! { #[doc = $doc] Effectful $name $view(table_handle: $handle, $($operands)*) $($rest)* }
    };
}
pub(super) use either_handle;

either_handle! {
    "The value of each key, or else the default.":
    "tf.LookupTableFind" LookupTableFind Text, "tf.LookupTableFindV2" LookupTableFindV2 Resource;
    [(keys: Tensor, default_value: Tensor) -> values]
    {
        fn infer(&self) -> Result<Type> {
            self.default_value.with_shape(found_shape(&self.table_handle, &self.keys).unwrap_or(Shape::UNRANKED))
        }

        fn run(&self, host: &Host) -> Result<Tensor> {
            table_of(&self.table_handle, host)?.find(self.keys.data()?, self.default_value.data()?)
        }
    }
}

fn found_shape(handle: &Operand, keys: &Operand) -> Option<Shape> {
    let TypeKind::Resource(held) = handle.ty.element().kind() else { return None };
    let ([key, value], dims) = (held.first_chunk()?, keys.dims()?);
    let outer = &dims[..dims.len().checked_sub(key.shape().rank()?)?];
    Some(outer.iter().chain(value.shape().dims()?).copied().collect())
}

either_handle! {
    "The number of entries.":
    "tf.LookupTableSize" LookupTableSize Text, "tf.LookupTableSizeV2" LookupTableSizeV2 Resource;
    [() -> size]
    {
        fn infer(&self) -> Result<Type> {
            Ok(Type::ranked(&[], DType::I64))
        }

        fn run(&self, host: &Host) -> Result<Tensor> {
            Ok(Tensor::scalar(table_of(&self.table_handle, host)?.len() as i64))
        }
    }
}

either_handle! {
    "All keys and values, in no fixed order.":
    "tf.LookupTableExport" LookupTableExport Text, "tf.LookupTableExportV2" LookupTableExportV2 Resource;
    [() {
        key "Tkeys": DType => derived::element,
        value "Tvalues": DType => |op| derived::element_or(op, DType::I64),
    } -> keys, values]
    {
        fn infer(&self) -> Result<[Type; 2]> {
            Ok([Type::unranked(self.key), Type::unranked(self.value)])
        }

        fn run(&self, host: &Host) -> Result<[Tensor; 2]> {
            let table = table_of(&self.table_handle, host)?;
            table.expect_types(self.key, self.value)?;
            table.export()
        }
    }
}

/// Declares ops that give a table entries, by this method of it.
macro_rules! writers {
    ($($doc:literal $method:ident: $old_name:literal $old:ident, $name:literal $view:ident;)*) => {
        $(either_handle! {
            $doc: $old_name $old Text, $name $view Resource;
            [(keys: Tensor, values: Tensor)]
            {
                fn infer(&self) -> Result<()> {
                    Ok(())
                }

                fn run(&self, host: &Host) -> Result<()> {
                    table_of(&self.table_handle, host)?.$method(self.keys.data()?, self.values.data()?)
                }
            }
        })*
    };
}

writers! {
    "Fills a table that is not mutable." initialize:
        "tf.InitializeTable" InitializeTable, "tf.InitializeTableV2" InitializeTableV2;
    "Replaces all entries." import:
        "tf.LookupTableImport" LookupTableImport, "tf.LookupTableImportV2" LookupTableImportV2;
    "Adds or overwrites entries." insert:
        "tf.LookupTableInsert" LookupTableInsert, "tf.LookupTableInsertV2" LookupTableInsertV2;
}

host_op! {
    /// Removes the entries of those keys that have one.
    Effectful "tf.LookupTableRemoveV2" LookupTableRemoveV2(table_handle: Resource, keys: Tensor)
}

impl HostRules for LookupTableRemoveV2 {
    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, host: &Host) -> Result<()> {
        table_of(&self.table_handle, host)?.remove(self.keys.data()?)
    }
}

//! What the table of ops says about a builtin op, and the macros that make the table.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tenfold_ir::{Attribute, AttributeValue, OpDef, OpView, Signature};

use crate::file::schema::Field;

/// The first op whose options are in an operator's second union.
const FIRST_OF_SECOND_UNION: i32 = 162;

/// How a file stores an op.
pub(crate) struct Builtin {
    pub code: i32,
    /// The number of its table of options in the union, or 0 if it has none.
    pub options: u8,
    /// The fields of that table, in the order of the op's attributes.
    pub fields: &'static [Field],
}

impl Builtin {
    pub fn of(def: &OpDef) -> Option<&'static Builtin> {
        def.rules()
    }

    /// The op with this code.
    pub fn find(code: i32) -> Option<(&'static OpDef, &'static Builtin)> {
        static BY_CODE: LazyLock<FxHashMap<i32, (&OpDef, &Builtin)>> =
            LazyLock::new(|| all().map(|entry| (entry.1.code, entry)).collect());
        BY_CODE.get(&code).copied()
    }

    pub fn uses_second_union(&self) -> bool {
        self.code >= FIRST_OF_SECOND_UNION
    }

    /// The fields of a table of options.
    pub fn fields_of(second_union: bool, options: u8) -> &'static [Field] {
        static BY_NUMBER: LazyLock<FxHashMap<(bool, u8), &[Field]>> = LazyLock::new(|| {
            let tables = all().map(|(_, op)| ((op.uses_second_union(), op.options), op.fields));
            tables.filter(|((_, options), _)| *options != 0).collect()
        });
        BY_NUMBER.get(&(second_union, options)).copied().unwrap_or_default()
    }
}

fn all() -> impl Iterator<Item = (&'static OpDef, &'static Builtin)> {
    super::ops::BUILTINS.iter().filter_map(|def| Some((def(), Builtin::of(def())?)))
}

/// The table entry for `T`.
pub(super) const fn definition<T: Signature>(builtin: &'static Builtin) -> OpDef {
    OpDef {
        dialect_rules: builtin,
        verify_in_module: |module, op, symbols| {
            let names = module.referenced_symbols(op);
            let resolve = tenfold_ir::func::Function::resolve;
            names.iter().try_for_each(|name| resolve(module, symbols, name).map(drop))
        },
        ..OpDef::of::<T>()
    }
}

/// The stored element type of the last result.
pub(super) fn result_element(op: &OpView) -> Option<Attribute> {
    op.declared.last()?.storage()?.into_attribute()
}

pub(super) fn result_count(op: &OpView) -> Option<Attribute> {
    i32::try_from(op.declared.len()).ok()?.into_attribute()
}

pub(super) fn operand_count(op: &OpView) -> Option<Attribute> {
    i32::try_from(op.operands.len()).ok()?.into_attribute()
}

/// Declares groups of ops that share a signature, and lists them all as `BUILTINS`.
macro_rules! builtins {
    ($($kind:ident [$($code:literal $options:literal $name:literal $view:ident),+ $(,)?] $signature:tt)*) => {
        $($(builtins!(@op $kind $code $options $name $view $signature);)+)*

        pub(crate) const BUILTINS: tenfold_ir::Family =
            &[$($(<$view as tenfold_ir::Declared>::def,)+)*];
    };
    (@op $kind:ident $code:literal $options:literal $name:literal $view:ident {
        ($($operand:ident),* $(| $($optional:ident),+)? $(; $rest:ident)?)
        $(-> ($($result:tt),+))?
        $($slot:literal $field:ident $($stored:literal)?: $ty:ident $(= $default:expr)? $(=> $derive:expr)?),* $(,)?
    }) => {
        tenfold_ir::declare_op! {
            [definition::<$view>(&const {
                Builtin {
                    code: $code,
                    options: $options,
                    fields: &[$(Field {
                        slot: $slot,
                        name: tenfold_ir::declare_op!(@stored $field $($stored)?),
                        kind: $ty,
                    }),*],
                }
            })]
            $kind $name $view($($operand: Tensor,)* $($($optional: Any,)+)? $($rest: [Any])?)
            { $($field $($stored)?: $ty $(= $default)? $(=> $derive)?),* }
            $(-> $($result),+)?
        }
    };
}
pub(super) use builtins;

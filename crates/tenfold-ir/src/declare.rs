//! The macros that declare an op in one place.

/// Declares an op: a struct with a field for each operand, attribute and region, and its
/// [`OpDef`](crate::OpDef). A dialect wraps this in its own `op!`, passing the `const fn` that
/// turns its rules into a table entry.
///
/// ```
/// use tenfold_ir::{Declared, OpDef, declare_op};
///
/// declare_op! {
///     [OpDef::of::<Fold>()]
///     /// Folds `inputs` into `start`.
///     Pure "demo.fold" Fold(start: (T & Float), inputs: [T])
///         { axis: i64, keep "keepDims": bool = false, label: Option<tenfold_ir::Name> }
///         regions(body) -> total, [partial]
/// }
/// assert_eq!(Fold::def().attributes[1].name, "keepDims");
/// ```
///
/// - The first word is the [`OpKind`](crate::OpKind).
/// - An operand has [`Constraint`](crate::Constraint)s joined by `&`. Its field is an
///   [`Operand`](crate::Operand), or a `Vec` of them if the constraints are in square brackets.
/// - An attribute has any [`AttributeValue`](crate::AttributeValue) type. A string after its field
///   gives a different stored name, `= value` a default, and `=> function` a way to derive it.
/// - A region's field is a [`Body`](crate::Body), or a `Vec` of them if it is in square brackets.
/// - The field `declared` holds the result types that the op was given, if any.
#[macro_export]
macro_rules! declare_op {
    (
        [$definition:expr]
        $(#[doc = $doc:literal])*
        $kind:ident $name:literal $view:ident($($operand:ident: $constraints:tt),* $(,)?)
        $({ $($attribute:ident $($stored:literal)?: $ty:ty $(= $default:expr)? $(=> $derive:expr)?),* $(,)? })?
        $(regions($($region:tt),+))?
        $(-> $($result:tt),+)?
    ) => {
        $crate::declare_op!(@struct [$(#[doc = $doc])*] $view
            [$(pub $operand: $crate::declare_op!(@operand_type $constraints),)* $($(pub $attribute: $ty,)*)?]
            $($($region)+)?);

        impl $crate::Signature for $view {
            const NAME: &'static str = $name;
            const DOC: &'static str = concat!($($doc),*).trim_ascii();
            const KIND: $crate::OpKind = $crate::OpKind::$kind;
            const OPERANDS: &'static [$crate::PortDef] = &[$($crate::declare_op!(@operand $operand $constraints)),*];
            const ATTRIBUTES: &'static [$crate::AttributeDef] = &[$($($crate::AttributeDef {
                name: $crate::declare_op!(@stored $attribute $($stored)?),
                fallback: $crate::declare_op!(@fallback $ty $(= $default)? $(=> $derive)?),
            }),*)?];
            const REGIONS: &'static [&'static str] = &[$($($crate::declare_op!(@result $region).name),+)?];
            const RESULTS: &'static [$crate::PortDef] = &[$($($crate::declare_op!(@result $result)),+)?];

            #[allow(unused_mut, unused_variables)]
            fn from_view(op: &$crate::OpView) -> $crate::Result<Self> {
                let mut operands = op.operand_groups(Self::OPERANDS)?;
                let mut attributes = Self::ATTRIBUTES.iter();
                let mut regions = op.regions.iter().cloned();
                let view = $crate::declare_op!(@fields $view regions [
                    declared: $crate::DeclaredTypes::new(op.declared),
                    $($operand: $crate::declare_op!(@take operands $constraints),)*
                    $($($attribute: op.attribute(attributes.next().expect("one for each field"))?,)*)?
                ] $($($region)+)?);
                $crate::ensure!(regions.next().is_none(), "has too many regions: {}", op.regions.len());
                Ok(view)
            }
        }

        impl $crate::Declared for $view {
            fn def() -> &'static $crate::OpDef {
                static DEF: $crate::OpDef = $definition;
                &DEF
            }
        }
    };

    (@struct [$($doc:tt)*] $view:ident [$($field:tt)*]) => {
        $($doc)*
        #[derive(Debug, Clone)]
        #[allow(dead_code, clippy::upper_case_acronyms)]
        pub struct $view { $($field)* pub declared: $crate::DeclaredTypes }
    };
    (@struct $doc:tt $view:ident [$($field:tt)*] [$region:ident]) => {
        $crate::declare_op!(@struct $doc $view [$($field)* pub $region: Vec<$crate::Body>,]);
    };
    (@struct $doc:tt $view:ident [$($field:tt)*] $region:ident $($rest:tt)*) => {
        $crate::declare_op!(@struct $doc $view [$($field)* pub $region: $crate::Body,] $($rest)*);
    };

    (@fields $view:ident $regions:ident [$($field:tt)*]) => { $view { $($field)* } };
    (@fields $view:ident $regions:ident [$($field:tt)*] [$region:ident]) => {
        $view { $($field)* $region: $regions.by_ref().collect() }
    };
    (@fields $view:ident $regions:ident [$($field:tt)*] $region:ident $($rest:tt)*) => {
        $crate::declare_op!(@fields $view $regions [$($field)*
            $region: $regions.next().ok_or_else(|| $crate::error!("needs the region '{}'", stringify!($region)))?,
        ] $($rest)*)
    };

    (@operand_type [$($constraint:tt)*]) => { Vec<$crate::Operand> };
    (@operand_type $constraints:tt) => { $crate::Operand };
    (@take $operands:ident [$($constraint:tt)*]) => { $operands.next_group().to_vec() };
    (@take $operands:ident $constraints:tt) => { $operands.next_group()[0].clone() };

    (@operand $name:ident [$($constraint:ident)&+]) => { $crate::declare_op!(@port $name true $($constraint)+) };
    (@operand $name:ident ($($constraint:ident)&+)) => { $crate::declare_op!(@port $name false $($constraint)+) };
    (@operand $name:ident $constraint:ident) => { $crate::declare_op!(@port $name false $constraint) };
    (@result [$name:ident]) => { $crate::declare_op!(@port $name true) };
    (@result $name:ident) => { $crate::declare_op!(@port $name false) };
    (@port $name:ident $variadic:literal $($constraint:ident)*) => {
        $crate::PortDef {
            name: stringify!($name),
            variadic: $variadic,
            constraints: &[$($crate::Constraint::$constraint),*],
        }
    };

    (@stored $field:ident) => { stringify!($field) };
    (@stored $field:ident $stored:literal) => { $stored };
    (@fallback $ty:ty) => { $crate::Fallback::None };
    (@fallback $ty:ty = $default:expr) => {
        $crate::Fallback::Default(|| <$ty as $crate::AttributeValue>::into_attribute($default))
    };
    (@fallback $ty:ty => $derive:expr) => { $crate::Fallback::Derived($derive) };
}

/// Lists the ops of one file as its `OPS`, a [`Family`](crate::Family).
#[macro_export]
macro_rules! family {
    ($($view:ty),* $(,)?) => {
        pub(crate) const OPS: $crate::Family = &[$(<$view as $crate::Declared>::def),*];
    };
}

//! Calls, branches and loops over the functions of the module. Each has a stateless twin, which
//! may be removed when nothing uses it.

use super::prelude::*;

family![
    PartitionedCall, StatefulPartitionedCall, If, StatelessIf, Case, StatelessCase, While,
    StatelessWhile,
];

macro_rules! calls {
    ($($kind:ident $name:literal $view:ident),*) => {$(
        op! {
            /// Calls the function `f`.
            $kind $name $view(args: [Tensor]) {
                result_elements "Tout": List<Type> => derived::elements,
                f: Symbol,
                config: Name = "".into(),
                config_proto: std::sync::Arc<[u8]> = [].into(),
                executor_type: Name = "".into(),
            } -> [output]
        }

        impl Rules for $view {
            const CALLEE: Option<&'static str> = Some("f");

            fn infer(&self) -> Result<Vec<Type>> {
                Ok(unranked(&self.result_elements))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Values> {
                bail!("has no lowering")
            }
        }
    )*};
}
calls!(Pure "tf.PartitionedCall" PartitionedCall, Effectful "tf.StatefulPartitionedCall" StatefulPartitionedCall);

macro_rules! ifs {
    ($($kind:ident $name:literal $view:ident),*) => {$(
        op! {
            /// Calls `then_branch` if `cond` is true, or not zero, or not empty; else `else_branch`.
            $kind $name $view(cond: Tensor, input: [Tensor]) {
                result_elements "Tout": List<Type> => derived::elements,
                then_branch: Symbol,
                else_branch: Symbol,
                output_shapes: List<Shape> = List::default(),
            } -> [output]
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                Ok(unranked(&self.result_elements))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Values> {
                bail!("has no lowering")
            }
        }
    )*};
}
ifs!(Effectful "tf.If" If, Pure "tf.StatelessIf" StatelessIf);

macro_rules! cases {
    ($($kind:ident $name:literal $view:ident),*) => {$(
        op! {
            /// Calls one of `branches`; an index out of range picks the last.
            $kind $name $view(branch_index: Index, input: [Tensor]) {
                result_elements "Tout": List<Type> => derived::elements,
                branches: List<Symbol>,
                output_shapes: List<Shape> = List::default(),
            } -> [output]
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                Ok(unranked(&self.result_elements))
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Values> {
                bail!("has no lowering")
            }
        }
    )*};
}
cases!(Effectful "tf.Case" Case, Pure "tf.StatelessCase" StatelessCase);

macro_rules! whiles {
    ($($kind:ident $name:literal $view:ident),*) => {$(
        op! {
            /// Applies `body` to its own results, starting from `input`, for as long as `cond` holds.
            $kind $name $view(input: [Tensor]) {
                cond: Symbol,
                body: Symbol,
                output_shapes: List<Shape> = List::default(),
                parallel_iterations: i64 = 10,
            } -> [output]
        }

        impl Rules for $view {
            fn infer(&self) -> Result<Vec<Type>> {
                Ok(self.input.iter().map(|input| input.ty.with_shape(Shape::UNRANKED)).collect())
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Values> {
                bail!("has no lowering")
            }
        }
    )*};
}
whiles!(Effectful "tf.While" While, Pure "tf.StatelessWhile" StatelessWhile);

/// A function's result shapes are not visible from its caller; shape inference fills them in.
fn unranked(elements: &[Type]) -> Vec<Type> {
    elements.iter().cloned().map(Type::unranked).collect()
}

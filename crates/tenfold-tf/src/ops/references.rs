//! The variables of TensorFlow 1, which are passed by reference. They are replaced with resources
//! or constants, so they have no lowerings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tenfold_ir::OpDef;

use super::prelude::*;

family![
    VariableV2,
    Assign,
    AssignAdd,
    AssignSub,
    ScatterUpdate,
    ScatterAdd,
    ScatterSub,
    CountUpTo,
    IsVariableInitialized,
    ScatterMul,
    ScatterDiv,
    ScatterMin,
    ScatterMax,
    ScatterNdUpdate,
    ScatterNdAdd,
    ScatterNdSub,
    ScatterNdMin,
    ScatterNdMax,
    StridedSliceAssign,
    ApplyGradientDescent,
    ApplyProximalGradientDescent,
    ApplyMomentum,
    ApplyAdagrad,
    ApplyAdagradV2,
    ApplyProximalAdagrad,
    ApplyAdadelta,
    ApplyAdam,
    ApplyAdaMax,
    ApplyRMSProp,
    ApplyCenteredRMSProp,
    ApplyFtrl,
    ApplyFtrlV2,
    ApplyAddSign,
    ApplyPowerSign,
    ApplyAdagradDA,
    SparseApplyProximalGradientDescent,
    SparseApplyMomentum,
    SparseApplyAdagrad,
    SparseApplyAdagradV2,
    SparseApplyAdagradDA,
    SparseApplyProximalAdagrad,
    SparseApplyAdadelta,
    SparseApplyRMSProp,
    SparseApplyCenteredRMSProp,
    SparseApplyFtrl,
    SparseApplyFtrlV2,
];

op! {
    /// A reference to a variable.
    Effectful "tf.VariableV2" VariableV2() {
        shape: Shape => derived::shape,
        dtype: Type => |op| Some(tenfold_ir::Attribute::Type(op.declared.first()?.dereferenced().element().clone())),
        container: Name = "".into(),
        shared_name: Name = "".into(),
        saved "_value": Option<Elements>,
    } -> output
}

impl Rules for VariableV2 {
    const LOWERS: bool = false;

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(self.shape.clone(), self.dtype.clone()).reference())
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        not_replaced()
    }
}

macro_rules! writers {
    ($($doc:literal $name:literal $view:ident($($operands:tt)*) { $($attributes:tt)* })*) => {$(
        op! {
            #[doc = $doc]
            Effectful $name $view(variable: T, $($operands)*) { $($attributes)* } -> output_ref
        }

        impl Rules for $view {
            const LOWERS: bool = false;

            fn infer(&self) -> Result<Type> {
                Ok(self.variable.ty.reference())
            }

            fn lower(&self, _: &Lowering) -> Result<()> {
                not_replaced()
            }
        }
    )*};
}

writers! {
    "Gives a variable a value." "tf.Assign" Assign(value: T)
        { validate_shape: bool = true, use_locking: bool = true }
    "Adds to a variable." "tf.AssignAdd" AssignAdd(value: T) { use_locking: bool = false }
    "Subtracts from a variable." "tf.AssignSub" AssignSub(value: T) { use_locking: bool = false }
    "Replaces rows of a variable." "tf.ScatterUpdate" ScatterUpdate(indices: Index, updates: T)
        { use_locking: bool = true }
    "Adds to rows of a variable." "tf.ScatterAdd" ScatterAdd(indices: Index, updates: T)
        { use_locking: bool = false }
    "Subtracts from rows of a variable." "tf.ScatterSub" ScatterSub(indices: Index, updates: T)
        { use_locking: bool = false }
    "As `tf.ResourceScatterMul`." "tf.ScatterMul"
        ScatterMul(indices: Index, updates: T)
        { use_locking: bool = false }
    "As `tf.ResourceScatterDiv`." "tf.ScatterDiv"
        ScatterDiv(indices: Index, updates: T)
        { use_locking: bool = false }
    "As `tf.ResourceScatterMin`." "tf.ScatterMin"
        ScatterMin(indices: Index, updates: T)
        { use_locking: bool = false }
    "As `tf.ResourceScatterMax`." "tf.ScatterMax"
        ScatterMax(indices: Index, updates: T)
        { use_locking: bool = false }
    "As `tf.ResourceScatterNdUpdate`." "tf.ScatterNdUpdate"
        ScatterNdUpdate(indices: Index, updates: T)
        { use_locking: bool = true, bad_indices_policy: Name = "".into() }
    "As `tf.ResourceScatterNdAdd`." "tf.ScatterNdAdd"
        ScatterNdAdd(indices: Index, updates: T)
        { use_locking: bool = false, bad_indices_policy: Name = "".into() }
    "As `tf.ResourceScatterNdSub`." "tf.ScatterNdSub"
        ScatterNdSub(indices: Index, updates: T)
        { use_locking: bool = false, bad_indices_policy: Name = "".into() }
    "As `tf.ResourceScatterNdMin`." "tf.ScatterNdMin"
        ScatterNdMin(indices: Index, updates: T)
        { use_locking: bool = false, bad_indices_policy: Name = "".into() }
    "As `tf.ResourceScatterNdMax`." "tf.ScatterNdMax"
        ScatterNdMax(indices: Index, updates: T)
        { use_locking: bool = false, bad_indices_policy: Name = "".into() }
    "As `tf.ResourceStridedSliceAssign`." "tf.StridedSliceAssign"
        StridedSliceAssign(begin: (U & Index), end: U, strides: U, value: T)
        { begin_mask: i64 = 0, end_mask: i64 = 0, ellipsis_mask: i64 = 0, new_axis_mask: i64 = 0,
          shrink_axis_mask: i64 = 0 }
    "As `tf.ResourceApplyGradientDescent`." "tf.ApplyGradientDescent"
        ApplyGradientDescent(alpha: T, delta: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyProximalGradientDescent`." "tf.ApplyProximalGradientDescent"
        ApplyProximalGradientDescent(alpha: T, l1: T, l2: T, delta: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyMomentum`." "tf.ApplyMomentum"
        ApplyMomentum(accum: T, lr: T, grad: T, momentum: T)
        { use_locking: bool = false, use_nesterov: bool = false }
    "As `tf.ResourceApplyAdagrad`." "tf.ApplyAdagrad"
        ApplyAdagrad(accum: T, lr: T, grad: T)
        { use_locking: bool = false, update_slots: bool = true }
    "As `tf.ResourceApplyAdagradV2`." "tf.ApplyAdagradV2"
        ApplyAdagradV2(accum: T, lr: T, epsilon: T, grad: T)
        { use_locking: bool = false, update_slots: bool = true }
    "As `tf.ResourceApplyProximalAdagrad`." "tf.ApplyProximalAdagrad"
        ApplyProximalAdagrad(accum: T, lr: T, l1: T, l2: T, grad: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyAdadelta`." "tf.ApplyAdadelta"
        ApplyAdadelta(accum: T, accum_update: T, lr: T, rho: T, epsilon: T, grad: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyAdam`." "tf.ApplyAdam"
        ApplyAdam(m: T, v: T, beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T)
        { use_locking: bool = false, use_nesterov: bool = false }
    "As `tf.ResourceApplyAdaMax`." "tf.ApplyAdaMax"
        ApplyAdaMax(m: T, v: T, beta1_power: T, lr: T, beta1: T, beta2: T, epsilon: T, grad: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyRMSProp`." "tf.ApplyRMSProp"
        ApplyRMSProp(ms: T, mom: T, lr: T, rho: T, momentum: T, epsilon: T, grad: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyCenteredRMSProp`." "tf.ApplyCenteredRMSProp"
        ApplyCenteredRMSProp(mg: T, ms: T, mom: T, lr: T, rho: T, momentum: T, epsilon: T, grad: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyFtrl`." "tf.ApplyFtrl"
        ApplyFtrl(accum: T, linear: T, grad: T, lr: T, l1: T, l2: T, lr_power: T)
        { use_locking: bool = false, multiply_linear_by_lr: bool = false }
    "As `tf.ResourceApplyFtrlV2`." "tf.ApplyFtrlV2"
        ApplyFtrlV2(accum: T, linear: T, grad: T, lr: T, l1: T, l2: T, l2_shrinkage: T, lr_power: T)
        { use_locking: bool = false, multiply_linear_by_lr: bool = false }
    "As `tf.ResourceApplyAddSign`." "tf.ApplyAddSign"
        ApplyAddSign(m: T, lr: T, alpha: T, sign_decay: T, beta: T, grad: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyPowerSign`." "tf.ApplyPowerSign"
        ApplyPowerSign(m: T, lr: T, logbase: T, sign_decay: T, beta: T, grad: T)
        { use_locking: bool = false }
    "As `tf.ResourceApplyAdagradDA`." "tf.ApplyAdagradDA"
        ApplyAdagradDA(gradient_accumulator: T, gradient_squared_accumulator: T, grad: T, lr: T, l1: T, l2: T, global_step: Index)
        { use_locking: bool = false }
    "As `tf.ResourceSparseApplyProximalGradientDescent`." "tf.SparseApplyProximalGradientDescent"
        SparseApplyProximalGradientDescent(alpha: T, l1: T, l2: T, grad: T, indices: Index)
        { use_locking: bool = false }
    "As `tf.ResourceSparseApplyMomentum`." "tf.SparseApplyMomentum"
        SparseApplyMomentum(accum: T, lr: T, grad: T, indices: Index, momentum: T)
        { use_locking: bool = false, use_nesterov: bool = false }
    "As `tf.ResourceSparseApplyAdagrad`." "tf.SparseApplyAdagrad"
        SparseApplyAdagrad(accum: T, lr: T, grad: T, indices: Index)
        { use_locking: bool = false, update_slots: bool = true }
    "As `tf.ResourceSparseApplyAdagradV2`." "tf.SparseApplyAdagradV2"
        SparseApplyAdagradV2(accum: T, lr: T, epsilon: T, grad: T, indices: Index)
        { use_locking: bool = false, update_slots: bool = true }
    "As `tf.ResourceSparseApplyAdagradDA`." "tf.SparseApplyAdagradDA"
        SparseApplyAdagradDA(gradient_accumulator: T, gradient_squared_accumulator: T, grad: T, indices: Index, lr: T, l1: T, l2: T, global_step: Index)
        { use_locking: bool = false }
    "As `tf.ResourceSparseApplyProximalAdagrad`." "tf.SparseApplyProximalAdagrad"
        SparseApplyProximalAdagrad(accum: T, lr: T, l1: T, l2: T, grad: T, indices: Index)
        { use_locking: bool = false }
    "As `tf.ResourceSparseApplyAdadelta`." "tf.SparseApplyAdadelta"
        SparseApplyAdadelta(accum: T, accum_update: T, lr: T, rho: T, epsilon: T, grad: T, indices: Index)
        { use_locking: bool = false }
    "As `tf.ResourceSparseApplyRMSProp`." "tf.SparseApplyRMSProp"
        SparseApplyRMSProp(ms: T, mom: T, lr: T, rho: T, momentum: T, epsilon: T, grad: T, indices: Index)
        { use_locking: bool = false }
    "As `tf.ResourceSparseApplyCenteredRMSProp`." "tf.SparseApplyCenteredRMSProp"
        SparseApplyCenteredRMSProp(mg: T, ms: T, mom: T, lr: T, rho: T, momentum: T, epsilon: T, grad: T, indices: Index)
        { use_locking: bool = false }
    "As `tf.ResourceSparseApplyFtrl`." "tf.SparseApplyFtrl"
        SparseApplyFtrl(accum: T, linear: T, grad: T, indices: Index, lr: T, l1: T, l2: T, lr_power: T)
        { use_locking: bool = false, multiply_linear_by_lr: bool = false }
    "As `tf.ResourceSparseApplyFtrlV2`." "tf.SparseApplyFtrlV2"
        SparseApplyFtrlV2(accum: T, linear: T, grad: T, indices: Index, lr: T, l1: T, l2: T, l2_shrinkage: T, lr_power: T)
        { use_locking: bool = false, multiply_linear_by_lr: bool = false }
}

op! {
    /// Gives a scalar variable's value and adds 1 to it. Reaching `limit` is an error.
    Effectful "tf.CountUpTo" CountUpTo(variable: Index) { limit: i64 } -> output
}

impl Rules for CountUpTo {
    const LOWERS: bool = false;

    fn infer(&self) -> Result<Type> {
        self.variable.with_shape(Shape::SCALAR)
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        not_replaced()
    }
}

op! {
    /// Whether a variable has a value. A loaded model's variables all do.
    Effectful "tf.IsVariableInitialized" IsVariableInitialized(variable: Tensor) -> is_initialized
}

impl Rules for IsVariableInitialized {
    const LOWERS: bool = false;

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::Bool))
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        not_replaced()
    }
}

/// The op that does to a resource what the op with this full name does to a reference.
pub(crate) fn resource_twin(name: &str) -> Option<&'static OpDef> {
    static TWINS: LazyLock<BTreeMap<&str, &OpDef>> = LazyLock::new(|| {
        let twin = |name: &str| {
            let wanted = match name.strip_prefix("tf.")? {
                "IsVariableInitialized" => "tf.VarIsInitializedOp".into(),
                name if name.starts_with("Assign") => format!("tf.{name}VariableOp"),
                name => format!("tf.Resource{name}"),
            };
            crate::DIALECT.ops().find(|def| def.name == wanted)
        };
        OPS.iter().filter_map(|def| Some((def().name, twin(def().name)?))).collect()
    });
    TWINS.get(name).copied()
}

fn not_replaced() -> Result<()> {
    bail!("uses a reference variable outside a graph, which is not supported")
}

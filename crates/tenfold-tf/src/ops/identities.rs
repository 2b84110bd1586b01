//! The simplifications that relate one op to another. All are exact, and none hides an error: an op
//! goes only where the types prove that it would succeed.

use tenfold_ir::{
    Attributes, Body, Builder, DType, Declared, Elements, List, Name, NewOp, Op, OpDef, OpKind,
    OpView, Operand, Shape, Source, Symbol, Tensor, Value, Values,
};

use crate::ops;

/// Simpler values, of the same types, for the results of `op`.
pub(crate) fn simplify(op: &OpView, b: &Builder) -> Option<Values> {
    let name = op.def.name.strip_prefix("tf.")?;
    match name {
        "Assert" => {
            let holds = !op.operands[0].constant.as_ref()?.splat()?.is_zero();
            return holds.then(Values::new);
        }
        "If" | "StatelessIf" | "Case" | "StatelessCase" => return call_chosen(op, b),
        "IfRegion" | "CaseRegion" => {
            let count = (name == "CaseRegion").then_some(op.regions.len());
            let chosen = chosen_branch(op.operands[0].constant.as_ref()?, count)?;
            return inline(op, b, op.regions.get(chosen)?);
        }
        _ => {}
    }
    let [result] = op.declared else { return None };
    let same = unchanged(name, op, b).filter(|&value| b.ty(value) == *result);
    Some([same.or_else(|| rewritten(name, op, b))?][..].into())
}

/// The branch that a constant picks: one of `count`, or else 0 for true and 1 for false.
pub(crate) fn chosen_branch(selector: &Elements, count: Option<usize>) -> Option<usize> {
    let value = selector.splat().filter(|_| *selector.ty().shape() == Shape::SCALAR)?;
    Some(match count {
        Some(count) => usize::try_from(value.to_i128()).unwrap_or(count).min(count.checked_sub(1)?),
        None => value.is_zero().into(),
    })
}

/// Whether the op computes each element from those in the same place.
pub(crate) fn is_elementwise(def: &'static OpDef) -> bool {
    let mut tables = super::unary::OPS.iter().chain(super::binary::OPS);
    let others = ["tf.Cast", "tf.Identity", "tf.Relu", "tf.Relu6", "tf.Sigmoid", "tf.Softplus"];
    let needs_one_shape = ["tf.AddN", "tf.ApproximateEqual"].contains(&def.name);
    others.contains(&def.name) || (!needs_one_shape && tables.any(|member| member() == def))
}

/// The operands of the op named `name` that gives `value`.
fn made_by(b: &Builder, value: Value, name: &str) -> Option<Vec<Operand>> {
    let module = b.module();
    let op =
        module.defining_op(value).filter(|&op| module.def(op).is_some_and(|it| it.name == name))?;
    // A reference may hold another value by now.
    let operands = module.operands(op).iter();
    operands.map(|&it| (!module.ty(it).is_reference()).then(|| module.operand(it))).collect()
}

fn is_everywhere(operand: &Operand, number: f64) -> bool {
    let value = operand.constant.as_ref().and_then(Elements::splat);
    let is_real = operand.ty.dtype().is_some_and(|dtype| dtype.is_integer() || dtype.is_float());
    is_real && value.is_some_and(|value| value.to_f64().to_bits() == number.to_bits())
}

/// The value that `op` only passes on, if its type is that of the result.
fn unchanged(name: &str, op: &OpView, b: &Builder) -> Option<Value> {
    let x = op.operands.first()?;
    let is_static = x.shape().is_static();
    let neutral = |kept: usize, number: f64| {
        let (kept, other) = (&op.operands[kept], &op.operands[1 - kept]);
        let keeps_shape = kept.shape().is_static() || other.rank() == Some(0);
        (keeps_shape && is_everywhere(other, number)).then_some(kept.value)
    };
    let list = |index: usize| op.operands.get(index)?.ints();
    let has_rank = |list: &[i64]| x.rank() == Some(list.len());
    let is_same = match name {
        // Adding 0.0 would turn -0.0 into 0.0.
        "Add" | "AddV2" => {
            let zero = if x.ty.dtype()?.is_integer() { 0.0 } else { -0.0 };
            return neutral(0, zero).or_else(|| neutral(1, zero));
        }
        "Sub" => return neutral(0, 0.0),
        "Mul" => return neutral(0, 1.0).or_else(|| neutral(1, 1.0)),
        "Div" | "RealDiv" | "Pow" => return neutral(0, 1.0),
        "Neg" | "LogicalNot" | "Invert" | "Conj" => {
            return Some(made_by(b, x.value, op.def.name)?[0].value);
        }
        "Pack" => return unpacked(op, b),
        "Select" | "SelectV2" => {
            let chosen = &op.operands[1 + chosen_branch(x.constant.as_ref()?, None)?];
            let agree = op.operands[1].ty == op.operands[2].ty && chosen.shape().is_static();
            return agree.then_some(chosen.value);
        }
        "Abs" | "Ceil" | "Floor" | "Relu" | "Relu6" | "Rint" | "Round" | "Sign" | "OnesLike"
        | "ZerosLike" => !x.ty.dtype()?.is_complex() && made_by(b, x.value, op.def.name).is_some(),
        "AddN" => op.operands.len() == 1,
        "ConcatV2" => op.operands.len() == 2 && x.rank() > Some(0) && list(1).is_some(),
        "Bitcast" => true,
        "ToBool" => x.rank() == Some(0),
        "LeakyRelu" => op.attributes.value::<f32>("alpha") == Some(1.0),
        "EnsureShape" => {
            x.shape().merge(&op.attributes.value("shape")?).as_ref() == Some(x.shape())
        }
        "Squeeze" => is_static,
        "Reshape" | "BroadcastTo" => is_static && list(1).is_some(),
        "Tile" => list(1).is_some_and(|counts| has_rank(&counts) && counts.iter().all(|&n| n == 1)),
        "Transpose" => list(1)
            .is_some_and(|axes| has_rank(&axes) && axes.iter().copied().eq(0..axes.len() as i64)),
        "Pad" => x.rank().is_some() && list(1)?.iter().all(|&size| size == 0),
        "Slice" => is_static && list(2).is_some() && list(1)?.iter().all(|&start| start == 0),
        "Sum" | "Prod" | "Max" | "Min" => op.operands[1].shape().element_count() == 0,
        _ => false,
    };
    is_same.then_some(x.value)
}

/// The tensor whose slices `pack` puts together again.
fn unpacked(pack: &OpView, b: &Builder) -> Option<Value> {
    let module = b.module();
    let Source::Result(source, 0) = module.source(pack.operands[0].value) else { return None };
    let unpack = module.view::<ops::Unpack>(source)?;
    let is_whole =
        pack.operands.iter().map(|it| it.value).eq(module.results(source).iter().copied());
    let is_same_axis = unpack.axis == pack.attributes.value::<i64>("axis").unwrap_or(0);
    (is_whole && is_same_axis && unpack.value.shape().is_static()).then_some(unpack.value.value)
}

/// Builds a `T` with the result types and the device of `op`.
fn like<T: Declared>(op: &OpView, b: &Builder, operands: &[Value], own: Attributes) -> Option<Op> {
    let attributes = own.with("device", op.attributes.get("device").cloned());
    let declared = op.declared.iter().cloned().collect();
    b.insert(NewOp { attributes, declared, ..NewOp::new::<T>(operands) }).ok()
}

/// Builds the one op that does what `op`, and perhaps the op before it, do.
fn rewritten(name: &str, op: &OpView, b: &Builder) -> Option<Value> {
    let x = op.operands.first()?;
    let values = || Values::from_iter(op.operands.iter().map(|operand| operand.value));
    let (none, dtype) = (Attributes::new(), x.ty.dtype()?);
    let negated =
        || Some(made_by(b, op.operands[1].value, "tf.Neg")?[0].value).filter(|_| dtype.is_float());
    let new = match name {
        "Add" if dtype.is_float() || dtype == DType::I32 || dtype == DType::I64 => {
            like::<ops::AddV2>(op, b, &values(), op.attributes.clone())
        }
        "AddV2" => like::<ops::Sub>(op, b, &[x.value, negated()?], none),
        "Sub" => like::<ops::AddV2>(op, b, &[x.value, negated()?], none),
        "BiasAddV1" => like::<ops::BiasAdd>(op, b, &values(), none),
        "Concat" if op.operands.len() > 2 && x.rank() == Some(0) => {
            let mut operands = values();
            operands.rotate_left(1);
            like::<ops::ConcatV2>(op, b, &operands, none)
        }
        "BatchMatMul" | "BatchMatMulV2"
            if dtype.is_float() && op.operands.iter().all(|it| it.rank() == Some(2)) =>
        {
            let flag = |name| op.attributes.value(name) == Some(true);
            let flags = none.with("transpose_a", flag("adj_x")).with("transpose_b", flag("adj_y"));
            like::<ops::MatMul>(op, b, &values(), flags)
        }
        "Square" if dtype.is_float() => {
            let terms = made_by(b, x.value, "tf.Sub")?;
            let is_last_use = b.module().uses(x.value).len() == 1;
            is_last_use.then(|| {
                like::<ops::SquaredDifference>(op, b, &[terms[0].value, terms[1].value], none)
            })?
        }
        "LogicalNot" => opposite(op, b),
        "Reshape" if x.shape().is_static() => {
            let inner = made_by(b, x.value, "tf.Reshape")?;
            let is_sure = inner[0].shape().is_static() && inner[1].constant.is_some();
            let is_sure = is_sure && x.shape().element_count() != 0;
            is_sure.then(|| {
                like::<ops::Reshape>(op, b, &[inner[0].value, op.operands[1].value], none)
            })?
        }
        "Transpose" => {
            let inner = made_by(b, x.value, "tf.Transpose").filter(|it| it[0].rank().is_some())?;
            let (first, second) = (inner[1].ints()?, op.operands[1].ints()?);
            let axis = |&at: &i64| i32::try_from(*first.get(usize::try_from(at).ok()?)?).ok();
            let axes: Vec<i32> = second.iter().map(axis).collect::<Option<_>>()?;
            let axes = NewOp::new::<ops::Const>(&[])
                .attribute("value", Elements::from(Tensor::vector(axes)));
            like::<ops::Transpose>(op, b, &[inner[0].value, b.build_one(axes).ok()?], none)
        }
        _ => None,
    }?;
    Some(b.module().results(new)[0])
}

/// The comparison that is true where the one before `not` is false. With NaN, only two have one.
fn opposite(not: &OpView, b: &Builder) -> Option<Op> {
    let source = b.module().defining_op(not.operands[0].value)?;
    let NewOp { def, attributes, .. } = NewOp::like(&b.module(), source)?;
    let [x, y] = &made_by(b, not.operands[0].value, def.name)?[..] else { return None };
    let build = match (def.name, x.ty.dtype()?.is_integer()) {
        ("tf.Equal", _) => like::<ops::NotEqual>,
        ("tf.NotEqual", _) => like::<ops::Equal>,
        ("tf.Less", true) => like::<ops::GreaterEqual>,
        ("tf.LessEqual", true) => like::<ops::Greater>,
        ("tf.Greater", true) => like::<ops::LessEqual>,
        ("tf.GreaterEqual", true) => like::<ops::Less>,
        _ => return None,
    };
    build(not, b, &[x.value, y.value], attributes)
}

/// A call of the branch that a constant picks.
fn call_chosen(op: &OpView, b: &Builder) -> Option<Values> {
    let selector = op.operands[0].constant.as_ref()?;
    let callee: Symbol = match op.attributes.value::<List<Symbol>>("branches") {
        Some(all) => all[chosen_branch(selector, Some(all.len()))?].clone(),
        None => {
            op.attributes.value(["then_branch", "else_branch"][chosen_branch(selector, None)?])?
        }
    };
    let mut attributes = Attributes::new().with("f", callee);
    for name in ["config", "config_proto", "executor_type"] {
        attributes.set(name, Name::default());
    }
    let arguments: Values = op.operands[1..].iter().map(|operand| operand.value).collect();
    let call = match op.def.kind {
        OpKind::Pure => like::<ops::PartitionedCall>(op, b, &arguments, attributes),
        _ => like::<ops::StatefulPartitionedCall>(op, b, &arguments, attributes),
    }?;
    Some(b.module().results(call).into())
}

/// Moves a branch's ops to the builder's position, and gives what it yields.
fn inline(op: &OpView, b: &Builder, branch: &Body) -> Option<Values> {
    let block =
        b.module().entry(branch.region).filter(|_| branch.results.len() == op.declared.len())?;
    let (mut inside, mut yielded) =
        (Vec::from_iter(b.module().ops(block)), Values::from(b.module().returned(block)));
    inside.pop().filter(|&end| b.module().is::<ops::Yield>(end))?;
    inside.into_iter().for_each(|inner| b.module_mut().insert(inner, b.position()));
    for (value, ty) in
        yielded.iter_mut().zip(op.declared).filter(|(value, ty)| b.ty(**value) != **ty)
    {
        let cast = b.insert(NewOp::new::<ops::Cast>(&[*value]).result(ty.clone())).ok()?;
        *value = b.module().results(cast)[0];
    }
    Some(yielded)
}

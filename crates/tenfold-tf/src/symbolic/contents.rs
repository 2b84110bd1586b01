//! Works out the elements of small integer tensors from the StableHLO that computes them, so that
//! no `tf` op needs a rule for arithmetic on shapes. A boolean is 0 or 1.

use rustc_hash::FxHashMap;
use tenfold_hlo::attributes::ComparisonDirection;
use tenfold_hlo::{Build, Expr, ops};
use tenfold_ir::{Builder, DType, Module, NewOp, Op, Type, Value};

use super::Symbolic;
use super::size::Size;

/// Enough for the paddings of a tensor of the highest rank.
const MOST_ELEMENTS: usize = 64;

/// An `i32` product with such a factor is more likely a hash that wraps around than a size.
const WRAPPING_FACTOR: u64 = 1 << 24;

#[derive(Default)]
pub struct Table<'a> {
    elements: FxHashMap<Value, Vec<Size<'a>>>,
    ops_seen: usize,
}

fn is_tracked(ty: &Type) -> bool {
    matches!(ty.dtype(), Some(DType::I32 | DType::I64 | DType::Bool))
        && ty.shape().is_static()
        && ty.shape().element_count().get().is_some_and(|count| count <= MOST_ELEMENTS)
}

impl<'a> Symbolic<'a> {
    /// The elements of `x`, if they are constant or follow from the inputs' sizes.
    pub fn contents(&self, x: Expr<'a>) -> Option<Vec<Size<'a>>> {
        let value = x.finish().map_err(|error| self.b.fail(error)).ok()?;
        self.catch_up();
        self.recorded(value)
    }

    /// Like [`Symbolic::contents`], for a value that is no constant.
    pub fn symbolic_contents(&self, value: Value) -> Option<Vec<Size<'a>>> {
        self.catch_up();
        self.contents.borrow().elements.get(&value).cloned()
    }

    pub fn record_contents(&self, x: Expr<'a>, elements: Vec<Size<'a>>) {
        match x.finish() {
            Ok(value) if x.constant().is_none() => {
                self.contents.borrow_mut().elements.insert(value, elements);
            }
            Ok(_) => {}
            Err(error) => self.b.fail(error),
        }
    }

    fn recorded(&self, value: Value) -> Option<Vec<Size<'a>>> {
        let operand = self.b.operand(value);
        let Some(constant) = &operand.constant else {
            return self.contents.borrow().elements.get(&value).cloned();
        };
        let is_integer = operand.ty.dtype()?.integer_range().is_some();
        (is_integer && operand.shape().element_count().get()? <= MOST_ELEMENTS).then_some(())?;
        let tensor = constant.tensor().ok()?;
        tensor.scalars().map(|element| Some(self.int(element.to_i128().try_into().ok()?))).collect()
    }

    /// Runs `build`, and leaves its ops unevaluated. Those that compute a size would give it in a
    /// longer form with new atoms, which would be computed and evaluated in their turn.
    pub fn unevaluated<R>(&self, build: impl FnOnce() -> R) -> R {
        self.catch_up();
        let result = build();
        self.contents.borrow_mut().ops_seen = self.b.module().ops_created();
        result
    }

    /// Evaluates the ops that were built since the last call.
    fn catch_up(&self) {
        let module = self.b.module();
        let first =
            std::mem::replace(&mut self.contents.borrow_mut().ops_seen, module.ops_created());
        for op in (first..module.ops_created()).map(|index| Op::from_u32(index as u32)) {
            let is_known = |value: &Value| self.contents.borrow().elements.contains_key(value);
            let &[result] = module.results(op) else { continue };
            if is_tracked(module.ty(result))
                && !is_known(&result)
                && module.operands(op).iter().any(is_known)
                && let Some(elements) = self.evaluate(&module, op)
            {
                self.contents.borrow_mut().elements.insert(result, elements);
            }
        }
    }

    fn evaluate(&self, module: &Module, op: Op) -> Option<Vec<Size<'a>>> {
        let name = module.name(op).strip_prefix("stablehlo.")?;
        match name {
            "reshape" | "broadcast_in_dim" | "transpose" | "reverse" | "slice"
            | "dynamic_slice" | "gather" => return self.moved(module, op, 1),
            "pad" | "dynamic_update_slice" => return self.moved(module, op, 2),
            "concatenate" => return self.moved(module, op, usize::MAX),
            "reduce" => return self.reduced(module, op),
            _ => {}
        }
        let operands = module.operands(op).iter().map(|&operand| self.recorded(operand));
        let operands: Vec<Vec<Size>> = operands.collect::<Option<_>>()?;
        let count = module.ty(module.results(op)[0]).shape().element_count().get()?;
        let element = |position: usize| {
            let at = |all: &Vec<Size<'a>>| all.get(position % all.len().max(1)).copied();
            apply(module, op, &operands.iter().map(at).collect::<Option<Vec<_>>>()?)
        };
        let elements: Vec<Size> = (0..count).map(element).collect::<Option<_>>()?;
        let is_narrow = module.ty(module.results(op)[0]).dtype() == Some(DType::I32);
        let wraps = is_narrow && name == "multiply" && elements.iter().copied().any(may_wrap);
        (!wraps).then_some(elements)
    }

    /// Folds an op that only copies from its first `sources` operands, on the positions of their
    /// elements.
    fn moved(&self, module: &Module, op: Op, sources: usize) -> Option<Vec<Size<'a>>> {
        let (scratch, mut elements) = (Builder::new(Module::new()), Vec::new());
        let mut parts = NewOp::like(module, op)?;
        for (index, operand) in parts.operands.iter_mut().enumerate() {
            let constant = if index < sources {
                let first = elements.len();
                elements.extend(self.recorded(*operand)?);
                let positions = scratch.vector(DType::I64, first..elements.len());
                positions.reshape(module.ty(*operand).static_dims().ok()?)
            } else {
                scratch.tensor(module.constant(*operand)?.clone())
            };
            *operand = constant.finish().ok()?;
        }
        parts.declared[0] = parts.declared[0].with_element(DType::I64);
        let positions = scratch.operand(scratch.build_one(parts).ok()?).tensor()?;
        positions.scalars().map(|at| elements.get(at.to_i128() as usize).copied()).collect()
    }

    fn reduced(&self, module: &Module, op: Op) -> Option<Vec<Size<'a>>> {
        let (&[input, init], body) = (module.operands(op), module.child_blocks(op).next()?) else {
            return None;
        };
        let combine = module.defining_op(*module.returned(body).first()?)?;
        (module.operands(combine) == module.arguments(body)).then_some(())?;
        let axes: Vec<usize> = module.attributes(op).value("dimensions")?;
        let dims = module.ty(input).static_dims().ok()?;
        let count = module.ty(module.results(op)[0]).shape().element_count().get()?;
        let mut totals = vec![*self.recorded(init)?.first()?; count];
        for (mut position, element) in self.recorded(input)?.into_iter().enumerate() {
            let (mut target, mut stride) = (0, 1);
            for (axis, &size) in dims.iter().enumerate().rev() {
                if !axes.contains(&axis) {
                    (target, stride) = (target + position % size * stride, stride * size);
                }
                position /= size;
            }
            totals[target] = apply(module, combine, &[totals[target], element])?;
        }
        Some(totals)
    }
}

/// Sizes do not wrap around, so such a product is left to the program's own arithmetic.
fn may_wrap(product: Size) -> bool {
    product.terms().iter().any(|(monomial, &factor)| match monomial.is_empty() {
        true => i32::try_from(factor).is_err(),
        false => factor.unsigned_abs() >= WRAPPING_FACTOR,
    })
}

/// One element of an elementwise op.
fn apply<'a>(module: &Module, op: Op, operands: &[Size<'a>]) -> Option<Size<'a>> {
    let is_bool = module.ty(*module.results(op).first()?).dtype()? == DType::Bool;
    let at_least = |a: Size<'a>, b: Size<'a>| (a - b).if_natural(1, 0);
    let magnitude = |a: Size<'a>| a.max(-a);
    let differ = |a: Size<'a>, b: Size<'a>| magnitude(a - b).min(1);
    let truncated = |a: Size<'a>, b: Size<'a>| {
        (b - 1).is_natural().then(|| a.if_natural(a.floor_div(b), -(-a).floor_div(b)))
    };
    Some(match (module.name(op).strip_prefix("stablehlo.")?, operands, is_bool) {
        ("convert", &[a], false) => a,
        ("convert", &[a], true) => magnitude(a).min(1),
        ("negate", &[a], false) => -a,
        ("abs", &[a], false) => magnitude(a),
        ("add", &[a, b], false) => a + b,
        ("subtract", &[a, b], false) => a - b,
        ("multiply", &[a, b], false) => a * b,
        ("divide", &[a, b], false) => truncated(a, b)?,
        ("remainder", &[a, b], false) => a - truncated(a, b)? * b,
        ("maximum", &[a, b], _) | ("or", &[a, b], true) => a.max(b),
        ("minimum", &[a, b], _) | ("and", &[a, b], true) => a.min(b),
        ("not", &[a], true) => -a + 1,
        ("xor", &[a, b], true) => differ(a, b),
        ("clamp", &[low, a, high], _) => a.max(low).min(high),
        ("select", &[holds, a, b], _) => (holds - 1).if_natural(a, b),
        ("compare", &[a, b], _) => match module.view::<ops::Compare>(op)?.comparison_direction {
            ComparisonDirection::Eq => -differ(a, b) + 1,
            ComparisonDirection::Ne => differ(a, b),
            ComparisonDirection::Ge => at_least(a, b),
            ComparisonDirection::Gt => at_least(a, b + 1),
            ComparisonDirection::Le => at_least(b, a),
            ComparisonDirection::Lt => at_least(b, a + 1),
        },
        _ => return None,
    })
}

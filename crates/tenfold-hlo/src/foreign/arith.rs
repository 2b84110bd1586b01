//! The `arith` dialect: arithmetic on numbers, indices and tensors of them. Its integers have no
//! sign; each op says how it reads them.

use std::cmp::Ordering;

use tenfold_ir::text::Piece::{
    self, Conversion, Dictionary, Operands, Optional, SameType, Text, Value,
};
use tenfold_ir::text::{Form, Syntax};
use tenfold_ir::{
    Attribute, Attributes, DType, Elements, OpDef, Operand, Result, Scalar, Tensor, Type, Types,
    bail, ensure, error, family,
};

use super::implied::{FIRST_OPERAND, implied, only};
use super::{Read, computed, index, with_element};
use crate::interpreter::{Data, Run, single};
use crate::rules::{Rules, Style, one, op};

family![
    Constant,
    AddI,
    SubI,
    MulI,
    DivSI,
    DivUI,
    CeilDivSI,
    FloorDivSI,
    RemSI,
    RemUI,
    MaxSI,
    MinSI,
    MaxUI,
    MinUI,
    AndI,
    OrI,
    XOrI,
    AddF,
    SubF,
    MulF,
    DivF,
    RemF,
    MaximumF,
    MinimumF,
    NegF,
    CmpI,
    CmpF,
    Select,
    IndexCast,
    IndexCastUI,
    ExtSI,
    ExtUI,
    TruncI,
    ExtF,
    TruncF,
    SIToFP,
    UIToFP,
    FPToSI,
];

const INTEGER_TESTS: &[&str] =
    &["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
const FLOAT_TESTS: &[&str] = &[
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule",
    "une", "uno", "true",
];

const OVERFLOW: Piece =
    Optional(&[Text(" overflow"), Value("overflowFlags", Form::Stripped("overflow"))]);
const FAST_MATH: Piece =
    Optional(&[Text(" fastmath"), Value("fastmath", Form::Stripped("fastmath"))]);
const COMPARED: Piece = implied!(FIRST_OPERAND, |written, count| {
    only(written).map(|ty| (vec![ty.clone(); count], with_element(ty, DType::Bool)))
});
const SELECTED: Piece = implied!(
    |operands, result| Some(
        operands.iter().take(1).filter(|ty| ty.is_tensor()).chain([result]).cloned().collect()
    ),
    |written, _| {
        let (condition, ty) = match written {
            [ty] => (DType::Bool.into(), ty),
            [condition, ty] => (condition.clone(), ty),
            _ => return None,
        };
        Some((vec![condition, ty.clone(), ty.clone()], ty.clone()))
    }
);

#[rustfmt::skip]
pub(super) const SYNTAX: Syntax = Syntax {
    ops: &[&[
        ("constant", crate::syntax::CONSTANT),
        ("addi subi muli", &[Operands, OVERFLOW, Dictionary, SameType]),
        ("divsi divui ceildivsi floordivsi remsi remui maxsi minsi maxui minui andi ori xori", &[Operands, Dictionary, SameType]),
        ("addf subf mulf divf remf maximumf minimumf negf", &[Operands, FAST_MATH, Dictionary, SameType]),
        ("cmpi", &[Value("predicate", Form::Numbered(INTEGER_TESTS)), Text(","), Operands, Dictionary, COMPARED]),
        ("cmpf", &[Value("predicate", Form::Numbered(FLOAT_TESTS)), Text(","), Operands, FAST_MATH, Dictionary, COMPARED]),
        ("select", &[Operands, Dictionary, SELECTED]),
        ("trunci", &[Operands, OVERFLOW, Dictionary, Conversion("to")]),
        ("index_cast index_castui extsi extui extf truncf sitofp uitofp fptosi", &[Operands, Dictionary, Conversion("to")]),
    ]],
    has_properties: true,
    modernize: store_number_as_elements,
    ..Syntax::GENERIC
};

/// Stores a constant that is one number as all other constants are, so that passes see it.
fn store_number_as_elements(_: &OpDef, attributes: &mut Attributes) {
    let (number, ty): (Scalar, Type) = match attributes.get("value") {
        Some(&Attribute::Bool(value)) => (value.into(), DType::Bool.into()),
        Some(Attribute::Int(value, ty)) => ((*value).into(), ty.clone()),
        Some(Attribute::Float(value, dtype)) => (value.get().into(), (*dtype).into()),
        _ => return,
    };
    let data = ty.storage().and_then(|dtype| Tensor::full(dtype, &[], number).ok());
    attributes.set("value", data.and_then(|data| Elements::new(ty, data).ok()));
}

op! {
    /// The number or tensor `value`.
    Constant "arith.constant" Constant() { value: Elements } -> result
}

impl Rules for Constant {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        one(self.value.ty().clone())
    }

    fn evaluate(&self, _: &Run) -> Result<Data> {
        single(self.value.tensor()?)
    }
}

/// The kinds of number that ops take and give.
#[derive(Clone, Copy)]
enum Kind {
    Integers,
    Floats,
}
use Kind::{Floats, Integers};

impl Kind {
    fn expect(self, ty: &Type) -> Result<Type> {
        // Other widths, such as `i7`, are stored wider and so would not wrap where they should.
        let dtype = if *ty.element() == index() { ty.storage() } else { ty.dtype() };
        let (fits, wanted) = match self {
            Integers => (
                dtype.and_then(DType::integer_range).is_some(),
                "indices or integers of a usual width",
            ),
            Floats => (dtype.is_some_and(DType::is_float), "floats"),
        };
        ensure!(fits, "needs {wanted}, but got {ty}");
        Ok(ty.clone())
    }
}

fn same_type(lhs: &Operand, rhs: &Operand) -> Result<Type> {
    lhs.ty
        .merge(&rhs.ty)
        .ok_or_else(|| error!("needs operands of one type, but got {} and {}", lhs.ty, rhs.ty))
}

/// How an op reads an element, given its width.
type Reading<T> = fn(Scalar, u32) -> T;

const SIGNED: Reading<i128> = |value, bits| value.to_i128() << (128 - bits) >> (128 - bits);
const UNSIGNED: Reading<i128> = |value, bits| value.to_i128() & ((1 << bits) - 1);
const FLOAT: Reading<f64> = |value, _| value.to_f64();

/// Applies `formula` to each set of elements. It gives `None` for a division by zero.
fn map<T, R: Into<Scalar>, const N: usize>(
    operands: [&Operand; N],
    read: Read,
    reading: Reading<T>,
    result: &Type,
    formula: impl Fn([T; N]) -> Option<R>,
) -> Result<Tensor> {
    let inputs = operands.iter().map(|operand| read(operand)).collect::<Result<Vec<_>>>()?;
    let dtype = result.storage().ok_or_else(|| error!("cannot compute a {result}"))?;
    let mut is_defined = true;
    let tensor = Tensor::from_fn(dtype, inputs[0].shape(), |at| {
        let value = formula(std::array::from_fn(|index| {
            reading(inputs[index].at(at), inputs[index].dtype().bits())
        }));
        is_defined &= value.is_some();
        match value.map_or(Scalar::Int(0), Into::into) {
            Scalar::Int(value) if dtype == DType::Bool => Scalar::Int(value & 1),
            value => value,
        }
    })?;
    ensure!(is_defined, "division by zero");
    Ok(tensor)
}

macro_rules! binary {
    ($($doc:literal $name:literal $view:ident $kind:ident $reading:ident |$a:ident, $b:ident| $formula:expr;)*) => {
        $(op! {
            #[doc = $doc]
            Pure $name $view(lhs: Any, rhs: Any) -> result
        }

        computed! {
            $view: |op, read| $kind.expect(&same_type(&op.lhs, &op.rhs)?)?,
                map([&op.lhs, &op.rhs], read, $reading, &op.lhs.ty, |[$a, $b]| $formula)?;
        })*
    };
}

binary! {
    "Adds integers." "arith.addi" AddI Integers SIGNED |a, b| Some(a + b);
    "Subtracts integers." "arith.subi" SubI Integers SIGNED |a, b| Some(a - b);
    "Multiplies integers." "arith.muli" MulI Integers SIGNED |a, b| Some(a * b);
    "Divides signed integers, towards zero." "arith.divsi" DivSI Integers SIGNED |a, b| a.checked_div(b);
    "Divides unsigned integers." "arith.divui" DivUI Integers UNSIGNED |a, b| a.checked_div(b);
    "Divides signed integers, upwards." "arith.ceildivsi" CeilDivSI Integers SIGNED |a, b| floor_divide(-a, b).map(|q| -q);
    "Divides signed integers, downwards." "arith.floordivsi" FloorDivSI Integers SIGNED |a, b| floor_divide(a, b);
    "The remainder, with the sign of `lhs`." "arith.remsi" RemSI Integers SIGNED |a, b| a.checked_rem(b);
    "The remainder of unsigned integers." "arith.remui" RemUI Integers UNSIGNED |a, b| a.checked_rem(b);
    "The larger signed integer." "arith.maxsi" MaxSI Integers SIGNED |a, b| Some(a.max(b));
    "The smaller signed integer." "arith.minsi" MinSI Integers SIGNED |a, b| Some(a.min(b));
    "The larger unsigned integer." "arith.maxui" MaxUI Integers UNSIGNED |a, b| Some(a.max(b));
    "The smaller unsigned integer." "arith.minui" MinUI Integers UNSIGNED |a, b| Some(a.min(b));
    "The bits that both have." "arith.andi" AndI Integers SIGNED |a, b| Some(a & b);
    "The bits that either has." "arith.ori" OrI Integers SIGNED |a, b| Some(a | b);
    "The bits that only one has." "arith.xori" XOrI Integers SIGNED |a, b| Some(a ^ b);
    "Adds floats." "arith.addf" AddF Floats FLOAT |a, b| Some(a + b);
    "Subtracts floats." "arith.subf" SubF Floats FLOAT |a, b| Some(a - b);
    "Multiplies floats." "arith.mulf" MulF Floats FLOAT |a, b| Some(a * b);
    "Divides floats." "arith.divf" DivF Floats FLOAT |a, b| Some(a / b);
    "The remainder, with the sign of `lhs`." "arith.remf" RemF Floats FLOAT |a, b| Some(a % b);
    "The larger float, or NaN if either is." "arith.maximumf" MaximumF Floats FLOAT |a, b| Some(maximum(a, b));
    "The smaller float, or NaN if either is." "arith.minimumf" MinimumF Floats FLOAT |a, b| Some(-maximum(-a, -b));
}

fn floor_divide(a: i128, b: i128) -> Option<i128> {
    (a * b.signum()).checked_div_euclid(b.abs())
}

fn maximum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { std::cmp::max_by(a, b, f64::total_cmp) }
}

macro_rules! casts {
    ($($doc:literal $name:literal $view:ident $from:ident $reading:ident $to:ident;)*) => {
        $(op! {
            #[doc = $doc]
            Pure $name $view(operand: Any) -> result
        }

        computed! {
            $view: |op, read| with_element(&$from.expect(&op.operand.ty)?, $to.expect(op.declared.one()?)?.element().clone()),
                map([&op.operand], read, $reading, op.declared.one()?, |[x]| Some(x))?;
        })*
    };
}

casts! {
    "Converts between indices and signed integers." "arith.index_cast" IndexCast Integers SIGNED Integers;
    "Converts between indices and unsigned integers." "arith.index_castui" IndexCastUI Integers UNSIGNED Integers;
    "Widens signed integers." "arith.extsi" ExtSI Integers SIGNED Integers;
    "Widens unsigned integers." "arith.extui" ExtUI Integers UNSIGNED Integers;
    "Keeps the low bits." "arith.trunci" TruncI Integers SIGNED Integers;
    "Widens floats." "arith.extf" ExtF Floats FLOAT Floats;
    "Rounds to narrower floats." "arith.truncf" TruncF Floats FLOAT Floats;
    "Converts signed integers to floats." "arith.sitofp" SIToFP Integers SIGNED Floats;
    "Converts unsigned integers to floats." "arith.uitofp" UIToFP Integers UNSIGNED Floats;
    "Rounds floats towards zero, to signed integers." "arith.fptosi" FPToSI Floats FLOAT Integers;
}

op! {
    /// Negates floats.
    Pure "arith.negf" NegF(operand: Any) -> result
}

op! {
    /// Compares integers.
    Pure "arith.cmpi" CmpI(lhs: Any, rhs: Any) { predicate: usize } -> result
}

op! {
    /// Compares floats. A test that starts with `u` holds if either is NaN.
    Pure "arith.cmpf" CmpF(lhs: Any, rhs: Any) { predicate: usize } -> result
}

op! {
    /// Chooses between two values, or between their elements.
    Pure "arith.select" Select(condition: Any, true_value: Any, false_value: Any) -> result
}

computed! {
    NegF: |op, read| Floats.expect(&op.operand.ty)?, map([&op.operand], read, FLOAT, &op.operand.ty, |[x]| Some(-x))?;
    CmpI: |op, read| compared(Integers.expect(&same_type(&op.lhs, &op.rhs)?)?, op.predicate, INTEGER_TESTS)?, {
        let test = INTEGER_TESTS[op.predicate];
        let reading = if test.starts_with('u') { UNSIGNED } else { SIGNED };
        map([&op.lhs, &op.rhs], read, reading, op.declared.one()?, |[a, b]| Some(holds(test, Some(a.cmp(&b)))))?
    };
    CmpF: |op, read| compared(Floats.expect(&same_type(&op.lhs, &op.rhs)?)?, op.predicate, FLOAT_TESTS)?, {
        let test = FLOAT_TESTS[op.predicate];
        map([&op.lhs, &op.rhs], read, FLOAT, op.declared.one()?, |[a, b]| Some(holds(test, a.partial_cmp(&b))))?
    };
    Select: |op, read| op.result_type()?, op.compute(read)?;
}

fn compared(ty: Type, predicate: usize, tests: &[&str]) -> Result<Type> {
    ensure!(
        predicate < tests.len(),
        "needs a 'predicate' below {}, but got {predicate}",
        tests.len()
    );
    Ok(with_element(&ty, DType::Bool))
}

fn holds(test: &str, order: Option<Ordering>) -> bool {
    let Some(order) = order else { return test.starts_with('u') || test == "true" };
    match &test[test.len() - 2..] {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        "gt" => order.is_gt(),
        "ge" => order.is_ge(),
        _ => matches!(test, "ord" | "true"),
    }
}

impl Select {
    fn result_type(&self) -> Result<Type> {
        let (ty, condition) = (same_type(&self.true_value, &self.false_value)?, &self.condition.ty);
        if *condition != Type::from(DType::Bool)
            && !condition.is_compatible(&with_element(&ty, DType::Bool))
        {
            bail!("needs one boolean, or one for each element of {ty}, but got {condition}");
        }
        Ok(ty)
    }

    fn compute(&self, read: Read) -> Result<Tensor> {
        let condition = read(&self.condition)?;
        if condition.rank() == 0 {
            return read(if condition.at(0).is_zero() {
                &self.false_value
            } else {
                &self.true_value
            });
        }
        let (yes, no) = (read(&self.true_value)?, read(&self.false_value)?);
        Ok(Tensor::from_fn(yes.dtype(), yes.shape(), |at| {
            if condition.at(at).is_zero() { no.at(at) } else { yes.at(at) }
        })?)
    }
}

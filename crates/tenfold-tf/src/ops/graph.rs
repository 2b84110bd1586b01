//! The ops that hold a graph together: constants, inputs, identities and assertions.

use tenfold_ir::Signature;

use super::prelude::*;
use crate::host::Kernel;

family![
    Const,
    Placeholder,
    PlaceholderWithDefault,
    NoOp,
    Identity,
    IdentityN,
    StopGradient,
    PreventGradient,
    Snapshot,
    GuaranteeConst,
    DeepCopy,
    EnsureShape,
    CheckNumerics,
    Assert,
    CheckNumericsV2,
    DeviceIndex,
    FakeParam,
];

op! {
    /// A constant tensor.
    Constant "tf.Const" Const() { value: Elements } -> output
}

impl Rules for Const {
    fn infer(&self) -> Result<Type> {
        Ok(self.value.ty().clone())
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.tensor(self.value.clone()))
    }
}

op! {
    /// An input of the graph.
    Effectful "tf.Placeholder" Placeholder()
        { dtype: Type => derived::element, shape: Shape => derived::shape } -> output
}

impl Rules for Placeholder {
    const LOWERS: bool = false;

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(self.shape.clone(), self.dtype.clone()))
    }

    fn lower(&self, _: &Lowering) -> Result<Value> {
        Err(error!("needs a value").help("give this tensor as an input"))
    }
}

op! {
    /// An input of the graph, which is `input` unless the caller gives it.
    Pure "tf.PlaceholderWithDefault" PlaceholderWithDefault(input: Tensor)
        { shape: Shape => derived::shape } -> output
}

impl Rules for PlaceholderWithDefault {
    fn infer(&self) -> Result<Type> {
        self.input.with_shape(self.shape.clone())
    }

    fn lower(&self, _: &Lowering) -> Result<Value> {
        Ok(self.input.value)
    }
}

op! {
    /// Does nothing; a graph hangs control edges on it.
    Pure "tf.NoOp" NoOp()
}

impl Rules for NoOp {
    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn lower(&self, _: &Lowering) -> Result<()> {
        Ok(())
    }
}

/// Gives the rules of an op that passes its operand on, and any further ones.
macro_rules! passes_on {
    ($view:ident.$operand:ident $($rules:tt)*) => {
        impl Rules for $view {
            fn infer(&self) -> Result<Type> {
                Ok(self.$operand.ty.clone())
            }

            fn lower(&self, _: &Lowering) -> Result<Value> {
                Ok(self.$operand.value)
            }

            $($rules)*
        }
    };
}

op! {
    /// Gives `input`.
    Pure "tf.Identity" Identity(input: Tensor) -> output
}

passes_on! {
    Identity.input

    fn simplify(&self, _: &Builder) -> Option<Values> {
        Some([self.input.value][..].into())
    }
}

op! {
    /// Gives `input`; no gradient flows back through it.
    Pure "tf.StopGradient" StopGradient(input: Tensor) -> output
}
passes_on!(StopGradient.input);

op! {
    /// Gives `input`; asking for its gradient is an error.
    Pure "tf.PreventGradient" PreventGradient(input: Tensor) { message: Name = "".into() } -> output
}
passes_on!(PreventGradient.input);

op! {
    /// Gives a copy of `input`.
    Pure "tf.Snapshot" Snapshot(input: Tensor) -> output
}
passes_on!(Snapshot.input);

op! {
    /// Gives `input`, with a promise that it never changes.
    Pure "tf.GuaranteeConst" GuaranteeConst(input: Tensor) -> output
}
passes_on!(GuaranteeConst.input);

op! {
    /// Gives a copy of `x`.
    Pure "tf.DeepCopy" DeepCopy(x: Tensor) -> y
}
passes_on!(DeepCopy.x);

op! {
    /// Gives its operands; a custom gradient hangs on it.
    Pure "tf.IdentityN" IdentityN(input: [Tensor]) -> [output]
}

impl Rules for IdentityN {
    fn infer(&self) -> Result<Vec<Type>> {
        Ok(self.input.iter().map(|input| input.ty.clone()).collect())
    }

    fn lower(&self, _: &Lowering) -> Result<Vec<Value>> {
        Ok(self.input.iter().map(|input| input.value).collect())
    }
}

op! {
    /// Gives `input`, which must have the shape `shape`.
    Pure "tf.EnsureShape" EnsureShape(input: Tensor) { shape: Shape } -> output
}

impl Rules for EnsureShape {
    fn infer(&self) -> Result<Type> {
        let (found, expected) = (self.input.shape(), &self.shape);
        let shape = found.merge(expected);
        let shape = shape.ok_or_else(|| error!("needs the shape {expected}, but got {found}"))?;
        Ok(self.input.ty.with_shape(shape))
    }

    fn lower(&self, _: &Lowering) -> Result<Value> {
        Ok(self.input.value)
    }
}

op! {
    /// Gives `tensor`, which must hold no NaN or infinity.
    Effectful "tf.CheckNumerics" CheckNumerics(tensor: Float) { message: Name } -> output
}

impl Rules for CheckNumerics {
    fn infer(&self) -> Result<Type> {
        Ok(self.tensor.ty.clone())
    }

    fn lower(&self, b: &Lowering) -> Result<Value> {
        let x = b.expr(&self.tensor);
        let message =
            format!("found {{}} in a tensor that must be finite: {}", literal(&self.message));
        b.require(x.is_finite(), &message, &[x]);
        Ok(self.tensor.value)
    }
}

op! {
    /// Stops the run with `data` as its message unless `condition` holds.
    Effectful "tf.Assert" Assert(condition: Bool, data: [Tensor]) { summarize: i64 = 3 }
}

impl Rules for Assert {
    const ON_STRINGS: Option<Kernel> = Some(|op, _| Assert::from_view(op)?.run());

    fn verify(&self) -> Result<()> {
        self.condition.expect_one_element("condition")
    }

    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn lower(&self, b: &Lowering) -> Result<()> {
        let mut message = String::from("failed:");
        let mut shown = Vec::new();
        for item in &self.data {
            let text = item.tensor().and_then(|tensor| Some(tensor.as_strings().ok()?.join(&b' ')));
            match text {
                Some(text) => message += &format!(" {}", literal(&String::from_utf8_lossy(&text))),
                None => {
                    message += " {}";
                    shown.push(b.expr(item));
                }
            }
        }
        b.require(b.expr(&self.condition).reshape([0; 0]), &message, &shown);
        Ok(())
    }
}

impl Assert {
    fn run(&self) -> Result<Vec<Tensor>> {
        self.verify()?;
        if self.condition.slice::<bool>()?[0] {
            return Ok(Vec::new());
        }
        let mut message = String::from("failed:");
        for item in &self.data {
            message += &match item.strings() {
                Ok(strings) => {
                    let shown =
                        strings.iter().take(self.summarize.try_into().unwrap_or(usize::MAX));
                    shown.map(|text| format!(" {}", String::from_utf8_lossy(text))).collect()
                }
                Err(_) => format!(" {}", item.data()?),
            };
        }
        Err(error!("{message}"))
    }
}

/// A model's own text, for a message in which `{}` stands for a value.
fn literal(text: &str) -> String {
    text.replace("{}", "{ }")
}

op! {
    /// Like `tf.CheckNumerics`.
    Effectful "tf.CheckNumericsV2" CheckNumericsV2(tensor: Float) { message: Name } -> output
}

impl Rules for CheckNumericsV2 {
    fn infer(&self) -> Result<Type> {
        Ok(self.tensor.ty.clone())
    }

    fn lower(&self, b: &Lowering) -> Result<Value> {
        let CheckNumericsV2 { tensor, message, declared } = self.clone();
        CheckNumerics { tensor, message, declared }.lower(b)
    }
}

op! {
    /// The place of `CPU` among `device_names`, or their number.
    Pure "tf.DeviceIndex" DeviceIndex() { device_names: List<Name> } -> index
}

impl Rules for DeviceIndex {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::I32))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        Ok(b.scalar(
            DType::I32,
            self.device_names.iter().take_while(|name| name.as_str() != "CPU").count(),
        ))
    }
}

op! {
    /// Stands for a value that only another branch computes. Unknown sizes are 0.
    Pure "tf.FakeParam" FakeParam() { dtype: Type => derived::element, shape: Shape => derived::shape } -> output
}

impl Rules for FakeParam {
    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(self.shape.clone(), self.dtype.clone()))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let dtype =
            self.dtype.dtype().ok_or_else(|| error!("cannot stand for a {}", self.dtype))?;
        Ok(b.full(
            dtype,
            self.shape.dims().unwrap_or_default().iter().map(|dim| dim.get().unwrap_or(0)),
            0,
        ))
    }
}

gradients! { |op, g|
    Identity | Snapshot | DeepCopy | GuaranteeConst | EnsureShape | PlaceholderWithDefault() => g;
    IdentityN() => op.given.clone();
    CheckNumerics | CheckNumericsV2() => {
        let message = format!("the gradient of: {}", op.attribute::<Name>("message")?);
        g.named(op.name, &[], |new| new.attribute("message", Name::from(message)))
    };
    PreventGradient() => {
        let message: Name = op.attribute("message")?;
        Err::<(), _>(error!("is an error, which the model explains as '{message}'"))?
    };
}

//! Computes and checks sizes in the program, with only the ops that shape refinement folds.

use rustc_hash::FxHashMap;
use tenfold_hlo::{Build, Expr, ops};
use tenfold_ir::{Context, DType, Name, NewOp, Op, Result, Type, bail, ensure};

use super::Symbolic;
use super::size::{Atom, Polynomial, Size};

/// The scalars that the function's own block has computed so far.
#[derive(Default)]
pub struct Computed<'a> {
    atoms: Vec<Expr<'a>>,
    polynomials: FxHashMap<Polynomial, Expr<'a>>,
}

impl<'a> Symbolic<'a> {
    /// A size as an `int64` scalar.
    pub fn scalar(&self, size: Size<'a>) -> Expr<'a> {
        let build = || {
            // In the order of their making, each atom finds those that it refers to.
            let count = || self.computed.borrow().atoms.len();
            let needed = size.terms().keys().flatten().max().map_or(0, |newest| newest + 1);
            while let Some(atom) = self.algebra.atom(count()).filter(|_| count() < needed) {
                let value = self.compute_atom(&atom);
                self.computed.borrow_mut().atoms.push(value);
            }
            let scalar = self.compute(&size.terms());
            self.record_contents(scalar, vec![size]);
            scalar
        };
        self.unevaluated(|| self.b.within(self.entry, build))
    }

    /// Sizes as an `int64` vector.
    pub fn vector(&self, sizes: &[Size<'a>]) -> Result<Expr<'a>> {
        self.tensor(sizes, &Type::ranked(&[sizes.len()], DType::I64))
    }

    /// A tensor of the static type `ty` with these elements.
    pub fn tensor(&self, elements: &[Size<'a>], ty: &Type) -> Result<Expr<'a>> {
        let (dims, dtype) = (ty.static_dims()?, ty.dtype().unwrap_or(DType::I64));
        let flat = match elements.iter().map(|size| size.get()).collect::<Option<Vec<i64>>>() {
            Some(values) => self.b.vector(DType::I64, values),
            None => {
                let scalars: Vec<Expr> = elements.iter().map(|&size| self.scalar(size)).collect();
                self.b.stack(&scalars, 0)
            }
        };
        let tensor = flat.reshape(dims).convert(dtype);
        self.record_contents(tensor, elements.to_vec());
        Ok(tensor)
    }

    fn compute(&self, terms: &Polynomial) -> Expr<'a> {
        if let Some(&known) = self.computed.borrow().polynomials.get(terms) {
            return known;
        }
        let parts = terms.iter().rev().map(|(monomial, &factor)| {
            let computed = self.computed.borrow();
            let factor =
                (factor != 1 || monomial.is_empty()).then(|| self.b.scalar(DType::I64, factor));
            monomial.iter().map(|&atom| computed.atoms[atom]).chain(factor).reduce(|a, b| a * b)
        });
        let total = parts.flatten().reduce(|a, b| a + b);
        let total = total.unwrap_or_else(|| self.b.scalar(DType::I64, 0));
        self.computed.borrow_mut().polynomials.insert(terms.clone(), total);
        total
    }

    fn compute_atom(&self, atom: &Atom) -> Expr<'a> {
        match atom {
            Atom::Axis(tensor, axis) => {
                let size = self
                    .b
                    .expr(tensor)
                    .op::<ops::GetDimensionSize>(&[], |op| op.attribute("dimension", *axis));
                self.record_contents(size, vec![self.algebra.axis(*tensor, *axis)]);
                size.convert(DType::I64)
            }
            Atom::Quotient(dividend, divisor) => {
                let (a, b) = (self.compute(dividend), self.compute(divisor));
                match self.algebra.size(dividend.clone()).is_natural() {
                    true => a / b,
                    false => a.lt(0).select(a - b + 1, a) / b,
                }
            }
            Atom::Max(a, b) => self.compute(a).maximum(self.compute(b)),
            Atom::Min(a, b) => self.compute(a).minimum(self.compute(b)),
            Atom::IfNatural(test, then, otherwise) => {
                self.compute(test).ge(0).select(self.compute(then), self.compute(otherwise))
            }
            Atom::Broadcast(sizes) => {
                let sizes = sizes.iter().map(|size| self.compute(size));
                let size = sizes.reduce(|size, next| size.eq(1).select(next, size));
                size.unwrap_or_else(|| self.b.scalar(DType::I64, 1))
            }
            Atom::Whole(terms) => self.compute(terms),
        }
    }

    /// Has the program refuse inputs for which the two differ, and takes them as equal from now on.
    pub fn require_equal(&self, a: Size<'a>, b: Size<'a>, what: &str) -> Result<()> {
        if a == b {
            return Ok(());
        }
        ensure!(!a.differs_from(b), "needs {what} to be equal, but they never are");
        let shown = [self.scalar(a), self.scalar(b)];
        let message = format!("{what} must be equal, but are {{0}} and {{1}}");
        self.assert(|| shown[0].eq(shown[1]), &message, &shown)?;
        a.assume_equal(b);
        Ok(())
    }

    /// Has the program refuse inputs for which `size` is negative.
    pub fn require_natural(&self, size: Size<'a>, what: &str) -> Result<()> {
        if size.is_natural() {
            return Ok(());
        }
        ensure!(!size.is_negative(), "needs {what} not to be negative");
        let shown = self.scalar(size);
        self.assert(|| shown.ge(0), &format!("{what} must not be negative, but is {{0}}"), &[shown])
    }

    fn assert(
        &self,
        holds: impl FnOnce() -> Expr<'a>,
        message: &str,
        shown: &[Expr<'a>],
    ) -> Result<()> {
        self.b.within(self.entry, || {
            let operands = Expr::finish_all([holds()].iter().chain(shown).copied())?;
            let place = self.b.location().to_string().replace(['{', '}'], "");
            let op = NewOp::new::<ops::CustomCall>(&operands)
                .attribute("call_target_name", Name::new_static("shape_assertion"))
                .attribute("has_side_effect", true)
                .attribute("error_message", Name::from(format!("{message} ({place})")));
            self.b.insert(op).map(drop)
        })
    }

    /// Adds an assertion for each check that always runs and that depends on sizes alone.
    pub fn assert_checks_of_sizes(&self) -> Result<()> {
        let ops: Vec<Op> = self.b.module().ops(self.entry).collect();
        for op in ops {
            let Some(check) = self.b.module().view::<ops::Check>(op) else { continue };
            let Some(truths) = self.symbolic_contents(check.condition.value) else { continue };
            let location = self.b.module().location(op).clone();
            let message = check.message.replace("{}", "?").replace(['{', '}'], "");
            let holds = truths.into_iter().fold(self.int(1), Size::min);
            self.b.set_location(location.clone());
            let asserted = || match holds.get() {
                Some(0) => bail!("{message}"),
                Some(_) => Ok(()),
                None => self.assert(|| self.scalar(holds).ne(0), &message, &[]),
            };
            asserted().at(&location)?;
        }
        Ok(())
    }
}

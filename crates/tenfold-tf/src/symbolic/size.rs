//! Integers that follow from unknown sizes, as polynomials in a normal form.
//!
//! Two sizes that compare equal are equal for all inputs. Two that do not may still be, so callers
//! treat that as "not known". The only fact assumed of an unknown size is that it is not negative.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, Sub};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tenfold_ir::{Dim, Value};

/// A product of atoms, by their ascending indices.
pub type Monomial = SmallVec<[usize; 2]>;
/// A sum of monomials, each with a factor that is not zero.
pub type Polynomial = BTreeMap<Monomial, i64>;

/// A factor with more atoms than this is not multiplied out, so that polynomials stay small.
const LARGEST_EXPANDED: usize = 16;

/// What is no sum or product. It refers only to atoms that were made before it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Atom {
    /// The size of an axis of a tensor.
    Axis(Value, usize),
    /// Rounded down; the divisor is positive.
    Quotient(Polynomial, Polynomial),
    Max(Polynomial, Polynomial),
    Min(Polynomial, Polynomial),
    /// The second unless the first is negative, and else the third.
    IfNatural(Polynomial, Polynomial, Polynomial),
    /// The first of these that is not 1, or else 1.
    Broadcast(Vec<Polynomial>),
    Whole(Polynomial),
}

/// The sizes of one function.
#[derive(Default)]
pub struct Algebra {
    polynomials: RefCell<Vec<Polynomial>>,
    /// Each atom, and whether it is never negative.
    atoms: RefCell<Vec<(Atom, bool)>>,
    indices: RefCell<FxHashMap<Atom, usize>>,
    /// The atoms that are known to equal a polynomial of earlier ones.
    solved: RefCell<FxHashMap<usize, Polynomial>>,
}

#[derive(Clone, Copy)]
pub struct Size<'a> {
    algebra: &'a Algebra,
    index: usize,
}

impl Algebra {
    pub fn constant(&self, value: i64) -> Size<'_> {
        self.size(sum([(Monomial::new(), value)]))
    }

    pub fn axis(&self, tensor: Value, axis: usize) -> Size<'_> {
        self.size_of_atom(Atom::Axis(tensor, axis), true)
    }

    pub fn product<'a>(&'a self, factors: &[Size<'a>]) -> Size<'a> {
        factors.iter().fold(self.constant(1), |product, &factor| product * factor)
    }

    pub fn atom(&self, index: usize) -> Option<Atom> {
        self.atoms.borrow().get(index).map(|(atom, _)| atom.clone())
    }

    pub fn size(&self, terms: Polynomial) -> Size<'_> {
        let mut polynomials = self.polynomials.borrow_mut();
        polynomials.push(terms);
        Size { algebra: self, index: polynomials.len() - 1 }
    }

    fn size_of_atom(&self, atom: Atom, is_natural: bool) -> Size<'_> {
        let index = *self.indices.borrow_mut().entry(atom.clone()).or_insert_with(|| {
            let mut atoms = self.atoms.borrow_mut();
            atoms.push((atom, is_natural));
            atoms.len() - 1
        });
        self.size(sum([(smallvec![index], 1)]))
    }
}

fn sum(terms: impl IntoIterator<Item = (Monomial, i64)>) -> Polynomial {
    let mut total = Polynomial::new();
    for (monomial, factor) in terms {
        let slot = total.entry(monomial).or_default();
        *slot = slot.wrapping_add(factor);
    }
    total.retain(|_, factor| *factor != 0);
    total
}

fn product(left: &Polynomial, right: &Polynomial) -> Polynomial {
    sum(left.iter().flat_map(|(one, factor)| {
        right.iter().map(move |(other, by)| {
            let mut atoms: Monomial = one.iter().chain(other).copied().collect();
            atoms.sort_unstable();
            (atoms, factor.wrapping_mul(*by))
        })
    }))
}

/// `monomial` without `atoms`, if it has them all.
fn without(monomial: &Monomial, atoms: &[usize]) -> Option<Monomial> {
    let mut rest = monomial.clone();
    for atom in atoms {
        rest.remove(rest.iter().position(|own| own == atom)?);
    }
    Some(rest)
}

impl<'a> Size<'a> {
    /// The normal form, given all that is known by now.
    pub fn terms(self) -> Polynomial {
        let mut terms = self.algebra.polynomials.borrow()[self.index].clone();
        let solved = self.algebra.solved.borrow();
        while let Some(&atom) = terms.keys().flatten().find(|atom| solved.contains_key(atom)) {
            terms = sum(terms.into_iter().flat_map(|(monomial, factor)| {
                match without(&monomial, &[atom]) {
                    Some(rest) => product(&sum([(rest, factor)]), &solved[&atom]),
                    None => sum([(monomial, factor)]),
                }
            }));
        }
        terms
    }

    /// The value, if it is the same for all inputs.
    pub fn get(self) -> Option<i64> {
        let terms = self.terms();
        terms.keys().all(Monomial::is_empty).then(|| terms.values().sum())
    }

    pub fn to_dim(self) -> Dim {
        self.get().map_or(Dim::UNKNOWN, Dim::from_signed)
    }

    fn lone_atom(self) -> Option<usize> {
        let terms = self.terms();
        let (monomial, &factor) = terms.first_key_value()?;
        (terms.len() == 1 && monomial.len() == 1 && factor == 1).then(|| monomial[0])
    }

    fn as_atom(self) -> Option<Atom> {
        self.algebra.atom(self.lone_atom()?)
    }

    /// Takes it as a fact that the two are equal. The caller must have the program check that.
    pub fn assume_equal(self, other: Size<'a>) {
        for (one, other) in [(self, other.terms()), (other, self.terms())] {
            let is_newest = |atom: &usize| other.keys().flatten().all(|earlier| earlier < atom);
            if let Some(atom) = one.lone_atom().filter(is_newest) {
                self.algebra.solved.borrow_mut().insert(atom, other);
                return;
            }
        }
    }

    fn has_no_negative_term(self) -> bool {
        let atoms = self.algebra.atoms.borrow();
        let terms = self.terms();
        terms.iter().all(|(monomial, &factor)| factor > 0 && monomial.iter().all(|&at| atoms[at].1))
    }

    /// Whether this is known never to be negative.
    pub fn is_natural(self) -> bool {
        // A maximum that is added, or a minimum that is taken away, is bounded by either operand.
        let is_bounded = |(monomial, factor): (Monomial, i64)| {
            let [index] = monomial[..] else { return false };
            let bounds = match self.algebra.atom(index) {
                Some(Atom::Max(a, b)) if factor > 0 => [a, b],
                Some(Atom::Min(a, b)) if factor < 0 => [a, b],
                _ => return false,
            };
            let rest = self - self.algebra.size(sum([(monomial, factor)]));
            bounds
                .into_iter()
                .any(|bound| (rest + self.algebra.size(bound) * factor).has_no_negative_term())
        };
        self.has_no_negative_term() || self.terms().into_iter().any(is_bounded)
    }

    /// Whether this is known always to be negative.
    pub fn is_negative(self) -> bool {
        (-self - 1).is_natural()
    }

    /// Whether the two are known never to be equal.
    pub fn differs_from(self, other: Size<'a>) -> bool {
        (self - other).is_negative() || (other - self).is_negative()
    }

    pub fn max(self, other: impl IntoSize<'a>) -> Size<'a> {
        let other = other.beside(self);
        if (self - other).is_natural() {
            return self;
        }
        if (other - self).is_natural() {
            return other;
        }
        let [a, b] = self.ordered_with(other);
        self.algebra.size_of_atom(Atom::Max(a, b), self.is_natural() || other.is_natural())
    }

    pub fn min(self, other: impl IntoSize<'a>) -> Size<'a> {
        let other = other.beside(self);
        if (self - other).is_natural() {
            return other;
        }
        if (other - self).is_natural() {
            return self;
        }
        let [a, b] = self.ordered_with(other);
        self.algebra.size_of_atom(Atom::Min(a, b), self.is_natural() && other.is_natural())
    }

    fn ordered_with(self, other: Size<'a>) -> [Polynomial; 2] {
        let mut both = [self.terms(), other.terms()];
        both.sort();
        both
    }

    /// `then` unless this is negative, and else `otherwise`.
    pub fn if_natural(self, then: impl IntoSize<'a>, otherwise: impl IntoSize<'a>) -> Size<'a> {
        let (then, otherwise) = (then.beside(self), otherwise.beside(self));
        if self.is_natural() || then == otherwise {
            return then;
        }
        if self.is_negative() {
            return otherwise;
        }
        let atom = Atom::IfNatural(self.terms(), then.terms(), otherwise.terms());
        self.algebra.size_of_atom(atom, then.is_natural() && otherwise.is_natural())
    }

    /// The size after NumPy's broadcasting, if there is one.
    pub fn broadcast(self, other: Size<'a>) -> Size<'a> {
        let members = |size: Size<'a>| match size.as_atom() {
            Some(Atom::Broadcast(all)) => {
                all.into_iter().map(|one| self.algebra.size(one)).collect()
            }
            _ => vec![size],
        };
        let all = [members(self), members(other)].concat();
        if let Some(&fixed) = all.iter().find(|size| size.get().is_some_and(|size| size != 1)) {
            return fixed;
        }
        let mut open: Vec<Polynomial> =
            all.iter().filter(|size| size.get().is_none()).map(|size| size.terms()).collect();
        open.sort();
        open.dedup();
        match &open[..] {
            [] => self.algebra.constant(1),
            [only] => self.algebra.size(only.clone()),
            _ => self.algebra.size_of_atom(Atom::Broadcast(open), true),
        }
    }

    /// The quotient, rounded down. It means nothing unless `divisor` is positive.
    pub fn floor_div(self, divisor: impl IntoSize<'a>) -> Size<'a> {
        let divisor = divisor.beside(self);
        if let Some(exact) = self.exact_div(divisor) {
            return exact;
        }
        let Some(divisor) = divisor.get().map(|divisor| divisor.max(1)) else {
            let atom = Atom::Quotient(self.terms(), divisor.max(1).terms());
            return self.algebra.size_of_atom(atom, self.is_natural());
        };
        let part = |take: fn(i64, i64) -> i64| {
            let terms = self.terms().into_iter();
            self.algebra.size(sum(terms.map(|(atoms, factor)| (atoms, take(factor, divisor)))))
        };
        let (whole, rest) = (part(i64::div_euclid), part(i64::rem_euclid));
        if rest.get().is_some() {
            return whole;
        }
        let atom = Atom::Quotient(rest.terms(), divisor.beside(self).terms());
        whole + self.algebra.size_of_atom(atom, rest.is_natural())
    }

    /// The quotient, rounded up.
    pub fn ceil_div(self, divisor: i64) -> Size<'a> {
        (self + (divisor - 1)).floor_div(divisor)
    }

    fn exact_div(self, divisor: Size<'a>) -> Option<Size<'a>> {
        let mut terms = divisor.terms();
        let (atoms, by) = terms.pop_first().filter(|&(_, by)| by > 0 && terms.is_empty())?;
        let divide = |(monomial, factor): (Monomial, i64)| {
            Some((without(&monomial, &atoms).filter(|_| factor % by == 0)?, factor / by))
        };
        Some(self.algebra.size(self.terms().into_iter().map(divide).collect::<Option<_>>()?))
    }

    fn as_factor(self) -> Polynomial {
        let terms = self.terms();
        if terms.keys().flatten().count() <= LARGEST_EXPANDED {
            return terms;
        }
        self.algebra.size_of_atom(Atom::Whole(terms), self.is_natural()).terms()
    }
}

/// A size, or a number that stands beside one.
pub trait IntoSize<'a>: Copy {
    fn beside(self, other: Size<'a>) -> Size<'a>;
}

impl<'a> IntoSize<'a> for Size<'a> {
    fn beside(self, _: Size<'a>) -> Size<'a> {
        self
    }
}

impl<'a> IntoSize<'a> for i64 {
    fn beside(self, other: Size<'a>) -> Size<'a> {
        other.algebra.constant(self)
    }
}

impl PartialEq for Size<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index || self.terms() == other.terms()
    }
}

impl<'a, T: IntoSize<'a>> Add<T> for Size<'a> {
    type Output = Size<'a>;

    fn add(self, other: T) -> Size<'a> {
        self.algebra.size(sum(self.terms().into_iter().chain(other.beside(self).terms())))
    }
}

impl<'a, T: IntoSize<'a>> Sub<T> for Size<'a> {
    type Output = Size<'a>;

    fn sub(self, other: T) -> Size<'a> {
        self.add(other.beside(self).neg())
    }
}

impl<'a, T: IntoSize<'a>> Mul<T> for Size<'a> {
    type Output = Size<'a>;

    fn mul(self, other: T) -> Size<'a> {
        self.algebra.size(product(&self.as_factor(), &other.beside(self).as_factor()))
    }
}

impl<'a> Neg for Size<'a> {
    type Output = Size<'a>;

    fn neg(self) -> Size<'a> {
        let terms = self.terms().into_iter();
        self.algebra.size(terms.map(|(atoms, factor)| (atoms, factor.wrapping_neg())).collect())
    }
}

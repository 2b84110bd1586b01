//! What a rule gives to the operands of its op.

use crate::{Result, Value};

/// What one use of a value adds to its gradient.
#[derive(Debug, Clone)]
pub enum Contribution<Part> {
    Whole(Value),
    /// Zeros but for some elements, in a form that only the dialect knows.
    Part(Part),
}

type All<Part> = Vec<Option<Contribution<Part>>>;

/// The contribution to one operand, `()` or `None` for one that gets nothing, or several of these in
/// a tuple, an array or a vector.
pub trait Contributions<Part> {
    fn add_to(self, all: &mut All<Part>) -> Result<()>;
}

impl<Part> Contributions<Part> for Contribution<Part> {
    fn add_to(self, all: &mut All<Part>) -> Result<()> {
        all.push(Some(self));
        Ok(())
    }
}

impl<Part> Contributions<Part> for () {
    fn add_to(self, all: &mut All<Part>) -> Result<()> {
        all.push(None);
        Ok(())
    }
}

impl<Part, T: Contributions<Part>> Contributions<Part> for Option<T> {
    fn add_to(self, all: &mut All<Part>) -> Result<()> {
        match self {
            Some(contribution) => contribution.add_to(all),
            None => ().add_to(all),
        }
    }
}

impl<Part, T: Contributions<Part>> Contributions<Part> for Vec<T> {
    fn add_to(self, all: &mut All<Part>) -> Result<()> {
        self.into_iter().try_for_each(|each| each.add_to(all))
    }
}

impl<Part, T: Contributions<Part>, const N: usize> Contributions<Part> for [T; N] {
    fn add_to(self, all: &mut All<Part>) -> Result<()> {
        self.into_iter().try_for_each(|each| each.add_to(all))
    }
}

macro_rules! tuples {
    ($(($($ty:ident $index:tt),+))*) => {$(
        impl<Part, $($ty: Contributions<Part>),+> Contributions<Part> for ($($ty,)+) {
            fn add_to(self, all: &mut All<Part>) -> Result<()> {
                $(self.$index.add_to(all)?;)+
                Ok(())
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

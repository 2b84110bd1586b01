//! The named results of a call.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use crate::{Tensor, TensorSpec};

/// The results of a call, in the order of [`Signature::outputs`](crate::Signature::outputs).
/// Indexing by a name that is not among them panics.
#[derive(Clone)]
pub struct Outputs {
    pub(crate) specs: Arc<[TensorSpec]>,
    pub(crate) tensors: Vec<Tensor>,
}

impl Outputs {
    /// The output `name`, if there is one.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(self.specs.iter().position(|spec| spec.answers_to(name))?)
    }

    /// Each output with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.specs.iter().map(TensorSpec::name).zip(&self.tensors)
    }
}

impl Index<&str> for Outputs {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| {
            let names: Vec<&str> = self.specs.iter().map(TensorSpec::name).collect();
            panic!("there is no output '{name}'; there are {names:?}")
        })
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

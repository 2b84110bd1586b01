//! The named state that a loaded model's host ops share, such as lookup tables.

use std::any::Any;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;
use tenfold_ir::{Result, error};

type Resource = Arc<dyn Any + Send + Sync>;

/// One for each loaded model. A resource guards its own contents, since calls run side by side.
#[derive(Default)]
pub struct Resources {
    named: RwLock<FxHashMap<Vec<u8>, Resource>>,
}

impl Resources {
    /// The resource `name`, which `make` makes if it is not there yet.
    pub fn get_or_make<T: Any + Send + Sync>(
        &self,
        name: &[u8],
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if self.find(name).is_none() {
            let made = Arc::new(make()?);
            let mut named = self.named.write().unwrap_or_else(PoisonError::into_inner);
            named.entry(name.into()).or_insert(made);
        }
        self.get(name)
    }

    /// The resource `name`, which must be a `T`.
    pub fn get<T: Any + Send + Sync>(&self, name: &[u8]) -> Result<Arc<T>> {
        let shown = || String::from_utf8_lossy(name);
        let found =
            self.find(name).ok_or_else(|| error!("uses '{}', which does not exist", shown()))?;
        found.downcast().map_err(|_| error!("uses '{}', a resource of another kind", shown()))
    }

    fn find(&self, name: &[u8]) -> Option<Resource> {
        self.named.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }
}

//! The named state that a loaded model's host ops share, such as lookup tables.

use std::any::Any;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;
use tenfold_ir::{Result, error};

use super::Files;

type Resource = Arc<dyn Any + Send + Sync>;

/// One for each loaded model. A resource guards its own contents, since calls run side by side.
#[derive(Default)]
pub struct Resources {
    named: RwLock<FxHashMap<Vec<u8>, Resource>>,
    files: Files,
}

impl Resources {
    pub fn new(files: Files) -> Resources {
        Resources { files, ..Resources::default() }
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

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

    /// Takes the resource `name` away, and gives it if it is a `T`.
    pub fn remove<T: Any + Send + Sync>(&self, name: &[u8]) -> Option<Arc<T>> {
        self.named.write().unwrap_or_else(PoisonError::into_inner).remove(name)?.downcast().ok()
    }

    /// Takes the resource `name` away, and tells whether there was one.
    pub fn discard(&self, name: &[u8]) -> bool {
        self.named.write().unwrap_or_else(PoisonError::into_inner).remove(name).is_some()
    }

    fn find(&self, name: &[u8]) -> Option<Resource> {
        self.named.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }
}

//! What a PJRT plugin has compiled.

use tenfold_pjrt::ExecutableStore;
use tenfold_tensor::Buffer;

use super::{Folder, key_of};

impl ExecutableStore for Folder {
    fn get(&self, key: &[&[u8]]) -> Option<Buffer> {
        self.get_bytes(key_of(("executable", key)))
    }

    fn put(&self, key: &[&[u8]], executable: &[u8]) {
        self.put_bytes(key_of(("executable", key)), executable);
    }
}

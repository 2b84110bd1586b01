//! Ops on files. [`Files`](crate::host::Files) decides which they may touch.

use super::prelude::*;
use super::strings::{Strings, TextOperand, vector_of};

family![FileSystemSetConfiguration, ImmutableConst, MatchingFiles, ReadFile, WriteFile];

host_op! {
    /// The bytes of a file.
    Effectful "tf.ReadFile" ReadFile(filename: Text) -> contents
}

impl HostRules for ReadFile {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[], DType::String))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let bytes = host.resources.files().read(self.filename.string("filename")?)?;
        Ok(Tensor::from_strings(&[], vec![bytes])?)
    }
}

host_op! {
    /// Writes a file, and makes the folders that lead to it.
    Effectful "tf.WriteFile" WriteFile(filename: Text, contents: Text)
}

impl HostRules for WriteFile {
    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, host: &Host) -> Result<()> {
        let (path, contents) =
            (self.filename.string("filename")?, self.contents.string("contents")?);
        host.resources.files().write(path, contents, false)
    }
}

host_op! {
    /// The paths that match any of some wildcard patterns, sorted.
    Effectful "tf.MatchingFiles" MatchingFiles(pattern: Text) -> filenames
}

impl HostRules for MatchingFiles {
    fn verify(&self) -> Result<()> {
        ensure!(self.pattern.rank() <= Some(1), "needs 'pattern' to be a scalar or a vector");
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        Ok(vector_of(DType::String))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let (mut paths, mut sorted) = (Vec::new(), Strings::default());
        for pattern in self.pattern.strings()? {
            paths.extend(host.resources.files().matching(pattern)?);
        }
        paths.sort_unstable();
        paths.into_iter().try_for_each(|path| sorted.push(path))?;
        sorted.vector()
    }
}

host_op! {
    /// A constant whose bytes are the start of the file `memory_region_name`.
    Effectful "tf.ImmutableConst" ImmutableConst()
        { dtype: DType => derived::element, shape: Shape => derived::shape, memory_region_name: Name } -> tensor
}

impl HostRules for ImmutableConst {
    fn infer(&self) -> Result<Type> {
        ensure!(self.dtype != DType::String, "cannot hold strings");
        Ok(Type::tensor(self.shape.clone(), self.dtype))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let read = || {
            let (dims, path) = (self.infer()?.static_dims()?, &self.memory_region_name);
            let size = tenfold_tensor::element_count(&dims)?.saturating_mul(self.dtype.width());
            let file = host.resources.files().read(path.as_bytes())?;
            let bytes = file
                .get(..size)
                .ok_or_else(|| error!("needs {size} bytes, but {path} has {}", file.len()))?;
            Ok(Tensor::from_buffer(self.dtype, &dims, tenfold_tensor::Buffer::copy_of(bytes))?)
        };
        host.memo(read).cloned()
    }
}

host_op! {
    /// Sets an option of a file system. Local files have none, so this fails, as in TensorFlow.
    Effectful "tf.FileSystemSetConfiguration" FileSystemSetConfiguration(scheme: Text, key: Text, value: Text)
}

impl HostRules for FileSystemSetConfiguration {
    fn infer(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, _: &Host) -> Result<()> {
        let (scheme, key) = (self.scheme.string("scheme")?, self.key.string("key")?);
        bail!(
            "knows no option '{}' of the file system '{}'",
            key.escape_ascii(),
            scheme.escape_ascii()
        )
    }
}

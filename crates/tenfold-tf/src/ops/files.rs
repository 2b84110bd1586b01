//! Ops on files. [`Files`](crate::host::Files) decides which they may touch.

use super::prelude::*;
use super::strings::{Strings, TextOperand, vector_of};

family![MatchingFiles, ReadFile, WriteFile];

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

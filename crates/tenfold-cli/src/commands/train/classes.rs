//! Labels from the names of folders: each folder in a data set's holds the files of one class.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tenfold::TensorSpec;
use tenfold::internal::type_of;
use tenfold_ir::{DType, Result, Tensor, ensure, error};

use crate::inputs::data::{Batch, is_media};

pub struct Classes {
    /// Sorted. A class's number is its place.
    pub names: Vec<String>,
    pub label: TensorSpec,
}

impl Classes {
    /// The classes, if `roots` are folders whose `files` are images or sounds in further folders.
    pub fn find(roots: &[PathBuf], files: &[PathBuf], label: &TensorSpec) -> Option<Classes> {
        let class = |file: &PathBuf| class_of(roots, file).filter(|_| is_media(file));
        let names: Option<BTreeSet<String>> = files.iter().map(class).collect();
        Some(Classes { names: names?.into_iter().collect(), label: label.clone() })
    }

    /// The number of each row's class, or where the label has room for that, a 1 at that place.
    pub fn labels(&self, roots: &[PathBuf], batch: &Batch) -> Result<Tensor> {
        let number = |row| {
            let file = batch.file(row).unwrap_or_default();
            let class = class_of(roots, Path::new(file));
            let number = self.names.iter().position(|name| Some(name) == class.as_ref());
            number.ok_or_else(|| error!("{file} is not in the folder of a class that is trained"))
        };
        let numbers = (0..batch.count()).map(number).collect::<Result<Vec<_>>>()?;
        let (ty, count) = (type_of(&self.label), self.names.len());
        let (size, dtype) = (batch.size().unwrap_or(1), ty.dtype().unwrap_or(DType::I64));
        let of_row = |row: usize| numbers[row.min(numbers.len() - 1)];
        let width =
            ty.shape().dims().and_then(|dims| dims.get(1)).map(|dim| dim.get().unwrap_or(count));
        let room = if dtype.is_float() { width.unwrap_or(1).max(2) } else { count };
        ensure!(count <= room, "the data has {count} classes, but the output tells {room} apart");
        let at = |place: usize| match width {
            Some(width @ 2..) => i32::from(of_row(place / width) == place % width).into(),
            _ => (of_row(place) as i32).into(),
        };
        Ok(Tensor::from_fn(dtype, &Vec::from_iter([size].into_iter().chain(width)), at)?)
    }
}

fn class_of(roots: &[PathBuf], file: &Path) -> Option<String> {
    let inside = roots.iter().find_map(|root| file.strip_prefix(root).ok())?;
    Some(inside.parent()?.iter().next()?.to_string_lossy().into())
}

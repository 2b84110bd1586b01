//! Ops that write and read checkpoints. [`Files`](crate::host::Files) decides whether they may.

use super::numbers::repeated;
use super::prelude::*;
use super::strings::TextOperand;
use crate::formats::checkpoint::save::{self, Merging, Part, Saved};

family![
    Save,
    SaveSlices,
    SaveV2,
    Restore,
    RestoreSlice,
    RestoreV2,
    MergeV2Checkpoints,
    LoadAndRemapMatrix,
];

/// The only string of an operand, whatever its rank.
fn only<'a>(name: &str, operand: &'a Operand) -> Result<&'a [u8]> {
    operand.expect_one_element(name)?;
    Ok(&operand.strings()?[0])
}

/// The names of `count` tensors, each with its place in a larger one or the empty string.
fn requests<'a>(
    names: &'a Operand,
    places: Option<&Operand>,
    count: usize,
) -> Result<Vec<(&'a [u8], String)>> {
    let (names, places) = (names.strings()?, places.map(Contents::strings).transpose()?);
    let counts = [names.len(), places.map_or(count, <[_]>::len)];
    ensure!(
        counts == [count; 2],
        "needs a name and a slice for each of {count} tensors, but got {counts:?}"
    );
    let place = |at: usize| places.map(|all| String::from_utf8_lossy(&all[at]).into_owned());
    Ok((0..count).map(|at| (&names[at][..], place(at).unwrap_or_default())).collect())
}

macro_rules! savers {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($path:ident $(, $places:ident)?; $tensors:ident) = $save:path;)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Effectful $name $view($path: Text, tensor_names: Text, $($places: Text,)? $tensors: [Tensor])
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<()> {
                Ok(())
            }

            fn run(&self, host: &Host) -> Result<()> {
                let (places, mut parts) = (None$(.or(Some(&self.$places)))?, Vec::new());
                let requests = requests(&self.tensor_names, places, self.$tensors.len())?;
                for ((name, place), tensor) in requests.into_iter().zip(&self.$tensors) {
                    ensure!(tensor.ty.dtype().is_some(), "cannot save a {}", tensor.ty);
                    parts.push(Part::new(name, &place, tensor.data()?)?);
                }
                $save(host.resources.files(), only(stringify!($path), &self.$path)?, &parts)
            }
        }
    )*};
}

savers! {
    /// Writes tensors to a checkpoint of one file.
    "tf.Save" Save(filename; data) = save::save_version_one;
    /// Like `tf.Save`, for slices such as `10 4 0,5:-`: a whole shape, then a range of each axis.
    "tf.SaveSlices" SaveSlices(filename, shapes_and_slices; data) = save::save_version_one;
    /// Writes tensors, or slices of them, to a checkpoint with an index and a shard.
    "tf.SaveV2" SaveV2(prefix, shape_and_slices; tensors) = save::save;
}

fn restore(
    host: &Host,
    path: &[u8],
    requests: Vec<(&[u8], String)>,
    types: &[DType],
) -> Result<Vec<Tensor>> {
    let saved = Saved::open(host.resources.files(), path)?;
    let read = |((name, place), &dtype): ((&[u8], String), &DType)| {
        let (tensor, shown) = (saved.tensor(name, &place)?, name.escape_ascii());
        ensure!(
            tensor.dtype() == dtype,
            "needs '{shown}' to be {dtype}, but finds {}",
            tensor.dtype()
        );
        Ok(tensor)
    };
    requests.into_iter().zip(types).map(read).collect()
}

macro_rules! restorers {
    ($($(#[doc = $doc:literal])* $name:literal $view:ident($($place:ident)?);)*) => {$(
        host_op! {
            $(#[doc = $doc])*
            Effectful $name $view(file_pattern: Text, tensor_name: Text $(, $place: Text)?)
                { dt: DType => derived::element, preferred_shard: i64 = -1 } -> tensor
        }

        impl HostRules for $view {
            fn infer(&self) -> Result<Type> {
                Ok(Type::unranked(self.dt))
            }

            fn run(&self, host: &Host) -> Result<Vec<Tensor>> {
                let requests = requests(&self.tensor_name, None$(.or(Some(&self.$place)))?, 1)?;
                restore(host, only("file_pattern", &self.file_pattern)?, requests, &[self.dt])
            }
        }
    )*};
}

restorers! {
    /// A tensor from the files of `tf.Save` that match a pattern.
    "tf.Restore" Restore();
    /// Like `tf.Restore`, for a slice.
    "tf.RestoreSlice" RestoreSlice(shape_and_slice);
}

host_op! {
    /// Tensors, or slices of them, from a checkpoint of either kind.
    Effectful "tf.RestoreV2" RestoreV2(prefix: Text, tensor_names: Text, shape_and_slices: Text)
        { dtypes: List<DType> => derived::elements } -> [tensors]
}

impl HostRules for RestoreV2 {
    fn infer(&self) -> Result<Vec<Type>> {
        Ok(self.dtypes.iter().map(|&dtype| Type::unranked(dtype)).collect())
    }

    fn run(&self, host: &Host) -> Result<Vec<Tensor>> {
        let requests =
            requests(&self.tensor_names, Some(&self.shape_and_slices), self.dtypes.len())?;
        restore(host, only("prefix", &self.prefix)?, requests, &self.dtypes)
    }
}

host_op! {
    /// Makes one checkpoint of several, which are gone afterwards.
    Effectful "tf.MergeV2Checkpoints" MergeV2Checkpoints(checkpoint_prefixes: Text, destination_prefix: Text)
        { delete_old_dirs: bool = true, allow_missing_files: bool = false }
}

impl HostRules for MergeV2Checkpoints {
    fn infer(&self) -> Result<()> {
        self.checkpoint_prefixes.expect_rank("checkpoint_prefixes", 1)
    }

    fn run(&self, host: &Host) -> Result<()> {
        let merging = Merging {
            removes_folders: self.delete_old_dirs,
            skips_missing: self.allow_missing_files,
        };
        let target = self.destination_prefix.string("destination_prefix")?;
        save::merge(host.resources.files(), self.checkpoint_prefixes.strings()?, target, merging)
    }
}

host_op! {
    /// A saved matrix with its rows and columns rearranged. Where either is mapped to -1, it takes
    /// the next of `initializing_values`. No `col_remapping` keeps the columns.
    Effectful "tf.LoadAndRemapMatrix" LoadAndRemapMatrix(
        ckpt_path: Text, old_tensor_name: Text, row_remapping: Index, col_remapping: Index, initializing_values: Float
    ) { num_rows: usize, num_cols: usize, max_rows_in_memory: i64 = -1 } -> output_matrix
}

impl HostRules for LoadAndRemapMatrix {
    fn verify(&self) -> Result<()> {
        self.row_remapping.expect_shape("row_remapping", &Shape::from_iter([self.num_rows]))?;
        self.col_remapping.expect_rank("col_remapping", 1)
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[self.num_rows, self.num_cols], DType::F32))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let request = requests(&self.old_tensor_name, None, 1)?;
        let old =
            restore(host, only("ckpt_path", &self.ckpt_path)?, request, &[DType::F32])?.remove(0);
        let &[height, width] = old.shape() else {
            bail!("needs a matrix, but finds shape {:?}", old.shape())
        };
        let (rows, mut columns) = (self.row_remapping.i64s()?, self.col_remapping.i64s()?);
        let count = if columns.is_empty() { width } else { columns.len() };
        ensure!(count == self.num_cols, "needs {} columns, but got {count}", self.num_cols);
        let shape = [rows.len(), count];
        let mut matrix = repeated(&shape, 0.0)?;
        if columns.is_empty() && !matrix.is_empty() {
            columns.extend(0..width as i64);
        }
        let fits = |all: &[i64], size: usize| all.iter().all(|&at| at < size as i64);
        ensure!(
            fits(&rows, height) && fits(&columns, width),
            "maps beyond a matrix of {height} by {width}"
        );
        let (old, given) = (old.as_slice::<f32>()?, self.initializing_values.slice::<f32>()?);
        let places = rows.iter().flat_map(|&row| columns.iter().map(move |&column| [row, column]));
        let mut missing = 0;
        for (slot, place) in matrix.iter_mut().zip(places) {
            *slot = match place.map(usize::try_from) {
                [Ok(row), Ok(column)] => old[row * width + column],
                _ => {
                    missing += 1;
                    given.get(missing - 1).copied().unwrap_or_default()
                }
            };
        }
        ensure!(
            missing == given.len(),
            "needs {missing} 'initializing_values', but got {}",
            given.len()
        );
        Ok(Tensor::from_vec(&shape, matrix)?)
    }
}

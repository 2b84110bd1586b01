//! Stacks rows into NumPy arrays. An array's header needs its final shape, so the elements wait
//! in temporary files.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use tenfold_ir::{DType, Tensor};
use tenfold_tf::formats::ragged_key;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::cells::{Cell, Row};
use super::sink::varies;
use crate::numpy::npy;

/// An array that grows along its first axis.
struct Growing {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    /// Each string follows its length.
    elements: BufWriter<File>,
    longest: usize,
}

pub struct Arrays {
    folder: PathBuf,
    /// Whether there is room for only one array.
    is_single: bool,
    arrays: Vec<Growing>,
    /// The largest shape so far of each sparse output.
    dense_shapes: Vec<(String, Vec<i64>)>,
    rows: i64,
}

impl Arrays {
    /// The temporary files lie beside `path`, where there is room for the result.
    pub fn new(path: &Path, is_single: bool) -> Arrays {
        let folder = path.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        Arrays { folder: folder.into(), is_single, arrays: vec![], dense_shapes: vec![], rows: 0 }
    }

    pub fn push(&mut self, row: &Row) -> io::Result<()> {
        // The name of a row's file would leave no room for its output.
        let skipped = usize::from(self.is_single && row.len() > 1 && row[0].0 == super::FILE);
        for (name, cell) in &row[skipped..] {
            match cell {
                Cell::Dense(values) => {
                    let one = values.reshape(&[&[1], values.shape()].concat());
                    self.append(name, &one.map_err(io::Error::other)?)?;
                }
                Cell::Ragged { values, splits } => {
                    let own = vec![0, cell.count().unwrap_or(0) as i64];
                    // From the innermost on, so that each level still ends where the last row did.
                    let mut start = self.append(&format!("{name}/{}", ragged_key(0)), values)?;
                    for (depth, level) in [&own]
                        .into_iter()
                        .chain(splits)
                        .collect::<Vec<_>>()
                        .into_iter()
                        .enumerate()
                        .rev()
                    {
                        let cuts = level.iter().skip(usize::from(self.rows > 0));
                        let cuts = Tensor::vector(cuts.map(|cut| cut + start as i64).collect());
                        start = self
                            .append(&format!("{name}/{}", ragged_key(depth + 1)), &cuts)?
                            .saturating_sub(1);
                    }
                }
                Cell::Sparse { indices, values, shape } => {
                    self.push_sparse(name, indices, values, shape)?
                }
            }
        }
        self.rows += 1;
        Ok(())
    }

    fn push_sparse(
        &mut self,
        name: &str,
        indices: &Tensor,
        values: &Tensor,
        shape: &[i64],
    ) -> io::Result<()> {
        let (own, rank) = (indices.as_slice::<i64>().map_err(io::Error::other)?, shape.len());
        let index = |entry: usize| {
            [self.rows].into_iter().chain(own[entry * rank..][..rank].iter().copied())
        };
        let indices = Tensor::from_vec(
            &[values.len(), rank + 1],
            (0..values.len()).flat_map(index).collect(),
        );
        self.append(&format!("{name}/indices"), &indices.map_err(io::Error::other)?)?;
        self.append(&format!("{name}/values"), values)?;
        let whole = [&[self.rows + 1], shape].concat();
        match self.dense_shapes.iter_mut().find(|(own, _)| own == name) {
            Some((_, largest)) => {
                largest.iter_mut().zip(whole).for_each(|(most, size)| *most = size.max(*most))
            }
            None => self.dense_shapes.push((name.into(), whole)),
        }
        Ok(())
    }

    /// Gives the length that the array had.
    fn append(&mut self, name: &str, part: &Tensor) -> io::Result<usize> {
        let part = npy::storable(part)?;
        let known = self.arrays.iter().position(|array| array.name == name);
        if known.is_none() {
            if self.is_single && !self.arrays.is_empty() {
                let help = "write a .npz file, or choose one output with --fetch";
                return Err(io::Error::other(format!(
                    "a .npy file holds one array\n  help: {help}"
                )));
            }
            let file = tempfile::tempfile_in(&self.folder).or_else(|_| tempfile::tempfile())?;
            let (shape, elements) = ([&[0], &part.shape()[1..]].concat(), BufWriter::new(file));
            self.arrays.push(Growing {
                name: name.into(),
                dtype: part.dtype(),
                shape,
                elements,
                longest: 1,
            });
        }
        let last = self.arrays.len() - 1;
        let array = &mut self.arrays[known.unwrap_or(last)];
        if array.shape[1..] != part.shape()[1..] {
            return Err(varies(name, "an array"));
        }
        array.elements.write_all(part.bytes())?;
        for text in part.as_strings().unwrap_or_default() {
            array.longest = array.longest.max(text.len());
            array.elements.write_all(&text.len().to_le_bytes())?;
            array.elements.write_all(text)?;
        }
        array.shape[0] += part.shape()[0];
        Ok(array.shape[0] - part.shape()[0])
    }

    pub fn write_npy(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.arrays.pop().ok_or_else(|| io::Error::other("there are no rows"))?.write(out)
    }

    pub fn write_npz(self, out: impl Write + Seek) -> io::Result<()> {
        let mut archive = ZipWriter::new(out);
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        for array in self.arrays {
            archive.start_file(format!("{}.npy", array.name), options.large_file(true))?;
            array.write(&mut archive)?;
        }
        for (name, shape) in self.dense_shapes {
            archive.start_file(format!("{name}/dense_shape.npy"), options)?;
            npy::write(&Tensor::vector(shape), &mut archive)?;
        }
        archive.finish()?.flush()
    }
}

impl Growing {
    fn write(self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&npy::header(self.dtype, self.longest, &self.shape))?;
        let mut elements = BufReader::new(self.elements.into_inner()?);
        elements.rewind()?;
        if self.dtype != DType::String {
            return io::copy(&mut elements, out).map(drop);
        }
        let (mut length, mut text) = ([0; size_of::<usize>()], vec![0; self.longest]);
        for _ in 0..self.shape.iter().product() {
            elements.read_exact(&mut length)?;
            text.fill(0);
            elements.read_exact(&mut text[..usize::from_le_bytes(length)])?;
            out.write_all(&text)?;
        }
        Ok(())
    }
}

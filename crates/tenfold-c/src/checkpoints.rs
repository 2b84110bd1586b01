//! The ops that save and restore checkpoints. The dialect has none, since a model is restored when
//! it is loaded, so a session does their work between runs of the other nodes.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io, process};

use tenfold_ir::{Elements, Tensor, bail, ensure, error};
use tenfold_tensor::Buffer;
use tenfold_tf::formats::proto::{AttrKind, NodeDef};
use tenfold_tf::formats::{Checkpoint, Folder, write_checkpoint};

use crate::api::status::{TF_DATA_LOSS, code_of};
use crate::attributes;
use crate::failure::{Failure, Result, fail};

const INDEX: &str = ".index";
const ONLY_SHARD: &str = ".data-00000-of-00001";

pub fn is_checkpoint_op(node: &NodeDef) -> bool {
    matches!(node.op.as_str(), "SaveV2" | "RestoreV2" | "MergeV2Checkpoints")
}

/// The outputs of `node` for these inputs.
pub fn run(node: &NodeDef, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    match (node.op.as_str(), inputs) {
        ("RestoreV2", [prefix, names, slices]) => {
            restore(path(prefix)?, &texts(names)?, &texts(slices)?)
        }
        ("SaveV2", [prefix, names, slices, values @ ..]) => {
            let names = texts(names)?;
            ensure!(
                names.len() == values.len(),
                "got {} names for {} tensors",
                names.len(),
                values.len()
            );
            if texts(slices)?.iter().any(|slice| !slice.is_empty()) {
                fail!(TF_UNIMPLEMENTED, "saving a part of a partitioned variable is not supported");
            }
            let named = names.into_iter().map(String::from).zip(values.iter().cloned());
            save(path(prefix)?, named.collect()).map(|()| Vec::new())
        }
        (_, [parts, whole]) => {
            let deletes = attributes::find(node, "delete_old_dirs") == Some(AttrKind::Bool(true));
            merge(&texts(parts)?, path(whole)?, deletes).map(|()| Vec::new())
        }
        _ => bail!("cannot take {} inputs", inputs.len()),
    }
}

fn texts(tensor: &Tensor) -> Result<Vec<&str>> {
    let texts: std::result::Result<_, _> =
        tensor.as_strings()?.iter().map(|it| str::from_utf8(it)).collect();
    Ok(texts.map_err(|_| error!("needs paths and names in UTF-8"))?)
}

fn path(tensor: &Tensor) -> Result<&str> {
    match texts(tensor)?[..] {
        [path] if path.contains("://") => {
            fail!(TF_UNIMPLEMENTED, "can reach only local files, but got {path}")
        }
        [path] => Ok(path),
        _ => bail!("needs one path, but got {}", tensor.len()),
    }
}

fn open(prefix: &str) -> Result<Checkpoint> {
    if !Path::new(&format!("{prefix}{INDEX}")).exists() {
        fail!(TF_NOT_FOUND, "there is no checkpoint {prefix}");
    }
    let checkpoint = Checkpoint::open(&Folder::Disk("".into()), prefix);
    let verified = checkpoint.and_then(|checkpoint| checkpoint.verify(1).map(|()| checkpoint));
    verified.map_err(|error| Failure::new(TF_DATA_LOSS, error))
}

fn restore(prefix: &str, names: &[&str], slices: &[&str]) -> Result<Vec<Tensor>> {
    ensure!(names.len() == slices.len(), "got {} slices for {} names", slices.len(), names.len());
    let checkpoint = open(prefix)?;
    let read = |(name, slice): (&&str, &&str)| {
        let tensor = checkpoint.tensor(name.as_bytes(), slice)?;
        // The file may be overwritten while the session has the value.
        Ok(match tensor.buffer() {
            Some(mapped) => {
                Tensor::from_buffer(tensor.dtype(), tensor.shape(), Buffer::copy_of(mapped))?
            }
            None => tensor,
        })
    };
    names.iter().zip(slices).map(read).collect()
}

fn save(prefix: &str, tensors: BTreeMap<String, Tensor>) -> Result<()> {
    ensure!(!tensors.contains_key(""), "a tensor's name must not be empty");
    let tensors = tensors.into_iter().map(|(name, tensor)| (name, Elements::from(tensor)));
    let (index, shard) = write_checkpoint(&tensors.collect())?;
    let write = |suffix: &str, bytes: &[u8]| {
        let partial = format!("{prefix}{suffix}.partial{}", process::id());
        Path::new(prefix).parent().map_or(Ok(()), fs::create_dir_all)?;
        let written = fs::write(&partial, bytes)
            .and_then(|()| fs::rename(&partial, format!("{prefix}{suffix}")));
        written.inspect_err(|_| drop(fs::remove_file(&partial)))
    };
    write(ONLY_SHARD, &shard).and_then(|()| write(INDEX, &index)).map_err(|cause: io::Error| {
        Failure::new(code_of(&cause), format!("cannot write {prefix}: {cause}"))
    })
}

/// Writes one checkpoint with the tensors of `parts`, which it takes the place of.
fn merge(parts: &[&str], whole: &str, deletes_folders: bool) -> Result<()> {
    let mut tensors = BTreeMap::new();
    for part in parts {
        let checkpoint = open(part)?;
        for key in checkpoint.keys() {
            tensors.insert(String::from_utf8_lossy(key).into(), checkpoint.tensor(key, "")?);
        }
    }
    save(whole, tensors)?;
    for part in parts.iter().filter(|&&part| part != whole) {
        for suffix in [INDEX, ONLY_SHARD] {
            let _ = fs::remove_file(format!("{part}{suffix}"));
        }
        // This leaves a folder that holds anything else.
        let _ = Path::new(part).parent().filter(|_| deletes_folders).map(fs::remove_dir);
    }
    Ok(())
}

//! Reads bytecode. Time and memory are linear in the size of the file.

mod attributes;
mod container;
mod cursor;
mod entries;
mod ops;
mod sharding;
mod types;

use tenfold_ir::{Error, Location, Module, Registry, Result, error};
use tenfold_tensor::Buffer;

use super::Version;
use super::codes::{MAGIC, PRODUCER_PREFIX};

/// Whether `bytes` start as MLIR bytecode does.
pub fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// The version of StableHLO that a portable artifact was written for.
pub fn artifact_version(bytes: &[u8]) -> Option<Version> {
    let (_, producer, _) = container::header(bytes).ok()?;
    str::from_utf8(producer).ok()?.strip_prefix(PRODUCER_PREFIX)?.parse().ok()
}

/// Reads the bytecode in `bytes`, which errors call `file`. Constants share those bytes. The
/// module is not verified.
///
/// An op of VHLO never changes, so an artifact of a newer minor version is read if it uses nothing
/// new.
pub fn read(bytes: &Buffer, file: &str, registry: &Registry) -> Result<Module> {
    let too_new = artifact_version(bytes).filter(|version| version.is_too_new());
    let result = match too_new {
        Some(version) if version.major > Version::CURRENT.major => Err(newer(version)),
        _ => container::Container::new(bytes)
            .and_then(|container| {
                ops::read_module(entries::Entries::new(bytes, &container, registry))
            })
            .map_err(|error| match too_new {
                Some(version) => newer(version).note(&error.message),
                None => error,
            }),
    };
    result.map_err(|error| match error.location.is_unknown() {
        true => error.at(&Location::file(file)),
        false => error.note(format!("in {file}")),
    })
}

fn newer(version: Version) -> Error {
    let current = Version::CURRENT;
    error!("the bytecode is for StableHLO {version}, which is newer than the {current} that Tenfold reads")
        .help(format!("write it for the target version {current}, or update Tenfold"))
}

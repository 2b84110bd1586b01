//! The files that `jax.export.export(f)(...).serialize()` writes, and the calling convention that
//! they share with `tf.XlaCallModule`.

mod convention;
mod flatbuffer;

pub use convention::Convention;
use flatbuffer::Table;
use tenfold_ir::{Context, DType, Location, Module, Registry, Result, Shape, Type, error, verify};
use tenfold_tensor::Buffer;
use tenfold_tensor::limits::MAX_RANK;

use crate::bytecode;

/// The numbers of the fields that are read.
mod field {
    pub const ARGUMENTS: usize = 3;
    pub const PLATFORMS: usize = 9;
    pub const ORDERED_EFFECTS: usize = 10;
    pub const DISABLED_CHECKS: usize = 12;
    pub const MODULE: usize = 13;
    pub const KEPT_ARGUMENTS: usize = 15;
    pub const UNIQUE_VALUES: usize = 19;
    pub const ARGUMENT_INDICES: usize = 22;

    pub const VALUE_SHAPE: usize = 1;
    pub const VALUE_DTYPE: usize = 2;
    pub const CHECK_KIND: usize = 0;
}

const SHAPE_ASSERTIONS: u8 = 2;

/// How each of JAX's element types is stored, by its number. A random key adds an axis.
#[rustfmt::skip]
const DTYPES: [(DType, Option<usize>); 30] = {
    use DType::*;
    [
        (Bool, None), (I8, None), (I16, None), (I32, None), (I64, None), (U8, None), (U16, None),
        (U32, None), (U64, None), (F16, None), (F32, None), (F64, None), (C64, None), (C128, None),
        (BF16, None), (I4, None), (U4, None), (F8E4M3B11FNUZ, None), (F8E4M3FN, None),
        (F8E4M3FNUZ, None), (F8E5M2, None), (F8E5M2FNUZ, None), (Bool, None), (F8E4M3, None),
        (F8E3M4, None), (F8E8M0FNU, None), (F4E2M1FN, None), (U32, Some(2)), (U32, Some(4)),
        (U32, Some(4)),
    ]
};

/// Whether `bytes` are a serialized export, or the start of one.
pub fn is_export(bytes: &[u8]) -> bool {
    Table::root(bytes)
        .and_then(|root| root.rest_from(field::MODULE))
        .is_some_and(bytecode::is_bytecode)
}

/// The bytecode inside an export.
pub fn module_bytes(bytes: &[u8]) -> Option<&[u8]> {
    Table::root(bytes)?.vector(field::MODULE, 1)
}

/// Reads the export in `bytes`, which errors call `file`, into a verified module. Its `@main` takes
/// the leaves of the exported function's arguments and gives those of its results.
pub fn read(bytes: &Buffer, file: &str, registry: &Registry) -> Result<Module> {
    let location = Location::file(file);
    let export = Export::new(bytes).ok_or_else(|| error!("the JAX export is corrupt or cut short"));
    let export = export.at(&location)?;
    let mut module = bytecode::read(&export.module, file, registry)?;
    verify(&module).and_then(|()| export.convention.apply(&mut module)).at(&location)?;
    Ok(module)
}

struct Export {
    module: Buffer,
    convention: Convention,
}

impl Export {
    fn new(bytes: &Buffer) -> Option<Export> {
        let root = Table::root(bytes)?;
        let unique = root.tables(field::UNIQUE_VALUES)?;
        let arguments = match root.vector(field::ARGUMENT_INDICES, 4)?.as_chunks().0 {
            [] => root.tables(field::ARGUMENTS)?,
            indices => {
                let argument = |&index| unique.get(u32::from_le_bytes(index) as usize).copied();
                indices.iter().map(argument).collect::<Option<_>>()?
            }
        };
        let mut is_kept = vec![false; arguments.len()];
        for &index in root.vector(field::KEPT_ARGUMENTS, 2)?.as_chunks().0 {
            *is_kept.get_mut(usize::from(u16::from_le_bytes(index)))? = true;
        }
        let dropped = (0..arguments.len()).filter(|&index| !is_kept[index]);
        let dropped = dropped.map(|index| Some((index, argument_type(&arguments[index])?)));
        let is_about_shapes = |check: &Table| check.byte(field::CHECK_KIND) == SHAPE_ASSERTIONS;
        let convention = Convention {
            platform_index: Convention::platform_index(&root.strings(field::PLATFORMS)?),
            effects: root.tables(field::ORDERED_EFFECTS)?.len(),
            dropped_arguments: dropped.collect::<Option<_>>()?,
            checks_shapes: !root.tables(field::DISABLED_CHECKS)?.iter().any(is_about_shapes),
        };
        Some(Export { module: bytes.slice_ref(module_bytes(bytes)?)?, convention })
    }
}

/// Sizes are stored as text, since they may be formulas.
fn argument_type(value: &Table) -> Option<Type> {
    let (dtype, key_size) = *DTYPES.get(usize::from(value.byte(field::VALUE_DTYPE)))?;
    value.vector(field::VALUE_SHAPE, 4).filter(|offsets| offsets.len() / 4 < MAX_RANK)?;
    let size = |text: &[u8]| str::from_utf8(text).ok()?.parse::<usize>().ok();
    let sizes = value.strings(field::VALUE_SHAPE)?.into_iter().map(size);
    let shape: Shape = sizes.chain(key_size.map(Some)).collect();
    shape.check_limits().ok().map(|()| Type::tensor(shape, dtype))
}

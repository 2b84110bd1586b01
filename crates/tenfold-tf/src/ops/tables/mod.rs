//! Lookup tables. Each lives in the model's resources, and a handle holds its name. TensorFlow 1's
//! oldest ops pass the name as two strings.

mod access;
mod buckets;
mod column;
mod creation;
mod map;
mod table;
mod vocabularies;

use std::sync::Arc;

pub use self::access::*;
pub use self::creation::*;
use self::table::Table;
pub use self::vocabularies::*;
use super::prelude::*;

family![
    InitializeTable,
    InitializeTableV2,
    LookupTableExport,
    LookupTableExportV2,
    LookupTableFind,
    LookupTableFindV2,
    LookupTableImport,
    LookupTableImportV2,
    LookupTableInsert,
    LookupTableInsertV2,
    LookupTableRemoveV2,
    LookupTableSize,
    LookupTableSizeV2,
    AnonymousHashTable,
    AnonymousMutableDenseHashTable,
    AnonymousMutableHashTable,
    AnonymousMutableHashTableOfTensors,
    HashTable,
    HashTableV2,
    MutableDenseHashTable,
    MutableDenseHashTableV2,
    MutableHashTable,
    MutableHashTableOfTensors,
    MutableHashTableOfTensorsV2,
    MutableHashTableV2,
    GenerateVocabRemapping,
    InitializeTableFromTextFile,
    InitializeTableFromTextFileV2,
];

/// The table behind a handle.
pub(super) fn table_of(handle: &Operand, host: &Host) -> Result<Arc<Table>> {
    host.resources.get(handle.strings()?.last().ok_or_else(|| error!("needs a table's handle"))?)
}

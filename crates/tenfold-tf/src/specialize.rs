//! Binds a function's input shapes and lowers it to static StableHLO.

/// Where an op builds its lowering.
pub(crate) type Lowering = tenfold_ir::Builder;

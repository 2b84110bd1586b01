//! What a profile is made of, whatever runs the program.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tenfold_ir::Location;

/// One run of one kernel or host op.
#[derive(Debug, Clone)]
pub struct StepTime {
    pub kernel: Arc<str>,
    /// The ops whose work it does, the main one first.
    pub sources: Arc<[Location]>,
    pub flops: usize,
    pub start: Instant,
    pub time: Duration,
}

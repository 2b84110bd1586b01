//! Limits that are checked before anything is allocated.

use std::sync::OnceLock;

use crate::error::{Result, TensorError};

/// The highest rank of a tensor.
pub const MAX_RANK: usize = 32;

/// The most bytes that one allocation may take: `TENFOLD_MEMORY_MB`, or else the memory of the
/// machine or of this process's cgroup.
pub fn memory_budget() -> usize {
    static BUDGET: OnceLock<usize> = OnceLock::new();
    *BUDGET.get_or_init(|| {
        let chosen = std::env::var("TENFOLD_MEMORY_MB").ok().and_then(|mb| mb.parse().ok());
        chosen.map_or_else(machine_memory, |mb: usize| mb.saturating_mul(1 << 20))
    })
}

/// The size of `count` elements of `width` bytes, if the budget allows them.
pub fn check_allocation(count: usize, width: usize) -> Result<usize> {
    let needed = count as u128 * width as u128;
    let budget = memory_budget();
    if needed > budget as u128 {
        return Err(TensorError::OverBudget { needed, budget });
    }
    Ok(needed as usize)
}

fn machine_memory() -> usize {
    const UNKNOWN_MACHINE: usize = usize::MAX >> (usize::BITS / 2 - 4);
    let read = |path: &str| std::fs::read_to_string(path).ok();
    let physical = read("/proc/meminfo").and_then(|text| {
        let kilobytes: usize =
            text.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
        kilobytes.checked_mul(1024)
    });
    let cgroup = read("/sys/fs/cgroup/memory.max").and_then(|text| text.trim().parse().ok());
    physical.into_iter().chain(cgroup).min().unwrap_or(UNKNOWN_MACHINE)
}

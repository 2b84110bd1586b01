//! The StableHLO dialects, their simplifier and the reference interpreter.

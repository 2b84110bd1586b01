//! Tenfold's Python extension.

"""Holds the MLIR text format against jaxlib: that both read the same, and how fast."""

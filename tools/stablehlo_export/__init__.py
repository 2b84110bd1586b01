"""Checks that what `tenfold convert` writes as StableHLO gives TensorFlow's outputs in jaxlib."""

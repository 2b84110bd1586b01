"""Compares training in Tenfold with training in TensorFlow."""

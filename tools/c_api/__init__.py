"""Checks the C library against TensorFlow's own, and writes its table of ops."""

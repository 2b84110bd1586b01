"""Holds variables, control flow and tensor lists against TensorFlow."""

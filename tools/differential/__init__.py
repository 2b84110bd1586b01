"""Compares each `tf` op with TensorFlow on random operands: `python3 -m tools.differential`."""

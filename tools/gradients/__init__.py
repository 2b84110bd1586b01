"""Compares `tenfold grad` with `tf.GradientTape`."""

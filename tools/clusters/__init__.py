"""Holds the `tf_device` dialect and the passes over clusters against TensorFlow's."""

"""Builds the zoo's models. Runs inside the TensorFlow or the JAX environment."""

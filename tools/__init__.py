"""Development tools: the model zoo, the accuracy check and the benchmark.

The launchers (`zoo`, `accuracy`, `benchmark`) need only the standard library. What needs
TensorFlow or JAX (`export`, `peers`) runs in a virtual environment that they create on demand.
"""

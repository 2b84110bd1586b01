"""Development tools: the model zoo, the accuracy check and the benchmark.

The launchers (`zoo`, `accuracy`, `benchmark`) need only the standard library. What needs
TensorFlow or JAX (`export`, `peers`) runs in a virtual environment that they create on demand.
"""

import os

# What the tools run stays out of the user's cache of compiled models.
os.environ.setdefault("TENFOLD_CACHE_DIR", "off")

"""Runs a model on a Ray cluster: over a data set with Ray Data, or behind Ray Serve.

It needs the extra: `pip install 'tenfold[ray]'`.
"""

try:
    from tenfold.ray._data import RowError, predict, read_tfrecords
    from tenfold.ray._serve import application
except ModuleNotFoundError as missing:
    raise ImportError(f"tenfold.ray needs `pip install 'tenfold[ray]'`: {missing}") from missing

__all__ = ["RowError", "application", "predict", "read_tfrecords"]

"""Holds the graph passes, importers and exporters against TensorFlow."""

"""Compares the tokenizers with TensorFlow Text: `python3 -m tools.text`."""

"""Compares Tenfold's quantization with TensorFlow's, and runs what it writes in LiteRT."""

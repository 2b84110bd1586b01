"""Compares Tenfold with LiteRT on .tflite files."""

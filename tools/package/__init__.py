"""Checks and times the Python package."""

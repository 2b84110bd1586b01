"""Tests and load runs of `tenfold serve`. Every server listens on loopback only."""

"""Times Tenfold and its peers side by side. The method is in docs/benchmarking.md."""

"""Holds Tenfold's bytecode and its runs of exported functions against JAX."""

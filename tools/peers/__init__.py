"""The runtimes that Tenfold is measured against. Runs inside their virtual environments."""

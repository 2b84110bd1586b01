"""The generators of cases. Importing a module registers its own."""

from tools.differential.cases import arithmetic, control_flow, corners, indexing, layout, networks

__all__ = ["arithmetic", "control_flow", "corners", "indexing", "layout", "networks"]

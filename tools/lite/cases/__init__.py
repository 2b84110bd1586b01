"""The generators, in a file for each family. `OP/variant` names another generator for `OP`."""

from tools.lite.cases import arithmetic, control, layout, networks, recurrent, stablehlo
from tools.lite.draw import GENERATORS

__all__ = ["arithmetic", "control", "kept", "layout", "networks", "recurrent", "stablehlo"]


def kept(op: str) -> int:
    """How many cases of `op` the tests replay: more where each type has arithmetic of its own."""
    if op.endswith("LSTM/projected"):
        # Only a few of these saturate what they project.
        return 12
    family = GENERATORS[op].__module__.rpartition(".")[2]
    return {"networks": 6, "arithmetic": 4}.get(family, 2)

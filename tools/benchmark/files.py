"""Makes the files that timing needs, unless the cache has them."""

import sys

from tools import environments, zoo
from tools.benchmark.peers import Peer
from tools.errors import ToolError
from tools.peers.workloads import Workload

# Environment variables for the converters. By default, tf2onnx copies all weights before each
# pass, and native protobuf never frees the copies that it replaces.
_CONVERTER_SETTINGS = {
    "tflite": {},
    "onnx": {"TF2ONNX_CATCH_ERRORS": "FALSE", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"},
}


def prepare(workload: Workload, batches: list[int], peers: list[Peer]) -> None:
    zoo.export(workload.model)
    if not workload.path.exists():
        workload.path.parent.mkdir(exist_ok=True)
        _make(workload, "tools.lite.quantized_zoo", str(workload.path.parent), workload.name)
    if not workload.expected.exists() or (
        workload.is_int8 and workload.expected.stat().st_mtime < workload.path.stat().st_mtime
    ):
        _make(workload, "tools.peers.arrays", "reference", workload.name)
    for batch in batches:
        if not workload.inputs(batch).exists():
            _make(workload, "tools.peers.arrays", "inputs", workload.name, str(batch))
    for file_format in sorted({peer.file_format for peer in peers if peer.file_format}):
        missing = [str(it) for it in batches if not workload.converted(file_format, it).exists()]
        if missing:
            settings = _CONVERTER_SETTINGS[file_format]
            try:
                _make(
                    workload,
                    "tools.peers.convert",
                    workload.name,
                    file_format,
                    *missing,
                    **settings,
                )
            except ToolError as error:
                # The peers that need the file fail in their turn, and the table says so.
                print(f"warning: {error}", file=sys.stderr)


def _make(workload: Workload, module: str, *arguments: str, **settings: str) -> None:
    print(f"preparing {workload.name}: {module} {' '.join(arguments)}", file=sys.stderr)
    environments.run_module("tf", module, *arguments, **settings)

"""What a .tflite file says, apart from how it is laid out, as LiteRT's own schema reads it."""

import io
import zipfile
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema


def plain(value: Any) -> Any:
    """`value` as dictionaries and lists, without the fields that are empty."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list):
        return [plain(item) for item in value]
    if hasattr(value, "__dict__"):
        fields = {name: plain(field) for name, field in vars(value).items()}
        return {name: field for name, field in fields.items() if field not in (None, [], {}, b"")}
    return value


def contents(data: bytes) -> dict[str, Any]:
    """Buffers and operator codes stand in place of their indices."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    buffers = [
        data[each.offset : each.offset + each.size]
        if each.offset > 1
        else (b"" if each.data is None else each.data.tobytes())
        for each in model.buffers
    ]
    codes, model.buffers, model.operatorCodes = model.operatorCodes, None, None
    model.metadataBuffer = [buffers[index] for index in plain(model.metadataBuffer) or []]
    for holder in [*(model.metadata or []), *(t for g in model.subgraphs for t in g.tensors)]:
        holder.buffer = buffers[holder.buffer]
        if plain(getattr(holder, "quantization", None)) == plain(schema.QuantizationParametersT()):
            holder.quantization = None
        if plain(getattr(holder, "shapeSignature", None)) == plain(getattr(holder, "shape", None)):
            holder.shapeSignature = None
    for operator in (each for graph in model.subgraphs for each in graph.operators or []):
        code = codes[operator.opcodeIndex]
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        operator.opcodeIndex = [number, code.customCode, code.version]
        for union in ("builtinOptions", "builtinOptions2"):
            options = getattr(operator, union)
            if plain(options) == plain(type(options)()):
                setattr(operator, union, None)
                setattr(operator, union + "Type", 0)
    found: dict[str, Any] = plain(model)
    if zipfile.is_zipfile(io.BytesIO(data)):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            found["files"] = {name: archive.read(name) for name in archive.namelist()}
    return found


def first_difference(a: Any, b: Any, path: str = "model") -> str | None:
    if a == b:
        return None
    parts: list[tuple[Any, Any, str]] = []
    if isinstance(a, dict) and isinstance(b, dict):
        parts = [(a.get(key), b.get(key), f"{path}.{key}") for key in a | b]
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        parts = [(a[index], b[index], f"{path}[{index}]") for index in range(len(a))]
    inner = (first_difference(*part) for part in parts)
    return next(filter(None, inner), f"{path} was {a!r:.200}, and is {b!r:.200}")

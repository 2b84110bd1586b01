"""JPEG XL files. The environment has no encoder, so these are small lossless ones from libjxl."""

import base64

import tensorflow as tf

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge

_FILES = [
    # RGB
    "/wogQBAJCAQBAEgCSxiTjoODKREjrjEihhExBqPGSscYvDEGC8e6JE0CIhxjFaN5gRABLu7OK/5UZ2ZmMn/m3HOsM3NH"
    "PDS322bYqlsJkXS7XZOTV89Zs+mcV6EyKgonQP1zINzThwYWOcFVAJEeDigA8F8Kih9seBmJqtSq3yizwXQ6pKjuMbS1"
    "SPreSds00CUxPAuDl6LiWtqAPBw=",
    # Grey
    "/wogQBAUNwIIBAEASABLKCXWgYKCpJi4AB///wMAAAA=",
    # Grey, with alpha
    "/wogQLAobgQIEBAATAFLGJOOg4OZBCxx0gLAiJF5Qeu/wAEADyBJkkqlUqlUdiAIgiAXYlmWZW8/ZMiQIUPe2nEcxzmk"
    "4ziO8xCO4zjOqzmO46jv6DiOuPfsV9BAAw00AA==",
    # RGBA
    "/wogQLASCBAQALgCSxiTjoODCQATMYSNGjHG6BAhLiAjgHiAAADrBeecc36mYsE5p918hXfvsrxpN8frvs9Y3rSb08wP"
    "937Tbr6RK/bee5NgJrNnGymt/IFGOiuPwwLHAVAR53CcCAA5cBQOKRE7pNe9S2gP9iBQ2veQw1W02m8l1XF8YB9VH4j/"
    "OeecA982Oufc9BEh6TtHmBtzHjU//yPezTv2GCHkgW/wSSsBDHThM1C0H0DAaEEA",
    # Two frames
    "/wogQEETAIgJCAQBAEgCSxiTjoODKREjrjEihhExBqPGSscYvDEGC8e6JE0CIhxjFaN5gRABLu7OK/5UZ2ZmMn/m3HOs"
    "M3NHPDS322bYqlsJkXS7XZOTV89Zs+mcV6EyKgonQP1zINzThwYWOcFVAJEeDigA8F8Kih9seBmJqtSq3yizwXQ6pKju"
    "MbS1SPreSds00CUxPAuDl6LiWtqAPBwIBAUASAJLGJOOg4MpMHrASscYvDEGC8e6JE0CIhxjFaN5gRAB6iJQAP6JfuYv"
    "Z2bmzBPcM+uWczVXeLLbqsE+W3W72VXdn5VTAza/UflyowIndTxykuMgh2ZoAcGBGVUcjtYACA8ACRCevR8ROIisO6qr"
    "UrH5Aj/kwcOxSHqnfisz2KQfXCZgNFENVmMQgNonBzbsG+JZBg==",
]


@cases("DecodeJxl DecodeImage.jxl")
def decode(d: Draw) -> list[Edge]:
    file = base64.b64decode(d.pick(*_FILES))
    contents = d.strings(file[: len(file) // 2] if d.rarely() else file)
    return d.op(
        d.name.removesuffix(".jxl"), contents, dtype=tf.uint8, channels=d.pick(0, 0, 0, 1, 3)
    )

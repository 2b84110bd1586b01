"""The peers' configurations."""

from dataclasses import dataclass

from tools.catalog import Framework


@dataclass(frozen=True)
class Peer:
    #: Its loader in `tools.peers.runtimes`, and its name on the command line.
    runtime: str
    title: str
    framework: Framework = "tf"
    #: The format that it reads, if not the model's own.
    file_format: str | None = None
    onednn: bool = False

    @property
    def is_variant(self) -> bool:
        """Whether this is TensorFlow with more to do at its start, and so never the sooner."""
        return self.onednn or self.runtime == "xla"


PEERS = [
    Peer("tensorflow", "TensorFlow"),
    Peer("tensorflow", "TF oneDNN", onednn=True),
    Peer("xla", "XLA"),
    Peer("litert", "LiteRT", file_format="tflite"),
    Peer("onnxruntime", "ONNX Runtime", file_format="onnx"),
    Peer("openvino", "OpenVINO", file_format="onnx"),
    Peer("jax", "jax.jit", "jax"),
]

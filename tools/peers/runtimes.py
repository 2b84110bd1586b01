"""Loads a model in each peer, at its fastest settings that keep the model's precision.

Every loader imports its own runtime, so that a process pays for no other.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

Inputs = dict[str, Any]
#: Runs the model once on the inputs that it was loaded with, and returns the outputs by name.
Call = Callable[[], Mapping[str, Any]]


@lru_cache(maxsize=1)
def _saved_model(path: Path, threads: int) -> Any:
    """It stays loaded for the next batch size."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    return tf.saved_model.load(str(path))


def tensorflow(path: Path, inputs: Inputs, threads: int, *, compiled: bool = False) -> Call:
    import tensorflow as tf

    loaded = _saved_model(path, threads)
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    function = loaded.signatures["serving_default"]
    if compiled:
        function = tf.function(function, jit_compile=True).get_concrete_function(**tensors)

    # The default argument keeps the variables alive.
    def call(_owner: Any = loaded) -> Mapping[str, Any]:
        outputs: Mapping[str, Any] = function(**tensors)
        return outputs

    return call


def xla(path: Path, inputs: Inputs, threads: int) -> Call:
    return tensorflow(path, inputs, threads, compiled=True)


def litert(path: Path, inputs: Inputs, threads: int, *, kernels: str = "AUTO") -> Call:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        str(path), num_threads=threads, experimental_op_resolver_type=OpResolverType[kernels]
    )
    # The signature runner would check shapes and copy the outputs on every call.
    runner = interpreter.get_signature_runner()
    ports = runner.get_input_details()
    feeds = {port["index"]: inputs[name] for name, port in ports.items()}
    views = {
        name: interpreter.tensor(port["index"])
        for name, port in runner.get_output_details().items()
    }
    del runner
    for name, port in ports.items():
        if tuple(port["shape"]) != inputs[name].shape:
            interpreter.resize_tensor_input(port["index"], inputs[name].shape)
    interpreter.allocate_tensors()

    def call() -> Mapping[str, Any]:
        for index, value in feeds.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return {name: view() for name, view in views.items()}

    return call


def onnxruntime(path: Path, inputs: Inputs, threads: int) -> Call:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda: dict(zip(names, session.run(names, inputs), strict=True))


def openvino(path: Path, inputs: Inputs, threads: int) -> Call:
    import openvino as ov

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        # The benchmark has pinned the process already.
        "ENABLE_CPU_PINNING": False,
    }
    core = ov.Core()
    source: Any = str(path)
    if path.suffix == ".tflite":
        source = core.read_model(source)
        # It knows the file's tensors, and not the names in its signature.
        [value] = inputs.values()
        inputs = {source.input().get_any_name(): value}
        source.reshape(list(value.shape))
    compiled = core.compile_model(source, "CPU", settings)
    request = compiled.create_infer_request()
    for name, value in inputs.items():
        request.set_tensor(name, ov.Tensor(value))
    ports = {name: port for port in compiled.outputs for name in port.get_names()}

    def call() -> Mapping[str, Any]:
        results = request.infer(share_outputs=True)
        return {name: results[port] for name, port in ports.items()}

    return call


def jax(path: Path, inputs: Inputs, _threads: int) -> Call:
    """XLA sizes its thread pool by the process's CPU affinity."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    function = jax.jit(jax.export.deserialize(bytearray(path.read_bytes())).call)
    argument = jax.device_put(inputs["arg0"])
    return lambda: {"result0": function(argument).block_until_ready()}


LOADERS: dict[str, Callable[[Path, Inputs, int], Call]] = {
    "tensorflow": tensorflow,
    "xla": xla,
    "litert": litert,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "jax": jax,
}

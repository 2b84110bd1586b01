"""Loads a model in each peer, at its fastest settings that still compute in f32.

Every loader imports its own runtime, so that a process pays for no other.
"""

from collections.abc import Callable, Mapping
from typing import Any

from tools.catalog import Model

Inputs = dict[str, Any]
#: Runs the model once on the inputs that it was loaded with, and returns the outputs by name.
Call = Callable[[], Mapping[str, Any]]


def tensorflow(model: Model, inputs: Inputs, threads: int, *, compiled: bool = False) -> Call:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    loaded = tf.saved_model.load(str(model.paths[0]))
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    function = loaded.signatures["serving_default"]
    if compiled:
        function = tf.function(function, jit_compile=True).get_concrete_function(**tensors)

    # The default argument keeps the variables alive.
    def call(_owner: Any = loaded) -> Mapping[str, Any]:
        outputs: Mapping[str, Any] = function(**tensors)
        return outputs

    return call


def xla(model: Model, inputs: Inputs, threads: int) -> Call:
    return tensorflow(model, inputs, threads, compiled=True)


def litert(model: Model, inputs: Inputs, threads: int) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model.converted("tflite")), num_threads=threads)
    interpreter.allocate_tensors()
    # The signature runner would check shapes and copy the outputs on every call.
    runner = interpreter.get_signature_runner()
    feeds = {port["index"]: inputs[name] for name, port in runner.get_input_details().items()}
    views = {
        name: interpreter.tensor(port["index"])
        for name, port in runner.get_output_details().items()
    }
    del runner

    def call() -> Mapping[str, Any]:
        for index, value in feeds.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return {name: view() for name, view in views.items()}

    return call


def onnxruntime(model: Model, inputs: Inputs, threads: int) -> Call:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = ort.InferenceSession(model.converted("onnx"), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda: dict(zip(names, session.run(names, inputs), strict=True))


def openvino(model: Model, inputs: Inputs, threads: int) -> Call:
    import openvino as ov

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        # The benchmark has pinned the process already.
        "ENABLE_CPU_PINNING": False,
    }
    compiled = ov.Core().compile_model(str(model.converted("onnx")), "CPU", settings)
    request = compiled.create_infer_request()
    for name, value in inputs.items():
        request.set_tensor(name, ov.Tensor(value))
    ports = {port.get_any_name(): port for port in compiled.outputs}

    def call() -> Mapping[str, Any]:
        results = request.infer(share_outputs=True)
        return {name: results[port] for name, port in ports.items()}

    return call


def jax(model: Model, inputs: Inputs, _threads: int) -> Call:
    """XLA sizes its thread pool by the process's CPU affinity."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    function = jax.jit(jax.export.deserialize(bytearray(model.paths[0].read_bytes())).call)
    argument = jax.device_put(inputs["arg0"])
    return lambda: {"result0": function(argument).block_until_ready()}


LOADERS: dict[str, Callable[[Model, Inputs, int], Call]] = {
    "tensorflow": tensorflow,
    "xla": xla,
    "litert": litert,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "jax": jax,
}

"""Calls the server with `tensorflow-serving-api`. Importing this fetches TensorFlow's messages."""

import importlib
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, text_format

from tools import wheels
from tools.serving.server import Server

sys.path.append(str(wheels.unpacked("tensorflow-cpu", "2.21.0", "_pb2.py")))

FLOAT, INT32, STRING = 1, 3, 7
TIMEOUT = 60


def api(name: str) -> Any:
    return importlib.import_module(f"tensorflow_serving.apis.{name}")


def message(module: str, name: str, text: str = "") -> Any:
    return text_format.Parse(text, getattr(api(f"{module}_pb2"), name)())


def predictions(channel: Any) -> Any:
    return api("prediction_service_pb2_grpc").PredictionServiceStub(channel)


def connect(address: str) -> Any:
    return grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])


def predict_request(signature: str, dtype: int, shape: list[int], **values: Any) -> Any:
    request = message(
        "predict", "PredictRequest", f"model_spec {{ signature_name: '{signature}' }}"
    )
    request.model_spec.name, x = "m", request.inputs["x"]
    x.MergeFrom(type(x)(dtype=dtype, tensor_shape={"dim": [{"size": n} for n in shape]}, **values))
    return request


def half_plus_two(channel: Any, **options: Any) -> list[float]:
    request = predict_request("", FLOAT, [2], tensor_content=struct.pack("<2f", 1, 2))
    return list(predictions(channel).Predict(request, TIMEOUT, **options).outputs["y"].float_val)


def code_of(call: Callable[[], object]) -> str:
    try:
        call()
    except grpc.RpcError as error:
        return str(error.code().name)
    return "OK"


def check_predict(channel: Any) -> None:
    stub = predictions(channel)
    assert half_plus_two(channel) == [2.5, 3]
    assert half_plus_two(channel, compression=grpc.Compression.Gzip) == [2.5, 3]
    echoes: list[tuple[str, int, str, list[Any]]] = [
        ("bool", 10, "bool_val", [True, False]),
        ("int8", 6, "int_val", [-128, 127]),
        ("uint8", 4, "int_val", [0, 255]),
        ("int32", INT32, "int_val", [-(2**31), 1]),
        ("int64", 9, "int64_val", [-(2**63), 1]),
        ("uint64", 23, "uint64_val", [2**64 - 1, 1]),
        ("float16", 19, "half_val", [0x3C00, 0xFC00]),
        ("float64", 2, "double_val", [0.1, float("inf")]),
        ("complex64", 8, "scomplex_val", [1, 2, 3, 4]),
        ("string", STRING, "string_val", [b"\xff" * (9 << 20), b""]),
    ]
    for signature, dtype, field, values in echoes:
        request = predict_request(signature, dtype, [2, 1], **{field: values})
        response = stub.Predict(request, TIMEOUT)
        assert response.outputs["y"] == request.inputs["x"], signature
        assert (response.model_spec.version.value, response.model_spec.name) == (1, "m")

    pair = """model_spec { name: 'm' signature_name: 'pair' version { value: 1 } }
        inputs { key: 'a' value { dtype: DT_INT32 int_val: 4 tensor_shape { dim: [{size: 1}, {size: 3}] } } }
        inputs { key: 'b' value { dtype: DT_STRING tensor_shape { dim { size: 1 } } } }
        output_filter: 'sum'"""  # noqa: E501
    outputs = stub.Predict(message("predict", "PredictRequest", pair), TIMEOUT).outputs
    assert {name: list(tensor.int_val) for name, tensor in outputs.items()} == {"sum": [12]}

    endless = predict_request("spin", FLOAT, [1], float_val=[float("inf")])
    assert code_of(lambda: stub.Predict(endless, 0.2)) == "DEADLINE_EXCEEDED"
    assert code_of(lambda: stub.Predict(predict_request("", INT32, [1]))) == "INVALID_ARGUMENT"


def check_examples(channel: Any) -> None:
    stub = predictions(channel)
    x = "features { feature { key: 'x' value { float_list { value: 2 } } } }"
    shift = "features { feature { key: 'shift' value { int64_list { value: 10 } } } }"
    plain = f"input {{ example_list {{ examples {{ {x} }} }} }}"
    shifted = (
        f"input {{ example_list_with_context {{ examples {{ {x} }} context {{ {shift} }} }} }}"
    )

    def spec(signature: str) -> str:
        return f"model_spec {{ name: 'm' signature_name: '{signature}' }}"

    request = message("classification", "ClassificationRequest", spec("classify") + plain)
    classes = stub.Classify(request, TIMEOUT).result.classifications[0].classes
    assert [(own.label, own.score) for own in classes] == [("up", 3), ("down", -3)]
    request = message("regression", "RegressionRequest", spec("regress") + shifted)
    assert [own.value for own in stub.Regress(request, TIMEOUT).result.regressions] == [13]

    tasks = "".join(
        f"tasks {{ {spec(name)} method_name: 'tensorflow/serving/{name}' }}"
        for name in ("regress", "classify")
    )
    request = message("inference", "MultiInferenceRequest", tasks + plain)
    first, second = stub.MultiInference(request, TIMEOUT).results
    assert first.regression_result.regressions[0].value == 3
    assert second.classification_result.classifications[0].classes[1].score == -3
    assert second.model_spec.signature_name == "classify"
    request.tasks.append(request.tasks[0])
    assert code_of(lambda: stub.MultiInference(request, TIMEOUT)) == "INVALID_ARGUMENT"


def check_metadata(channel: Any, model: Path) -> None:
    text = "model_spec { name: 'm' } metadata_field: 'signature_def'"
    request = message("get_model_metadata", "GetModelMetadataRequest", text)
    served = message("get_model_metadata", "SignatureDefMap")
    response = predictions(channel).GetModelMetadata(request, TIMEOUT)
    assert response.metadata["signature_def"].Unpack(served)
    stored = importlib.import_module("tensorflow.core.protobuf.saved_model_pb2").SavedModel()
    stored.ParseFromString((model / "saved_model.pb").read_bytes())
    assert dict(served.signature_def) == dict(stored.meta_graphs[0].signature_def)


def check_reload(server: Server, model: Path) -> None:
    with connect(server.grpc) as channel:
        stub = api("model_service_pb2_grpc").ModelServiceStub(channel)
        text = f"""config {{ model_config_list {{ config {{
            name: 'new' base_path: '{model}' model_platform: 'tensorflow'
            model_version_policy {{ specific {{ versions: 1 }} }}
            version_labels {{ key: 'stable' value: 1 }} }} }} }}"""
        request = message("model_management", "ReloadConfigRequest", text)
        assert stub.HandleReloadConfigRequest(request, TIMEOUT).status.error_code == 0
        text = "model_spec { name: 'new' version_label: 'stable' }"
        response = stub.GetModelStatus(message("get_model_status", "GetModelStatusRequest", text))
        text = "model_version_status { version: 1 state: AVAILABLE status {} }"
        assert response == message("get_model_status", "GetModelStatusResponse", text)
        assert code_of(lambda: half_plus_two(channel)) == "NOT_FOUND"


def check_descriptors(encoded: bytes) -> None:
    """Every field that reflection tells of is the official one."""
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(encoded).file:
        pool.Add(file)

    def compare(own: Any, official: Any) -> None:
        for field in own.fields:
            other = official.fields_by_name[field.name]
            for fact in ("number", "type", "is_repeated", "json_name"):
                assert getattr(field, fact) == getattr(other, fact), (field.full_name, fact)
            if field.message_type:
                compare(field.message_type, other.message_type)
            for value in field.enum_type.values if field.enum_type else []:
                assert other.enum_type.values_by_name[value.name].number == value.number

    for module in ("prediction_service_pb2", "model_service_pb2"):
        for service in api(module).DESCRIPTOR.services_by_name.values():
            for method in service.methods:
                own = pool.FindMethodByName(method.full_name)
                compare(own.input_type, method.input_type)
                compare(own.output_type, method.output_type)

"""Runs the same code on LiteRT's interpreter and on Tenfold's.

TENFOLD_TFLITE_MODELS may name a folder with more models to compare.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import tenfold
from models import DIGITS, FIXTURES, IMAGES
from tenfold import lite

KERNELS = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
_MORE = os.environ.get("TENFOLD_TFLITE_MODELS")
SOURCES = {
    "quantized": """
        !in = tensor<1x2x!quant.uniform<i8:f32, 0.5:-3>>
        !out = tensor<1x2x!quant.uniform<i8:f32, 0.25:4>>
        !weights = tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 0.125}>>
        func.func @main(%x: !in) -> (!out, !out) {
          %w = "tfl.pseudo_qconst"() {value = dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>}
            : () -> !weights
          %none = "tfl.no_value"() : () -> none
          %y = "tfl.fully_connected"(%x, %w, %none) : (!in, !weights, none) -> !out
          return %y, %y : !out, !out
        }""",
    "constant": """
        func.func @main() -> tensor<f32> {
          %y = "tf.Const"() {value = dense<2.5> : tensor<f32>} : () -> tensor<f32>
          return %y : tensor<f32>
        }""",
    "strings": """
        !words = tensor<?x!tf_type.string>
        func.func @main(%x: !words, %at: tensor<2xi32>) -> tensor<2x!tf_type.string> {
          %y = "tfl.gather"(%x, %at) : (!words, tensor<2xi32>) -> tensor<2x!tf_type.string>
          return %y : tensor<2x!tf_type.string>
        }""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lite")
    tenfold.convert(DIGITS, folder / "digits.tflite")
    for name, text in SOURCES.items():
        (folder / "source.mlir").write_text(text)
        tenfold.convert(folder / "source.mlir", folder / f"{name}.tflite")
    return folder


def assert_same(found, expected, path=""):
    assert type(found) is type(expected), path
    if isinstance(expected, dict):
        assert list(found) == list(expected), path
        for key in expected:
            assert_same(found[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list | tuple):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{path}/{index}")
    elif isinstance(expected, np.ndarray) and expected.dtype.kind == "f":
        tolerance = 1e-4 * np.abs(expected).max(initial=0)
        np.testing.assert_allclose(found, expected, atol=tolerance, strict=True, err_msg=path)
    else:
        np.testing.assert_array_equal(found, expected, strict=True, err_msg=path)


def compare(path, use, **options):
    options |= {"model_path": str(path), "experimental_op_resolver_type": KERNELS}
    assert_same(*(list(use(each.Interpreter(**options))) for each in (lite, litert)))


def ports(runner):
    return runner.get_input_details(), runner.get_output_details()


def outputs(runner):
    return [runner.get_tensor(each["index"]) for each in runner.get_output_details()]


@pytest.mark.parametrize(
    "name",
    [
        "digits.tflite",
        "quantized.tflite",
        "strings.tflite",
        FIXTURES / "signatures.tflite",
        *(sorted(Path(_MORE).glob("*.tflite")) if _MORE else []),
    ],
    ids=lambda name: Path(name).name,
)
def test_details_are_litert_s(folder, name):
    def use(runner):
        yield ports(runner), runner.get_signature_list(), runner.num_subgraphs()
        yield [runner.get_tensor_details(index) for index in range(runner.num_subgraphs())]
        yield [ports(runner.get_signature_runner(key)) for key in runner.get_signature_list()]

    compare(folder / name, use)


def test_all_of_litert_s_methods_are_there(folder):
    ours, theirs = (each.Interpreter(str(folder / "digits.tflite")) for each in (lite, litert))
    for own, other in [
        (ours, theirs),
        (ours.get_signature_runner(), theirs.get_signature_runner()),
    ]:
        assert [name for name in dir(other) if name[0] != "_" and not hasattr(own, name)] == []


def test_a_runner_resizes_and_takes_any_layout(folder):
    def use(runner):
        call = runner.get_signature_runner()
        for given in (IMAGES[:1], IMAGES[1:2], IMAGES[:3], IMAGES[::-1][:3], IMAGES[2:5]):
            yield call(image=given), ports(call)

    compare(folder / "digits.tflite", use)


def test_scalars_and_a_model_without_inputs(folder):
    def use(runner):
        yield runner.get_signature_runner()()
        runner.invoke()
        yield outputs(runner)

    compare(folder / "constant.tflite", use)


def test_resizing(folder):
    def use(runner):
        index = runner.get_input_details()[0]["index"]
        for count in (1, 5, 2):
            runner.resize_tensor_input(index, [count, 28, 28, 1], strict=True)
            runner.allocate_tensors()
            yield ports(runner)
            given = IMAGES[:count].copy()
            runner.set_tensor(index, given)
            given[:] = 0
            runner.invoke()
            yield outputs(runner), runner.get_tensor(index), ports(runner)

    compare(folder / "digits.tflite", use)


def test_views_constants_and_quantized_tensors(folder):
    def use(runner):
        runner.allocate_tensors()
        view = runner.tensor(runner.get_input_details()[0]["index"])
        for row in ([1, 5], [-9, 7]):
            view()[0] = row
            runner.invoke()
            yield outputs(runner), [runner.get_tensor(index) for index in range(3)]

    compare(folder / "quantized.tflite", use)


def test_strings(folder):
    def use(runner):
        words, at = (each["index"] for each in runner.get_input_details())
        runner.resize_tensor_input(words, [3])
        runner.allocate_tensors()
        runner.set_tensor(at, np.array([2, 0], np.int32))
        for given in (np.array(["é", "b", "cc"]), np.array([b"x", b"y", b""], object)):
            runner.set_tensor(words, given)
            runner.invoke()
            yield outputs(runner)

    compare(folder / "strings.tflite", use)


def test_preserved_tensors(folder):
    count = len(lite.Interpreter(folder / "digits.tflite").get_tensor_details())

    def use(runner):
        runner.allocate_tensors()
        runner.set_tensor(runner.get_input_details()[0]["index"], IMAGES[:1])
        runner.invoke()
        return [runner.get_tensor(index) for index in range(count)]

    compare(folder / "digits.tflite", use, experimental_preserve_all_tensors=True)


def test_signatures_share_variables_with_invoke():
    def use(runner):
        add, scale = runner.get_signature_runner("add"), runner.get_signature_runner("scale")
        x = np.array([3, 4], np.float32)
        yield add(x=x), scale(x=x), add(x=x), ports(add)
        # LiteRT refuses to invoke while there is a runner.
        del add, scale
        runner.invoke()
        yield outputs(runner), runner.get_signature_runner("scale")(x=x)

    compare(FIXTURES / "signatures.tflite", use)


@pytest.mark.parametrize(
    ("is_allocated", "misuse", "kind", "message"),
    [
        (False, lambda it: it.invoke(), RuntimeError, "allocate_tensors"),
        (False, lambda it: it.set_tensor(0, IMAGES[:1]), ValueError, "allocate_tensors"),
        (False, outputs, ValueError, "allocate_tensors"),
        (True, lambda it: it.set_tensor(0, IMAGES[:1].tolist()), ValueError, "got float64"),
        (True, lambda it: it.set_tensor(0, IMAGES), ValueError, "has the shape"),
        (True, lambda it: it.set_tensor(999, IMAGES), ValueError, "tensor_index"),
        (True, lambda it: it.set_tensor("x", IMAGES), TypeError, "tensor_index"),
        (True, lambda it: it.get_tensor(-1), ValueError, "tensor_index"),
        (True, lambda it: it.get_tensor(0, 9), ValueError, "subgraph_index"),
        (True, lambda it: it.resize_tensor_input(0, [[1]]), ValueError, "tensor_size"),
        (True, lambda it: it.resize_tensor_input(0, [1, 9, 9, 1], True), RuntimeError, "must fit"),
        (
            True,
            lambda it: (it.resize_tensor_input(0, IMAGES.shape), it.invoke()),
            RuntimeError,
            "allo",
        ),
        (True, lambda it: it.get_signature_runner("other"), ValueError, "signature_key"),
        (True, lambda it: it.get_signature_runner()(imag=IMAGES), ValueError, "imag"),
        (True, lambda it: type(it)(), ValueError, "model_path"),
        (True, lambda it: type(it)("nothing.tflite"), ValueError, "nothing.tflite"),
        (True, lambda it: type(it)(model_content=b"x" * 50), ValueError, "model_content"),
        (True, lambda it: type(it)(model_content=b"x", num_threads=0), ValueError, "num_threads"),
    ],
)
def test_misuse_raises_what_litert_raises(folder, is_allocated, misuse, kind, message):
    for module, pattern in ((litert, None), (lite, message)):
        runner = module.Interpreter(model_content=(folder / "digits.tflite").read_bytes())
        if is_allocated:
            runner.allocate_tensors()
        with pytest.raises(kind, match=pattern):
            misuse(runner)


def test_flex_ops_run_and_variables_are_reset():
    runner, x = lite.Interpreter(FIXTURES / "signatures.tflite"), np.array([3, 4], np.float32)
    assert runner.get_signature_runner("flex")(x=x)["rolled"].tolist() == [4, 3]
    first = runner.get_signature_runner("add")(x=x)
    runner.reset_all_variables()
    assert_same(runner.get_signature_runner("add")(x=x), first)

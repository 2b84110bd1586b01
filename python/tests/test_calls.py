import gc
import pickle
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import tenfold
from models import DIGITS, FIXTURES, IMAGES, ROOT, assert_digits, identity


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_every_way_to_call_gives_tensorflows_results():
    model = tenfold.load(DIGITS)
    signature = model.signatures["serving_default"]
    assert_digits(model(IMAGES))
    assert_digits(model(image=IMAGES))
    assert_digits(model({"image": IMAGES}))
    assert_digits(signature(image=OnlyDLPack(IMAGES)))
    assert_digits(signature(image=np.asfortranarray(IMAGES)))
    assert_digits(signature(image=IMAGES.astype(">f4")))
    assert_digits(signature(image=IMAGES.tolist()))
    with np.load(DIGITS.parent / "inputs.npz") as archive:
        assert_digits(signature.run(archive, timeout=60))


def test_a_model_describes_itself():
    model = tenfold.load(FIXTURES / "signatures", threads=3)
    assert (model.format, model.threads) == ("SavedModel", 3)
    assert list(model.signatures) == ["checked", "count", "log", "serving_default"]
    assert model.signature().inputs == {
        "shift": (np.float32, (), None, True),
        "x": (np.float32, (None, 2), None, False),
    }
    assert model.signature("log").outputs["output_0"].dtype == object
    assert "checked(x: float32 [?])" in repr(model.signature("checked"))
    assert model([[1, 1]])["y"].tolist() == [[2.5, 3.5]]


def test_options_reach_the_loader():
    assert list(tenfold.load(DIGITS, fetches="digit")(IMAGES)) == ["digit"]
    assert tenfold.load(DIGITS, backend="reference").threads == 1
    assert list(tenfold.load(FIXTURES / "version_one", tags=["serve"]).signatures) == ["predict"]
    folder = ROOT / "examples/op_library"
    model = tenfold.load(folder / "model.pbtxt", op_libraries=folder / "library.mlir")
    assert list(model(x=np.ones((1, 4)))) == ["y"]


def test_a_cache_is_filled_and_read(tmp_path):
    for _ in range(2):
        assert_digits(tenfold.load(DIGITS, cache=tmp_path)(IMAGES))
        assert any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_gradient_is_a_model():
    model = tenfold.load(FIXTURES / "signatures").gradient(of="y", wrt="x", keep_outputs=True)
    outputs = model(x=[[1, 1]], shift=0)
    assert (outputs["grad_x"].tolist(), outputs["y"].tolist()) == ([[2, 3]], [[2, 3]])


def test_a_gradient_can_be_differentiated_and_pickled():
    cube = tenfold.load(b"""
        func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
          %square = stablehlo.multiply %x, %x : tensor<?xf32>
          %cube = stablehlo.multiply %square, %x : tensor<?xf32>
          return %cube : tensor<?xf32>
        }""")
    second = cube.gradient(wrt="arg0", shapes={"arg0": [2]}).gradient(wrt="arg0")
    assert pickle.loads(pickle.dumps(second))([1, 2])["grad_arg0"].tolist() == [6, 12]


@pytest.mark.parametrize(
    ("element", "dtype"),
    {
        "i1": bool,
        "i8": np.int8,
        "ui16": np.uint16,
        "i64": np.longlong,
        "ui64": np.uint64,
        "i4": np.int8,
        "f16": np.float16,
        "bf16": ml_dtypes.bfloat16,
        "f8E4M3FN": ml_dtypes.float8_e4m3fn,
        "f64": np.float64,
        "complex<f32>": np.complex64,
    }.items(),
)
def test_elements_come_back_as_they_went(element, dtype):
    model = identity(element)
    for count in (0, 3, 3000):
        given = (np.arange(count) % 5).astype(dtype)
        np.testing.assert_array_equal(model(given)["result0"], given, strict=True)
    assert model([True, False])["result0"].tolist() == [1, 0]
    assert model([])["result0"].shape == (0,)


def test_misaligned_arrays_are_read():
    given = np.frombuffer(b"\0" + np.arange(9.0).tobytes(), offset=1)
    assert identity("f64")(given)["result0"].tolist() == list(range(9))


def test_strings_are_taken_in_any_form_and_given_as_bytes():
    model = tenfold.load(FIXTURES / "placeholders.pb", fetches="strings")
    for given in (["é", ""], np.array(["é", ""]), np.array(["é".encode(), b""])):
        assert model(given)["strings"].tolist() == ["é".encode(), b""]
    assert model([[b"a\0"]])["strings"].tolist() == [[b"a\0"]]
    assert model("word")["strings"].shape == ()


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_large_arrays_are_not_copied(wrap):
    model, given = identity("f32"), np.ones(1 << 20, np.float32)
    model(given)
    tracemalloc.start()
    result = model(wrap(given))["result0"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < given.nbytes / 100
    assert not result.flags.owndata


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_outputs_are_the_callers_own(backend):
    model, given = identity("i32", backend=backend), np.arange(100_000, dtype=np.int32)
    references = sys.getrefcount(given)
    first, second = model(given)["result0"], model(given)["result0"]
    assert sys.getrefcount(given) == references
    first[:], given[:] = -1, -2
    del model
    gc.collect()
    np.testing.assert_array_equal(second, np.arange(100_000))


def test_what_a_model_keeps_does_not_change_with_the_array():
    model = tenfold.load(FIXTURES / "signatures")
    [name] = model.variables()
    given = np.array(5, np.float32)
    model.set_variables({name: given})
    given[...] = 100
    assert model.signatures["count"]([0])["output_0"] == [6]
    model.reset_variables()
    assert model.variables() == {name: 0}


def test_a_plan_is_not_confused_by_an_array_that_is_used_again():
    model = tenfold.load(b"""
        func.func @main(%x: tensor<6xf32>, %shape: tensor<2xi32>) -> tensor<?x?xf32> {
          %y = "tf.Reshape"(%x, %shape) : (tensor<6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
          return %y : tensor<?x?xf32>
        }""")
    shape = np.zeros(2, np.int32)
    for sizes in [(2, 3), (3, 2), (2, 3), (6, 1)]:
        shape[:] = sizes
        assert model(np.ones(6), shape)["result0"].shape == sizes


def test_integers_beyond_int64_keep_their_values():
    assert identity("ui64")([2**63 + 1, 1])["result0"].tolist() == [2**63 + 1, 1]
    assert identity("f64")([10**20, 1])["result0"].tolist() == [1e20, 1]

import pickle
import re

import numpy as np
import pytest

import tenfold
from models import COUNTER, DIGITS, FIXTURES, IMAGES, assert_digits, identity


@pytest.fixture(scope="module")
def digits():
    return tenfold.load(DIGITS)


class OnAnotherDevice:
    def __dlpack__(self, **_):
        raise BufferError("not on the CPU")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(), "'image' is missing"),
        (lambda model: model(imag=IMAGES), "no input named 'imag'"),
        (lambda model: model(IMAGES, image=IMAGES), "'image' is given twice"),
        (lambda model: model(IMAGES, IMAGES), "2 inputs by position"),
        (lambda model: model(IMAGES[0]), "'image' has the wrong rank"),
        (lambda model: model(np.ones([1] * 32)), "'image' has the wrong rank"),
        (lambda model: model(np.ones([1] * 33)), "'image' is refused"),
        (lambda model: model(None), "'image' has the wrong element type"),
        (lambda model: model("seven"), "'image' has the wrong element type"),
        (lambda model: model(IMAGES + 1j), "found complex64"),
        (lambda model: model([[1], [2, 3]]), "'image' cannot be read"),
        (lambda model: model(OnAnotherDevice()), "'image' cannot be read as an array: not on"),
        (lambda model: model({1: IMAGES}), "an input's name must be a str"),
        (lambda model: model.signature("serve"), "no signature named 'serve'"),
        (lambda model: model.signature(1), "a signature's name must be a str"),
        (lambda model: model.signature().run([IMAGES]), "inputs must be a dict"),
        (lambda model: model.signature().run({}, timeout=-1), "timeout must be"),
        (lambda model: model.signature().run({}, timeout="1"), "timeout must be"),
        (lambda model: model.set_variables({"w": 1}), "a variable named 'w'"),
        (lambda model: model.gradient(of="probabilities", wrt="imag"), "'imag'"),
        (lambda model: model.gradient(wrt=[1]), "wrt must be"),
        (lambda model: model.gradient(shapes={"image": [-1]}), "shapes['image'] must be"),
        (lambda model: model.gradient(dense=1), "dense must be"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_the_model_usable(digits, call, message):
    with pytest.raises(tenfold.InputError, match=re.escape(message)):
        call(digits)
    assert_digits(digits(IMAGES))


@pytest.mark.parametrize(
    ("element", "value"),
    [
        ("i32", [1.0]),
        ("i32", [2**31]),
        ("ui64", [-1]),
        ("i64", np.array([2**63], np.uint64)),
        ("i64", [2**70]),
        ("i4", np.array([8], np.int8)),
        ("i1", [2]),
        ("f16", [1e9]),
    ],
)
def test_no_value_is_lost_silently(element, value):
    with pytest.raises(tenfold.InputError, match="'arg0' has the wrong element type"):
        identity(element)(value)


def test_inputs_without_an_order_need_their_names():
    with pytest.raises(tenfold.InputError, match="must be given by name"):
        tenfold.load(FIXTURES / "control_flow")(1, [1.0])


@pytest.mark.parametrize(
    "options",
    [
        {"path": 3},
        {"path": "a\0b"},
        {"path": {"saved_model.pb": "text"}},
        {"threads": 0},
        {"threads": 2**70},
        {"threads": "2"},
        {"backend": "gpu"},
        {"tags": [1]},
        {"fetches": 1},
        {"allow_files": "no"},
        {"op_libraries": [None]},
        {"cache": 1},
    ],
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(tenfold.InputError, match=f"^{next(iter(options))}"):
        tenfold.load(**{"path": DIGITS, **options})


def test_each_fault_has_its_class(tmp_path):
    model = tenfold.load(FIXTURES / "signatures")
    faults = [
        (lambda: tenfold.load(tmp_path / "none"), tenfold.ModelNotFoundError, FileNotFoundError),
        (lambda: tenfold.load(b"\xff" * 64), tenfold.ModelError, ValueError),
        (model.signature("log").prepare, tenfold.UnsupportedError, NotImplementedError),
        (lambda: model.signature("checked")([-1]), tenfold.RunError, RuntimeError),
        (lambda: model.signature("log")(1), tenfold.InputError, TypeError),
        (
            lambda: tenfold.load(COUNTER).signature().run({"arg0": -1}, timeout=0.01),
            tenfold.DeadlineError,
            TimeoutError,
        ),
    ]
    for call, own, built_in in faults:
        with pytest.raises(built_in) as raised:
            call()
        assert type(pickle.loads(pickle.dumps(raised.value))) is own
        assert isinstance(raised.value, tenfold.Error)

import json
import subprocess
import sys

import numpy as np
import pytest

import tenfold
from models import DIGITS, FIXTURES, IMAGES, ROOT, assert_digits


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=60)


def test_the_command_is_in_the_package():
    printed = python("-m", "tenfold", "inspect", DIGITS, "--json", "--shape", "image=4x28x28x1")
    assert json.loads(printed.stdout) == tenfold.inspect(DIGITS, shapes={"image": (4, 28, 28, 1)})
    assert python("-m", "tenfold", "inspect", "nothing").returncode == 1
    assert python("-m", "tenfold", "--nothing").returncode == 2


def test_the_command_does_not_wait_for_numpy():
    assert python("-c", "import sys, tenfold; print('numpy' in sys.modules)").stdout == "False\n"


def test_types_that_numpy_lacks_are_widened_without_ml_dtypes():
    text = b"func.func @main(%x: tensor<bf16>) -> tensor<bf16> { return %x : tensor<bf16> }"
    script = (
        f"import sys, tenfold; sys.modules['ml_dtypes'] = None; print(tenfold.load({text})(257))"
    )
    assert python("-c", script).stdout == "{'result0': array(256., dtype=float32)}\n"


def test_inspect_explains():
    report = tenfold.inspect(FIXTURES / "text/tables", signature="look_up", explain=True)
    assert "resource" in report["signatures"]["look_up"]["left_out"][0]["reason"]


@pytest.mark.parametrize("name", ["model.tflite", "model.mlirbc", "model"])
def test_a_converted_model_gives_the_same_results(tmp_path, name):
    shapes = {"image": ("batch" if "mlir" in name else None, 28, 28, 1)} if "." in name else None
    tenfold.convert(DIGITS, tmp_path / name, shapes=shapes)
    assert_digits(tenfold.load(tmp_path / name)(IMAGES))


def test_view_writes_a_page(tmp_path, capfd):
    tenfold.view(DIGITS, tmp_path / "page.html", profile=True)
    assert "tf.Conv2D" in (tmp_path / "page.html").read_text()
    assert capfd.readouterr() == ("", "")


def test_what_the_command_warns_of_is_a_warning(tmp_path):
    (tmp_path / "odd.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Neg" input: "x" attr { key: "odd" value { i: 1 } } }""")
    with pytest.warns(tenfold.ModelWarning, match="odd") as caught:
        tenfold.convert(tmp_path / "odd.pbtxt", tmp_path / "odd.pb")
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("model", "output", "options", "kind", "message"),
    [
        (DIGITS, "out.onnx", {}, tenfold.InputError, "out.onnx"),
        (DIGITS, "out.pb", {"no_such": 1}, tenfold.InputError, "'no_such'"),
        (DIGITS, "out.mlir", {"shapes": [1]}, tenfold.InputError, "shapes must be"),
        (DIGITS, "out.mlir", {"shapes": {"image": [1.5]}}, tenfold.InputError, "'shapes"),
        (DIGITS, "out.mlir", {"signature": "other"}, tenfold.InputError, "'other'"),
        (DIGITS, "out.pb", {"tags": [object()]}, tenfold.InputError, "tags must be"),
        (DIGITS, "o.tflite", {"calibration": 1}, tenfold.InputError, "calibration must be"),
        (DIGITS, "o.tflite", {"calibration": []}, tenfold.InputError, "calibration has no"),
        (DIGITS, "no/out.pb", {}, tenfold.Error, "cannot write"),
        (ROOT / "none", "out.pb", {}, tenfold.ModelNotFoundError, "none"),
        (ROOT / "LICENSE", "out.mlir", {}, tenfold.ModelError, "LICENSE"),
        (FIXTURES / "signatures", "o.mlir", {"signature": "log"}, tenfold.UnsupportedError, "Summ"),
    ],
)
def test_a_failed_conversion_raises(tmp_path, model, output, options, kind, message):
    with pytest.raises(kind, match=message):
        tenfold.convert(model, tmp_path / output, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "calibration",
    [
        {"image": IMAGES},
        IMAGES,
        DIGITS.parent / "inputs.npz",
        lambda: ([image[None]] for image in IMAGES),
    ],
)
def test_convert_quantizes_with_calibration_in_any_form(tmp_path, calibration):
    path = tmp_path / "model.tflite"
    tenfold.convert(DIGITS, path, quantize="int8", calibration=calibration)
    assert np.int8 in [it["dtype"] for it in tenfold.lite.Interpreter(path).get_tensor_details()]
    assert (tenfold.load(path)(IMAGES)["digit"] == tenfold.load(DIGITS)(IMAGES)["digit"]).all()


def test_quantization_takes_the_commands_other_flags(tmp_path):
    path, report = tmp_path / "model.tflite", tmp_path / "report.json"
    options = {"input_type": "uint8", "max_error": 0.5, "report": report}
    tenfold.convert(DIGITS, path, quantize="int8", calibration=IMAGES, **options)
    assert tenfold.load(path).signature().inputs["image"].dtype == np.uint8
    assert json.loads(report.read_text())["error"] <= 0.5


def test_grad_writes_a_model_of_gradients(tmp_path):
    tenfold.grad(FIXTURES / "signatures", tmp_path / "gradients", of="y", wrt="x")
    outputs = tenfold.load(tmp_path / "gradients")(x=[[1, 1]], shift=0)
    assert outputs["grad_x"].tolist() == [[2, 3]]

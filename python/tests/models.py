"""The models that the tests share."""

from pathlib import Path

import numpy as np

import tenfold

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples/digits/saved_model"
FIXTURES = ROOT / "crates/tenfold/tests/fixtures"
IMAGES = np.load(DIGITS.parent / "inputs.npz")["image"].astype(np.float32)
EXPECTED = dict(np.load(DIGITS.parent / "expected.npz"))

#: Counts to its input, or for ever if that is negative.
COUNTER = b"""
func.func @main(%n: tensor<i64>) -> tensor<i64> {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %last = stablehlo.while(%i = %zero) : tensor<i64> cond {
    %go = stablehlo.compare NE, %i, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i64>
    stablehlo.return %next : tensor<i64>
  }
  return %last : tensor<i64>
}"""


def identity(element, **options):
    tensor = f"tensor<?x{element}>"
    text = f"func.func @main(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }}"
    return tenfold.load(text.encode(), **options)


def assert_digits(outputs):
    assert outputs.keys() == EXPECTED.keys()
    for name, expected in EXPECTED.items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5, strict=True)

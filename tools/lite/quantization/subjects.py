"""Trained models, each with data to calibrate on and data that calibration does not see."""

from dataclasses import dataclass
from pathlib import Path

from tools import cache, catalog, environments, zoo

NAMES = ["mobile_relu6", "mobile_swish", "mobile_qat", "minilm", "resnet50_hub"]
MODES = ["dynamic", "float16", "int8", "int16x8"]


@dataclass(frozen=True)
class Subject:
    name: str

    @property
    def folder(self) -> Path:
        return cache.root() / "quantization" / self.name

    @property
    def saved_model(self) -> Path:
        in_zoo = catalog.MODELS.get(self.name)
        return (in_zoo.folder if in_zoo else self.folder) / "saved_model"

    @property
    def has_ranges(self) -> bool:
        """Whether it was trained for int8, and so gets no calibration and no other mode."""
        return self.name == "mobile_qat"

    @property
    def calibration(self) -> Path:
        return self.folder / "calibration.npz"

    @property
    def unseen(self) -> Path:
        return self.folder / "unseen.npz"

    def theirs(self, mode: str) -> Path:
        """TensorFlow's conversion. The `.json` file beside it says how long that took."""
        return cache.root() / "tflite-converted" / "trained" / f"{self.name}_{mode}.tflite"


def prepare(pairs: list[tuple[Subject, str]]) -> None:
    """Makes the data and TensorFlow's conversions, unless the cache has them."""
    missing = [
        f"{subject.name}:{mode}"
        for subject, mode in pairs
        if not subject.theirs(mode).with_suffix(".json").exists() or not subject.unseen.exists()
    ]
    for subject, _ in pairs:
        if subject.name in catalog.MODELS:
            zoo.export(catalog.MODELS[subject.name])
    if missing:
        environments.run_module("tf", "tools.lite.quantization.baselines", *missing)

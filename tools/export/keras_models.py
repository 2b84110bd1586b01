"""Image classifiers from `keras.applications`, with seeded random weights."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tools.export import graphs, samples
from tools.export.records import Arrays


@dataclass(frozen=True)
class Network:
    application: str
    #: Whether the network rescales 0-255 pixel values itself.
    takes_pixels: bool = False

    def images(self, rng: np.random.Generator, batch: int) -> Any:
        images = samples.images(rng, batch)
        return (images + 1) * 127.5 if self.takes_pixels else images

    def cases(self, input_names: list[str]) -> list[Arrays]:
        (name,) = input_names
        rng = np.random.default_rng(1)
        return [{name: self.images(rng, batch)} for batch in (1, 2, 5)]

    def build(self, library: Any) -> Any:
        """Builds the network in Keras 2 or 3, with weights that behave like trained ones."""
        library.utils.set_random_seed(0)
        rng = np.random.default_rng(0)
        application = getattr(library.applications, self.application)
        model = application(weights=None, input_shape=(224, 224, 3), classifier_activation=None)
        for layer in model._flatten_layers():
            # Left at 0 and 1, these would hide a bias or a scale that is dropped.
            for name, mean in (("bias", 0.0), ("beta", 0.5), ("gamma", 0.6)):
                if (weight := getattr(layer, name, None)) is not None:
                    weight.assign(rng.normal(mean, 0.1, weight.shape).astype(np.float32))
            if isinstance(layer, library.layers.BatchNormalization):
                layer.momentum = 0.0
        # Without real batch-norm statistics, the activations vanish layer by layer.
        model(self.images(rng, 8), training=True)
        return model


def _export_keras3(network: Network, folder: Path) -> None:
    network.build(keras).export(str(folder / "saved_model"), verbose=False)
    graphs.record_saved_model(folder, network.cases)


def _export_keras2(network: Network, folder: Path) -> None:
    network.build(tf_keras).export(str(folder / "saved_model"))
    graphs.record_saved_model(folder, network.cases)


def _save_keras2(network: Network, folder: Path) -> None:
    network.build(tf_keras).save(str(folder / "saved_model"))
    graphs.record_saved_model(folder, network.cases)


def _freeze(network: Network, folder: Path) -> None:
    model = network.build(tf_keras)
    function = tf.function(lambda image: model(image, training=False))
    concrete = function.get_concrete_function(tf.TensorSpec(model.input_shape, name="image"))
    graphs.record_frozen_graph(folder, concrete, network.cases(["image"]))


_RESNET = Network("ResNet50")
_MOBILENET = Network("MobileNetV2")
_EFFICIENTNET = Network("EfficientNetB0", takes_pixels=True)

resnet50 = partial(_export_keras3, _RESNET)
mobilenet_v2 = partial(_export_keras3, _MOBILENET)
efficientnet_b0 = partial(_export_keras3, _EFFICIENTNET)
resnet50_keras2 = partial(_save_keras2, _RESNET)
mobilenet_v2_keras2 = partial(_save_keras2, _MOBILENET)
efficientnet_b0_keras2 = partial(_save_keras2, _EFFICIENTNET)
mobilenet_v2_frozen = partial(_freeze, _MOBILENET)

# The smallest member of each other family.
convnext_tiny = partial(_export_keras3, Network("ConvNeXtTiny", takes_pixels=True))
densenet121 = partial(_export_keras3, Network("DenseNet121"))
efficientnet_v2_b0 = partial(_export_keras3, Network("EfficientNetV2B0", takes_pixels=True))
inception_resnet_v2 = partial(_export_keras3, Network("InceptionResNetV2"))
inception_v3 = partial(_export_keras3, Network("InceptionV3"))
mobilenet = partial(_export_keras3, Network("MobileNet"))
mobilenet_v3_small = partial(_export_keras3, Network("MobileNetV3Small", takes_pixels=True))
nasnet_mobile = partial(_export_keras3, Network("NASNetMobile"))
resnet50_v2 = partial(_export_keras3, Network("ResNet50V2"))
vgg16 = partial(_export_keras3, Network("VGG16", takes_pixels=True))
xception = partial(_export_keras3, Network("Xception"))
regnet_y002_keras2 = partial(_export_keras2, Network("RegNetY002", takes_pixels=True))
resnet_rs50_keras2 = partial(_export_keras2, Network("ResNetRS50", takes_pixels=True))

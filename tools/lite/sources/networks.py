"""Keras networks of the usual kinds, large enough to be timed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tf_keras

from tools.lite.sources.saving import RANDOM, Maker, floats, function, save_all, variables


def _lstms(k: Any, x: Any) -> Any:
    return k.Dense(4)(k.LSTM(64)(k.Bidirectional(k.LSTM(64, return_sequences=True))(x)))


def _lstm_states(k: Any, x: Any) -> Any:
    _, *state = k.LSTM(64, return_state=True)(x)
    return k.LSTM(64, return_sequences=True, return_state=True)(x, initial_state=state)


def _grus(k: Any, x: Any) -> Any:
    return k.Dense(4)(k.SimpleRNN(64)(k.GRU(64, return_sequences=True)(x)))


def _masked_lstm(k: Any, x: Any) -> Any:
    return k.Dense(4)(k.LSTM(64)(k.Embedding(100, 64, mask_zero=True)(x)))


def _text_convolutions(k: Any, x: Any) -> Any:
    x = k.Embedding(100, 64)(x)
    found = [k.GlobalMaxPooling1D()(k.Conv1D(64, size, activation="relu")(x)) for size in (2, 3)]
    return k.Dense(4, "softmax")(k.Concatenate()(found))


def _causal_convolutions(k: Any, x: Any) -> Any:
    for rate in (1, 2, 4):
        y = k.Conv1D(32, 3, padding="causal", dilation_rate=rate)(x)
        y = k.SeparableConv1D(32, 5, padding="same")(k.ReLU()(k.BatchNormalization()(y)))
        x = k.ReLU()(k.Add()([x, k.BatchNormalization()(y)]))
    return k.AveragePooling1D(2)(k.MaxPooling1D()(x))


def _encoder(k: Any, x: Any) -> Any:
    x = k.Embedding(100, 128, mask_zero=True)(x)
    for is_causal in (False, True):
        y = k.MultiHeadAttention(4, 32)(x, x, use_causal_mask=is_causal)
        x = k.LayerNormalization()(k.Add()([x, y]))
        x = k.LayerNormalization()(k.Add()([x, k.Dense(128)(k.Dense(256, "gelu")(x))]))
    return k.Dense(4)(k.GlobalAveragePooling1D()(x))


def _perceptron(k: Any, x: Any) -> Any:
    x = k.Normalization(mean=0.5, variance=2.0)(k.Flatten()(x))
    x = k.Dense(256)(k.BatchNormalization()(k.Dense(256, "relu")(x)))
    return k.Dense(4, "sigmoid")(k.LeakyReLU()(k.BatchNormalization()(x)))


def _mixer(k: Any, x: Any) -> Any:
    x = k.Reshape([64, 64])(k.Conv2D(64, 8, 8)(x))
    y = k.Dense(64)(k.Dense(128, "gelu")(k.Permute([2, 1])(k.LayerNormalization()(x))))
    x = k.Add()([x, k.Permute([2, 1])(y)])
    return k.TimeDistributed(k.Dense(32, "relu"))(x)


def _u_net(k: Any, x: Any) -> Any:
    def block(x: Any, width: int, **options: Any) -> Any:
        return k.ReLU()(k.BatchNormalization()(k.Conv2D(width, 3, padding="same", **options)(x)))

    top = block(k.Rescaling(0.5, -1)(x), 8)
    middle = block(k.MaxPooling2D()(top), 16, dilation_rate=2)
    x = k.Conv2DTranspose(16, 2, 2)(block(k.AveragePooling2D(2)(middle), 32))
    x = block(k.Concatenate()([k.ReLU()(k.BatchNormalization()(x)), middle]), 16)
    x = k.Concatenate()([k.UpSampling2D(interpolation="bilinear")(x), top])
    return k.Conv2D(3, 1, activation="softmax")(x)


def _inverted_blocks(k: Any, x: Any) -> Any:
    x = k.Conv2D(16, 3, 2)(k.ZeroPadding2D(((0, 1), (0, 1)))(x))
    for activation in ("swish", "relu6"):
        y = k.Activation(activation)(k.BatchNormalization()(k.Conv2D(64, 1)(x)))
        y = k.DepthwiseConv2D(3, padding="same", use_bias=False)(y)
        y = k.Activation(activation)(k.BatchNormalization()(y))
        gate = k.Conv2D(8, 1, activation="relu")(k.GlobalAveragePooling2D(keepdims=True)(y))
        y = k.Multiply()([y, k.Conv2D(64, 1, activation="hard_sigmoid")(gate)])
        x = k.Add()([x, k.BatchNormalization()(k.Conv2D(16, 1)(y))])
    return k.Dense(10)(k.GlobalAveragePooling2D()(x))


def _dense_blocks(k: Any, x: Any) -> Any:
    x = k.MaxPooling2D(3, 2)(k.ZeroPadding2D()(k.Conv2D(16, 3, activation="relu")(x)))
    for _ in range(2):
        y = k.Conv2D(16, 3, padding="same", groups=2)(k.ReLU()(k.BatchNormalization()(x)))
        x = k.Concatenate()([x, y])
    return k.Conv2D(8, 1)(k.BatchNormalization()(x))


def _generator(k: Any, x: Any) -> Any:
    x = k.PReLU("random_normal", shared_axes=[1, 2])(k.Conv2D(8, 3, 2)(x))
    x = k.UnitNormalization()(k.ReLU(6.0)(k.Conv2DTranspose(8, 3, 2)(x)))
    return k.Activation("tanh")(k.GroupNormalization(2)(k.UpSampling2D()(x)))


def _volumes(k: Any, x: Any) -> Any:
    x = k.ReLU()(k.BatchNormalization()(k.Conv3D(8, 3)(k.Reshape([16, 16, 16, 3])(x))))
    return k.GlobalAveragePooling3D()(k.Conv3DTranspose(4, 2, 2)(k.MaxPooling3D()(x)))


def _maker(library: Any, network: Any, samples: list[Any]) -> Maker:
    def save(folder: Path) -> None:
        first, second = (sample.shape[1:] for sample in samples)
        shape = [size if size == other else None for size, other in zip(first, second, strict=True)]
        x = library.Input(shape, dtype=samples[0].dtype.name)
        model = library.Model(x, network(library.layers, x))
        function(model, *samples, owned=variables(model.weights))(folder)

    return save


def makers() -> Iterator[tuple[str, Maker]]:
    tokens = [RANDOM.integers(1, 100, shape, np.int32) for shape in [(1, 64), (2, 9)]]
    tokens[1][0, 5:] = 0
    images = [_mixer, _u_net, _inverted_blocks, _dense_blocks, _generator, _volumes]
    for prefix, library in [("keras3", keras), ("keras2", tf_keras)]:
        library.utils.set_random_seed(0)
        for networks, samples in [
            ([_lstms, _lstm_states, _grus], [floats(1, 50, 32), floats(2, 7, 32)]),
            ([_causal_convolutions, _perceptron], [floats(1, 256, 32), floats(2, 256, 32)]),
            ([_masked_lstm, _text_convolutions, _encoder], tokens),
            (images, [floats(1, 64, 64, 3), floats(2, 64, 64, 3)]),
        ]:
            for network in networks:
                name = f"{prefix}{network.__name__}"
                yield name, _maker(library, network, samples)
                # TensorFlow converts a recurrent layer only if it was saved with known sizes.
                if "lstm" in name or "gru" in name:
                    yield (
                        f"{name}_known",
                        _maker(library, network, [samples[0], samples[0][:, ::-1]]),
                    )


if __name__ == "__main__":
    save_all(makers())

"""Prints the Predict calls a second that the official client gets, with an .npz file's inputs."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import npz
from tools.serving import official

_DATA_TYPES = {"<f4": 1, "<f8": 2, "<i4": 3, "|u1": 4, "|i1": 6, "<i8": 9, "|b1": 10}


def main(address: str, inputs: str, callers: str, seconds: str) -> None:
    request = official.message("predict", "PredictRequest", "model_spec { name: 'default' }")
    for name, array in npz.read(Path(inputs)).items():
        tensor = request.inputs[name]
        tensor.dtype, tensor.tensor_content = _DATA_TYPES[array.dtype], array.values.tobytes()
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
    with official.connect(address) as channel, ThreadPoolExecutor(int(callers)) as pool:
        stub = official.predictions(channel)
        stub.Predict(request, official.TIMEOUT)
        start = time.perf_counter()

        def call(_: int) -> int:
            count = 0
            while time.perf_counter() < start + float(seconds):
                stub.Predict(request, official.TIMEOUT)
                count += 1
            return count

        print(sum(pool.map(call, range(int(callers)))) / (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])

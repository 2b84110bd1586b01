"""TensorFlow behind a Python server, at its best: keep-alive, no framework and no log.

It saves a tiny model in FOLDER, and serves that on PORT.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import tensorflow as tf


def save(folder: str) -> None:
    """A perceptron with 32, 64, 64 and 1 units."""
    tf.random.set_seed(0)
    model = tf.Module()
    model.weights = [
        tf.Variable(tf.random.normal(own) / 8) for own in ([32, 64], [64, 64], [64, 1])
    ]
    model.biases = [tf.Variable(tf.random.normal([size])) for size in (64, 64, 1)]

    def run(x: Any) -> Any:
        for weights, bias in zip(model.weights[:-1], model.biases, strict=False):
            x = tf.nn.relu(x @ weights + bias)
        return {"y": x @ model.weights[-1] + model.biases[-1]}

    function = tf.function(
        run, autograph=False, input_signature=[tf.TensorSpec([None, 32], name="x")]
    )
    tf.saved_model.save(model, folder, function)


def main(folder: str, port: str) -> None:
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    save(folder)
    model = tf.saved_model.load(folder)
    signature = model.signatures["serving_default"]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
            outputs = signature(x=tf.constant(rows, tf.float32))["y"].numpy().tolist()
            body = json.dumps({"predictions": outputs})
            self.wfile.write(
                f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])

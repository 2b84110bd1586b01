"""TensorFlow 1's graphs: frames, tensor arrays and reference variables, run by a session."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tools.state.case import MismatchError, expect_close, tenfold

v1 = tf.compat.v1


def check(program: str, folder: Path) -> None:
    """One signature adds a scan's result to a variable, which another only reads."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [None, 3], "x")
            total = v1.Variable([1.0, 2.0, 3.0], name="total", use_resource=False)
            scanned = tf.scan(lambda a, e: tf.sin(a) + e, tf.map_fn(tf.square, x))
            outputs = {"add": v1.assign_add(total, scanned[-1]) + 0.0, "peek": total * x}
            session.run(total.initializer)
            builder = v1.saved_model.Builder(str(folder / "model"))
            signatures = {
                name: v1.saved_model.predict_signature_def({"x": x}, {"y": y})
                for name, y in outputs.items()
            }
            builder.add_meta_graph_and_variables(session, ["serve"], signatures)
            builder.save()
            inputs, results, state = (folder / f"{name}.npz" for name in ["in", "out", "state"])
            np.savez(state)
            for rows, name in enumerate(["add", "peek", "add", "peek"], 2):
                given = np.linspace(-1, 1, 3 * rows, dtype=np.float32).reshape(rows, 3)
                np.savez(inputs, x=given)
                flags = ["--signature", name, "--inputs", str(inputs), "--output", str(results)]
                flags += ["--load-variables", str(state), "--save-variables", str(state)]
                done = tenfold(program, "run", folder / "model", *flags)
                if done.returncode != 0:
                    raise MismatchError(f"{name}: {done.stderr}")
                expect_close(dict(np.load(results)), {"y": session.run(outputs[name], {x: given})})
    finally:
        v1.enable_control_flow_v2()

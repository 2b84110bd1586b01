"""Threads, signals, forks and pickles."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import tenfold
from models import COUNTER, DIGITS, FIXTURES, IMAGES, ROOT, assert_digits

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@contextmanager
def signal_soon(number):
    """Another thread sends it, which it can only do while the GIL is free."""
    timer = threading.Timer(0.2, os.kill, (os.getpid(), number))
    timer.start()
    yield
    timer.join()


@contextmanager
def handling(number, handler):
    former = signal.signal(number, handler)
    yield
    signal.signal(number, former)


def succeeds_in_child(work):
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(60)
            work()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def test_threads_share_a_model():
    model = tenfold.load(DIGITS)
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(model, [IMAGES] * 12):
            assert_digits(outputs)


def test_ctrl_c_stops_a_call():
    model = tenfold.load(COUNTER)
    with (
        handling(signal.SIGINT, signal.default_int_handler),
        pytest.raises(KeyboardInterrupt),
        signal_soon(signal.SIGINT),
    ):
        model(-1)
    assert model(3) == {"result0": 3}


def test_a_handler_that_does_not_raise_may_call_the_model():
    model, results = tenfold.load(COUNTER), []
    with (
        handling(signal.SIGUSR1, lambda *_: results.append(model(2))),
        signal_soon(signal.SIGUSR1),
        pytest.raises(tenfold.DeadlineError),
    ):
        model.signature().run({"arg0": -1}, timeout=0.5)
    assert results == [{"result0": 2}]


def test_ctrl_c_ends_the_command(tmp_path):
    (tmp_path / "counter.mlir").write_bytes(COUNTER)
    os.mkfifo(tmp_path / "n")
    line = [sys.executable, "-m", "tenfold", "run", "counter.mlir", "--input", "n"]
    with (
        handling(signal.SIGINT, signal.default_int_handler),
        subprocess.Popen(line, cwd=tmp_path) as process,
    ):
        (tmp_path / "n").write_text("-1")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


def test_a_conversion_that_is_interrupted_writes_nothing(tmp_path):
    library, output = tmp_path / "library", tmp_path / "digits.pb"
    os.mkfifo(library)
    with (
        handling(signal.SIGINT, signal.default_int_handler),
        pytest.raises(KeyboardInterrupt),
        signal_soon(signal.SIGINT),
    ):
        tenfold.convert(DIGITS, output, op_libraries=library)
    library.write_bytes((ROOT / "examples/op_library/library.mlir").read_bytes())
    while "tenfold-command\n" in thread_names():
        time.sleep(0.01)
    assert list(tmp_path.iterdir()) == [library]


def thread_names():
    line = ["sh", "-c", f"cat /proc/{os.getpid()}/task/*/comm 2>/dev/null"]
    return subprocess.run(line, capture_output=True, text=True).stdout


def test_the_child_of_a_fork_has_threads_of_its_own():
    model, many = tenfold.load(DIGITS, threads=2), np.tile(IMAGES, (16, 1, 1, 1))
    expected = model(many)["probabilities"]

    def work():
        np.testing.assert_array_equal(model(many)["probabilities"], expected)
        assert len(list(Path("/proc/self/task").iterdir())) == 2

    assert succeeds_in_child(work)
    assert_digits(model(IMAGES))


def test_a_fork_leaves_no_lock_taken_by_another_thread():
    count, done = tenfold.load(FIXTURES / "signatures").signature("count"), threading.Event()

    def keep_compiling():
        size = 0
        while not done.is_set():
            count(np.zeros(size := size % 100 + 1))

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(keep_compiling) for _ in range(2)]
        try:
            assert all(succeeds_in_child(lambda: count([1.0])) for _ in range(5))
        finally:
            done.set()
        for caller in callers:
            caller.result()


def test_a_pickle_holds_the_model_and_its_variables(tmp_path):
    shutil.copytree(FIXTURES / "signatures", tmp_path / "model")
    count = tenfold.load(tmp_path / "model").signature("count")
    count([0])
    shutil.rmtree(tmp_path / "model")
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(count))))
    assert [copy([0])["output_0"], copy([0])["output_0"], count([0])["output_0"]] == [2, 3, 2]


@pytest.mark.parametrize(
    ("path", "options", "signature", "given"),
    [
        ("text/tables/saved_model.pb", {}, "look_up", ["cat", "dog"]),
        ("signatures.tflite", {"threads": 1}, "scale", [1, 2]),
        ("placeholders.pb", {"fetches": ["ints"]}, "main", [1, 2]),
    ],
)
def test_a_pickle_keeps_assets_and_options(path, options, signature, given):
    model = tenfold.load(FIXTURES / path, **options)
    copy = pickle.loads(pickle.dumps(model))
    assert (type(copy), copy.threads) == (tenfold.Model, model.threads)
    np.testing.assert_equal(copy.signature(signature)(given), model.signature(signature)(given))

"""The package as a guest in a process: imports, threads, signals and progress."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnx

from .support import ENVIRONMENT, assert_close, run_python, save_slow_model


def test_conversion_imports_no_framework(network, tmp_path):
    script = "import sys, nnx; nnx.convert(*sys.argv[1:], verify='runtime'); print(*sys.modules)"
    modules = set(run_python("-c", script, network.model, tmp_path / "out.tflite").split())
    assert "nnx._core" in modules
    assert modules.isdisjoint({"torch", "tensorflow", "onnx", "onnxruntime", "ai_edge_litert", "google.protobuf"})


def test_module_exports_one_symbol():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", nnx._core.__file__], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__core"]


def test_threads(network, tmp_path):
    model = nnx.load(network.model)
    feeds, expected = network.samples[0]

    def convert_and_run(index):
        model.save(tmp_path / f"{index}.tflite", verify=True)
        assert_close(model.run(feeds), expected)
        return (tmp_path / f"{index}.tflite").read_bytes()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(convert_and_run, range(16)))) == 1


def test_interrupt_cancels_one_call(network, tmp_path):
    """Another thread sends the signal while the conversion runs, so the GIL is released too."""
    slow_model = save_slow_model(tmp_path / "slow.onnx")
    files = set(tmp_path.iterdir())

    def interrupt_when_writing():
        deadline = time.monotonic() + 60
        while set(tmp_path.iterdir()) == files and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_when_writing).start()
    with pytest.raises(KeyboardInterrupt):
        nnx.convert(slow_model, tmp_path / "out.onnx", no_optimize=True, verify=True)
    assert set(tmp_path.iterdir()) == files
    assert nnx.convert(network.model, tmp_path / "out.onnx", verify=True).target["ops"] > 0


def test_progress_arrives_on_the_calling_thread(network, tmp_path):
    events = []

    def record_event(*event):
        events.append(event)
        assert threading.current_thread() is threading.main_thread()

    samples = np.ones((5, 1, 3, 6, 5), np.float32)
    nnx.convert(network.model, tmp_path / "out.onnx", int8=True, calibrate=samples, progress=record_event)
    assert events[0] == ("read", 0, 0)
    assert any(done == total == 5 for _, done, total in events)


def test_progress_line_appears_in_a_long_call(tmp_path):
    script = "import sys, numpy, nnx; nnx.load(sys.argv[1]).run(numpy.zeros((512, 512), 'f'), progress=True)"
    command = [sys.executable, "-c", script, save_slow_model(tmp_path / "slow.onnx")]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE) as process:
        line = process.stderr.read(6)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert line == b"\rnnx: "

"""Small models, and new Python processes, for the tests of the package."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from ..end_to_end.support import i64, make_onnx_case, make_onnx_model, make_random_tensor

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "python"), str(ROOT)])}

# Two branches that join, with a skip connection around both.
NETWORK = """
    [stem] a = Conv<pads = [1, 1, 1, 1]>(x, w0)
    [squash] b = Tanh(a)
    [left] c = Conv<pads = [1, 1, 1, 1]>(b, w1)
    [gate] d = Sigmoid(c)
    [right] e = Conv<pads = [1, 1, 1, 1]>(b, w2)
    [wave] f = Sin(e)
    [join] g = Mul(d, f)
    [skip] h = Add(g, b)
    [head] i = Conv(h, w3)
    [flatten] y = Reshape(i, shape)
"""


def make_network_case(directory):
    shapes = [(4, 3, 3, 3), (4, 4, 3, 3), (4, 4, 3, 3), (2, 4, 1, 1)]
    weights = {f"w{index}": make_random_tensor(*shape, seed=index) / 4 for index, shape in enumerate(shapes)}
    return make_onnx_case(
        directory,
        NETWORK,
        {"x": make_random_tensor(2, 3, 6, 5)},
        weights=weights | {"shape": i64([-1, 60])},
        shapes={"x": ["batch", 3, 6, 5], "y": ["batch", 60]},
    )


def save_slow_model(path):
    """A chain of matrix products whose evaluation takes many seconds."""
    body = "t0 = Identity(x) " + " ".join(f"t{index + 1} = MatMul(t{index}, x)" for index in range(4000))
    x = np.zeros((512, 512), np.float32)
    onnx.save(make_onnx_model(body, {"x": x}, {"t4000": x}), path)
    return path


def run_python(*arguments, status=0):
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def assert_close(actual, expected):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=1e-3, atol=1e-4 * np.abs(array).max(), strict=True)

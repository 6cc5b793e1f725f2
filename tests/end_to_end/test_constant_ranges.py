"""Constants that neither nnx nor a runtime may combine, since the result leaves float32's range or precision."""

import numpy as np
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, f32, make_onnx_case, make_random_tensor

TARGETS = ["onnx", "tflite", "openvino", "saved_model"]


@pytest.mark.parametrize(
    ("body", "weight", "factor", "input_scale"),
    [
        ("c = Conv(x, w) y = Mul(c, s)", 1e10, 1e30, 1e-20),
        ("c = Conv(x, w) y = Mul(s, c)", 1e36, 1e4, 1e-20),
        ("c = Conv(x, w) y = Mul(c, s)", 1e-25, 1e-25, 1e30),
        ("c = Conv(x, w) y = Div(c, s)", 1e20, 1e-25, 1e-20),
        ("c = Mul(x, s) y = Conv(c, w)", 1e10, 1e30, 1e-20),
    ],
)
def test_factor_is_not_folded_into_weights(tmp_path, body, weight, factor, input_scale):
    weights = {"w": make_random_tensor(2, 2, 1, 1) * f32(weight), "s": f32(factor)}
    feeds = {"x": make_random_tensor(1, 2, 3, 3) * f32(input_scale)}
    case = make_onnx_case(tmp_path, body, feeds, weights=weights)
    expected = case.samples[0][1]["y"]
    assert np.isfinite(expected).all() and expected.all()
    check_targets(case, TARGETS)
    # The runner would accept the reference's result, since ONNX Runtime's optimizer fails on the source too.
    np.testing.assert_allclose(run_onnx_runtime(tmp_path / "out.onnx", feeds, optimize=True)["y"], expected, rtol=1e-3)


def test_epsilon_is_not_folded_into_bias(tmp_path):
    weights = {"w": f32([[-1, 0], [0, -1]]), "b": f32([1, 1]), "epsilon": f32(1e-10)}
    feeds = {"x": f32([[1, 0.5]])}
    expected = {"y": np.log(f32([[1e-10, 0.5]]))}
    body = "c = Gemm(x, w, b) d = Add(c, epsilon) y = Log(d)"
    check_targets(make_onnx_case(tmp_path, body, feeds, expected, weights=weights), TARGETS)

"""--mean, --scale and --reverse-channels, against the same steps done before the source model."""

import numpy as np
import pytest

from ..conformance.cases import Case
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx

MEAN, SCALE = f32([123, 116, 103]), f32([58, 57, 50])
OPTIONS = ["--mean", "123,116,103", "--scale", "x=58,57,50", "--reverse-channels"]
WEIGHTS = {"w": make_random_tensor(4, 3, 3, 3), "b": make_random_tensor(4), "d": make_random_tensor(3, 1, 3, 3)}


@pytest.mark.parametrize(
    ("body", "channel_axis", "ops"),
    [
        ("y = Conv(x, w, b)", 1, ["Conv"]),
        ("y = Conv<pads=[1,1,1,1]>(x, w)", 1, ["Sub", "Conv"]),
        ("t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, w)", 3, ["Transpose", "Conv"]),
        ("t = Transpose<perm=[0,3,1,2]>(x) y = Conv<pads=[1,1,1,1]>(t, w)", 3, ["Sub", "Transpose", "Conv"]),
        ("y = Conv<group=3>(x, d)", 1, ["Slice", "Sub", "Div", "Conv"]),
        ("c = Conv<group=3, pads=[1,1,1,1]>(x, d) y = Add(c, x)", 1, ["Slice", "Sub", "Div", "Conv", "Add"]),
    ],
)
def test_preprocessing_is_folded_where_exact(tmp_path, body, channel_axis, ops):
    pixels = f32(np.random.default_rng(0).integers(0, 256, (2, 3, 3, 3)))
    preprocessed = np.moveaxis((pixels[..., ::-1] - MEAN) / SCALE, 3, channel_axis).copy()
    source = make_onnx_case(tmp_path, body, {"x": preprocessed}, weights=WEIGHTS)
    case = Case("source", source.model, [({"x": np.moveaxis(pixels, 3, channel_axis).copy()}, source.samples[0][1])])
    check_targets(case, ["onnx", "tflite"], [*OPTIONS, "--verify"])
    assert list_op_types(tmp_path / "out.onnx") == ops


def test_scalar_scale_needs_no_channel_axis(tmp_path):
    feeds = {"x": make_random_tensor(2, 3, 4), "n": i64([1])}
    source = make_onnx_case(tmp_path, "y = Gather(x, n)", {"x": feeds["x"] / 255, "n": feeds["n"]})
    check_targets(Case("source", source.model, [(feeds, source.samples[0][1])]), ["onnx"], ["--scale", "255"])


@pytest.mark.parametrize(
    ("options", "expected_message", "status"),
    [
        (["--mean", "1,2"], "has 3 channels, but its mean has 2 elements", 1),
        (["--mean", "z=1"], "no input named 'z'", 1),
        (["--scale", "0"], "not zero", 1),
        (["--mean", "1", "--mean", "x=2"], "two means", 1),
        (["--mean", "0,5;0,5"], "not of the form", 2),
    ],
)
def test_invalid_option_error_message(tmp_path, options, expected_message, status):
    case = make_onnx_case(tmp_path, "y = Conv(x, w)", {"x": make_random_tensor(1, 3, 4, 4)}, weights=WEIGHTS)
    assert expected_message in run_nnx("convert", case.model, tmp_path / "out.onnx", *options, status=status)


def test_channel_axis_is_not_inferred_from_shape(tmp_path):
    case = make_onnx_case(tmp_path, "y = Relu(x)", {"x": make_random_tensor(1, 3, 4, 4)})
    assert "cannot determine the channel axis" in run_nnx(
        "convert", case.model, tmp_path / "out.onnx", "--reverse-channels", status=1
    )

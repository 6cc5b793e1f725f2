"""A report, saved results or a drawing never replaces a file of the model."""

import pytest

from .support import make_onnx_case, make_random_tensor, run_nnx


@pytest.mark.parametrize(
    "arguments",
    [
        ("convert", "model.xml", "out.onnx", "--report"),
        ("run", "model.xml", "--save"),
        ("inspect", "model.xml", "--draw"),
    ],
)
def test_weights_are_not_overwritten(tmp_path, arguments):
    case = make_onnx_case(
        tmp_path, "y = Add(x, w)", {"x": make_random_tensor(2, 8)}, weights={"w": make_random_tensor(8)}
    )
    run_nnx("convert", case.model, tmp_path / "model.xml")
    weights = (tmp_path / "model.bin").read_bytes()
    assert "which the model needs" in run_nnx(*arguments, "model.bin", status=2, cwd=tmp_path)
    assert (tmp_path / "model.bin").read_bytes() == weights

"""Checks the table of ONNX Runtime's kernels against the runtime's registry and by running converted models."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx

ROOT = Path(__file__).parents[2]


def list_constraints(header):
    """One entry for each row and opset. The table is from a newer onnx package than the installed one."""
    return [
        (constraint, opset)
        for constraint, first, last in re.findall(r'^\{(".*), (\d+), (\d+)\},$', header, re.MULTILINE)
        for opset in range(int(first), min(int(last), onnx.defs.onnx_opset_version()) + 1)
    ]


def test_table_agrees_with_registry():
    generated = subprocess.check_output([sys.executable, ROOT / "tools" / "onnx_kernels.py"], text=True)
    table = (ROOT / "include" / "nnx" / "formats" / "onnx" / "kernels.hpp").read_text()
    assert list_constraints(generated) == list_constraints(table) != []


@pytest.mark.parametrize(
    ("body", "dtype", "compute"),
    [
        ("y = Where(c, x, r)", np.bool_, lambda x, r: np.where([True, False, True], x, r)),
        ("y = Where(c, x, r)", np.uint64, lambda x, r: np.where([True, False, True], x, r)),
        ("y = Where(c, x, r)", np.int16, lambda x, r: np.where([True, False, True], x, r)),
        ("y = Max(x, r)", np.uint16, np.maximum),
        ("y = Relu(x)", np.int16, lambda x, _: np.maximum(x, 0)),
        ("y = ArgMin(x)", np.uint32, lambda x, _: i64([x.argmin()])),
        ("y = Pad(x, pads)", np.int16, lambda x, _: np.pad(x, 1)),
        ("y = NonZero(x)", np.int8, lambda x, _: np.array(x.nonzero())),
        ("y = ReduceSum(x)", np.uint32, lambda x, _: x.sum(keepdims=True, dtype=x.dtype)),
    ],
)
def test_type_without_kernel_is_promoted(tmp_path, body, dtype, compute):
    x = i64([-3, 0, 100]).astype(dtype)
    feeds = {"x": x, "r": np.roll(x, 1)}
    expected = {"y": compute(*feeds.values())}
    case = make_onnx_case(
        tmp_path, body, feeds, expected, weights={"c": np.array([True, False, True]), "pads": i64([1, 1])}
    )
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        run_onnx_runtime(case.model, feeds)
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    np.testing.assert_equal(run_onnx_runtime(tmp_path / "out.onnx", feeds, optimize=True), expected)


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        (
            "y = ReduceMean(x, spatial)",
            np.ones((1, 2, 2, 1, 2, 1), np.float32),
            np.ones((1, 2, 1, 1, 1, 1), np.float32),
        ),
        ("y = ReduceMax(x)", np.zeros(0, bool), np.array([False])),
        ("y = ReduceMin(x)", np.zeros(0, bool), np.array([True])),
    ],
)
def test_reductions_avoid_kernels_that_reject_shape(tmp_path, body, x, expected):
    case = make_onnx_case(tmp_path, body, {"x": x}, {"y": expected}, weights={"spatial": i64([2, 3, 4, 5])}, opset=20)
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    np.testing.assert_equal(run_onnx_runtime(tmp_path / "out.onnx", {"x": x})["y"], expected)


def make_float64_case(directory, op_type, compute):
    x = np.array([-0.5, 0.1, 0.9])
    return make_onnx_case(directory, f"y = {op_type}(x)", {"x": x}, {"y": compute(x)})


def test_source_op_without_kernel_is_preserved(tmp_path):
    check_targets(make_float64_case(tmp_path, "Asin", np.arcsin), ["onnx"])
    assert list_op_types(tmp_path / "out.onnx") == ["Asin"]


def convert_through_tensorflow(case, status=0):
    run_nnx("convert", case.model, case.model.with_suffix(".pb"))
    return run_nnx("convert", case.model.with_suffix(".pb"), case.model.with_name("out.onnx"), status=status)


def test_op_of_another_format_is_decomposed_into_ops_with_kernels(tmp_path):
    case = make_float64_case(tmp_path, "Tan", np.tan)
    convert_through_tensorflow(case)
    onnx.checker.check_model(tmp_path / "out.onnx")
    feeds, expected = case.samples[0]
    np.testing.assert_allclose(run_onnx_runtime(tmp_path / "out.onnx", feeds)["y"], expected["y"])


def test_op_of_another_format_without_any_kernel_is_rejected(tmp_path):
    message = convert_through_tensorflow(make_float64_case(tmp_path, "Asin", np.arcsin), status=1)
    assert "ONNX Runtime has no Asin kernel for f64" in message


def test_opset_without_kernel_is_rejected(tmp_path):
    weights = {"rois": np.float32([[0, 0, 0, 3, 3]])}
    case = make_onnx_case(
        tmp_path, "y = MaxRoiPool<pooled_shape=[2,2]>(x, rois)", {"x": make_random_tensor(1, 2, 4, 4)}, weights=weights
    )
    check_targets(case, ["onnx"], ["--opset", "21"])
    assert "has no MaxRoiPool kernel" in run_nnx(
        "convert", case.model, tmp_path / "out.onnx", "--opset", "22", status=1
    )

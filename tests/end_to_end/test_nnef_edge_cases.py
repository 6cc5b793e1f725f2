"""Edge cases of NNEF semantics and file layout."""

import json
import struct

import numpy as np
import onnx
import pytest

from ..conformance.nnef_runtime import run_nnef, run_nnef_in_session
from .support import check_targets, f32, make_nnef_case, make_onnx_case, make_random_tensor, run_nnx


def test_broadcasting_aligns_on_left(tmp_path):
    feeds = {"a": np.zeros((2, 2), np.float32), "b": f32([10, 20])}
    case = make_nnef_case(tmp_path, "y = add(a, b);", feeds)
    assert case.samples[0][1]["y"].tolist() == [[10, 10], [20, 20]]
    check_targets(case)
    check_targets(make_onnx_case(tmp_path, "y = Add(a, b)", feeds, {"y": f32([[10, 20], [10, 20]])}))


@pytest.mark.parametrize(
    ("op", "border", "expected"),
    [
        ("max_pool", "", [0, 0]),
        ("max_pool", ", border = 'ignore'", [-1, -2]),
        ("avg_pool", "", [-0.5, -1]),
        ("avg_pool", ", border = 'ignore'", [-1, -2]),
    ],
)
def test_default_border_is_zeros(tmp_path, op, border, expected):
    body = f"y = {op}(x, size = [1,1,2], stride = [1,1,2], padding = [(0,0),(0,0),(1,1)]{border});"
    case = make_nnef_case(tmp_path, body, {"x": f32([-1, -2], 1, 1, 2)})
    assert case.samples[0][1]["y"].ravel().tolist() == expected
    check_targets(case)


def test_onnx_pool_ignores_its_padding_in_nnef(tmp_path):
    body = "y = MaxPool<kernel_shape=[2], strides=[2], pads=[1,1]>(x)"
    check_targets(make_onnx_case(tmp_path, body, {"x": f32([-1, -2], 1, 1, 2)}, {"y": f32([-1, -2], 1, 1, 2)}))


def test_names_become_legal_and_unique_identifiers(tmp_path):
    feeds = {"a/b": make_random_tensor(2), "a_b": make_random_tensor(2, seed=1), "graph": make_random_tensor(2, seed=2)}
    body = 't = Sub("a/b", a_b) "1); x = (" = Mul(t, "graph") u = Mul("1); x = (", W) y = Add(u, w)'
    case = make_onnx_case(
        tmp_path,
        body,
        feeds,
        ["y", "1); x = ("],
        weights={"w": make_random_tensor(20, 2), "W": make_random_tensor(20, 2, seed=1)},
    )
    check_targets(case, ["nnef"])
    renamed = json.loads((tmp_path / "report.json").read_text())["renamed_ports"]
    assert renamed == {"a/b": "a_b_2", "graph": "graph_", "1); x = (": "t1_x"}
    assert len({path.name.lower() for path in (tmp_path / "out.nnef").glob("*.dat")}) == 2


def make_gather_case(directory):
    feeds, weights = {"x": f32([1, 2, 3])}, {"i": np.array([2, 0], np.int32)}
    return make_nnef_case(directory, "y = gather(x, i);", feeds, {"y": f32([3, 1])}, weights)


def test_signed_integers_have_type_code_4_and_header_of_128_bytes(tmp_path):
    check_targets(make_gather_case(tmp_path))
    data = (tmp_path / "out.nnef" / "y_arg1.dat").read_bytes()
    assert (len(data), *struct.unpack_from("<II", data, 44)) == (128 + 8, 32, 4)


@pytest.mark.parametrize(("code", "parameter", "padding_byte_count"), [(0x100, 0, 0), (1, 1, 0), (4, 0, 4)])
def test_older_tensor_headers_are_read(tmp_path, code, parameter, padding_byte_count):
    case = make_gather_case(tmp_path)
    data = bytearray((case.model / "i.dat").read_bytes())
    struct.pack_into("<II", data, 48, code, parameter)
    (case.model / "i.dat").write_bytes(data[:128] + bytes(padding_byte_count) + data[128:])
    check_targets(case)


def test_zero_slice_end_and_empty_padding_are_sentinels(tmp_path):
    body = "y = slice(x, axes = [2], begin = [1], end = [0]); z = conv(x, w);"
    feeds, expected = {"x": f32([1, 2, 3, 4], 1, 1, 4)}, {"y": f32([2, 3, 4], 1, 1, 3), "z": f32([3, 6, 9, 7], 1, 1, 4)}
    case = make_nnef_case(tmp_path, body, feeds, expected, {"w": f32([1, 1, 1], 1, 1, 3)})
    assert {name: array.tolist() for name, array in run_nnef(case.model, feeds, (run_nnef_in_session,)).items()} == {
        name: array.tolist() for name, array in expected.items()
    }
    check_targets(case)


def test_gelu_and_round_differ_from_onnx(tmp_path):
    x = f32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])
    expected = {"g": x / (1 + np.exp(-1.702 * x)), "r": f32([-2, -1, 0, 1, 2, 3])}
    check_targets(make_nnef_case(tmp_path, "g = gelu(x); r = round(x);", {"x": x}, expected))
    case = make_onnx_case(tmp_path, "g = Gelu(x) r = Round(x)", {"x": x}, ["g", "r"], opset=20)
    assert case.samples[0][1]["r"].tolist() == [-2, -2, 0, 0, 2, 2]
    check_targets(case)
    assert "erf is written as" in run_nnx("convert", case.model, tmp_path / "out.nnef")


def test_small_sigmoid_output_keeps_precision_in_onnx_runtime(tmp_path):
    check_targets(
        make_nnef_case(tmp_path, "s = sigmoid(x); y = reshape(s, shape = [2, 2]);", {"x": f32([-12, -14, -16, -18])})
    )


@pytest.mark.parametrize("name", ["add", "external", "graph"])
def test_graph_named_like_op_or_keyword(tmp_path, name):
    case = make_onnx_case(tmp_path, "y = Neg(x)", {"x": make_random_tensor(2)})
    model = onnx.load(case.model)
    model.graph.name = name
    onnx.save(model, case.model)
    check_targets(case, ["nnef"])


def test_input_that_is_also_output(tmp_path):
    x = f32([1, -2])
    check_targets(make_onnx_case(tmp_path, "y = Neg(x)", {"x": x}, {"y": -x, "x": x}), ["nnef"])
    assert "(x) -> (y, x_" in (tmp_path / "out.nnef" / "graph.nnef").read_text()

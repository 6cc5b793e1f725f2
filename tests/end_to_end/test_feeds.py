"""The arrays that `--feed` and `--calibrate` read, and the inputs that `verify` chooses."""

import json
import re

import numpy as np
import onnx
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from .support import i64, make_onnx_case, make_random_tensor, run_nnx

X = make_random_tensor(2, 3)
SAVERS = {
    "npy": lambda file: np.save(file, X),
    "unnamed": lambda file: np.savez(file, X),
    "extra keys": lambda file: np.savez(file, labels=np.array(["cat", "dog"]), x=X, info=np.array({}), y=X[0]),
    "float64": lambda file: np.savez(file, x=X.astype(np.float64)),
    "big-endian": lambda file: np.save(file, np.asfortranarray(X.astype(">f8"))),
}


def save_feed(path, save):
    with path.open("wb") as file:
        save(file)
    return path


@pytest.mark.parametrize("name", SAVERS)
def test_feed_and_calibration_read_the_same_files(tmp_path, name):
    case = make_onnx_case(tmp_path, "y = MatMul(x, w)", {"x": X}, weights={"w": make_random_tensor(3, 4)})
    feed = save_feed(tmp_path / "feed", SAVERS[name])
    expected = case.samples[0][1]["y"]
    run_nnx("run", case.model, "--feed", feed, "--save", tmp_path / "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-6)
    run_nnx("convert", case.model, tmp_path / "int8.onnx", "--int8", "--calibrate", feed)
    np.testing.assert_allclose(run_onnx_runtime(tmp_path / "int8.onnx", {"x": X})["y"], expected, atol=0.1)


@pytest.fixture
def typed_model(tmp_path):
    feeds = {"ids": np.array([1, 2], np.int32), "half": np.array([0.1, 2], np.float16)}
    return make_onnx_case(tmp_path, "y = Neg(ids) z = Identity(half)", feeds, ["y", "z"])


@pytest.mark.parametrize("integer_type", [np.uint8, np.int64, np.float64])
def test_feeds_are_converted_and_matched_by_position(typed_model, tmp_path, integer_type):
    np.savez(tmp_path / "in.npz", np.array([1, 2], integer_type), np.array([0.1, 2], np.float32))
    run_nnx("run", typed_model.model, "--feed", tmp_path / "in.npz", "--save", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as results:
        for name, expected in typed_model.samples[0][1].items():
            np.testing.assert_array_equal(results[name], expected, strict=True)


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"ids": [1, 2**31], "half": [0, 0]}, "'ids' has the i64 value 2147483648, which i32 cannot hold"),
        ({"ids": [1, 2.5], "half": [0, 0]}, "'ids' has the f64 value 2.5, which i32 cannot hold"),
        ({"ids": [1, 2], "half": [0, 70000.0]}, "'half' has the f64 value 70000, which f16 cannot hold"),
        ({"ids": ["a", "b"], "half": [0, 0]}, "'ids' is not an array of real numbers"),
        ({"id": [1, 2], "half": [0, 0]}, "'ids' (i32[2]) is not fed; the arrays are 'half', 'id'"),
    ],
)
def test_feed_that_does_not_fit_is_refused_by_name(typed_model, tmp_path, arrays, expected_message):
    np.savez(tmp_path / "in.npz", **arrays)
    assert expected_message in run_nnx("run", typed_model.model, "--feed", tmp_path / "in.npz", status=1)


def test_npy_holds_one_output(typed_model, tmp_path):
    np.savez(tmp_path / "in.npz", **typed_model.samples[0][0])
    arguments = ["run", typed_model.model, "--feed", tmp_path / "in.npz", "--save", tmp_path / "y.npy"]
    assert "--output" in run_nnx(*arguments, status=2)
    run_nnx(*arguments, "--output", "y")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), [-1, -2])


@pytest.mark.parametrize("content", [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff\xe0", None])
def test_images_get_advice(typed_model, tmp_path, content):
    path = tmp_path / "images"
    path.mkdir() if content is None else path.write_bytes(content)
    message = run_nnx("convert", typed_model.model, tmp_path / "out.onnx", "--int8", "--calibrate", path, status=1)
    assert "numpy.savez" in message


def parse_verified_shapes(text):
    """The shapes of each line of inputs that `verify` prints."""
    lines = re.findall(r"inputs: (.*)", text)
    return [{name: json.loads(shape) for name, shape in re.findall(r"(\w+): \w+(\[.*?\])", line)} for line in lines]


MASKINGS = {
    "broadcast": "y = Mul(keys, mask)",
    "index": "s = Shape(keys) n = Gather(s, one) r = Range(zero, n, one) m = Gather<axis = 1>(mask, r) y = Mul(keys, m)",
}


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("total", ["total", "past + new", None])
def test_verify_solves_the_length_of_a_cache(tmp_path, total, masking):
    body = f"keys = Concat<axis = 1>(cache, x) {MASKINGS[masking]}"
    feeds = {"x": make_random_tensor(1, 2), "cache": make_random_tensor(1, 3), "mask": make_random_tensor(1, 5)}
    shapes = {"x": ["batch", "new"], "cache": ["batch", "past"], "mask": ["batch", total], "y": ["batch", total]}
    case = make_onnx_case(tmp_path, body, feeds, shapes=shapes, weights={"zero": i64(0), "one": i64(1)})
    text = run_nnx("convert", case.model, tmp_path / "out.onnx", "--verify")
    assert "nnx's own evaluator" in text.splitlines()[-1]
    first, second = parse_verified_shapes(text)
    assert all(a != b for a, b in zip(first["x"], second["x"], strict=True))
    for sizes in (first, second):
        assert sizes["mask"][1] == sizes["cache"][1] + sizes["x"][1]
        run_onnx_runtime(tmp_path / "out.onnx", {name: make_random_tensor(*shape) for name, shape in sizes.items()})


def test_verify_finds_a_difference_at_the_second_size(tmp_path):
    shapes = {"x": ["N", 3], "y": ["N", 3]}
    (tmp_path / "other").mkdir()
    source = make_onnx_case(tmp_path, "y = Identity(x)", {"x": X}, shapes=shapes)
    other = make_onnx_case(tmp_path / "other", "y = CumSum(x, a)", {"x": X}, shapes=shapes, weights={"a": i64(0)})
    text = run_nnx("verify", source.model, other.model, status=1)
    assert parse_verified_shapes(text) == [{"x": [1, 3]}, {"x": [2, 3]}]
    assert "the output 'y' differs" in text


def test_verify_draws_indices_from_the_whole_table(tmp_path):
    table = make_random_tensor(50, 2)
    case = make_onnx_case(tmp_path, "y = Gather(table, ids)", {"ids": i64([0] * 200)}, weights={"table": table})
    assert "ids: i64[200] below 50" in run_nnx("verify", case.model, case.model)
    model = onnx.load(case.model)
    table[40:] = 0
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, tmp_path / "other.onnx")
    assert "differs" in run_nnx("verify", case.model, tmp_path / "other.onnx", status=1)


def test_convert_verifies_on_a_feed(tmp_path):
    case = make_onnx_case(tmp_path, "y = Relu(x)", {"x": X}, shapes={"x": ["N", 3], "y": ["N", 3]})
    np.save(tmp_path / "x.npy", make_random_tensor(7, 3))
    arguments = ["convert", case.model, tmp_path / "out.tflite", "--feed", tmp_path / "x.npy", "--rename=x=image"]
    assert "--feed requires --verify" in run_nnx(*arguments, status=2)
    run_nnx(*arguments, "--verify", "--report", tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["verified_inputs"] == ["image: f32[7,3]"]

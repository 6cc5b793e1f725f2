"""`--shape` on a model whose constants hold the sizes that it was exported with."""

import numpy as np
import onnx
import pytest

from ..conformance.cases import Case
from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx


def make_weights(**entries):
    """A tuple is the shape of a random tensor, and a list holds integers."""
    makers = {tuple: lambda shape: make_random_tensor(*shape), list: i64, np.ndarray: lambda array: array}
    return {name: makers[type(entry)](entry) for name, entry in entries.items()}


def make_batched_case(directory, body, shape, weights, batch_axis=0):
    """The expected result for a batch is that of the unchanged model on each of its parts."""
    case = make_onnx_case(directory, body, {"x": make_random_tensor(*shape)}, weights=make_weights(**weights))
    parts = [make_random_tensor(*shape, seed=seed) for seed in (1, 2, 3)]
    results = [run_onnx_runtime(case.model, {"x": part})["y"] for part in parts]
    case.samples.insert(0, ({"x": np.concatenate(parts)}, {"y": np.concatenate(results, batch_axis)}))
    return case


def format_shape_option(shape, batch_size="N"):
    return f"--shape=x={','.join(map(str, [batch_size, *shape[1:]]))}"


BATCHED_MODELS = {
    "flatten": ("r = Reshape(x, s) y = MatMul(r, w)", (1, 4, 1, 1), {"s": [1, 4], "w": (4, 2)}),
    "inferred size": ("y = Reshape(x, s)", (1, 2, 3), {"s": [1, -1]}),
    "batch of two": ("r = Reshape(x, s) t = Relu(r) y = Reshape(t, u)", (2, 2, 3), {"s": [4, 3], "u": [2, 2, 3]}),
    "channel shuffle": (
        "r = Reshape(x, s) t = Transpose<perm = [0, 2, 1, 3]>(r) y = Reshape(t, u)",
        (1, 6, 2),
        {"s": [1, 2, 3, 2], "u": [1, -1, 2]},
    ),
    "class token": ("y = Concat<axis = 1>(token, x)", (1, 3, 4), {"token": (1, 1, 4)}),
    "repeated constants": (
        "c = Concat<axis = 1>(token, x) y = Add(c, bias)",
        (2, 3, 2),
        {"token": f32([1, 2, 1, 2], 2, 1, 2), "bias": f32([*range(8)] * 2, 2, 4, 2)},
    ),
    "time-major heads": (
        (
            "t = Transpose<perm = [1, 0, 2]>(x) h = Reshape(t, heads) q = Transpose<perm = [1, 0, 2]>(h) "
            "k = Transpose<perm = [1, 2, 0]>(h) scores = MatMul(q, k) p = Softmax(scores) a = MatMul(p, q) "
            "b = Transpose<perm = [1, 0, 2]>(a) r = Reshape(b, rows) o = MatMul(r, w) u = Reshape(o, tokens) "
            "y = Transpose<perm = [1, 0, 2]>(u)"
        ),
        (1, 3, 4),
        {"heads": [3, 2, 2], "rows": [3, 4], "w": (4, 4), "tokens": [3, 1, 4]},
    ),
    "windows": (
        "r = Reshape(x, s) p = Softmax(r) q = Reshape(p, t) y = Add(q, mask)",
        (1, 4, 2, 3),
        {"s": [4, 2, 3], "t": [1, 4, 6], "mask": (1, 4, 6)},
    ),
    "mask of each window": (
        "r = Reshape(x, s) a = Add(r, mask) y = Reshape(a, t)",
        (1, 4, 3),
        {"s": [4, 3], "mask": (4, 3), "t": [1, 12]},
    ),
    "transposes as reshapes": (
        "r = Reshape(x, s) c = CumSum(r, a) y = Reshape(c, t)",
        (1, 4, 3),
        {"s": [4, 1, 3], "a": i64(0), "t": [1, 4, 3]},
    ),
    "strided view": ("r = Reshape(x, s) y = Gather(r, i)", (1, 2, 3), {"s": [-1], "i": [[[0, 3], [2, 5]]]}),
    "indexed mask": ("y = GatherND(x, i)", (1, 3, 2), {"i": [[[0, 2], [0, 0]]]}),
    "resize": ('y = Resize<mode = "nearest">(x, , , s)', (1, 2, 3, 3), {"s": [1, 2, 6, 6]}),
    "slice": ("y = Slice(x, starts, ends)", (1, 4), {"starts": [0, 1], "ends": [1, 3]}),
    "expand": ("y = Expand(x, s)", (2, 1, 3), {"s": [2, 4, 3]}),
    "initial state": (
        (
            "t = Transpose<perm = [1, 0, 2]>(x) all, last = GRU<hidden_size = 2, linear_before_reset = 1>(t, w, r, , , h) "
            "y = Reshape(last, s)"
        ),
        (1, 3, 4),
        {"w": (1, 6, 4), "r": (1, 6, 2), "h": (1, 1, 2), "s": [1, 2]},
    ),
}


@pytest.mark.parametrize("name", BATCHED_MODELS)
def test_batch_becomes_dynamic(tmp_path, name):
    body, shape, weights = BATCHED_MODELS[name]
    case = make_batched_case(tmp_path, body, shape, weights)
    check_targets(case, ["onnx", "tflite"], [format_shape_option(shape), "--verify"])
    assert onnx.load(tmp_path / "out.onnx").graph.output[0].type.tensor_type.shape.dim[0].dim_param == "N"
    case.samples.pop()
    check_targets(case, ["onnx"], [format_shape_option(shape, 3 * shape[0])])


@pytest.mark.parametrize("extension", ["tflite", "nnef", "xml", "pb", "prototxt", "caffe2"])
def test_batch_of_any_source_format(tmp_path, extension):
    body = (
        "c = Conv(x, w) r = Reshape(c, s) t = Transpose<perm = [0, 2, 1, 3]>(r) u = Reshape(t, flat) y = MatMul(u, v)"
    )
    weights = {"w": (6, 2, 3, 3), "s": [1, 2, 3, 4], "flat": [1, 24], "v": (24, 3)}
    if extension == "prototxt":
        body = "c = Conv(x, w) u = Reshape(c, flat) y = MatMul(u, v)"
    case = make_batched_case(tmp_path, body, (1, 2, 4, 4), weights)
    source = tmp_path / f"static.{extension}"
    run_nnx("convert", case.model, source)
    run_nnx("convert", source, tmp_path / "dynamic.onnx", "--shape", "x=N,2,4,4")
    check_targets(Case("dynamic", tmp_path / "dynamic.onnx", case.samples), ["onnx"])


def make_token_model(directory, height, width):
    """Pixels become tokens and return to an image, as in a hybrid transformer."""
    directory.mkdir()
    body = "c = Conv<strides = [2, 2]>(x, w) r = Reshape(c, s) p = Softmax(r) y = Reshape(p, t)"
    sizes = [height // 2, width // 2]
    weights = make_weights(w=(4, 2, 2, 2), s=[1, 4, sizes[0] * sizes[1]], t=[1, 4, *sizes])
    return make_onnx_case(directory, body, {"x": make_random_tensor(1, 2, height, width)}, weights=weights)


@pytest.mark.parametrize("shape", ["1,2,6,10", "1,2,H,10"])
def test_image_size_changes(tmp_path, shape):
    case = make_token_model(tmp_path / "small", 4, 4)
    case.samples = make_token_model(tmp_path / "large", 6, 10).samples
    check_targets(case, ["onnx", "tflite"], [f"--shape=x={shape}"])


def test_computed_sizes_are_left_alone(tmp_path):
    body = "s = Shape(x) n = Gather(s, first) sizes = Concat<axis = 0>(n, rest) y = Reshape(x, sizes)"
    case = make_batched_case(tmp_path, body, (1, 2, 3), {"first": [0], "rest": [-1]})
    assert "now follow" not in run_nnx("convert", case.model, tmp_path / "out.onnx", "--shape", "x=N,2,3")
    check_targets(case, ["onnx"], ["--shape=x=N,2,3"])


LOOP_BODY = "b (int64 i, bool c, float[1, 4] v) => (bool c, float[1, 4] w) { w = Reshape(v, s) }"
REFUSED_MODELS = {
    "squeezed batch": ("y = Squeeze(x, a)", (1, 4), {"a": [0]}, "N,4", "Squeeze"),
    "first row": ("y = Gather(x, a)", (1, 4), {"a": [0]}, "N,4", "Gather"),
    "output without a batch": ("y = Reshape(x, s)", (1, 4), {"s": [4]}, "N,4", "Reshape"),
    "softmax across the batch": (
        "r = Reshape(x, s) p = Softmax(r) y = Reshape(p, t)",
        (1, 4),
        {"s": [4], "t": [1, 4]},
        "N,4",
        "Softmax",
    ),
    "scores across the batch": (
        "r = Reshape(x, s) y = Gemm<transB = 1>(r, r)",
        (1, 3, 4),
        {"s": [3, 4]},
        "3,3,4",
        "Gemm",
    ),
    "stacked batches": ("c = Concat<axis = 0>(x, x) y = Reshape(c, s)", (1, 4), {"s": [1, 8]}, "N,4", "Reshape"),
    "weights of the old size": (
        "r = Reshape(x, s) y = MatMul(r, w)",
        (1, 2, 3),
        {"s": [1, 6], "w": (6, 2)},
        "1,H,3",
        "MatMul",
    ),
    "position embedding": ("y = Add(x, p)", (1, 3, 4), {"p": (1, 3, 4)}, "1,T,4", "Add"),
    "split size": ("y = Reshape(x, s)", (1, 6), {"s": [1, 2, 3]}, "1,12", "Reshape"),
    "last token": ("y = Gather<axis = 1>(x, a)", (1, 3, 4), {"a": [2]}, "1,5,4", "Gather"),
    "crop": ("y = Slice(x, a, b, c)", (1, 6), {"a": [0], "b": [3], "c": [1]}, "1,8", "Slice"),
    "upsampling": ("y = Resize(x, , , s)", (1, 2, 3, 3), {"s": [1, 2, 6, 6]}, "1,2,4,4", "Resize"),
    "global window": ("y = AveragePool<kernel_shape = [3], strides = [3]>(x)", (1, 2, 3), {}, "1,2,4", "AveragePool"),
    "loop": (f"y = Loop<body = {LOOP_BODY}>(n, , x)", (1, 4), {"n": i64(2), "s": [1, -1]}, "N,4", "Loop"),
}


@pytest.mark.parametrize("name", REFUSED_MODELS)
def test_size_that_cannot_follow_is_refused_by_node(tmp_path, name):
    body, shape, weights, new_shape, op_type = REFUSED_MODELS[name]
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(*shape)}, weights=make_weights(**weights))
    message = run_nnx("convert", case.model, tmp_path / "out.onnx", f"--shape=x={new_shape}", status=1)
    assert "1 blocker" in message
    assert f"\n    {op_type} " in message
    assert not (tmp_path / "out.onnx").exists()


def test_cut_avoids_a_node_that_cannot_follow(tmp_path):
    case = make_batched_case(tmp_path, "y = Reshape(x, s) z = Squeeze(y, a)", (1, 2, 3), {"s": [1, 6], "a": [0]})
    model = onnx.load(case.model)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("z", onnx.TensorProto.FLOAT, [6]))
    onnx.save(model, case.model)
    check_targets(case, ["onnx", "tflite"], ["--shape=x=N,2,3", "--output=y"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x=5x2x3", "5,2,3"),
        ("x=[5, 2, 3]", "5,2,3"),
        ("x=(max_n, 2, 3)", "max_n,2,3"),
        ("x=Nx2x3", "N,2,3"),
        ("x=-1,2,3", "?,2,3"),
        ("x=?x2x3", "?,2,3"),
        ("[5,2,3]", "5,2,3"),
        ("-1,2,3", "?,2,3"),
    ],
)
def test_shape_syntax(tmp_path, text, expected):
    case = make_onnx_case(tmp_path, "y = Relu(x)", {"x": make_random_tensor(1, 2, 3)})
    assert f"x: f32[{expected}]" in run_nnx("inspect", case.model, "--shape", text)
    x = make_random_tensor(5, 2, 3)
    case.samples = [({"x": x}, {"y": np.maximum(x, 0)})]
    check_targets(case, ["onnx"], ["--shape", text])

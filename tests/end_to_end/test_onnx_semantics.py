"""Attention, empty tensors, dimension names, and the ops on which ONNX Runtime and the specification disagree."""

import numpy as np
import onnx
import pytest

from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .tensorflow_support import make_graph_case, make_port_name_options

QKV = {
    "q": make_random_tensor(2, 2, 3, 4),
    "k": make_random_tensor(2, 2, 6, 4),
    "v": make_random_tensor(2, 2, 6, 4, seed=1),
}
MASK = np.array([[0, 0, 0, 0, 0, 0], [0, 0, 1, 1, 0, 1], [1, 0, 1, 0, 0, 0]], bool)


@pytest.mark.parametrize(
    ("node", "extra_feeds"),
    [
        ("Attention<is_causal=1>(q, k, v, , , , n)", {"n": i64([5, 2])}),
        ("Attention(q, k, v, , , , n)", {"n": i64([0, 4])}),
        ("Attention(q, k, v, m)", {"m": MASK}),
        ("Attention<is_causal=1>(q, k, v, m)", {"m": MASK}),
        ("Attention(q, k, v, m)", {"m": f32(np.where(MASK, 0.5, -np.inf))}),
        ("Attention(q, k, v, m)", {"m": f32(np.where(MASK, 0.5, np.finfo(np.float32).min))}),
    ],
)
def test_attention_offsets_and_fully_masked_queries(tmp_path, node, extra_feeds):
    case = make_onnx_case(tmp_path, f"y = {node}", QKV | extra_feeds, opset=24)
    check_targets(case, ["run", "tflite"])
    check_targets(case, ["onnx"], ["--opset", "17"])


@pytest.mark.parametrize(("left", "right", "is_causal"), [(1, -1, 1), (2, 1, 0), (-1, 1, 0), (0, 0, 0)])
@pytest.mark.parametrize("key_counts", [None, [6, 4]])
def test_attention_windows(tmp_path, left, right, is_causal, key_counts):
    """The expected result comes from a boolean mask that is equivalent to the window."""
    counts = i64(key_counts or [6, 6]).reshape(2, 1, 1, 1)
    distances = np.arange(6) - np.arange(3)[:, None] - (counts - 3 if key_counts else 0)
    mask = (np.arange(6) < counts) & ((left < 0) | (distances >= -left)) & (distances <= (0 if is_causal else right))
    expected = make_onnx_case(tmp_path, "y = Attention(q, k, v, m)", QKV | {"m": mask}, opset=24).samples[0][1]
    inputs, feeds = ("q, k, v, , , , n", QKV | {"n": i64(key_counts)}) if key_counts else ("q, k, v", QKV)
    body = f"y = Attention<left_window_size={left}, right_window_size={right}, is_causal={is_causal}>({inputs})"
    check_targets(make_onnx_case(tmp_path, body, feeds, expected, opset=25), ["run", "tflite"])


def test_repeated_dimension_name_in_one_input_is_not_unified(tmp_path):
    feeds = {"x": make_random_tensor(2, 3, 5), "z": make_random_tensor(2, 7)}
    shapes = {"x": ["batch", "size", "size"], "z": ["batch", "size"]}
    body = "h = Shape<start=1, end=2>(x) w = Shape<start=2>(x) n = Shape<start=1>(z) y = Concat<axis=0>(h, w, n)"
    case = make_onnx_case(tmp_path, body, feeds, {"y": i64([3, 5, 7])}, shapes=shapes)
    check_targets(case, ["onnx", "tflite"])
    assert onnx.load(tmp_path / "out.onnx").graph.input == onnx.load(case.model).graph.input


@pytest.mark.parametrize(("name", "is_unified"), [("batch", True), ("dynamic", False)])
def test_only_non_placeholder_dimension_names_are_unified(tmp_path, name, is_unified):
    body = "a = Shape(x) b = Shape(z) y = Sub(a, b)"
    case = make_onnx_case(
        tmp_path, body, {"x": make_random_tensor(2), "z": make_random_tensor(2)}, shapes={"x": [name], "z": [name]}
    )
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    assert ("Sub" not in list_op_types(tmp_path / "out.onnx")) == is_unified


@pytest.mark.parametrize("length", [0, 2])
def test_computed_zero_in_reshape_copies_dimension(tmp_path, length):
    body = "n = Shape(z) t = Concat<axis=0>(n, m) r = Reshape(x, t) y = Shape(r)"
    feeds = {"x": make_random_tensor(4, 3), "z": make_random_tensor(length)}
    case = make_onnx_case(tmp_path, body, feeds, weights={"m": i64([-1])}, shapes={"x": ["a", "b"], "z": ["c"]})
    check_targets(case, ["run", "onnx", "tflite"])


@pytest.mark.parametrize(
    "body",
    ["u = Unsqueeze(x, one) y = Unsqueeze(u, three)", "u = Unsqueeze(x, one) e = Concat<axis=1>(u, u) y = Flatten(e)"],
)
@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_views_of_empty_tensor(tmp_path, body, shape):
    weights = {"one": i64([1]), "three": i64([3])}
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(*shape)}, weights=weights, shapes={"x": ["n", "m"]})
    check_targets(case, ["onnx", "tflite"])


def test_reshape_of_statically_empty_tensor_loads(tmp_path):
    body = "s = Shape(x) p = Mul(s, s) t = Concat<axis=0>(p, n) y = Reshape(x, t)"
    check_targets(
        make_onnx_case(
            tmp_path, body, {"x": make_random_tensor(0, 2), "n": i64([3])}, opset=13, shapes={"x": [0, "k"]}
        ),
        ["onnx"],
    )


def test_empty_scan_output_has_its_declared_dimensions(tmp_path):
    body = """r = Reshape(x, s)
        y = Loop(n, ) <body = g (int64 i, bool c) => (bool d, float[3,2] step) { d = Identity(c) step = Neg(r) }>"""
    feeds = {"x": make_random_tensor(6), "s": i64([3, 2]), "n": i64(0)}
    check_targets(make_onnx_case(tmp_path, body, feeds, {"y": make_random_tensor(0, 3, 2)}), ["run", "onnx"])


def test_loop_after_unknown_op_keeps_its_declared_shapes(tmp_path):
    body = """w = com.microsoft.Inverse(x)
        y = Loop(n, , w) <body = g (int64 i, bool c, float[2,2] a) => (bool d, float[2,2] b)
                                 { d = Identity(c) b = Add(a, a) }>"""
    case = make_onnx_case(tmp_path, body, {"x": f32([[2, 0], [0, 4]]), "n": i64(2)})
    check_targets(case, ["onnx"])
    bodies = [onnx.load(path).graph.node[1].attribute[0].g for path in (case.model, tmp_path / "out.onnx")]
    assert bodies[0].input == bodies[1].input


@pytest.mark.parametrize(
    "body",
    [
        'y = MaxPool<kernel_shape=[3,3], dilations=[2,2], auto_pad="SAME_UPPER">(x)',
        'y = Conv<strides=[4,4], auto_pad="SAME_UPPER">(x, w)',
        'y = Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, region, , sizes)',
        "s = SplitToSequence<axis=2, keepdims=0>(x, one) y = SequenceAt(s, one)",
    ],
)
def test_implementation_defined_op_is_preserved_or_rejected(tmp_path, body):
    weights = {
        "w": make_random_tensor(2, 1, 1, 1),
        "one": i64(1),
        "region": f32([0, 0, 0.5, 0, 1, 1, 1, 1]),
        "sizes": i64([1, 1, 8, 4]),
    }
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(1, 1, 8, 8)}, weights=weights)
    check_targets(case, ["onnx"])
    assert list_op_types(tmp_path / "out.onnx") == list_op_types(case.model)
    assert "runtimes disagree" in run_nnx("convert", case.model, tmp_path / "out.tflite", status=1)


def test_resize_to_same_shape_copies_its_input(tmp_path):
    feeds = {"x": make_random_tensor(1, 1, 4, 4)}
    body, weights = 'y = Resize<mode="linear">(x, , s)', {"s": f32([1, 1, 1.2, 1.2])}
    check_targets(make_onnx_case(tmp_path, body, feeds, weights=weights), ["run", "onnx", "tflite"])
    assert list_op_types(tmp_path / "out.onnx") == ["Resize"]


DYNAMIC_IMAGES = "x(1, -8, -8, 2), x(1, -5, -11, 2), x(1, -14, -26, 2)"


@pytest.mark.parametrize(
    "expression",
    [
        "tf.nn.conv2d(a, w(1, 1, 2, 3), 4, 'SAME')",
        "tf.nn.conv2d(a, w(3, 4, 2, 3), [7, 2], 'SAME')",
        "tf.nn.max_pool2d(a, 3, 7, 'SAME')",
        "tf.nn.avg_pool2d(a, 3, 7, 'SAME')",
        "op.ResizeNearestNeighbor(images=a, size=[46, 22])",
        "op.ResizeNearestNeighbor(images=a, size=[46, 22], half_pixel_centers=True)",
        "op.ResizeNearestNeighbor(images=a, size=[15, 1], align_corners=True)",
        "op.ResizeNearestNeighbor(images=a, size=tf.shape(a)[1:3] * 41)",
    ],
)
def test_tensorflow_windows_and_ties_on_dynamic_dimensions(tmp_path, expression):
    case = make_graph_case(tmp_path, f"[{expression} for a in [{DYNAMIC_IMAGES}]]")
    check_targets(case, ["onnx"], make_port_name_options(case))


def test_depthwise_convolution_from_tflite_with_dynamic_channel_count(tmp_path):
    feeds = {"x": make_random_tensor(1, 3, 4, 4)}
    weights, shapes = {"w": make_random_tensor(6, 1, 2, 2)}, {"x": [1, "channels", 4, 4]}
    check_targets(
        make_onnx_case(tmp_path, "y = Conv<group=3>(x, w)", feeds, weights=weights, shapes=shapes), ["tflite+onnx"]
    )

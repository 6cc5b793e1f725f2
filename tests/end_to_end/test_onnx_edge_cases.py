"""Edge cases of ONNX semantics. Expected values are explicit, and ONNX Runtime checks the converted model."""

import numpy as np
import pytest

from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor

RAMP = np.arange(16, dtype=np.float32)
ONE = f32([1])


def make_row(*values):
    return f32(values, 1, 1, 1, len(values))


def make_edge_case(name, body, x, y, opset=17, **weights):
    return pytest.param(body, x, y, opset, weights, id=name)


def format_resize(attributes):
    return f'y = Resize<{attributes}>(x, "", "", n)'


LINEAR_RESIZE_PREFIX = 'mode="linear", coordinate_transformation_mode='
NEAREST_CORNERS = 'coordinate_transformation_mode="align_corners", nearest_mode="round_prefer_ceil"'
GRU_TEMPLATE = "y, h = GRU<hidden_size=1, linear_before_reset={}>(x, w, w, b)"
GRU_WEIGHTS = {"w": np.zeros((1, 3, 1), np.float32), "b": f32([[0, 0, 0, 0, 0, 1]])}
EDGE_CASES = [
    make_edge_case("symmetric pads are not SAME", "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)", RAMP.reshape(1, 1, 4, 4), f32([5, 7, 13, 15], 1, 1, 2, 2)),
    make_edge_case("SAME_UPPER pads at the end", 'y = Conv<strides=[1,2], auto_pad="SAME_UPPER">(x, w)', make_row(1, 2, 3, 4), make_row(6, 7), w=make_row(1, 1, 1)),
    make_edge_case("SAME with dilation", 'y = Conv<dilations=[1,2], auto_pad="SAME_UPPER">(x, w)', make_row(1, 2, 3, 4, 5), make_row(4, 6, 9, 6, 8), w=make_row(1, 1, 1)),
    make_edge_case("depthwise multiplier", "y = Conv<group=2>(x, w)", f32([1, 10], 1, 2, 1, 1), f32([1, 2, 30, 40], 1, 4, 1, 1), w=f32([1, 2, 3, 4], 4, 1, 1, 1)),
    make_edge_case("ConvTranspose SAME", 'y = ConvTranspose<strides=[1,2], auto_pad="SAME_UPPER">(x, w)', make_row(1, 2, 3), make_row(1, 10, 102, 20, 203, 30), w=make_row(1, 10, 100)),
    make_edge_case("ConvTranspose output_shape", "y = ConvTranspose<strides=[1,2], output_shape=[1,6]>(x, w)", make_row(1, 2, 3), make_row(10, 102, 20, 203, 30, 300), w=make_row(1, 10, 100)),
    make_edge_case("reflect", 'y = Pad<mode="reflect">(x, p)', f32([1, 2, 3, 4]), f32([3, 2, 1, 2, 3, 4]), p=i64([2, 0])),
    make_edge_case("edge", 'y = Pad<mode="edge">(x, p)', f32([1, 2, 3, 4]), f32([1, 1, 1, 2, 3, 4]), p=i64([2, 0])),
    make_edge_case("reflect padding exceeds the axis size", 'y = Pad<mode="reflect">(x, p)', f32([1, 2]), f32([2, 1, 2, 1, 2]), p=i64([3, 0])),
    make_edge_case("ceil_mode's last window", "y = MaxPool<kernel_shape=[1,2], strides=[1,2], pads=[0,1,0,1], ceil_mode=1>(x)", make_row(-1, -2, -3, -4, -5), make_row(-1, -2, -4)),
    make_edge_case("count_include_pad=1", "y = AveragePool<kernel_shape=[2,2], pads=[0,0,1,1], count_include_pad=1>(x)", np.ones((1, 1, 2, 2), np.float32), f32([1, 0.5, 0.5, 0.25], 1, 1, 2, 2)),
    make_edge_case("count_include_pad=0", "y = AveragePool<kernel_shape=[2,2], pads=[0,0,1,1]>(x)", np.ones((1, 1, 2, 2), np.float32), f32([1, 1, 1, 1], 1, 1, 2, 2)),
    make_edge_case("half_pixel", format_resize('mode="linear"'), make_row(0, 1), make_row(0, 0.25, 0.75, 1), n=i64([1, 1, 1, 4])),
    make_edge_case("asymmetric", format_resize(LINEAR_RESIZE_PREFIX + '"asymmetric"'), make_row(0, 1), make_row(0, 0.5, 1, 1), n=i64([1, 1, 1, 4])),
    make_edge_case("align_corners", format_resize(LINEAR_RESIZE_PREFIX + '"align_corners"'), make_row(0, 1), make_row(0, 1 / 3, 2 / 3, 1), n=i64([1, 1, 1, 4])),
    make_edge_case("Upsample is asymmetric", 'y = Upsample<mode="linear">(x, s)', make_row(0, 1), make_row(0, 0.5, 1, 1), opset=9, s=f32([1, 1, 1, 2])),
    make_edge_case("nearest", format_resize('mode="nearest"'), make_row(0, 1, 2, 3), make_row(0, 2), n=i64([1, 1, 1, 2])),
    make_edge_case("nearest ties", format_resize(NEAREST_CORNERS), make_row(0, 1), make_row(0, 1, 1), n=i64([1, 1, 1, 3])),
    make_edge_case("fractional scale", f'y = Resize<{LINEAR_RESIZE_PREFIX}"asymmetric">(x, "", s)', make_row(0, 3, 6), make_row(0, 2, 4, 6), s=f32([1, 1, 1, 1.5])),
    make_edge_case("Softmax before 13", "y = Softmax(x)", np.zeros((2, 3, 4), np.float32), np.full((2, 3, 4), 1 / 12, np.float32), opset=11),
    make_edge_case("Softmax from 13", "y = Softmax(x)", np.zeros((2, 3, 4), np.float32), np.full((2, 3, 4), 1 / 4, np.float32), opset=13),
    make_edge_case("LogSoftmax before 13", "y = LogSoftmax(x)", np.zeros((2, 3, 4), np.float32), np.full((2, 3, 4), -np.log(12), np.float32), opset=11),
    make_edge_case("Hardmax before 13", "y = Hardmax(x)", f32([1, 2, 4, 3], 1, 2, 2), f32([0, 0, 1, 0], 1, 2, 2), opset=11),
    make_edge_case("Flatten element order", "f = Flatten(x) y = Gemm(f, w)", f32([0, 1, 2, 3], 1, 2, 1, 2), f32([[3210]]), w=f32([1, 10, 100, 1000], 4, 1)),
    make_edge_case("DCR", "y = DepthToSpace<blocksize=2>(x)", RAMP[:8].reshape(1, 8, 1, 1), f32([0, 2, 4, 6, 1, 3, 5, 7], 1, 2, 2, 2)),
    make_edge_case("CRD", 'y = DepthToSpace<blocksize=2, mode="CRD">(x)', RAMP[:8].reshape(1, 8, 1, 1), RAMP[:8].reshape(1, 2, 2, 2)),
    make_edge_case("PRelu along the last axis", "y = PRelu(x, s)", -np.ones((1, 2, 1, 2), np.float32), f32([-1, -2, -1, -2], 1, 2, 1, 2), s=f32([1, 2])),
    make_edge_case("PRelu along channels", "y = PRelu(x, s)", -np.ones((1, 2, 1, 2), np.float32), f32([-1, -1, -2, -2], 1, 2, 1, 2), opset=6, s=f32([1, 2])),
    make_edge_case("empty axes", "y = ReduceSumSquare(x, a)", f32([2, 3]), f32([13]), opset=18, a=i64([])),
    make_edge_case("empty axes as no-op", "y = ReduceSumSquare<noop_with_empty_axes=1>(x, a)", f32([2, 3]), f32([4, 9]), opset=18, a=i64([])),
    make_edge_case("negative step", "y = Slice(x, b, e, a, s)", RAMP[:10], RAMP[9:2:-1], b=i64([9]), e=i64([2]), a=i64([0]), s=i64([-1])),
    make_edge_case("negative step with end INT64_MIN reverses", "y = Slice(x, s, e, a, s)", RAMP[:3], f32([2, 1, 0]), e=i64([-(2**63)]), a=i64([0]), s=i64([-1])),
    make_edge_case("negative step with end INT64_MAX is empty", "t = Slice(x, s, e, a, s) y = Concat<axis=0>(t, x)", ONE, ONE, e=i64([2**63 - 1]), a=i64([0]), s=i64([-1])),
    make_edge_case("Clip's inputs", "y = Clip(x, a, b)", f32([-1, 7]), f32([0, 6]), opset=11, a=f32(0), b=f32(6)),
    make_edge_case("Clip's omitted bound", 'y = Clip(x, "", b)', f32([-1, 7]), f32([-1, 6]), opset=11, b=f32(6)),
    make_edge_case("Clip's attributes", "y = Clip<min=0.0>(x)", f32([-1, 7]), f32([0, 7]), opset=9),
    make_edge_case("GRU linear_before_reset=0", GRU_TEMPLATE.format(0), f32([[[1]]]), make_row(0.3808), **GRU_WEIGHTS),
    make_edge_case("GRU linear_before_reset=1", GRU_TEMPLATE.format(1), f32([[[1]]]), make_row(0.23106), **GRU_WEIGHTS),
    make_edge_case("LRN divides alpha by size", "y = LRN<size=5, alpha=1.0, beta=1.0>(x)", f32([1, 2], 1, 2, 1, 1), f32([0.5, 1], 1, 2, 1, 1)),
    make_edge_case("ties round to even", "q = QuantizeLinear(x, s) y = Cast<to=1>(q)", f32([0.25, 0.75, 1.25, 1.75]), f32([0, 2, 2, 4]), s=f32(0.5)),
]  # fmt: skip

INTEGER_EDGE_CASES = [
    make_edge_case("division", "y = Div(x, d)", i64([-7, 2**62 + 3]), i64([-3, 2**61 + 1]), d=i64(2)),
    make_edge_case("floored Mod", "y = Mod(x, d)", i64([-7]), i64([3]), d=i64(5)),
    make_edge_case("truncated Mod", "y = Mod<fmod=1>(x, d)", i64([-7]), i64([-2]), d=i64(5)),
    make_edge_case("MaxPool indices", "m, y = MaxPool<kernel_shape=[2,2]>(x)", f32([9, 0, 0, 0, 0, 9, 0, 0], 1, 2, 2, 2), i64([0, 5]).reshape(1, 2, 1, 1)),
    make_edge_case("NMS output is not padded", "y = NonMaxSuppression(x, s, n)", f32([[[0, 0, 1, 1]] * 2]), i64([[0, 0, 1]]), s=f32([[[0.5, 0.9]]]), n=i64([3])),
]  # fmt: skip


@pytest.mark.parametrize(("body", "x", "y", "opset", "weights"), EDGE_CASES)
def test_edge_case(tmp_path, body, x, y, opset, weights):
    case = make_onnx_case(tmp_path, body, {"x": x}, {"y": y}, opset=opset, weights=weights)
    check_targets(case)
    for target_opset in (11, 21):
        check_targets(case, ["onnx"], ["--opset", target_opset])


@pytest.mark.parametrize(("body", "x", "y", "opset", "weights"), INTEGER_EDGE_CASES)
def test_integer_edge_case(tmp_path, body, x, y, opset, weights):
    check_targets(
        make_onnx_case(tmp_path, body, {"x": x}, {"y": y}, opset=opset, weights=weights),
        allow_unsupported=["nnef", "tflite"] if "Div" in body else ["nnef"],
    )


def test_grouped_conv_transpose(tmp_path):
    body = "y = ConvTranspose<group=2, strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w)"
    case = make_onnx_case(
        tmp_path, body, {"x": make_random_tensor(1, 4, 8, 8)}, weights={"w": make_random_tensor(4, 2, 3, 3)}
    )
    assert case.samples[0][1]["y"].shape == (1, 4, 16, 16)
    check_targets(case, ["run", "onnx", "nnef", "nnef+onnx"])


def test_lstm_gate_order_and_both_biases(tmp_path):
    i, o, f, c = f32([0.1, 0.2, 0.3, 0.4]) + f32([0.5, -0.5, 1, -1]) + 0.25
    cell_state = 2 / (1 + np.exp(-f)) + np.tanh(c) / (1 + np.exp(-i))
    weights = {"w": f32([0.1, 0.2, 0.3, 0.4], 1, 4, 1), "b": f32([[0.5, -0.5, 1, -1, *[0.25] * 4]]), "m": f32([[[2]]])}
    expected = {"y": make_row(np.tanh(cell_state) / (1 + np.exp(-o)))}
    check_targets(
        make_onnx_case(
            tmp_path, 'y = LSTM<hidden_size=1>(x, w, w, b, "", "", m)', {"x": f32([[[1]]])}, expected, weights=weights
        )
    )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gate_count", "extra_attributes"),
    [
        ("RNN", 1, ""),
        ("GRU", 3, ", linear_before_reset=1"),
        ("GRU", 3, ", clip=0.7"),
        ("LSTM", 4, ""),
        ("LSTM", 4, ", clip=0.7, input_forget=1"),
    ],
)
def test_recurrent_layers_in_every_direction_and_layout(tmp_path, op, gate_count, extra_attributes, direction):
    direction_count = 2 if direction == "bidirectional" else 1
    weights = {
        "w": make_random_tensor(direction_count, gate_count * 4, 5),
        "r": make_random_tensor(direction_count, gate_count * 4, 4),
        "b": make_random_tensor(direction_count, gate_count * 8),
        "p": make_random_tensor(direction_count, 12),
    }
    weights["n"] = np.array([3, 2], np.int32)
    feeds = {
        "x": make_random_tensor(3, 2, 5),
        "h": make_random_tensor(direction_count, 2, 4),
        "c": make_random_tensor(direction_count, 2, 4, seed=1),
    }
    outputs, inputs = (["y", "yh", "yc"], "h, c, p") if op == "LSTM" else (["y", "yh"], "h")
    body = f'{", ".join(outputs)} = {op}<hidden_size=4, direction="{direction}"{extra_attributes}LAYOUT>(x, w, r, b, n, {inputs})'
    case = make_onnx_case(tmp_path, body.replace("LAYOUT", ""), feeds, outputs, weights=weights)
    check_targets(case)
    batch_first = [
        {name: np.ascontiguousarray(np.moveaxis(array, -2, 0)) for name, array in arrays.items()}
        for arrays in case.samples[0]
    ]
    case = make_onnx_case(tmp_path, body.replace("LAYOUT", ", layout=1"), *batch_first, weights=weights)
    check_targets(case, ["run", "nnef"])
    check_targets(case, ["onnx"], ["--opset", 13])

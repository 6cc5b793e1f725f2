"""Edge cases of OpenVINO semantics, and deviations of its CPU plugin from the specification."""

import numpy as np
import pytest

from .openvino_models import ModelInput, make_layer, make_openvino_case, ops, write_openvino
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx
from .test_onnx_edge_cases import EDGE_CASES, INTEGER_EDGE_CASES

IMPORT_TARGETS = ["run", "onnx", "openvino"]


def i32(values):
    return np.array(values, np.int32)


# The first integer edge case has inputs that exceed the runtime's 32 bits.
@pytest.mark.parametrize(("body", "x", "y", "opset", "weights"), [*EDGE_CASES, *INTEGER_EDGE_CASES[1:]])
def test_onnx_edge_case(tmp_path, body, x, y, opset, weights):
    check_targets(make_onnx_case(tmp_path, body, {"x": x}, {"y": y}, opset=opset, weights=weights), ["openvino"])


def test_softmax_of_opset_1_takes_one_axis(tmp_path):
    zeros = np.zeros((2, 3, 4), np.float32)
    check_targets(
        make_openvino_case(
            tmp_path, lambda x: make_layer("Softmax", 1, [x], axis=1), ModelInput(zeros), expected=zeros + 1 / 3
        ),
        IMPORT_TARGETS,
    )


def test_rank_1_slope_applies_per_channel(tmp_path):
    x, slope = -np.ones((1, 3, 2, 3), np.float32), f32([1, 2, 3])
    check_targets(
        make_openvino_case(tmp_path, ops.prelu, ModelInput(x), slope, expected=x * slope[:, None, None]), IMPORT_TARGETS
    )


@pytest.mark.parametrize(
    ("layer_type", "attributes", "divisor", "expected"),
    [
        ("Divide", {"m_pythondiv": True}, 2, -4),
        ("Divide", {"m_pythondiv": False}, 2, -3),
        ("Mod", {}, 5, -2),
        ("FloorMod", {}, 5, 3),
    ],
)
def test_sign_of_integer_division(tmp_path, layer_type, attributes, divisor, expected):
    inputs = ModelInput(i32([-7])), i32([divisor])
    check_targets(
        make_openvino_case(
            tmp_path, lambda *pair: make_layer(layer_type, 1, pair, **attributes), *inputs, expected=[expected]
        ),
        IMPORT_TARGETS,
    )


@pytest.mark.parametrize("body", ["y = Div(x, d)", "y = Mod(x, d)", "y = Mod<fmod=1>(x, d)"])
def test_large_integers_are_not_divided_as_floats(tmp_path, body):
    random = np.random.default_rng(0)
    x = np.append(random.integers(-(2**31) + 1, 2**31, 500), [2**24 + 1, 2**31 - 1, -7, 0])
    magnitudes = np.append(random.integers(1, 2 ** random.integers(2, 31, 500)), [1, 1, 2, 3])
    check_targets(
        make_onnx_case(tmp_path, body, {"x": i32(x), "d": i32(magnitudes * random.choice([-1, 1], x.size))}),
        ["openvino"],
    )


@pytest.mark.parametrize("is_input", [True, False])
def test_integral_quotient_is_not_rounded_down(tmp_path, is_input):
    counts, divisor = np.arange(200, dtype=np.float32), {"d": f32(41)}
    feeds = {"x": counts * 41, **(divisor if is_input else {})}
    case = make_onnx_case(
        tmp_path, "q = Div(x, d) y = Floor(q)", feeds, {"y": counts}, weights={} if is_input else divisor
    )
    check_targets(case, ["openvino"])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul"])
def test_8_bit_arithmetic_wraps_around(tmp_path, dtype, op):
    feeds = {"x": np.array([100, 7, -100]).astype(dtype), "z": np.array([100, 9, 127]).astype(dtype)}
    check_targets(make_onnx_case(tmp_path, f"y = {op}(x, z)", feeds), ["openvino"])


def test_lstm_gates_are_forget_input_candidate_output(tmp_path):
    weights, biases = f32([0.1, 0.2, 0.3, 0.4]), f32([0.5, -0.5, 1, -1])
    f, i, c, o = weights + biases
    cell_state = 2 / (1 + np.exp(-f)) + np.tanh(c) / (1 + np.exp(-i))
    inputs = ModelInput(f32([[1]])), f32([[0]]), f32([[2]]), weights[:, None], weights[:, None], biases
    expected = [[np.tanh(cell_state) / (1 + np.exp(-o))]]
    check_targets(
        make_openvino_case(tmp_path, lambda *operands: ops.lstm_cell(*operands, 1), *inputs, expected=expected),
        IMPORT_TARGETS,
    )


def test_lstm_from_onnx_adds_its_biases_and_keeps_its_directions(tmp_path):
    body = 'y, h, c = LSTM<hidden_size=2, direction="bidirectional">(x, w, r, b, "", h0, c0)'
    feeds = {
        "x": make_random_tensor(3, 2, 4),
        "h0": make_random_tensor(2, 2, 2),
        "c0": make_random_tensor(2, 2, 2, seed=1),
    }
    weights = {"w": make_random_tensor(2, 8, 4), "r": make_random_tensor(2, 8, 2), "b": make_random_tensor(2, 16)}
    check_targets(
        make_onnx_case(tmp_path, body, feeds, ["y", "h", "c"], weights=weights), ["openvino", "openvino+onnx"]
    )
    assert 'type="LSTMSequence"' in (tmp_path / "out.xml").read_text()


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_ceil"])
def test_align_corners_nearest_tie_breaking(tmp_path, rounding):
    x, attributes = (
        make_random_tensor(1, 1, 2, 14),
        {"coordinate_transformation_mode": "align_corners", "nearest_mode": rounding},
    )
    body = f'y = Resize<coordinate_transformation_mode="align_corners", nearest_mode="{rounding}">(x, "", "", n)'
    check_targets(make_onnx_case(tmp_path, body, {"x": x}, weights={"n": i64([1, 1, 3, 23])}), ["openvino"])
    check_targets(
        make_openvino_case(
            tmp_path, lambda x: ops.interpolate(x, i64([1, 1, 3, 23]), "nearest", "sizes", **attributes), ModelInput(x)
        ),
        IMPORT_TARGETS,
    )


def test_fractional_lrn_bias(tmp_path):
    check_targets(
        make_onnx_case(tmp_path, "y = LRN<size=3, alpha=0.9, bias=1.5>(x)", {"x": make_random_tensor(1, 4, 2, 2)}),
        ["openvino"],
    )


def test_spatial_factor_is_not_folded_into_filter(tmp_path):
    weights = {"mask": make_random_tensor(1, 1, 3, 1), "w": make_random_tensor(2, 2, 3, 3)}
    body = "m = Mul(x, mask) y = Conv<pads=[1,1,1,1]>(m, w)"
    check_targets(make_onnx_case(tmp_path, body, {"x": make_random_tensor(1, 2, 3, 5)}, weights=weights), ["openvino"])


def test_loop_captures_its_initial_value(tmp_path):
    body = """last, y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] a) => (bool cond, float[2] t, float[2] u) {
        cond = Identity(c) t = Add(a, a) u = Mul(t, x) }>"""
    check_targets(
        make_onnx_case(tmp_path, body, {"x": make_random_tensor(2), "n": i64(3)}, ["last", "y"]), ["openvino"]
    )


def test_loop_with_zero_iterations(tmp_path):
    body = """y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] a) => (bool cond, float[2] t) {
        cond = Identity(c) t = Add(a, a) }>"""
    for iteration_count in (0, -1):
        check_targets(
            make_onnx_case(tmp_path, body, {"x": make_random_tensor(2), "n": i64(iteration_count)}), ["openvino"]
        )


def test_chain_of_quantized_matmuls(tmp_path):
    def format_qdq_pair(name, source):
        return f"q{name} = QuantizeLinear({source}, s, z) {name} = DequantizeLinear(q{name}, s, z)"

    body = f"""w = DequantizeLinear(quantized, ws) {format_qdq_pair("a", "x")} p = MatMul(a, w) {format_qdq_pair("b", "p")}
        e = Add(b, bias) {format_qdq_pair("c", "e")} y = MatMul(c, w)"""
    weights = {"s": f32(0.02), "z": np.array(128, np.uint8), "ws": f32(0.004), "bias": make_random_tensor(32) / 4}
    case = make_onnx_case(
        tmp_path,
        body,
        {"x": make_random_tensor(1, 32)},
        weights={**weights, "quantized": np.int8(make_random_tensor(32, 32) * 30)},
    )
    case.tags.add("quantized")
    check_targets(case, ["openvino"])
    assert 'type="FakeQuantize"' in (tmp_path / "out.xml").read_text()


def test_f64_port_is_rejected(tmp_path):
    case = make_onnx_case(tmp_path, "y = Abs(x)", {"x": np.array([1.0])})
    assert "f64" in run_nnx("convert", case.model, tmp_path / "out.xml", status=1)


def test_iou_equal_to_threshold_suppresses_only_in_openvino(tmp_path):
    boxes, scores = f32([[[0, 0, 1, 1], [0, 0, 1, 0.5]]]), f32([[[0.9, 0.8]]])
    body, weights = "y = NonMaxSuppression(x, s, n, t)", {"n": i64([2]), "t": f32([0.5])}
    selected_indices = i64([[0, 0, 0], [0, 0, 1]])
    check_targets(
        make_onnx_case(tmp_path, body, {"x": boxes, "s": scores}, {"y": selected_indices}, weights=weights),
        ["openvino"],
    )
    inputs = ModelInput(boxes), ModelInput(scores), i64(2), f32(0.5)
    check_targets(
        make_openvino_case(tmp_path, ops.non_max_suppression, *inputs, expected=selected_indices[:1]), IMPORT_TARGETS
    )


def test_window_outside_input_is_rejected(tmp_path):
    def build_model(x):
        return make_layer(
            "MaxPool", 1, [x], kernel=[2], strides=[2], pads_begin=[1], pads_end=[1], rounding_type="ceil"
        )

    path, _ = write_openvino(tmp_path, build_model, [ModelInput(make_random_tensor(1, 1, 5))])
    assert "last window" in run_nnx("convert", path, tmp_path / "out.onnx", status=1)
    run_nnx("convert", path, tmp_path / "out.xml")


@pytest.mark.parametrize("rank", [2, 3, 4, 6])
@pytest.mark.parametrize("product", ["p = MatMul(a, a)", "m = MatMul(a, w) p = Add(m, slope)"])
def test_prelu_after_matmul(tmp_path, rank, product):
    weights = {"slope": f32([0.5, 0.9]), "w": make_random_tensor(2, 2)}
    case = make_onnx_case(
        tmp_path, f"{product} y = PRelu(p, slope)", {"a": make_random_tensor(*[2] * rank, seed=3)}, weights=weights
    )
    check_targets(case, ["openvino"])


def test_final_state_after_zero_time_steps(tmp_path):
    feeds = {"x": make_random_tensor(0, 2, 3), "initial": make_random_tensor(1, 2, 4)}
    weights = {"w": make_random_tensor(1, 12, 3), "r": make_random_tensor(1, 12, 4)}
    body = 'steps, y = GRU<hidden_size=4>(x, w, r, "", "", initial)'
    case = make_onnx_case(tmp_path, body, feeds, {"y": feeds["initial"]}, weights=weights, shapes={"x": ["T", 2, 3]})
    check_targets(case, ["openvino"])

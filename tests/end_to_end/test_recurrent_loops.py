"""A loop over a recurrent cell becomes the recurrent op of ONNX and OpenVINO, and any other loop stays a loop."""

import numpy as np
import pytest

from ..conformance.cases import Case
from ..conformance.tensorflow_runtime import call_in_tensorflow
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor

SIZES = [{"batch": 8, "length": 7}, {"batch": 1, "length": 1}, {"batch": 0, "length": 3}]
ALL_OUTPUTS = "return_sequences=True, return_state=True"


def make_keras_case(directory, source, dimensions=("batch", "length"), sizes=SIZES):
    samples = call_in_tensorflow(
        "tests.end_to_end.keras_layers", "export_recurrent_layer", source, directory, dimensions, sizes
    )
    return Case("source", directory / "saved_model", samples)


def list_recurrent_ops(directory):
    return [name for name in list_op_types(directory / "out.onnx") if name in ("LSTM", "GRU", "RNN", "Loop")]


@pytest.mark.parametrize(
    ("source", "expected_ops"),
    [
        ("LSTM(4)(x)", ["LSTM"]),
        (f"LSTM(4, go_backwards=True, {ALL_OUTPUTS})(x, initial_state=[h, c])", ["LSTM"]),
        ("LSTM(4, activation='relu', recurrent_activation='hard_sigmoid', use_bias=False)(x, mask=mask)", ["LSTM"]),
        (f"LSTM(4, {ALL_OUTPUTS})(x, mask=mask, initial_state=[h, c])", ["LSTM"]),
        (f"Bidirectional(LSTM(4, {ALL_OUTPUTS}))(x, mask=mask)", ["LSTM", "LSTM"]),
        (f"GRU(4, {ALL_OUTPUTS})(x, initial_state=h)", ["GRU"]),
        ("GRU(4, reset_after=False, go_backwards=True)(x, mask=mask, initial_state=h)", ["GRU"]),
        ("SimpleRNN(4, return_sequences=True)(x, mask=mask)", ["RNN"]),
    ],
)
def test_keras_layer(tmp_path, source, expected_ops):
    check_targets(make_keras_case(tmp_path, source), ("onnx", "openvino"))
    assert list_recurrent_ops(tmp_path) == expected_ops


def test_last_output_with_unrelated_batch_dimensions(tmp_path):
    """The targets without a recurrent op get the loop, which carries that output as a list of one element."""
    case = make_keras_case(tmp_path, "GRU(4)(x, mask=mask, initial_state=h)", sizes=SIZES[:2])
    check_targets(case, ("run", "tflite", "saved_model"))


def test_keras_layer_with_static_shapes(tmp_path):
    case = make_keras_case(tmp_path, "LSTM(4)(GRU(4, return_sequences=True)(x, mask=mask), mask=mask)", (8, 7), [{}])
    check_targets(case, ("onnx", "openvino"))
    assert list_recurrent_ops(tmp_path) == ["GRU", "LSTM"]
    xml = (tmp_path / "out.xml").read_text()
    assert 'type="GRUSequence"' in xml and 'type="LSTMSequence"' in xml and 'type="Loop"' not in xml


def test_half_precision_weights(tmp_path):
    case = make_keras_case(tmp_path, "LSTM(32)(x)", sizes=SIZES[:1])
    case.tags.add("fp16")
    check_targets(case, ("onnx", "openvino"), ["--fp16"])
    assert list_recurrent_ops(tmp_path) == ["LSTM"]


# One product of the concatenated operands, another order of the gates, and a constant for the forget gate.
LSTM_STEP = """
    xt = Gather(x, i) both = Concat<axis=1>(xt, h) sums = Gemm<transB=1>(both, w, b)
    si, sg, sf, so = Split<axis=1>(sums) shifted = Add(one, sf)
    ig = Sigmoid(si) g = Tanh(sg) f = Sigmoid(shifted) o = Sigmoid(so)
    retained = Mul(c, f) added = Mul(g, ig) c1 = Add(added, retained) squashed = Tanh(c1) h1 = Mul(squashed, o)
    item = Identity(h1) go_on = Identity(go)
"""
# The gates are split after their activation, and the update has one product.
GRU_STEP = """
    xt = Gather(x, i) both = Concat<axis=1>(h, xt) sums = MatMul(both, gate_w) gates = Sigmoid(sums)
    r, z = Split<axis=1>(gates) rh = Mul(h, r) operands = Concat<axis=1>(rh, xt) sn = MatMul(operands, candidate_w)
    n = Tanh(sn) difference = Sub(h, n) retained = Mul(difference, z) h1 = Add(n, retained) c1 = Identity(c)
    item = Identity(h1) go_on = Identity(go)
"""
MASKED_LSTM_STEP = LSTM_STEP.replace("c1", "c2").replace(
    "h1 = Mul(squashed, o)", "h2 = Mul(squashed, o) m = Gather(mask, i) h1 = Where(m, h2, h) c1 = Where(m, c2, c)"
)


def make_loop_feeds(length=6, cell_batch_size=3):
    return {
        "x": make_random_tensor(length, 3, 5),
        "mask": make_random_tensor(length, 3, 1) > 0,
        "h0": make_random_tensor(3, 4),
        "c0": make_random_tensor(cell_batch_size, 4, seed=1),
        "count": i64(length),
    }


def make_loop_case(directory, step, feeds, expected=("y", "hn", "cn"), shapes=None):
    body = f"""hn, cn, y = Loop(count, yes, h0, c0) <body = step (int64 i, bool go, float[?,4] h, float[?,4] c)
        => (bool go_on, float[?,4] h1, float[?,4] c1, float[?,?] item)
        {{ {step} }}>"""
    weights = {"yes": np.array(True), "one": f32(1), "limit": i64(3)}
    weights |= {"w": make_random_tensor(16, 9), "b": make_random_tensor(16)}
    weights |= {"gate_w": make_random_tensor(9, 8), "candidate_w": make_random_tensor(9, 4)}
    return make_onnx_case(directory, body, feeds, expected, weights=weights, shapes=shapes)


@pytest.mark.parametrize(
    "feeds",
    [make_loop_feeds(), make_loop_feeds() | {"count": i64(4)}, make_loop_feeds(cell_batch_size=1)],
    ids=["all items", "fewer iterations than items", "broadcast state"],
)
def test_lstm_with_one_product(tmp_path, feeds):
    check_targets(make_loop_case(tmp_path, LSTM_STEP, feeds), ("onnx", "openvino"))
    assert list_recurrent_ops(tmp_path) == ["LSTM"]


def test_gru_with_interpolated_update(tmp_path):
    check_targets(make_loop_case(tmp_path, GRU_STEP, make_loop_feeds(), ["y", "hn"]), ("onnx", "openvino"))
    assert list_recurrent_ops(tmp_path) == ["GRU"]


@pytest.mark.parametrize(
    ("step", "expected_op"),
    [(LSTM_STEP, "LSTM"), (MASKED_LSTM_STEP, "LSTM"), (GRU_STEP, "GRU")],
    ids=["lstm", "masked lstm", "gru"],
)
def test_empty_sequence_keeps_the_initial_state(tmp_path, step, expected_op):
    feeds = make_loop_feeds(length=0)
    expected = {"y": make_random_tensor(0, 3, 4), "hn": feeds["h0"]}
    expected |= {"cn": feeds["c0"]} if expected_op == "LSTM" else {}
    shapes = {"x": ["T", 3, 5], "mask": ["T", 3, 1], "y": ["N", 3, 4]}
    check_targets(make_loop_case(tmp_path, step, feeds, expected, shapes), ("onnx", "openvino"))
    assert list_recurrent_ops(tmp_path) == [expected_op]


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ("Add(one, sf)", "Add(c, sf)"),
        ("o = Sigmoid(so)", "o = Tanh(so)"),
        ("Mul(c, f)", "Mul(h, f)"),
        ("Concat<axis=1>(xt, h)", "Concat<axis=1>(xt, c)"),
        ("item = Identity(h1)", "item = Identity(c1)"),
        ("xt = Gather(x, i)", "j = Sub(limit, i) xt = Gather(x, j)"),
        ("go_on = Identity(go)", "go_on = Less(i, limit)"),
        (
            "c1 = Add(added, retained) squashed = Tanh(c1)",
            "c2 = Add(added, retained) squashed = Tanh(c2) c1 = Relu(c2)",
        ),
    ],
)
def test_other_loop_stays_a_loop(tmp_path, original, replacement):
    assert original in LSTM_STEP
    check_targets(make_loop_case(tmp_path, LSTM_STEP.replace(original, replacement), make_loop_feeds()), ("onnx",))
    assert list_recurrent_ops(tmp_path) == ["Loop"]

"""Decomposed transformer layers become each target's own op, and compute what their source does."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx

LOWEST = np.finfo(np.float32).min
CONSTANTS = {
    **{"zero": f32(0), "one": f32(1), "two": f32(2), "scale": f32(0.35), "epsilon": f32(1e-3), "power": f32(-0.5)},
    **{"lowest": f32(LOWEST), "large": f32(-1e9), "small": f32(-3), "minus_infinity": f32(-np.inf)},
    **{f"i{index}": i64([index]) for index in (0, 1, 2, 3, 4, 8)},
    "last": i64([-1]),
    "ramp": f32(range(8)),
}
SHAPES = {
    "q": ["B", 4, "Q", 8],
    **{name: ["B", 4, "K", 8] for name in ("k", "v")},
    **{name: ["B", 2, "K", 8] for name in ("grouped_k", "grouped_v")},
    "keep": ["B", 1, "Q", "K"],
    "keep_keys": ["B", 1, 1, "K"],
    "bias": [1, 4, "Q", "K"],
    "square": ["B", 1, "Q", "Q"],
}
SIZES = [{"B": 2, "Q": 3, "K": 5}, {"B": 1, "Q": 1, "K": 2}]
EMPTY_SIZES = [{"B": 0, "Q": 3, "K": 5}, {"B": 2, "Q": 0, "K": 5}, {"B": 2, "Q": 3, "K": 0}]


def make_feed(name, shape, seed):
    array = make_random_tensor(*shape, seed=seed)
    if not name.startswith("keep"):
        return array
    keep = array > -0.5
    if len(keep) > 1:
        keep[0, :, :1] = False  # a query without a key
    return keep


def make_layer_case(directory, body, sizes=SIZES, shapes=SHAPES, opset=18):
    """The inputs and constants are those that `body` names."""
    words = set("".join(c if c.isalnum() or c == "_" else " " for c in body).split())
    shapes = {name: shape for name, shape in shapes.items() if name in words}
    samples = [
        {name: make_feed(name, [size.get(d, d) for d in shape], i) for i, (name, shape) in enumerate(shapes.items())}
        for size in sizes
    ]
    weights = {name: array for name, array in CONSTANTS.items() if name in words}
    case = make_onnx_case(directory, body, samples[0], opset=opset, weights=weights, shapes=shapes)
    model = onnx.load(case.model)
    for dimension in model.graph.output[0].type.tensor_type.shape.dim:
        dimension.Clear()
    onnx.save(model, case.model)
    return replace(case, samples=[(feeds, run_onnx_runtime(case.model, feeds)) for feeds in samples])


def convert_to_opset_23(case):
    run_nnx("convert", case.model, case.model.with_name("fused.onnx"), "--opset", 23)
    return list_op_types(case.model.with_name("fused.onnx"))


def count_openvino_attention(case):
    run_nnx("convert", case.model, case.model.with_name("fused.xml"))
    return case.model.with_name("fused.xml").read_text().count('type="ScaledDotProductAttention"')


def check_layer(case):
    check_targets(case, ["onnx"], ["--opset", 23])
    check_targets(case, ["tflite", "openvino"])


PRODUCT = "t = Transpose<perm=[0,1,3,2]>(k) r = MatMul(q, t) s = Mul(r, scale)"
OUTPUT = "p = Softmax(m) y = MatMul(p, v)"
REPEAT = """u{0} = Unsqueeze(grouped_{0}, i2) n{0} = Constant<value_ints=[1,1,2,1,1]>() e{0} = Expand(u{0}, n{0})
    b{0} = Shape<end=1>(e{0}) l{0} = Shape<start=3>(e{0}) z{0} = Concat<axis=0>(b{0}, i4, l{0}) {0}2 = Reshape(e{0}, z{0})"""
MERGE = "{0}_tail = Shape<start=2>({0}) {0}_sizes = Concat<axis=0>(last, {0}_tail) {0}3 = Reshape({0}, {0}_sizes)"
LAYERS = {
    "no mask": f"{PRODUCT} m = Identity(s) {OUTPUT}",
    "padding arithmetic": f"{PRODUCT} c = Cast<to=1>(keep_keys) d = Sub(one, c) a = Mul(d, lowest) m = Add(a, s) {OUTPUT}",
    "bias before scale": "t = Transpose<perm=[0,1,3,2]>(k) r = MatMul(q, t) s = Sub(r, bias) m = Div(s, two) " + OUTPUT,
    "one scalar in several roles": """t = Transpose<perm=[0,1,3,2]>(q) r = MatMul(q, t) s = Mul(r, two) a = Sub(two, square)
        m = Add(s, a) p = Softmax(m) o = MatMul(p, q) y = Add(o, two)""",
    "fill": f"{PRODUCT} m = Where(keep, s, large) {OUTPUT}",
    "fill and bias": f"{PRODUCT} a = Add(s, bias) n = Not(keep) m = Where(n, lowest, a) {OUTPUT}",
    "clamp": f"{PRODUCT} a = Where(keep, zero, lowest) b = Add(s, a) c = Add(b, a) m = Max(c, lowest) {OUTPUT}",
    "maximum subtracted": f"{PRODUCT} a = ReduceMax(s, last) m = Sub(s, a) {OUTPUT}",
    "zero for NaN": f"""{PRODUCT} a = Where(keep, zero, minus_infinity) m = Add(s, a) p = Softmax(m) n = IsNaN(p)
        w = Where(n, zero, p) y = MatMul(w, v)""",
    "zero for masked rows": f"""{PRODUCT} a = Where(keep, zero, minus_infinity) m = Add(s, a) p = Softmax(m)
        e = Equal(m, minus_infinity) n = Not(e) c = Cast<to=2>(n) x = ReduceMax(c, last) b = Cast<to=9>(x) z = Not(b)
        w = Where(z, zero, p) y = MatMul(w, v)""",
    "zero where masked": f"{PRODUCT} m = Where(keep, s, large) p = Softmax(m) w = Where(keep, p, zero) y = MatMul(w, v)",
    "grouped heads": f"""{REPEAT.format("k")} {REPEAT.format("v")} t = Transpose<perm=[0,1,3,2]>(k2) c = Mul(t, scale)
        s = MatMul(q, c) m = Where(keep, s, lowest) p = Softmax(m) y = MatMul(p, v2)""",
    "merged batch": f"""{MERGE.format("q")} {MERGE.format("k")} {MERGE.format("v")} t = Transpose<perm=[0,2,1]>(k3)
        r = MatMul(q3, t) head = Shape<end=2>(q) tail = Shape<start=1>(r) sizes = Concat<axis=0>(head, tail)
        s = Reshape(r, sizes) m = Where(keep_keys, s, lowest) {MERGE.format("m")} p = Softmax(m3) y = MatMul(p, v3)""",
    "keys first": """t = Transpose<perm=[0,1,3,2]>(q) s = MatMul(k, t) b = Transpose<perm=[0,1,3,2]>(bias) m = Add(s, b)
        p = Softmax<axis=2>(m) w = Transpose<perm=[0,1,3,2]>(v) y = MatMul(w, p)""",
    "einsum": """s = Einsum<equation="bhkd,bhqd->hbqk">(k, q) p = Softmax(s) y = Einsum<equation="hbqk,bhkd->bqhd">(p, v)""",
    "rank 5": """a = Unsqueeze(q, i2) b = Unsqueeze(k, i2) c = Unsqueeze(v, i2) n = Neg(a) d = Concat<axis=2>(a, n)
        t = Transpose<perm=[0,1,2,4,3]>(b) s = MatMul(d, t) e = Unsqueeze(keep, i1) m = Where(e, s, lowest)
        p = Softmax(m) y = MatMul(p, c)""",
}


@pytest.mark.parametrize("name", LAYERS)
def test_attention_becomes_one_op(tmp_path, name):
    case = make_layer_case(tmp_path, LAYERS[name])
    op_types = convert_to_opset_23(case)
    assert (op_types.count("Attention"), op_types.count("MatMul"), op_types.count("Softmax")) == (1, 0, 0)
    assert count_openvino_attention(case) == 1
    check_layer(case)


def test_soft_cap(tmp_path):
    case = make_layer_case(tmp_path, f"{PRODUCT} a = Tanh(s) b = Mul(a, two) m = Where(keep, b, lowest) {OUTPUT}")
    assert "Tanh" not in convert_to_opset_23(case)
    check_layer(case)


def test_grouped_heads_are_not_repeated(tmp_path):
    case = make_layer_case(tmp_path, LAYERS["grouped heads"], [SIZES[0]])
    assert "Expand" not in convert_to_opset_23(case)
    shapes = [f"--shape={name}={','.join(map(str, array.shape))}" for name, array in case.samples[0][0].items()]
    check_targets(case, ["tflite"], ["--profile", "gpu", *shapes])


@pytest.mark.parametrize("name", ["no mask", "fill", "zero for NaN"])
def test_empty_operands(tmp_path, name):
    case = make_layer_case(tmp_path, LAYERS[name], [SIZES[0], *EMPTY_SIZES])
    check_targets(case, ["onnx"], ["--opset", 23])
    check_targets(case, ["openvino"])


NEAR_MISSES = {
    "small fill": f"{PRODUCT} m = Where(keep, s, small) {OUTPUT}",
    "fill that a mask can outweigh": f"{PRODUCT} a = Where(keep_keys, zero, large) b = Add(s, a) m = Where(keep, b, large) {OUTPUT}",
    "softmax over queries": f"{PRODUCT} p = Softmax<axis=2>(s) y = MatMul(p, v)",
    "mask before soft cap": f"{PRODUCT} a = Add(s, bias) m = Tanh(a) {OUTPUT}",
    "weights read twice": f"{PRODUCT} p = Softmax(s) a = MatMul(p, v) b = ReduceMax(p, last) y = Add(a, b)",
    "zero by another mask": f"{PRODUCT} m = Where(keep, s, large) p = Softmax(m) w = Where(keep_keys, p, zero) y = MatMul(w, v)",
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss_stays_decomposed(tmp_path, name):
    case = make_layer_case(tmp_path, NEAR_MISSES[name])
    assert "Attention" not in convert_to_opset_23(case)
    check_targets(case, ["onnx"], ["--opset", 23])


HALVES = "a = Slice(q, i0, i4, i3) b = Slice(q, i4, i8, i3)"
TURN = "c = Cos(d) s = Sin(d) n = Neg(b) t = Concat<axis=3>(n, a) u = Mul(q, c) w = Mul(s, t) y = Add(w, u)"
SQUARE = "s = Pow(q, two) m = ReduceMean(s, last) a = Add(m, epsilon)"
OTHER_SHAPES = {**SHAPES, "angles": [1, 1, "Q", 4], "other_angles": [1, 1, "Q", 4], "gain": [8]}


@pytest.mark.parametrize(
    ("body", "op_type", "count"),
    [
        (f"{HALVES} d = Concat<axis=3>(angles, angles) {TURN}", "RotaryEmbedding", 1),
        (f"{HALVES} d = Concat<axis=3>(angles, other_angles) {TURN}", "RotaryEmbedding", 0),
        (
            """a, b = Split<axis=3, num_outputs=2>(q) c = Cos(angles) s = Sin(angles) ac = Mul(a, c) bs = Mul(b, s)
            bc = Mul(c, b) sa = Mul(a, s) u = Sub(ac, bs) w = Add(sa, bc) y = Concat<axis=3>(u, w)""",
            "RotaryEmbedding",
            1,
        ),
        (f"{SQUARE} r = Sqrt(a) f = Reciprocal(r) n = Mul(q, f) y = Mul(gain, n)", "RMSNormalization", 1),
        (f"{SQUARE} r = Sqrt(a) y = Div(q, r)", "RMSNormalization", 1),
        (f"{SQUARE} f = Pow(a, power) y = Mul(f, q)", "RMSNormalization", 1),
        (f"{SQUARE} r = Sqrt(a) y = Mul(q, r)", "RMSNormalization", 0),
    ],
)
def test_rotary_embedding_and_rms_norm(tmp_path, body, op_type, count):
    case = make_layer_case(tmp_path, body, [*SIZES, *EMPTY_SIZES[:2]], OTHER_SHAPES)
    assert convert_to_opset_23(case).count(op_type) == count
    check_targets(case, ["onnx"], ["--opset", 23])


CONTRIB_TARGETS = ("run", "onnx", "tflite", "openvino", "saved_model")


def i32(values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(
    ("attributes", "query_count", "key_counts", "past_capacity"),
    [
        ("", 4, [4, 4], 0),
        (", softcap=1.5, scale=0.7", 1, [6, 3], 5),
        (", local_window_size=3", 4, [7], 3),
        (", do_rotary=1", 1, [3, 5], 8),
        (", do_rotary=1, rotary_interleaved=1", 3, [5], 2),
    ],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_group_query_attention(tmp_path, attributes, query_count, key_counts, past_capacity, is_packed):
    batch = len(key_counts)
    widths = {"q": 128} if is_packed else {"q": 64, "k": 32, "v": 32}
    feeds = {name: make_random_tensor(batch, query_count, width, seed=ord(name)) for name, width in widths.items()}
    feeds |= {
        name: make_random_tensor(batch, 2, past_capacity, 16, seed=len(name)) for name in ("past_key", "past_value")
    }
    feeds |= {"last": i32(key_counts) - 1, "total": i32(max(key_counts))}
    weights = (
        {"cosines": make_random_tensor(9, 8), "sines": make_random_tensor(9, 8, seed=1)}
        if "rotary" in attributes
        else {}
    )
    inputs = ["q", *(['""', '""'] if is_packed else ["k", "v"]), "past_key", "past_value", "last", "total", *weights]
    body = f"y, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2{attributes}>({', '.join(inputs)})"
    check_targets(make_onnx_case(tmp_path, body, feeds, ["y", "keys", "values"], weights=weights), CONTRIB_TARGETS)


@pytest.mark.parametrize(
    ("attributes", "inputs"),
    [
        ("", "q, k, v"),
        (", scale=0.5", "q, k, v, bias, lengths"),
        (", mask_filter_value=-3.0", 'q, k, v, "", mask, addend'),
        (", unidirectional=1", 'q, k, v, "", "", "", past, past'),
        ("", "q, past, past, bias"),
    ],
)
def test_multi_head_attention(tmp_path, attributes, inputs):
    arrays = {name: make_random_tensor(2, 3, 8, seed=ord(name)) for name in "qkv"}
    arrays |= {"bias": make_random_tensor(24), "lengths": i32([3, 2]), "mask": i32([[1, 0, 1], [0, 1, 1]])}
    arrays |= {"addend": make_random_tensor(1, 2, 3, 3), "past": make_random_tensor(2, 2, 5, 4)}
    feeds = {name: arrays[name] for name in inputs.split(", ") if name in arrays}
    outputs = ["y", "keys", "values"] if "unidirectional" in attributes else ["y"]
    body = f"{', '.join(outputs)} = com.microsoft.MultiHeadAttention<num_heads=2{attributes}>({inputs})"
    check_targets(make_onnx_case(tmp_path, body, feeds, outputs), CONTRIB_TARGETS)


@pytest.mark.parametrize(
    ("attributes", "shape", "positions"),
    [
        ("interleaved=0", (2, 3, 16), [2]),
        ("interleaved=1", (2, 2, 3, 8), [[0, 4, 1], [2, 2, 5]]),
        ("num_heads=2, rotary_embedding_dim=8", (2, 3, 24), [[0, 4, 1], [2, 2, 5]]),
    ],
)
def test_contrib_rotary_embedding(tmp_path, attributes, shape, positions):
    feeds = {"x": make_random_tensor(*shape), "positions": i64(positions)}
    weights = {"cosines": make_random_tensor(9, 4), "sines": make_random_tensor(9, 4, seed=1)}
    body = f"y = com.microsoft.RotaryEmbedding<{attributes}>(x, positions, cosines, sines)"
    check_targets(make_onnx_case(tmp_path, body, feeds, weights=weights), CONTRIB_TARGETS)


def test_tied_embedding_is_stored_once(tmp_path):
    table = make_random_tensor(4000, 96)
    body = "x = Gather(table, tokens) t = Transpose(table) y = MatMul(x, t)"
    case = make_onnx_case(tmp_path, body, {"tokens": i64([[3, 3999]])}, weights={"table": table})
    check_targets(case, ["tflite"])
    run_nnx("convert", case.model, tmp_path / "tied.tflite")
    assert (tmp_path / "tied.tflite").stat().st_size < 1.1 * table.nbytes


def list_optimized_op_types(model):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(model.with_name("optimized.onnx"))
    onnxruntime.InferenceSession(model, options)
    return list_op_types(options.optimized_model_filepath)


def test_residual_add_keeps_its_faster_kernel(tmp_path):
    body = "a = Add(x, ramp) s = Add(a, x) y = LayerNormalization(s, ramp, ramp)"
    case = make_layer_case(tmp_path, body, shapes={"x": ["B", "Q", 8]})
    run_nnx("convert", case.model, tmp_path / "result.onnx")
    assert "SkipLayerNormalization" in list_optimized_op_types(case.model)
    assert "SkipLayerNormalization" not in list_optimized_op_types(tmp_path / "result.onnx")
    check_targets(case, ["onnx"])


def test_zeroed_output_with_two_readers_in_openvino(tmp_path):
    body = LAYERS["zero for NaN"].replace(
        "y = MatMul(w, v)", "o = MatMul(w, v) u = Transpose<perm=[0,1,3,2]>(o) y = MatMul(o, u)"
    )
    shapes = {name: [SIZES[0].get(size, size) for size in shape] for name, shape in SHAPES.items()}
    check_targets(make_layer_case(tmp_path, body, SIZES[:1], shapes), ["openvino"])


def test_dynamic_head_counts(tmp_path):
    shapes = {"q": ["B", "H", "Q", 8], "k": ["B", "G", "K", 8], "v": ["B", "G", "K", 8]}
    sizes = [{**SIZES[0], "H": 4, "G": 2}, {**SIZES[1], "H": 3, "G": 3}]
    check_targets(make_layer_case(tmp_path, "y = Attention(q, k, v)", sizes, shapes, opset=23), CONTRIB_TARGETS)


def test_fused_model_converts_again(tmp_path):
    case = make_layer_case(tmp_path, LAYERS["grouped heads"])
    convert_to_opset_23(case)
    check_targets(replace(case, model=tmp_path / "fused.onnx"), ["tflite", "openvino"])

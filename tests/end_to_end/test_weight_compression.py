"""--int4, --dynamic-range, --fp16 and --exclude on layers, tables and tied weights."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.tolerance import compute_relative_error
from .block_models import PACKED_TARGETS, SUFFIXES, get_weight_file_size, run_in_each_configuration
from .support import check_targets, i64, list_op_types, make_onnx_case, make_onnx_model, make_random_tensor, run_nnx
from .tflite_models import list_op_names, load_tflite_model

LANGUAGE_MODEL = """e = Gather(table, i) [up] h = MatMul(e, w1) a = Add(h, b) r = Relu(a) [down] d = MatMul(r, w2)
                    s = Add(d, e) [head] y = MatMul(s, head)"""


def make_language_model_case(directory, row_count=300, dtype=np.float32):
    """The output layer is a transposed copy of the table. Returns the case and the number of distinct weights."""
    table = make_random_tensor(row_count, 64)
    weights = {
        "table": table,
        "w1": make_random_tensor(64, 384) / 8,
        "b": make_random_tensor(384) / 8,
        "w2": make_random_tensor(384, 64) / 20,
        "head": table.T.copy(),
    }
    case = make_onnx_case(
        directory,
        LANGUAGE_MODEL,
        {"i": i64([[0, 7, -1], [299, 5, 5]])},
        weights={name: array.astype(dtype) for name, array in weights.items()},
        shapes={"i": ["batch", "length"], "y": ["batch", "length", row_count]},
    )
    case.tags = {"quantized"}
    return case, table.size + 2 * 64 * 384


def make_layer_case(directory, weights, x=None, is_transposed=False):
    """`weights` is [inputs, outputs]."""
    x = make_random_tensor(64, len(weights)) if x is None else x
    body = "y = Gemm<transB=1>(x, w)" if is_transposed else "y = MatMul(x, w)"
    return make_onnx_case(directory, body, {"x": x}, weights={"w": weights.T.copy() if is_transposed else weights})


def measure_error(case, path, *options):
    """Converts to `path`, and returns the largest relative error among the runtime's configurations."""
    run_nnx("convert", case.model, path, *options)
    feeds, expected = case.samples[0]
    results = run_in_each_configuration(path, feeds)
    assert all(result.shape == expected["y"].shape and result.dtype == expected["y"].dtype for result in results)
    return max(compute_relative_error(result.astype(float), expected["y"].astype(float)) for result in results)


def list_block_attributes(path, name):
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == "MatMulNBits"]
    return [attribute.i for node in nodes for attribute in node.attribute if attribute.name == name]


@pytest.mark.parametrize("target", PACKED_TARGETS)
@pytest.mark.parametrize(("option", "max_bits"), [("--fp16", 17), ("--dynamic-range", 10.5)])
def test_tied_weights_are_stored_once(tmp_path, target, option, max_bits):
    case, weight_count = make_language_model_case(tmp_path, row_count=1000)
    check_targets(case, [target], [option, "--verify"])
    assert get_weight_file_size(tmp_path / f"out{SUFFIXES[target]}") < weight_count * max_bits / 8


@pytest.mark.parametrize("option", ["--fp16", "--dynamic-range", "--int4"])
def test_table_is_gathered_before_it_is_widened(tmp_path, option):
    table = make_random_tensor(500, 64)
    case = make_onnx_case(tmp_path, "y = Gather(table, i)", {"i": i64([3, -2])}, weights={"table": table})
    for name in ("first.onnx", "first.tflite"):
        assert measure_error(case, tmp_path / name, option) < (0.1 if option == "--int4" else 0.01)
    for source, target in (("first.tflite", "second.tflite"), ("first.onnx", "third.tflite")):
        run_nnx("convert", tmp_path / source, tmp_path / target)
        run_nnx("verify", tmp_path / source, tmp_path / target)
    for name in ("first.tflite", "second.tflite", "third.tflite"):
        tensors = load_tflite_model(tmp_path / name).subgraphs[0].tensors
        assert sum(np.prod(tensor.shape) == table.size for tensor in tensors) == 1
    inferred = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "first.onnx")).graph.value_info
    assert all(size.dim_value < 500 for info in inferred for size in info.type.tensor_type.shape.dim)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("extra_options", [[], ["--opset", "11"]])
def test_dynamic_range_uses_integer_ops(tmp_path, is_transposed, extra_options):
    case = make_layer_case(tmp_path, make_random_tensor(300, 500), is_transposed=is_transposed)
    assert measure_error(case, tmp_path / "out.onnx", "--dynamic-range", *extra_options) < 0.02
    assert list_op_types(tmp_path / "out.onnx")[:2] == ["DynamicQuantizeLinear", "MatMulInteger"]


@pytest.mark.parametrize("target", PACKED_TARGETS)
@pytest.mark.parametrize(("option", "max_error"), [("--dynamic-range", 0.03), ("--int4", 0.15)])
def test_float16_model(tmp_path, target, option, max_error):
    case, weight_count = make_language_model_case(tmp_path, dtype=np.float16)
    path = tmp_path / f"out{SUFFIXES[target]}"
    assert measure_error(case, path, option) < max_error
    assert get_weight_file_size(path) < weight_count * 1.35
    if target == "tflite":
        assert list_op_names(path).count("FULLY_CONNECTED") == 3


@pytest.mark.parametrize(("option", "max_error"), [("--dynamic-range", 0.02), ("--int4", 0.1)])
def test_bfloat16_model(tmp_path, option, max_error):
    x, weights = make_random_tensor(8, 64), make_random_tensor(64, 96)
    body = "a = Cast<to=16>(x) p = MatMul(a, w) y = Cast<to=1>(p)"
    case = make_onnx_case(
        tmp_path, body, {"x": x}, {"y": x @ weights}, weights={"w": weights.astype(ml_dtypes.bfloat16)}
    )
    assert measure_error(case, tmp_path / "out.onnx", option) < max_error
    assert (tmp_path / "out.onnx").stat().st_size < 1.3 * weights.size


@pytest.mark.parametrize("target", PACKED_TARGETS)
@pytest.mark.parametrize(("row_count", "max_bits"), [(300, 7.2), (3000, 5.7)])
def test_int4_language_model(tmp_path, target, row_count, max_bits):
    case, weight_count = make_language_model_case(tmp_path, row_count)
    path = tmp_path / f"out{SUFFIXES[target]}"
    assert measure_error(case, path, "--int4", "--verify") < 0.16
    assert get_weight_file_size(path) < weight_count * max_bits / 8


@pytest.mark.parametrize("target", PACKED_TARGETS)
def test_weights_stay_packed_when_attention_is_lowered(tmp_path, target):
    body = "q = MatMul(x, w) y = Attention<q_num_heads=2, kv_num_heads=2>(q, x, x)"
    weights = {"w": make_random_tensor(256, 256) / 32}
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(1, 5, 256)}, weights=weights, opset=23)
    path = tmp_path / f"out{SUFFIXES[target]}"
    assert measure_error(case, path, "--int4") < 0.1
    assert get_weight_file_size(path) < 256 * 256 * 6 / 8


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("block_size", [16, 32, 128])
def test_scale_search_beats_min_max_rounding(tmp_path, is_transposed, block_size):
    weights = make_random_tensor(384, 1101)
    case = make_layer_case(tmp_path, weights, is_transposed=is_transposed)
    blocks = weights.reshape(-1, block_size, 1101)
    scales = np.ptp(blocks, axis=1, keepdims=True) / 15
    zero_points = np.round(-blocks.min(1, keepdims=True) / scales)
    rounded = ((np.round(blocks / scales) + zero_points).clip(0, 15) - zero_points) * scales
    error = measure_error(case, tmp_path / "out.onnx", "--int4", "--block-size", block_size)
    assert error < 0.98 * compute_relative_error(rounded, blocks)
    assert list_block_attributes(tmp_path / "out.onnx", "block_size") == [block_size]


@pytest.mark.parametrize("target", PACKED_TARGETS)
@pytest.mark.parametrize("factor", [0, 1e-12, 1e12])
def test_int4_weights_of_any_magnitude(tmp_path, target, factor):
    case = make_layer_case(tmp_path, make_random_tensor(64, 33) * np.float32(factor))
    assert measure_error(case, tmp_path / f"out{SUFFIXES[target]}", "--int4") < 0.11


@pytest.mark.parametrize("option", ["--int4", "--dynamic-range"])
def test_non_finite_weights_stay_float(tmp_path, option):
    weights = make_random_tensor(64, 32)
    weights[5, 5] = -np.inf
    case = make_layer_case(tmp_path, weights)
    assert "a NaN or an infinity" in run_nnx("convert", case.model, tmp_path / "out.onnx", option)
    assert list_op_types(tmp_path / "out.onnx") == ["MatMul"]


def test_output_layer_and_small_layers_keep_8_bits(tmp_path):
    shapes = {"a": (256, 256), "b": (256, 32), "c": (32, 512), "d": (512, 128), "e": (128, 200)}
    body = "p = MatMul(x, a) q = MatMul(p, b) r = MatMul(q, c) s = MatMul(r, d) y = MatMul(s, e)"
    weights = {name: make_random_tensor(*shape) for name, shape in shapes.items()}
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(4, 256)}, weights=weights)
    assert measure_error(case, tmp_path / "out.onnx", "--int4") < 0.2
    assert list_block_attributes(tmp_path / "out.onnx", "bits") == [4, 8, 4, 4, 8]


@pytest.mark.parametrize("target", PACKED_TARGETS)
def test_rows_that_do_not_divide_into_blocks_become_int8(tmp_path, target):
    case = make_layer_case(tmp_path, make_random_tensor(75, 40))
    path = tmp_path / f"out{SUFFIXES[target]}"
    assert "no weights have 4 bits" in run_nnx("convert", case.model, path, "--int4")
    assert measure_error(case, path, "--int4") < 0.02


def make_correlated_inputs(count, seed):
    mixing = make_random_tensor(96, 96) * np.geomspace(1, 0.01, 96, dtype=np.float32)[:, None]
    return make_random_tensor(count, 96, seed=seed) @ mixing


@pytest.mark.parametrize("target", PACKED_TARGETS)
def test_error_compensation_halves_the_error_on_other_samples(tmp_path, target):
    weights = {
        "a": make_random_tensor(96, 160) / 10,
        "b": make_random_tensor(160, 130),
        "c": make_random_tensor(96, 130),
    }
    body = "p = MatMul(x, a) q = MatMul(p, b) r = MatMul(x, c) y = Add(q, r)"
    case = make_onnx_case(tmp_path, body, {"x": make_correlated_inputs(50, seed=1)}, weights=weights)
    np.savez(tmp_path / "data.npz", x=make_correlated_inputs(600, seed=2))
    path = tmp_path / f"out{SUFFIXES[target]}"
    calibrated_error = measure_error(case, path, "--int4", "--calibrate", tmp_path / "data.npz")
    assert calibrated_error < 0.5 * measure_error(case, path, "--int4")


@pytest.mark.parametrize("samples", [np.zeros((64, 64), np.float32), make_random_tensor(1, 64).repeat(64, 0)])
def test_degenerate_samples_do_no_harm(tmp_path, samples):
    case = make_layer_case(tmp_path, make_random_tensor(64, 64))
    np.savez(tmp_path / "data.npz", x=samples)
    assert measure_error(case, tmp_path / "out.onnx", "--int4", "--calibrate", tmp_path / "data.npz") < 0.11


def test_non_finite_samples_are_rejected(tmp_path):
    case = make_layer_case(tmp_path, make_random_tensor(64, 64))
    np.savez(tmp_path / "data.npz", x=np.full((64, 64), np.nan, np.float32))
    options = ["--int4", "--calibrate", tmp_path / "data.npz"]
    assert "a NaN" in run_nnx("convert", case.model, tmp_path / "out.onnx", *options, status=1)


def test_result_does_not_depend_on_thread_count(tmp_path):
    case, _ = make_language_model_case(tmp_path, row_count=3000)
    np.savez(tmp_path / "data.npz", i=np.arange(400).reshape(20, 20))
    for count in (1, 3):
        options = ["--int4", "--calibrate", tmp_path / "data.npz", "--threads", count]
        assert "1 with error compensation" in run_nnx("convert", case.model, tmp_path / f"{count}.onnx", *options)
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "3.onnx").read_bytes()


@pytest.mark.parametrize("option", ["--fp16", "--dynamic-range", "--int4"])
@pytest.mark.parametrize(
    ("patterns", "expected_names"), [(["up"], ["w1"]), (["w2", "Gather"], ["table", "w2"]), (["*o*n"], ["w2"])]
)
def test_excluded_nodes_keep_their_weights(tmp_path, option, patterns, expected_names):
    case, _ = make_language_model_case(tmp_path)
    assert measure_error(case, tmp_path / "out.onnx", option, *(f"--exclude={pattern}" for pattern in patterns)) < 0.15
    initializers = onnx.load(tmp_path / "out.onnx").graph.initializer
    large_floats = [item for item in initializers if item.data_type == item.FLOAT and np.prod(item.dims) > 10000]
    assert sorted(item.name for item in large_floats) == expected_names


def test_exclusion_from_dequantize(tmp_path):
    weights = {"a": np.ones((8, 8), np.int8), "b": np.eye(8, dtype=np.int8), "s": np.array(0.5, np.float32)}
    body = "c = DequantizeLinear(a, s) d = DequantizeLinear(b, s) p = MatMul(x, c) [last] y = MatMul(p, d)"
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(2, 8)}, weights=weights)
    run_nnx("convert", case.model, tmp_path / "out.onnx", "--dequantize", "--exclude", "last")
    assert sorted(list_op_types(tmp_path / "out.onnx")) == ["DequantizeLinear", "MatMul", "MatMul"]
    feeds, expected = case.samples[0]
    assert compute_relative_error(run_onnx_runtime(tmp_path / "out.onnx", feeds)["y"], expected["y"]) < 1e-6


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("--fp16", "nothing is stored as float16"),
        ("--dynamic-range", "nothing is quantized"),
        ("--int4", "no weights have 4 bits"),
        ("--dequantize", "nothing is dequantized"),
    ],
)
def test_option_without_effect_is_reported(tmp_path, option, expected_message):
    x = make_random_tensor(2)
    onnx.save(make_onnx_model("y = Relu(x)", {"x": x}, {"y": x}), tmp_path / "source.onnx")
    assert expected_message in run_nnx("convert", tmp_path / "source.onnx", tmp_path / "out.onnx", option)
    arguments = ["convert", tmp_path / "source.onnx", tmp_path / "out.onnx", option, "--exclude", "Conv"]
    assert "matches no node" in run_nnx(*arguments, status=1)


@pytest.mark.parametrize(
    "options",
    [["--int4", "--block-size", "48"], ["--block-size", "32"], ["--int4", "--fp16"], ["--exclude", "MatMul"]],
)
def test_invalid_options_are_rejected(tmp_path, options):
    case = make_layer_case(tmp_path, make_random_tensor(4, 4))
    run_nnx("convert", case.model, tmp_path / "out.onnx", *options, status=2)

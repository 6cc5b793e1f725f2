"""Models with 4-bit and block weights cross formats packed."""

import numpy as np
import onnx
import pytest

from ..conformance.isolation import run_isolated
from ..conformance.openvino_runtime import compile_openvino_model, openvino
from .block_models import (
    PACKED_TARGETS,
    SUFFIXES,
    as_4_bit,
    get_weight_file_size,
    make_blockwise_tflite_graph,
    make_levels,
    make_n_bits_weights,
    make_scales,
    pack_rows,
)
from .openvino_models import ModelInput, make_openvino_case, ops
from .support import check_targets, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .tflite_models import i32, list_op_names, make_tflite_case, save_tflite

ROUND_TRIPS = ["tflite+onnx", "openvino+onnx"]


def check_packed(case, weight_count):
    """Converts to each format and back to ONNX. Every file must be right, and have at most 6.5 bits per weight."""
    directory = case.model.parent
    max_size = weight_count * 6.5 / 8 + 3000
    check_targets(case, ["run"])
    for target in PACKED_TARGETS:
        check_targets(case, [target])
        assert get_weight_file_size(directory / f"out{SUFFIXES[target]}") < max_size, target
    for target in ROUND_TRIPS:
        check_targets(case, [target])
        assert get_weight_file_size(directory / "back.onnx") < max_size + weight_count / 8, target


def make_matmul_case(directory, x, row_count=200, level=0, bits=4, block_size=32, has_zero_points=True, suffix=""):
    column_count = x.shape[-1]
    weights = make_n_bits_weights(row_count, column_count, block_size, bits, has_zero_points)
    weights["b"] = make_random_tensor(row_count)
    weights = {name: array.astype(x.dtype) if array.dtype.kind == "f" else array for name, array in weights.items()}
    attributes = f"K={column_count}, N={row_count}, bits={bits}, block_size={block_size}, accuracy_level={level}"
    result = "p" if suffix else "y"
    body = f"""{result} = com.microsoft.MatMulNBits<{attributes}>(x, w, s, {"z" if has_zero_points else '""'}, "", b)"""
    case = make_onnx_case(directory, f"{body} {suffix}", {"x": x}, weights=weights)
    case.tags = {"quantized"} if level == 4 else set()
    return case


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_n_bits(tmp_path, level, has_zero_points):
    case = make_matmul_case(
        tmp_path, make_random_tensor(2, 3, 224), level=level, has_zero_points=has_zero_points, suffix="y = Relu(p)"
    )
    check_packed(case, 200 * 224)
    assert ("CAST" in list_op_names(tmp_path / "out.tflite")) == (level == 0)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("column_count", "row_count", "bits", "block_size"),
    [(75, 101, 4, 32), (256, 3, 4, 128), (64, 99, 4, 16), (128, 100, 8, 64), (24, 100, 4, 32)],
)
def test_matmul_n_bits_shapes(tmp_path, level, column_count, row_count, bits, block_size):
    case = make_matmul_case(tmp_path, make_random_tensor(3, column_count), row_count, level, bits, block_size)
    check_targets(case, ["run", "tflite", "openvino", *ROUND_TRIPS])
    check_targets(case, ["onnx"], ["--dequantize"])
    assert list_op_types(tmp_path / "out.onnx") == ["Gemm"]


def test_float16_matmul_n_bits(tmp_path):
    check_packed(make_matmul_case(tmp_path, make_random_tensor(3, 256).astype(np.float16)), 200 * 256)


def test_dynamic_range_selects_int8_kernels_for_packed_weights(tmp_path):
    case = make_matmul_case(tmp_path, make_random_tensor(3, 256))
    assert "--dynamic-range" in run_nnx("convert", case.model, tmp_path / "exact.tflite")
    case.tags = {"quantized"}
    check_targets(case, ["tflite", "onnx"], ["--dynamic-range"])
    assert "CAST" not in list_op_names(tmp_path / "out.tflite")
    attributes = onnx.load(tmp_path / "out.onnx").graph.node[0].attribute
    assert [attribute.i for attribute in attributes if attribute.name == "accuracy_level"] == [4]


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_blocked_dequantize_linear(tmp_path, is_signed, has_zero_points):
    weights = {"w": as_4_bit(make_levels(224, 201), is_signed), "s": make_scales(7, 201)}
    weights |= {"z": as_4_bit(make_levels(7, 201), is_signed)} if has_zero_points else {}
    body = f"d = DequantizeLinear<axis=0, block_size=32>({', '.join(weights)}) y = MatMul(x, d)"
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(3, 224)}, weights=weights, opset=21)
    check_targets(case, ["tflite", "openvino"])
    case.tags = {"quantized"}  # ONNX Runtime's optimizer gives this pattern an int8 kernel
    check_packed(case, 201 * 224)
    assert list_op_types(tmp_path / "out.onnx") == ["DequantizeLinear", "MatMul"]


@pytest.mark.parametrize(
    ("table", "zero_points", "bits"),
    [
        (as_4_bit(make_levels(300, 96), is_signed=True), None, 4),
        (as_4_bit(make_levels(300, 96), is_signed=False), as_4_bit(make_levels(300, 3), is_signed=False), 4),
        (pack_rows(make_levels(300, 96)), None, 4),
        (pack_rows(make_levels(300, 96)), pack_rows(make_levels(300, 3)), 4),
        (make_levels(300, 96, bits=8), make_levels(300, 3, bits=8), 8),
    ],
)
def test_gather_block_quantized(tmp_path, table, zero_points, bits):
    weights = {"w": table, "s": make_scales(300, 3)} | ({} if zero_points is None else {"z": zero_points})
    body = f"y = com.microsoft.GatherBlockQuantized<block_size=32, bits={bits}>(w, i, {', '.join(list(weights)[1:])})"
    feeds = {"i": i64([[0, 299, -1], [7, 7, -300]])}
    case = make_onnx_case(tmp_path, body, feeds, weights=weights, opset=21, shapes={"i": ["n", 3], "y": ["n", 3, 96]})
    check_targets(case, ["run", *PACKED_TARGETS, *ROUND_TRIPS])
    for suffix in SUFFIXES.values():
        assert get_weight_file_size(tmp_path / f"out{suffix}") < 300 * 96 * (bits + 1.5) / 8 + 4000
    assert ("EMBEDDING_LOOKUP" if bits == 4 else "GATHER") in list_op_names(tmp_path / "out.tflite")


@pytest.mark.parametrize("level", [0, 4])
def test_tied_packed_weights_are_stored_once(tmp_path, level):
    """The weights exceed 1 MiB, below which the Reshape is folded."""
    weights = make_n_bits_weights(8200, 256, has_zero_points=False) | {"shape": i64([8200, 128])}
    body = f"""t = Reshape(w, shape) e = com.microsoft.GatherBlockQuantized<block_size=32, bits=4>(t, i, s)
               y = com.microsoft.MatMulNBits<K=256, N=8200, block_size=32, accuracy_level={level}>(e, w, s)"""
    case = make_onnx_case(tmp_path, body, {"i": i64([[5, 999]])}, weights=weights)
    case.tags = {"quantized"} if level == 4 else set()
    check_targets(case, PACKED_TARGETS)
    for suffix in SUFFIXES.values():
        assert get_weight_file_size(tmp_path / f"out{suffix}") < 8200 * 256 * 6.5 / 8


@pytest.mark.parametrize(
    ("op_name", "x"), [("FULLY_CONNECTED", make_random_tensor(3, 256)), ("EMBEDDING_LOOKUP", i32([0, 199, 7]))]
)
def test_blockwise_tflite(tmp_path, op_name, x):
    case = make_tflite_case(tmp_path, make_blockwise_tflite_graph(op_name, x, 200, 256)[0])
    case.tags = {"quantized"} if op_name == "FULLY_CONNECTED" else set()
    check_packed(case, 200 * 256)
    assert list_op_names(tmp_path / "out.tflite") == [op_name]


@pytest.mark.parametrize(
    ("field", "content", "expected_message"),
    [
        ("blockSize", 0, "rows divide into blocks"),
        ("blockSize", 16, "not a constant of f16[8,4]"),
        ("scales", 0, "not a constant of f16[8,2]"),
        ("scales", 99, "out of range"),
        ("zeroPoints", 3, "nonzero block zero points"),
        ("blockShape", [1, 32], "only blocks along rows"),
    ],
)
def test_invalid_blockwise_tflite_is_rejected(tmp_path, field, content, expected_message):
    graph, details = make_blockwise_tflite_graph("FULLY_CONNECTED", make_random_tensor(1, 64), 8, 64)
    setattr(details, field, content)
    path = save_tflite(graph.model, tmp_path / "source.tflite")
    assert expected_message in run_nnx("convert", path, tmp_path / "out.onnx", status=1)


def make_4_bit_constant(levels, type_name):
    tensor = openvino.Tensor(getattr(openvino.Type, type_name), list(levels.shape))
    tensor.data[:] = pack_rows(levels.ravel()).view(tensor.data.dtype)
    return ops.convert(openvino.op.Constant(tensor), np.float16)


@pytest.mark.parametrize(
    ("type_name", "shape", "zero_point_shape"),
    [("i4", (200, 8, 32), None), ("u4", (200, 8, 32), (200, 8, 1)), ("u4", (200, 256), (1,))],
)
def test_openvino_compressed_weights(tmp_path, type_name, shape, zero_point_shape):
    def build_model(x):
        levels = make_4_bit_constant(make_levels(*shape), type_name)
        if zero_point_shape:
            levels = ops.subtract(levels, make_4_bit_constant(make_levels(*zero_point_shape), type_name))
        weights = ops.multiply(levels, make_scales(*shape[:-1], 1).astype(np.float16))
        return ops.matmul(x, ops.convert(ops.reshape(weights, [200, 256], False), np.float32), False, True)

    check_packed(
        make_openvino_case(tmp_path, build_model, ModelInput(make_random_tensor(3, 256)), tags=["fp16"]), 200 * 256
    )
    assert list_op_types(tmp_path / "out.onnx") == ["MatMulNBits"]


def test_openvino_runs_packed_weights_in_one_kernel(tmp_path):
    run_nnx("convert", make_matmul_case(tmp_path, make_random_tensor(3, 256)).model, tmp_path / "out.xml")

    def list_weight_types():
        nodes = compile_openvino_model(tmp_path / "out.xml").get_runtime_model().get_ops()
        layers = [node for node in nodes if node.get_rt_info()["layerType"].astype(str) == "FullyConnected"]
        return [layer.get_input_element_type(1).get_type_name() for layer in layers]

    assert run_isolated(list_weight_types) == ["u4"]

"""Builds models with block-quantized weights, and measures their conversions."""

import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.openvino_runtime import run_openvino
from .tflite_models import ModelInput, make_tflite_graph

SUFFIXES = {"onnx": ".onnx", "tflite": ".tflite", "openvino": ".xml"}
PACKED_TARGETS = list(SUFFIXES)


def make_levels(*shape, bits=4, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 2**bits, shape).astype(np.uint8)


def make_scales(*shape):
    return np.random.default_rng(shape).uniform(0.01, 0.03, shape).astype(np.float32)


def pack_rows(levels, bits=4):
    """Packs the last axis into bytes, low bits first, after padding it to a whole byte."""
    count = 8 // bits
    padded = np.pad(levels, [(0, 0)] * (levels.ndim - 1) + [(0, -levels.shape[-1] % count)])
    return sum((padded[..., index::count] & (2**bits - 1)) << (bits * index) for index in range(count)).astype(np.uint8)


def as_4_bit(levels, is_signed):
    return (levels.astype(np.int8) - 8).astype(ml_dtypes.int4) if is_signed else levels.astype(ml_dtypes.uint4)


def make_n_bits_weights(row_count, column_count, block_size=32, bits=4, has_zero_points=True):
    """The initializers `w`, `s` and `z` of a MatMulNBits."""
    block_count = -(-column_count // block_size)
    weights = {
        "w": pack_rows(make_levels(row_count, block_count, block_size, bits=bits), bits),
        "s": make_scales(row_count, block_count),
    }
    if has_zero_points:
        weights["z"] = pack_rows(make_levels(row_count, block_count, bits=bits), bits)
    return weights


def make_blockwise_tflite_graph(op_name, x, row_count, column_count, block_size=32):
    """Returns a graph whose one op reads `x` and blockwise int4 weights, and the BlockwiseQuantization table."""
    graph = make_tflite_graph()
    input_index = graph.add_operand(ModelInput(x))
    weights_index = graph.add_operand(pack_rows(make_levels(row_count, column_count)))
    scales_index = graph.add_operand(make_scales(row_count, column_count // block_size).astype(np.float16))
    table = graph.table.tensors[weights_index]
    table.type, table.shape = schema.TensorType.INT4, [row_count, column_count]
    table.quantization = schema.QuantizationParametersT()
    table.quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    table.quantization.details = schema.BlockwiseQuantizationT(scales_index, -1, block_size)
    if op_name == "FULLY_CONNECTED":
        graph.add_op(op_name, [input_index, weights_index, np.ones(row_count, np.float32)], "FullyConnected")
    else:
        graph.add_op(op_name, [input_index, weights_index])
    return graph, table.quantization.details


def get_weight_file_size(path):
    return (path.with_suffix(".bin") if path.suffix == ".xml" else path).stat().st_size


def run_in_each_configuration(path, feeds):
    """The output `y` in each configuration of the file's runtime."""
    if path.suffix == ".onnx":
        return [run_onnx_runtime(path, feeds, optimize)["y"] for optimize in (True, False)]
    if path.suffix == ".tflite":
        return [run_tflite(path, feeds, xnnpack)["y"] for xnnpack in (True, False)]
    return [run_openvino(path, feeds)["y"]]

"""Ops between dequantize and quantize nodes, with ordinary and extreme scales."""

import numpy as np

from ..graph import CALL_COUNT, require
from ..oracle import get_max_magnitude
from . import elementwise, layers, movement


def draw_zero_point(graph, dtype):
    info = np.iinfo(dtype)
    return graph.add_constant(
        graph.choose([info.min, (info.min + info.max + 1) // 2, graph.draw_integer(info.min, info.max)]), dtype
    )


def draw_dequantized(graph, x, shape=None, dtype=None):
    """`x` as floats if it is quantized, and otherwise a new quantized input of its shape."""
    if shape is None and x.node and x.node.op_type == "QuantizeLinear":
        operands = [x, *x.operands[1:]]
    else:
        dtype = dtype or graph.choose([np.int8, np.uint8])
        integers = graph.add_input(graph.draw_arrays(x.shape if shape is None else shape, dtype, "wide"))
        scale = graph.add_constant(graph.choose([0.02, 0.02, 0.05, 0.1, 1e-4, 3]), np.float32)
        operands = [integers, scale, draw_zero_point(graph, dtype)]
    return graph.add("DequantizeLinear", operands, is_internal=True, tags={"quantized"})


def draw_weights(graph, shape, axis):
    """Symmetric int8 weights, with a scale for the tensor or for each index of `axis`."""
    integers = graph.add_constant(graph.random.integers(-127, 128, shape), np.int8)
    scales = graph.random.uniform(0.002, 0.01, graph.choose([(), shape[axis]]))
    operands = [integers, graph.add_constant(scales, np.float32), graph.add_constant(np.zeros_like(scales), np.int8)]
    return graph.add("DequantizeLinear", operands, axis=axis, is_internal=True)


def quantize_result(graph, x, y):
    """Quantizes `y`, a float result of the dequantized `x`, and lets the result be one step off."""
    for tensor in graph.tensors[graph.tensors.index(x) :]:
        tensor.is_internal = True
    dtype = x.operands[0].dtype
    magnitude = max(get_max_magnitude(array) for array in y.values)
    require(magnitude > 0)
    scale = graph.add_constant(magnitude / 127 * graph.choose([1, 1, 1, 1, 0.3, 4, 300, 1e-3, 1e-7]), np.float32)
    parameters = x.operands[1:] if graph.flip_coin(0.25) else [scale, draw_zero_point(graph, dtype)]
    result = graph.add("QuantizeLinear", [y, *parameters])
    info = np.iinfo(dtype)
    for index in range(CALL_COUNT, len(result.variants)):
        array = result.variants[index]
        error = graph.random.integers(-1, 2, array.shape)
        result.variants[index] = np.asarray(np.clip(array + error, info.min, info.max), dtype)
    return result


def add_quantization(graph, x):
    """Of floats, some of which may be far outside the range."""
    require(x.dtype == np.float32 and "quantized" not in x.tags)
    scale = graph.add_constant(graph.choose([0.05, 0.5, 1e-5, 1e-10]), np.float32)
    zero_point = draw_zero_point(graph, graph.choose([np.int8, np.uint8]))
    return graph.add("QuantizeLinear", [x, scale, zero_point], tags={"quantized"})


def add_quantized_binary(graph, x):
    first = draw_dequantized(graph, x)
    op_type = graph.choose(["Add", "Add", "Sub", "Mul", "Max", "Concat"])
    shape = first.shape if op_type == "Concat" else elementwise.draw_broadcast_shape(graph, first)
    second = first if graph.flip_coin(0.15) else draw_dequantized(graph, x, shape, first.operands[0].dtype)
    attributes = {"axis": graph.draw_axis(first)} if op_type == "Concat" else {}
    return quantize_result(graph, first, graph.add(op_type, [first, second], is_internal=True, **attributes))


def add_quantized_unary(graph, x):
    floats = draw_dequantized(graph, x)
    if graph.flip_coin():
        y = graph.add(
            graph.choose(["Relu", "Sigmoid", "Tanh", "LeakyRelu", "Identity", "Softmax", "HardSwish"]), [floats]
        )
    else:
        y = graph.choose([layers.add_pool, movement.add_transpose, movement.add_pad, elementwise.add_clip])(
            graph, floats
        )
    return quantize_result(graph, floats, y)


def add_quantized_layer(graph, x):
    floats = draw_dequantized(graph, x)
    if x.rank >= 3 and graph.flip_coin(0.7):
        layers.require_image(floats, max_rank=4)
        window = layers.draw_window(graph, floats)
        group_count = graph.choose([1, floats.shape[1]])
        shape = [2 * group_count, floats.shape[1] // group_count, *window["kernel_shape"]]
        y = graph.add("Conv", [floats, draw_weights(graph, shape, 0)], group=group_count, **window)
    else:
        require(x.rank > 1 and isinstance(x.shape[-1], int) and x.shape[-1] > 0)
        y = graph.add("MatMul", [floats, draw_weights(graph, [x.shape[-1], 3], 1)])
    return quantize_result(graph, floats, graph.add("Relu", [y]) if graph.flip_coin(0.3) else y)

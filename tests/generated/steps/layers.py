"""Matrix products, windows, normalizations and recurrent layers."""

import numpy as np

from ..graph import require


def require_image(x, max_rank=5):
    """Only the batch may be empty, since a window needs elements."""
    require(3 <= x.rank <= max_rank and isinstance(x.shape[1], int))
    require(all(x.get_min_size(axis) > 0 for axis in range(1, x.rank)))


def draw_window(graph, x, may_dilate=True):
    lengths = [x.get_min_size(axis) for axis in range(2, x.rank)]
    sizes = [graph.draw_integer(1, min(3, length)) for length in lengths]
    window = {"kernel_shape": sizes, "strides": [graph.choose([1, 1, 2, 2, 3]) for _ in sizes]}
    if graph.flip_coin(0.2):
        # ONNX Runtime departs from the specification where the stride exceeds the kernel.
        window["strides"] = [min(stride, size) for stride, size in zip(window["strides"], sizes, strict=True)]
        return window | {"auto_pad": graph.choose(["SAME_UPPER", "SAME_LOWER"])}
    if may_dilate and graph.flip_coin(0.3):
        window["dilations"] = [2 if 2 * size - 1 <= length else 1 for size, length in zip(sizes, lengths, strict=True)]
    return window | {"pads": [graph.draw_integer(0, size - 1) for size in sizes * 2]}


def draw_bias(graph, size, dtype):
    return [graph.add_weights([size], dtype)] if graph.flip_coin(0.7) else []


def add_matmul(graph, x):
    require(x.rank > 0)
    if x.rank > 1 and graph.flip_coin(0.25):
        swapped = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        other = x if x.shape[-1] == x.shape[-2] else graph.add("Transpose", [x], perm=swapped)
        return graph.add("MatMul", [x, other][:: graph.choose([1, -1])])
    batch = [graph.choose([1, size]) for size in x.shape[:-2]] if graph.flip_coin(0.4) else []
    if graph.flip_coin(0.2):
        return graph.add("MatMul", [graph.add_weights([*batch, 3, x.shape[-min(x.rank, 2)]], x.dtype), x])
    columns = [] if not batch and graph.flip_coin(0.15) else [graph.draw_integer(1, 4)]
    return graph.add("MatMul", [x, graph.add_weights([*batch, x.shape[-1], *columns], x.dtype)])


def add_gemm(graph, x):
    require(x.rank == 2 and x.dtype.kind == "f" and all(array.size for array in x.values))
    flags = {key: graph.draw_integer(0, 1) for key in ("transA", "transB")}
    weights = graph.add_weights([x.shape[1 - flags["transA"]], 3][:: -1 if flags["transB"] else 1], x.dtype)
    bias = graph.add_weights(graph.choose([[], [3], [1, 3], [x.shape[flags["transA"]], 1]]), x.dtype)
    factors = {key: graph.choose([1.0, 1.0, 0.5, -2.0]) for key in ("alpha", "beta")}
    return graph.add("Gemm", [x, weights, bias], **flags, **factors)


def add_einsum(graph, x):
    require(1 <= x.rank <= 4 and x.dtype.kind == "f")
    letters = "abcd"[: x.rank]
    axis = graph.draw_integer(0, x.rank - 1)
    result = "".join(graph.random.permutation([*letters.replace(letters[axis], ""), "z"]))
    weights = graph.add_weights([3, x.shape[axis]], x.dtype)
    return graph.add("Einsum", [x, weights], equation=f"{letters},z{letters[axis]}->{result}")


def add_convolution(graph, x):
    require_image(x)
    window = draw_window(graph, x)
    group_count = graph.choose([count for count in range(1, x.shape[1] + 1) if x.shape[1] % count == 0])
    channel_count = group_count * graph.choose([1, 2])
    weights = graph.add_weights([channel_count, x.shape[1] // group_count, *window["kernel_shape"]], x.dtype)
    return graph.add("Conv", [x, weights, *draw_bias(graph, channel_count, x.dtype)], group=group_count, **window)


def add_transposed_convolution(graph, x):
    require_image(x)
    sizes = [graph.draw_integer(1, 3) for _ in x.shape[2:]]
    strides = [graph.draw_integer(1, 2) for _ in sizes]
    group_count = graph.choose([1, 1, x.shape[1]])
    return graph.add(
        "ConvTranspose",
        [x, graph.add_weights([x.shape[1], 2, *sizes], x.dtype), *draw_bias(graph, 2 * group_count, x.dtype)],
        group=group_count,
        strides=strides,
        pads=[graph.draw_integer(0, (size - 1) // 2) for size in sizes * 2],
        output_padding=[graph.draw_integer(0, stride - 1) for stride in strides],
    )


def add_pool(graph, x):
    require_image(x)
    op_type = graph.choose(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"])
    if op_type.startswith("Global"):
        return graph.add(op_type, [x])
    attributes = draw_window(graph, x, may_dilate=op_type == "MaxPool")
    if "pads" in attributes and graph.flip_coin(0.25):
        attributes["ceil_mode"] = 1
    if op_type == "AveragePool":
        attributes["count_include_pad"] = graph.draw_integer(0, 1)
    return graph.add(op_type, [x], **attributes)


def add_resize(graph, x):
    require(x.dtype.kind == "f")
    require_image(x)
    attributes = {
        "mode": graph.choose(["nearest", "linear", "linear", "cubic"]),
        "coordinate_transformation_mode": graph.choose(["half_pixel", "asymmetric", "align_corners"]),
    }
    if attributes["mode"] == "nearest":
        attributes["nearest_mode"] = graph.choose(["floor", "round_prefer_floor", "round_prefer_ceil"])
    if graph.flip_coin():
        scales = graph.add_constant([1, 1, *(graph.choose([1, 2, 2, 3]) for _ in x.shape[2:])], np.float32)
        return graph.add("Resize", [x, None, scales], **attributes)
    sizes = graph.add_constant([graph.draw_integer(2, 7) for _ in x.shape[2:]], np.int64)
    sizes = graph.add("Concat", [graph.add_dimension(x, 0), graph.add_dimension(x, 1), sizes], axis=0)
    return graph.add("Resize", [x, None, None, sizes], **attributes)


def add_normalization(graph, x):
    require(x.rank > 1 and isinstance(x.shape[1], int) and all(array.size for array in x.values))
    scale, bias, mean = (graph.add_weights([x.shape[1]], x.dtype) for _ in range(3))
    op_type = graph.choose(["BatchNormalization", "BatchNormalization", "InstanceNormalization", "LRN"])
    if op_type == "LRN":
        return graph.add(op_type, [x], size=3, alpha=0.1)
    if op_type == "InstanceNormalization":
        return graph.add(op_type, [x, scale, bias], epsilon=1e-2)
    variance = graph.add_data([x.shape[1]], x.dtype, lambda array: np.abs(array) + 0.5, 0.1)
    return graph.add(op_type, [x, scale, bias, mean, variance])


def add_layer_normalization(graph, x):
    axis = graph.choose([-1, -1, graph.draw_axis(x)])
    require(all(size > 0 for array in x.values for size in array.shape[axis:]))
    scale, bias = (graph.add_weights(x.shape[axis:], x.dtype) for _ in range(2))
    return graph.add("LayerNormalization", [x, scale, bias][: graph.choose([2, 3])], axis=axis, epsilon=1e-2)


def add_recurrent_layer(graph, x):
    require(x.rank == 3 and x.dtype == np.float32 and all(array.size for array in x.values))
    op_type, gate_count = graph.choose([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction = graph.choose(["forward", "reverse", "bidirectional"])
    rows = [2 if direction == "bidirectional" else 1, 2 * gate_count]
    weights = [graph.add_weights(shape, x.dtype) for shape in ([*rows, x.shape[2]], [*rows, 2], [rows[0], 2 * rows[1]])]
    attributes = {"linear_before_reset": graph.draw_integer(0, 1)} if op_type == "GRU" else {}
    return graph.choose(graph.add_node(op_type, [x, *weights], 2, hidden_size=2, direction=direction, **attributes))

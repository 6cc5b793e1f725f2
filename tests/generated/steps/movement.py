"""Ops that reshape, select or move elements."""

import numpy as np

from ..graph import require

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def replace_size(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


def draw_indices(graph, shape, size, dtype=None):
    require(size > 0)
    low = graph.choose([0, -size])
    dtype = dtype or graph.choose([np.int64, np.int64, np.int32])
    return graph.add_data(shape, dtype, lambda array: graph.random.integers(low, size, array.shape))


def add_transpose(graph, x):
    require(x.rank > 1)
    return graph.add("Transpose", [x], perm=graph.random.permutation(x.rank).tolist())


def add_reshape(graph, x):
    require(all(array.size for array in x.values))
    kept_count = graph.draw_integer(0, x.rank)
    rest = np.gcd(*(int(np.prod(array.shape[kept_count:])) for array in x.values))
    factor = graph.choose([size for size in range(1, 7) if rest % size == 0])
    tail = graph.choose([[-1], [factor, -1], [-1, factor], [1, -1, factor]])
    return graph.add("Reshape", [x, graph.add_operand([0] * kept_count + tail)])


def add_computed_reshape(graph, x):
    """Merges two axes or permutes the sizes, with sizes from the graph."""
    require(x.rank > 1)
    sizes = [graph.add_dimension(x, axis) for axis in range(x.rank)]
    axis = graph.draw_integer(0, x.rank - 2)
    pair = sizes[axis : axis + 2]
    sizes[axis : axis + 2] = [graph.add("Mul", pair)] if graph.flip_coin() else pair[::-1]
    attributes = {"allowzero": 1} if graph.flip_coin() else {}
    return graph.add("Reshape", [x, graph.add("Concat", sizes, axis=0)], **attributes)


def add_unit_axis(graph, x):
    if 1 in x.shape and graph.flip_coin():
        return graph.add_with_axes("Squeeze", x, [x.shape.index(1) - graph.choose([0, x.rank])], 13)
    axes = graph.random.permutation(x.rank + 1)[: graph.choose([1, 1, 2])].tolist()
    return graph.add_with_axes("Unsqueeze", x, axes, 13)


def add_flatten(graph, x):
    return graph.add("Flatten", [x], axis=graph.draw_integer(-x.rank, x.rank))


def add_slice(graph, x):
    require(x.rank > 0)
    axes = graph.random.permutation(x.rank)[: graph.choose([1, 1, 2])].tolist()
    steps = [graph.choose([1, 1, 1, 2, -1, -1, -2]) for _ in axes]
    starts, ends = [], []
    for axis, step in zip(axes, steps, strict=True):
        size = x.get_min_size(axis)
        if graph.flip_coin(0.2):
            start, end = graph.draw_integer(-size, size + 1), graph.draw_integer(-size - 1, size + 1)
        elif step > 0:
            start, end = graph.choose([0, 0, size // 2, -2, INT64_MIN]), graph.choose([INT64_MAX, size, -1, 100])
        else:
            start, end = graph.choose([-1, size // 2, INT64_MAX]), graph.choose([INT64_MIN, -100, 0])
        starts.append(start)
        ends.append(end)
    bounds = [graph.add_operand(numbers) for numbers in (starts, ends)]
    return graph.add("Slice", [x, *bounds, graph.add_constant(axes, np.int64), graph.add_constant(steps, np.int64)])


def add_concat(graph, x):
    axis = graph.draw_axis(x)
    parts = [
        x
        if graph.flip_coin(0.3)
        else graph.add_data(replace_size(x.shape, axis, graph.choose([0, 1, 2, 2, 3])), x.dtype)
        for _ in range(graph.choose([1, 1, 1, 2, 2, 11]))
    ]
    parts.insert(graph.draw_integer(0, len(parts)), x)
    return graph.add("Concat", parts, axis=axis)


def add_split(graph, x):
    axis = graph.draw_axis(x)
    size = x.shape[axis]
    if isinstance(size, int) and graph.flip_coin():
        first = graph.draw_integer(0, size)
        return graph.choose(graph.add_node("Split", [x, graph.add_operand([first, size - first])], 2, axis=axis))
    require(x.get_min_size(axis) > 1)
    return graph.choose(graph.add_node("Split", [x], 2, axis=axis, **({"num_outputs": 2} if graph.opset >= 18 else {})))


def add_gather(graph, x):
    axis = graph.draw_axis(x)
    indices = draw_indices(graph, graph.draw_shape(graph.choose([0, 1, 1, 2])), x.get_min_size(axis))
    return graph.add("Gather", [x, indices], axis=axis)


def add_gather_elements(graph, x):
    axis = graph.draw_axis(x)
    shape = [size if graph.flip_coin(0.8) else min(x.get_min_size(index), 2) for index, size in enumerate(x.shape)]
    indices = draw_indices(graph, replace_size(shape, axis, graph.draw_integer(1, 3)), x.get_min_size(axis))
    return graph.add("GatherElements", [x, indices], axis=axis)


def add_gather_nd(graph, x):
    batch_rank = graph.choose([0, 0, 1])
    depth = graph.draw_integer(1, x.rank - batch_rank)
    size = min(x.get_min_size(axis) for axis in range(batch_rank + depth))
    indices = draw_indices(graph, [*x.shape[:batch_rank], graph.draw_integer(1, 3), depth], size, np.int64)
    return graph.add("GatherND", [x, indices], batch_dims=batch_rank)


def add_scatter(graph, x):
    require(x.rank > 0 and x.get_min_size(0) > 0)
    reduction = graph.choose(["none", "none", "add", "mul", "max", "min"])
    require(graph.opset >= 18 or reduction not in ("max", "min"))
    size = x.get_min_size(0)
    # Without a reduction, repeated indices have no defined result.
    rows = graph.random.choice(size, min(size, 2), replace=reduction != "none")
    attributes = {} if reduction == "none" else {"reduction": reduction}
    updates = graph.add_data([len(rows), *x.shape[1:]], x.dtype)
    if graph.flip_coin():
        return graph.add(
            "ScatterND", [x, graph.add_operand(rows[:, None], input_probability=0.4), updates], **attributes
        )
    indices = graph.add_data(updates.shape, np.int64, lambda array: np.broadcast_to(rows, array.shape[::-1]).T.copy())
    return graph.add("ScatterElements", [x, indices, updates], axis=0, **attributes)


def add_pad(graph, x):
    require(x.rank > 0)
    mode = graph.choose(["constant", "constant", "edge", "reflect", "wrap"])
    require(mode != "wrap" or graph.opset >= 19)
    require(mode == "constant" or all(array.size for array in x.values))
    limits = [2 if mode in ("constant", "edge") else min(2, x.get_min_size(axis) - 1) for axis in range(x.rank)]
    pads = [graph.draw_integer(0, limit) if graph.flip_coin(0.4) else 0 for limit in limits * 2]
    if mode == "constant" and x.get_min_size(-1) > 1 and graph.flip_coin(0.15):
        pads[-1] = -1
    fill = (
        [graph.add_operand(graph.choose([0, 1, 3]), x.dtype, 0.3)] if mode == "constant" and graph.flip_coin() else []
    )
    return graph.add("Pad", [x, graph.add_operand(pads), *fill], mode=mode)


def add_tile(graph, x):
    require(x.rank > 0)
    return graph.add("Tile", [x, graph.add_operand([graph.choose([1, 1, 1, 2, 3]) for _ in x.shape])])


def add_expand(graph, x):
    sizes = [graph.choose([1, 3]) if size == 1 else 1 for size in x.shape]
    return graph.add("Expand", [x, graph.add_operand([2] * graph.draw_integer(0, 1) + sizes)])


def add_block_rearrangement(graph, x):
    require(x.rank == 4 and all(array.size for array in x.values))
    if graph.flip_coin():
        return graph.add("SpaceToDepth", [x], blocksize=2)
    channels = graph.add("Concat", [x] * 4, axis=1)
    return graph.add("DepthToSpace", [channels], blocksize=2, mode=graph.choose(["DCR", "CRD"]))


def add_triangle(graph, x):
    require(x.rank > 1)
    return graph.add("Trilu", [x, graph.add_operand(graph.draw_integer(-1, 1))], upper=graph.draw_integer(0, 1))


def add_range(graph, x):
    """Counts up to a dimension, so that the result may be empty."""
    size = graph.add("Gather", [graph.add("Shape", [x]), graph.add_constant(graph.draw_axis(x), np.int64)])
    dtype = graph.choose([np.int64, np.int64, np.int32, np.float32])
    start, step = graph.choose([(0, 1), (3, 1), (1, 2), (4, -1), (0.5, 0.25) if dtype == np.float32 else (2, -2)])
    return graph.add(
        "Range", [graph.add_operand(start, dtype), graph.add_cast(size, dtype), graph.add_operand(step, dtype)]
    )


def add_one_hot(graph, x):
    # ONNX Runtime wraps an index outside [-depth, depth) around, against the specification.
    indices = draw_indices(graph, x.shape, 4)
    values = graph.add_operand([graph.choose([0, -1]), 1], graph.choose([np.float32, np.int64, np.int32]))
    return graph.add("OneHot", [indices, graph.add_constant(4, np.int64), values], axis=graph.draw_integer(-1, x.rank))


def add_data_dependent_shape(graph, x):
    require(x.rank > 0)
    if graph.flip_coin():
        return graph.add("NonZero", [x])
    axis = graph.draw_axis(x)
    return graph.add("Compress", [x, graph.add_data([x.shape[axis]], np.bool_, None, 0.7)], axis=axis)

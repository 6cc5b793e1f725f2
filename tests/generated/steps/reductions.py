"""Ops that combine the elements along some axes."""

import numpy as np

from ..graph import require


def draw_axes(graph, x):
    require(x.rank > 0)
    axes = graph.random.permutation(x.rank)[: graph.choose([1, 1, 2, x.rank])]
    return (axes - graph.choose([0, x.rank])).tolist()


def fits_integer_sums(x):
    """ONNX Runtime saturates or rounds some integer reductions, so they have no reference value on overflow."""
    limit = 2**31 if x.dtype.itemsize <= 4 else 2**53
    return x.dtype.kind == "f" or all(np.abs(array.astype(np.float64)).sum() < limit for array in x.values)


def add_sum(graph, x):
    require(fits_integer_sums(x))
    op_type = graph.choose(["ReduceSum", "ReduceSum", "ReduceL1"])
    return graph.add_reduction(op_type, x, draw_axes(graph, x), graph.flip_coin())


def add_product(graph, x):
    axes = draw_axes(graph, x)
    limit = 2**31 if x.dtype.itemsize <= 4 else 2**53
    require(
        all(np.prod(np.maximum(np.abs(a.astype(np.float64)), 1), tuple(axes)).max(initial=0) < limit for a in x.values)
    )
    return graph.add_reduction("ReduceProd", x, axes, graph.flip_coin())


def add_statistic(graph, x):
    op_types = ["ReduceMax", "ReduceMin"]
    if x.dtype.kind == "f":
        op_types += ["ReduceMean", "ReduceMean", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", "ReduceLogSum"]
    axes = draw_axes(graph, x)
    # The mean or maximum of no elements is NaN or infinite.
    require(all(x.get_min_size(axis) > 0 for axis in axes))
    return graph.add_reduction(graph.choose(op_types), x, axes, graph.flip_coin())


def add_arg_reduction(graph, x):
    axis = graph.draw_axis(x)
    require(x.get_min_size(axis) > 0)
    flags = {key: graph.draw_integer(0, 1) for key in ("keepdims", "select_last_index")}
    return graph.add(graph.choose(["ArgMax", "ArgMin"]), [x], axis=axis, **flags)


def add_top_k(graph, x):
    axis = graph.draw_axis(x)
    count = graph.add_operand([graph.draw_integer(1, x.get_min_size(axis))])
    return graph.choose(graph.add_node("TopK", [x, count], 2, axis=axis, largest=graph.draw_integer(0, 1)))


def add_cumulative_sum(graph, x):
    flags = {key: graph.draw_integer(0, 1) for key in ("exclusive", "reverse")}
    return graph.add("CumSum", [x, graph.add_constant(graph.draw_axis(x), np.int64)], **flags)


def add_softmax(graph, x):
    return graph.add(graph.choose(["Softmax", "Softmax", "LogSoftmax", "Hardmax"]), [x], axis=graph.draw_axis(x))

"""The patterns that converters and runtimes fuse or reassociate, and near misses of them."""

import numpy as np

from ..graph import require
from . import elementwise, layers


def require_floats(x):
    require(x.dtype == np.float32 and x.rank > 0 and all(array.size for array in x.values))


def draw_reducer(graph, x):
    """Reduces over the last axis and keeps it, or nearly so."""
    axes = graph.choose([[-1], [-1], [graph.draw_axis(x)]])
    keepdims = graph.flip_coin(0.7)
    return lambda op_type, y: graph.add_reduction(op_type, y, axes, keepdims)


def draw_number(graph, number):
    """The pattern's constant, or sometimes another, as a scalar or with unit axes."""
    shape = graph.choose([[], [], [], [1], [1] * 5])
    return graph.add_constant(np.full(shape, number * graph.choose([1, 1, 1, 1, 1.1, -1])), np.float32)


def apply_commuted(graph, x, op_type="Mul", other=None):
    return graph.add(op_type, [x, other or x][:: graph.choose([1, -1])])


def add_standardization(graph, x):
    require_floats(x)
    reduce = draw_reducer(graph, x)
    centered = graph.add("Sub", [x, reduce("ReduceMean", x)]) if graph.flip_coin(0.7) else x
    square = (
        graph.add("Pow", [centered, draw_number(graph, 2)]) if graph.flip_coin() else apply_commuted(graph, centered)
    )
    deviation = graph.add(
        "Sqrt", [apply_commuted(graph, reduce("ReduceMean", square), "Add", draw_number(graph, 1e-2))]
    )
    if graph.flip_coin():
        y = graph.add("Div", [centered, deviation])
    else:
        y = apply_commuted(graph, centered, "Mul", graph.add("Reciprocal", [deviation]))
    for op_type in ["Mul", "Add"][: graph.draw_integer(0, 2)]:
        shape = y.shape[-1:] if graph.flip_coin(0.7) else elementwise.draw_broadcast_shape(graph, y)
        y = apply_commuted(graph, y, op_type, graph.add_weights(shape, y.dtype))
    return y


def add_decomposed_softmax(graph, x):
    require_floats(x)
    reduce = draw_reducer(graph, x)
    shifted = graph.add("Sub", [x, reduce("ReduceMax", x)]) if graph.flip_coin(0.7) else x
    exponentials = graph.add("Exp", [shifted])
    total = (reduce if graph.flip_coin(0.8) else draw_reducer(graph, x))("ReduceSum", exponentials)
    return (
        graph.add("Div", [exponentials, total])
        if graph.flip_coin()
        else graph.add("Sub", [shifted, graph.add("Log", [total])])
    )


def add_l2_normalization(graph, x):
    require_floats(x)
    total = draw_reducer(graph, x)("ReduceSum", graph.add("Pow", [x, draw_number(graph, 2)]))
    return graph.add(
        "Div", [x, graph.add("Sqrt", [graph.add(graph.choose(["Add", "Max"]), [total, draw_number(graph, 0.1)])])]
    )


def add_gated_activation(graph, x):
    require_floats(x)
    form = graph.choose(["gelu", "silu", "hard_swish", "mish", "leaky"])
    if form == "gelu":
        error_function = graph.add("Erf", [graph.add("Div", [x, draw_number(graph, 2**0.5)])])
        gate = apply_commuted(
            graph, apply_commuted(graph, error_function, "Add", draw_number(graph, 1)), "Mul", draw_number(graph, 0.5)
        )
    elif form == "silu":
        gate = graph.add(
            "Sigmoid", [apply_commuted(graph, x, "Mul", draw_number(graph, 1.7)) if graph.flip_coin() else x]
        )
    elif form == "hard_swish":
        bounds = [graph.add_constant(number, np.float32) for number in (0, graph.choose([6, 6, 5]))]
        clipped = graph.add("Clip", [apply_commuted(graph, x, "Add", draw_number(graph, 3)), *bounds])
        gate = graph.add("Div", [clipped, draw_number(graph, 6)])
    elif form == "mish":
        gate = graph.add("Tanh", [graph.add("Softplus", [x])])
    else:
        return apply_commuted(
            graph, x, "Max", apply_commuted(graph, x, "Mul", draw_number(graph, graph.choose([0.1, 2])))
        )
    return apply_commuted(graph, gate, "Mul", x if graph.flip_coin(0.85) else graph.add("Neg", [x]))


def add_layer_with_epilogue(graph, x):
    y = graph.choose([layers.add_convolution, layers.add_matmul, layers.add_transposed_convolution])(graph, x)
    for _ in range(graph.draw_integer(1, 2)):
        y = graph.choose([elementwise.add_arithmetic, elementwise.add_arithmetic, elementwise.add_clip])(graph, y)
    return graph.add("Relu", [y]) if graph.flip_coin(0.3) else y


def add_padded_window(graph, x):
    layers.require_image(x)
    pads = [0, 0, *(graph.draw_integer(0, 1) for _ in x.shape[2:])] * 2
    padded = graph.add(
        "Pad", [x, graph.add_constant(pads, np.int64), graph.add_constant(graph.choose([0, 0, 1]), x.dtype)]
    )
    return graph.choose([layers.add_convolution, layers.add_pool])(graph, padded)


def add_masked_attention(graph, x):
    require_floats(x)
    require(x.rank > 1)
    keys = graph.add("Transpose", [x], perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = graph.add(graph.choose(["Mul", "Div"]), [graph.add("MatMul", [x, keys]), draw_number(graph, 0.5)])
    mask_shape = elementwise.draw_broadcast_shape(graph, scores, may_widen=False)
    if graph.flip_coin():
        mask = graph.add_data(mask_shape, np.float32, lambda array: np.where(array < -0.3, -np.inf, 0), 0.7)
        mask.is_internal = True
        masked = graph.add("Add", [scores, mask], is_internal=True)
    else:
        mask = graph.add_data(mask_shape, np.bool_, None, 0.7)
        masked = graph.add("Where", [mask, scores, graph.add_constant(-np.inf, np.float32)], is_internal=True)
    is_guarded = graph.flip_coin()
    weights = graph.add("Softmax", [masked], axis=graph.choose([-1, -1, -2]), is_internal=is_guarded)
    if is_guarded:
        weights = graph.add("Where", [graph.add("IsNaN", [weights]), graph.add_constant(0, np.float32), weights])
    return graph.add("MatMul", [weights, x])


def add_special_value_test(graph, x):
    """Makes NaN or infinity, tests for it, and replaces it."""
    require_floats(x)
    test, special = graph.choose([("IsNaN", np.nan), ("IsInf", np.inf), ("IsInf", -np.inf)])
    other = graph.add_data(x.shape, np.float32, lambda array: np.where(array > 0.5, special, 1), 1)
    other.is_internal = True
    y = graph.add(graph.choose(["Add", "Sub"]), [x, other], is_internal=True) if graph.flip_coin(0.7) else other
    tested = graph.add_cast(y, np.float64, is_internal=True) if graph.flip_coin(0.2) else y
    return graph.add("Where", [graph.add(test, [tested]), graph.add_constant(0, np.float32), y])


def add_logarithm_with_epsilon(graph, x):
    """`log(1 - p + eps)` is finite at 1 only if the constants are not added first."""
    require_floats(x)
    probability = graph.add("Clip", [x, *(graph.add_constant(number, np.float32) for number in (0, 1))])
    complement = graph.add("Sub", [graph.add_constant(1, np.float32), probability])
    return graph.add("Log", [apply_commuted(graph, complement, "Add", graph.add_constant(1e-10, np.float32))])


def add_rounded_quotient(graph, x):
    """The quotient is a whole number, which a multiplication by the reciprocal misses."""
    require_floats(x)
    divisor = graph.choose([3, 7, 41, 49, 55])
    multiples = graph.add_data(x.shape, np.float32, lambda array: np.round(array) * divisor, 1, "ties")
    quotient = graph.add("Div", [multiples, graph.add_constant(divisor, np.float32)])
    rounded = (
        graph.add(graph.choose(["Floor", "Ceil"]), [quotient])
        if graph.flip_coin()
        else graph.add_cast(quotient, np.int32)
    )
    return apply_commuted(graph, graph.add_cast(rounded, np.float32), "Add", x)


def add_cast_pair(graph, x):
    return graph.add_cast(elementwise.add_cast(graph, x), x.dtype)

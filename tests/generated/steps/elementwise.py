"""Elementwise ops, on every element type."""

import numpy as np

from ..graph import ALL_TYPES, require

UNARY_OPS = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Floor Gelu HardSwish Identity IsInf
    IsNaN Log Mish Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh""".split()  # noqa: SIM905
PARAMETRIC_OPS = {
    "Celu": ["alpha"],
    "Elu": ["alpha"],
    "HardSigmoid": ["alpha", "beta"],
    "LeakyRelu": ["alpha"],
    "Selu": ["alpha", "gamma"],
    "ThresholdedRelu": ["alpha"],
}
BINARY_OPS = """Add Add Sub Sub Mul Mul Max Min Sum Mean And Or Xor BitwiseAnd BitwiseOr BitwiseXor Equal Less Greater
    LessOrEqual GreaterOrEqual""".split()  # noqa: SIM905


def draw_broadcast_shape(graph, x, may_widen=True):
    shape = [graph.choose([1, size, size]) for size in x.shape][graph.choose([0, graph.draw_integer(0, x.rank)]) :]
    if may_widen and graph.flip_coin(0.15):
        shape = [2, *(graph.choose([1, 2]) if size == 1 else graph.choose([1, size]) for size in x.shape)]
    return shape


def draw_second_operand(graph, x):
    """A second operand: `x` itself, an earlier tensor, or new data."""
    if graph.flip_coin(0.3):
        return graph.choose([y for y in graph.list_usable_tensors() if y.dtype == x.dtype and y.tags <= x.tags])
    if graph.flip_coin(0.15):
        return graph.add_constant(graph.choose([0, 1, 2]), x.dtype)
    return graph.add_data(draw_broadcast_shape(graph, x), x.dtype)


def add_unary(graph, x):
    return graph.add(graph.choose(UNARY_OPS), [x])


def add_activation(graph, x):
    op_type = graph.choose(list(PARAMETRIC_OPS))
    return graph.add(op_type, [x], **{key: graph.choose([0.2, 0.5, 1.0, 1.5]) for key in PARAMETRIC_OPS[op_type]})


def add_binary(graph, x):
    operands = [x, draw_second_operand(graph, x)]
    return graph.add(graph.choose(BINARY_OPS), operands[:: graph.choose([1, -1])])


def add_arithmetic(graph, x):
    operands = [x, draw_second_operand(graph, x)]
    return graph.add(graph.choose(["Add", "Sub", "Mul"]), operands[:: graph.choose([1, 1, -1])])


def add_division(graph, x):
    require(x.dtype != np.bool_)
    # An integer division by 0, or of the minimum by -1, is undefined.
    divisor = graph.add_data(draw_broadcast_shape(graph, x), x.dtype, lambda a: np.where((a == 0) | (a == -1), 3, a))
    if graph.flip_coin():
        return graph.add("Div", [x, divisor])
    is_truncated = x.dtype.kind == "f" or graph.flip_coin()
    # ONNX Runtime computes the truncated remainder of integers in double precision.
    require(x.dtype.kind == "f" or all(np.abs(array.astype(np.float64)).max(initial=0) < 2**53 for array in x.values))
    return graph.add("Mod", [x, divisor], fmod=int(is_truncated))


def add_power(graph, x):
    require(x.dtype.kind in "fi")
    if x.dtype.kind == "f":
        exponent = graph.choose([2, 3, -1, 0.5, -0.5, 1, 0, 1.5])
    else:
        require(all(np.abs(array.astype(np.float64)).max(initial=0) < 1000 for array in x.values))
        exponent = graph.choose([0, 1, 2, 3, -1, -2] if all(array.all() for array in x.values) else [1, 2, 3])
    return graph.add("Pow", [x, graph.add_operand(exponent, x.dtype, 0.3)])


def add_shift(graph, x):
    require(x.dtype.kind == "u")
    distance = graph.add_data(draw_broadcast_shape(graph, x), x.dtype, lambda a: a % (8 * x.dtype.itemsize))
    return graph.add("BitShift", [x, distance], direction=graph.choose(["LEFT", "RIGHT"]))


def add_prelu(graph, x):
    return graph.add("PRelu", [x, graph.add_weights(draw_broadcast_shape(graph, x, may_widen=False), x.dtype)])


def add_clip(graph, x):
    bounds = graph.choose([(0, 6), (-1, 1), (1, 3), (0, None), (None, 2), (3, 1)])
    require(x.dtype.kind != "u" or -1 not in bounds)
    return graph.add("Clip", [x, *(None if n is None else graph.add_operand(n, x.dtype, 0.25) for n in bounds)])


def add_where(graph, x):
    condition = x if x.dtype == np.bool_ else graph.add_data(draw_broadcast_shape(graph, x), np.bool_, None, 0.8)
    first = graph.add_data(draw_broadcast_shape(graph, x), graph.choose(ALL_TYPES)) if condition is x else x
    return graph.add("Where", [condition, *[first, draw_second_operand(graph, first)][:: graph.choose([1, -1])]])


def add_cast(graph, x):
    dtype = np.dtype(graph.choose([*ALL_TYPES, np.float32, np.float32, np.int32]))
    if x.dtype.kind == "f" and dtype.kind in "iu":
        # A float outside the integer's range has no defined result.
        info = np.iinfo(dtype)
        require(all(((array >= float(info.min)) & (array < float(info.max))).all() for array in x.values))
    return graph.add_cast(x, dtype)

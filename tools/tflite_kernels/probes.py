"""One call of each builtin op that nnx writes, with its result from NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
SCALE = 1 / 16
"""Every float operand is a multiple of this, so that a quantized tensor holds it exactly."""


@dataclass
class Data:
    """An operand of the probed element type."""

    array: Array
    is_constant: bool = False
    is_bias: bool = False


@dataclass
class Call:
    inputs: list[Data | Array]
    """An array that is not wrapped in `Data` is a constant that keeps its dtype."""
    outputs: list[Data | Array]
    options_name: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    output_range: tuple[int, int] | None = None
    """The range that a quantized output must have."""


@dataclass
class Operands:
    dtype: np.dtype[Any]
    rank: int

    def make_array(self, *shape: int, is_positive: bool = False) -> Array:
        """The integers are inexact in a float of the same width, which exposes kernels that compute in floats."""
        random = np.random.default_rng([len(shape), *shape])
        signs = 1 if is_positive else random.choice([-1, 1], shape)
        if self.dtype.kind == "f":
            return np.asarray(signs * random.integers(4, 16, shape) * SCALE, self.dtype)
        if self.dtype.kind == "b":
            return np.asarray(random.random(shape) < 0.5)
        return np.asarray(signs * ((1 << (self.dtype.itemsize * 8 - 6)) + random.integers(0, 9, shape)), self.dtype)

    def make_full_rank(self, is_positive: bool = False) -> Array:
        return self.make_array(*[2] * self.rank, is_positive=is_positive)

    def make_broadcast_pair(self, is_positive: bool = False) -> tuple[Array, Array]:
        """The operands broadcast along alternating axes, so that the kernel cannot merge two axes."""
        first, second = ([1 + (axis + parity) % 2 for axis in range(self.rank)] for parity in (0, 1))
        return self.make_array(*first, is_positive=is_positive), self.make_array(*second, is_positive=is_positive)


Probe = Callable[[Operands], Call]


def to_i32(values: Any) -> Array:
    return np.array(values, np.int32)


def probe_unary(
    function: Callable[[Array], Any], operands: Operands, is_positive: bool = False, **call_fields: Any
) -> Call:
    x = operands.make_full_rank(is_positive)
    return Call([Data(x)], [Data(function(x))], **call_fields)


def probe_binary(function: Callable[[Array, Array], Any], operands: Operands, **call_fields: Any) -> Call:
    a, b = operands.make_broadcast_pair()
    y = function(a, b)
    return Call([Data(a), Data(b)], [y if y.dtype == bool else Data(y)], **call_fields)


def probe_small_binary(function: Callable[[Array, Array], Any], operands: Operands) -> Call:
    a, b = operands.make_broadcast_pair(is_positive=True)
    a, b = (a % 9, b % 4) if operands.dtype.kind == "i" else (a, b)
    return Call([Data(a), Data(b)], [Data(function(a, b))])


def probe_atan2(operands: Operands) -> Call:
    x = operands.make_full_rank()
    return Call([Data(x), Data(x.T)], [Data(np.arctan2(x, x.T))])


def probe_prelu(operands: Operands) -> Call:
    x, slope = operands.make_full_rank(), operands.make_array(2)
    return Call([Data(x), Data(slope, True)], [Data(np.where(x < 0, x * slope, x))])


def probe_select(operands: Operands) -> Call:
    a, b = operands.make_broadcast_pair()
    condition = Operands(np.dtype(bool), operands.rank).make_full_rank()
    return Call([condition, Data(a), Data(b)], [Data(np.where(condition, a, b))])


def probe_along_axis(function: Callable[..., Any], operands: Operands, options_name: str, **options: Any) -> Call:
    x = operands.make_full_rank()
    y = function(x, axis=1)
    return Call([Data(x), to_i32([1])], [to_i32(y) if "Arg" in options_name else Data(y)], options_name, options)


def probe_data_movement(
    function: Callable[[Array], tuple[list[Any], Array]], operands: Operands, **call_fields: Any
) -> Call:
    x = operands.make_full_rank()
    parameters, y = function(x)
    return Call([Data(x), *map(to_i32, parameters)], [Data(y)], **call_fields)


def probe_constant_pad(operands: Operands) -> Call:
    x, pad_value = operands.make_full_rank(), operands.make_array()
    y = np.pad(x, (0, 1), constant_values=pad_value)
    return Call([Data(x), to_i32([[0, 1]] * x.ndim), Data(pad_value, True)], [Data(y)])


def probe_concatenation(operands: Operands) -> Call:
    x = operands.make_full_rank()
    return Call([Data(x), Data(x.T)], [Data(np.concatenate([x, x.T], 1))], "Concatenation", {"axis": 1})


def probe_split(operands: Operands, has_sizes: bool = False) -> Call:
    x = operands.make_full_rank()
    inputs: list[Data | Array] = [Data(x), to_i32([1, 1]), to_i32(1)] if has_sizes else [to_i32(1), Data(x)]
    return Call(inputs, [*map(Data, np.split(x, 2, 1))], "SplitV" if has_sizes else "Split", {"numSplits": 2})


def probe_top_k(operands: Operands) -> Call:
    x = operands.make_full_rank()
    return Call([Data(x), to_i32(1)], [Data(x.max(-1, keepdims=True)), to_i32(x.argmax(-1, keepdims=True))])


def probe_segments(function: Callable[..., Any], operands: Operands) -> Call:
    x = operands.make_full_rank()
    return Call([Data(x), to_i32([0, 0]), to_i32([1])], [Data(function(x, 0, keepdims=True))])


def probe_range(operands: Operands) -> Call:
    start, limit, step = (np.array(scalar, operands.dtype) for scalar in (1, 6, 2))
    return Call([Data(start), Data(limit), Data(step)], [Data(np.array([1, 3, 5]))])


def probe_nonzero(operands: Operands) -> Call:
    x = operands.make_full_rank()
    return Call([Data(x)], [np.argwhere(x)])


def probe_matmul(operands: Operands) -> Call:
    a, b = (np.broadcast_to(x[..., :1, :1], (*x.shape[:-2], 2, 2)) for x in operands.make_broadcast_pair())
    return Call([Data(a), Data(b)], [Data(a @ b)], "BatchMatMul")


def probe_fully_connected(operands: Operands) -> Call:
    x, weights, bias = operands.make_full_rank(), operands.make_array(3, 2), operands.make_array(3)
    inputs: list[Data | Array] = [Data(x), Data(weights, True), Data(bias, True, True)]
    return Call(inputs, [Data(x @ weights.T + bias)], "FullyConnected", {"keepNumDims": True})


def probe_convolution(options_name: str, operands: Operands, rank: int = 4, is_transposed: bool = False) -> Call:
    """The filter is 1x1, so that the expected result is a matrix product."""
    x, matrix, bias = operands.make_array(1, *[2] * (rank - 1)), operands.make_array(2, 2), operands.make_array(2)
    options = {"strideW": 1, "strideH": 1, "strideD": 1, "depthMultiplier": 1}
    y, weights = x @ matrix.T, matrix.reshape(2, 1, 1, 2)
    if rank == 5:
        weights = (matrix if is_transposed else matrix.T).reshape(1, 1, 1, 2, 2)
    if options_name == "DepthwiseConv2D":
        y, weights = x * matrix[0], matrix[0].reshape(1, 1, 1, 2)
    inputs: list[Data | Array] = [Data(x), Data(weights, True)]
    if is_transposed:
        inputs = [to_i32(x.shape), *reversed(inputs)]
    return Call([*inputs, Data(bias, True, True)], [Data(y + bias)], options_name, options)


def probe_image(function: Callable[[Array], Any], options_name: str, operands: Operands, **options: Any) -> Call:
    x = operands.make_array(1, 2, 2, 4)
    y = function(x)
    sizes = [to_i32(y.shape[1:3])] if options_name.startswith("Resize") else []
    return Call([Data(x), *sizes], [Data(y)], options_name, options)


def compute_softmax(x: Array) -> Any:
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def compute_quotient(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b))


def compute_mean(x: Array, axis: int) -> Any:
    return compute_quotient(x.sum(axis), np.array(x.shape[axis]))


POOL: dict[str, Any] = {"padding": 1, "strideW": 1, "strideH": 1, "filterWidth": 2, "filterHeight": 2}
UNARY: dict[str, Callable[[Array], Any]] = {
    "ABS": np.abs,
    "CEIL": np.ceil,
    "COS": np.cos,
    "ELU": lambda x: np.where(x < 0, np.exp(x) - 1, x),
    "EXP": np.exp,
    "FLOOR": np.floor,
    "HARD_SWISH": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LOGICAL_NOT": np.logical_not,
    "LOG_SOFTMAX": lambda x: np.log(compute_softmax(x)),
    "NEG": np.negative,
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "ROUND": np.round,
    "SIGN": np.sign,
    "SIN": np.sin,
}
BINARY: dict[str, Callable[[Array, Array], Any]] = {
    "BITWISE_XOR": np.bitwise_xor,
    "EQUAL": np.equal,
    "FLOOR_MOD": np.mod,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "NOT_EQUAL": np.not_equal,
}
RANKED_PROBES: dict[str, Probe] = {
    **{name: partial(probe_unary, function) for name, function in UNARY.items()},
    **{name: partial(probe_binary, function) for name, function in BINARY.items()},
    "ADD": partial(probe_binary, np.add, options_name="Add", options={"potScaleInt16": False}),
    "ARG_MAX": partial(probe_along_axis, np.argmax, options_name="ArgMax", outputType=2),
    "ARG_MIN": partial(probe_along_axis, np.argmin, options_name="ArgMin", outputType=2),
    "ATAN2": probe_atan2,
    "BATCH_MATMUL": probe_matmul,
    "BROADCAST_TO": lambda operands: Call(
        [Data(x := operands.make_broadcast_pair()[0]), to_i32([2] * x.ndim)], [Data(np.broadcast_to(x, [2] * x.ndim))]
    ),
    "CONCATENATION": probe_concatenation,
    "CUMSUM": partial(probe_along_axis, np.cumsum, options_name="Cumsum"),
    "DIV": partial(probe_binary, compute_quotient, options_name="Div"),
    "FULLY_CONNECTED": probe_fully_connected,
    "GATHER": partial(probe_data_movement, lambda x: ([[1, 0]], x[::-1]), options_name="Gather"),
    "GELU": partial(probe_unary, np.vectorize(lambda x: x * (1 + math.erf(x / 2**0.5)) / 2), options_name="Gelu"),
    "LEAKY_RELU": partial(
        probe_unary, lambda x: np.where(x < 0, x / 2, x), options_name="LeakyRelu", options={"alpha": 0.5}
    ),
    "LOG": partial(probe_unary, np.log, is_positive=True),
    "LOGISTIC": partial(probe_unary, lambda x: 1 / (1 + np.exp(-x)), output_range=(0, 1)),
    "MEAN": partial(probe_along_axis, compute_mean, options_name="Reducer"),
    "MIRROR_PAD": partial(
        probe_data_movement, lambda x: ([[[0, 1]] * x.ndim], np.pad(x, (0, 1), "reflect")), options_name="MirrorPad"
    ),
    "MUL": partial(probe_binary, np.multiply, options_name="Mul"),
    "PAD": partial(probe_data_movement, lambda x: ([[[0, 1]] * x.ndim], np.pad(x, (0, 1)))),
    "PADV2": probe_constant_pad,
    "POW": partial(probe_small_binary, np.power),
    "PRELU": probe_prelu,
    "REDUCE_MAX": partial(probe_along_axis, np.max, options_name="Reducer"),
    "REDUCE_MIN": partial(probe_along_axis, np.min, options_name="Reducer"),
    "REDUCE_PROD": partial(probe_along_axis, np.prod, options_name="Reducer"),
    "RESHAPE": partial(probe_data_movement, lambda x: ([[x.size]], x.ravel())),
    "RIGHT_SHIFT": partial(probe_small_binary, np.right_shift),
    "RSQRT": partial(probe_unary, lambda x: 1 / np.sqrt(x), is_positive=True),
    "SELECT_V2": probe_select,
    "SLICE": partial(probe_data_movement, lambda x: ([[1] + [0] * (x.ndim - 1), x[1:].shape], x[1:])),
    "SOFTMAX": partial(probe_unary, compute_softmax, options_name="Softmax", options={"beta": 1}, output_range=(0, 1)),
    "SPLIT": probe_split,
    "SPLIT_V": partial(probe_split, has_sizes=True),
    "SQRT": partial(probe_unary, np.sqrt, is_positive=True),
    "STRIDED_SLICE": partial(
        probe_data_movement,
        lambda x: ([[0] * x.ndim, x.shape, [2] + [1] * (x.ndim - 1)], x[::2]),
        options_name="StridedSlice",
    ),
    "SUB": partial(probe_binary, np.subtract, options_name="Sub", options={"potScaleInt16": False}),
    "SUM": partial(probe_along_axis, np.sum, options_name="Reducer"),
    "TANH": partial(probe_unary, np.tanh, output_range=(-1, 1)),
    "TILE": partial(probe_data_movement, lambda x: ([[1] * (x.ndim - 1) + [2]], np.tile(x, 2))),
    "TOPK_V2": probe_top_k,
    "TRANSPOSE": partial(probe_data_movement, lambda x: ([range(x.ndim)[::-1]], x.T)),
    "UNSORTED_SEGMENT_MAX": partial(probe_segments, np.max),
    "UNSORTED_SEGMENT_MIN": partial(probe_segments, np.min),
    "UNSORTED_SEGMENT_PROD": partial(probe_segments, np.prod),
    "UNSORTED_SEGMENT_SUM": partial(probe_segments, np.sum),
    "WHERE": probe_nonzero,
}
FIXED_RANK_PROBES: dict[str, Probe] = {
    "AVERAGE_POOL_2D": partial(probe_image, lambda x: x.mean((1, 2), keepdims=True), "Pool2D", **POOL),
    "CONV_2D": partial(probe_convolution, "Conv2D"),
    "CONV_3D": partial(probe_convolution, "Conv3D", rank=5),
    "CONV_3D_TRANSPOSE": partial(probe_convolution, "Conv3D", rank=5, is_transposed=True),
    "DEPTHWISE_CONV_2D": partial(probe_convolution, "DepthwiseConv2D"),
    "DEPTH_TO_SPACE": partial(
        probe_image, lambda x: x.reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(1, 4, 4, 1), "DepthToSpace", blockSize=2
    ),
    "LOCAL_RESPONSE_NORMALIZATION": partial(
        probe_image, lambda x: x / (1 + x * x), "LocalResponseNormalization", bias=1, alpha=1, beta=1
    ),
    "MAX_POOL_2D": partial(probe_image, lambda x: x.max((1, 2), keepdims=True), "Pool2D", **POOL),
    "RANGE": probe_range,
    "RESIZE_BILINEAR": partial(
        probe_image, lambda x: x.mean(1, keepdims=True), "ResizeBilinear", halfPixelCenters=True
    ),
    "RESIZE_NEAREST_NEIGHBOR": partial(probe_image, lambda x: x.repeat(2, 1), "ResizeNearestNeighbor"),
    "SPACE_TO_DEPTH": partial(probe_image, lambda x: x.reshape(1, 1, 1, 16), "SpaceToDepth", blockSize=2),
    "TRANSPOSE_CONV": partial(probe_convolution, "TransposeConv", is_transposed=True),
}

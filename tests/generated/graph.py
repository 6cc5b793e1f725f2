"""A graph under construction, in which every tensor knows its value in each of two calls."""

from dataclasses import dataclass, field

import numpy as np
from onnx import helper

from .oracle import RejectedError, evaluate_node, get_error_bound, get_max_magnitude, is_stable

CALL_COUNT = 2
MAX_ELEMENT_COUNT = 3000
MAX_MAGNITUDE = 1e6
FLOAT_TYPES = [np.float32, np.float16, np.float64]
INTEGER_TYPES = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
ALL_TYPES = [*FLOAT_TYPES, *INTEGER_TYPES, np.bool_]


@dataclass(eq=False)
class Tensor:
    name: str
    variants: list
    """The value in each call, followed by two copies of those that carry opposite rounding errors."""
    is_constant: bool = False
    node: object = None
    operands: list = field(default_factory=list)
    tags: frozenset = frozenset()
    is_internal: bool = False
    """Whether it may hold NaN or infinity, so that only its own pattern reads it."""
    has_kernel: bool = True
    """Whether ONNX Runtime can run its node."""

    @property
    def values(self):
        return self.variants[:CALL_COUNT]

    @property
    def dtype(self):
        return self.variants[0].dtype

    @property
    def rank(self):
        return self.variants[0].ndim

    @property
    def shape(self):
        """An integer for each static dimension, and a tuple of its sizes for each dynamic one."""
        return [
            sizes[0] if len(set(sizes)) == 1 else sizes for sizes in zip(*(x.shape for x in self.values), strict=True)
        ]

    @property
    def is_static(self):
        return all(isinstance(size, int) for size in self.shape)

    def get_min_size(self, axis):
        return min(array.shape[axis] for array in self.values)


def require(condition):
    if not condition:
        raise RejectedError


class Graph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = self.choose([13, 17, 18, 21, 21])
        self.tensors = []

    def choose(self, items):
        require(len(items) > 0)
        return items[self.random.integers(len(items))]

    def flip_coin(self, probability=0.5):
        return bool(self.random.random() < probability)

    def draw_integer(self, low, high):
        require(low <= high)
        return int(self.random.integers(low, high + 1))

    def draw_axis(self, x):
        return self.draw_integer(-x.rank, x.rank - 1)

    def draw_shape(self, rank):
        """Mostly small static dimensions, with some of size 1, dynamic or empty."""
        is_dynamic, may_be_empty = self.flip_coin(0.4), self.flip_coin(0.08)
        sizes = [1, 2, 3, 3, 4, 5, 6] if rank <= 4 else [1, 2, 2, 3] if rank <= 6 else [1, 2, 2]
        sizes += [0, 0] * may_be_empty
        pairs = [(self.choose(sizes), self.choose(sizes)) for _ in range(rank)]
        return [pair if is_dynamic and pair[0] != pair[1] and self.flip_coin() else pair[0] for pair in pairs]

    def draw_array(self, shape, dtype, distribution):
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        if dtype.kind == "f":
            numbers = self.random.standard_normal(shape) * (12 if distribution == "wide" else 1)
            return np.asarray(np.round(numbers * 6) / 2 if distribution == "ties" else numbers, dtype)
        # Exceeds 2^24, to detect integer arithmetic that goes through float32.
        limit = 2**26 if distribution == "wide" else 9
        info = np.iinfo(dtype)
        return np.asarray(self.random.integers(max(info.min, -limit), min(info.max, limit) + 1, shape), dtype)

    def draw_arrays(self, shape, dtype, distribution=None):
        distribution = distribution or self.choose(["normal", "normal", "ties", "wide"])
        return [
            self.draw_array([size if isinstance(size, int) else size[call] for size in shape], dtype, distribution)
            for call in range(CALL_COUNT)
        ]

    def add_input(self, arrays):
        self.tensors.append(Tensor(f"x{len(self.tensors)}", [np.asarray(array) for array in arrays] * 3))
        return self.tensors[-1]

    def add_constant(self, array, dtype=None):
        self.tensors.append(Tensor(f"c{len(self.tensors)}", [np.asarray(array, dtype)] * 3 * CALL_COUNT, True))
        return self.tensors[-1]

    def add_operand(self, array, dtype=np.int64, input_probability=0.12):
        """A constant, or sometimes an input with the same value."""
        if self.flip_coin(input_probability):
            return self.add_input([np.asarray(array, dtype)] * CALL_COUNT)
        return self.add_constant(array, dtype)

    def add_data(self, shape, dtype, transform=None, input_probability=0.4, distribution=None):
        """Random values that `transform` takes into an op's domain."""
        arrays = self.draw_arrays(shape, dtype, distribution)
        arrays = [np.asarray(transform(array) if transform else array, dtype) for array in arrays]
        is_static = all(isinstance(size, int) for size in shape)
        if is_static and not self.flip_coin(input_probability):
            return self.add_constant(arrays[0])
        return self.add_input(arrays)

    def add_weights(self, shape, dtype):
        return self.add_data(shape, dtype, input_probability=0.1, distribution="normal")

    def add(self, op_type, operands, **attributes):
        return self.add_node(op_type, operands, 1, **attributes)[0]

    def add_node(self, op_type, operands, output_count, is_internal=False, captures=(), tags=(), **attributes):
        """Evaluates a node and appends it. Raises `RejectedError` if a correct runtime might give another result."""
        # Positional names let nodes of one kind share a session.
        names = [f"in{index}" if operand else "" for index, operand in enumerate(operands)]
        named = {name: x for name, x in zip(names, operands, strict=True) if x} | {x.name: x for x in captures}
        node = helper.make_node(op_type, names, [f"out{index}" for index in range(output_count)], **attributes)
        feed_sets = [{name: x.variants[index] for name, x in named.items()} for index in range(3 * CALL_COUNT)]
        results, has_kernel = evaluate_node(node, self.opset, feed_sets)
        node.input[:] = [operand.name if operand else "" for operand in operands]
        node.output[:] = [f"t{len(self.tensors) + index}" for index in range(output_count)]
        tags = frozenset(tags).union(*(x.tags for x in named.values()))
        for name, variants in zip(node.output, map(list, zip(*results, strict=True)), strict=True):
            output = Tensor(name, variants, False, node, list(named.values()), tags, is_internal, has_kernel)
            self.perturb(output, feed_sets)
            self.tensors.append(output)
        return self.tensors[-output_count:]

    def perturb(self, output, feed_sets):
        variants = output.variants
        require(len({array.ndim for array in variants}) == 1 and output.rank <= 8)
        if output.dtype == np.float16:
            output.tags |= {"fp16"}
        for call, nominal in enumerate(output.values):
            require(nominal.size <= MAX_ELEMENT_COUNT)
            indices = [call + CALL_COUNT, call + 2 * CALL_COUNT]
            require(all(variants[index].shape == nominal.shape for index in indices))
            if output.dtype.kind == "f":
                magnitude = get_max_magnitude(nominal)
                is_ordinary = np.isfinite(nominal).all() and (magnitude == 0 or 1e-12 < magnitude < MAX_MAGNITUDE)
                require(output.is_internal or is_ordinary)
                bound = get_error_bound(output.node.op_type, list(feed_sets[call].values()), nominal)
                error = bound * self.random.choice([-1, 1], nominal.shape)
                for index, sign in zip(indices, (1, -1), strict=True):
                    variants[index] = np.asarray(variants[index] + sign * error, output.dtype)
            require(output.is_internal or all(is_stable(nominal, variants[i], output.tags) for i in indices))

    def add_with_axes(self, op_type, x, axes, since_opset, **attributes):
        """For an op whose axes are an attribute before `since_opset`, and an input from then on."""
        if self.opset >= since_opset:
            return self.add(op_type, [x, self.add_operand(axes, input_probability=0.02)], **attributes)
        return self.add(op_type, [x], axes=axes, **attributes)

    def add_reduction(self, op_type, x, axes, keepdims):
        return self.add_with_axes(op_type, x, axes, 13 if op_type == "ReduceSum" else 18, keepdims=int(keepdims))

    def add_cast(self, x, dtype, **options):
        return self.add("Cast", [x], to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), **options)

    def add_dimension(self, x, axis):
        """One dimension of `x`, computed in the graph, as a list."""
        return self.add("Gather", [self.add("Shape", [x]), self.add_constant([axis], np.int64)])

    def list_usable_tensors(self):
        return [x for x in self.tensors if not x.is_constant and not x.is_internal]

"""Seeded random ONNX models with shared values, intermediate outputs, subgraphs and unusual attributes."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class RandomGraph:
    """Grows a graph of float tensors whose shapes it tracks. Each `apply_*` method applies one pattern to a tensor."""

    def __init__(self, random, opset, prefix="t", outer=None):
        self.random, self.opset, self.prefix = random, opset, prefix
        self.nodes, self.weights = [], []
        self.shapes = dict(outer or {})
        self.steps = [getattr(self, name) for name in dir(self) if name.startswith("apply_")]

    def choose(self, items):
        return items[self.random.integers(len(items))]

    def draw_integers(self, low, high, count):
        return [int(number) for number in self.random.integers(low, high + 1, count)]

    def add_constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"{self.prefix}_w{len(self.weights)}"))
        return self.weights[-1].name

    def add_random_constant(self, *shape):
        return self.add_constant(np.array(self.random.standard_normal(shape) * 0.7, np.float32))

    def add_scalar(self, value):
        return self.add_constant(np.float32(value))

    def add_int64_list(self, numbers):
        return self.add_constant(np.array(numbers, np.int64))

    def add(self, op, inputs, shape=None, **attributes):
        """A result with a shape is a float tensor that later steps may use."""
        name = f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        if shape is not None:
            self.shapes[name] = [int(size) for size in shape]
        return name

    def add_with_axes(self, op, x, axes, shape, since_opset=13, **attributes):
        if self.opset >= since_opset:
            return self.add(op, [x, self.add_int64_list(axes)], shape, **attributes)
        return self.add(op, [x], shape, axes=axes, **attributes)

    def add_random_nodes(self, count):
        while len(self.nodes) < count:
            names = [name for name, shape in self.shapes.items() if np.prod(shape) <= 2000]
            x = self.choose(names[-2:] if self.random.random() < 0.8 else names)
            self.choose(self.steps)(x, self.shapes[x])

    def apply_activation(self, x, shape):
        self.add(
            self.choose(["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Identity", "Elu", "LeakyRelu", "Softsign", "Erf"]),
            [x],
            shape,
        )

    def apply_gate(self, x, shape):
        gate = (
            self.add("Sigmoid", [x], shape)
            if self.random.random() < 0.5
            else self.add("HardSigmoid", [x], shape, alpha=self.choose([1 / 6, 0.2]))
        )
        self.add("Mul", [x, gate], shape)

    def apply_constant_operand(self, x, shape):
        dimensions = [self.choose([1, 1, size]) for size in shape][self.random.integers(len(shape) + 1) :]
        op = self.choose(["Add", "Sub", "Mul", "Div", "Max"])
        neutral = np.full(dimensions, op in ("Mul", "Div"), np.float32)
        operand = self.add_constant(
            neutral if self.random.random() < 0.2 else np.array(self.random.uniform(0.5, 1.5, dimensions), np.float32)
        )
        self.add(op, [operand, x] if op != "Div" and self.random.random() < 0.3 else [x, operand], shape)

    def apply_two_tensors(self, x, shape):
        broadcastable_names = [
            name
            for name, other in self.shapes.items()
            if all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], other[::-1], strict=False))
        ]
        other = self.choose(broadcastable_names)
        self.add(self.choose(["Add", "Sub", "Min"]), [x, other], np.broadcast_shapes(shape, self.shapes[other]))

    def apply_transpose(self, x, shape):
        permutation = [int(axis) for axis in self.random.permutation(len(shape))]
        self.add("Transpose", [x], [shape[axis] for axis in permutation], perm=permutation)

    def apply_reshape(self, x, shape):
        remaining_size, sizes = int(np.prod(shape)), []
        for _ in range(self.choose([1, 2, 3, 3, 4])):
            sizes.append(self.choose([size for size in range(1, 7) if remaining_size % size == 0]))
            remaining_size //= sizes[-1]
        self.add("Reshape", [x, self.add_int64_list([*sizes, -1])], [*sizes, remaining_size])

    def apply_computed_reshape(self, x, shape):
        first = self.add("Gather", [self.add("Shape", [x]), self.add_int64_list([0])])
        self.add(
            "Reshape",
            [x, self.add("Concat", [first, self.add_int64_list([-1])], axis=0)],
            [shape[0], np.prod(shape[1:])],
        )

    def apply_unit_axis(self, x, shape):
        if 1 in shape and len(shape) > 1:
            axis = shape.index(1)
            self.add_with_axes("Squeeze", x, [axis], shape[:axis] + shape[axis + 1 :])
        elif len(shape) < 5:
            (axis,) = self.draw_integers(0, len(shape), 1)
            self.add_with_axes("Unsqueeze", x, [axis], [*shape[:axis], 1, *shape[axis:]])

    def apply_slice(self, x, shape):
        (axis,) = self.draw_integers(0, len(shape) - 1, 1)
        (start, end), step = self.draw_integers(-shape[axis], shape[axis] + 1, 2), self.choose([1, 1, 2, -1, -2])
        if size := len(range(shape[axis])[start:end:step]):
            self.add(
                "Slice",
                [x, *(self.add_int64_list([n]) for n in (start, end, axis - len(shape), step))],
                [*shape[:axis], size, *shape[axis + 1 :]],
            )

    def apply_concat(self, x, shape):
        (axis,) = self.draw_integers(0, len(shape) - 1, 1)
        other = self.choose([name for name, dimensions in self.shapes.items() if dimensions == shape])
        self.add("Concat", [x, other], [*shape[:axis], 2 * shape[axis], *shape[axis + 1 :]], axis=axis)

    def apply_gather(self, x, shape):
        (axis,) = self.draw_integers(0, len(shape) - 1, 1)
        self.add(
            "Gather",
            [x, self.add_int64_list(self.draw_integers(-shape[axis], shape[axis] - 1, 3))],
            [*shape[:axis], 3, *shape[axis + 1 :]],
            axis=axis,
        )

    def apply_pad(self, x, shape):
        mode = self.choose(["constant", "constant", "edge", "reflect"])
        pads = [
            0 if axis < len(shape) - 2 else self.draw_integers(0, min(2, size - 1), 1)[0]
            for _ in range(2)
            for axis, size in enumerate(shape)
        ]
        pad_value = [self.add_scalar(self.choose([0, 0, 1.5]))] if mode == "constant" else []
        padded_shape = [size + pads[axis] + pads[len(shape) + axis] for axis, size in enumerate(shape)]
        self.choose([self.apply_conv, self.apply_pool])(
            self.add("Pad", [x, self.add_int64_list(pads), *pad_value], padded_shape, mode=mode), padded_shape
        )

    def apply_reduce(self, x, shape):
        axes = sorted(set(self.draw_integers(0, len(shape) - 1, 2)))
        keep_dims = len(axes) == len(shape) or self.random.random() < 0.6
        result = [1 if axis in axes else size for axis, size in enumerate(shape) if keep_dims or axis not in axes]
        self.add_with_axes(
            self.choose(["ReduceMean", "ReduceMax"]), x, axes, result, since_opset=18, keepdims=int(keep_dims)
        )

    def apply_softmax(self, x, shape):
        self.add(
            self.choose(["Softmax", "LogSoftmax"]),
            [x],
            shape,
            axis=self.draw_integers(-len(shape), len(shape) - 1, 1)[0],
        )

    def apply_casts(self, x, shape):
        flags = self.add(
            "Cast",
            [self.add("Greater", [x, self.add_scalar(100)])],
            to=self.choose([TensorProto.INT32, TensorProto.FLOAT]),
        )
        self.add("Sub", [x, self.add("Cast", [flags], to=TensorProto.FLOAT)], shape)

    def apply_matmul(self, x, shape):
        columns = self.choose([shape[-1], 3])
        if len(shape) > 1 and shape[-1] <= 30:
            result = [*shape[:-1], columns]
            self.apply_constant_operand(
                self.add("MatMul", [x, self.add_random_constant(shape[-1], columns)], result), result
            )

    def draw_window(self, shape, dilated):
        size = [self.draw_integers(1, min(3, length), 1)[0] for length in shape[2:]]
        dilations = [
            2 if dilated and 2 * dimensions - 1 <= length and self.random.random() < 0.3 else 1
            for dimensions, length in zip(size, shape[2:], strict=True)
        ]
        strides, pads = (
            self.draw_integers(1, 2, len(size)),
            [self.draw_integers(0, dimensions - 1, 1)[0] for dimensions in size * 2],
        )
        slide_ranges = [
            length + pads[i] + pads[len(size) + i] - (size[i] - 1) * dilations[i] - 1
            for i, length in enumerate(shape[2:])
        ]
        attributes = {"kernel_shape": size, "strides": strides, "pads": pads} | (
            {"dilations": dilations} if dilated else {}
        )
        return attributes, [length // stride + 1 for length, stride in zip(slide_ranges, strides, strict=True)]

    def add_epilogue(self, y, shape):
        if self.random.random() < 0.5:
            variance = self.add_constant(np.array(self.random.uniform(0.5, 2, shape[1]), np.float32))
            y = self.add(
                "BatchNormalization", [y, *(self.add_random_constant(shape[1]) for _ in range(3)), variance], shape
            )
        self.choose([self.apply_constant_operand, self.apply_activation, self.apply_two_tensors])(y, shape)

    def apply_conv(self, x, shape):
        if 3 <= len(shape) <= 5 and shape[1] <= 12:
            attributes, spatial_shape = self.draw_window(shape, dilated=True)
            groups = self.choose([count for count in range(1, shape[1] + 1) if shape[1] % count == 0])
            result = [shape[0], groups * self.choose([1, 2]), *spatial_shape]
            inputs = [
                x,
                self.add_random_constant(result[1], shape[1] // groups, *attributes["kernel_shape"]),
                self.add_random_constant(result[1]),
            ]
            self.add_epilogue(
                self.add("Conv", inputs[: self.choose([2, 3])], result, group=groups, **attributes), result
            )

    def apply_conv_transpose(self, x, shape):
        if 3 <= len(shape) <= 4 and shape[1] <= 12:
            size, strides = self.draw_integers(2, 3, len(shape) - 2), self.draw_integers(1, 2, len(shape) - 2)
            pads, output_padding = (
                self.draw_integers(0, 1, len(size)) + [0] * len(size),
                [self.draw_integers(0, stride - 1, 1)[0] for stride in strides],
            )
            groups = self.choose([1, shape[1]])
            spatial_shape = [
                (length - 1) * strides[i] + size[i] - pads[i] + output_padding[i] for i, length in enumerate(shape[2:])
            ]
            result = [shape[0], 2 * groups, *spatial_shape]
            inputs = [x, self.add_random_constant(shape[1], 2, *size), self.add_random_constant(2 * groups)]
            self.add_epilogue(
                self.add(
                    "ConvTranspose",
                    inputs,
                    result,
                    group=groups,
                    strides=strides,
                    pads=pads,
                    output_padding=output_padding,
                ),
                result,
            )

    def apply_pool(self, x, shape):
        if 3 <= len(shape) <= 5:
            attributes, spatial_shape = self.draw_window(shape, dilated=False)
            op, extra_attributes = self.choose(
                [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
            )
            self.add(op, [x], [*shape[:2], *spatial_shape], **attributes, **extra_attributes)

    def apply_resize(self, x, shape):
        if len(shape) == 4:
            result = [*shape[:2], *(self.choose([2 * size, size + 1, max(size - 1, 2)]) for size in shape[2:])]
            mode = self.choose(["half_pixel", "asymmetric", "align_corners"])
            unused = self.add_constant(np.zeros(0, np.float32)) if self.opset < 13 else ""
            self.add(
                "Resize",
                [x, unused, unused, self.add_int64_list(result)],
                result,
                mode=self.choose(["linear", "nearest"]),
                coordinate_transformation_mode=mode,
            )

    def make_body(self, x, shape, inputs=(), condition_names=()):
        """Returns a subgraph that captures outer values and has one result of `shape`."""
        inner = RandomGraph(
            self.random,
            self.opset,
            f"{self.prefix}{len(self.nodes)}_{self.random.integers(10**6)}_",
            {**self.shapes, x: shape},
        )
        inner.add_random_nodes(3)
        mean = inner.add("ReduceMean", [list(inner.shapes)[-1]], keepdims=0)
        result = inner.add("Tanh", [inner.add("Add", [x, mean])])
        outputs = [
            helper.make_tensor_value_info(inner.add("Identity", [name]), TensorProto.BOOL, [])
            for name in condition_names
        ]
        return helper.make_graph(
            inner.nodes,
            inner.prefix,
            inputs,
            [*outputs, helper.make_tensor_value_info(result, TensorProto.FLOAT, shape)],
            inner.weights,
        )

    def apply_control(self, x, shape):
        if self.prefix.count("_") > 2 or self.random.random() < 0.5:
            return
        if self.random.random() < 0.5:
            dynamic = self.add(
                "Greater", [self.add("ReduceMax", [x], keepdims=0), self.add_scalar(self.choose([-1e6, 1e6]))]
            )
            condition = self.choose([dynamic, self.add_constant(np.array(True)), self.add_constant(np.array(False))])
            self.add(
                "If", [condition], shape, then_branch=self.make_body(x, shape), else_branch=self.make_body(x, shape)
            )
            return
        iteration, loop_condition, state = (
            f"{self.prefix}{len(self.nodes)}_{name}" for name in ("iteration", "condition", "state")
        )
        types = [
            (iteration, TensorProto.INT64, []),
            (loop_condition, TensorProto.BOOL, []),
            (state, TensorProto.FLOAT, shape),
        ]
        body = self.make_body(state, shape, [helper.make_tensor_value_info(*item) for item in types], [loop_condition])
        self.add("Loop", [self.add_int64_list(self.choose([0, 1, 3])), "", x], shape, body=body)


def make_random_model(seed):
    """A model, and inputs for it."""
    random = np.random.default_rng(seed)
    graph = RandomGraph(random, opset=int(random.choice([11, 13, 17, 21])))
    shape = graph.choose([[1, 3, 3, 3], [2, 4, 5, 6], [1, 4, 4, 4], [2, 2, 6], [1, 2, 3, 4, 3]])
    graph.shapes = {"x": shape, "z": shape}
    graph.add_random_nodes(random.integers(8, 40))
    computed_names = list(graph.shapes)[2:]
    outputs = dict.fromkeys([*(graph.choose(computed_names) for _ in range(random.integers(3))), computed_names[-1]])
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, graph.shapes[name]) for name in names]
        for names in ("xz", outputs)
    ]
    opsets = [helper.make_opsetid("", graph.opset)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "random", *ports, graph.weights), opset_imports=opsets, ir_version=10
    )
    onnx.checker.check_model(model)
    return model, {name: random.standard_normal(shape).astype(np.float32) for name in "xz"}

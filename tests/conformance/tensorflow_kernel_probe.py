"""Probes TensorFlow's CPU kernels. `tensorflow_kernels` calls these functions through `call_in_tensorflow`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

ELEMENT_TYPES = {
    "boolean": tf.bool, "i8": tf.int8, "i16": tf.int16, "i32": tf.int32, "i64": tf.int64, "u8": tf.uint8,
    "u16": tf.uint16, "u32": tf.uint32, "u64": tf.uint64, "f16": tf.float16, "bf16": tf.bfloat16, "f32": tf.float32,
    "f64": tf.float64, "c64": tf.complex64, "c128": tf.complex128, "string": tf.string,
}  # fmt: skip
MAX_PROBED_RANK = 13
"""oneDNN's tensors have 12 axes at most. An op that takes one more counts as unlimited."""
RANK_PROBES: dict[str, Callable[[Any, int], list[Any]]] = {
    "ArgMax": lambda x, _: [x, 1],
    "ArgMin": lambda x, _: [x, 1],
    "BatchMatMulV2": lambda x, _: [x, x],
    "BiasAdd": lambda x, _: [x, tf.zeros([2], x.dtype)],
    "ConcatV2": lambda x, _: [[x, x], 1],
    "Cumprod": lambda x, _: [x, 1],
    "Cumsum": lambda x, _: [x, 1],
    "GatherV2": lambda x, _: [x, [1, 0], 1],
    "MirrorPad": lambda x, rank: [x, [[1, 0]] * rank, "REFLECT"],
    "PadV2": lambda x, rank: [x, [[1, 0]] * rank, tf.zeros([], x.dtype)],
    "StridedSlice": lambda x, rank: [x, [1] * rank, [-3] * rank, [-1] * rank],
    "Tile": lambda x, rank: [x, [2] + [1] * (rank - 1)],
    "TopKV2": lambda x, _: [x, 1],
    "Transpose": lambda x, rank: [x, list(range(rank))[::-1]],
    "Where": lambda x, _: [x],
    "BroadcastTo": lambda x, rank: [x, [2] * rank],
    "SplitV": lambda x, _: [x, [1, 1], 1, 2],
    "AddN": lambda x, _: [[x, x]],
    **{name: lambda x, rank: [x, list(range(0, rank, 2))] for name in ("Max", "Mean", "Min", "Prod", "Sum")},
}
"""The arguments of the ops that take more than one tensor, from such a tensor and its rank."""


def apply_op(name: str, x: Any, rank: int) -> Any:
    function = getattr(tf.raw_ops, name)
    arguments = RANK_PROBES[name](x, rank) if name in RANK_PROBES else [x]
    return function(**dict(zip(inspect.signature(function).parameters, arguments, strict=False)))


def is_implemented(name: str, dtype: Any) -> bool:
    """Some kernels are registered for every type, and then fail on those that they lack."""
    try:
        if name in RANK_PROBES:
            apply_op(name, tf.zeros([2, 2], dtype), 2)
    except tf.errors.UnimplementedError:
        return False
    return True


def has_kernel(definition: Any, attribute_name: str, type_code: int) -> bool:
    attribute = next(attribute for attribute in definition.attr if attribute.name == attribute_name)
    if attribute.HasField("allowed_values") and type_code not in attribute.allowed_values.list.type:
        return False
    return any(
        all(type_code in rule.allowed_values.list.type for rule in kernel.constraint if rule.name == attribute_name)
        for kernel in kernels.get_registered_kernels_for_op(definition.name).kernel
        if kernel.device_type == "CPU" and not kernel.label
    )


def list_kernel_types(names: list[str]) -> list[tuple[str, int, list[str]]]:
    """For each name that is an op: the index of its data operand, or -1 for its output, and that operand's types."""
    rows = []
    for definition in filter(None, map(op_def_registry.get, names)):
        operands = [*enumerate(definition.input_arg), *((-1, output) for output in definition.output_arg[:1])]
        for attribute in ("dtype", "T", "Tparams", "Tidx"):
            index = next((index for index, operand in operands if operand.type_attr == attribute), None)
            if index is None:
                continue
            types = [
                name
                for name, dtype in ELEMENT_TYPES.items()
                if has_kernel(definition, attribute, dtype.as_datatype_enum) and is_implemented(definition.name, dtype)
            ]
            rows.append((definition.name, index, types))
            if index >= 0 and definition.output_arg[0].type == tf.float32.as_datatype_enum:
                rows.append((definition.name, -1, ["f32"]))
            break
    return rows


def runs_at_rank(name: str, rank: int) -> bool:
    """In a graph, since only those get oneDNN's kernels for every op."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [2] * rank)
        try:
            session.run(apply_op(name, x, rank), {x: np.ones([2] * rank, np.float32)})
        except (tf.errors.OpError, ValueError):
            return False
    return True


def is_unary_float_op(name: str) -> bool:
    definition = op_def_registry.get(name)
    required = [attribute.name for attribute in definition.attr if not attribute.HasField("default_value")]
    is_unary = len(definition.input_arg) == 1 and set(required) <= {"T"} and name != "LRN"
    return is_unary and has_kernel(definition, "T", tf.float32.as_datatype_enum)


def find_max_ranks(names: list[str]) -> dict[str, int]:
    """The limit of each op whose kernel has one."""
    probed = [name for name in names if name in RANK_PROBES or is_unary_float_op(name)]
    ranks = {name: next(rank for rank in range(MAX_PROBED_RANK, 1, -1) if runs_at_rank(name, rank)) for name in probed}
    return {name: rank for name, rank in ranks.items() if rank < MAX_PROBED_RANK}

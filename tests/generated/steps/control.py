"""Loops that permute their state or run zero times, and branches."""

import numpy as np
from onnx import helper

from ..graph import require


def make_value_info(name, dtype, shape):
    sizes = None if shape is None else [size if isinstance(size, int) else None for size in shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), sizes)


def draw_node(graph, operand_names, output_name, dtype):
    """Computes a value from any of the operands, or copies one."""
    op_types = ["Xor", "Not"] if dtype == np.bool_ else ["Add", "Sub", "Max", "Abs"]
    op_type = graph.choose([*op_types, "Identity", "Identity"])
    operand_count = 1 if op_type in ("Not", "Abs", "Identity") else 2
    return helper.make_node(op_type, [graph.choose(operand_names) for _ in range(operand_count)], [output_name])


def add_loop(graph, x):
    prefix = f"loop{len(graph.tensors)}_"
    initial = [x, *(graph.choose([x, graph.add_data(x.shape, x.dtype)]) for _ in range(graph.draw_integer(0, 2)))]
    states = [f"{prefix}state{index}" for index in range(len(initial))]
    # The shape of a scan output after zero iterations is known only if it is static.
    results = [f"{prefix}result{index}" for index in range(len(states) + (x.is_static and graph.flip_coin()))]
    nodes = [draw_node(graph, [*states, *states, x.name], name, x.dtype) for name in results]
    iteration, condition, next_condition = (prefix + name for name in ("iteration", "condition", "next_condition"))
    captures = [x]
    initial_condition = None
    if graph.flip_coin(0.4):
        captures.append(graph.add_operand(graph.draw_integer(0, 2), input_probability=0.5))
        nodes.append(helper.make_node("Less", [iteration, captures[-1].name], [next_condition]))
        initial_condition = graph.add_operand(graph.flip_coin(0.8), np.bool_, 0.4)
    else:
        nodes.append(helper.make_node("Identity", [condition], [next_condition]))
    body = helper.make_graph(
        nodes,
        prefix + "body",
        [
            make_value_info(iteration, np.int64, []),
            make_value_info(condition, np.bool_, []),
            *(make_value_info(n, x.dtype, x.shape) for n in states),
        ],
        [make_value_info(next_condition, np.bool_, []), *(make_value_info(name, x.dtype, x.shape) for name in results)],
    )
    counts = [np.int64(graph.choose([0, 1, 2, 3, 4])) for _ in x.values]
    count = graph.add_input(counts) if graph.flip_coin() else graph.add_constant(counts[0])
    operands = [count, initial_condition, *initial]
    return graph.choose(graph.add_node("Loop", operands, len(results), captures=captures, body=body))


def add_branch(graph, x):
    prefix = f"branch{len(graph.tensors)}_"
    other = graph.add_data(x.shape, x.dtype)
    branches = {}
    for key in ("then_branch", "else_branch"):
        node = draw_node(graph, [x.name, other.name], prefix + key, x.dtype)
        if x.rank > 0 and graph.flip_coin(0.2):
            node = helper.make_node("Concat", [x.name, other.name], [prefix + key], axis=0)
        branches[key] = helper.make_graph(
            [node], prefix + key, [], [make_value_info(prefix + key, x.dtype, [None] * x.rank)]
        )
    if graph.flip_coin():
        condition = graph.add_input([np.bool_(graph.flip_coin()) for _ in x.values])
    else:
        require(x.rank > 0)
        condition = graph.add("Greater", [graph.add_dimension(x, 0), graph.add_constant([2], np.int64)])
    return graph.add("If", [condition], captures=[x, other], **branches)

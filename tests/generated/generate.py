"""Grows a small graph from a seed."""

import numpy as np

from .case import GeneratedCase
from .graph import ALL_TYPES, Graph
from .oracle import RejectedError
from .steps import control, elementwise, layers, movement, patterns, quantized, reductions

FAMILIES = [control, elementwise, layers, movement, patterns, quantized, reductions]
STEP_WEIGHTS = {elementwise.add_unary: 8, elementwise.add_binary: 5, layers.add_pool: 2, layers.add_convolution: 2}
MAX_ATTEMPT_COUNT = 12


def list_steps(families):
    """Each `add_*` function of a family applies one op or pattern to a tensor, or raises `RejectedError`."""
    steps = [step for family in families for name, step in vars(family).items() if name.startswith("add_")]
    return [step for step in steps for _ in range(STEP_WEIGHTS.get(step, 1))]


def add_first_input(graph):
    dtype = np.float32 if graph.flip_coin(0.55) else graph.choose(ALL_TYPES)
    rank = graph.choose([0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5, 5, 6, 7, 8])
    return graph.add_input(graph.draw_arrays(graph.draw_shape(rank), dtype))


def try_step(graph, step, x):
    """The result of `step` on `x`, or on a new input if `x` is None. Returns None if every attempt is rejected."""
    tensor_count = len(graph.tensors)
    for _ in range(MAX_ATTEMPT_COUNT if x is None else 3):
        try:
            with np.errstate(all="ignore"):
                return step(graph, x or add_first_input(graph))
        except RejectedError:
            del graph.tensors[tensor_count:]
    return None


def generate_case(seed):
    graph = Graph(seed)
    results = []
    step_count = graph.choose([1, 2, 2, 3, 3, 4, 6])
    while not results:
        results += filter(None, [try_step(graph, graph.choose(list_steps(FAMILIES)), None)])
    for _ in range(MAX_ATTEMPT_COUNT):
        if len(results) < step_count:
            x = results[-1] if graph.flip_coin(0.8) else graph.choose(graph.list_usable_tensors())
            # Other ops can amplify a quantized result's error beyond its tolerance.
            step = graph.choose(list_steps([quantized] if "quantized" in x.tags else FAMILIES))
            results += filter(None, [try_step(graph, step, x)])
    consumed = {operand for x in graph.tensors for operand in x.operands}
    outputs = [
        x
        for x in graph.list_usable_tensors()
        if x.node and (x is results[-1] or graph.flip_coin(0.05 if x in consumed else 0.9))
    ]
    return GeneratedCase(graph.opset, tuple(outputs))

"""Models that are large in one respect: many nodes, or many bytes."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.conformance.cases import Array, Case

TOPOLOGIES = ["chain", "wide", "shared"]


def save_case(nodes: list[onnx.NodeProto], weights: list[TensorProto], path: Path, x: Array, y: Array) -> Case:
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name in ("x", nodes[-1].output[0])]
    graph = helper.make_graph(nodes, path.stem, ports[:1], ports[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return Case(path.stem, path, [({"x": x}, {ports[1].name: y.astype(np.float32)})])


def make_many_node_case(topology: str, count: int, path: Path) -> Case:
    """`chain`: one constant per node. `shared`: one constant for all. `wide`: parallel nodes, then a sum."""
    random = np.random.default_rng(0)
    x = random.random((1, 8), np.float32)
    constant = random.random(8, np.float32)
    nodes, weights, results = [], [numpy_helper.from_array(constant, "c")], [x]
    for index in range(count - 1):
        source, operand = ("x", x) if topology == "wide" or index == 0 else (f"t{index - 1}", results[-1])
        if topology != "wide" and index % 2 == 1:
            nodes.append(helper.make_node("Tanh", [source], [f"t{index}"]))
            results.append(np.tanh(operand))
            continue
        if topology != "shared":
            constant = random.random(8, np.float32)
            weights.append(numpy_helper.from_array(constant, f"c{index}"))
        nodes.append(helper.make_node("Mul" if index % 4 else "Add", [source, weights[-1].name], [f"t{index}"]))
        results.append(operand * constant if index % 4 else operand + constant)
    summand_count = len(nodes) if topology == "wide" else 1
    nodes.append(helper.make_node("Sum", [node.output[0] for node in nodes[-summand_count:]], ["y"]))
    return save_case(nodes, weights, path, x, np.array(np.sum(results[-summand_count:], 0, np.float64)))


def make_large_weight_case(gigabytes: int, path: Path) -> Case:
    """Dense layers with external weights, each followed by a scale that `optimize` folds into them."""
    width = 8192
    random = np.random.default_rng(0)
    nodes, weights, previous = [], [], "x"
    x = y = random.random((1, width), np.float32)
    with path.with_suffix(".weights").open("wb") as data:
        for layer in range(round(gigabytes * 1e9 / (4 * width * width))):
            matrix = TensorProto(
                name=f"w{layer}", dims=[width, width], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL
            )
            matrix.external_data.add(key="location", value=path.with_suffix(".weights").name)
            matrix.external_data.add(key="offset", value=str(data.tell()))
            matrix.external_data.add(key="length", value=str(4 * width * width))
            entries, scale = (
                (random.random((width, width), np.float32) - 0.5) / 25,
                random.random(width, np.float32) + 0.5,
            )
            entries.tofile(data)
            y = np.tanh(y @ entries * scale)
            weights += [matrix, numpy_helper.from_array(scale, f"s{layer}")]
            nodes += [
                helper.make_node("MatMul", [previous, f"w{layer}"], [f"p{layer}"]),
                helper.make_node("Mul", [f"p{layer}", f"s{layer}"], [f"q{layer}"]),
                helper.make_node("Tanh", [f"q{layer}"], [previous := f"t{layer}"]),
            ]
    return save_case(nodes, weights, path, x, y)

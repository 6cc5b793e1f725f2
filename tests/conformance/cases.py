"""Loads conformance cases: a model, its ports, and inputs with their expected outputs."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from nnx_runtimes.program import Array as Array
from nnx_runtimes.program import Arrays as Arrays

from .tensorflow_runtime import find_tensorflow_model

Runtime = Callable[[Path, Arrays], Arrays]
"""Runs a model on inputs by name, and returns the outputs in port order."""

SUPPORTED_PORT_TYPES = {
    getattr(TensorProto, name)
    for name in [
        "FLOAT16",
        "FLOAT",
        "DOUBLE",
        "BOOL",
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    ]
}
MODEL_FILES = {
    "onnx": "model.onnx",
    "nnef": "model.nnef",
    "tflite": "model.tflite",
    "tensorflow": "model.pb",
    "openvino": "model.xml",
    "caffe": "model.prototxt",
    "caffe2": "model.caffe2",
}
"""The model's file name, keyed by the name of the format's directory."""
NONDETERMINISTIC_OPS = {"Bernoulli", "Multinomial", "ImageDecoder"}


@dataclass
class Case:
    name: str
    model: Path
    samples: list[tuple[Arrays, Arrays]]
    """Pairs of inputs and expected outputs, each in port order."""
    tags: set[str] = field(default_factory=set)
    spread: float = 0
    """The relative error between the source runtime's own kernel implementations."""

    @property
    def format(self) -> str:
        return self.model.suffixes[0][1:] if self.model.suffix else self.model.name


def load_arrays(path: Path, names: list[str]) -> Arrays:
    with np.load(path) as archive:
        return {name: archive[name] for name in names}


def load_case(directory: Path) -> Case:
    """Loads a case in the layout of the corpus and the zoo."""
    description = json.loads((directory / "case.json").read_text())
    samples = [
        (
            load_arrays(directory / path.name.replace("expected", "inputs"), description["inputs"]),
            load_arrays(path, description["outputs"]),
        )
        for path in sorted(directory.glob("expected*.npz"), reverse=True)
    ]
    candidates = [*MODEL_FILES.values(), "saved_model", "model.pbtxt", "model.meta"]
    model_file_name = MODEL_FILES.get(directory.parent.name)
    if directory.parent.name == "tensorflow":
        model = find_tensorflow_model(directory)
    else:
        model = directory / (model_file_name or next(name for name in candidates if (directory / name).exists()))
    return Case(
        f"{directory.parent.name}/{directory.name}",
        model,
        samples,
        set(description["tags"]),
        description.get("spread", 0),
    )


def list_case_directories(root: Path) -> list[Path]:
    return sorted(path.parent for kind in MODEL_FILES for path in (root / kind).glob("*/expected.npz"))


def list_fault_directories(root: Path, target: str) -> list[Path]:
    """The cases below `root` whose case.json lists `target`."""
    return [
        path.parent for path in sorted(root.glob("*/case.json")) if target in json.loads(path.read_text())["targets"]
    ]


def walk_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk_nodes(attribute.g)


def is_in_node_suite(directory: Path) -> bool:
    graph = onnx.load(directory / "model.onnx").graph
    return (
        "training" not in directory.name
        and all(port.type.tensor_type.elem_type in SUPPORTED_PORT_TYPES for port in [*graph.input, *graph.output])
        and not any(
            node.domain not in ("", "ai.onnx")
            or node.op_type.startswith("Random")
            or node.op_type in NONDETERMINISTIC_OPS
            for node in walk_nodes(graph)
        )
    )


@cache
def list_node_test_directories() -> list[Path]:
    tests = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
    return [directory for directory in sorted(tests.iterdir()) if is_in_node_suite(directory)]


def load_node_case(directory: Path, temporary_directory: Path) -> Case:
    """One of ONNX's node tests. Its small inputs after the first become initializers, as they are in real models."""
    model = onnx.load(directory / "model.onnx")

    def load_tensor(kind: str, index: int) -> Array:
        return numpy_helper.to_array(onnx.load_tensor(directory / "test_data_set_0" / f"{kind}_{index}.pb"))

    feeds = {}
    for index, port in enumerate(list(model.graph.input)):
        array = load_tensor("input", index)
        if index > 0 and array.ndim <= 1 and array.size <= 8:
            model.graph.initializer.append(numpy_helper.from_array(array, port.name))
            model.graph.input.remove(port)
        else:
            feeds[port.name] = array
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, temporary_directory / "source.onnx")
    expected = {port.name: load_tensor("output", index) for index, port in enumerate(model.graph.output)}
    return Case(directory.name.removeprefix("test_"), temporary_directory / "source.onnx", [(feeds, expected)])

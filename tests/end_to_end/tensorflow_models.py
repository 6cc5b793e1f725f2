"""Builds and runs models in TensorFlow. Tests call these functions through `call_in_tensorflow`."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.framework import op_def_registry

Arrays = dict[str, NDArray[Any]]
v1 = tf.compat.v1


class Script:
    """Runs a test's lines of Python, with short names for inputs and weights."""

    def __init__(self, directory: Path) -> None:
        self.random = np.random.default_rng(0)
        self.feeds: Arrays = {}
        self.names = {"tf": tf, "v1": v1, "op": tf.raw_ops, "np": np, "directory": str(directory)}
        self.names |= {
            "x": self.add_random_input,
            "feed": self.add_input,
            "w": self.make_weights,
            "gradients": self.compute_gradients,
        }

    def make_weights(self, *shape: int) -> NDArray[np.float32]:
        return np.array(self.random.standard_normal(shape), np.float32)

    def add_input(self, values: object, dtype: str | None = None, shape: list[int | None] | None = None) -> Any:
        array = np.asarray(tf.make_ndarray(tf.make_tensor_proto(values, dtype)))
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        return v1.placeholder(array.dtype, shape or array.shape, name)

    def add_random_input(self, *shape: int) -> Any:
        """A negative size becomes a dynamic dimension in the file."""
        return self.add_input(
            self.make_weights(*map(abs, shape)), shape=[size if size >= 0 else None for size in shape]
        )

    def compute_gradients(self, function: Any, *inputs: Any) -> list[Any]:
        y = function(*inputs)
        weighted = y * self.make_weights(*(size or 1 for size in y.shape))
        return [tf.convert_to_tensor(item) for item in tf.gradients(tf.reduce_sum(weighted), inputs)]

    def run(self, source: str) -> Any:
        """Returns the value of the last line."""
        *lines, last = textwrap.dedent(source).strip().split("\n")
        exec("\n".join(lines), self.names)
        return eval(last, self.names)


@contextmanager
def use_control_flow_version(version: int) -> Iterator[None]:
    if version == 1:
        v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def write_graph(source: str, model: Path, version: int) -> tuple[Arrays, Arrays]:
    """A checkpoint, or a GraphDef without its default attributes. Returns the inputs and the outputs.

    `with_defaults.pb` beside a GraphDef has every attribute.
    """
    script = Script(model.parent)
    with use_control_flow_version(version), tf.Graph().as_default() as graph:
        outputs = [tf.identity(y, f"y{i}") for i, y in enumerate(tf.nest.flatten(script.run(source)))]
        with v1.Session() as session:
            if model.suffix == ".meta":
                session.run(v1.global_variables_initializer())
                v1.train.Saver(sharded=True).save(session, str(model.with_suffix("")))
            else:
                graph_def = v1.train.export_meta_graph(graph=graph, strip_default_attrs=True).graph_def
                tf.io.write_graph(graph_def, str(model.parent), model.name, as_text=model.suffix == ".pbtxt")
                model.with_name("with_defaults.pb").write_bytes(graph.as_graph_def().SerializeToString())
            results = session.run(outputs, {f"{name}:0": array for name, array in script.feeds.items()})
    return script.feeds, {y.op.name: np.asarray(result) for y, result in zip(outputs, results, strict=True)}


def overwrite_graph(source: str, model: Path) -> None:
    """For a graph that the CPU's kernels cannot run."""
    with tf.Graph().as_default() as graph:
        for i, y in enumerate(tf.nest.flatten(Script(model.parent).run(source))):
            tf.identity(y, f"y{i}")
    model.write_bytes(graph.as_graph_def().SerializeToString())


def evaluate(source: str, directory: Path) -> Any:
    """Runs `source` eagerly, and converts tensors in the result to NumPy arrays."""
    result = Script(directory).run(source)
    return tf.nest.map_structure(lambda item: np.asarray(item) if tf.is_tensor(item) else item, result)


def list_attributes(names: list[str]) -> dict[str, list[str]]:
    """The attributes of each name that is a registered op."""
    definitions = filter(None, map(op_def_registry.get, names))
    return {definition.name: [attribute.name for attribute in definition.attr] for definition in definitions}

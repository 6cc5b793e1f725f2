"""What `tensorflow_runtime` calls in its worker process."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from nnx_runtimes.program import Arrays
from nnx_runtimes.tensorflow_runtime import create_session, load_graph, load_saved_model, select_signature


def run_graph(model: Path, feeds: Arrays, optimize: bool) -> Arrays:
    return load_graph(model, optimize=optimize)(feeds)


def call_saved_model(model: Path, calls: list[Arrays]) -> list[Arrays]:
    """Loads the model once, and calls it with each set of inputs."""
    return list(map(load_saved_model(model).run, calls))


def run_saved_model(model: Path, feeds: Arrays, optimize: bool) -> Arrays:
    if optimize:
        return call_saved_model(model, [feeds])[0]
    # A session loads several times as fast as `tf.saved_model.load`.
    with create_session(optimize) as session:
        signature = select_signature(tf.compat.v1.saved_model.load(session, ["serve"], str(model)).signature_def, "")
        fetches = {key: port.name for key, port in signature.outputs.items()}
        results = session.run(fetches, {signature.inputs[key].name: x for key, x in feeds.items()})
    return {name: np.asarray(result) for name, result in results.items()}

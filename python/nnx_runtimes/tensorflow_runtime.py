"""TensorFlow. It needs a process of its own, since it does not share one with PyTorch or LiteRT."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

from .program import Arrays, Program


def create_session(optimize: bool) -> Any:
    """A session of a new graph. Without `optimize`, it runs neither Grappler nor the older graph optimizer."""
    config = tf.compat.v1.ConfigProto()
    if not optimize:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return tf.compat.v1.Session(graph=tf.Graph(), config=config)


def import_graph(model: Path, session: Any) -> None:
    with session.graph.as_default():
        if model.suffix == ".meta":
            if saver := tf.compat.v1.train.import_meta_graph(str(model), clear_devices=True):
                saver.restore(session, str(model.with_suffix("")))
        elif model.suffix == ".pbtxt":
            tf.import_graph_def(text_format.Parse(model.read_text(), tf.compat.v1.GraphDef()), name="")
        else:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(model.read_bytes()), name="")


def get_tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def load_graph(model: Path, output_names: list[str] | None = None, optimize: bool = True) -> Program:
    """Loads a GraphDef or a checkpoint, of which any tensor may be fed. The default outputs are the unread nodes."""
    session = create_session(optimize)
    import_graph(model, session)
    nodes = session.graph.get_operations()
    fetched_names = output_names or [
        node.name for node in nodes if node.type != "Placeholder" and not any(y.consumers() for y in node.outputs)
    ]
    fetches = [get_tensor_name(name) for name in fetched_names]

    def run(feeds: Arrays) -> Arrays:
        results = session.run(fetches, {get_tensor_name(name): x for name, x in feeds.items()})
        return {name: np.asarray(result) for name, result in zip(fetched_names, results, strict=True)}

    return Program([node.name for node in nodes if node.type == "Placeholder"], run)


def select_signature(signatures: Any, key: str) -> Any:
    return signatures[key] if key else signatures.get("serving_default") or next(iter(signatures.values()))


def load_saved_model(model: Path, key: str = "") -> Program:
    """Loads the signature `key`, or the default one. A signature's ports are unordered."""
    loaded = tf.saved_model.load(str(model))

    def run(feeds: Arrays) -> Arrays:
        # The signature has only weak references to the variables, so this function refers to `loaded`.
        results = select_signature(loaded.signatures, key)(**{name: tf.constant(x) for name, x in feeds.items()})
        return {name: np.asarray(result) for name, result in results.items()}

    return Program(sorted(select_signature(loaded.signatures, key).structured_input_signature[1]), run)

"""Makes the zoo's Keras networks, as TFLite, SavedModel and frozen-graph cases.

TensorFlow does not share a process with PyTorch or LiteRT.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

NETWORKS = {"keras_resnet50": keras.applications.ResNet50, "keras_mobilenet_v2": keras.applications.MobileNetV2}
IMAGE_SHAPE = (224, 224, 3)

ExportedModel = tuple[str, str, Callable[[Any], Any]]
"""A model's input and output names, and a function that runs it in its own runtime."""


def make_seeded_network(name: str, random: np.random.Generator) -> Any:
    keras.utils.set_random_seed(0)
    network = NETWORKS[name](weights=None, input_shape=IMAGE_SHAPE)
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(random.normal(0, 0.05, layer.beta.shape))
    network(random.standard_normal((8, *IMAGE_SHAPE), np.float32), training=True)
    return network


def write_tflite(network: Any, directory: Path) -> ExportedModel:
    (directory / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(network).convert())
    interpreter = tf.lite.Interpreter(str(directory / "model.tflite"))
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()

    def run(image: Any) -> Any:
        interpreter.set_tensor(source["index"], image)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return source["name"], result["name"], run


def write_saved_model(network: Any, directory: Path) -> ExportedModel:
    network.export(str(directory / "saved_model"), verbose=False)
    loaded = tf.saved_model.load(str(directory / "saved_model"))
    signature = loaded.signatures["serving_default"]
    (source,), (result,) = signature.structured_input_signature[1], signature.structured_outputs
    return source, result, lambda image: loaded.signatures["serving_default"](**{source: image})[result].numpy()


def write_frozen_graph(network: Any, directory: Path) -> ExportedModel:
    traced = tf.function(network).get_concrete_function(tf.TensorSpec((None, *IMAGE_SHAPE), name="image"))
    frozen = convert_variables_to_constants_v2(traced)
    (directory / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    return "image", frozen.outputs[0].op.name, lambda image: frozen(tf.constant(image))[0].numpy()


CASES = {"tflite/{}": write_tflite, "tensorflow/{}": write_saved_model, "tensorflow/{}_frozen": write_frozen_graph}


def write_cases(name: str, zoo: Path) -> None:
    directories = {zoo / pattern.format(name): write for pattern, write in CASES.items()}
    missing = {directory: write for directory, write in directories.items() if not (directory / "case.json").exists()}
    if not missing:
        return
    random = np.random.default_rng(0)
    network = make_seeded_network(name, random)
    images = {suffix: random.standard_normal((1, *IMAGE_SHAPE), np.float32) for suffix in (".npz", ".1.npz")}
    for directory, write in missing.items():
        directory.mkdir(parents=True, exist_ok=True)
        source, result, run = write(network, directory)
        expected_outputs = []
        for suffix, image in images.items():
            expected_outputs.append(run(image))
            np.savez(directory / f"inputs{suffix}", allow_pickle=False, **{source: image})
            np.savez(directory / f"expected{suffix}", allow_pickle=False, **{result: expected_outputs[-1]})
        if np.abs(expected_outputs[0] - expected_outputs[1]).max() < 0.01 * expected_outputs[0].max():
            raise SystemExit(f"{name}: the output hardly depends on the input")
        (directory / "case.json").write_text(json.dumps({"inputs": [source], "outputs": [result], "tags": []}))


if __name__ == "__main__":
    for network_name in NETWORKS:
        write_cases(network_name, Path(sys.argv[1]))

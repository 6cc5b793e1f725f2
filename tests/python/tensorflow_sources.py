"""Converts live models in TensorFlow's worker process. Each function returns feeds and their expected output."""

import keras
import numpy as np
import tensorflow as tf

import nnx

RANDOM = np.random.default_rng(0)


def convert_keras_model(path):
    image = keras.Input((6, 5, 3), name="image")
    features = keras.layers.Dropout(0.5)(keras.layers.Conv2D(4, 3, activation="tanh")(image))
    model = keras.Model(image, keras.layers.Dense(2)(keras.layers.GlobalAveragePooling2D()(features)))
    assert nnx.convert(model, path, verify="runtime").verification.source_latency.runtime == "TensorFlow"
    x = RANDOM.standard_normal((3, 6, 5, 3), np.float32)
    return {"image": x}, model(x).numpy()


class Affine(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(RANDOM.standard_normal((4, 2), np.float32))

    def __call__(self, x, offset):
        return tf.tanh(x @ self.weights + offset)


def convert_tensorflow_module(path):
    module, feeds = Affine(), {"offset": np.float32([1, 2]), "x": RANDOM.standard_normal((3, 4), np.float32)}
    nnx.convert(module, path, example_inputs=(tf.TensorSpec([None, 4]), feeds["offset"]))
    return feeds, module(**feeds).numpy()

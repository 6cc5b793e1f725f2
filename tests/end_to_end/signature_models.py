"""One model with three signatures, which share a matrix and a counter, as TensorFlow saves and converts it."""

import json
import shutil
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ..conformance.isolation import run_isolated
from .support import make_random_tensor, run_nnx
from .tensorflow_support import run_eagerly

KERNEL_BYTE_COUNT = 64 * 96 * 4
CALLS = [
    ("serving_default", {"x": make_random_tensor(3, 64)}),
    ("count", {"step": make_random_tensor(96)}),
    ("embed", {"x": make_random_tensor(2, 64, seed=1), "gain": make_random_tensor(96, seed=1)}),
    ("count", {"step": make_random_tensor(96, seed=2)}),
    ("serving_default", {"x": make_random_tensor(1, 64, seed=3)}),
]
"""In this order on one loaded model, so that each call of `count` changes the next result of `serving_default`."""
KEYS = sorted({key for key, _ in CALLS})

SAVE_SCRIPT = """
    m = tf.Module()
    m.kernel, m.total = tf.Variable(w(64, 96) / 8), tf.Variable(w(96), name='total')
    open(directory + '/words.txt', 'w').write('cat dog')
    m.words = tf.saved_model.Asset(directory + '/words.txt')
    kernel = tf.constant(m.kernel.numpy())
    x_spec = tf.TensorSpec([None, 64], name='x')
    gain_spec, step_spec = tf.TensorSpec([96], name='gain'), tf.TensorSpec([96], name='step')
    signatures = {
        'serving_default': tf.function(lambda x: {'y': tf.tanh(x @ kernel) * m.total}, input_signature=[x_spec]),
        'embed': tf.function(lambda x, gain: {'z': tf.sigmoid(x @ kernel) * gain}, input_signature=[x_spec, gain_spec]),
        'count': tf.function(lambda step: {'total': m.total.assign_add(step) * 2}, input_signature=[step_spec]),
    }
    tf.saved_model.save(m, directory + '/source.saved_model', signatures)
    converter = tf.lite.TFLiteConverter.from_saved_model(directory + '/source.saved_model', list(signatures))
    open(directory + '/source.tflite', 'wb').write(converter.convert())
    """
_saved: list[Path] = []


def copy_source(directory, name):
    """`name` is source.saved_model or source.tflite. TensorFlow makes them once."""
    if not _saved:
        _saved.append(directory.parent / "signature_models")
        _saved[0].mkdir(exist_ok=True)
        run_eagerly(_saved[0], SAVE_SCRIPT)
    return Path((shutil.copy if name.endswith(".tflite") else shutil.copytree)(_saved[0] / name, directory / name))


def call_tflite(model, calls):
    def call_all():
        interpreter = Interpreter(str(model))
        runners = {key: interpreter.get_signature_runner(key) for key in interpreter.get_signature_list()}
        return sorted(runners), [runners[key](**feeds) for key, feeds in calls]

    return run_isolated(call_all)


def call_saved_model(model, calls):
    arguments = [(key, {name: array.tolist() for name, array in feeds.items()}) for key, feeds in calls]
    source = f"""
        m = tf.saved_model.load({str(model)!r})
        call = lambda key, feeds: m.signatures[key](**{{name: tf.constant(array) for name, array in feeds.items()}})
        sorted(m.signatures), [call(key, feeds) for key, feeds in {arguments!r}]
        """
    return run_eagerly(model.parent, source)


def call_signatures(model, calls=CALLS):
    """Returns the model's signature keys, and the outputs of each call."""
    return (call_tflite if model.suffix == ".tflite" else call_saved_model)(model, calls)


def assert_same_results(actual, expected, tolerance=1e-5):
    assert actual[0] == expected[0]
    for actual_outputs, expected_outputs in zip(actual[1], expected[1], strict=True):
        assert sorted(actual_outputs) == sorted(expected_outputs)
        for name, array in expected_outputs.items():
            np.testing.assert_allclose(actual_outputs[name], array, tolerance, tolerance)


def convert_with_report(source, output, *options):
    report = output.parent / "report.json"
    run_nnx("convert", source, output, "--report", report, *options)
    return json.loads(report.read_text())

"""TensorFlow's immutable lookup tables with integer keys."""

import numpy as np
import pytest

from ..conformance.cases import Case
from .support import check_targets, run_nnx
from .tensorflow_support import run_eagerly

SAVE_SCRIPT = """
    m = tf.Module()
    m.table = %s
    serve = tf.function(lambda x: {'y': %s}, input_signature=[tf.TensorSpec([None, 3], '%s', name='x')])
    tf.saved_model.save(m, directory + '/source', serve)
    feeds = {'x': np.array([[12, 5, -7], [1000, 36, 0]], serve.input_signature[0].dtype.name)}
    feeds, {'y': serve(**feeds)['y'].numpy()}
    """
STATIC_TABLE = "tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.int32([36, -7, 12]), w(3)), 0.5)"


@pytest.mark.parametrize(
    "parts",
    [
        (STATIC_TABLE, "m.table.lookup(x)", "int32"),
        ("tf.keras.layers.IntegerLookup(vocabulary=list(range(1000, 0, -4)))", "m.table(x)", "int64"),
    ],
)
def test_integer_table(tmp_path, parts):
    feeds, expected = run_eagerly(tmp_path, SAVE_SCRIPT % parts)
    assert len(np.unique(expected["y"])) == 4
    check_targets(
        Case("source", tmp_path / "source", [(feeds, expected)]), ("run", "onnx", "tflite", "openvino", "saved_model")
    )


def test_mutable_table_is_refused(tmp_path):
    parts = ("tf.lookup.experimental.MutableHashTable('int64', 'int64', -1)", "m.table.lookup(x)", "int64")
    run_eagerly(tmp_path, SAVE_SCRIPT % parts)
    assert "its table is mutable" in run_nnx("convert", tmp_path / "source", tmp_path / "out.onnx", status=1)

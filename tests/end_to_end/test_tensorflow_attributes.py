"""The attributes that the TensorFlow importer leaves unread, checked against TensorFlow's op registry."""

import re

import pytest

from ..conformance.tensorflow_kernels import FORMAT_DIRECTORY, list_string_literals
from ..conformance.tensorflow_runtime import call_in_tensorflow
from .support import run_nnx

REGISTRY_MODULE = "tests.end_to_end.tensorflow_registry"
TABLE_PATH = FORMAT_DIRECTORY / "import" / "unread_attributes.hpp"

GRAPH_TEMPLATE = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 1 } dim { size: 2 } dim { size: 2 } dim { size: 1 } } } } }
node { name: "y" input: "x" %s }
"""
MAX_POOL = """op: "MaxPool" attr { key: "padding" value { s: "VALID" } }
    attr { key: "ksize" value { list { i: [1, 2, 2, 1] } } } attr { key: "strides" value { list { i: [1, 1, 1, 1] } } }"""


def read_table_rows(table_name):
    """The string literals of each row of a table in unread_attributes.hpp."""
    source = re.sub(r'"\s+"', "", TABLE_PATH.read_text())
    table = source.partition(f"auto {table_name} =")[2].partition("});")[0]
    return [re.findall(r'"([^"]*)"', row) for row in re.findall(r'\{("[^{}]*")\}', table)]


def get_attribute_defaults(op_names):
    return call_in_tensorflow(REGISTRY_MODULE, "get_attribute_defaults", sorted(op_names))


def test_listed_defaults_match_registry():
    rows = read_table_rows("attribute_default_table")
    assert rows
    for name, default_value, op_names in rows:
        registry = get_attribute_defaults(op_names.split())
        actual = {op_name: defaults.get(name) for op_name, defaults in registry.items()}
        assert actual == dict.fromkeys(op_names.split(), default_value), name


def test_irrelevant_attributes_list_full_op_names():
    op_names = {name for row in read_table_rows("irrelevant_attribute_table") for name in " ".join(row[1:]).split()}
    assert len(op_names) > 50
    assert set(get_attribute_defaults(op_names)) == op_names


def test_each_registered_attribute_is_read_or_listed():
    literals = list_string_literals([path for path in TABLE_PATH.parent.glob("*.hpp") if path != TABLE_PATH])
    rows = read_table_rows("irrelevant_attribute_table")

    def is_irrelevant(op_name, name):
        return any(name in row[0].split() and (len(row) == 1 or op_name in row[1].split()) for row in rows)

    assert not {
        f"{op_name}.{name}"
        for op_name, defaults in get_attribute_defaults(literals).items()
        for name in defaults
        if name not in literals and not is_irrelevant(op_name, name)
    }


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ('op: "Tanh" attr { key: "exact" value { b: false } }', "attribute exact=false"),
        ('op: "Tanh" attr { key: "scale" value { i: 0 } }', "attribute scale=0"),
        ('op: "Tanh" attr { key: "explicit_paddings" value { list {} } }', "attribute explicit_paddings=[]"),
        (MAX_POOL + ' attr { key: "explicit_paddings" value { list { i: 1 } } }', "attribute explicit_paddings=[1]"),
        ('op: "LeakyRelu" attr { key: "alpha" value { i: 1 } }', "attribute 'alpha' must be a float"),
    ],
)
def test_unsupported_attribute_is_reported(tmp_path, node, message):
    (tmp_path / "source.pbtxt").write_text(GRAPH_TEMPLATE % node)
    assert message in run_nnx("convert", tmp_path / "source.pbtxt", tmp_path / "out.onnx", status=1)


def test_unread_attribute_at_listed_default_is_accepted(tmp_path):
    node = MAX_POOL + ' attr { key: "explicit_paddings" value { list {} } }'
    (tmp_path / "source.pbtxt").write_text(GRAPH_TEMPLATE % node)
    run_nnx("convert", tmp_path / "source.pbtxt", tmp_path / "out.onnx")

"""The importers of TensorFlow, Caffe, Caffe2 and NNEF against their formats' own schemas.

An attribute that a rule does not read makes its node unsupported, unless it is listed as irrelevant or is at its default.
So each attribute of each op with a rule must be read, be listed, or have the default that the importer assumes.
"""

import json
import re
import subprocess
from pathlib import Path

import nnef
import pytest

from ..conformance.caffe_runtimes import BUILD
from ..conformance.tensorflow_kernels import list_string_literals
from ..conformance.tensorflow_runtime import call_in_tensorflow
from .caffe_models import format_caffe2_op, format_caffe_layer, needs_caffe, needs_caffe2, write_caffe2, write_prototxt
from .support import make_random_tensor, run_nnx
from .tensorflow_support import MODELS_MODULE, make_graph_case

FORMATS = Path(__file__).parents[2] / "include" / "nnx" / "formats"

LIST_CAFFE_FIELDS = """
import json
from caffe.proto.caffe_pb2 import LayerParameter
groups = [group for group in LayerParameter.DESCRIPTOR.fields if group.name.endswith("_param")]
print(json.dumps({group.name: [field.name for field in group.message_type.fields] for group in groups}))
"""
LIST_CAFFE2_ARGUMENTS = """
import json, sys
from caffe2.python import workspace
schemas = {name: workspace.C.OpSchema.get(name) for name in sys.argv[1:]}
print(json.dumps({name: [item.name for item in schema.args] for name, schema in schemas.items() if schema}))
"""


class Importer:
    """The names in a format's import rules, and its table of irrelevant attributes."""

    def __init__(self, format_name):
        paths = sorted((FORMATS / format_name / "import").glob("*.hpp"))
        tables = [path for path in paths if path.name.startswith("unread_")]
        self.literals = list_string_literals([path for path in paths if path not in tables])
        text = re.sub(r'"\s+"', "", "".join(path.read_text() for path in tables))
        self.rows = [
            (names.split(), op_names.split())
            for names, op_names in re.findall(r'\{"([^"]*)"(?:,\s*"([^"]*)")?\}', text)
        ]

    def list_unhandled(self, schema):
        """Of the attribute names by op, those that no rule reads and no row lists."""
        return {
            f"{op_name}.{name}"
            for op_name, names in schema.items()
            for name in names
            if name not in self.literals and not self.is_irrelevant(op_name, name)
        }

    def is_irrelevant(self, op_name, name):
        return any(name in names and (not op_names or op_name in op_names) for names, op_names in self.rows)


def run_script(framework, script, *arguments):
    command = [BUILD / framework / "bin" / "python", "-I", "-c", script, *arguments]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])


def test_tensorflow_schema():
    importer = Importer("tensorflow")
    schema = call_in_tensorflow(MODELS_MODULE, "list_attributes", sorted(importer.literals))
    assert len(schema) > 250
    assert not importer.list_unhandled(schema)


def test_tensorflow_attribute_of_newer_version(tmp_path):
    case = make_graph_case(tmp_path, "tf.tanh(x(3))", "source.pbtxt")
    text = case.model.read_text()
    for value in ("false", "true"):
        case.model.write_text(text.replace('op: "Tanh"', f'op: "Tanh" attr {{ key: "fast" value {{ b: {value} }} }}'))
        # nnx does not know the default of an unknown attribute, so it accepts no value.
        assert f"attribute fast={value}" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)
    run_nnx("convert", case.model, tmp_path / "out.pbtxt")
    assert '"fast"' in (tmp_path / "out.pbtxt").read_text()


@needs_caffe
def test_caffe_schema():
    importer = Importer("caffe")
    groups = run_script("caffe", LIST_CAFFE_FIELDS)
    schema = {name: fields for name, fields in groups.items() if name.removesuffix("_param") in importer.literals}
    assert len(schema) > 25
    # The names of a window's fields are built from a stem.
    for group in ("convolution_param", "pooling_param"):
        schema[group] = [re.sub("_[hw]$", "", name) for name in schema[group]]
    assert not importer.list_unhandled(schema)


@pytest.mark.parametrize(
    ("parameters", "field"),
    [
        ("relu_param { negative_slope: 0.5 clip: false }", "relu_param.clip=false"),
        ("quantization_param { bw_layer_out: 8 }", "quantization_param.bw_layer_out=8"),
    ],
)
def test_caffe_field_of_fork(tmp_path, parameters, field):
    path = write_prototxt(tmp_path, format_caffe_layer("ReLU", parameters), {"x": make_random_tensor(2, 3)})
    assert field in run_nnx("convert", path, tmp_path / "out.onnx", status=1)
    run_nnx("convert", path, tmp_path / "out.prototxt")
    assert field.split(".")[1].replace("=", ": ") in (tmp_path / "out.prototxt").read_text()


@needs_caffe2
def test_caffe2_schema():
    importer = Importer("caffe2")
    schema = run_script("caffe2", LIST_CAFFE2_ARGUMENTS, *importer.literals)
    assert len(schema) > 120
    generated_names = {f"ConvTranspose.{name}" for name in ("adjs", "kernels", "strides")}
    # The kernels of these read `num_reduce_dim` and `group`, whatever the schema says.
    unsupported = {f"Reduce{end}{kind}.num_reduce_dims" for end in ("Back", "Front") for kind in ("Max", "Mean", "Sum")}
    unsupported |= {"GroupNorm.num_groups", "Int8Slice.dim", "Int8Slice.start_idx", "Int8Slice.end_idx"}
    assert importer.list_unhandled(schema) == generated_names | unsupported


def test_caffe2_argument_without_rule(tmp_path):
    path = write_caffe2(tmp_path, format_caffe2_op("Relu", use_cudnn=1, threshold=0.5), {"x": make_random_tensor(2, 3)})
    assert "attribute threshold=0.5" in run_nnx("convert", path, tmp_path / "out.onnx", status=1)
    run_nnx("convert", path, tmp_path / "out.caffe2")
    assert b"threshold" in (tmp_path / "out.caffe2" / "predict_net.pb").read_bytes()


def test_nnef_schema():
    """NNEF's signatures are closed, so the reader rejects any other attribute."""
    importer = Importer("nnef")
    table = (FORMATS / "nnef" / "standard_ops.hpp").read_text()
    window = re.search(r'#define NNX_NNEF_WINDOW "(.*)"', table)[1]
    table = re.sub(r'" NNX_NNEF_WINDOW( ")?', lambda match: window + ("" if match[1] else '"'), table)
    signatures = {
        name: re.findall(r"(?:^| )(\w+)", parameters.partition(";")[2])
        for names, parameters in re.findall(r'\{"([^"]*)", "([^"]*)"', table)
        for name in names.split()
    }
    # Khronos's list has two names that the specification does not define.
    assert set(nnef.StandardOperations) - set(signatures) == {"avg_unpool", "max_unpool"}
    assert not importer.list_unhandled(
        {name: keys for name, keys in signatures.items() if name in importer.literals - {"constant"}}
    )

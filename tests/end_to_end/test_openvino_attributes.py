"""Every attribute that the runtime defines for a layer is read by its import rule, or is known to have no effect."""

import contextlib
import re
import subprocess

from ..conformance.isolation import run_isolated
from ..conformance.runner import NNX
from .openvino_models import ModelInput, make_layer, openvino, ops, write_openvino
from .support import f32, i64, make_random_tensor, run_nnx
from .test_openvino_ops import LAYER_CASES, make_layer_case

MAX_OPSET = 17
FACTORY_NAMES = {"ReLU": "Relu", "PReLU": "PRelu", "SoftMax": "Softmax"}
# These need other layers around them, so they have separate tests, which fail if an attribute is left unread.
COMPOSITE_TYPES = {"DetectionOutput", "ReadValue"}
RECURRENT_TYPES = [f"{cell}{suffix}" for cell in ("RNN", "GRU", "LSTM") for suffix in ("Cell", "Sequence")]
IRRELEVANT_ATTRIBUTES = {
    *(
        (layer_type, name)
        for layer_type in RECURRENT_TYPES
        for name in ("hidden_size", "activations_alpha", "activations_beta")
    ),
    ("AdaptiveMaxPool", "index_element_type"),
    ("MVN", "across_channels"),  # the runtime also writes the axes that it implies
    ("PriorBox", "fixed_ratio"),
    ("RandomUniform", "alignment"),  # it applies only with a seed
    ("RegionYolo", "anchors"),
    ("TopK", "stable"),
}
# Its result cannot be compared with the runtime's, so it is not among LAYER_CASES.
RANDOM_CASE = make_layer_case("RandomUniform", 8, i64([2, 3]), f32(0), f32(1), output_type="f32")
# No entry of LAYER_CASES has the opset or shape to which these apply.
UNCOVERED_ATTRIBUTES = {
    ("LSTMCell", "input_forget"),
    ("LSTMCell", "weights_format"),
    ("AvgPool", "dilations"),
    ("Squeeze", "allow_axis_skip"),
}


def list_schema_attributes():
    """Returns (layer type, attribute name) for each attribute, in any opset, of each layer that nnx reads."""
    listing = re.search(r"openvino reads \d+ ops:\n((?:  .*\n)+)", run_nnx("ops"))[1]
    pairs = set()
    for opset in range(1, MAX_OPSET + 1):
        factory = openvino.utils.node_factory.NodeFactory(f"opset{opset}")
        for layer_type in set(re.findall(r"\w+", listing)) - COMPOSITE_TYPES:
            with contextlib.suppress(RuntimeError):
                pairs |= {
                    (layer_type, name)
                    for name in factory.create(FACTORY_NAMES.get(layer_type, layer_type)).get_attributes()
                }
    return pairs


def write_layer(directory, layer_type, opset, inputs, attributes, output_count):
    """Writes a model of one layer. Returns the XML, and a match of the layer's type and <data> element."""
    path, _ = write_openvino(
        directory,
        lambda *operands: make_layer(layer_type, opset, operands, **attributes).outputs()[:output_count],
        inputs,
    )
    text = path.read_text()
    return text, re.search(r'type="(?!Parameter|Const|Result)(\w+)" version="\w+">\s*(<data .*/>)?', text)


def test_each_attribute_is_read(tmp_path):
    """An attribute is read if an invalid value makes the conversion fail."""
    unread = run_isolated(list_schema_attributes) - IRRELEVANT_ATTRIBUTES - UNCOVERED_ATTRIBUTES
    assert len(unread) > 200
    command = [NNX, "convert", tmp_path / "source.xml", tmp_path / "out.onnx"]
    for layer_case in [*LAYER_CASES, RANDOM_CASE]:
        text, match = write_layer(tmp_path, *layer_case.values)
        for name in re.findall(r' ([\w-]+)="', match[2] or ""):
            if (match[1], name) in unread:
                invalid_layer = re.sub(f' {name}="[^"]*"', f' {name}="?"', match[0])
                (tmp_path / "source.xml").write_text(text.replace(match[0], invalid_layer))
                if subprocess.run(command, capture_output=True, check=False).returncode == 1:
                    unread.remove((match[1], name))
    assert not unread


def test_unknown_attribute_is_rejected_unless_target_is_openvino(tmp_path):
    path, _ = write_openvino(tmp_path, lambda x: ops.elu(x, 0.5), [ModelInput(make_random_tensor(3))])
    path.write_text(path.read_text().replace('alpha="0.5"', 'alpha="0.5" threshold="2"'))
    assert "threshold='2'" in run_nnx("convert", path, tmp_path / "out.onnx", status=1)
    run_nnx("convert", path, tmp_path / "out.xml")
    assert 'threshold="2"' in (tmp_path / "out.xml").read_text()

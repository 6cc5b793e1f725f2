"""Whole modules: ports and names, weights, control flow, recurrent layers, precision and random ops."""

import dataclasses
import json
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Registers the ops of PT2E.
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan

from ..conformance.onnx_runtime import run_onnx_runtime
from ..end_to_end.support import check_targets, list_op_types, run_nnx
from .capture import Function, capture_case

TARGETS = ["run", "onnx", "tflite", "openvino"]


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def convert_program(program, directory, *options):
    torch.export.save(program, directory / "model.pt2")
    run_nnx("convert", directory / "model.pt2", directory / "out.onnx", "--report", directory / "report.json", *options)
    return onnx.load(directory / "out.onnx").graph


def read_notes(directory):
    return " ".join(json.loads((directory / "report.json").read_text())["notes"])


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


@dataclasses.dataclass
class Result:
    logits: torch.Tensor
    bounds: Pair
    loss: torch.Tensor | None = None


torch.export.register_dataclass(Result, serialized_type_name="tests.Result")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


class NestedPorts(torch.nn.Module):
    def forward(self, Image, factor, extras, *, input):
        return Result(Image * factor, Pair(extras["größe"][0] + input, extras["größe"][1] + 1))


def test_ports_have_the_names_of_arguments_keys_and_fields(tmp_path):
    arguments = (torch.ones(3), 2, {"größe": [torch.ones(2), torch.ones(2)]})
    dynamic_shapes = {
        "Image": {0: torch.export.Dim("n", min=3, max=9)},
        "factor": None,
        "extras": {"größe": [None, None]},
        "input": None,
    }
    graph = convert_program(
        torch.export.export(NestedPorts(), arguments, {"input": torch.ones(2)}, dynamic_shapes=dynamic_shapes), tmp_path
    )
    assert [port.name for port in graph.input] == ["Image", "extras_größe_0", "extras_größe_1", "input"]
    assert [port.name for port in graph.output] == ["logits", "bounds_low", "bounds_high"]
    assert "'factor' is not a port" in read_notes(tmp_path)
    assert "sizes from 3 to 9" in read_notes(tmp_path)


def test_nodes_have_module_paths_and_no_stack_traces(tmp_path):
    network = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 1), torch.nn.Sequential(torch.nn.Tanh()))
    graph = convert_program(torch.export.export(network, (torch.ones(1, 2, 4, 4),)), tmp_path)
    assert [node.name for node in graph.node] == ["0", "1.0"]
    assert [tensor.name for tensor in graph.initializer] == ["0.weight", "0.bias"]
    assert b'File \\"' in (tmp_path / "model.pt2").read_bytes()
    assert b".py" not in (tmp_path / "out.onnx").read_bytes()


class StoredWeights(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(40, 40, bias=False)
        self.second = torch.nn.Linear(40, 40, bias=False)
        self.second.weight = self.first.weight
        self.convolution = torch.nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
        storage = torch.randn(9000)
        self.register_buffer("offset", storage[8:48])
        self.register_buffer("strided", storage.view(100, 90)[1:81:2, 5:85:2], persistent=False)
        self.register_buffer("repeated", torch.randn(40, 1).expand(40, 40))
        self.register_buffer("rotation", torch.polar(torch.ones(20), torch.randn(20)))
        self.register_buffer("empty", torch.empty(0, 40))
        self.half_precision = torch.randn(40).half()
        self.brain_float = torch.nn.Parameter(torch.randn(40).bfloat16())
        self.register_buffer("eight_bit_float", torch.randn(40).to(torch.float8_e4m3fn))

    def forward(self, x):
        rows = torch.cat([x[0, 0], self.empty])
        rotated = torch.view_as_real(torch.view_as_complex(rows.view(-1, 20, 2)) * self.rotation)
        narrow_floats = rows * self.half_precision + self.brain_float + self.eight_bit_float.float()
        return (
            self.second(self.first(x)),
            self.convolution(x),
            (rows + self.offset) @ self.strided @ self.repeated,
            rotated,
            narrow_floats,
        )


def test_tied_strided_and_narrow_weights(tmp_path):
    check_targets(capture_case(StoredWeights(), [{"x": torch.randn(1, 3, 5, 40)}], tmp_path / "model.pt2"), TARGETS)
    names = [tensor.name for tensor in onnx.load(tmp_path / "out.onnx").graph.initializer]
    assert sum(name.startswith(("first", "second")) for name in names) <= 1


def branch(x, layer):
    def shrink(y):
        result = y.clone()
        result[0] = 0
        return result, y.sum(0)

    by_data = torch.cond(x.sum() > 0, lambda y: (layer(y), y.amax(0)), shrink, (x,))
    return by_data, torch.cond(x.shape[0] > 2, torch.sin, torch.cos, (x,))


def iterate(x, layer):
    return torch.while_loop(
        lambda count, y: count < 3 + (x[0, 0] > 0), lambda count, y: (count + 1, layer(y) + x), (torch.tensor(0), x)
    )


def scan_and_map(x, layer):
    total, steps = scan(lambda carry, row: (layer(carry) + row, carry * row), torch.zeros(3), x)
    return total, steps, map_rows(lambda row, other: row * other.sum(), x, x * 2)


def wrap(x, layer):
    y = layer(x)
    with torch.no_grad():
        y[:, 0] = 1
        row = y[0]
    with torch.autocast("cpu", enabled=False):
        y[1:].mul_(row.clone())
    return y


@pytest.mark.parametrize("function", [branch, iterate, scan_and_map, wrap])
def test_higher_order_ops(tmp_path, function):
    samples = [{"x": torch.rand(4, 3)}, {"x": -torch.rand(2, 3)}]
    module = Function(function, layer=torch.nn.Linear(3, 3).requires_grad_(function is wrap))
    check_targets(capture_case(module, samples, tmp_path / "model.pt2", {"x": [0]}), TARGETS)


def test_recurrent_layers_stay_whole(tmp_path):
    def apply_layers(x, lstm, gru, rnn, lstm_cell, gru_cell, rnn_cell):
        state = x[:, :2].transpose(0, 1).contiguous()
        return lstm(x), gru(x, state), rnn(x), lstm_cell(x[0]), gru_cell(x[0], x[1]), rnn_cell(x[0])

    layers = {
        "lstm": torch.nn.LSTM(4, 3, 2, bidirectional=True),
        "gru": torch.nn.GRU(4, 4, 2, batch_first=True),
        "rnn": torch.nn.RNN(4, 3, nonlinearity="relu", bias=False),
        "lstm_cell": torch.nn.LSTMCell(4, 3),
        "gru_cell": torch.nn.GRUCell(4, 4, bias=False),
        "rnn_cell": torch.nn.RNNCell(4, 3),
    }
    check_targets(
        capture_case(Function(apply_layers, **layers), [{"x": torch.randn(3, 5, 4)}], tmp_path / "model.pt2"), TARGETS
    )
    assert list_op_types(tmp_path / "out.onnx").count("LSTM") == 3


@pytest.mark.parametrize("precision", ["float16", "bfloat16", "autocast"])
def test_transformer_layer_in_16_bits(tmp_path, precision):
    dtype = torch.bfloat16 if precision == "bfloat16" else torch.float16

    def apply_layer(x, layer):
        with torch.autocast("cpu", dtype, enabled=precision == "autocast"):
            return layer(x if precision == "autocast" else x.to(dtype)).float()

    layer = torch.nn.TransformerEncoderLayer(16, 2, 24).eval().to(torch.float32 if precision == "autocast" else dtype)
    case = capture_case(Function(apply_layer, layer=layer), [{"x": torch.randn(5, 2, 16)}], tmp_path / "model.pt2")
    case.tags.add("fp16")
    check_targets(case, TARGETS)


def test_pt2e_convolution_becomes_an_integer_kernel(tmp_path):
    pt2e = torch.ops.quantized_decomposed
    weight, scales = torch.randint(-127, 128, (70, 3, 3, 3), dtype=torch.int8), torch.rand(70) * 0.004 + 0.001
    bias = torch.randn(70)

    def round_trip(x, *parameters):
        return pt2e.dequantize_per_tensor(
            pt2e.quantize_per_tensor(x, *parameters, -128, 127, torch.int8), *parameters, -128, 127, torch.int8
        )

    def convolve(x):
        filters = pt2e.dequantize_per_channel(weight, scales, None, 0, -127, 127, torch.int8)
        return round_trip(torch.conv2d(round_trip(x, 0.03, 2), filters, bias).relu(), 0.03, -128)

    case = capture_case(Function(convolve), [{"x": torch.randn(1, 3, 8, 8)}], tmp_path / "model.pt2")
    case.tags.add("quantized")
    check_targets(case, TARGETS)
    assert "1 DEQUANTIZE" in run_nnx("inspect", tmp_path / "out.tflite")


def test_random_ops_have_their_distributions(tmp_path):
    def draw(x):
        return (
            torch.rand_like(x),
            torch.randn(4000),
            x.clone().normal_(2, 3),
            x.clone().uniform_(-4, 0),
            torch.randint(3, 6, (4000,)),
            x.bernoulli(),
            torch.randperm(9),
        )

    convert_program(torch.export.export(Function(draw), (), {"x": torch.zeros(4000)}), tmp_path)
    *samples, permutation = run_onnx_runtime(tmp_path / "out.onnx", {"x": np.full(4000, 0.2, np.float32)}).values()
    np.testing.assert_allclose([array.mean() for array in samples], [0.5, 0, 2, -2, 4, 0.2], atol=0.25)
    np.testing.assert_allclose([array.std() for array in samples], [0.289, 1, 3, 1.155, 0.816, 0.4], rtol=0.1)
    assert sorted(permutation) == list(range(9))


@pytest.mark.parametrize("layer", [torch.nn.Dropout(), torch.nn.BatchNorm1d(3)])
def test_training_mode_is_refused(tmp_path, layer):
    torch.export.save(torch.export.export(layer, (torch.randn(4, 3),)), tmp_path / "model.pt2")
    assert "model.eval()" in run_nnx("convert", tmp_path / "model.pt2", tmp_path / "out.onnx", status=1)


def test_shape_option_fixes_only_dynamic_sizes(tmp_path):
    samples = [{"x": torch.randn(2, 1, 3)}]
    case = capture_case(Function(lambda x: x.squeeze().softmax(0)), samples, tmp_path / "model.pt2", {"x": [0]})
    check_targets(case, ["run", "onnx"], ["--shape", "x=2,1,3"])
    assert "cannot change the input" in run_nnx("inspect", case.model, "--shape", "x=2,1,4", status=1)

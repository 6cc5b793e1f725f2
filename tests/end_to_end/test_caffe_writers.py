"""Runs the output of the Caffe and Caffe2 writers in those frameworks."""

import itertools
import re

import numpy as np
import pytest

from .caffe_models import list_layer_types, needs_caffe, needs_caffe2
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx

X = make_random_tensor(2, 4, 7, 6)
parametrize_frameworks = pytest.mark.parametrize(
    "target", [pytest.param("caffe", marks=needs_caffe), pytest.param("caffe2", marks=needs_caffe2)]
)


def check_expressions(directory, expressions, target, feeds=None, **model_options):
    body = " ".join(f"y{i:03} = {expression}" for i, expression in enumerate(expressions))
    check_targets(
        make_onnx_case(
            directory, body, feeds or {"x": X}, [f"y{i:03}" for i in range(len(expressions))], opset=19, **model_options
        ),
        [target],
    )


def list_window_attributes(size):
    for stride, pad_begin, pad_end in itertools.product((1, 2, 3), range(size), range(size)):
        yield f"kernel_shape = [{size}, 2], strides = [{stride}, 2], pads = [{pad_begin}, {pad_end % 2}, {pad_end}, 0]"


@parametrize_frameworks
@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_every_padding_and_rounding_of_pool(tmp_path, target, size):
    op_types = ["MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1, "]
    check_expressions(
        tmp_path,
        [
            f"{op_type}{window}, ceil_mode = {ceil_mode}> (x)"
            for op_type in op_types
            for window in list_window_attributes(size)
            for ceil_mode in (0, 1)
        ],
        target,
    )


@parametrize_frameworks
def test_square_pools(tmp_path, target):
    """Runtimes have specialized kernels for square windows."""
    shapes = itertools.product(
        ("MaxPool", "AveragePool"), (2, 3), (1, 2), ("0, 0, 0, 0", "0, 0, 1, 1", "1, 1, 0, 0", "1, 1, 1, 1")
    )
    check_expressions(
        tmp_path,
        [
            f"{op_type} <kernel_shape = [{k}, {k}], strides = [{s}, {s}], pads = [{pads}]> (x)"
            for op_type, k, s, pads in shapes
        ],
        target,
        {"x": make_random_tensor(1, 2, 8, 8)},
    )


@parametrize_frameworks
def test_every_padding_of_convolution(tmp_path, target):
    op_types = ["Conv <", "Conv <dilations = [2, 1], ", "ConvTranspose <", "ConvTranspose <output_padding = [0, 1], "]
    expressions = [
        f"{op_type}{window}, group = 2> (x, w, b)" for op_type in op_types for window in list_window_attributes(3)
    ]
    check_expressions(
        tmp_path, expressions, target, weights={"w": make_random_tensor(4, 2, 3, 2), "b": make_random_tensor(4)}
    )


@parametrize_frameworks
def test_broadcasts(tmp_path, target):
    shapes = [(), (6,), (4, 1, 1), (2, 1, 7, 1), (1, 4, 7, 6), (3, 1, 1, 1, 1)]
    feeds = {"x": X} | {f"v{i}": make_random_tensor(*shape) for i, shape in enumerate(shapes)}
    weights = {f"c{i}": make_random_tensor(*shape, seed=1) for i, shape in enumerate(shapes)}
    pairs = [pair for name in [*feeds, *weights] for pair in (f"x, {name}", f"{name}, x")]
    check_expressions(
        tmp_path,
        [f"{op_type} ({pair})" for op_type in ("Add", "Sub", "Mul", "Div", "Max", "Min") for pair in pairs],
        target,
        feeds,
        weights=weights,
    )


@needs_caffe
def test_same_padding_into_caffe(tmp_path):
    feeds, expected = {"x": f32([[[[1, 2, 3, 4]]]])}, {"y": f32([[[[6, 7]]]])}
    check_targets(
        make_onnx_case(
            tmp_path,
            'y = Conv <auto_pad = "SAME_UPPER", strides = [1, 2]> (x, w)',
            feeds,
            expected,
            weights={"w": f32([[[[1, 1, 1]]]])},
        ),
        ["caffe"],
    )
    assert list_layer_types(tmp_path / "out.prototxt") == ["Convolution", "Slice", "Silence"]
    assert "pad_w: 2" in (tmp_path / "out.prototxt").read_text()


WEIGHTS = {
    "zero": f32(0),
    "one": f32(1),
    "two": f32(2),
    "s": make_random_tensor(4, 1, 1),
    "t": make_random_tensor(4, 1, 1, seed=1),
    "w": make_random_tensor(4, 4, 1, 1),
    "m": make_random_tensor(168, 3),
    "b": make_random_tensor(3),
    "order": i64([3, 0]),
}


@needs_caffe
@pytest.mark.parametrize(
    ("body", "layers"),
    [
        ("a = Mul (x, two) c = Sub (one, a) d = Div (c, two) y = Pow (d, two)", ["Power"]),
        ("p = Greater (x, zero) e = Exp (x) n = Sub (e, one) y = Where (p, x, n)", ["ELU"]),
        ("p = Less (x, zero) e = Exp (x) n = Sub (e, one) a = Mul (two, n) y = Where (p, a, x)", ["ELU"]),
        ("p = Greater (x, one) y = Cast <to = 1> (p)", ["Threshold"]),
        ("a = Mul (x, s) y = Add (a, t)", ["Scale"]),
        ("c = Conv (x, w) y = Add (c, t)", ["Convolution"]),
        ("f = Flatten (x) p = MatMul (f, m) y = Add (p, b)", ["Flatten", "InnerProduct"]),
        ("y = Gather <axis = 1> (x, order)", ["Reshape", "Parameter", "BatchReindex", "Reshape"]),
    ],
)
def test_op_chains_are_fused_into_layers(tmp_path, body, layers):
    check_targets(make_onnx_case(tmp_path, body, {"x": X}, weights=WEIGHTS), ["caffe"])
    assert list_layer_types(tmp_path / "out.prototxt") == layers


@needs_caffe
def test_identical_transposes_share_index_constant(tmp_path):
    expressions = ["Transpose <perm = [0, 1, 3, 2]>", "Transpose <perm = [0, 3, 1, 2]>"]
    body = "e = Tanh (x) " + " ".join(
        f"{x}{i} = {expression} ({x})" for x in "xe" for i, expression in enumerate(expressions)
    )
    body += " again = Transpose <perm = [0, 1, 3, 2]> (e1)"
    check_targets(
        make_onnx_case(tmp_path, body, {"x": X}, ["x0", "x1", "e0", "e1", "again"]), ["caffe"], ["--no-optimize"]
    )
    layers = list_layer_types(tmp_path / "out.prototxt")
    assert (layers.count("BatchReindex"), layers.count("Parameter")) == (5, 3)


@parametrize_frameworks
def test_ports_keep_their_names(tmp_path, target):
    body = 'z = Relu (x) "a \\"b\\" \\\\ größe" = Tanh (z) same = Identity (z) copy = Identity (x)'
    case = make_onnx_case(tmp_path, body, {"x": X, "unused": X}, ["z", 'a "b" \\ größe', "same", "copy"])
    check_targets(case, [target], ["--verify"])


@pytest.mark.parametrize("name", ["out.prototxt", "out.caffe2"])
def test_dynamic_dimensions_are_rejected(tmp_path, name):
    case = make_onnx_case(tmp_path, "y = Relu (x)", {"x": X}, shapes={"x": ["n", 4, 7, 6], "y": ["n", 4, 7, 6]})
    assert "--shape" in run_nnx("convert", case.model, tmp_path / name, status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["source.onnx"]


@needs_caffe2
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_layers_become_int8_ops(tmp_path, dtype):
    def format_qdq_pair(source, name, scale):
        return f"{name}q = QuantizeLinear ({source}, {scale}, zero) {name} = DequantizeLinear ({name}q, {scale}, zero) "

    body = (
        "w = DequantizeLinear (wq, small) m = DequantizeLinear (mq, small) b = DequantizeLinear (bq, tiny) "
        + format_qdq_pair("x", "i", "s")
    )
    body += (
        "c = Conv <pads = [1, 1, 1, 1]> (i, w, b) r = Relu (c) "
        + format_qdq_pair("r", "j", "t")
        + "a = Add (i, j) "
        + format_qdq_pair("a", "k", "t")
    )
    body += (
        "p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (k) "
        + format_qdq_pair("p", "l", "t")
        + "f = Flatten (l) "
        + format_qdq_pair("f", "n", "t")
    )
    body += "g = MatMul (n, m) " + format_qdq_pair("g", "y", "u")
    weights = {
        "wq": np.int8(make_random_tensor(4, 4, 3, 3) * 30),
        "mq": np.int8(make_random_tensor(36, 5) * 30),
        "bq": np.int32([900, -4000, 0, 77]),
    }
    weights |= {
        "s": f32(0.03),
        "t": f32(0.05),
        "u": f32(0.1),
        "small": f32(0.004),
        "tiny": f32(0.03 * 0.004),
        "zero": np.array(np.iinfo(dtype).min + 120, dtype),
    }
    case = make_onnx_case(tmp_path, body, {"x": X}, weights=weights)
    case.tags.add("quantized")
    check_targets(case, ["caffe2"])
    op_types = set(
        re.findall(rb"Int8[A-Za-z]+|\x22\x04Conv", (tmp_path / "out.caffe2" / "predict_net.pb").read_bytes())
    )
    assert op_types == {b"Int8Quantize", b"Int8ConvRelu", b"Int8Sum", b"Int8MaxPool", b"Int8FC", b"Int8Dequantize"}

"""Edge cases of TensorFlow semantics. Expected values are explicit, and are checked against TensorFlow."""

import numpy as np
import onnx
import pytest

from ..conformance.cases import Case
from .support import check_targets, f32, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .tensorflow_support import make_graph_case, make_port_name_options
from .tflite_models import list_op_names

ALL_TARGETS = ("run", "onnx", "tflite", "nnef", "tensorflow")
TENSORFLOW_TARGETS = ("tensorflow", "saved_model")


def format_input(values, *shape):
    return f"feed(np.reshape({values}, {shape}), 'float32')"


def format_resize(kind, values, size, options=""):
    return f"op.Resize{kind}(images={format_input(values, 1, 1, -1, 1)}, size=[1, {size}], {options})"


IMPORT_CASES = {
    "SAME pads at the end": (f"tf.nn.max_pool2d({format_input('range(16)', 1, 4, 4, 1)}, 3, 2, 'SAME')", [10, 11, 14, 15]),
    "SAME with a stride": (f"tf.nn.conv1d({format_input([1, 2, 3, 4], 1, 4, 1)}, tf.ones([3, 1, 1]), 2, 'SAME')", [6, 7]),
    "SAME with dilation": (f"tf.nn.conv2d({format_input([1] * 25, 1, 5, 5, 1)}, tf.ones([3, 3, 1, 1]), 1, 'SAME', dilations=2)[0, 2]", [6, 6, 9, 6, 6]),
    "depthwise multiplier": (f"tf.nn.depthwise_conv2d({format_input([1, 10], 1, 1, 1, 2)}, [[[[1.0, 2], [3, 4]]]], [1] * 4, 'VALID')", [1, 2, 30, 40]),
    "symmetric padding": ("tf.pad(feed([1.0, 2, 3, 4]), [[2, 0]], 'SYMMETRIC')", [2, 1, 1, 2, 3, 4]),
    "reflected padding": ("tf.pad(feed([1.0, 2, 3, 4]), [[2, 0]], 'REFLECT')", [3, 2, 1, 2, 3, 4]),
    "average excludes SAME padding": (f"tf.nn.avg_pool2d({format_input([1] * 4, 1, 2, 2, 1)}, 2, 1, 'SAME')", [1, 1, 1, 1]),
    "average includes a Pad op": (f"tf.nn.avg_pool2d(tf.pad({format_input([1] * 4, 1, 2, 2, 1)}, [[0, 0], [0, 1], [0, 1], [0, 0]]), 2, 1, 'VALID')", [1, 0.5, 0.5, 0.25]),
    "asymmetric by default": (format_resize("Bilinear", [0, 1], 4), [0, 0.5, 1, 1]),
    "half pixel": (format_resize("Bilinear", [0, 1], 4, "half_pixel_centers=True"), [0, 0.25, 0.75, 1]),
    "align corners": (format_resize("Bilinear", [0, 1], 4, "align_corners=True"), [0, 1 / 3, 2 / 3, 1]),
    "nearest half pixel": (format_resize("NearestNeighbor", [0, 1, 2, 3], 2, "half_pixel_centers=True"), [1, 3]),
    "nearest rounds ties up": (format_resize("NearestNeighbor", [0, 1], 3, "align_corners=True"), [0, 1, 1]),
    "depth to space": (f"tf.nn.depth_to_space({format_input('range(8)', 1, 1, 1, 8)}, 2)[..., 0]", [0, 2, 4, 6]),
    "no axes reduce nothing": ("tf.reduce_sum(tf.square(feed([2.0, 3])), [])", [4, 9]),
    "negative step": ("feed(np.arange(10), 'float32')[9:2:-1]", [9, 8, 7, 6, 5, 4, 3]),
    "reversal": ("feed([1.0, 2, 3])[::-1]", [3, 2, 1]),
    "LRN's alpha": (f"tf.nn.lrn({format_input([3, 4, 5, 6], 1, 1, 1, 4)}, 2, 1, 0.2, 1)", [3 / 11, 4 / 18.2, 5 / 18.2, 6 / 16.4]),
    "batch norm in training": (f"op.FusedBatchNormV3(x={format_input([1, 3], 1, 1, 2, 1)}, scale=[1.0], offset=[0.0], mean=[], variance=[])[0]", [-1, 1]),
}  # fmt: skip

# NNEF cannot represent these.
INTEGER_IMPORT_CASES = {
    "Div truncates": ("op.Div(x=feed([-7, 2**30 + 1]), y=[2, 1])", [-3, 2**30 + 1]),
    "FloorDiv floors": ("feed([-7, 2**30 + 1]) // [2, 1]", [-4, 2**30 + 1]),
    "FloorMod": ("feed([-7]) % 5", [3]),
    "TruncateMod": ("tf.truncatemod(feed([-7]), 5)", [-2]),
    "argmax indices are channels-last": (f"tf.nn.max_pool_with_argmax({format_input([9, 0, 0, 9, 0, 0, 0, 0], 1, 2, 2, 2)}, 2, 2, 'VALID')[1]", [0, 3]),
    "suppression is not padded": ("tf.image.non_max_suppression(feed([[0.0, 0, 1, 1]] * 2), feed([0.5, 0.9]), 3)", [1]),
}  # fmt: skip


@pytest.mark.parametrize("name", IMPORT_CASES | INTEGER_IMPORT_CASES)
def test_import_edge_case(tmp_path, name):
    source, expected = (IMPORT_CASES | INTEGER_IMPORT_CASES)[name]
    case = make_graph_case(tmp_path, source)
    np.testing.assert_allclose(case.samples[0][1]["y0"].ravel(), expected, 1e-4 if name in IMPORT_CASES else 0)
    check_targets(case, ALL_TARGETS, allow_unsupported=["nnef"] if name in INTEGER_IMPORT_CASES else [])


def test_strided_slice_masks_index_entries_not_axes(tmp_path):
    case = make_graph_case(tmp_path, "x(2, 3)[..., None, None]")
    assert case.samples[0][1]["y0"].shape == (2, 3, 1, 1)
    check_targets(case, ALL_TARGETS)


@pytest.mark.parametrize(
    "source",
    [
        "tf.nn.atrous_conv2d(x(1, 5, 5, 1), w(3, 3, 1, 2), 2, 'SAME')",
        "tf.nn.depthwise_conv2d(x(-1, 7, 6, 2), w(3, 3, 2, 2), [1] * 4, 'SAME', dilations=[2, 3])",
        "v1.nn.convolution(x(2, 11, 2), w(3, 2, 2), 'VALID', dilation_rate=[4])",
        "tf.nn.atrous_conv2d(x(1, -7, -6, 1), w(3, 3, 1, 2), 2, 'SAME')",
    ],
)
def test_space_to_batch_becomes_dilation(tmp_path, source):
    case = make_graph_case(tmp_path, source)
    assert b"SpaceToBatchND" in case.model.read_bytes()
    check_targets(case, ("run", "tflite", "onnx"), make_port_name_options(case))
    (conv,) = (node for node in onnx.load(tmp_path / "out.onnx").graph.node if node.op_type == "Conv")
    assert max(next(attribute for attribute in conv.attribute if attribute.name == "dilations").ints) > 1
    assert list_op_types(tmp_path / "out.onnx").count("Transpose") <= 2


def test_gates_of_keras_layers(tmp_path):
    source = """
        layers, a = tf.keras.layers, x(2, 3, 4)
        options = dict(return_sequences=True, bias_initializer='random_normal')
        [layers.LSTM(2, **options)(a), layers.LSTM(2, go_backwards=True, **options)(a), layers.Bidirectional(layers.GRU(2, **options))(a), layers.GRU(2, reset_after=False)(a)]
        """
    check_targets(make_graph_case(tmp_path, source, "source.meta"), ALL_TARGETS)


def test_only_input_of_fake_quantized_layers_is_rounded_explicitly(tmp_path):
    source = """
        q = tf.quantization.fake_quant_with_min_max_args
        layer = lambda a: q(tf.nn.relu6(tf.nn.conv2d(a, q(w(3, 3, 8, 8), -2, 2, 8, True), 1, 'SAME') + w(8)), 0, 6)
        layer(layer(q(x(1, 4, 4, 8), -3, 3)))
        """
    case = make_graph_case(tmp_path, source)
    case.tags.add("quantized")
    check_targets(case, ["tflite"])
    assert list_op_names(tmp_path / "out.tflite").count("FLOOR") == 1


def test_constants_with_repeated_last_value(tmp_path):
    def format_constant(name, dtype, values):
        return f'node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ tensor {{ dtype: {dtype} tensor_shape {{ dim {{ size: 4 }} }} {values} }} }} }} }}\n'

    model = tmp_path / "source.pbtxt"
    model.write_text(
        format_constant("short", "DT_FLOAT", "float_val: 1 float_val: 2")
        + format_constant("none", "DT_INT32", "")
        + format_constant("float16", "DT_HALF", "half_val: 15360 half_val: 49152")
    )
    expected = {"short": f32([1, 2, 2, 2]), "none": np.zeros(4, np.int32), "float16": np.float16([1, -2, -2, -2])}
    check_targets(Case("source", model, [({}, expected)]), ("run", "onnx", "tensorflow"))


def test_empty_shape_is_unknown_in_old_files(tmp_path):
    model = tmp_path / "source.pbtxt"
    text = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "shape" value { shape {} } } }\nnode { name: "y" op: "Relu" input: "x" }\n'
    model.write_text(text)
    assert "f32[]" not in run_nnx("inspect", model)
    model.write_text(text + "versions { producer: 27 }")
    assert "f32[]" in run_nnx("inspect", model)


RAMP_IMAGE = f32(range(16), 1, 1, 4, 4)
EXPORT_CASES = {
    "symmetric pads are not SAME": ("y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)", RAMP_IMAGE, {}, f32([5, 7, 13, 15], 1, 1, 2, 2)),
    "ceil_mode's last window": ("y = MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x)", f32(range(5), 1, 1, 5), {}, f32([0, 2, 4], 1, 1, 3)),
    "average includes padding": ("y = AveragePool<kernel_shape=[2,2], pads=[0,0,1,1], count_include_pad=1>(x)", f32([1] * 4, 1, 1, 2, 2), {}, f32([1, 0.5, 0.5, 0.25], 1, 1, 2, 2)),
    "argmax indices are channels-first": ("z, y = MaxPool<kernel_shape=[2,2]>(x)", f32([9, 0, 0, 0, 0, 9, 0, 0], 1, 2, 2, 2), {}, np.int64([0, 5]).reshape(1, 2, 1, 1)),
    "nearest rounding": ('y = Resize(x, "", s)', f32(range(4), 1, 1, 1, 4), {"s": f32([1, 1, 1, 0.5])}, f32([0, 2], 1, 1, 1, 2)),
    "CRD order": ('y = DepthToSpace<blocksize=2, mode="CRD">(x)', f32(range(8), 1, 8, 1, 1), {}, f32(range(8), 1, 2, 2, 2)),
    "flatten after a layout change": ("c = Conv(x, w) f = Flatten(c) y = Gemm(f, m)", f32(range(4), 1, 2, 1, 2), {"w": f32(np.eye(2), 2, 2, 1, 1), "m": f32(np.eye(4))}, f32(range(4), 1, 4)),
    "grouped transposed convolution": ("y = ConvTranspose<group=2, strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w)", make_random_tensor(1, 4, 8, 8), {"w": make_random_tensor(4, 2, 3, 3)}, None),
    "dilated depthwise convolution": ("y = Conv<group=3, dilations=[2,2], strides=[2,1], pads=[2,2,2,2]>(x, w)", make_random_tensor(1, 3, 7, 7), {"w": make_random_tensor(6, 1, 3, 3)}, None),
    "grouped convolution with a bias": ("c = Conv<group=2>(x, w, b) y = Relu(c)", make_random_tensor(1, 4, 7, 7), {"w": make_random_tensor(6, 2, 3, 3), "b": make_random_tensor(6)}, None),
    "grouped convolution to one pixel": ("c = Conv<group=2>(x, w, b) y = Relu(c)", make_random_tensor(1, 4, 3, 3), {"w": make_random_tensor(6, 2, 3, 3), "b": make_random_tensor(6)}, None),
    "grouped 1-D convolution": ("y = Conv<group=2>(x, w, b)", make_random_tensor(2, 4, 7), {"w": make_random_tensor(6, 2, 3), "b": make_random_tensor(6)}, None),
    "dilated depthwise convolution with a bias": ("y = Conv<group=3, dilations=[2,2]>(x, w, b)", make_random_tensor(1, 3, 7, 7), {"w": make_random_tensor(3, 1, 3, 3), "b": make_random_tensor(3)}, None),
    "dilated 3-D convolution": ("y = Conv<dilations=[2,1,3]>(x, w)", make_random_tensor(1, 2, 6, 4, 7), {"w": make_random_tensor(3, 2, 2, 3, 2)}, None),
    "padded addend of a convolution": ("c = Conv(x, w, b) p = Pad(x, a) s = Add(p, c) y = Relu(s)", make_random_tensor(1, 24, 32, 32), {"w": make_random_tensor(28, 24, 1, 1), "b": make_random_tensor(28), "a": np.int64([0, 0, 0, 0, 0, 4, 0, 0])}, None),
    "slope after a residual sum": ("c = Conv(x, w, b) s = Add(x, c) l = LeakyRelu<alpha=0.01>(s) y = Conv(l, w)", make_random_tensor(1, 32, 64, 64), {"w": make_random_tensor(32, 32, 1, 1), "b": make_random_tensor(32)}, None),
    "row added to a product": ("y = Gemm<transA=1>(x, w, b)", make_random_tensor(6, 3), {"w": make_random_tensor(6, 4), "b": make_random_tensor(1, 4)}, None),
    "row added to a product of one row": ("p = MatMul(x, w) s = Add(p, x) y = Relu(s)", make_random_tensor(1, 64), {"w": make_random_tensor(64, 64)}, None),
    "empty range": ("s = ReduceSum<keepdims=0>(x) y = Range(s, z, o)", f32([3]), {"z": f32(0), "o": f32(1)}, f32([])),
    "names that differ in case": ("Y = Relu(x) X = Neg(Y) y = Add(X, x)", make_random_tensor(3), {}, None),
}  # fmt: skip


@pytest.mark.parametrize("name", EXPORT_CASES)
def test_export_edge_case(tmp_path, name):
    body, x, weights, expected = EXPORT_CASES[name]
    case = make_onnx_case(tmp_path, body, {"x": x}, None if expected is None else {"y": expected}, weights=weights)
    check_targets(case, (*TENSORFLOW_TARGETS, "saved_model+onnx"))


def test_sum_of_two_rows_needs_no_reshape(tmp_path):
    check_targets(
        make_onnx_case(tmp_path, "t = Tanh(x) y = Add(t, x)", {"x": make_random_tensor(1, 8)}), ["tensorflow"]
    )
    summary = run_nnx("inspect", tmp_path / "out.pb")
    assert "1 AddN" in summary
    assert "Reshape" not in summary

"""Each op of Caffe2 that nnx reads, against the real Caffe2."""

import itertools

import numpy as np
import pytest

from ..conformance.runner import check_conformance
from .caffe_models import format_caffe2_op, format_fill_op, make_caffe2_case, needs_caffe2
from .support import check_targets, f32, i64, make_random_tensor

pytestmark = needs_caffe2
X = make_random_tensor(2, 4, 7, 6)
CHANNEL_PARAMETERS = {name: np.abs(make_random_tensor(4, seed=seed)) + 0.1 for seed, name in enumerate("abcd")}
NHWC_FEEDS = {"x": X.transpose(0, 2, 3, 1).copy()}
REGIONS = f32([[0, 1, 2, 9, 8.5], [1, 0, 0, 3, 12], [1, 4.2, 5, 4.4, 5.5]])


def format_op_variants(op_type, inputs, *arguments, extra_outputs=""):
    return "".join(
        format_caffe2_op(op_type, inputs, f"y{op_type}{i} {extra_outputs}", **variant)
        for i, variant in enumerate(arguments)
    )


def format_ops(op_types, inputs="x", **arguments):
    return "".join(format_caffe2_op(op_type, inputs, f"y{op_type}", **arguments) for op_type in op_types.split())


WINDOWS = [
    {"kernel": k, "stride": s, "pad": p, "legacy_pad": legacy}
    for k, s, p, legacy in itertools.product((2, 3), (1, 2), (0, 1), (0, 3))
]
WINDOWS += [{"kernel": 3, "stride": 2, "legacy_pad": legacy} for legacy in (1, 2)]
WINDOWS += [
    {"kernel_h": 3, "kernel_w": 2, "stride": 2, "pad_t": 0, "pad_l": 1, "pad_b": 2, "pad_r": 0},
    {"kernels": [2, 3], "pad_t": 1},
    {"global_pooling": 1},
]
POOLS = format_op_variants("MaxPool", "x", *WINDOWS) + format_op_variants(
    "AveragePool", "x", *WINDOWS, *(variant | {"count_include_pad": 1} for variant in WINDOWS)
)

# The body, the inputs, and the weights.
# fmt: off
OPS = {
    "unary": (format_ops("Abs Atan Ceil Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid IsNaN LeakyRelu Negative Reciprocal Relu Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqr Swish Tan Tanh Copy Alias StopGradient EnsureCPUOutput"), {"x": X}, {}),
    "unary on the unit interval": (format_ops("Acos Asin Log Sqrt Rsqrt"), {"x": f32([0.1, 0.5, 0.9])}, {}),
    "unary with arguments": (format_ops("Elu LeakyRelu HardSigmoid", alpha=0.3) + format_caffe2_op("Gelu", fast_gelu=1) + format_op_variants("Clip", "x", {"min": -0.5}, {"min": 0.0, "max": 1.0}) + format_caffe2_op("Scale", "x", "ys", scale=3.0) + format_caffe2_op("Pow", "x", "yp", exponent=3.0) + format_caffe2_op("Dropout", "x", "yd mask", is_test=1), {"x": X}, {}),
    "binary": (format_ops("Add Sub Mul Div EQ NE LT LE GT GE", "x z"), {"x": np.round(X), "z": np.ceil(np.abs(make_random_tensor(4, 1, 6)))}, {}),
    "legacy broadcast": (format_op_variants("Sub", "x a", {"broadcast": 1, "axis": 1}, {"broadcast": 1, "axis_str": "C"}) + format_caffe2_op("Mul", "x row", broadcast=1) + format_caffe2_op("Div", "x one", "yd", broadcast=1, axis=3), {"x": X}, {"a": CHANNEL_PARAMETERS["a"], "row": make_random_tensor(7, 6), "one": f32([[3]])}),
    "logic": (format_ops("And Or Xor", "p q") + format_caffe2_op("Not", "p") + format_caffe2_op("Where", "p x z", "yw") + format_op_variants("Cast", "x", {"to": 2}, {"to": "int64"}), {"p": X > 0, "q": X < 1, "x": X * 3, "z": -X}, {}),
    "many inputs": (format_ops("Sum Max Min Mean", "x z x"), {"x": X, "z": np.round(X)}, {}),
    "prelu": (format_caffe2_op("PRelu", "x a") + format_caffe2_op("PRelu", "x one", "y2"), {"x": X}, CHANNEL_PARAMETERS | {"one": f32([0.3])}),
    "conv": (format_op_variants("Conv", "x w a", {"kernel": 3, "group": 2, "pads": [0, 1, 2, 0], "strides": [2, 1]}, {"kernel": 3, "group": 2, "legacy_pad": 2, "stride": 2}) + format_caffe2_op("Conv", "x v", kernel=2, dilation=2), {"x": X}, CHANNEL_PARAMETERS | {"w": make_random_tensor(4, 2, 3, 3), "v": make_random_tensor(3, 4, 2, 2)}),
    "conv in one and three axes": (format_caffe2_op("Conv", "x w", kernels=[2], pads=[1, 0]) + format_caffe2_op("Conv", "z v", "y2", kernels=[2, 1, 2], strides=[1, 1, 2]), {"x": make_random_tensor(2, 3, 5), "z": make_random_tensor(1, 2, 3, 4, 5)}, {"w": make_random_tensor(2, 3, 2), "v": make_random_tensor(3, 2, 2, 1, 2)}),
    "conv transpose": (format_op_variants("ConvTranspose", "x w a", {"kernel": 3, "group": 2, "stride": 2, "pad": 1, "adj": 1}, {"kernel": 3, "group": 2, "stride": 2, "adj": 1}, {"kernel": 3, "group": 2, "pads": [1, 0, 0, 2]}), {"x": X}, CHANNEL_PARAMETERS | {"w": make_random_tensor(4, 2, 3, 3)}),
    "pools": (POOLS, {"x": X}, {}),
    "channels last": (format_caffe2_op("Conv", "x w a", kernel=3, order="NHWC") + format_caffe2_op("ConvTranspose", "x w a", "yt", kernel=3, stride=2, order="NHWC") + format_ops("MaxPool AveragePool", kernel=3, pad=1, stride=2, order="NHWC") + format_ops("PRelu", "x a", order="NHWC") + format_ops("InstanceNorm AffineChannel", "x a b", order="NHWC", is_test=1) + format_ops("GroupNorm", "x a b", order="NHWC", group=2, is_test=1) + format_ops("SpatialBN", "x a b c d", order="NHWC", is_test=1) + format_ops("ChannelShuffle", order="NHWC", group=2) + format_ops("LRN", order="NHWC", size=3, alpha=0.5, beta=0.7) + format_ops("PadImage", order="NHWC", pad=1) + format_ops("ResizeNearest", order="NHWC", width_scale=2.0) + format_ops("NHWC2NCHW"), NHWC_FEEDS, CHANNEL_PARAMETERS | {"w": make_random_tensor(4, 3, 3, 4)}),
    "norms": (format_ops("InstanceNorm AffineChannel", "x a b", is_test=1) + format_ops("GroupNorm", "x a b", group=2, is_test=1) + format_caffe2_op("SpatialBN", "x a b c d", is_test=1, epsilon=0.1) + format_caffe2_op("LRN", "x", "yl scale", size=3, alpha=0.5, beta=0.7, bias=2.0) + format_caffe2_op("LayerNorm", "x", "yn mean std", axis=2) + format_caffe2_op("LayerNorm", "x g g", "ya mean std", axis=3, elementwise_affine=1) + format_op_variants("Normalize", "x", {}, {"axis": 1}) + format_op_variants("Softmax", "x", {}, {"axis": 3}, {"axis": 0}), {"x": X}, CHANNEL_PARAMETERS | {"g": make_random_tensor(6)}),
    "pad and resize": (format_op_variants("PadImage", "x", {"pad": 1, "value": 2.0}, {"pads": [1, 2, 3, 0], "mode": "reflect"}, {"pad": 2, "mode": "edge"}) + format_op_variants("ResizeNearest", "x", {"width_scale": 2.0, "height_scale": 2.0}, {"width_scale": 1.5, "height_scale": 0.6}) + format_caffe2_op("UpsampleBilinear", width_scale=1.5, height_scale=2.0), {"x": X}, {}),
    "matrix products": (format_caffe2_op("FC", "x w a", axis=2) + format_caffe2_op("FCTransposed", "x v a", "yt", axis=2) + format_caffe2_op("MatMul", "x w", "ym", axis_a=2, trans_b=1) + format_caffe2_op("BatchMatMul", "x m", "yb", trans_a=1, broadcast=1) + format_caffe2_op("ElementwiseLinear", "x r r", "ye", axis=2), {"x": X}, CHANNEL_PARAMETERS | {"w": make_random_tensor(4, 7, 6), "v": make_random_tensor(42, 4), "m": make_random_tensor(4, 7, 2), "r": make_random_tensor(42)}),
    "reductions": (format_ops("ReduceSum ReduceMean ReduceMax ReduceMin", axes=[-1, 1], keepdims=0) + format_caffe2_op("ReduceSum") + format_ops("ReduceFrontSum ReduceFrontMean ReduceFrontMax ReduceBackSum ReduceBackMean ReduceBackMax", num_reduce_dim=2) + format_ops("ArgMax ArgMin", axis=2) + format_caffe2_op("TopK", "x", "yv yi", k=3, axis=2), {"x": np.round(X)}, {}),
    "concat and split": (format_caffe2_op("Concat", "x x", "y ysizes", axis=-1) + format_caffe2_op("Concat", "x x", "y2 sizes", axis=1, add_axis=1) + format_caffe2_op("Concat", "x x", "y3 sizes", order="NHWC") + format_caffe2_op("Split", "x", "ya yb", axis=2, split=[2, 5]) + format_caffe2_op("Split", "x", "yc yd") + format_caffe2_op("Split", "x", "ye yf", axis=0, add_axis=1), {"x": X}, {}),
    "views": (format_caffe2_op("Reshape", "x", "y yold", shape=[0, -1, 3]) + format_caffe2_op("Reshape", "x s", "y2 old") + format_ops("Flatten FlattenToVec Transpose NCHW2NHWC Shape") + format_caffe2_op("Flatten", "x", "y3", axis=3) + format_caffe2_op("ExpandDims", "x", "e", dims=[0, 3]) + format_caffe2_op("Squeeze", "e", "y4", dims=[3]) + format_caffe2_op("Transpose", "x", "y5", axes=[2, 0, 3, 1]) + format_caffe2_op("ResizeLike", "x y2", "y6"), {"x": X}, {"s": i64([-1, 8])}),
    "data movement": (format_op_variants("Slice", "x", {"starts": [0, 1, 0, 0], "ends": [-1, -2, -1, -1]}, {"starts": [0, 0, -3, 0], "ends": [2, 4, 7, 6]}) + format_caffe2_op("Tile", tiles=2, axis=2) + format_op_variants("Gather", "x i", {}, {"axis": 3}) + format_caffe2_op("BatchGather", "x i", "yb") + format_caffe2_op("Expand", "x s", "ye") + format_caffe2_op("ChannelShuffle", "x", "yc", group=2), {"x": X, "i": i64([[1, 0], [1, 1]])}, {"s": i64([2, -1, 4, 1, 6])}),
    "fills": (format_caffe2_op("ConstantFill", "x", value=2.0) + format_caffe2_op("ConstantFill", "", "y2", shape=[2], value=7, dtype=2) + format_caffe2_op("ConstantFill", "s", "y3", input_as_shape=1, extra_shape=[2], value=7), {"x": X}, {"s": i64([3])}),
    "branch": (format_caffe2_op("IsEmpty", "x", "yempty") + format_caffe2_op("Relu", "x", "y") + format_caffe2_op("If", "p", "y y2", then_net=format_caffe2_op("Exp", "x", "y2") + format_caffe2_op("Add", "y y2", "y"), else_net=format_caffe2_op("Tanh", "x", "y2")) + format_caffe2_op("If", "q", "", then_net=format_caffe2_op("Sqr", "y", "y")), {"x": X, "p": np.array([True]), "q": np.array([False])}, {}),
    "regions": (format_op_variants("RoIAlign", "x r", *({"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.5} | variant for variant in ({}, {"sampling_ratio": 2, "aligned": 1}))) + format_caffe2_op("RoIPool", "x r", pooled_h=2, pooled_w=3, spatial_scale=0.5, is_test=1), {"x": X, "r": REGIONS}, {}),
}
IMAGE_INFO = f32([[100.5, 90, 1.5], [80, 96, 1]])
BOXES = np.sort(np.abs(make_random_tensor(30, 3, 2, 2)) * 20, axis=2).reshape(30, 12)
# These cannot be converted from ONNX back to Caffe2.
IMPORT_ONLY_OPS = {
    "lengths": (format_caffe2_op("LengthsSum", "x n") + format_caffe2_op("SparseLengthsSum", "x i n", "y2"), {"x": make_random_tensor(5, 3), "n": np.int32([2, 0, 3, 0]), "i": i64([4, 4, 0, 1, 2])}, {}),
    "proposals": ("".join(format_caffe2_op("GenerateProposals", "s d info anchors", f"y{i} yscores{i}", **variant) for i, variant in enumerate([{}, {"pre_nms_topN": 40, "post_nms_topN": 9, "min_size": 0.0, "nms_thresh": 0.3, "legacy_plus_one": 0}])), {"s": make_random_tensor(2, 2, 7, 6), "d": make_random_tensor(2, 8, 7, 6) / 2, "info": IMAGE_INFO}, {"anchors": f32([[-8, -8, 23, 23], [-20, 0, 35, 15]])}),
    "box transform": (format_caffe2_op("BBoxTransform", "r d info", "y ysplits", weights=[10.0, 10.0, 5.0, 0.5]) + format_caffe2_op("BBoxTransform", "r d info", "y2", weights=[1.0] * 4, apply_scale=0, legacy_plus_one=0), {"r": REGIONS * f32([1, 9, 9, 9, 9]), "d": make_random_tensor(3, 8) * 2, "info": IMAGE_INFO}, {}),
    "box limit": ("".join(format_caffe2_op("BoxWithNMSLimit", "s b", f"ys{i} yb{i} yc{i} yn{i}", **variant) for i, variant in enumerate([{}, {"detections_per_im": 5, "nms": 0.6, "legacy_plus_one": 0}, {"score_thresh": 9.0}])), {"s": make_random_tensor(30, 3), "b": BOXES}, {}),
}
# fmt: on


@pytest.mark.parametrize("name", OPS | IMPORT_ONLY_OPS)
def test_op(tmp_path, name):
    body, feeds, weights = (OPS | IMPORT_ONLY_OPS)[name]
    case = make_caffe2_case(tmp_path, body, feeds, "".join(format_fill_op(*weight) for weight in weights.items()))
    check_targets(case, ["run", "onnx", "caffe2", *(["onnx+caffe2"] if name in OPS else [])])


def make_random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


OUTPUT_QUANTIZATION = {"Y_scale": 0.05, "Y_zero_point": 100}
INPUT_QUANTIZATION = {"Y_scale": 0.03, "Y_zero_point": 120}
UNIT_RANGE_QUANTIZATION = {"Y_scale": 1 / 256, "Y_zero_point": 0}
WEIGHTS = (
    format_fill_op("w", make_random_bytes(4, 3, 3, 4), 0.004, 130)
    + format_fill_op("m", make_random_bytes(4, 168), 0.001, 125)
    + format_fill_op("z", make_random_bytes(2, 7, 6, 4), 0.02, 7)
)
WEIGHTS += format_fill_op("b", np.int32([900, -4000, 0, 77]), 0.03 * 0.004) + format_fill_op(
    "c", np.int32([900, -4000, 0, 77]), 0.03 * 0.001
)
INT8 = {
    "Int8Conv": ("q w b", OUTPUT_QUANTIZATION | {"kernel": 3, "pads": [0, 1, 2, 1], "stride": 2}),
    "Int8ConvRelu": ("q w b", OUTPUT_QUANTIZATION | {"kernel": 3}),
    "Int8ConvTranspose": ("q w b", OUTPUT_QUANTIZATION | {"kernel": 3, "stride": 2}),
    "Int8FC": ("q m c", OUTPUT_QUANTIZATION),
    "Int8Add": ("q z", OUTPUT_QUANTIZATION),
    "Int8SumRelu": ("q z", OUTPUT_QUANTIZATION),
    "Int8AveragePool": ("q", OUTPUT_QUANTIZATION | {"kernel": 3, "pad": 1, "stride": 2}),
    "Int8AveragePoolRelu": ("q", OUTPUT_QUANTIZATION | {"global_pooling": 1}),
    "Int8MaxPool": ("q", INPUT_QUANTIZATION | {"kernel": 3, "pad": 1, "stride": 2}),
    "Int8Relu": ("q", INPUT_QUANTIZATION),
    "Int8LeakyRelu": ("q", OUTPUT_QUANTIZATION | {"alpha": 0.25}),
    "Int8Sigmoid": ("q", UNIT_RANGE_QUANTIZATION),
    "Int8Softmax": ("q", UNIT_RANGE_QUANTIZATION),
    "Int8Concat": ("q q", INPUT_QUANTIZATION),
    "Int8ChannelShuffle": ("q", INPUT_QUANTIZATION | {"group": 2, "kernel": 1}),
    "Int8Flatten": ("q", INPUT_QUANTIZATION),
    "Int8ResizeNearest": ("q", INPUT_QUANTIZATION | {"width_scale": 2.0, "height_scale": 2.0}),
    "Int8Transpose": ("q", INPUT_QUANTIZATION | {"axes": [0, 3, 1, 2]}),
    "Int8Slice": ("q", INPUT_QUANTIZATION | {"starts": [0, 1, 0, 0], "ends": [-1, 4, -1, -1]}),
    "Int8RoIAlign": ("q r", OUTPUT_QUANTIZATION | {"pooled_h": 2, "pooled_w": 2, "spatial_scale": 0.5}),
}


@pytest.mark.parametrize("op_type", INT8)
def test_int8_op(tmp_path, op_type):
    """The kernels round differently, so the results are compared in quantization steps."""
    inputs, arguments = INT8[op_type]
    body = format_caffe2_op("Int8Quantize", "x", "q", **INPUT_QUANTIZATION) + format_caffe2_op(
        op_type, inputs, "o", order="NHWC", **arguments
    )
    body += (
        format_caffe2_op("Int8Dequantize", "o", "dequantized")
        + format_caffe2_op("Scale", "dequantized", "steps", scale=1 / arguments["Y_scale"])
        + format_caffe2_op("Cast", "steps", to=2)
    )
    case = make_caffe2_case(tmp_path, body, NHWC_FEEDS, WEIGHTS + format_fill_op("r", REGIONS))
    assert check_conformance(case, "caffe2", tmp_path, []).kind == "right"
    case.tags.add("quantized")
    check_targets(case, ["run", "onnx", "onnx+caffe2"])

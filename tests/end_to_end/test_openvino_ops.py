"""Checks each imported layer against OpenVINO: in the evaluator, in ONNX, and converted back to IR."""

import dataclasses
import itertools

import numpy as np
import pytest

from .openvino_models import ModelInput, make_layer, make_openvino_case, openvino, ops
from .support import check_targets, f32, i64, make_random_tensor

X, Y, IMAGE, VOLUME = (
    make_random_tensor(2, 3, 4),
    make_random_tensor(3, 1, seed=1),
    make_random_tensor(2, 4, 5, 6),
    make_random_tensor(1, 2, 4, 5, 3),
)
DIVIDEND, DIVISOR = np.int32([-7, 7, -7, 7, 0]), np.int32([2, -2, -5, 5, 3])
BYTES = np.uint8([1, 6, 100, 31])
BOXES = f32([[[0, 0, 1, 1], [0, 0, 1, 0.5], [0, 10, 1, 11], [0, 10.1, 1, 11.1], [5, 5, 6, 6]]])
SCORES = f32([[[0.9, 0.8, 0.3, 0.4, 0.1], [0.05, 0.5, 0.95, 0.2, 0.6]]])
ASYMMETRIC_WINDOW = {"strides": [2, 1], "dilations": [1, 2], "pads_begin": [1, 0], "pads_end": [0, 2]}
POOL = {"kernel": [3, 2], "strides": [2, 2], "pads_begin": [1, 0], "pads_end": [0, 0], "auto_pad": "explicit"}
RESIZE = {"pads_begin": [0] * 4, "pads_end": [0] * 4}
ALIGNMENTS = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "tf_half_pixel_for_nn"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"]
SPATIAL_AXES = i64([2, 3])


def check_import_and_export(case):
    check_targets(case, ["run", "openvino", "onnx"])
    # IR-to-IR conversion may preserve the source layer, so convert through ONNX to test the export rules.
    through_onnx = case.model.with_name("out.onnx").rename(case.model.with_name("source.onnx"))
    check_targets(dataclasses.replace(case, model=through_onnx), ["openvino"])


def make_layer_case(layer_type, opset, first, *rest, output_count=None, **attributes):
    """`first` becomes a model input, unless an operand already is a `ModelInput`."""
    inputs = (
        [first, *rest] if any(type(operand) is ModelInput for operand in [first, *rest]) else [ModelInput(first), *rest]
    )
    return pytest.param(layer_type, opset, inputs, attributes, output_count, id=f"{layer_type}-{opset}")


def make_slice_masks(**provided):
    return {
        f"{name}_mask": [*provided.get(name, []), 0, 0, 0][:3]
        for name in ["begin", "end", "new_axis", "shrink_axis", "ellipsis"]
    }


def make_recurrent_weights(gate_count, *leading_shape, bias_count=None):
    return [
        make_random_tensor(*leading_shape, gate_count * 5, 4),
        make_random_tensor(*leading_shape, gate_count * 5, 5),
        make_random_tensor(*leading_shape, (bias_count or gate_count) * 5),
    ]


def make_sequence_case(layer_type, gate_count, direction, lengths=(3, 3), bias_count=None, **attributes):
    direction_count = 2 if direction == "bidirectional" else 1
    states = [
        ModelInput(make_random_tensor(2, direction_count, 5, seed=seed))
        for seed in range(2 if layer_type == "LSTM" else 1)
    ]
    inputs = [
        ModelInput(X),
        *states,
        np.int32(lengths),
        *make_recurrent_weights(gate_count, direction_count, bias_count=bias_count),
    ]
    activations = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}[layer_type]
    return make_layer_case(
        f"{layer_type}Sequence", 5, *inputs, hidden_size=5, direction=direction, activations=activations, **attributes
    )


UNARY = "Abs Atan Asinh Ceiling Cos Cosh Erf Exp Floor HSigmoid HSwish Mish Negative Relu Sigmoid Sign Sin Sinh SoftPlus SoftSign Swish Tan Tanh"
LAYER_CASES = [
    *(make_layer_case(layer_type, 13, X * 3) for layer_type in UNARY.split()),
    *(make_layer_case(layer_type, 13, abs(X) / 4) for layer_type in ["Acos", "Asin", "Atanh", "Log", "Sqrt"]),
    make_layer_case("Acosh", 4, abs(X) + 1),
    make_layer_case("Identity", 16, X),
    *(make_layer_case(layer_type, 1, X, Y) for layer_type in ["Add", "Subtract", "Multiply", "Divide", "Maximum", "Minimum", "Mod", "FloorMod", "SquaredDifference"]),
    *(make_layer_case(layer_type, 1, X.round(), Y.round()) for layer_type in ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]),
    *(make_layer_case(layer_type, 13, X > 0, Y > 0) for layer_type in ["LogicalAnd", "LogicalOr", "LogicalXor", "BitwiseAnd", "BitwiseXor"]),
    *(make_layer_case(layer_type, 13, DIVIDEND, DIVISOR) for layer_type in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]),
    *(make_layer_case(f"Bitwise{direction}Shift", 15, BYTES, np.uint8([1, 2, 0, 3])) for direction in ["Left", "Right"]),
    *(make_layer_case(layer_type, 10, f32([1, np.nan, np.inf, -np.inf])) for layer_type in ["IsNaN", "IsInf", "IsFinite"]),
    make_layer_case("IsInf", 10, f32([1, np.nan, np.inf, -np.inf]), detect_negative=False),
    make_layer_case("Divide", 1, DIVIDEND, DIVISOR),
    make_layer_case("Xor", 1, X > 0, Y > 0),
    make_layer_case("LogicalNot", 1, X > 0),
    make_layer_case("BitwiseNot", 13, DIVIDEND),
    make_layer_case("Power", 1, abs(X), Y),
    make_layer_case("Select", 1, ModelInput(X > 0), ModelInput(X), Y),
    make_layer_case("Convert", 1, X * 9, destination_type="i32"),
    make_layer_case("ConvertLike", 1, DIVIDEND, Y),
    make_layer_case("Clamp", 1, X, min=-0.5, max=1.0),
    make_layer_case("Clamp", 1, DIVIDEND, min=-2.5, max=1e30),
    *(make_layer_case("Round", 5, f32([-2.5, -0.5, 0.4, 0.5, 1.5, 2.5]), mode=mode) for mode in ["half_to_even", "half_away_from_zero"]),
    *(make_layer_case("PRelu", 1, X, slope) for slope in [f32([0.1]), make_random_tensor(3), make_random_tensor(4), Y]),
    make_layer_case("Elu", 1, X, alpha=0.7),
    make_layer_case("Selu", 1, X, f32([1.5]), f32([0.8])),
    make_layer_case("Gelu", 2, X),
    make_layer_case("Gelu", 7, X, approximation_mode="TANH"),
    make_layer_case("Swish", 4, X, f32(1.7)),
    make_layer_case("HardSigmoid", 1, X, f32(0.3), f32(0.4)),
    make_layer_case("FakeQuantize", 1, X, f32(-1.1), f32(0.9), f32(0), f32(5), levels=5),
    make_layer_case("FakeQuantize", 1, X, -abs(Y), abs(Y), -abs(Y), abs(Y), levels=255),
    make_layer_case("FakeQuantize", 1, X, f32(0), f32(2.55), f32(0), f32(2.55), levels=256),
    *(make_layer_case(f"Reduce{operation}", 4, X, i64([-1, 0]), keep_dims=operation < "Mi") for operation in ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2"]),
    *(make_layer_case(f"ReduceLogical{operation}", 1, X > 0, i64(1)) for operation in ["And", "Or"]),
    make_layer_case("CumSum", 3, X, i64(-1), exclusive=True, reverse=True),
    *(make_layer_case("TopK", opset, X, i64(2), axis=-1, mode=mode, sort=order) for opset, mode, order in [(1, "max", "value"), (3, "min", "index"), (11, "min", "value")]),
    *(make_layer_case("Unique", 10, (X * 2).round(), sorted=is_sorted) for is_sorted in [True, False]),
    make_layer_case("Bucketize", 3, X.round(), f32([-1, 0, 0.5]), with_right_bound=False, output_type="i32"),
    make_layer_case("ShapeOf", 3, ModelInput(X, [-1, 3, -1]), output_type="i32"),
    make_layer_case("Reshape", 1, ModelInput(X, [-1, 3, 4]), np.int32([0, -1, 2]), special_zero=True),
    make_layer_case("Squeeze", 1, X[:1, :, :1]),
    make_layer_case("Squeeze", 15, X[:1], i64([0, 1])),
    make_layer_case("Unsqueeze", 1, X, i64([-1, 1])),
    *(make_layer_case("Transpose", 1, X, i64(permutation)) for permutation in [[2, 0, 1], []]),
    make_layer_case("Concat", 1, X, make_random_tensor(2, 1, 4), axis=-2),
    make_layer_case("Broadcast", 1, Y, i64([2, 3, 4]), mode="numpy"),
    make_layer_case("Broadcast", 3, X, i64([3, 1]), mode="bidirectional"),
    make_layer_case("Broadcast", 3, make_random_tensor(3), i64([2, 3, 4]), i64([1]), mode="explicit"),
    *(make_layer_case("Tile", 1, X, i64(repeats)) for repeats in [[2], [2, 1, 1, 3]]),
    make_layer_case("Range", 4, ModelInput(np.array(2, np.int32)), f32(7.5), f32(1.5), output_type="f32"),
    make_layer_case("Split", 1, X, i64(-1), num_splits=2),
    *(make_layer_case("VariadicSplit", 1, ModelInput(X, shape), i64(2), i64([1, -1, 1])) for shape in [X.shape, [2, 3, -1]]),
    make_layer_case("Slice", 8, X, i64([-1, 1]), i64([-(2**63), 2**63 - 1]), i64([-2, 1]), i64([2, -2])),
    make_layer_case("StridedSlice", 1, X, i64([1, 0, 3]), i64([2, 0, 0]), i64([1, 1, -2]), **make_slice_masks(shrink_axis=[1], begin=[0, 1], end=[0, 1, 1])),
    make_layer_case("StridedSlice", 1, X, i64([0, 0, 1]), i64([0, 0, 3]), i64([1, 1, 1]), **make_slice_masks(ellipsis=[1], new_axis=[0, 1])),
    *(make_layer_case("Pad", 12, X, i64([0, 2, -1]), i64([1, 0, 3]), pad_mode=mode) for mode in ["constant", "edge", "reflect", "symmetric"]),
    make_layer_case("Pad", 1, X, i64([0, 2, 1]), i64([1, 0, 0]), f32(7), pad_mode="constant"),
    *(make_layer_case(layer_type, 1, make_random_tensor(2, 8, 4, 6), block_size=2, mode=mode) for layer_type in ["DepthToSpace", "SpaceToDepth"] for mode in ["blocks_first", "depth_first"]),
    make_layer_case("SpaceToBatch", 2, IMAGE, i64([1, 1, 2, 3]), i64([0, 0, 1, 0]), i64([0, 0, 0, 3])),
    make_layer_case("BatchToSpace", 2, make_random_tensor(6, 2, 3, 2), i64([1, 1, 2, 3]), i64([0, 0, 1, 0]), i64([0, 0, 0, 2])),
    make_layer_case("ShuffleChannels", 3, IMAGE, axis=-1, group=2),
    make_layer_case("Roll", 7, X, i64([1, -5]), i64([1, -1])),
    make_layer_case("Reverse", 1, X, i64([0, 2]), mode="index"),
    make_layer_case("Reverse", 1, X, np.array([False, True, True]), mode="mask"),
    make_layer_case("ReverseSequence", 1, X, np.int32([2, 3]), batch_axis=0, seq_axis=2),
    make_layer_case("Eye", 9, ModelInput(i64(3)), i64(4), i64(1), i64([2]), output_type="f32"),
    make_layer_case("Gather", 8, X, i64([[0, -1], [2, 1]]), i64(-1)),
    make_layer_case("Gather", 7, X, i64([[0, 3], [2, 1]]), i64(2), batch_dims=1),
    make_layer_case("GatherElements", 6, X, i64([[[2] * 4], [[1] * 4]]), axis=-2),
    *(make_layer_case("GatherND", opset, X, i64([[[0], [3], [1]], [[2], [2], [0]]]), batch_dims=2) for opset in [5, 8]),
    make_layer_case("ScatterUpdate", 3, X, i64([[3], [0]]), make_random_tensor(2, 3, 2, 1), i64(2)),
    *(make_layer_case("ScatterElementsUpdate", 12, X, i64([[[2, 0]]]), make_random_tensor(1, 1, 2), i64(1), reduction=operation) for operation in ["none", "sum", "prod", "min", "max"]),
    *(make_layer_case("ScatterNDUpdate", 15, X, i64([[1, 2], [0, 0]]), make_random_tensor(2, 4), reduction=operation) for operation in ["none", "sum", "sub", "max"]),
    make_layer_case("SliceScatter", 15, X, make_random_tensor(2, 3, 2), i64([-1]), i64([0]), i64([-2]), i64([2])),
    make_layer_case("OneHot", 1, i64([[0, 2], [5, 1]]), i64(3), f32(2), f32(-1), axis=1),
    make_layer_case("OneHot", 16, i64([0, -1, -4]), i64(3), f32(2), f32(-1), axis=-1, negative_indices_mode="normalize"),
    make_layer_case("EmbeddingBagPackedSum", 3, make_random_tensor(5, 2), i64([[0, 4], [1, 1]]), make_random_tensor(2, 2)),
    make_layer_case("EmbeddingBagPacked", 15, make_random_tensor(5, 2), i64([[0, 4], [1, 1]]), reduction="mean"),
    make_layer_case("NonZero", 3, X > 0, output_type="i32"),
    *(make_layer_case("MatMul", 1, X, other, transpose_a=True, transpose_b=True) for other in [make_random_tensor(5, 3), make_random_tensor(3)]),
    make_layer_case("Einsum", 7, X, make_random_tensor(4, 3), equation="abc,cb->a"),
    *(make_layer_case("ScaledDotProductAttention", 13, X, make_random_tensor(2, 5, 4), make_random_tensor(2, 5, 6), *rest, causal=causal) for causal, rest in [(True, []), (False, [make_random_tensor(3, 5) > -0.5]), (False, [make_random_tensor(3, 5), f32(0.3)])]),
    *(make_layer_case(layer_type, opset, X, axis=axis) for layer_type, opset, axis in [("Softmax", 1, 1), ("Softmax", 8, -1), ("LogSoftmax", 5, 0)]),
    *(make_layer_case("MVN", 2, IMAGE, across_channels=across_channels, normalize_variance=True, eps=0.1) for across_channels in [True, False]),
    *(make_layer_case("MVN", 6, IMAGE, i64(axes), normalize_variance=normalize_variance, eps=0.1, eps_mode=mode) for axes, normalize_variance, mode in [([-1], True, "inside_sqrt"), ([0, 2], True, "inside_sqrt"), ([2, 3], True, "outside_sqrt"), ([1], False, "inside_sqrt")]),
    make_layer_case("GroupNormalization", 12, IMAGE, make_random_tensor(4), make_random_tensor(4, seed=1), num_groups=2, epsilon=0.01),
    *(make_layer_case("NormalizeL2", 1, IMAGE, i64([1]), eps=2.0, eps_mode=mode) for mode in ["add", "max"]),
    make_layer_case("GRN", 1, IMAGE, bias=0.5),
    *(make_layer_case("LRN", 1, IMAGE, i64(axes), alpha=0.9, beta=0.75, bias=2.0, size=3) for axes in [[1], [2, 3]]),
    make_layer_case("BatchNormInference", 5, IMAGE, make_random_tensor(4), make_random_tensor(4, seed=1), make_random_tensor(4, seed=2), abs(make_random_tensor(4)), epsilon=0.1),
    *(make_layer_case("Convolution", 1, IMAGE, make_random_tensor(3, 4, 2, 3), **ASYMMETRIC_WINDOW, auto_pad=mode) for mode in ["explicit", "valid", "same_upper", "same_lower"]),
    make_layer_case("Convolution", 1, VOLUME, make_random_tensor(3, 2, 2, 2, 2), **{key: [*sizes, sizes[0]] for key, sizes in ASYMMETRIC_WINDOW.items()}),
    *(make_layer_case("DeformableConvolution", 8, IMAGE, make_random_tensor(2, 24, 3, width), make_random_tensor(6, 2, 2, 3), **ASYMMETRIC_WINDOW, auto_pad=mode, group=2, deformable_group=2, bilinear_interpolation_pad=True) for mode, width in [("explicit", 4), ("same_upper", 6)]),
    make_layer_case("GroupConvolution", 1, ModelInput(IMAGE, [-1, 4, -1, -1]), make_random_tensor(2, 3, 2, 2, 3), **ASYMMETRIC_WINDOW),
    *(make_layer_case("ConvolutionBackpropData", 1, IMAGE, make_random_tensor(4, 3, 3, 2), **ASYMMETRIC_WINDOW, output_padding=[1, 0], auto_pad=mode) for mode in ["explicit", "same_upper"]),
    *(make_layer_case("ConvolutionBackpropData", 1, IMAGE, make_random_tensor(4, 3, 3, 2), i64([10, 5]), **ASYMMETRIC_WINDOW, auto_pad=mode) for mode in ["explicit", "same_upper", "same_lower"]),
    make_layer_case("GroupConvolutionBackpropData", 1, IMAGE, make_random_tensor(2, 2, 3, 3, 2), **ASYMMETRIC_WINDOW),
    *(make_layer_case("MaxPool", 1, IMAGE, **POOL, rounding_type=rounding) for rounding in ["floor", "ceil"]),
    *(make_layer_case("MaxPool", 8, IMAGE, **POOL, dilations=[1, 2], rounding_type="floor", index_element_type="i32", axis=axis) for axis in [0, 2]),
    make_layer_case("MaxPool", 14, ModelInput(IMAGE, [2, 4, -1, -1]), **{**POOL, "pads_end": [2, 1]}, dilations=[1, 1], rounding_type="ceil_torch", output_count=1),
    make_layer_case("MaxPool", 1, IMAGE, **{**POOL, "auto_pad": "same_lower"}),
    *(make_layer_case("AvgPool", opset, IMAGE, **POOL, rounding_type=rounding, **{"exclude-pad": exclude_pad}) for opset, rounding in [(1, "floor"), (1, "ceil"), (14, "ceil_torch")] for exclude_pad in [True, False]),
    make_layer_case("AvgPool", 1, IMAGE, **{**POOL, "auto_pad": "same_upper", "exclude-pad": False}),
    *(make_layer_case(f"Adaptive{operation}Pool", 8, IMAGE, np.int32(sizes), output_count=1, index_element_type="i32") for operation in ["Avg", "Max"] for sizes in [[1, 1], [3, 2]]),
    *(make_layer_case("ExtractImagePatches", 3, IMAGE, sizes=[2, 3], strides=[2, 1], rates=[1, 2], auto_pad=mode) for mode in ["valid", "same_upper"]),
    *(make_layer_case("Interpolate", 1, IMAGE, i64(sizes), axes=[2, 3], mode=mode, align_corners=align_corners, **RESIZE) for mode, align_corners in itertools.product(["nearest", "linear"], [True, False]) for sizes in [[8, 13], [3, 4]]),
    *(make_layer_case("Interpolate", 11, IMAGE, i64([3, 4]), SPATIAL_AXES, mode="nearest", shape_calculation_mode="sizes", coordinate_transformation_mode=alignment, nearest_mode=rounding, **RESIZE) for alignment, rounding in zip(ALIGNMENTS, ROUNDINGS, strict=True)),
    *(make_layer_case("Interpolate", 4, IMAGE, i64([7, 4]), f32([1.5, 0.75]), SPATIAL_AXES, mode=mode, shape_calculation_mode=calculation_mode, coordinate_transformation_mode=alignment, **RESIZE) for mode in ["linear", "linear_onnx", "cubic"] for calculation_mode, alignment in [("scales", "half_pixel"), ("sizes", "align_corners"), ("sizes", "asymmetric")]),
    *(make_layer_case("Interpolate", 11, IMAGE, i64([2, 9]), SPATIAL_AXES, mode=mode, shape_calculation_mode="sizes", cube_coeff=-0.5, **RESIZE) for mode in [ "bilinear_pillow", "bicubic_pillow"]),
    make_layer_case("Interpolate", 11, IMAGE, f32([2, 2]), SPATIAL_AXES, mode="nearest", shape_calculation_mode="scales", pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 0, 2]),
    *(make_layer_case("GridSample", 9, IMAGE, make_random_tensor(2, 3, 2, 2), mode=mode, padding_mode=padding_mode, align_corners=padding_mode == "border") for mode, padding_mode in [("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection")]),
    *(make_layer_case("ROIAlign", 9, IMAGE, f32([[1, 2, 8, 7], [0, 0, 3, 9]]), np.int32([1, 0]), pooled_h=2, pooled_w=3, sampling_ratio=2, spatial_scale=0.5, mode="avg", aligned_mode=mode) for mode in ["asymmetric", "half_pixel_for_nn", "half_pixel"]),
    *(make_layer_case("NonMaxSuppression", 9, ModelInput(BOXES), ModelInput(SCORES), i64(3), f32(0.5), f32(0.1), sort_result_descending=descending) for descending in [True, False]),
    *(make_layer_case("RegionYolo", 1, make_random_tensor(2, 16, 3, 2), coords=4, classes=3, num=2, do_softmax=do_softmax, mask=[0, 1], axis=1, end_axis=3) for do_softmax in [True, False]),
    *(make_layer_case("PriorBox", 8, ModelInput(i64([2, 3])), i64([40, 60]), min_size=[8.0, 12.0], max_size=[16.0, 30.0], aspect_ratio=[2.0], flip=True, clip=step > 0, step=step, offset=0.25, variance=[0.1, 0.1, 0.2, 0.2]) for step in [0.0, 16.0]),
    make_layer_case("PriorBoxClustered", 1, ModelInput(i64([2, 3])), i64([40, 60]), width=[8.0, 30.0], height=[10.0, 50.0], step_w=20.0, step=16.0, offset=0.5, variance=[0.2]),
    make_layer_case("LSTMCell", 4, ModelInput(X[0]), ModelInput(make_random_tensor(3, 5)), ModelInput(make_random_tensor(3, 5, seed=1)), *make_recurrent_weights(4), hidden_size=5),
    make_layer_case("GRUCell", 3, ModelInput(X[0]), ModelInput(make_random_tensor(3, 5)), *make_recurrent_weights(3, bias_count=4), hidden_size=5, linear_before_reset=True),
    make_layer_case("RNNCell", 1, ModelInput(X[0]), ModelInput(make_random_tensor(3, 5)), *make_recurrent_weights(1), hidden_size=5, activations=["relu"]),
    *(make_sequence_case(layer_type, gate_count, direction) for layer_type, gate_count in [("LSTM", 4), ("GRU", 3), ("RNN", 1)] for direction in ["forward", "reverse", "bidirectional"]),
    make_sequence_case("LSTM", 4, "bidirectional", lengths=(2, 3)),
    make_sequence_case("LSTM", 4, "forward", clip=0.5),
    make_sequence_case("GRU", 3, "reverse", bias_count=4, linear_before_reset=True),
]  # fmt: skip


@pytest.mark.parametrize(("layer_type", "opset", "inputs", "attributes", "output_count"), LAYER_CASES)
def test_layer(tmp_path, layer_type, opset, inputs, attributes, output_count):
    def build_model(*operands):
        return make_layer(layer_type, opset, operands, **attributes).outputs()[:output_count]

    check_import_and_export(make_openvino_case(tmp_path, build_model, *inputs))


@pytest.mark.parametrize("code_type", ["CORNER", "CENTER_SIZE"])
@pytest.mark.parametrize(("top_k", "keep_top_k", "share_location"), [(10, 8, True), (4, -1, False), (-1, 100, True)])
def test_detection_output(tmp_path, code_type, top_k, keep_top_k, share_location):
    def build_model(box_deltas, scores):
        priors = make_layer(
            "PriorBox", 1, [i64([2, 3]), i64([40, 60])], min_size=[30.0], aspect_ratio=[2.0], offset=0.5
        )
        return make_layer("DetectionOutput", 8, [box_deltas, scores, ops.unsqueeze(priors, 0)], code_type=f"caffe.PriorBoxParameter.{code_type}", top_k=top_k, keep_top_k=[keep_top_k], share_location=share_location, nms_threshold=0.3, confidence_threshold=0.2, normalized=True, background_label_id=1, clip_after_nms=share_location)  # fmt: skip

    box_deltas, scores = (
        make_random_tensor(2, 12 * 4 * (1 if share_location else 3)),
        abs(make_random_tensor(2, 12 * 3)) / 3,
    )
    check_import_and_export(make_openvino_case(tmp_path, build_model, ModelInput(box_deltas), ModelInput(scores)))


def make_body_parameter(*shape, dtype=np.float32):
    return ops.parameter(list(shape), dtype)


@pytest.mark.parametrize("condition", [True, False])
def test_if(tmp_path, condition):
    def build_model(predicate, x, y):
        first, second, third = make_body_parameter(2, 3, 4), make_body_parameter(3, 1), make_body_parameter(2, 3, 4)
        results = [ops.result(output) for output in (first + second, ops.relu(first), ops.tanh(third), ops.constant(X))]
        branch = ops.if_op(predicate.output(0))
        branch.set_then_body(openvino.Model(results[:2], [second, first]))
        branch.set_else_body(openvino.Model(results[:1:-1], [third]))
        branch.set_input(y.output(0), second, None)
        branch.set_input(x.output(0), first, third)
        return [branch.set_output(results[1], results[2]), branch.set_output(results[0], results[3])]

    check_import_and_export(
        make_openvino_case(tmp_path, build_model, ModelInput(np.array(condition)), ModelInput(X), ModelInput(Y))
    )


@pytest.mark.parametrize(
    ("stride", "shape"), [(1, X.shape), (-1, X.shape), (2, X.shape), (-2, X.shape), (1, [-1, 3, -1])]
)
def test_tensor_iterator(tmp_path, stride, shape):
    def build_model(x, start, scale):
        input_slice, state, factor = (
            make_body_parameter(shape[0], 3, abs(stride)),
            make_body_parameter(shape[0], 3, 1),
            make_body_parameter(3, 1),
        )
        total = ops.reduce_sum(input_slice, i64([2]), keep_dims=True) + state * factor
        results = [ops.result(output) for output in (total, input_slice * total, ops.tanh(total))]
        iterator = ops.tensor_iterator()
        iterator.set_body(openvino.Model(results, [factor, input_slice, state]))
        slice_arguments = (0, stride, stride, -1, 2) if stride > 0 else (-1, stride, -stride, 0, 2)
        iterator.set_sliced_input(input_slice, x.output(0), *slice_arguments)
        iterator.set_merged_input(state, start.output(0), results[0].output(0))
        iterator.set_invariant_input(factor, scale.output(0))
        concatenated = iterator.get_concatenated_slices(results[1].output(0), *slice_arguments)
        return [concatenated, *(iterator.get_iter_value(results[i].output(0), -1) for i in (2, 0))]

    check_import_and_export(
        make_openvino_case(
            tmp_path,
            build_model,
            ModelInput(X, shape),
            ModelInput(make_random_tensor(2, 3, 1), [shape[0], 3, 1]),
            ModelInput(Y),
        )
    )


@pytest.mark.parametrize("iteration_count", [2, 9, -1])
def test_loop_whose_state_grows(tmp_path, iteration_count):
    def build_model(count, x):
        iteration, state = make_body_parameter(1, dtype=np.int32), make_body_parameter(-1)
        next_state = ops.concat([state + state, ops.convert(iteration, np.float32)], 0)
        results = [
            ops.result(output)
            for output in (next_state, ops.less(iteration, ops.constant(np.int32([3]))), iteration * iteration)
        ]
        loop = ops.loop(count, ops.constant(True))
        loop.set_function(openvino.Model(results, [state, iteration]))
        loop.set_special_body_ports([1, 1])
        loop.set_merged_input(state, x.output(0), results[0].output(0))
        return [
            loop.get_iter_value(results[0].output(0), -1),
            loop.get_concatenated_slices(results[2].output(0), 0, 1, 1, -1, 0),
        ]

    check_import_and_export(
        make_openvino_case(tmp_path, build_model, ModelInput(i64(iteration_count)), ModelInput(make_random_tensor(2)))
    )

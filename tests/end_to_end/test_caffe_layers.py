"""Each layer of Caffe against the real Caffe, and those of its forks against their definitions."""

import itertools

import numpy as np
import pytest

from .caffe_models import format_caffe_layer, make_caffe_case, needs_caffe
from .support import check_targets, f32, make_random_tensor

X = make_random_tensor(2, 4, 7, 6)
SEQUENCE_FEEDS = {"x": make_random_tensor(4, 2, 3), "cont": f32([[0, 0], [1, 1], [0, 1], [1, 1]])}
X_WITH_TIES = np.round(X)


def format_layer_variants(layer_type, group, *parameters, **layer_options):
    return "".join(
        format_caffe_layer(layer_type, f"{group}_param {{ {text} }}", tops=f"y{i}", **layer_options)
        for i, text in enumerate(parameters)
    )


POOLS = [
    f"pool: {method} kernel_size: {k} stride: {s} pad: {p}"
    for method in ("MAX", "AVE")
    for k, s, p in itertools.product((2, 3, 4), (1, 2, 3), (0, 1))
    if k >= s or p
]

# fmt: off
UPSTREAM_LAYERS = {
    "activations": "".join(format_caffe_layer(layer_type, tops=layer_type) for layer_type in ["AbsVal", "BNLL", "ELU", "Exp", "ReLU", "Sigmoid", "TanH", "Threshold", "Dropout", "PReLU"]),
    "activation parameters": format_caffe_layer("ELU", "elu_param { alpha: 0.3 }", tops="a") + format_caffe_layer("ReLU", "relu_param { negative_slope: -2 }", tops="b") + format_caffe_layer("Threshold", "threshold_param { threshold: 0.4 }", tops="c") + format_caffe_layer("PReLU", "prelu_param { channel_shared: true }", tops="d"),
    "power": format_layer_variants("Power", "power", "power: 2 scale: 3 shift: -1", "power: 0.5 shift: 9", "power: -1.5 shift: 9", "power: 0", "scale: 0 shift: 2 power: 3", ""),
    "exp": format_layer_variants("Exp", "exp", "base: 2 scale: 0.5 shift: 1", "scale: -1 shift: 2"),
    "log": format_layer_variants("Log", "log", "base: 10 scale: 0.5 shift: 9", "shift: 9"),
    "scale": format_layer_variants("Scale", "scale", "", "bias_term: true", "axis: 2 num_axes: -1 bias_term: true", "num_axes: 0", "axis: 0 num_axes: 2", "axis: -1"),
    "bias": format_layer_variants("Bias", "bias", "", "axis: 1 num_axes: 2", "num_axes: 0"),
    "scale by a bottom": (format_layer_variants("Scale", "scale", "axis: 0", "axis: 0 bias_term: true", bottoms="x s") + format_caffe_layer("Bias", "bias_param { axis: 0 }", "x s", "z"), {"x": X, "s": make_random_tensor(2, 4)}),
    "eltwise": (format_layer_variants("Eltwise", "eltwise", "", "operation: PROD", "operation: MAX", "coeff: [-1, 0.5, -1]", bottoms="x a b"), {"x": X, "a": make_random_tensor(*X.shape, seed=1), "b": make_random_tensor(*X.shape, seed=2)}),
    "convolution": format_layer_variants("Convolution", "convolution", "num_output: 6 kernel_size: 3 group: 2 pad: 1 stride: 2", "num_output: 3 kernel_h: 1 kernel_w: 3 pad_w: 2 stride_h: 2 stride_w: 1 bias_term: false", "num_output: 2 kernel_size: [2, 3] dilation: [3, 1] pad: [0, 4]"),
    "convolution of two bottoms": (format_caffe_layer("Convolution", "convolution_param { num_output: 2 kernel_size: 2 }", "x z", "a b"), {"x": X, "z": -X}),
    "convolution in one and three axes": (format_caffe_layer("Convolution", "convolution_param { num_output: 2 kernel_size: 2 pad: 1 }") + format_caffe_layer("Convolution", "convolution_param { num_output: 2 kernel_size: 2 stride: 2 }", "v", "z"), {"x": make_random_tensor(2, 3, 5), "v": make_random_tensor(1, 2, 4, 3, 5)}),
    "deconvolution": format_layer_variants("Deconvolution", "convolution", "num_output: 6 kernel_size: 4 group: 2 pad: 1 stride: 2", "num_output: 3 kernel_size: 2 dilation: 2 bias_term: false"),
    "pooling": format_layer_variants("Pooling", "pooling", *POOLS, "kernel_h: 3 kernel_w: 2 pad_h: 1 pad_w: 0 stride_h: 2 stride_w: 3", "global_pooling: true", "global_pooling: true pool: AVE"),
    "pooling with an empty window": format_caffe_layer("Pooling", "pooling_param { kernel_size: 1 stride: 2 }", tops="p") + format_caffe_layer("ReLU", bottoms="p"),
    "pyramid": format_layer_variants("SPP", "spp", "pyramid_height: 1", "pyramid_height: 2", "pyramid_height: 2 pool: AVE"),
    "inner product": format_layer_variants("InnerProduct", "inner_product", "num_output: 5", "num_output: 5 axis: 2 transpose: true", "num_output: 1 axis: -1 bias_term: false", "num_output: 2 axis: 0"),
    "batch norm": format_layer_variants("BatchNorm", "batch_norm", "", "eps: 0.3", "use_global_stats: false"),
    "lrn": format_layer_variants("LRN", "lrn", "", "local_size: 3 alpha: 0.4 beta: 0.6 k: 2", "local_size: 3 alpha: 0.4 k: 2 norm_region: WITHIN_CHANNEL"),
    "mvn": format_layer_variants("MVN", "mvn", "", "across_channels: true eps: 0.5", "normalize_variance: false"),
    "softmax": format_layer_variants("Softmax", "softmax", "", "axis: -1", "axis: 0"),
    "reduction": format_layer_variants("Reduction", "reduction", "", "operation: ASUM axis: 2", "operation: SUMSQ axis: 1 coeff: 0.5", "operation: MEAN axis: -1"),
    "reshape": format_layer_variants("Reshape", "reshape", "shape { dim: [0, -1, 3] }", "shape { dim: [2, 2] } axis: 1 num_axes: 1", "shape { dim: 1 } axis: -1 num_axes: 0", "shape { dim: [0, 2, -1] } axis: 2"),
    "flatten": format_layer_variants("Flatten", "flatten", "", "axis: 0 end_axis: 1", "axis: -2"),
    "slice and concat": format_caffe_layer("Slice", "slice_param { axis: 2 slice_point: [1, 5] }", tops="a b c") + format_caffe_layer("Concat", "concat_param { axis: -2 }", "c a") + format_caffe_layer("Silence", bottoms="b", tops="") + format_caffe_layer("Slice", tops="d e") + format_caffe_layer("Concat", "concat_param { concat_dim: 0 }", "e d", "z"),
    "split and tile": format_caffe_layer("Split", tops="a b") + format_caffe_layer("Tile", "tile_param { axis: 2 tiles: 3 }", "a"),
    "crop": (format_layer_variants("Crop", "crop", "", "offset: [2, 1]", "axis: 1 offset: 1", bottoms="x reference"), {"x": X, "reference": make_random_tensor(1, 2, 4, 3)}),
    "constants": format_caffe_layer("Parameter", "parameter_param { shape { dim: [2, 4, 7, 6] } }", "", "p") + format_caffe_layer("DummyData", "dummy_data_param { num: 2 channels: 4 height: 7 width: 6 data_filler { value: 3 } }", "", "d") + format_caffe_layer("Eltwise", bottoms="x p d"),
}
# These cannot be converted from ONNX back to Caffe.
IMPORT_ONLY_LAYERS = {
    "pooling mask": format_caffe_layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 pad: 1 }", tops="y mask"),
    "argmax": (format_layer_variants("ArgMax", "argmax", "", "top_k: 3 out_max_val: true", "axis: 1", "axis: -1 top_k: 2", "axis: 2 out_max_val: true"), {"x": X_WITH_TIES}),
    "im2col": format_caffe_layer("Im2col", "convolution_param { kernel_h: 2 kernel_w: 3 pad: 1 stride: 2 }"),
    "embed": (format_caffe_layer("Embed", "embed_param { input_dim: 5 num_output: 3 }"), {"x": f32([[4, 0], [2, 2]])}),
    "batch reindex": (format_caffe_layer("BatchReindex", bottoms="x i"), {"x": X, "i": f32([1, 1, 0])}),
    "filter": (format_caffe_layer("Filter", bottoms="x keep"), {"x": make_random_tensor(4, 3), "keep": f32([[1], [0], [0], [1]])}),
    "lstm": (format_caffe_layer("LSTM", "recurrent_param { num_output: 5 }", "x cont"), SEQUENCE_FEEDS),
    "lstm with state": (format_caffe_layer("LSTM", "recurrent_param { num_output: 5 expose_hidden: true }", "x cont s h c", "y hT cT"), SEQUENCE_FEEDS | {"cont": f32(np.ones((4, 2))), "s": make_random_tensor(2, 6), "h": make_random_tensor(1, 2, 5), "c": make_random_tensor(1, 2, 5, seed=1)}),
    "lstm unit": (format_caffe_layer("LSTMUnit", bottoms="c x cont", tops="c2 h"), {"c": make_random_tensor(1, 2, 3), "x": make_random_tensor(1, 2, 12), "cont": f32([[0, 1]])}),
    "rnn": (format_caffe_layer("RNN", "recurrent_param { num_output: 5 }", "x cont s"), SEQUENCE_FEEDS | {"s": make_random_tensor(2, 6)}),
}
# fmt: on


@needs_caffe
@pytest.mark.parametrize("name", UPSTREAM_LAYERS | IMPORT_ONLY_LAYERS)
def test_upstream_layer(tmp_path, name):
    entry = (UPSTREAM_LAYERS | IMPORT_ONLY_LAYERS)[name]
    case = make_caffe_case(tmp_path, *(entry if isinstance(entry, tuple) else (entry, {"x": X})))
    if name in ("lstm", "rnn"):
        case.tags.add("stateful")
    check_targets(case, ["run", "onnx", "caffe", *(["onnx+caffe"] if name in UPSTREAM_LAYERS else [])])


def resize_bilinear(x, height, width):
    def make_interpolation_matrix(input_size, output_size):
        return np.maximum(1 - np.abs(np.linspace(0, input_size - 1, output_size)[:, None] - np.arange(input_size)), 0)

    return f32(make_interpolation_matrix(x.shape[2], height) @ x @ make_interpolation_matrix(x.shape[3], width).T)


SCALES = make_random_tensor(4)
CHANNEL_SCALES = SCALES[:, None, None]
GRID = f32(range(16), 1, 1, 4, 4)

# fmt: off
FORK_LAYERS = {
    "permute": (format_caffe_layer("Permute", "permute_param { order: [0, 2] }"), {"x": X}, X.transpose(0, 2, 1, 3)),
    "normalize": (format_caffe_layer("Normalize", "norm_param { across_spatial: false channel_shared: false }", blobs=[SCALES]), {"x": X}, X / np.sqrt((X * X).sum(1, keepdims=True)) * CHANNEL_SCALES),
    "normalize across spatial axes": (format_caffe_layer("Normalize", blobs=[f32([3])]), {"x": X}, X / np.sqrt((X * X).sum((1, 2, 3), keepdims=True)) * 3),
    "axpy": (format_caffe_layer("Axpy", bottoms="a x z"), {"a": make_random_tensor(2, 4, 1, 1), "x": X, "z": X_WITH_TIES}, make_random_tensor(2, 4, 1, 1) * X + X_WITH_TIES),
    "shuffle": (format_caffe_layer("ShuffleChannel", "shuffle_channel_param { group: 2 }"), {"x": f32(range(6), 1, 6, 1, 1)}, f32([0, 3, 1, 4, 2, 5], 1, 6, 1, 1)),
    "depthwise": (format_caffe_layer("ConvolutionDepthwise", "convolution_param { num_output: 4 kernel_size: 1 bias_term: false }", blobs=[CHANNEL_SCALES[:, None]]), {"x": X}, X * CHANNEL_SCALES),
    "upsample": (format_caffe_layer("Upsample", "upsample_param { scale: 3 }"), {"x": X}, X.repeat(3, 2).repeat(3, 3)),
    "unpool": (format_caffe_layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", tops="p m") + format_caffe_layer("Upsample", "upsample_param { scale: 2 }", "p m"), {"x": GRID}, GRID * np.isin(GRID, [5, 7, 13, 15])),
    "interp": (format_caffe_layer("Interp", "interp_param { zoom_factor: 2 }"), {"x": X}, resize_bilinear(X, 13, 11)),
    "interp with a crop": (format_caffe_layer("Interp", "interp_param { height: 3 width: 9 pad_end: -1 }"), {"x": X}, resize_bilinear(X[..., :-1, :-1], 3, 9)),
    "roi pooling": (format_caffe_layer("ROIPooling", "roi_pooling_param { pooled_h: 1 pooled_w: 2 spatial_scale: 0.5 }", "x r"), {"x": GRID, "r": f32([[0, 0, 0, 4, 3], [0, 6, 0, 12, 0]])}, f32([9, 10, 3, 0], 2, 1, 1, 2)),
    "clip and swish": (format_caffe_layer("Clip", "clip_param { min: -1 max: 0.5 }", tops="c") + format_caffe_layer("Swish", "swish_param { beta: 2 }", "c"), {"x": X}, X.clip(-1, 0.5) / (1 + np.exp(-2 * X.clip(-1, 0.5)))),
    "prior box": (format_caffe_layer("PriorBox", "prior_box_param { min_size: 2.9 max_size: 8 variance: [1, 2, 3, 4] }", "x image"), {"x": make_random_tensor(1, 1, 1, 1), "image": make_random_tensor(1, 3, 8, 4)}, f32([.25, .375, .75, .625, 0, .25, 1, .75, 1, 2, 3, 4, 1, 2, 3, 4], 1, 2, 8)),
}
# fmt: on


@pytest.mark.parametrize("name", FORK_LAYERS)
def test_fork_layer(tmp_path, name):
    body, feeds, expected = FORK_LAYERS[name]
    check_targets(make_caffe_case(tmp_path, body, feeds, {"y": expected}), ["run", "onnx"])


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("confidence_threshold: 0.3", [[0, 1, 0.9, 0, 0, 0.5, 0.7], [1, 1, 0.4, 0.5, 0.5, 1, 1]]),
        (
            "confidence_threshold: 0.3 code_type: CORNER_SIZE",
            [[0, 1, 0.9, 0, 0, 0.5, 0.6], [1, 1, 0.4, 0.5, 0.5, 1, 1]],
        ),
        (
            "keep_top_k: 1 variance_encoded_in_target: true background_label_id: 1",
            [[0, 0, 0.8, 0.5, 0.5, 1, 1], [1, 0, 0.7, 0, 0, 0.5, 0.5]],
        ),
        ("confidence_threshold: 0.95", [[0, *[-1] * 6], [1, *[-1] * 6]]),
    ],
)
def test_detection_output(tmp_path, parameters, expected):
    box_deltas = np.zeros((2, 8), np.float32)
    box_deltas[0, 3] = 2
    priors = f32([[[0, 0, 0.5, 0.5, 0.5, 0.5, 1, 1], [0.1] * 8]])
    feeds = {"deltas": box_deltas, "scores": f32([[0.1, 0.9, 0.8, 0.2], [0.7, 0.3, 0.6, 0.4]]), "priors": priors}
    body = format_caffe_layer(
        "DetectionOutput", f"detection_output_param {{ num_classes: 2 {parameters} }}", "deltas scores priors"
    )
    check_targets(make_caffe_case(tmp_path, body, feeds, {"y": f32([[expected]])}), ["run", "onnx"])

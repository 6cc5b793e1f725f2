"""Ops whose indices the converted graph computes at run time. One converted file runs at several sizes."""

import itertools
from dataclasses import replace

import numpy as np
import onnx
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor

TARGETS = ("onnx", "tflite", "openvino", "saved_model")
IMAGE_SHAPES = [(2, 3, 7, 10), (1, 3, 12, 5), (1, 3, 9, 9)]
IMAGE = ["B", 3, "H", "W"]


def make_dynamic_case(directory, body, samples, shapes, opset=19, weights=None):
    """`samples` is a list of feeds, and `shapes` has the declared shapes of the dynamic inputs."""
    case = make_onnx_case(directory, body, samples[0], opset=opset, weights=weights, shapes=shapes)
    model = onnx.load(case.model)
    for dimension in model.graph.output[0].type.tensor_type.shape.dim:
        dimension.Clear()
    onnx.save(model, case.model)
    return replace(case, samples=[(feeds, run_onnx_runtime(case.model, feeds)) for feeds in samples])


def make_image_case(directory, body, sizes=IMAGE_SHAPES, **options):
    samples = [{"x": make_random_tensor(*shape)} for shape in sizes]
    return make_dynamic_case(directory, body, samples, {"x": [*IMAGE, "D"][: len(sizes[0])]}, **options)


@pytest.mark.parametrize(
    ("mode", "pads"),
    [("edge", [0, 0, 2, 0, 0, 0, 1, 3]), ("edge", [0, 0, -1, 2, 0, 0, 2, -2]), ("wrap", [0, 0, 2, 4, 0, 0, 3, 1])],
)
def test_pad(tmp_path, mode, pads):
    check_targets(make_image_case(tmp_path, f'y = Pad<mode="{mode}">(x, p)', weights={"p": i64(pads)}), TARGETS)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pad_by_computed_amounts(tmp_path, mode):
    samples = [
        {"x": make_random_tensor(*shape), "p": i64(pads)}
        for shape, pads in [((4, 6), [1, 2, 3, 0]), ((7, 3), [0, 2, 0, 1]), ((2, 2), [0, 0, 0, 0])]
    ]
    case = make_dynamic_case(tmp_path, f'y = Pad<mode="{mode}">(x, p)', samples, {"x": ["H", "W"]})
    check_targets(case, ("onnx", "tflite", "saved_model"))


WINDOWS = [
    "kernel_shape=[3,3], strides=[2,2], ceil_mode=1",
    "kernel_shape=[3,2], strides=[2,3], pads=[1,1,1,1], ceil_mode=1",
    "kernel_shape=[3,4], strides=[2,1], pads=[1,0,2,3]",
    "kernel_shape=[2,2], strides=[2,2], dilations=[2,3], pads=[1,1,0,1], ceil_mode=1",
    'kernel_shape=[3,4], strides=[2,3], auto_pad="SAME_LOWER"',
    'kernel_shape=[3,4], strides=[2,3], auto_pad="SAME_UPPER"',
]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("op", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "])
def test_pool(tmp_path, op, window):
    check_targets(make_image_case(tmp_path, f"y = {op}{window}>(x)"), TARGETS)


def test_convolution_with_same_lower_padding(tmp_path):
    body = 'y = Conv<strides=[2,3], auto_pad="SAME_LOWER">(x, w)'
    check_targets(make_image_case(tmp_path, body, weights={"w": make_random_tensor(2, 3, 3, 4)}), TARGETS)


def format_resize(mode, alignment, extra=""):
    return f'Resize<mode="{mode}", coordinate_transformation_mode="{alignment}"{extra}>'


SCALED_RESIZES = [
    *(
        format_resize("nearest", alignment, f', nearest_mode="{rounding}"')
        for alignment, rounding in zip(
            ["asymmetric", "half_pixel", "half_pixel", "pytorch_half_pixel"],
            ["floor", "round_prefer_floor", "round_prefer_ceil", "ceil"],
            strict=True,
        )
    ),
    format_resize("linear", "half_pixel"),
    format_resize("linear", "half_pixel_symmetric"),
    format_resize("linear", "half_pixel", ", antialias=1"),
    format_resize("cubic", "asymmetric", ", cubic_coeff_a=-0.5"),
    format_resize("cubic", "half_pixel", ", exclude_outside=1"),
    format_resize("cubic", "half_pixel", ", antialias=1, exclude_outside=1"),
]


@pytest.mark.parametrize("resize", SCALED_RESIZES)
@pytest.mark.parametrize("scales", [(3, 1.5), (0.6, 0.75)])
def test_resize_by_scales(tmp_path, resize, scales):
    check_targets(make_image_case(tmp_path, f'y = {resize}(x, "", s)', weights={"s": f32([1, 1, *scales])}), TARGETS)


@pytest.mark.parametrize(
    "resize",
    [*SCALED_RESIZES, format_resize("cubic", "align_corners"), format_resize("linear", "pytorch_half_pixel")],
)
def test_resize_to_computed_sizes(tmp_path, resize):
    body = f'n = Shape<end=2>(x) s = Concat<axis=0>(n, size) y = {resize}(x, "", "", s)'
    samples = [
        {"x": make_random_tensor(*shape), "size": i64(size)}
        for shape, size in zip(IMAGE_SHAPES, [(14, 4), (1, 15), (9, 6)], strict=True)
    ]
    check_targets(make_dynamic_case(tmp_path, body, samples, {"x": IMAGE}), TARGETS)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("sizes", [[(2, 3, 7), (1, 3, 1)], [(2, 3, 4, 5, 3), (1, 3, 2, 6, 7)]])
def test_resize_of_other_ranks(tmp_path, mode, sizes):
    scales = f32([1, 1, 2.5, 2, 3][: len(sizes[0])])
    body = f'y = {format_resize(mode, "half_pixel")}(x, "", s)'
    check_targets(make_image_case(tmp_path, body, sizes, weights={"s": scales}), TARGETS)


def test_resize_of_a_crop(tmp_path):
    body = f"y = {format_resize('linear', 'tf_crop_and_resize', ', extrapolation_value=7.0')}(x, r, s)"
    weights = {"r": f32([0, 0, 0.2, -0.13, 1, 1, 0.9, 1.21]), "s": f32([1, 1, 2, 3])}
    check_targets(make_image_case(tmp_path, body, weights=weights), TARGETS)


def test_division_of_dimensions_rounds_toward_zero(tmp_path):
    body = "s = Shape<start=2>(x) a = Sub(s, nine) b = Div(a, two) c = Sub(b, two) y = Div(c, two)"
    check_targets(make_image_case(tmp_path, body, weights={"nine": i64(9), "two": i64(2)}), TARGETS)


def test_division_of_other_64_bit_integers_is_not_narrowed(tmp_path):
    feeds = {"x": make_random_tensor(2, 3), "n": i64([2**40])}
    case = make_dynamic_case(tmp_path, "s = Shape(x) a = Add(s, n) y = Div(a, s)", [feeds], {"x": ["H", "W"]})
    check_targets(case, ["tflite"])


def test_sign_of_64_bit_integers(tmp_path):
    case = make_onnx_case(tmp_path, "y = Sign(x)", {"x": i64([-(2**63), -(2**32), 0, 1, 2**32, 2**63 - 1])})
    check_targets(case, ["tflite"])


@pytest.mark.parametrize(
    ("mode", "padding", "align_corners"),
    list(itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1])),
)
def test_grid_sample(tmp_path, mode, padding, align_corners):
    body = f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={align_corners}>(x, g)'
    samples = [
        {"x": make_random_tensor(*shape), "g": 1.5 * make_random_tensor(shape[0], shape[3], 4, 2)}
        for shape in IMAGE_SHAPES
    ]
    case = make_dynamic_case(tmp_path, body, samples, {"x": IMAGE, "g": ["B", "P", 4, 2]}, opset=20)
    check_targets(case, ("tflite", "saved_model"))


@pytest.mark.parametrize(
    ("mode", "sampling_ratio", "alignment"),
    list(itertools.product(["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"])),
)
def test_roi_align(tmp_path, mode, sampling_ratio, alignment):
    body = f"""y = RoiAlign<mode="{mode}", sampling_ratio={sampling_ratio}, coordinate_transformation_mode="{alignment}",
                            output_height=3, output_width=2, spatial_scale=0.5>(x, b, i)"""
    # The second box has cells of a whole size, and the third extends beyond the image.
    boxes = f32([[1.5, 2.25, 9.1, 7.7], [0, 0, 12, 18], [-7.3, 5.1, 25.4, 30.2], [3.1, 3.2, 3.3, 3.5]])
    samples = [
        {"x": make_random_tensor(*shape), "b": boxes[:count], "i": np.arange(count) % shape[0]}
        for shape, count in zip(IMAGE_SHAPES, [4, 2, 0], strict=True)
    ]
    case = make_dynamic_case(tmp_path, body, samples, {"x": IMAGE, "b": ["N", 4], "i": ["N"]})
    check_targets(case, ("tflite", "openvino", "saved_model"))


@pytest.mark.parametrize(
    "body",
    [
        'y = Pad<mode="edge">(x, p)',
        f"y = MaxPool<{WINDOWS[4]}>(x)",
        f"y = AveragePool<count_include_pad=1, {WINDOWS[1]}>(x)",
        f'y = {format_resize("cubic", "half_pixel")}(x, "", s)',
        f'y = {format_resize("linear", "half_pixel", ", antialias=1")}(x, "", s)',
        "t = Transpose<perm=[0,2,3,1]>(x) g = Gather<axis=3>(t, i) y = GridSample(x, g)",
    ],
)
def test_empty_batch(tmp_path, body):
    weights = {"p": i64([0, 0, 2, 0, 0, 0, 1, 3]), "s": f32([1, 1, 0.6, 2.5]), "i": i64([0, 2])}
    case = make_image_case(tmp_path, body, IMAGE_SHAPES[:1], weights=weights)
    feeds, expected = case.samples[0]
    case.samples.append(({"x": feeds["x"][:0]}, {"y": expected["y"][:0]}))
    check_targets(case, ("tflite", "openvino", "saved_model"))

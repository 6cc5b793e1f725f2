"""Ops that most targets lack, and that nnx builds from simpler ones. One converted file runs at several sizes."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .test_dynamic_shapes import make_dynamic_case

TARGETS = ("run", "tflite", "openvino", "saved_model")


def make_deform_conv_case(directory, kernel, strides, dilations, pads, groups, offset_groups, opset=19):
    rank = len(kernel)
    samples = []
    for batch, *sizes in [(2, 7, 6, 5), (1, 5, 9, 4)]:
        sizes = sizes[:rank]
        output = [
            (sizes[i] + pads[i] + pads[rank + i] - (kernel[i] - 1) * dilations[i] - 1) // strides[i] + 1
            for i in range(rank)
        ]
        sample_count = offset_groups * int(np.prod(kernel))
        samples.append(
            {
                "x": make_random_tensor(batch, 4, *sizes),
                "o": make_random_tensor(batch, sample_count * rank, *output) * 2,
                "m": make_random_tensor(batch, sample_count, *output),
            }
        )
    shapes = {
        name: ["B", array.shape[1], *(f"{'in' if name == 'x' else 'out'}{axis}" for axis in range(rank))]
        for name, array in samples[0].items()
    }
    weights = {"w": make_random_tensor(6, 4 // groups, *kernel), "b": make_random_tensor(6)}
    attributes = f"strides={strides}, dilations={dilations}, pads={pads}, group={groups}, offset_group={offset_groups}"
    return make_dynamic_case(directory, f"y = DeformConv<{attributes}>(x, w, o, b, m)", samples, shapes, opset, weights)


@pytest.mark.parametrize(
    "geometry", [([3, 3], [1, 1], [1, 1], [1, 1, 1, 1], 1, 1), ([2, 3], [2, 1], [2, 1], [1, 0, 2, 1], 2, 4)]
)
def test_deform_conv(tmp_path, geometry):
    case = make_deform_conv_case(tmp_path, *geometry)
    check_targets(case, (*TARGETS, "openvino+onnx", "onnx"))
    assert list_op_types(tmp_path / "out.onnx") == ["DeformConv"]
    assert "DeformableConvolution" in (tmp_path / "out.xml").read_text()
    check_targets(case, ("onnx",), ["--opset", 17])


def test_deform_conv_with_whole_offsets_in_3d(tmp_path):
    x, w = make_random_tensor(1, 2, 4, 5, 6), make_random_tensor(3, 2, 2, 2, 2)
    shifted = np.zeros_like(x)
    shifted[:, :, :-1, :, 2:] = x[:, :, 1:, :, :-2]
    expected = make_onnx_case(tmp_path, "y = Conv(x, w)", {"x": shifted}, weights={"w": w}).samples[0][1]
    offsets = np.tile(f32([1, 0, -2], 1, 3, 1, 1, 1), (1, 8, 3, 4, 5))
    case = make_onnx_case(
        tmp_path, "y = DeformConv(x, w, o)", {"x": x, "o": offsets}, expected, opset=19, weights={"w": w}
    )
    check_targets(case, ("run", "tflite", "openvino"))


def test_deform_conv_names_the_expected_offsets(tmp_path):
    feeds = {
        "x": make_random_tensor(1, 2, 4, 4),
        "w": make_random_tensor(3, 2, 2, 2),
        "o": make_random_tensor(1, 4, 3, 3),
    }
    case = make_onnx_case(tmp_path, "y = DeformConv(x, w, o)", feeds, {"y": make_random_tensor(1, 3, 3, 3)}, opset=19)
    assert "offsets is [1,4,3,3]; expected [1,8,3,3]" in run_nnx("convert", case.model, tmp_path / "a.tflite", status=1)


def make_multi_output_case(directory, body, samples, shapes, outputs):
    case = make_onnx_case(directory, body, samples[0], outputs, shapes=shapes)
    model = onnx.load(case.model)
    for output in model.graph.output:
        for dimension in output.type.tensor_type.shape.dim:
            dimension.Clear()
    onnx.save(model, case.model)
    return replace(case, samples=[(feeds, run_onnx_runtime(case.model, feeds)) for feeds in samples])


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(("axis", "dtype"), [("", np.int64), (", axis=1", np.float32)])
def test_unique(tmp_path, is_sorted, axis, dtype):
    generator = np.random.default_rng(0)
    samples = [{"x": generator.integers(-1, 2, shape).astype(dtype)} for shape in [(2, 14), (3, 40), (1, 1)]]
    body = f"y, first, inverse, counts = Unique<sorted={is_sorted}{axis}>(x)"
    case = make_multi_output_case(tmp_path, body, samples, {"x": ["H", "W"]}, ["y", "first", "inverse", "counts"])
    check_targets(case, ("tflite", "saved_model"))


def test_unique_of_no_elements(tmp_path):
    case = make_dynamic_case(tmp_path, "y = Unique(x)", [{"x": f32([2, 1, 2])}], {"x": ["N"]})
    case.samples.append(({"x": f32([])}, {"y": f32([])}))
    check_targets(case, ("tflite", "saved_model"))


def test_determinant(tmp_path):
    needs_pivoting = f32([[[0, 1, 0], [0, 0, 2], [3, 0, 0]], [[1, 2, 3], [2, 4, 6], [0, 0, 1]], np.eye(3)[::-1]])
    samples = [{"x": x} for x in [needs_pivoting, make_random_tensor(2, 6, 6), make_random_tensor(1, 1, 1)]]
    check_targets(make_dynamic_case(tmp_path, "y = Det(x)", samples, {"x": ["B", "M", "N"]}), TARGETS)


@pytest.mark.parametrize("equation", ["ij,jk->ik", "bij,bjk->bik"])
def test_einsum_broadcasts_a_summed_axis(tmp_path, equation):
    batch = [2] * equation.startswith("b")
    samples = [
        {"a": make_random_tensor(*batch, 3, left), "b": make_random_tensor(*batch, right, 4)}
        for left, right in [(1, 5), (5, 1), (5, 5)]
    ]
    body = f'y = Einsum<equation="{equation}">(a, b)'
    check_targets(make_dynamic_case(tmp_path, body, samples, {"a": [*batch, 3, "L"], "b": [*batch, "R", 4]}), TARGETS)
    check_targets(make_onnx_case(tmp_path, body, samples[0]), ("run", "tflite", "nnef"))


@pytest.mark.parametrize(("band_count", "length", "low"), [(40, 512, 20), (8, 16, 0), (80, 400, 0)])
def test_mel_weight_matrix(tmp_path, band_count, length, low):
    weights = {"n": i64(band_count), "d": i64(length), "r": i64(16000), "low": f32(low), "high": f32(7600)}
    body = "m = MelWeightMatrix(n, d, r, low, high) y = MatMul(x, m)"
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(3, length // 2 + 1)}, weights=weights)
    check_targets(case, ("run", "tflite", "openvino"))


@pytest.mark.parametrize("mode", ["IDF", "TFIDF"])
def test_tf_idf_vectorizer(tmp_path, mode):
    body = f"""y = TfIdfVectorizer<mode="{mode}", min_gram_length=1, max_gram_length=3, max_skip_count=2,
        ngram_counts=[0, 2, 6], ngram_indexes=[5, 0, 1, 3, 2, 4], pool_int64s=[1, -2, 1, 0, 0, 0, 1, 0, -2, -2, -2, 1],
        weights=[0.5, 1.0, 2.0, 3.0, 4.0, 5.0]>(x)"""
    samples = [{"x": np.random.default_rng(0).integers(-2, 2, shape)} for shape in [(3, 40), (1, 2)]]
    check_targets(make_dynamic_case(tmp_path, body, samples, {"x": ["B", "L"]}), TARGETS)


@pytest.mark.parametrize(
    "entries", ["values_int64s=[1, 2, 3, 4, 5], default_int64=9", "values_floats=[0.5, 1.5, 2.5, 3.5, 4.5]"]
)
def test_label_encoder(tmp_path, entries):
    body = f"y = ai.onnx.ml.LabelEncoder<keys_int64s=[70, -3, 16777217, 12, 0], {entries}>(x)"
    feeds = {"x": i64([[-4, -3, 0, 1, 12], [70, 71, 16777216, 16777217, 16777218]])}
    case = make_onnx_case(tmp_path, body, feeds, {"y": f32(feeds["x"]) if "floats" in entries else feeds["x"]})
    model = onnx.load(case.model)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    onnx.save(model, case.model)
    check_targets(replace(case, samples=[(feeds, run_onnx_runtime(case.model, feeds))]), (*TARGETS, "onnx"))
    assert list_op_types(tmp_path / "out.onnx") == ["LabelEncoder"]

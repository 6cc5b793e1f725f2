"""Random ops keep their distribution and their independence in each target."""

from functools import partial

import numpy as np
import onnx
import pytest

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.openvino_runtime import run_openvino
from ..conformance.tensorflow_runtime import run_saved_model
from .support import list_op_types, make_onnx_model, run_nnx

RUNTIMES = {
    "onnx": run_onnx_runtime,
    "tflite": run_tflite,
    "xml": run_openvino,
    "saved_model": partial(run_saved_model, output_order=["y", "z"]),
}
ZEROS = np.zeros((200, 500), np.float32)


def write_model(directory, generator):
    body = f"a = {generator} b = {generator} y = Add(a, x) z = Add(b, x)"
    onnx.save(make_onnx_model(body, {"x": ZEROS}, {"y": ZEROS, "z": ZEROS}), directory / "source.onnx")
    return directory / "source.onnx"


@pytest.mark.parametrize("target", RUNTIMES)
@pytest.mark.parametrize(
    ("generator", "mean", "deviation", "kurtosis"),
    [
        ("RandomNormalLike<mean=3.0, scale=2.0>(x)", 3, 2, 3),
        ("RandomNormal<shape=[200,500]>()", 0, 1, 3),
        ("RandomUniformLike(x)", 0.5, 12**-0.5, 1.8),
        ("RandomUniform<shape=[200,500], low=-1.0, high=5.0>()", 2, 6 * 12**-0.5, 1.8),
    ],
)
def test_distribution(tmp_path, target, generator, mean, deviation, kurtosis):
    converted = tmp_path / f"out.{target}"
    run_nnx("convert", write_model(tmp_path, generator), converted)
    assert "random" in run_nnx("inspect", converted).lower()
    y, z = ((output.ravel() - mean) / deviation for output in RUNTIMES[target](converted, {"x": ZEROS}).values())
    # Each bound is at least six standard errors.
    assert y.mean() == pytest.approx(0, abs=0.02)
    assert y.std() == pytest.approx(1, abs=0.02)
    assert np.mean(y**4) == pytest.approx(kurtosis, abs=0.2)
    assert np.mean(y * z) == pytest.approx(0, abs=0.02)


def test_seed_is_preserved_or_refused(tmp_path):
    source = write_model(tmp_path, "RandomNormal<shape=[200,500], seed=5.0>()")
    assert "seed" in run_nnx("convert", source, tmp_path / "out.tflite", status=1)
    run_nnx("convert", source, tmp_path / "out.onnx")
    assert list_op_types(tmp_path / "out.onnx").count("RandomNormal") == 2
    actual, expected = (run_onnx_runtime(model, {"x": ZEROS}) for model in (tmp_path / "out.onnx", source))
    np.testing.assert_array_equal(actual["y"], expected["y"])


def test_openvino_random_layer_is_read(tmp_path):
    run_nnx("convert", write_model(tmp_path, "RandomUniformLike(x)"), tmp_path / "first.xml")
    run_nnx("convert", tmp_path / "first.xml", tmp_path / "second.onnx")
    assert list_op_types(tmp_path / "second.onnx").count("RandomUniformLike") == 2

"""Checks the corpus's int8 networks by a roundtrip through ONNX, and layer by layer."""

import json
from pathlib import Path

import numpy as np
import pytest

from ..conformance.cases import load_case
from ..conformance.layers import compute_layer_step_errors
from ..conformance.litert_runtime import run_tflite
from .quantized_models import list_layer_weights
from .support import run_nnx
from .tflite_models import list_op_names

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "tflite"
INTEGER_NETWORKS = [
    "automl-labeler-uint8",
    "hello-world-int8",
    "micro-speech-int8",
    "mlperf-kws-int8",
    "mlperf-resnet8-int8",
    "person-detect-int8",
    "seanet-int16-conv",
]
pytestmark = pytest.mark.skipif(not CORPUS.exists(), reason="there is no corpus")


@pytest.mark.parametrize("name", INTEGER_NETWORKS)
def test_roundtrip_through_onnx(tmp_path, name):
    case = load_case(CORPUS / name)
    run_nnx("convert", case.model, tmp_path / "middle.onnx")
    run_nnx("convert", tmp_path / "middle.onnx", tmp_path / "back.tflite")
    source, roundtrip_path = case.model, tmp_path / "back.tflite"
    # A depthwise layer with one input channel roundtrips as CONV_2D, which has another weight layout.
    source_weights, roundtrip_weights = (
        sorted(sorted(item[1]) for item in list_layer_weights(path)) for path in (source, roundtrip_path)
    )
    assert source_weights
    assert source_weights == roundtrip_weights
    assert len(list_op_names(roundtrip_path)) <= len(list_op_names(source))
    feeds = case.samples[0][0]
    # Some source files do not load in the current runtime without conversion.
    run_nnx("convert", source, tmp_path / "same.tflite")
    np.testing.assert_equal(
        *(run_tflite(path, feeds, xnnpack=False) for path in (roundtrip_path, tmp_path / "same.tflite"))
    )


@pytest.mark.parametrize("name", ["automl-labeler-uint8", "mlperf-resnet8-int8", "ssd-mobilenet-v1-uint8", "yamnet"])
@pytest.mark.parametrize("optimize", [True, False])
def test_each_layer_is_within_one_step(tmp_path, name, optimize):
    case = load_case(CORPUS / name)
    run_nnx("convert", case.model, tmp_path / "out.onnx", "--report", tmp_path / "report.json")
    permutations = json.loads((tmp_path / "report.json").read_text())["permutations"]
    step_errors = compute_layer_step_errors(
        tmp_path / "out.onnx", case.model, case.samples[0][0], permutations, tmp_path, optimize
    )
    assert len(step_errors) >= len(list_layer_weights(case.model))
    assert max(step_errors.values()) <= 1

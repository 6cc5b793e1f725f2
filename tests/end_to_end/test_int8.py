"""The accuracy of --int8 in the real runtimes, the kernels that it selects, and --min-sqnr."""

import json
import re

import numpy as np
import onnxruntime
import pytest

from ..conformance.litert_runtime import load_tflite, load_tflite_micro
from ..conformance.onnx_runtime import load_onnx
from ..conformance.tolerance import compute_relative_error
from .quantized_models import list_float_ops
from .support import f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .tflite_models import list_op_names

TARGETS = ["onnx", "tflite"]
# The ranges of these channels differ by a factor of 100.
GAINS = np.geomspace(0.01, 1, 16, dtype=np.float32)


class Model:
    """A float model with the input `x`, and its calibration samples."""

    def __init__(self, directory, body, samples, weights, outputs=("y",)):
        self.directory, self.samples = directory, samples
        self.source = make_onnx_case(directory, body, {"x": samples[0]}, outputs, weights=weights).model
        np.savez(directory / "data.npz", x=samples)

    def quantize(self, target, *options, status=0):
        self.result = self.directory / f"int8.{target}"
        return run_nnx(
            "convert",
            self.source,
            self.result,
            "--int8",
            "--calibrate",
            self.directory / "data.npz",
            *options,
            status=status,
        )

    def measure_sqnr(self, samples=None, output="y", load=None):
        load = load or (load_tflite if self.result.suffix == ".tflite" else lambda path: load_onnx(path, optimize=True))
        actual, expected = (
            np.array([program({"x": sample})[output] for sample in (self.samples if samples is None else samples)])
            for program in (load(self.result), load_onnx(self.source))
        )
        return -20 * np.log10(compute_relative_error(actual, expected))

    def list_onnx_runtime_kernels(self):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(self.directory / "optimized.onnx")
        onnxruntime.InferenceSession(self.result, options)
        return list_op_types(options.optimized_model_filepath)


def read_stated_sqnr(summary):
    return float(re.search(r"SQNR on the calibration samples is ([\d.]+) dB", summary)[1])


def make_images(count, seed=0):
    return make_random_tensor(count, 1, 4, 6, 6, seed=seed)


def make_convolution_weights():
    filter_gains, input_gains = GAINS[:, None, None, None], GAINS[:, None, None]
    return {
        "w": make_random_tensor(16, 4, 3, 3) / 6 * filter_gains,
        "b": make_random_tensor(16) / 4 * GAINS,
        "dense": make_random_tensor(8, 16, 1, 1) / input_gains,
        "depthwise": make_random_tensor(16, 1, 3, 3) / filter_gains,
        "grouped": make_random_tensor(4, 8, 1, 1) / GAINS.reshape(2, 8).repeat(2, 0)[..., None, None],
        "branch": make_random_tensor(16, 16, 1, 1) / 4 * filter_gains / input_gains,
        "matrix": make_random_tensor(16, 5) / GAINS[:, None],
        "zero": f32(0),
        "six": f32(6),
    }


RESIDUAL_BLOCK = "r = Relu(c) d = Conv(r, branch) a = Add(d, r) s = Relu(a) y = Conv(s, dense)"


def make_convolutional_model(directory, layers, outputs=("y",)):
    weights = {name: array for name, array in make_convolution_weights().items() if name in "w b " + layers}
    return Model(directory, "c = Conv<pads=[1,1,1,1]>(x, w, b) " + layers, make_images(48), weights, outputs)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "layers",
    [
        "r = Clip(c, zero, six) y = Conv<group=16>(r, depthwise)",
        "r = LeakyRelu(c) p = MaxPool<kernel_shape=[2,2]>(r) y = Conv<group=2>(p, grouped)",
        "r = Relu(c) p = GlobalAveragePool(r) f = Flatten(p) y = MatMul(f, matrix)",
        RESIDUAL_BLOCK,
    ],
)
def test_narrow_channels_keep_their_accuracy(tmp_path, target, layers):
    model = make_convolutional_model(tmp_path, layers)
    assert "float32 is kept" not in model.quantize(target)
    assert model.measure_sqnr(make_images(16, seed=1)) > 26


def test_output_is_not_rescaled(tmp_path):
    model = make_convolutional_model(tmp_path, "r = Relu(c) y = Conv(r, dense)", outputs=("y", "r"))
    model.quantize("onnx", "--min-sqnr=0")
    assert model.measure_sqnr(output="r") > 30


def test_residual_block_runs_on_onnx_runtimes_integer_kernels(tmp_path):
    model = make_convolutional_model(tmp_path, RESIDUAL_BLOCK)
    assert "stored as uint8" not in model.quantize("onnx")
    kernels = model.list_onnx_runtime_kernels()
    assert [kernels.count(name) for name in ("QLinearConv", "QLinearAdd", "QuantizeLinear", "DequantizeLinear")] == [
        3,
        1,
        1,
        1,
    ]


def make_transformer(directory):
    """A feed-forward block whose residual stream has one outlier channel."""
    body = """n = LayerNormalization(x, gamma, beta) p = MatMul(n, up) q = Add(p, bias) g = Erf(q) h = Mul(g, q)
              d = MatMul(h, down) a = Add(d, n) m = LayerNormalization(a, shrink) y = MatMul(m, head)"""
    gamma = np.ones(32, np.float32)
    gamma[3] = 60
    weights = {
        "gamma": gamma,
        "beta": make_random_tensor(32) / 4,
        "shrink": 1 / gamma,
        "up": make_random_tensor(32, 64) / 6 / gamma[:, None],
        "bias": make_random_tensor(64),
        "down": make_random_tensor(64, 32) / 8,
        "head": make_random_tensor(32, 32, seed=1),
    }
    return Model(directory, body, make_random_tensor(32, 1, 12, 32), weights)


@pytest.mark.parametrize("target", TARGETS)
def test_transformer_has_integer_products_and_float_residual(tmp_path, target):
    model = make_transformer(tmp_path)
    summary = model.quantize(target)
    assert "float32 is kept" not in summary
    assert model.measure_sqnr(make_random_tensor(8, 1, 12, 32, seed=1)) > 27
    assert model.measure_sqnr() == pytest.approx(read_stated_sqnr(summary), abs=0.5)
    if target == "onnx":
        kernels = model.list_onnx_runtime_kernels()
        assert kernels.count("MatMulIntegerToFloat") + kernels.count("QGemm") == 3
        assert list_op_types(model.result).count("QuantizeLinear") == 3
    else:
        assert not {"QUANTIZE", "DEQUANTIZE"} & set(list_op_names(model.result))


def test_rounding_compensates_for_correlated_inputs(tmp_path):
    # The inputs are multiples of the scale, so all noise comes from the weights.
    levels = np.random.default_rng(0).integers(0, 256, (64, 8, 4))
    levels[0, :2] = [[0], [255]]
    samples, weights = levels.repeat(16, -1).astype(np.float32), make_random_tensor(64, 32)
    model = Model(tmp_path, "y = MatMul(x, w)", samples[:32], {"w": weights})
    model.quantize("onnx")
    scales = np.abs(weights).max(0) / 64
    nearest_error = compute_relative_error(samples[32:] @ (np.round(weights / scales) * scales), samples[32:] @ weights)
    assert model.measure_sqnr(samples[32:]) > -20 * np.log10(nearest_error) + 6


def make_sensitive_model(directory, ending="y = MatMul(t, last)"):
    """The layer with the weights `difference` subtracts two nearly equal features, which 8 bits cannot tell apart."""
    samples = make_random_tensor(32, 4, 8)
    samples = np.concatenate([samples, samples + make_random_tensor(32, 4, 8, seed=1) / 200], -1)
    half = make_random_tensor(8, 16) * 20
    weights = {"difference": np.concatenate([half, -half]), "last": make_random_tensor(16, 4)}
    return Model(directory, f"d = MatMul(x, difference) t = Tanh(d) {ending}", samples, weights)


@pytest.mark.parametrize("target", TARGETS)
def test_sensitive_layer_stays_float(tmp_path, target):
    model = make_sensitive_model(tmp_path)
    summary = model.quantize(target, "--report", tmp_path / "report.json")
    assert "float32 is kept for 1 of 2 layers" in summary
    assert model.measure_sqnr() == pytest.approx(read_stated_sqnr(summary), abs=0.5)
    assert json.loads((tmp_path / "report.json").read_text())["sqnr"] == pytest.approx(
        read_stated_sqnr(summary), abs=0.05
    )
    assert read_stated_sqnr(summary) > 30


def test_index_output_is_judged_by_its_scores(tmp_path):
    model = make_sensitive_model(tmp_path, "s = MatMul(t, last) y = ArgMax<axis=1>(s)")
    assert "float32 is kept for 1 of 2 layers" in model.quantize("onnx")


@pytest.mark.parametrize("options", [["--profile=micro"], ["--int8-ports"], ["--min-sqnr=90"]])
def test_unreachable_sqnr_is_refused_with_working_hint(tmp_path, options):
    model = make_sensitive_model(tmp_path)
    message = model.quantize("tflite", *options, status=1)
    assert re.search(r"MatMul.* dB alone", message)
    assert not model.result.exists()
    other_options = [option for option in options if "sqnr" not in option]
    assert "float32 is kept" not in model.quantize("tflite", *other_options, re.search(r"--min-sqnr=-?\d+", message)[0])


def test_excluded_layer_stays_float(tmp_path):
    model = make_sensitive_model(tmp_path)
    assert "float32 is kept" not in model.quantize("onnx", "--exclude", "differ*")
    assert model.measure_sqnr() > 30
    assert "matches no node" in model.quantize("onnx", "--exclude", "absent", status=1)


def test_micro_profile_is_fully_integer(tmp_path):
    model = make_convolutional_model(tmp_path, "r = Relu(c) d = Conv(r, dense) y = Sigmoid(d)")
    model.quantize("tflite", "--profile=micro")
    assert list_float_ops(model.result) == []
    assert model.measure_sqnr(load=load_tflite_micro) > 26


@pytest.mark.parametrize("target", TARGETS)
def test_embedding_table_has_scale_for_each_row(tmp_path, target):
    table = make_random_tensor(256, 32)
    table[0] *= 1000
    model = Model(tmp_path, "y = Gather(table, x)", i64(np.arange(1, 49).reshape(8, 6)), {"table": table})
    model.quantize(target)
    assert model.measure_sqnr() > 40
    assert model.result.stat().st_size < 1.5 * table.size


def test_refusal_names_softmax_whose_fixed_scale_is_too_coarse(tmp_path):
    body = "s = MatMul(x, w) y = Softmax(s)"
    model = Model(tmp_path, body, make_random_tensor(8, 4, 8), {"w": make_random_tensor(8, 1000) / 20})
    message = model.quantize("tflite", "--profile=micro", status=1)
    assert "Softmax" in message
    assert "MatMul" not in message

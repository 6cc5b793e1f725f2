"""--int8, --dynamic-range and --dequantize, and the accuracy that verify reports for them."""

import json
import re
import subprocess

import numpy as np
import pytest

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.runner import NNX
from ..conformance.tolerance import compute_relative_error
from .quantized_models import list_float_ops, list_layer_weights
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .tflite_models import list_op_names

NETWORK = """c1 = Conv<pads=[1,1,1,1]>(x, w1, b1) r1 = Relu(c1) p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(r1)
             c2 = Conv<group=8, pads=[1,1,1,1]>(p, w2) g = Sigmoid(c2) s = Mul(c2, g) a = Add(s, p) j = Concat<axis=1>(a, p)
             f = Flatten(j) y = Gemm(f, w3, b3)"""


@pytest.fixture
def network(tmp_path):
    weights = {
        "w1": make_random_tensor(8, 3, 3, 3) / 4,
        "b1": make_random_tensor(8),
        "w2": make_random_tensor(8, 1, 3, 3) / 3,
        "w3": make_random_tensor(256, 10) / 9,
        "b3": make_random_tensor(10),
    }
    samples = make_random_tensor(20, 3, 8, 8)
    np.savez(tmp_path / "data.npz", x=samples)
    np.savez(tmp_path / "feed.npz", x=samples[:1])
    case = make_onnx_case(tmp_path, NETWORK, {"x": samples[:1]}, weights=weights)
    case.tags = {"quantized"}
    return case


def make_int8_options(directory, *extra_options):
    return ["--int8", "--calibrate", directory / "data.npz", *extra_options]


@pytest.mark.parametrize("extra_options", [[], ["--percentile", "99.99"], ["--no-optimize"], ["--verify"]])
def test_int8_runs_on_integers(tmp_path, network, extra_options):
    check_targets(network, ["onnx", "nnef", "tflite"], make_int8_options(tmp_path, *extra_options))
    assert list_float_ops(tmp_path / "out.tflite") == []


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_shared_weights_are_stored_once(tmp_path, target):
    samples, weights = make_random_tensor(20, 512), make_random_tensor(512, 512) / 30
    np.savez(tmp_path / "data.npz", x=samples)
    body = "a = MatMul(x, w) b = Tanh(a) c = MatMul(b, w) d = Tanh(c) y = MatMul(d, w)"
    case = make_onnx_case(tmp_path, body, {"x": samples[:1]}, weights={"w": weights})
    case.tags = {"quantized"}
    check_targets(case, [target], make_int8_options(tmp_path))
    assert (tmp_path / f"out.{target}").stat().st_size < 1.5 * weights.size


def test_samples_are_in_sources_layout(tmp_path, network):
    check_targets(network, ["tflite"], make_int8_options(tmp_path, "--layout", "nhwc"))
    assert list_op_names(tmp_path / "out.tflite")[:4] == ["MINIMUM", "MAXIMUM", "QUANTIZE", "CONV_2D"]


@pytest.mark.parametrize(
    "arrays", [{"x": make_random_tensor(20, 1, 3, 8, 8)}, {"arr_0": make_random_tensor(20, 3, 8, 8).astype(np.float64)}]
)
def test_sample_array_layout_variants(tmp_path, network, arrays):
    results = []
    for saved in ({"x": next(iter(arrays.values())).astype(np.float32).reshape(20, 3, 8, 8)}, arrays):
        np.savez_compressed(tmp_path / "data.npz", **saved)
        run_nnx("convert", network.model, tmp_path / "q.onnx", *make_int8_options(tmp_path))
        results.append((tmp_path / "q.onnx").read_bytes())
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"x": make_random_tensor(4, 8, 8, 3)}, "takes f32[1,3,8,8]"),
        ({"x": make_random_tensor(0, 3, 8, 8)}, "no whole number"),
        ({"a": make_random_tensor(1, 3, 8, 8), "b": make_random_tensor(1)}, "the input 'x' (f32[1,3,8,8]) is not fed"),
        ({"x": make_random_tensor(1, 3, 8, 8) * np.nan}, "NaN"),
    ],
)
def test_invalid_samples_are_rejected(tmp_path, network, arrays, expected_message):
    np.savez(tmp_path / "data.npz", **arrays)
    assert expected_message in run_nnx(
        "convert", network.model, tmp_path / "q.onnx", *make_int8_options(tmp_path), status=1
    )
    assert not (tmp_path / "q.onnx").exists()


@pytest.mark.parametrize(
    "options", [["--int8"], ["--int8-ports"], ["--fp16", "--dynamic-range"], ["--percentile", "99"]]
)
def test_conflicting_options_are_rejected(tmp_path, network, options):
    run_nnx("convert", network.model, tmp_path / "q.onnx", *options, status=2)


def test_percentile_excludes_outlier(tmp_path):
    samples = make_random_tensor(50, 400)
    case = make_onnx_case(
        tmp_path, "y = MatMul(x, w)", {"x": samples[:1].copy()}, weights={"w": make_random_tensor(400, 300)}
    )
    samples[7, 7] = 500
    np.savez(tmp_path / "data.npz", x=samples)
    errors = []
    for extra_options in (["--min-sqnr=0"], ["--percentile", "99.9"]):
        run_nnx("convert", case.model, tmp_path / "q.onnx", *make_int8_options(tmp_path, *extra_options))
        errors.append(
            compute_relative_error(
                run_onnx_runtime(tmp_path / "q.onnx", case.samples[0][0])["y"], case.samples[0][1]["y"]
            )
        )
    assert errors[1] < errors[0] / 2


def test_boxes_and_scores_do_not_share_scale(tmp_path):
    body = "p = MatMul(x, w) s = Sigmoid(p) b = Mul(s, pixels) y = Concat<axis=1>(b, s)"
    case = make_onnx_case(
        tmp_path, body, {"x": make_random_tensor(9, 6)}, weights={"w": make_random_tensor(6, 4), "pixels": f32(640)}
    )
    np.savez(tmp_path / "data.npz", x=make_random_tensor(9, 6))
    assert "stays float32" in run_nnx("convert", case.model, tmp_path / "q.tflite", *make_int8_options(tmp_path))
    feeds, expected = case.samples[0]
    assert compute_relative_error(run_tflite(tmp_path / "q.tflite", feeds)["y"][:, 4:], expected["y"][:, 4:]) < 0.05
    assert "cannot be int8" in run_nnx(
        "convert", case.model, tmp_path / "q.tflite", *make_int8_options(tmp_path, "--int8-ports"), status=1
    )


def test_mask_is_correct_when_unused_in_calibration(tmp_path):
    body = """p = MatMul(x, w) m = Cast<to=1>(mask) o = Sub(one, m) n = Mul(o, low) a = Add(p, n) s = Softmax(a) y = MatMul(s, v)"""
    weights = {"w": make_random_tensor(6, 4) / 2, "v": make_random_tensor(4, 5), "one": f32(1), "low": f32(-3.4e38)}
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(9, 6), "mask": i64([[1, 1, 1, 0]])}, weights=weights)
    np.savez(
        tmp_path / "data.npz",
        x=np.stack([make_random_tensor(9, 6), make_random_tensor(9, 6, seed=1) * 1.5]),
        mask=np.ones((2, 4), np.int64),
    )
    case.tags = {"quantized"}
    check_targets(case, ["onnx", "tflite"], make_int8_options(tmp_path))


def test_calibration_prints_no_progress_to_a_pipe(tmp_path, network):
    arguments = [NNX, "convert", network.model, tmp_path / "q.onnx", *make_int8_options(tmp_path)]
    assert subprocess.run(arguments, capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize(
    ("target", "extra_options"),
    [("onnx", []), ("tflite", []), ("nnef", []), ("onnx", ["--int8-ports"]), ("tflite", ["--int8-ports"])],
)
def test_verify_reports_snr_per_layer(tmp_path, network, target, extra_options):
    run_nnx("convert", network.model, tmp_path / f"q.{target}", *make_int8_options(tmp_path, *extra_options))
    stdout = run_nnx("verify", network.model, tmp_path / f"q.{target}", "--feed", tmp_path / "feed.npz")
    ratios = {name: float(snr) for snr, name in re.findall(r"([\d.]+) dB +#* +(\w+)", stdout)}
    assert {"r1", "p", "c2", "a", "y"} <= set(ratios)
    assert all(25 < snr < 50 for snr in ratios.values())


def test_verify_locates_accuracy_loss(tmp_path, network):
    np.savez(tmp_path / "data.npz", x=make_random_tensor(20, 3, 8, 8) / 8)
    run_nnx("convert", network.model, tmp_path / "q.tflite", *make_int8_options(tmp_path))
    stdout = run_nnx("verify", network.model, tmp_path / "q.tflite", "--feed", tmp_path / "feed.npz", status=1)
    assert float(re.search(r"([\d.]+) dB +#* +r1", stdout)[1]) < 15
    assert "5% is allowed" in stdout


def test_dynamic_range(tmp_path, network):
    check_targets(network, ["onnx", "tflite", "tflite+onnx"], ["--dynamic-range"])
    assert "DEQUANTIZE" not in list_op_names(tmp_path / "out.tflite")
    assert [len(weight_bytes) for _, weight_bytes, _ in list_layer_weights(tmp_path / "out.tflite")] == [
        4 * 216,
        4 * 72,
        2560,
    ]


@pytest.mark.parametrize("intermediate_format", ["onnx", "tflite", "nnef"])
def test_dequantize_gives_float_model(tmp_path, network, intermediate_format):
    ports = [] if intermediate_format == "nnef" else ["--int8-ports"]
    profile = ["--profile=quantized"] if intermediate_format == "nnef" else []
    run_nnx(
        "convert", network.model, tmp_path / f"q.{intermediate_format}", *make_int8_options(tmp_path, *ports, *profile)
    )
    run_nnx(
        "convert",
        tmp_path / f"q.{intermediate_format}",
        tmp_path / "f.onnx",
        "--dequantize",
        "--report",
        tmp_path / "r.json",
    )
    assert not {"QuantizeLinear", "DequantizeLinear", "Cast"} & set(list_op_types(tmp_path / "f.onnx"))
    assert list(json.loads((tmp_path / "r.json").read_text())["port_scales"]) == (["x", "y"] if ports else [])
    feeds, expected = network.samples[0]
    assert compute_relative_error(run_onnx_runtime(tmp_path / "f.onnx", feeds)["y"], expected["y"]) < 0.02


def test_recalibration_requires_dequantize(tmp_path, network):
    run_nnx("convert", network.model, tmp_path / "q.onnx", *make_int8_options(tmp_path))
    assert "--dequantize" in run_nnx(
        "convert", tmp_path / "q.onnx", tmp_path / "r.onnx", *make_int8_options(tmp_path), status=1
    )
    run_nnx(
        "convert", tmp_path / "q.onnx", tmp_path / "r.tflite", *make_int8_options(tmp_path, "--dequantize", "--verify")
    )


def test_integer_weights_pass_through_every_format_unchanged(tmp_path, network):
    run_nnx("convert", network.model, tmp_path / "first.tflite", *make_int8_options(tmp_path))
    for intermediate_format, options in (("onnx", []), ("nnef", ["--profile=quantized"])):
        run_nnx("convert", tmp_path / "first.tflite", tmp_path / f"middle.{intermediate_format}", *options)
        run_nnx("convert", tmp_path / f"middle.{intermediate_format}", tmp_path / "last.tflite")
        first, last = (
            [(item[0].quantization.scale.tolist(), item[1:]) for item in list_layer_weights(tmp_path / name)]
            for name in ("first.tflite", "last.tflite")
        )
        assert first == last
        assert list_float_ops(tmp_path / "last.tflite") == []

"""Measures the accuracy of int8 models: `python -m benchmarks.quantization [trained] [ptq] [qdq]`."""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnxruntime.quantization import QuantFormat, quantize_static

from tests.conformance.cases import Array, Arrays, list_case_directories, load_case
from tests.conformance.layers import compute_layer_step_errors
from tests.conformance.litert_runtime import load_tflite, run_tflite
from tests.conformance.onnx_runtime import load_onnx, run_onnx_runtime
from tests.conformance.runner import NNX, run_nnx
from tests.conformance.tolerance import compute_relative_error

from .int8_peers import CalibrationDataReader
from .trained_models import MODELS, load_samples, prepare_model

ROOT = Path(__file__).parents[1]
TENSORFLOW_QUANTIZER_SCRIPT = """
import sys, numpy as np
from tensorflow.lite.python import convert
from tensorflow.lite.python.optimize.calibrator import Calibrator
source, data, target = sys.argv[1:]
samples = next(iter(np.load(data).values()))
calibrated = Calibrator(open(source, "rb").read()).calibrate(lambda: ([sample] for sample in samples))
open(target, "wb").write(convert.mlir_quantize(calibrated))
"""


def augment_image(image: Array, count: int, seed: int) -> Array:
    """Returns `count` copies of `image` with random shift, flip, brightness and noise, clipped to its range."""
    random = np.random.default_rng(seed)
    axes = [axis for axis in range(1, image.ndim) if image.shape[axis] > 4]
    low, span = image.min(), np.ptp(image)
    augmented = []
    for _ in range(count):
        shifted = np.roll(
            image, [random.integers(-image.shape[axis] // 6, image.shape[axis] // 6) for axis in axes], axes
        )
        shifted = np.flip(shifted, axes[-1]) if random.random() < 0.5 else shifted
        augmented.append(
            low + ((shifted - low) * random.uniform(0.6, 1) + random.normal(0, span / 50, image.shape)).clip(0, span)
        )
    return np.array(augmented, np.float32)


def run_on_samples(run: Callable[[Arrays], Arrays], name: str, samples: Array) -> Array:
    return np.array([next(iter(run({name: sample}).values())) for sample in samples])


def measure_models(paths: list[Path], samples: list[Arrays]) -> list[str]:
    """Returns the SQNR and the speed of each model after the first, relative to that one. The runs are interleaved."""
    programs = {
        path: load_tflite(path) if path.suffix == ".tflite" else load_onnx(path, optimize=True)
        for path in paths
        if path.exists()
    }
    outputs: dict[Path, list[Array]] = {path: [] for path in programs}
    seconds: dict[Path, list[float]] = {path: [] for path in programs}
    for feeds in samples:
        for path, program in programs.items():
            start = time.process_time()
            outputs[path].append(next(iter(program(feeds).values())))
            seconds[path].append(time.process_time() - start)

    def format_cell(path: Path) -> str:
        error = compute_relative_error(np.array(outputs[path]), np.array(outputs[paths[0]]))
        return f"{-20 * np.log10(error):.1f} dB, {np.median(seconds[paths[0]]) / np.median(seconds[path]):.2f}x"

    return [format_cell(path) if path in programs else "fails" for path in paths[1:]]


def benchmark_trained_models(arguments: argparse.Namespace, temporary_directory: Path) -> None:
    print("| Model | nnx, ONNX | ONNX Runtime's | NNCF | nnx, TFLite | litert-quantizer |\n|" + " --- |" * 6)
    for name in arguments.only:
        directory = prepare_model(name, ROOT / "build" / "trained")
        source = directory / "float.onnx"
        run_nnx("convert", source, directory / "float.tflite")
        subprocess.run(
            [arguments.peers, "-m", "benchmarks.int8_peers", directory], check=True, stdout=subprocess.DEVNULL
        )
        cells = []
        for target, peers in (("onnx", ["onnxruntime", "nncf"]), ("tflite", ["litert-quantizer"])):
            result = temporary_directory / f"{name}.{target}"
            # `run_nnx` has a timeout that the larger models can exceed.
            command = [NNX, "convert", source, result, "--int8", "--calibrate", directory / "calibration.npz"]
            subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
            paths = [directory / f"float.{target}", result, *(directory / f"{peer}.{target}" for peer in peers)]
            cells += measure_models(paths, load_samples(directory / "evaluation.npz"))
        print("|", " | ".join([name, *cells]), "|", flush=True)


def benchmark_post_training(arguments: argparse.Namespace, temporary_directory: Path) -> None:
    print("| Model | nnx, ONNX | ONNX Runtime's | nnx, TFLite | TensorFlow's |\n| --- | --- | --- | --- | --- |")
    for case in map(load_case, list_case_directories(arguments.corpus)):
        if (
            "classification" not in case.tags
            or "quantized" in case.tags
            or case.format not in ("onnx", "nnef", "tflite")
        ):
            continue
        ((name, image),) = case.samples[0][0].items()
        samples, held_out = augment_image(image, 64, seed=1), augment_image(image, 64, seed=2)
        np.savez(temporary_directory / "data.npz", allow_pickle=False, **{name: samples})
        # ONNX Runtime's scales for each channel need opset 13.
        run_nnx("convert", case.model, temporary_directory / "float.onnx", "--opset", "17")
        for target in ("onnx", "tflite"):
            run_nnx(
                "convert",
                temporary_directory / "float.onnx",
                temporary_directory / f"nnx.{target}",
                "--int8",
                "--calibrate",
                temporary_directory / "data.npz",
                "--min-sqnr=0",
            )
        quantize_static(
            temporary_directory / "float.onnx",
            temporary_directory / "peer.onnx",
            CalibrationDataReader([{name: sample} for sample in samples]),
            QuantFormat.QDQ,
            per_channel=True,
        )
        runs: list[Callable[[Arrays], Arrays]] = [
            partial(run_onnx_runtime, temporary_directory / file) for file in ("float.onnx", "nnx.onnx", "peer.onnx")
        ]
        runs.append(partial(run_tflite, temporary_directory / "nnx.tflite"))
        if case.format == "tflite" and arguments.tensorflow.exists():
            files = [case.model, temporary_directory / "data.npz", temporary_directory / "peer.tflite"]
            subprocess.run(
                [arguments.tensorflow, "-c", TENSORFLOW_QUANTIZER_SCRIPT, *files], check=True, capture_output=True
            )
            runs.append(partial(run_tflite, temporary_directory / "peer.tflite"))
        expected, *results = (run_on_samples(run, name, held_out) for run in runs)
        print(
            "|",
            " | ".join(
                [case.name, *(f"{-20 * np.log10(compute_relative_error(actual, expected)):.1f}" for actual in results)]
            ),
            "|",
            flush=True,
        )


def benchmark_qdq_conversion(arguments: argparse.Namespace, temporary_directory: Path) -> None:
    print("| Model | Scales | Notes | Layers compared | Maximum step error | Output error |\n|" + " --- |" * 6)
    for model in ("mobilenet_v2", "resnet50"):
        case = load_case(arguments.zoo / "onnx" / model)
        feeds = case.samples[0][0]
        for per_channel in (False, True):
            qdq, converted, report = (
                temporary_directory / "qdq.onnx",
                temporary_directory / "qdq.tflite",
                temporary_directory / "report.json",
            )
            quantize_static(case.model, qdq, CalibrationDataReader([feeds]), QuantFormat.QDQ, per_channel=per_channel)
            run_nnx("convert", qdq, converted, "--report", report)
            conversion_report = json.loads(report.read_text())
            permutations = {
                tensor: np.argsort(permutation).tolist()
                for tensor, permutation in conversion_report["permutations"].items()
            }
            step_errors = compute_layer_step_errors(qdq, converted, feeds, permutations, temporary_directory)
            error = compute_relative_error(
                *(
                    next(iter(results.values()))
                    for results in (run_tflite(converted, feeds), run_onnx_runtime(qdq, feeds))
                )
            )
            scales = "per channel" if per_channel else "per tensor"
            print(
                f"| {model} | {scales} | {conversion_report['notes']} | "
                f"{len(step_errors)} | {max(step_errors.values())} | {error:.1%} |",
                flush=True,
            )


def main() -> int:
    sections = {"trained": benchmark_trained_models, "ptq": benchmark_post_training, "qdq": benchmark_qdq_conversion}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quantization", description=__doc__)
    parser.add_argument("sections", nargs="+", choices=sections)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS), help="the trained models")
    parser.add_argument(
        "--peers",
        type=Path,
        default=ROOT / "build" / "int8_peers" / "bin" / "python",
        help="a Python with int8_requirements.txt",
    )
    parser.add_argument("--corpus", type=Path, default=ROOT.parent / "shared" / "corpus")
    parser.add_argument("--zoo", type=Path, default=ROOT / "build" / "zoo")
    parser.add_argument(
        "--tensorflow", type=Path, default=ROOT / "build" / "peers" / "bin" / "python", help="a Python that has it"
    )
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for section in arguments.sections:
        with tempfile.TemporaryDirectory() as temporary_directory:
            sections[section](arguments, Path(temporary_directory))
    return 0


if __name__ == "__main__":
    sys.exit(main())

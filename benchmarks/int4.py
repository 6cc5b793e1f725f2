"""Measures weight quantization of a language model: `python -m benchmarks.int4`."""

import argparse
import logging
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from tests.conformance.cases import Array, Arrays
from tests.conformance.onnx_runtime import load_onnx
from tests.conformance.openvino_runtime import load_openvino

from .config import NNX, ROOT, list_model_files
from .language_model import LanguageModel
from .table import Table

SEQUENCE_LENGTH = 128
DECODED_TOKEN_COUNT = 16
Program = Callable[[Arrays], Arrays]


def compute_log_probabilities(program: Program, model: LanguageModel, tokens: Array) -> Array:
    logits = np.concatenate([program(model.make_prompt_feeds(row[None]))["logits"] for row in tokens])
    logits -= logits.max(-1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(-1, keepdims=True)))


def measure_decode_milliseconds(program: Program, model: LanguageModel, tokens: Array) -> float:
    """The median CPU time of one token after a prompt."""
    results = program(model.make_prompt_feeds(tokens[None, :-DECODED_TOKEN_COUNT]))
    durations = []
    for position in range(len(tokens) - DECODED_TOKEN_COUNT, len(tokens)):
        feeds = {"input_ids": tokens[None, position : position + 1], "position_ids": np.array([[position]])}
        feeds |= {f"past_{name}": results[f"present_{name}"] for name in model.cache_names}
        start = time.process_time()
        results = program(feeds)
        durations.append(time.process_time() - start)
    return 1000 * statistics.median(durations)


def quantize_with_onnx_runtime(source: Path, output: Path) -> None:
    """Its default: asymmetric blocks of 32, rounded to nearest. The embedding table stays float."""
    quantizer = MatMulNBitsQuantizer(str(source), block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(str(output))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.int4", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--directory", type=Path, default=ROOT / "build" / "int4")
    parser.add_argument("--samples", type=int, default=16, help="the number of calibration sequences")
    parser.add_argument("--reuse", action="store_true", help="keep the quantized files of an earlier run")
    parser.add_argument("--only", default="", help="measure only the rows with this in their name")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    directory: Path = arguments.directory / Path(arguments.model).name
    directory.mkdir(parents=True, exist_ok=True)
    model, source, samples = LanguageModel(arguments.model), directory / "float.onnx", directory / "samples.npz"
    if not source.exists():
        model.save_onnx(source)
    calibration_tokens = model.load_token_sequences(arguments.samples, SEQUENCE_LENGTH, seed=0)
    np.savez(samples, allow_pickle=False, **model.make_prompt_feeds(calibration_tokens))
    tokens = model.load_token_sequences(8, SEQUENCE_LENGTH, seed=1)

    def convert(input_path: Path, *options: str | Path) -> Callable[[Path], object]:
        return lambda output: subprocess.run([NNX, "convert", input_path, output, *options], check=True)

    variants: dict[str, tuple[str, Callable[[Path], object]]] = {
        "ONNX Runtime's 4-bit quantizer": ("peer.onnx", lambda output: quantize_with_onnx_runtime(source, output)),
        "--dynamic-range": ("dynamic_range.onnx", convert(source, "--dynamic-range")),
        "--int4": ("int4.onnx", convert(source, "--int4")),
        "--int4 --calibrate": ("calibrated.onnx", convert(source, "--int4", "--calibrate", samples)),
        "--int4 --calibrate, in OpenVINO": ("calibrated.xml", convert(directory / "calibrated.onnx")),
    }
    float_program = load_onnx(source, optimize=True)
    expected = compute_log_probabilities(float_program, model, tokens)
    table = Table(arguments.model, ["Model", "Size", "KL divergence", "ms per token"])
    table.rows.append(["float32", "100%", 0, f"{measure_decode_milliseconds(float_program, model, tokens[0]):.1f}"])
    for name, (file_name, create_file) in variants.items():
        if arguments.only not in name:
            continue
        path = directory / file_name
        if not (arguments.reuse and path.exists()):
            create_file(path)
        program = load_onnx(path, optimize=True) if path.suffix == ".onnx" else load_openvino(path)
        divergence = (np.exp(expected) * (expected - compute_log_probabilities(program, model, tokens))).sum(-1).mean()
        size = sum(file.stat().st_size for file in list_model_files(path)) / model.get_float_size()
        milliseconds = measure_decode_milliseconds(program, model, tokens[0])
        table.rows.append([name, f"{size:.1%}", f"{divergence:.3f}", f"{milliseconds:.1f}"])
    print(table)


if __name__ == "__main__":
    main()

"""Converts or evaluates a case with nnx, and checks the result in the target's runtime."""

import json
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from .caffe_runtimes import run_in_caffe_framework
from .cases import Arrays, Case, Runtime
from .litert_runtime import get_tflite_runtimes
from .nnef_runtime import run_nnef
from .onnx_runtime import run_onnx_reference, run_onnx_runtime
from .openvino_runtime import get_openvino_runtimes
from .profiles import get_profile
from .tensorflow_runtime import get_tensorflow_runtimes, make_port_options, run_graph, run_saved_model
from .tolerance import describe_mismatch, find_unmatched_detection, find_unmatched_ssd_row

NNX = os.environ.get("NNX", str(Path(__file__).parents[2] / "build" / "bin" / "nnx"))
TARGETS = ["run", "onnx", "nnef", "nnef+onnx", "tflite", "tflite+onnx", "openvino", "openvino+onnx"]
TARGETS += ["tensorflow", "tensorflow+onnx", "saved_model", "saved_model+onnx"]
TARGETS += ["caffe", "onnx+caffe", "caffe2", "onnx+caffe2"]


@dataclass
class Outcome(Exception):
    kind: str
    """right, refused, wrong, invalid or crash"""
    detail: str = ""


def run_nnx(*arguments: str | Path) -> str:
    try:
        process = subprocess.run(
            [NNX, *arguments], capture_output=True, text=True, errors="replace", timeout=300, check=False
        )
    except subprocess.TimeoutExpired:
        raise Outcome("crash", "nnx timed out after 300 s") from None
    if process.returncode != 0:
        raise Outcome(
            "refused" if process.returncode == 1 else "crash",
            f"exit {process.returncode}: {process.stderr}{process.stdout}",
        )
    return process.stdout


def find_mismatch(
    actual: Arrays, expected: Arrays, tags: set[str], check_bit_width: bool = True, spread: float = 0
) -> str | None:
    if "stateful" in tags:
        actual = dict(list(actual.items())[: len(expected)])
    # A state's new value is an additional output, in a format without state.
    actual = {name: array for name, array in actual.items() if name in expected or not name.endswith("_next")}
    if "unnamed outputs" in tags and len(actual) == len(expected):
        actual = dict(zip(expected, actual.values(), strict=True))
    if list(actual) != list(expected):
        return f"the outputs are {list(actual)}, not {list(expected)}"
    if "detections" in tags and len(expected) == 1:
        return find_unmatched_ssd_row(next(iter(actual.values())), next(iter(expected.values())), tags)
    if "detections" in tags and next(iter(expected.values())).ndim == 1:
        # Detectron's come as scores, boxes and classes, without a batch.
        return find_unmatched_detection(
            *([list(arrays.values())[index][None] for index in (1, 2, 0)] for arrays in (actual, expected))
        )
    if "detections" in tags:
        return find_unmatched_detection(list(actual.values()), list(expected.values()))
    mismatches = (
        f"{name}: {mismatch_message}"
        for name in expected
        if (mismatch_message := describe_mismatch(actual[name], expected[name], tags, check_bit_width, spread))
    )
    return next(mismatches, None)


def check_outputs(run: Callable[[], Arrays], expected: Arrays, case: Case, check_bit_width: bool = True) -> None:
    try:
        actual = run()
    except Exception as error:
        raise Outcome("invalid", str(error)) from None
    if mismatch_message := find_mismatch(actual, expected, case.tags, check_bit_width, case.spread):
        raise Outcome("wrong", mismatch_message)


def check_onnx_model(case: Case, model: Path, feeds: Arrays, expected: Arrays, check_bit_width: bool) -> None:
    try:
        onnx.checker.check_model(model)
    except Exception as error:
        raise Outcome("invalid", str(error)) from None
    for optimize in (True, False):
        try:
            check_outputs(partial(run_onnx_runtime, model, feeds, optimize), expected, case, check_bit_width)
        except Outcome as outcome:
            # The reference evaluator is the fallback only where ONNX Runtime also fails on the source.
            if case.format != "onnx" or passes_in_onnx_runtime(case, optimize):
                raise Outcome(outcome.kind, f"{optimize=} {outcome.detail}") from None
            check_outputs(partial(run_onnx_reference, model, feeds), expected, case, check_bit_width)


def passes_in_onnx_runtime(case: Case, optimize: bool) -> bool:
    try:
        for feeds, expected in case.samples:
            check_outputs(partial(run_onnx_runtime, case.model, feeds, optimize), expected, case)
    except Outcome:
        return False
    return True


def check_evaluator(case: Case, temporary_directory: Path, options: list[str]) -> None:
    for feeds, expected in case.samples:
        np.savez(temporary_directory / "feeds.npz", allow_pickle=False, **feeds)
        run_nnx(
            "run",
            case.model,
            "--feed",
            temporary_directory / "feeds.npz",
            "--save",
            temporary_directory / "results.npz",
            *options,
        )
        with np.load(temporary_directory / "results.npz") as results:
            if mismatch_message := find_mismatch(dict(results), expected, case.tags, spread=case.spread):
                raise Outcome("wrong", mismatch_message)


def rename_ports(arrays: Arrays, report: Path) -> Arrays:
    names = json.loads(report.read_text())["renamed_ports"]
    return {names.get(name, name): array for name, array in arrays.items()}


def make_shape_options(feeds: Arrays) -> list[str]:
    return [f"--shape={name}={','.join(map(str, array.shape))}" for name, array in feeds.items()]


def check_caffe_conversion(case: Case, temporary_directory: Path, options: list[str], target: str) -> None:
    feeds, expected = case.samples[0]
    framework = target.removeprefix("onnx+")
    source, options = case.model, [*make_shape_options(feeds), *options]
    if target != framework:
        run_nnx("convert", source, temporary_directory / "intermediate.onnx", *options)
        source, options = temporary_directory / "intermediate.onnx", []
    model, report = (
        temporary_directory / ("out.prototxt" if framework == "caffe" else "out.caffe2"),
        temporary_directory / "report.json",
    )
    run_nnx("convert", source, model, "--report", report, *options)
    feeds, expected = rename_ports(feeds, report), rename_ports(expected, report)

    def run() -> Arrays:
        results = run_in_caffe_framework(framework, model, feeds)
        # Caffe lists its outputs in the order of their names.
        return ({name: results[name] for name in expected if name in results} if framework == "caffe" else {}) | results

    check_outputs(run, expected, case)


def check_nnef_conversion(case: Case, temporary_directory: Path, options: list[str], roundtrip: bool) -> None:
    feeds, expected = case.samples[0]
    model, report = temporary_directory / "out.nnef", temporary_directory / "report.json"
    run_nnx("convert", case.model, model, "--report", report, *make_shape_options(feeds), *options)
    feeds, expected = rename_ports(feeds, report), rename_ports(expected, report)
    if not roundtrip:
        check_outputs(lambda: run_nnef(model, feeds), expected, case, check_bit_width=False)
        return
    run_nnx("convert", model, temporary_directory / "back.onnx")
    types = {"f": np.float32, "i": np.int32, "u": np.int32, "b": np.bool_}
    feeds = {name: array.astype(types[array.dtype.kind]) for name, array in feeds.items()}
    check_onnx_model(case, temporary_directory / "back.onnx", feeds, expected, check_bit_width=False)


def check_conversion(case: Case, model: Path, options: list[str], runtimes: list[Runtime], roundtrip: bool) -> None:
    """For formats that preserve dynamic dimensions and port element types."""
    temporary_directory = model.parent
    report = temporary_directory / "report.json"
    run_nnx("convert", case.model, model, "--report", report, *options)
    permutations = json.loads(report.read_text())["permutations"]
    if roundtrip:
        run_nnx("convert", model, temporary_directory / "back.onnx")
    for sample in case.samples:
        feeds, expected = (
            rename_ports(
                {
                    name: array.transpose(permutations.get(name, range(array.ndim))).copy()
                    for name, array in arrays.items()
                },
                report,
            )
            for arrays in sample
        )
        if roundtrip:
            check_onnx_model(case, temporary_directory / "back.onnx", feeds, expected, check_bit_width=True)
        for run in () if roundtrip else runtimes:
            try:
                check_outputs(partial(run, model, feeds), expected, case)
            except Outcome as outcome:
                raise Outcome(outcome.kind, f"{getattr(run, 'keywords', '')} {outcome.detail}") from None


def needs_static_shapes(options: list[str]) -> bool:
    return get_profile(options) in ("micro", "gpu")


def check_conformance(case: Case, target: str, temporary_directory: Path, options: list[str]) -> Outcome:
    if "unnamed outputs" not in case.tags and not any(option.startswith("--output") for option in options):
        options = [*make_port_options(case.model, case.samples), *options]
    if needs_static_shapes(options):
        shapes = make_shape_options(case.samples[0][0])
        case = replace(case, samples=[sample for sample in case.samples if make_shape_options(sample[0]) == shapes])
        options = [*(option for option in shapes if option not in options), *options]
    elif case.format in ("prototxt", "caffe2"):
        options = [*make_shape_options(case.samples[0][0]), *options]
    try:
        if target == "run":
            check_evaluator(case, temporary_directory, options)
        elif target == "onnx":
            run_nnx("convert", case.model, temporary_directory / "out.onnx", *options)
            for feeds, expected in case.samples:
                check_onnx_model(case, temporary_directory / "out.onnx", feeds, expected, check_bit_width=True)
        elif target.startswith("tflite"):
            runtimes = get_tflite_runtimes(options)
            check_conversion(
                case, temporary_directory / "out.tflite", options, runtimes, roundtrip=target == "tflite+onnx"
            )
        elif target.startswith("tensorflow"):
            runtimes = get_tensorflow_runtimes(run_graph)
            check_conversion(
                case, temporary_directory / "out.pb", options, runtimes, roundtrip=target == "tensorflow+onnx"
            )
        elif target.startswith("saved_model"):
            serve = partial(run_saved_model, output_order=list(case.samples[0][1]))
            runtimes = get_tensorflow_runtimes(serve)
            check_conversion(
                case, temporary_directory / "out.saved_model", options, runtimes, roundtrip=target == "saved_model+onnx"
            )
        elif "caffe" in target:
            check_caffe_conversion(case, temporary_directory, options, target)
        elif target.startswith("openvino"):
            check_conversion(
                case,
                temporary_directory / "out.xml",
                options,
                get_openvino_runtimes(),
                roundtrip=target == "openvino+onnx",
            )
        else:
            check_nnef_conversion(case, temporary_directory, options, roundtrip=target == "nnef+onnx")
    except Outcome as outcome:
        return outcome
    return Outcome("right")

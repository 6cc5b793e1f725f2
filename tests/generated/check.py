"""Converts a generated case, and calls the result repeatedly in the target's runtime."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from ..conformance.litert_runtime import load_tflite, load_tflite_micro
from ..conformance.onnx_runtime import load_onnx
from ..conformance.openvino_runtime import load_openvino
from ..conformance.profiles import get_profile
from ..conformance.runner import Outcome, run_nnx
from ..conformance.tensorflow_runtime import WORKER_MODULE, call_in_tensorflow
from ..conformance.tolerance import describe_mismatch
from .worker import Worker

FILE_NAMES = {"onnx": "out.onnx", "tflite": "out.tflite", "openvino": "out.xml", "saved_model": "out.saved_model"}
LOADERS = {
    "onnx": {"default": partial(load_onnx, optimize=True), "unoptimized": load_onnx},
    "tflite": {"default": load_tflite, "without XNNPACK": partial(load_tflite, xnnpack=False)},
    "openvino": {"default": load_openvino},
}
TARGETS = [*FILE_NAMES, "run", "tflite+onnx", "openvino+onnx", "saved_model+onnx"]
"""`a+b` converts to a and then to b, which checks a's reader, and b's writer on a model from another format."""

worker = Worker()


def call_repeatedly(load, model, calls):
    return list(map(load(model), calls))


def run_in_nnx(model, calls):
    for feeds in calls:
        np.savez(model.parent / "feeds.npz", **feeds)
        run_nnx("run", model, "--feed", model.parent / "feeds.npz", "--save", model.parent / "results.npz")
        with np.load(model.parent / "results.npz") as results:
            yield dict(results)


def list_runs(target, options):
    """Functions from a model and its calls to the results, by the name of the runtime's configuration."""
    if target == "run":
        return {"default": lambda model, calls: list(run_in_nnx(model, calls))}
    if get_profile(options) == "micro":
        return {"TFLite Micro": partial(worker.call, call_repeatedly, load_tflite_micro)}
    if target == "saved_model":
        return {"default": partial(call_in_tensorflow, WORKER_MODULE, "call_saved_model")}
    return {name: partial(worker.call, call_repeatedly, load) for name, load in LOADERS[target].items()}


def compare_results(case, run, model, renamed_ports):
    calls = [{renamed_ports.get(name, name): array for name, array in feeds.items()} for feeds in case.get_feeds()]
    try:
        results = run(model, calls)
    except RuntimeError as error:
        return Outcome("invalid", str(error))
    for call, outputs in zip(case.calls, results, strict=True):
        for x in case.outputs:
            actual = outputs.get(renamed_ports.get(x.name, x.name))
            if (
                message := "the output is missing"
                if actual is None
                else describe_mismatch(actual, x.values[call], x.tags)
            ):
                return Outcome("wrong", f"{x.name} in call {call}: {message}")
    return None


def check_case(case, target, options=()):
    with tempfile.TemporaryDirectory() as directory:
        source = model = Path(directory) / "source.onnx"
        onnx.save(case.make_model(), source)
        report = source.with_name("report.json")
        formats = target.split("+")
        renamed_ports = {}
        try:
            for name in formats if target != "run" else ():
                run_nnx("convert", model, model := source.with_name(FILE_NAMES[name]), "--report", report, *options)
                renamed_ports |= json.loads(report.read_text())["renamed_ports"]
            for configuration, run in list_runs(formats[-1], options).items():
                if failure := compare_results(case, run, model, renamed_ports):
                    if target == "onnx" and compare_results(case, run, source, {}):
                        return Outcome("source fails", failure.detail)
                    return Outcome(failure.kind, f"({configuration}) {failure.detail}")
        except Outcome as outcome:
            return outcome
    return Outcome("right")


def shrink_case(case, target, options=()):
    """The smallest reduction of a failing case that still fails, with its outcome."""
    worker.stop()
    outcome = check_case(case, target, options)
    reductions = case.list_reductions()
    while is_failure(outcome) and (smaller := next(reductions, None)):
        if is_failure(smaller_outcome := check_case(smaller, target, options)):
            case, outcome, reductions = smaller, smaller_outcome, smaller.list_reductions()
    return case, outcome


def is_failure(outcome):
    return outcome.kind in ("wrong", "invalid", "crash")

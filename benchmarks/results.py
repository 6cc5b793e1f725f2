"""Compares the inference time of converted models with that of their ONNX sources."""

import subprocess

from .checks import is_within_tolerance
from .config import BenchmarkConfig
from .inference import make_openvino_function, time_inference
from .table import Table


def benchmark_results(config: BenchmarkConfig) -> Table:
    table = Table(
        "The result's inference time, divided by the source's in the same runtime",
        ["Network", "ONNX Runtime", "ONNX Runtime, `--opset 23`", "OpenVINO"],
    )
    for case in config.load_cases():
        if case.format != "onnx":
            continue
        models = []
        for name, target, options in [
            ("default", "ONNX", []),
            ("fused", "ONNX", ["--opset=23"]),
            ("ir", "OpenVINO", []),
        ]:
            subprocess.run(config.make_convert_command(case, target, *options), check=True, capture_output=True)
            model = config.get_output_path(target)
            if not is_within_tolerance(model, case):
                raise SystemExit(f"{case.name} is incorrect after conversion to {target} with {options}")
            models.append(model.rename(model.with_stem(name)) if target == "ONNX" else model)
        arrays = list(case.samples[0][0].values())
        times = time_inference([case.model, *models[:2]], arrays)
        ratios = [times[model] / times[case.model] for model in models[:2]]
        times = time_inference([case.model, models[2]], arrays, make_openvino_function)
        ratios.append(times[models[2]] / times[case.model])
        table.rows.append([case.name, *(f"{ratio:.2f}" for ratio in ratios)])
    return table

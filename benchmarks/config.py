"""Configuration shared by the benchmark sections."""

import os
from dataclasses import dataclass
from pathlib import Path

from tests.conformance.cases import Case, load_case
from tests.conformance.runner import make_shape_options
from tests.conformance.tensorflow_runtime import make_port_options

from .checks import is_within_tolerance
from .timing import Command, Measurement, measure_interleaved

ROOT = Path(__file__).parents[1]
NNX = os.environ.get("NNX", str(ROOT / "build" / "bin" / "nnx"))
SUFFIXES = {
    "ONNX": ".onnx",
    "TFLite": ".tflite",
    "NNEF": ".nnef",
    "GraphDef": ".pb",
    "SavedModel": ".saved_model",
    "Caffe": ".prototxt",
    "Caffe2": ".caffe2",
    "OpenVINO": ".xml",
}
STATIC_TARGETS = ("NNEF", "Caffe", "Caffe2")
WEIGHT_SUFFIXES = {".xml": ".bin", ".prototxt": ".caffemodel", ".onnx": ".weights"}


def list_model_files(model: Path) -> list[Path]:
    return [
        path for path in {model, model.with_suffix(WEIGHT_SUFFIXES.get(model.suffix, model.suffix))} if path.exists()
    ]


@dataclass
class BenchmarkConfig:
    zoo: Path
    temporary_directory: Path
    runs: int
    only: str = ""
    """Selects the networks whose name contains this substring."""

    def load_case(self, name: str) -> Case:
        return load_case(self.zoo / name)

    def load_cases(self) -> list[Case]:
        return [
            load_case(path.parent) for path in sorted(self.zoo.glob(f"*/*{self.only}*/case.json".replace("**", "*")))
        ]

    def get_output_path(self, target: str) -> Path:
        return self.temporary_directory / f"out{SUFFIXES[target]}"

    def make_convert_command(self, case: Case, target: str, *options: str | Path) -> Command:
        shapes = make_shape_options(case.samples[0][0]) if target in STATIC_TARGETS else []
        return [
            NNX,
            "convert",
            case.model,
            self.get_output_path(target),
            *(make_port_options(case.model, case.samples) or shapes),
            *options,
        ]

    def measure_against_copy(self, case: Case, target: str, runs: int = 0) -> tuple[Measurement, Measurement] | None:
        """Returns the measurements of `cp` and nnx, or None if nnx rejects the model. Exits on an incorrect result."""
        (self.temporary_directory / "copies").mkdir(exist_ok=True)
        copy: Command = ["cp", "-r", *list_model_files(case.model), self.temporary_directory / "copies"]
        measurements = measure_interleaved(
            [copy, self.make_convert_command(case, target)], self.temporary_directory, runs or self.runs
        )
        if measurements is None:
            return None
        if not is_within_tolerance(self.get_output_path(target), case):
            raise SystemExit(f"{case.name} is incorrect after conversion to {target}")
        return measurements[0], measurements[1]

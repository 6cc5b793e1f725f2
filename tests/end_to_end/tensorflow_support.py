"""Cases whose model and expected outputs both come from TensorFlow."""

from pathlib import Path

from ..conformance.cases import Case
from ..conformance.tensorflow_runtime import call_in_tensorflow

MODELS_MODULE = "tests.end_to_end.tensorflow_models"


def make_graph_case(directory: Path, source: str, name: str = "source.pb", control_flow: int = 2) -> Case:
    """`source` is Python whose last line gives the outputs; see `Script` for its names."""
    return Case(
        "source",
        directory / name,
        [call_in_tensorflow(MODELS_MODULE, "write_graph", source, directory / name, control_flow)],
    )


def run_eagerly(directory: Path, source: str) -> object:
    return call_in_tensorflow(MODELS_MODULE, "evaluate", source, directory)


def make_port_name_options(case: Case) -> list[str]:
    """Omits --shape, so that dynamic dimensions stay dynamic."""
    feeds, expected = case.samples[0]
    return [*(f"--input={name}" for name in feeds), *(f"--output={name}" for name in expected)]

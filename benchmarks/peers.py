"""Runs one peer with default settings, and prints its time without imports: `peers.py PEER IN OUT [PORT...]`.

Some peers run in separate environments, so this script imports no project module.
"""

import os
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path

# This script also runs in environments that cannot import `tests`, which does the same.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

PeerFunction = Callable[[Path, Path], object]
PORTS = sys.argv[4:]
"""A GraphDef's input and output."""


def run_module_as_main(module: str, *arguments: str | Path) -> None:
    sys.argv[1:] = map(str, arguments)
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as exit_request:
        if exit_request.code:
            raise


def load_nnef_tools() -> PeerFunction:
    import nnef_tools.conversion.onnx_to_nnef
    import nnef_tools.io.onnx  # noqa: F401

    formats = ["--input-format=onnx", "--output-format=nnef"]
    return lambda source, target: run_module_as_main(
        "nnef_tools.convert", "--input-model", source, "--output-model", target, *formats
    )


def load_tract() -> PeerFunction:
    import tract

    return lambda source, target: (
        tract.nnef().with_onnx().write_model_to_dir(tract.onnx().load(source).into_model(), target)
    )


def load_onnxslim() -> PeerFunction:
    import onnxslim

    return lambda source, target: onnxslim.slim(str(source), str(target))


def load_onnxsim() -> PeerFunction:
    import onnx
    import onnxsim

    return lambda source, target: onnx.save(onnxsim.simplify(str(source))[0], target)


def load_onnx_runtime_optimizer() -> PeerFunction:
    """The higher levels write ops that only ONNX Runtime has."""
    import onnxruntime

    def run_peer(source: Path, target: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(target)
        onnxruntime.InferenceSession(source, options)

    return run_peer


def load_openvino() -> PeerFunction:
    import openvino

    return lambda source, target: openvino.save_model(openvino.convert_model(source), target)


def load_onnx2tf() -> PeerFunction:
    import onnx2tf

    def run_peer(source: Path, target: Path) -> None:
        onnx2tf.convert(str(source), output_folder_path=str(target.with_suffix("")), non_verbose=True)
        next(target.with_suffix("").glob("*_float32.tflite")).rename(target)

    return run_peer


def load_tf2onnx() -> PeerFunction:
    import tensorflow.lite  # noqa: F401
    import tf2onnx.convert  # noqa: F401

    def run_peer(source: Path, target: Path) -> None:
        format_option = {".tflite": "--tflite", ".pb": "--graphdef"}.get(source.suffix, "--saved-model")
        ports = [f"--inputs={PORTS[0]}:0", f"--outputs={PORTS[1]}:0"] if source.suffix == ".pb" else []
        run_module_as_main("tf2onnx.convert", format_option, source, "--output", target, *ports)

    return run_peer


def load_mnn() -> PeerFunction:
    # Calls the converter directly, because its command-line wrapper sends telemetry.
    import _tools

    return lambda source, target: _tools.mnnconvert(
        ["mnnconvert", "-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(target)]
    )


def load_onnx_runtime_session() -> PeerFunction:
    """The peer's third command-line argument is the thread count."""
    import numpy as np
    import onnxruntime

    def run_peer(source: Path, feeds: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(sys.argv[4])
        onnxruntime.InferenceSession(source, options).run(None, dict(np.load(feeds)))

    return run_peer


PEERS: dict[str, Callable[[], PeerFunction]] = {
    "nnef-tools": load_nnef_tools,
    "tract": load_tract,
    "onnxslim": load_onnxslim,
    "onnxsim": load_onnxsim,
    "ONNX Runtime": load_onnx_runtime_optimizer,
    "OpenVINO": load_openvino,
    "onnx2tf": load_onnx2tf,
    "tf2onnx": load_tf2onnx,
    "MNN": load_mnn,
    "ONNX Runtime's run": load_onnx_runtime_session,
}

if __name__ == "__main__":
    peer = PEERS[sys.argv[1]]()
    start = time.perf_counter()
    peer(Path(sys.argv[2]), Path(sys.argv[3]))
    print(f"\nseconds: {time.perf_counter() - start}", flush=True)

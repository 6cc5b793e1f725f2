"""One small model in each storage variant that nnx writes."""

from pathlib import Path

import onnx

from .support import make_onnx_model, make_random_tensor, run_nnx

STORAGE_VARIANTS = {
    "m.onnx": [],
    "external.onnx": ["--external-data"],
    "m.tflite": [],
    "m.nnef": [],
    "m.nnef.tgz": [],
    "m.pb": [],
    "m.pbtxt": [],
    "m.saved_model": ["--trainable"],
    "m.prototxt": [],
    "m.caffe2": [],
    "m.xml": [],
}
"""Maps each output file name to its conversion options."""
SIDECAR_FILES = {"external.onnx": "external.onnx.data", "m.prototxt": "m.caffemodel", "m.xml": "m.bin"}
X = make_random_tensor(2, 40)


def make_dense_model(seed=0):
    body = "d = Gemm<transB=1>(x, w, b) y = LeakyRelu<alpha=0.25>(d)"
    weights = {"w": make_random_tensor(500, 40, seed=seed), "b": make_random_tensor(500, seed=seed)}
    return make_onnx_model(body, {"x": X}, {"y": make_random_tensor(2, 500)}, weights=weights)


def save_onnx(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def write_variant(directory: Path, name: str, seed: int = 0) -> Path:
    """Converts the dense model to the variant `name`, in the new `directory`."""
    source = save_onnx(make_dense_model(seed), directory.with_suffix(".source.onnx"))
    directory.mkdir()
    run_nnx("convert", source, directory / name, *STORAGE_VARIANTS[name])
    return directory / name


def read_directory_tree(directory):
    return {str(path.relative_to(directory)): path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def convert_to_onnx_bytes(path, temporary_directory):
    run_nnx("convert", path, temporary_directory / "read.onnx")
    return (temporary_directory / "read.onnx").read_bytes()

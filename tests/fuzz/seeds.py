"""Collects the small models written by the end-to-end tests as fuzzer seeds: `seeds.py MODELS SEEDS`."""

import hashlib
import os
import sys
from pathlib import Path

MAX_SEED_BYTE_COUNT = 12_000
SEPARATOR = b"\n--next file--\n"
"""As in bundle.hpp."""
FILE_READERS = {
    ".onnx": "onnx",
    ".tflite": "tflite",
    ".tgz": "nnef",
    ".pb": "tensorflow",
    ".pbtxt": "tensorflow",
    ".meta": "tensorflow",
    ".prototxt": "caffe",
    ".xml": "openvino",
    ".pt2": "pytorch",
}
DIRECTORY_READERS = {"graph.nnef": "nnef", "saved_model.pb": "saved_model", "value_info.json": "caffe2"}
SIDECAR_SUFFIXES = {".onnx": ".onnx.data", ".meta": ".[id]*", ".prototxt": ".caffemodel", ".xml": ".bin"}


def save_seed(files: list[Path], base: Path, seeds: Path) -> None:
    if sum(file.stat().st_size for file in files) > MAX_SEED_BYTE_COUNT:
        return
    content = SEPARATOR.join(os.fsencode(file.relative_to(base)) + b"\n" + file.read_bytes() for file in files)
    seeds.mkdir(parents=True, exist_ok=True)
    (seeds / hashlib.sha1(content).hexdigest()).write_bytes(content)


def collect_seeds(directory: Path, seeds: Path) -> None:
    for marker, reader in DIRECTORY_READERS.items():
        if (directory / marker).is_file():
            files = [file for file in directory.rglob("*") if file.is_file()]
            files.sort(key=lambda file: (file.stem not in ("graph", "saved_model", "predict_net"), file))
            return save_seed(files, directory.parent, seeds / reader)
    for path in directory.iterdir():
        if path.is_dir() and not path.is_symlink():
            collect_seeds(path, seeds)
        elif path.is_file() and path.suffix in FILE_READERS:
            sidecar_files = (
                directory.glob(path.stem + SIDECAR_SUFFIXES[path.suffix]) if path.suffix in SIDECAR_SUFFIXES else []
            )
            save_seed([path, *sorted(sidecar_files)], directory, seeds / FILE_READERS[path.suffix])
    return None


if __name__ == "__main__":
    collect_seeds(Path(sys.argv[1]), Path(sys.argv[2]))

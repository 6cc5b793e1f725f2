"""Turns each kind of source into a file or bytes, without importing a framework that is not imported yet."""

from __future__ import annotations

import os
import sys
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from . import _capture
from ._errors import Error, OptionError
from ._options import Assignment

OPTIONS_THAT_DETERMINE_FEEDS = ("feed", "calibrate", "input", "shape", "type", "mean", "scale", "reverse-channels")


def remove_directory(path: Path, owner_process_id: int) -> None:
    """A forked process leaves the directory to its parent."""
    import shutil

    if os.getpid() == owner_process_id:
        shutil.rmtree(path, ignore_errors=True)


class TemporaryDirectory:
    """A directory that is removed when no source refers to it."""

    def __init__(self) -> None:
        import tempfile

        self.path = Path(tempfile.mkdtemp(prefix="nnx-"))
        weakref.finalize(self, remove_directory, self.path, os.getpid())


class Source(NamedTuple):
    """A stored model, and the options with which to read it."""

    location: Path | bytes
    assignments: list[Assignment]
    example_feeds: dict[str, Any] | None = None
    directory: TemporaryDirectory | None = None

    def list_verification_options(self) -> list[Assignment]:
        """The example inputs are the feeds, unless an option has its own or changes what the inputs mean."""
        names = {assignment.name for assignment in self.assignments}
        if self.example_feeds and names.isdisjoint(OPTIONS_THAT_DETERMINE_FEEDS):
            return [*self.assignments, Assignment("verify"), Assignment("feed", arrays=[*self.example_feeds.items()])]
        return [*self.assignments, Assignment("verify")]


def is_instance(value: object, module_name: str, class_name: str) -> bool:
    """An object cannot be of a class whose module has not been imported."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def add_default(assignments: list[Assignment], name: str, text: str) -> list[Assignment]:
    is_given = any(assignment.name == name for assignment in assignments)
    return assignments if is_given else [Assignment(name, text), *assignments]


def detect_format(content: bytes) -> str:
    """A protobuf message has no signature, so anything else is read as ONNX."""
    if content[4:8] == b"TFL3":
        return "tflite"
    return "pytorch" if content.startswith(b"PK") else "onnx"


def capture_model(model: Any, assignments: list[Assignment], example_inputs: Any, dynamic_shapes: Any) -> Source:
    """Saves a framework's live model in a temporary directory."""
    is_torch_module = is_instance(model, "torch.nn", "Module")
    if dynamic_shapes is not None and not is_torch_module:
        raise OptionError("dynamic_shapes applies only to a torch.nn.Module")
    directory = TemporaryDirectory()
    if is_torch_module or is_instance(model, "torch.export", "ExportedProgram"):
        program = _capture.export_torch_module(model, example_inputs, dynamic_shapes) if is_torch_module else model
        path = directory.path / "model.pt2"
        return Source(path, assignments, _capture.save_exported_program(program, path), directory)
    path = directory.path / "model.saved_model"
    if is_instance(model, "keras", "Model") or is_instance(model, "tf_keras", "Model"):
        _capture.save_keras_model(model, example_inputs, path)
        # Keras saves its one function under a second key too.
        assignments = add_default(assignments, "signature", "serving_default")
    elif is_instance(model, "tensorflow", "Module") or hasattr(model, "signatures"):
        _capture.save_tensorflow_module(model, example_inputs, path)
    else:
        raise OptionError(
            f"the source is a {type(model).__qualname__}; expected a path, bytes, an nnx.Model, an onnx.ModelProto, "
            "a torch.nn.Module, a torch.export.ExportedProgram, a keras.Model or a tf.Module"
        )
    return Source(path, assignments, directory=directory)


def make_source(
    model: Any, assignments: list[Assignment], example_inputs: Any = None, dynamic_shapes: Any = None
) -> Source:
    try:
        if is_instance(model, "onnx", "ModelProto"):
            model = model.SerializeToString()
        if not isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
            return capture_model(model, assignments, example_inputs, dynamic_shapes)
    except Error:
        raise
    except Exception as cause:
        raise Error(f"cannot save the {type(model).__qualname__} for nnx to read: {cause}") from cause
    if example_inputs is not None or dynamic_shapes is not None:
        raise OptionError("example_inputs and dynamic_shapes apply only to a live model; use --shape or --feed")
    if isinstance(model, str | os.PathLike):
        return Source(make_path(model, "the source"), assignments)
    content = bytes(model)
    return Source(content, add_default(assignments, "from", detect_format(content)))


def make_path(path: Any, description: str) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fsdecode(path):
        raise OptionError(f"{description} is {path!r}; expected a path")
    return Path(os.fsdecode(path))

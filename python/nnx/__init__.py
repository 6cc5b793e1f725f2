"""Converts, optimizes, inspects and runs neural-network models.

>>> report = nnx.convert("model.onnx", "model.tflite", layout="nhwc", verify="runtime")
>>> model = nnx.load("model.tflite")
>>> outputs = model.run({"x": array})
"""

from ._core import VERSION as __version__
from ._errors import Blocker, Error, MissingRuntimeError, OptionError, RefusalError, VerificationError
from ._functions import compose, convert, load, verify
from ._model import Model, Node, Port
from ._results import Latency, Report, Verification

__all__ = [
    "Blocker",
    "Error",
    "Latency",
    "MissingRuntimeError",
    "Model",
    "Node",
    "OptionError",
    "Port",
    "RefusalError",
    "Report",
    "Verification",
    "VerificationError",
    "__version__",
    "compose",
    "convert",
    "load",
    "verify",
]

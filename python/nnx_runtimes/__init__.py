"""Runs model files in their own runtimes, for runtime verification and for the conformance tests.

It is a package beside `nnx`, so that a runtime's process does not load the converter. Each `*_runtime` module imports
its runtime, so import one only after `disable_telemetry`.
"""

import os
import sys


def disable_telemetry() -> None:
    """Each runtime reads its telemetry setting when it is imported. OpenVINO and NNCF use a stub without the module."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

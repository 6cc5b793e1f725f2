"""Importing this package puts python/ on the module path, and switches off the telemetry of every runtime."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

from nnx_runtimes import disable_telemetry

disable_telemetry()

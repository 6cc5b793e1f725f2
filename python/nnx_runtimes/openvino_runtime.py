"""OpenVINO on the CPU at f32, with otherwise default settings."""

from pathlib import Path
from typing import Any

import numpy as np
import openvino

from .program import Arrays, Program

CORE = openvino.Core()
COMPILE_CONFIG = {"INFERENCE_PRECISION_HINT": "f32"}


def compile_model(model: Path, weights: str = "") -> Any:
    """`weights` is the path of the `.bin` file, if that is not beside the model."""
    return CORE.compile_model(CORE.read_model(model, weights), "CPU", COMPILE_CONFIG)


def get_port_name(port: Any) -> str:
    return str(port.any_name if port.names else port.node.friendly_name)


def load_model(model: Path, weights: str = "") -> Program:
    request = compile_model(model, weights).create_infer_request()
    declared = CORE.read_model(model, weights)
    input_names = [get_port_name(port) for port in declared.inputs]

    def run(feeds: Arrays) -> Arrays:
        # A tensor is not converted on its way in, so a port of another type fails.
        request.infer([openvino.Tensor(np.array(feeds[name], order="C")) for name in input_names])
        return {
            get_port_name(port): (
                request.get_tensor(port.any_name) if port.names else request.get_output_tensor(index)
            ).data.copy()
            for index, port in enumerate(declared.outputs)
        }

    return Program(input_names, run)

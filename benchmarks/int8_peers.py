"""Quantizes a model of `trained_models` with the peers: `python -m benchmarks.int8_peers DIRECTORY`.

litert-quantizer pins an older LiteRT, so this runs in an environment with `int8_requirements.txt`.
"""

import sys
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_static

from tests.conformance.cases import Arrays

from .trained_models import MODELS, load_samples


class CalibrationDataReader:
    """Supplies samples through the interface of ONNX Runtime's quantizer."""

    def __init__(self, samples: list[Arrays]) -> None:
        self.remaining = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self.remaining, None)


def quantize_with_onnx_runtime(target: Path, samples: list[Arrays]) -> None:
    # Signed weights would saturate on a CPU without VNNI.
    quantize_static(
        target.with_stem("float"),
        target,
        CalibrationDataReader(samples),
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QUInt8,
    )


def quantize_with_nncf(target: Path, samples: list[Arrays]) -> None:
    import nncf

    quantized = nncf.quantize(
        onnx.load(target.with_stem("float")),
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if MODELS[target.parent.name].is_transformer else None,
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
    )
    onnx.save(quantized, target)


def quantize_with_litert(target: Path, samples: list[Arrays]) -> None:
    from litert_quantizer import quantizer, recipe

    tool = quantizer.Quantizer(str(target.with_stem("float")), recipe.static_wi8_ai8())
    tool.quantize(tool.calibrate({"serving_default": samples}, num_threads=1)).export_model(str(target))


PEERS = {
    "onnxruntime.onnx": quantize_with_onnx_runtime,
    "nncf.onnx": quantize_with_nncf,
    "litert-quantizer.tflite": quantize_with_litert,
}

if __name__ == "__main__":
    directory = Path(sys.argv[1])
    for file, quantize in PEERS.items():
        try:
            if not (directory / file).exists():
                quantize(directory / file, load_samples(directory / "calibration.npz"))
        except Exception as error:  # a peer's failure is a result
            print(f"{file}: {error!r}", file=sys.stderr)

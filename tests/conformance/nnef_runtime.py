"""The three NNEF executors."""

import warnings
from collections.abc import Callable
from pathlib import Path

import nnef
import numpy as np

from .cases import Array, Arrays
from .isolation import run_isolated

# Khronos's executor runs these through their definitions.
LOWERED_OPS = [
    "batch_normalization", "clamp", "local_response_normalization", "nearest_upsample", "nearest_downsample",
    "area_downsample", "prelu", "rms_pool", "moments", "l1_normalization", "l2_normalization", "add_n", "copy_n",
    "local_mean_normalization", "local_variance_normalization", "local_contrast_normalization", "separable_conv",
    "separable_deconv", "softabs",
]  # fmt: skip


def expand_to_rank(parameter: Array, rank: int, _offset: int = 0) -> Array:
    return np.reshape(parameter, np.shape(parameter) + (1,) * (rank - np.ndim(parameter)))


def run_nnef_in_torch(model: Path, inputs: list[Array]) -> list[Array]:
    import torch
    from nnef_tools.interpreter.pytorch import Interpreter, nnef_module

    # The original passes a keyword argument that NumPy has removed.
    nnef_module.NNEFModule._ensure_rank = staticmethod(expand_to_rank)
    torch.set_num_threads(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(Interpreter(str(model), device="cpu")(inputs).values())


def run_nnef_in_session(model: Path, inputs: list[Array]) -> list[Array]:
    def run_model() -> list[Array]:
        with nnef.Session(str(model), lowered=LOWERED_OPS) as session:
            return [np.array(array) for array in session(*inputs)]

    return run_isolated(run_model)


def run_nnef_in_tract(model: Path, inputs: list[Array]) -> list[Array]:
    def run_model() -> list[Array]:
        import tract

        widened_inputs = [array.astype(np.int64) if array.dtype.kind == "i" else array for array in inputs]
        return [result.to_numpy().copy() for result in tract.nnef().load(model).into_runnable().run(widened_inputs)]

    return run_isolated(run_model)


NnefExecutor = Callable[[Path, list[Array]], list[Array]]
NNEF_EXECUTORS: tuple[NnefExecutor, ...] = (run_nnef_in_torch, run_nnef_in_session, run_nnef_in_tract)


def run_nnef(model: Path, feeds: Arrays, executors: tuple[NnefExecutor, ...] = NNEF_EXECUTORS) -> Arrays:
    """Khronos's parser and shape inference must accept the model. The first executor that has its ops then runs it."""
    graph = nnef.load_graph(str(model))
    nnef.infer_shapes(graph)
    # An output that has an input's name is renamed, and callers apply that mapping to the input too.
    copies = {op.outputs["y"]: op.inputs["x"] for op in graph.operations if op.name == "copy"}
    feeds = {copies.get(name, name) if name in graph.outputs else name: array for name, array in feeds.items()}
    declared = [(name, tuple(graph.tensors[name].shape)) for name in graph.inputs]
    if declared != [(name, array.shape) for name, array in feeds.items()]:
        raise ValueError(f"the inputs are {declared}")
    types = {"scalar": np.float32, "integer": np.int32, "logical": np.bool_}
    inputs: list[Array] = [
        np.array(array, types[graph.tensors[name].dtype], order="C") for name, array in feeds.items()
    ]
    error_messages = []
    for executor in executors:
        try:
            results = dict(zip(graph.outputs, executor(model, inputs), strict=True))
        except Exception as error:
            error_messages.append(f"{executor.__name__}: {str(error)[:150]}")
            continue
        for name, array in results.items():
            if list(array.shape) != graph.tensors[name].shape:
                raise ValueError(
                    f"{name} is inferred as {graph.tensors[name].shape}, but its actual shape is {array.shape}"
                )
        return results
    raise RuntimeError("; ".join(error_messages))

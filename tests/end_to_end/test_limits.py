"""When a limit is exceeded, nnx rejects the model or skips constant folding before it allocates the memory."""

import resource
from functools import partial

import numpy as np
import pytest

from . import oversized_models
from .oversized_models import write_onnx_model
from .support import f32, i64, list_op_types, make_random_tensor, run_nnx, write_nnef

IMAGE = make_random_tensor(1, 1, 2, 2)


def make_onnx_writer(body, **model_options):
    return partial(write_onnx_model, body=body, **model_options)


def make_nnef_writer(body):
    return partial(write_nnef, body=body, feeds={"x": IMAGE}, outputs=["y"])


OVER_LIMIT_CASES = {
    "ONNX functions": (oversized_models.write_exponential_onnx_functions, "more than 1000000 nodes"),
    "ONNX nested calls": (partial(oversized_models.write_exponential_onnx_functions, depth=5000), "more than 32 deep"),
    "TensorFlow functions": (oversized_models.write_exponential_tensorflow_functions, "more than 1000000 nodes"),
    "TensorFlow nested calls": (partial(oversized_models.write_exponential_tensorflow_functions, depth=5000), "more than 32 deep"),
    "TFLite subgraphs": (oversized_models.write_exponential_tflite_subgraphs, "more than 1000000 nodes"),
    "TFLite recursion": (oversized_models.write_recursive_tflite_subgraph, "calls itself"),
    "TFLite names": (oversized_models.write_repeated_tflite_name, "too often"),
    "TFLite state": (oversized_models.write_huge_tflite_state, f"the maximum is {1 << 30}"),
    "TFLite resizing": (oversized_models.write_huge_tflite_resize, "the limit is 16777216"),
    "NNEF fragments": (oversized_models.write_exponential_nnef_fragments, "past the limit"),
    "NNEF recursion": (oversized_models.write_recursive_nnef_fragment, "more than 2000 deep"),
    "NNEF arrays": (make_nnef_writer("y = x + scalar(length_of([for i in range_of([0] * 1000000) yield length_of([0] * 1000000)]));"), "past the limit"),
    "NNEF signs": (make_nnef_writer("y = " + "-" * 50_000 + "x;"), "more than 200 deep"),
    "NNEF sums": (make_nnef_writer("y = x" + " + x" * 50_000 + ";"), "more than 200 deep"),
    "NNEF constant": (make_nnef_writer("y = constant<scalar>(shape = [100000, 100000], value = [1.0]);"), f"the maximum is {1 << 30}"),
    "branches": (oversized_models.write_nested_branches, "more than 32 deep"),
    "messages": (partial(oversized_models.write_nested_branches, depth=5000), "nested too deeply"),
    "nested loops": (partial(oversized_models.write_nested_loops, depth=25, iteration_count=1, step="Concat<axis=0>(v0, v0)"), "the nesting depth is 7; the maximum is 6"),
    "unrolling": (partial(oversized_models.write_nested_loops, depth=3), "1000000 nodes"),
    "infinite loop": (oversized_models.write_infinite_loop, "4096 iterations"),
    "sparse constant": (partial(oversized_models.write_sparse_constants, count=1, size=1 << 40), f"the maximum is {1 << 30}"),
    "sparse constants": (partial(oversized_models.write_sparse_constants, count=1000, size=1 << 27), f"the maximum is {1 << 30}"),
    "archive": (oversized_models.write_archive_of_zeros, "unpack it first"),
    "rank": (make_onnx_writer("y = Unsqueeze(x, axes)", weights={"axes": np.arange(40)}), "the limit is 32"),
    "elements": (make_onnx_writer("y = Relu(x)", shape=[1 << 40, 0, 1 << 40]), "2^48"),
    "results": (make_nnef_writer("y = add_n(copy_n(x, times = 100000000));"), "100000000 results"),
    "mirrored padding": (make_onnx_writer('y = Pad<mode="wrap">(x, p)', opset=19, weights={"p": i64([0, 1 << 34])}), "the limit is 16777216"),
    "resizing": (make_onnx_writer('y = Resize<mode="cubic">(x, , s)', x=IMAGE, weights={"s": f32([1, 1, 1, 1e9])}), "the limit is 16777216"),
    "window": (make_onnx_writer("y = MaxPool<kernel_shape=[65536, 65536], pads=[65535, 65535, 0, 0]>(x)", x=IMAGE), "the limit is 16777216"),
}  # fmt: skip


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


@pytest.mark.parametrize("name", OVER_LIMIT_CASES)
def test_exceeded_limit_is_reported(tmp_path, name):
    write_model, limit = OVER_LIMIT_CASES[name]
    assert limit in run_nnx("convert", write_model(tmp_path), tmp_path / "out.nnef", status=1, preexec_fn=limit_memory)


@pytest.mark.parametrize(
    ("write_model", "preserved_op"),
    [
        (oversized_models.write_huge_constant_matmul, "MatMul"),
        (oversized_models.write_infinite_loop, "Loop"),
    ],
)
def test_expensive_op_is_not_constant_folded(tmp_path, write_model, preserved_op):
    run_nnx("convert", write_model(tmp_path), tmp_path / "out.onnx", preexec_fn=limit_memory)
    assert preserved_op in list_op_types(tmp_path / "out.onnx")


@pytest.mark.parametrize(
    "write_model",
    [
        oversized_models.write_infinite_loop,
        partial(oversized_models.write_nested_loops, depth=1, iteration_count=1 << 60),
    ],
)
def test_run_stops_at_iteration_limit(tmp_path, write_model):
    np.savez(tmp_path / "feeds.npz", x=oversized_models.X)
    assert "exceeds the iteration limit" in run_nnx(
        "run", write_model(tmp_path), "--feed", tmp_path / "feeds.npz", status=1
    )


def test_out_of_memory_is_an_error(tmp_path):
    model = write_onnx_model(tmp_path, "y = Expand(x, s)", weights={"s": i64([1 << 30, 1])})
    np.savez(tmp_path / "feeds.npz", x=oversized_models.X)
    assert "memory" in run_nnx("run", model, "--feed", tmp_path / "feeds.npz", status=1, preexec_fn=limit_memory)


def test_total_index_list_size_is_limited(tmp_path):
    slices = " ".join(f"t{i} = Slice(x, s{i}, end, axis, step)" for i in range(50))
    weights = {f"s{i}": i64([i]) for i in range(50)} | {"end": i64([1 << 40]), "axis": i64([0]), "step": i64([2])}
    operand_list = ", ".join(f"t{i}" for i in range(50))
    model = write_onnx_model(tmp_path, f"{slices} y = Concat<axis=0>({operand_list})", shape=[1 << 21], weights=weights)
    assert "4 times the size of the weights" in run_nnx(
        "convert", model, tmp_path / "m.caffe2", status=1, preexec_fn=limit_memory
    )


def test_empty_tensor_with_huge_dimension_evaluates_quickly(tmp_path):
    model = write_onnx_model(
        tmp_path, "e = Expand(x, s) y = CumSum(e, a)", weights={"s": i64([1 << 44, 0]), "a": i64(0)}
    )
    np.savez(tmp_path / "feeds.npz", x=oversized_models.X)
    assert f"f32[{1 << 44},0]" in run_nnx("run", model, "--feed", tmp_path / "feeds.npz")


def test_models_within_limits_convert(tmp_path):
    run_nnx(
        "convert",
        oversized_models.write_exponential_onnx_functions(tmp_path, depth=10),
        tmp_path / "out.onnx",
        "--verify",
    )
    assert list_op_types(tmp_path / "out.onnx") == ["Sin"] * 1024
    model = oversized_models.write_nested_loops(tmp_path, depth=6, iteration_count=1, step="Concat<axis=0>(v0, v0)")
    assert "verified" in run_nnx("convert", model, tmp_path / "out.onnx", "--verify")

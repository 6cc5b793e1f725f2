"""In-place ops, views and state."""

import json
import os

import numpy as np
import pytest
import torch

from ..conformance.openvino_runtime import run_openvino
from ..end_to_end.support import check_targets, run_nnx
from .capture import Function, capture_case
from .random_programs import SHAPE, generate_program, run_statements

PROGRAM_COUNT = int(os.environ.get("NNX_SEEDS", 120))
PROGRAMS_PER_EXPORT = 20
TARGETS = ["run", "onnx", "tflite", "openvino"]


def make_input(*shape):
    return {"x": torch.randn(shape, generator=torch.Generator().manual_seed(0))}


@pytest.mark.parametrize("first_seed", range(0, PROGRAM_COUNT, PROGRAMS_PER_EXPORT))
def test_random_programs_agree_with_pytorch(tmp_path, first_seed):
    programs = {seed: generate_program(seed) for seed in range(first_seed, first_seed + PROGRAMS_PER_EXPORT)}

    def run_programs(x):
        outputs = {}
        for seed, (statements, tensor_count) in programs.items():
            variables = run_statements(statements, x)
            outputs |= {f"seed{seed}_t{index}": variables[f"t{index}"].clone() for index in range(tensor_count)}
        return outputs

    case = capture_case(Function(run_programs), [make_input(*SHAPE)], tmp_path / "model.pt2")
    check_targets(case, TARGETS if first_seed == 0 else ["run", "onnx"])


class StridedWrites(torch.nn.Module):
    def forward(self, x):
        y = x * 2
        rows = y.transpose(0, 1)
        y[:, 1:3] = 0
        rows[-1] += 1
        y[..., ::2].neg_()
        y.flatten(1)[:, 5:].mul_(3)
        rows.reshape(-1).zero_()
        return y, rows


@pytest.mark.parametrize("decompose", [False, True])
def test_writes_with_dynamic_sizes(tmp_path, decompose):
    samples = [make_input(2, 5, 4), make_input(3, 7, 5)]
    check_targets(capture_case(StridedWrites(), samples, tmp_path / "model.pt2", {"x": [0, 1, 2]}, decompose), TARGETS)


def write_through_expand(x):
    y = x + 1
    y.expand(2, 4)[0].add_(1)
    return y


def write_through_unknown_view(x):
    y = x + 1
    y.hsplit(2)[0].zero_()
    return y


def write_with_unknown_aliasing(x):
    y = x[x > 0]
    y.reshape(-1, 1).zero_()
    return y


@torch.library.custom_op("nnx_tests::increment", mutates_args=["x"])
def increment(x: torch.Tensor) -> None:
    x.add_(1)


def write_by_custom_op(x):
    y = x * 2
    increment(y)
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (write_through_expand, "whose elements may share memory"),
        (write_through_unknown_view, "no import rule"),
        (write_with_unknown_aliasing, "whether they share memory"),
        (write_by_custom_op, "nnx_tests.increment"),
    ],
)
def test_write_that_cannot_be_reproduced_is_refused(tmp_path, function, message):
    case = capture_case(Function(function), [make_input(4)], tmp_path / "model.pt2")
    assert message in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


class RunningSum(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.arange(6.0).view(2, 3))
        self.register_buffer("count", torch.zeros(1), persistent=False)
        self.register_buffer("scale", torch.full((3,), 2.0))

    def forward(self, x):
        self.total[1] += x * self.scale
        self.count.add_(1)
        return self.total / self.count


@pytest.mark.parametrize("decompose", [False, True])
def test_updated_buffers_become_state(tmp_path, decompose):
    module = RunningSum()
    case = capture_case(module, [make_input(3)] * 3, tmp_path / "model.pt2", decompose=decompose)
    feeds, first_expected = case.samples[0]
    np.savez(tmp_path / "feeds.npz", **feeds)
    run_nnx("run", case.model, "--feed", tmp_path / "feeds.npz", "--save", tmp_path / "results.npz")
    results = np.load(tmp_path / "results.npz")
    assert list(results) == ["output", "total_next", "count_next"]
    np.testing.assert_allclose(results["total_next"], first_expected["output"])
    run_nnx("convert", case.model, tmp_path / "out.xml")
    np.testing.assert_allclose(
        run_openvino(tmp_path / "out.xml", feeds, 3)["output"], case.samples[2][1]["output"], 1e-6
    )


def test_update_of_an_input_is_reported(tmp_path):
    case = capture_case(Function(lambda x: x.relu_() + x), [make_input(5)], tmp_path / "model.pt2")
    check_targets(case, ["run", "tflite"])
    assert "in-place update of the input 'x'" in " ".join(json.loads((tmp_path / "report.json").read_text())["notes"])


def test_updated_buffer_that_shares_its_storage_is_refused(tmp_path):
    module = RunningSum()
    module.scale = module.total[0]
    case = capture_case(module, [make_input(3)], tmp_path / "model.pt2")
    assert "shares its storage" in run_nnx("inspect", case.model, status=1)

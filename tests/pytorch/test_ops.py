"""Each import rule against PyTorch's own results, in the evaluator and in the targets' runtimes."""

import re
from pathlib import Path

import pytest
import torch

from ..end_to_end.support import check_targets, run_nnx
from .capture import capture_case
from .op_cases import DYNAMIC_AXES, FAMILIES

ALIASING_HEADER = Path(__file__).parents[2] / "include/nnx/formats/pytorch/aliasing.hpp"


def capture_family(name, variant, directory):
    family = FAMILIES[name]
    samples = [family.make_inputs()]
    dynamic_axes = None
    if variant == "dynamic":
        samples.append(family.make_inputs(seed=1, batch=3, height=8, width=11))
        dynamic_axes = {name: axes for name, axes in DYNAMIC_AXES.items() if name in samples[0]}
    path = directory / f"{name}_{variant}.pt2"
    return capture_case(family.make_module(), samples, path, dynamic_axes, decompose=variant == "decomposed")


@pytest.mark.parametrize(
    ("name", "variant"), [(name, variant) for name in FAMILIES for variant in FAMILIES[name].variants]
)
def test_ops_agree_with_pytorch(tmp_path, name, variant):
    case = capture_family(name, variant, tmp_path)
    check_targets(case, ["run", "onnx"])
    if variant != "decomposed":
        check_targets(case, ["tflite"], allow_unsupported=FAMILIES[name].refusing_targets)
        check_targets(case, ["openvino"], ["--profile", "int32"], allow_unsupported=FAMILIES[name].refusing_targets)


def list_aten_overloads():
    for qualified_name in torch._C._dispatch_get_all_op_names():
        namespace, _, name = qualified_name.partition("::")
        base_name, _, overload = name.partition(".")
        if namespace == "aten":
            yield name, getattr(getattr(torch.ops.aten, base_name), overload or "default")


def test_all_of_core_aten_has_rules():
    listed_names = set(re.split(r"[\s,]+", run_nnx("ops").partition("pytorch reads")[2]))
    core_names = {name for name, overload in list_aten_overloads() if torch.Tag.core in overload.tags}
    assert len(core_names) > 190
    # The reader turns an in-place or `out=` form into the plain one.
    assert {name.removesuffix(".out").removesuffix("_") for name in core_names} - listed_names == set()


def test_reader_knows_every_view_of_dense_tensors():
    """A write through a view that the reader takes for a copy would be lost."""
    known_names = set(re.findall(r"\w+", " ".join(re.findall(r'"(.*?)"', ALIASING_HEADER.read_text()))))
    view_names = {name.partition(".")[0] for name, overload in list_aten_overloads() if overload.is_view}
    assert {
        name
        for name in view_names - known_names
        if not re.search("sparse|nested|indices|values|coalesce|dual|primal|_test", name)
    } == set()

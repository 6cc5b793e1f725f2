"""The command-line interface."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from .support import i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx

ROOT = Path(__file__).parents[2]


@pytest.fixture
def model(tmp_path):
    body = "hidden = Conv(x, w) r = Relu(hidden) y = Reshape(r, s)"
    weights, shapes = (
        {"w": make_random_tensor(400, 2, 3, 3), "s": i64([0, -1])},
        {"x": ["N", 2, 4, 4], "y": ["N", 1600]},
    )
    return make_onnx_case(tmp_path, body, {"x": make_random_tensor(1, 2, 4, 4)}, weights=weights, shapes=shapes).model


def convert_to_nnef(model, name="out.nnef", **options):
    return run_nnx("convert", model, model.with_name(name), "--shape", "x=1,2,4,4", **options)


@pytest.mark.parametrize("command", [[], ["convert"], ["run"], ["verify"], ["inspect"], ["ops"]])
def test_help_shows_examples(command):
    assert f"\n  nnx {''.join(command)}" in run_nnx(*command, "--help")


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "convert a.onnx",
        "convert a.onnx b.txt",
        "inspect a.onnx --shape x",
        "inspect a.onnx --from pt",
        "run a.onnx --fast",
    ],
)
def test_usage_error_exits_with_status_2(arguments):
    assert run_nnx(*arguments.split(), status=2)


def test_convert_prints_summary(model):
    assert "3 ops in onnx, 3 in nnef; 28.8 kB of weights" in convert_to_nnef(model)


def test_static_target_requires_shape_option(model):
    message = run_nnx("convert", model, model.with_name("out.nnef"), status=1)
    assert "1 blocker" in message
    assert "--shape" in message
    assert "input 'x': f32[N,2,4,4]" in message


def test_inspect(model):
    assert "MACs        28800*N" in run_nnx("inspect", model)
    description = json.loads(run_nnx("inspect", model, "--json", "--shape", "x=2,2,4,4"))
    assert description["outputs"] == [{"name": "y", "type": "f32", "shape": [2, 1600]}]
    assert (description["ops"], description["parameters"], description["macs"]) == (
        {"Conv": 1, "Relu": 1, "Reshape": 1},
        7200,
        57600,
    )
    assert "r = relu(hidden): f32[N,400,2,2]" in run_nnx("inspect", model, "--graph")


def test_input_and_output_options_extract_subgraph(model):
    port_options = ["--input", "hidden", "--output", "y", "--output", "r"]
    out = model.with_name("out.onnx")
    run_nnx("convert", model, out, *port_options, "--shape", "hidden=B,400,1,1", "--verify")
    graph = onnx.load(out).graph
    assert [port.name for port in (*graph.input, *graph.output)] == ["hidden", "y", "r"]
    assert list_op_types(out) == ["Relu", "Reshape"]
    assert "agree on 2 outputs" in run_nnx("verify", model, out, *port_options, "--shape", "hidden=2,400,1,1")
    assert "did you mean 'hidden'" in run_nnx("inspect", model, "--output", "hiden", status=1)


def test_run_saves_all_tensors_and_accepts_fortran_order(model):
    feeds, results = model.with_name("in.npz"), model.with_name("out.npz")
    saved = []
    for save, order in [(np.savez, "C"), (np.savez_compressed, "F")]:
        save(feeds, x=np.array(make_random_tensor(3, 2, 4, 4), order=order))
        run_nnx("run", model, "--feed", feeds, "--save", results, "--all")
        saved.append(dict(np.load(results)))
    np.testing.assert_array_equal(saved[0]["y"], np.maximum(saved[1]["hidden"], 0).reshape(3, -1))


def test_verify_names_first_difference(model):
    changed = onnx.load(model)
    changed.graph.node[1].op_type = "Abs"
    onnx.save(changed, model.with_name("other.onnx"))
    assert "the first tensor that differs is 'r'" in run_nnx("verify", model, model.with_name("other.onnx"), status=1)


def test_nnef_archive_read_and_write(model, tmp_path):
    convert_to_nnef(model)
    convert_to_nnef(model, "ours.nnef.tgz")
    with tarfile.open(tmp_path / "ours.nnef.tgz") as archive:
        assert {member.name: archive.extractfile(member).read() for member in archive} == {
            path.name: path.read_bytes() for path in (tmp_path / "out.nnef").iterdir()
        }
    with tarfile.open(tmp_path / "theirs.tgz", "w:gz") as archive:
        archive.add(tmp_path / "out.nnef", "top")
    for name in ["ours.nnef.tgz", "theirs.tgz", "out.nnef/", "out.nnef/graph.nnef"]:
        assert "agree" in run_nnx("verify", model, f"{tmp_path}/{name}")


def test_truncated_file_is_rejected(model):
    model.write_bytes(model.read_bytes()[:9000])
    assert "truncated" in convert_to_nnef(model, status=1)


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("y = Add(x, ghost)", "nothing defines the tensor 'ghost'"),
        ("y = Relu(x) y = Abs(x)", "'y' is defined twice"),
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = MatMul(x, x)", "inner sizes"),
    ],
)
def test_invalid_graph_error_message(tmp_path, body, expected_message):
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(2, 3)}, {"y": make_random_tensor(2, 3)})
    assert expected_message in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


def test_table_of_onnx_versions_is_current():
    generated = subprocess.run(
        [sys.executable, ROOT / "tools" / "onnx_op_versions.py"], capture_output=True, text=True, check=True
    ).stdout
    table = (ROOT / "include" / "nnx" / "formats" / "onnx" / "op_versions.hpp").read_text()
    # The table is from a newer onnx package than the installed one, so it has additional rows.
    generated_lines = generated.splitlines()
    assert [line for line in table.splitlines() if line in generated_lines] == generated_lines

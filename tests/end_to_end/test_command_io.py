"""Standard streams, progress on a terminal, and what `inspect` shows of sizes and differences."""

import json
import os
import pty
import subprocess
import zipfile

import pytest

from ..conformance.cases import Case
from ..conformance.runner import NNX
from .support import check_targets, i64, make_onnx_case, make_random_tensor, run_nnx


@pytest.fixture
def case(tmp_path):
    weights = {"filter": make_random_tensor(4, 2, 3, 3), "s": i64([1, -1]), "w": make_random_tensor(144, 10)}
    body = "c = Conv(x, filter) r = Reshape(c, s) y = MatMul(r, w)"
    return make_onnx_case(tmp_path, body, {"x": make_random_tensor(1, 2, 8, 8)}, weights=weights)


def pipe_through_nnx(content, *arguments):
    process = subprocess.run([NNX, *arguments], input=content, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("middle", ["onnx", "tflite", "tensorflow", "nnef"])
def test_models_pass_through_pipes(case, tmp_path, middle):
    content = pipe_through_nnx(case.model.read_bytes(), "convert", "-", "-", "--from=onnx", "--to", middle, "--verify")
    assert b"x: f32[1,2,8,8]" in pipe_through_nnx(content, "inspect", "-", "--from", middle)
    piped = tmp_path / "piped.onnx"
    piped.write_bytes(pipe_through_nnx(content, "convert", "-", "-", "--from", middle, "--to=onnx"))
    check_targets(Case("piped", piped, case.samples), ["onnx"])


def test_standard_streams_need_a_format_of_one_file(case):
    assert "--from" in run_nnx("inspect", "-", status=2, input="")
    assert "--to" in run_nnx("convert", case.model, "-", status=2)
    assert run_nnx("convert", case.model, "-", "--to=openvino", status=1).startswith("nnx: cannot write to standard")


def test_keras_file_gets_advice(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        for name in ["metadata.json", "config.json", "model.weights.h5"]:
            archive.writestr(name, "{}")
    assert '.export("saved_model")' in run_nnx("convert", tmp_path / "model.keras", tmp_path / "out.onnx", status=1)


def test_long_step_shows_progress_on_a_terminal(tmp_path):
    """The loop runs until the test has seen the display, so nothing depends on the machine's speed."""
    body = "b (int64 i, bool c, float[512, 512] v) => (bool c, float[512, 512] w) { w = MatMul(v, v) }"
    x = make_random_tensor(512, 512)
    case = make_onnx_case(tmp_path, f"y = Loop<body = {body}>(n, , x)", {"x": x}, {"y": x}, weights={"n": i64(400_000)})
    controller, terminal = pty.openpty()
    with subprocess.Popen([NNX, "convert", case.model, tmp_path / "out.onnx", "--verify"], stderr=terminal) as process:
        os.close(terminal)
        try:
            text = b""
            while b"verify" not in text:
                text += os.read(controller, 1024)
        finally:
            process.terminate()
    os.close(controller)
    assert b"\r\x1b[Kverify" in text


def test_inspect_lists_the_heaviest_layers(case):
    convolution = "  Conv making 'c': 288 bytes, 2592 MACs\n"
    product = "  MatMul making 'y': 5.8 kB, 1440 MACs\n"
    text = run_nnx("inspect", case.model)
    assert f"by size\n{product}{convolution}" in text
    assert f"by MACs\n{convolution}{product}" in text
    layers = json.loads(run_nnx("inspect", case.model, "--json"))["layers"]
    assert [(layer["parameter_bytes"], layer["macs"]) for layer in layers] == [(288, 2592), (5760, 1440)]


def test_inspect_shows_what_differs(case, tmp_path):
    other = tmp_path / "other.onnx"
    run_nnx("convert", case.model, other, "--output=c", "--type=x=u8")
    assert run_nnx("inspect", case.model, other).splitlines() == [
        "input       x: f32[1,2,8,8] -> u8[1,2,8,8]",
        "output      c: none -> f32[1,4,6,6]",
        "output      y: f32[1,10] -> none",
        "parameters  1512 (6 kB) -> 72 (288 bytes)",
        "MACs        4032 -> 2592",
        "ops         3 -> 2",
        "  Cast: 0 -> 1",
        "  MatMul: 1 -> 0",
        "  Reshape: 1 -> 0",
    ]
    assert "the same" in run_nnx("inspect", other, other)

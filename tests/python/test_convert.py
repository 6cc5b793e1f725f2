"""`nnx.convert`: keywords, stored sources and errors."""

import json
import pickle
import re

import numpy as np
import onnx
import pytest

import nnx

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.tolerance import compute_relative_error
from ..end_to_end.support import make_onnx_case, make_onnx_model, make_random_tensor, run_nnx
from .support import assert_close

KEYWORDS_AND_FLAGS = {
    "flags": ("out.tflite", {"no_optimize": True, "fp16": True, "offload": False}, "--no-optimize --fp16"),
    "text": ("out.tflite", {"layout": "nhwc", "shape": "x=1,3,6,5", "opset": None}, "--layout nhwc --shape x=1,3,6,5"),
    "dicts": (
        "out.tflite",
        {"layout": {"x": "nhwc"}, "shape": {"x": ("n", 3, np.int64(6), 5)}},
        "--layout x=nhwc --shape x=n,3,6,5",
    ),
    "lists": (
        "out.onnx",
        {"input": "b", "output": ["d", "f"], "opset": 13},
        "--input b --output d --output f --opset 13",
    ),
    "numbers": (
        "out.onnx",
        {"mean": [1, 2.5, 3], "scale": {"x": np.float32([2])}, "reverse_channels": True},
        "--mean 1,2.5,3 --scale x=2 --reverse-channels",
    ),
    "formats": ("out.bin", {"from_": "onnx", "to": "tflite", "threads": 1}, "--from onnx --to tflite --threads 1"),
}


@pytest.mark.parametrize(("name", "keywords", "flags"), KEYWORDS_AND_FLAGS.values(), ids=KEYWORDS_AND_FLAGS)
def test_keywords_write_what_the_flags_do(network, tmp_path, name, keywords, flags):
    report = nnx.convert(network.model, tmp_path / name, **keywords)
    run_nnx("convert", network.model, tmp_path / f"command-{name}", "--report", tmp_path / "r.json", *flags.split())
    assert (tmp_path / name).read_bytes() == (tmp_path / f"command-{name}").read_bytes()
    assert report == json.loads((tmp_path / "r.json").read_text())
    assert report.target["ops"] > 0


def test_every_flag_is_a_documented_keyword():
    flags = set(re.findall(r"^\s+--([a-z0-9-]+)", run_nnx("convert", "--help"), re.MULTILINE)) - {"report", "help"}
    assert {"opset", "int8", "from"} <= flags
    assert [flag for flag in flags if not re.search(rf"\b{flag.replace('-', '_')}_?[=:]", nnx.convert.__doc__)] == []


@pytest.mark.parametrize("read", [str, onnx.load, lambda path: path.read_bytes(), nnx.load])
def test_stored_sources(network, tmp_path, read):
    feeds, expected = network.samples[0]
    nnx.convert(read(network.model), tmp_path / "out.tflite", verify=True)
    assert_close(run_tflite(tmp_path / "out.tflite", feeds), expected)
    nnx.convert(bytearray((tmp_path / "out.tflite").read_bytes()), tmp_path / "back.onnx")
    assert_close(run_onnx_runtime(tmp_path / "back.onnx", feeds), expected)


def test_calibration_takes_a_generator_that_reuses_its_buffer(network, tmp_path):
    samples = make_random_tensor(8, 1, 3, 6, 5)
    np.savez(tmp_path / "samples.npz", x=samples)

    def generate_samples():
        buffer = np.empty((1, 3, 6, 5), np.float32)
        for sample in samples:
            buffer[...] = sample
            yield {"x": buffer}

    for index, calibrate in enumerate([tmp_path / "samples.npz", generate_samples(), {"x": samples}, list(samples)]):
        nnx.convert(network.model, tmp_path / f"{index}.onnx", int8=True, calibrate=calibrate)
        assert (tmp_path / f"{index}.onnx").read_bytes() == (tmp_path / "0.onnx").read_bytes()


def test_calibration_samples_may_differ_in_shape(tmp_path):
    weights, feeds = {"w": make_random_tensor(64, 64)}, {"x": make_random_tensor(1, 9, 64)}
    shapes = {"x": [1, "length", 64], "y": [1, "length", 64]}
    case = make_onnx_case(tmp_path, "y = MatMul(x, w)", feeds, weights=weights, shapes=shapes)
    samples = ({"x": make_random_tensor(1, length, 64)} for length in (3, 9, 20))
    nnx.convert(case.model, tmp_path / "out.onnx", int8=True, calibrate=samples)
    actual = run_onnx_runtime(tmp_path / "out.onnx", feeds, optimize=True)
    assert 0 < compute_relative_error(actual["y"], case.samples[0][1]["y"]) < 0.05


def test_refusal_lists_its_blockers(tmp_path):
    x = make_random_tensor(2)
    model = make_onnx_model("[first] a = local.Foo(x) [second] y = local.Bar(a)", {"x": x}, {"y": x})
    with pytest.raises(nnx.RefusalError) as caught:
        nnx.convert(model, tmp_path / "out.tflite")
    error = pickle.loads(pickle.dumps(caught.value))
    assert [re.search("'(.*?)'", blocker.where)[1] for blocker in error.blockers] == ["first", "second"]
    assert "`output=`" in str(error)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"layuot": "nhwc"}, "no keyword 'layuot'; did you mean layout"),
        ({"fp16": "no"}, "fp16 is 'no'; expected True or False"),
        ({"opset": 17}, "does not apply to writing tflite"),
        ({"int8": True}, "`int8=` requires `calibrate=`"),
        ({"int8": True, "calibrate": []}, "there are no samples"),
        ({"int8": True, "calibrate": [{"x": 1}, {"z": 1}]}, "sample 1 has the keys"),
        ({"int8": True, "calibrate": [{"x": "text"}]}, "the value of 'x' has the dtype"),
        ({"verify": "yes"}, "expected False, True or 'runtime'"),
        ({"threads": 0}, "threads is 0"),
        ({"reproducer": "fault"}, "needs verification in the runtimes"),
        ({"example_inputs": (1,)}, "only to a live model"),
    ],
)
def test_invalid_keywords(network, tmp_path, keywords, message):
    with pytest.raises(nnx.OptionError, match=message):
        nnx.convert(network.model, tmp_path / "out.tflite", **keywords)
    assert not (tmp_path / "out.tflite").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [("absent.onnx", "cannot read .*absent.onnx"), (b"\xff" * 9, "the in-memory model"), (7, "the source is a int")],
)
def test_invalid_sources(tmp_path, source, message):
    with pytest.raises(nnx.Error, match=message) as caught:
        nnx.convert(source, tmp_path / "out.onnx")
    assert caught.value.blockers == []

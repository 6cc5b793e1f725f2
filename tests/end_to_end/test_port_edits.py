"""`--rename`, `--type`, `--constant`, `--dim`, `--metadata` and `nnx compose`."""

import json

import numpy as np
import onnx
import pytest

from ..conformance.cases import Case
from ..conformance.onnx_runtime import create_onnx_session
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx

A, B = make_random_tensor(2, 3), make_random_tensor(2, 3, seed=1)


@pytest.fixture
def difference(tmp_path):
    """y = a - b, with a dynamic batch."""
    shapes = dict.fromkeys("aby", ("batch", 3))
    return make_onnx_case(tmp_path, "hidden = Sub(a, b) y = Identity(hidden)", {"a": A, "b": B}, shapes=shapes)


def check_edit(case, feeds, expected, options, targets=("run", "onnx", "tflite")):
    for target in targets:
        edited = Case(case.name, case.model, [(feeds, expected)])
        check_targets(edited, [target], options if target == "run" else [*options, "--verify"])


def test_rename_swaps_ports_and_takes_a_tensor_name(difference):
    options = ["--rename=a=b", "--rename=b=a", "--rename=y=hidden"]
    check_edit(difference, {"b": A, "a": B}, {"hidden": A - B}, options)


def test_other_options_use_the_old_name(difference):
    check_edit(difference, {"x": A, "b": B}, {"y": A - 1 - B}, ["--rename=a=x", "--mean=a=1"], ["onnx"])


def test_rename_keeps_the_order_beside_an_overridable_initializer(tmp_path):
    case = make_onnx_case(tmp_path, "d = Sub(a, b) y = Add(d, w)", {"a": A, "b": B}, weights={"w": A})
    model = onnx.load(case.model)
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [2, 3]))
    onnx.save(model, case.model)
    check_edit(case, {"a": A, "x": B}, {"y": A - B + A}, ["--rename=b=x"], ["onnx"])


def test_type_casts_an_input_before_preprocessing_and_an_output(difference):
    pixels = np.array([[0, 128, 255]] * 2, np.uint8)
    options = ["--type=a=uint8", "--type=y=f64", "--scale=a=255"]
    check_edit(difference, {"a": pixels, "b": B}, {"y": pixels / 255 - B}, options, ["onnx"])
    check_edit(difference, {"a": pixels, "b": B}, {"y": pixels - B}, ["--type=a=u8"])


@pytest.mark.parametrize(("text", "value"), [("2", f32(2)), ("[0.5, 1, -2]", f32([0.5, 1, -2])), ("b.npy", B)])
def test_constant_replaces_an_input(difference, tmp_path, text, value):
    np.save(tmp_path / "b.npy", B.astype(np.float64))
    argument = tmp_path / text if text.endswith(".npy") else text
    check_edit(difference, {"a": A}, {"y": A - value}, [f"--constant=b={argument}"])


def test_constant_folds_a_branch(tmp_path):
    branches = (
        "then_branch = t () => (float[2, 3] p) { p = Relu(x) }, else_branch = e () => (float[2, 3] n) { n = Neg(x) }"
    )
    case = make_onnx_case(tmp_path, f"y = If<{branches}>(flag)", {"x": A, "flag": np.array(True)})
    check_edit(case, {"x": A}, {"y": -A}, ["--constant=flag=false"], ["onnx", "nnef"])
    assert list_op_types(tmp_path / "out.onnx") == ["Neg"]


def test_dim_fixes_a_symbol_and_its_expressions(tmp_path):
    feeds = {"past": A, "x": B[:1], "mask": make_random_tensor(3, 3)}
    shapes = {"past": ["length", 3], "mask": ["length + 1", 3], "y": ["length + 1", 3]}
    case = make_onnx_case(tmp_path, "c = Concat<axis = 0>(past, x) y = Add(c, mask)", feeds, shapes=shapes)
    check_targets(case, ["onnx", "tflite"], ["--dim=length=2", "--verify"])
    session = create_onnx_session(tmp_path / "out.onnx")
    assert [port.shape for port in session.get_inputs() + session.get_outputs()] == [[2, 3], [1, 3], [3, 3], [3, 3]]


def test_metadata_is_set_replaced_and_removed(difference, tmp_path):
    first, second = tmp_path / "first.tflite", tmp_path / "second.onnx"
    run_nnx("convert", difference.model, first, "--metadata=license=MIT", "--metadata=old=1", "--metadata=note=1")
    run_nnx("convert", first, second, "--metadata=note=a=b", "--metadata=old=")
    assert create_onnx_session(second).get_modelmeta().custom_metadata_map == {"license": "MIT", "note": "a=b"}


@pytest.mark.parametrize(
    ("option", "status", "expected_message"),
    [
        ("--rename=c=d", 1, "no port named 'c'"),
        ("--rename=a=y", 1, "would have the same name"),
        ("--rename=a", 2, "OLD=NEW"),
        ("--type=a=u7", 2, "not an element type"),
        ("--type=hidden=u8", 1, "not a port"),
        ("--constant=b=1,2", 1, "has the shape [1,2]; expected [batch,3]"),
        ("--constant=b=1e40", 1, "which f32 cannot hold"),
        ("--constant=b=two", 2, "neither a number nor"),
        ("--dim=N=2", 1, "the names are 'batch'"),
        ("--dim=batch=-2", 2, "not a size"),
        ("--metadata=key", 2, "KEY=VALUE"),
    ],
)
def test_invalid_edit_is_rejected(difference, tmp_path, option, status, expected_message):
    assert expected_message in run_nnx("convert", difference.model, tmp_path / "out.onnx", option, status=status)
    assert not (tmp_path / "out.onnx").exists()


@pytest.fixture
def head(tmp_path):
    """A TFLite model of batch size 1, whose ports have the names of those of `difference`."""
    (tmp_path / "head").mkdir()
    body = "p = Mul(x, a) y = Reshape(p, s)"
    case = make_onnx_case(tmp_path / "head", body, {"x": A[:1], "a": B[:1]}, weights={"s": i64([1, 3, 1])})
    run_nnx("convert", case.model, tmp_path / "head.tflite")
    return tmp_path / "head.tflite"


def test_compose_joins_two_formats(difference, head, tmp_path):
    both, report = tmp_path / "both.onnx", tmp_path / "report.json"
    arguments = ["compose", difference.model, head, both, "--verify", "--report", report]
    assert "--connect" in run_nnx(*arguments, status=1)
    assert "--shape" in run_nnx(*arguments, "--connect=y=x", status=1)

    run_nnx(*arguments, "--connect=y=x", "--shape=x=N,3", "--shape=a=N,3")
    assert json.loads(report.read_text())["renamed_ports"] == {"a": "a_2"}
    sample = ({"a": A, "b": B, "a_2": B}, {"y": ((A - B) * B)[..., None]})
    check_targets(Case("both", both, [sample]), ["onnx", "tflite"])

    run_nnx(*arguments, "--connect=y=x", "--connect=a=a", "--shape=a=1,3", "--rename=y=product")
    sample = ({"a": A[:1], "b": B[:1]}, {"product": ((A - B) * A)[:1, :, None]})
    check_targets(Case("both", both, [sample]), ["onnx"])


def test_compose_connects_single_ports_and_checks_their_types(tmp_path):
    case = make_onnx_case(tmp_path, "y = Exp(x)", {"x": A})
    run_nnx("compose", case.model, case.model, tmp_path / "twice.onnx")
    check_targets(Case("twice", tmp_path / "twice.onnx", [({"x": A}, {"y": np.exp(np.exp(A))})]), ["onnx"])
    run_nnx("convert", case.model, tmp_path / "bytes.onnx", "--type=x=u8")
    message = run_nnx("compose", case.model, tmp_path / "bytes.onnx", tmp_path / "out.onnx", status=1)
    assert "cannot connect 'y' (f32[2,3]) to 'x' (u8[2,3])" in message

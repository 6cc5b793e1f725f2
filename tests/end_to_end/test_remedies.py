"""Each remedy that a refusal prints is followed here, and the result is run."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from ..conformance.cases import Case
from .support import check_targets, make_onnx_case, make_random_tensor, run_nnx
from .tensorflow_support import run_eagerly

X = make_random_tensor(2, 3)


@pytest.fixture
def unknown_op_case(tmp_path):
    """The file declares nothing about the result of the unknown op."""
    body = "before = Abs(x) after = local.Mystery(before) r = Relu(after) y = Transpose(r)"
    return make_onnx_case(tmp_path, body, {"x": X}, {"y": X.T})


def test_cut_before_an_unknown_op(unknown_op_case, tmp_path):
    assert "--output" in run_nnx("convert", unknown_op_case.model, tmp_path / "out.tflite", status=1)
    unknown_op_case.samples = [({"x": X}, {"before": np.abs(X)})]
    check_targets(unknown_op_case, options=["--output=before"])


def test_cut_after_an_unknown_op_takes_its_type(unknown_op_case, tmp_path):
    arguments = ["convert", unknown_op_case.model, tmp_path / "out.tflite"]
    assert "--input" in run_nnx(*arguments, status=1)
    assert "--type after=f32" in run_nnx(*arguments, "--input=after", status=1)
    unknown_op_case.samples = [({"after": X}, {"y": np.maximum(X, 0).T})]
    options = ["--input=after", "--type=after=f32"]
    check_targets(unknown_op_case, ["run", "onnx", "tflite", "openvino"], [*options, "--shape=after=N,3"])
    check_targets(unknown_op_case, ["nnef"], options)


def test_type_describes_the_result_of_a_kept_op(unknown_op_case, tmp_path):
    arguments = ["convert", unknown_op_case.model, tmp_path / "out.tflite", "--keep-unsupported", "--output=after"]
    assert "--type TENSOR" in run_nnx(*arguments, status=1)
    run_nnx(*arguments, "--type=after=f32")
    assert "after: f32" in run_nnx("inspect", tmp_path / "out.tflite")


def test_offload_is_advised_where_it_works(unknown_op_case, tmp_path):
    model = unknown_op_case.model
    assert "--offload" in run_nnx("convert", model, tmp_path / "out.tflite", status=1)
    assert "offloaded as onnx: local.Mystery" in run_nnx("convert", model, tmp_path / "out.tflite", "--offload")
    assert "--offload" not in run_nnx("convert", model, tmp_path / "out.prototxt", status=1)


def test_offload_is_not_advised_for_a_dynamic_result_in_a_static_target(tmp_path):
    case = make_onnx_case(tmp_path, "i = NonZero(x) y = Cast<to = 1>(i)", {"x": X})
    assert "--offload" not in run_nnx("convert", case.model, tmp_path / "out.nnef", status=1)


@pytest.mark.parametrize("options", [[], ["--offload"]])
def test_string_ports_get_a_cut_and_not_offload(tmp_path, options):
    body = "joined = StringConcat(text, text) number = Cast<to = 1>(joined) y = Neg(number)"
    case = make_onnx_case(
        tmp_path, body, {"text": np.array(["1"], object)}, {"y": np.array([-11], np.float32)}, opset=20
    )
    message = run_nnx("convert", case.model, tmp_path / "out.nnef", *options, status=1)
    assert "--offload" not in message
    assert "--input" in message
    case.samples = [({"number": np.array([11], np.float32)}, case.samples[0][1])]
    check_targets(case, ["nnef"], ["--input=number", "--type=number=f32"])


@pytest.mark.parametrize(
    ("target", "name", "options"),
    [("nnef", "out.nnef", []), ("tflite", "out.tflite", ["--profile=micro"]), ("caffe2", "out.caffe2", [])],
)
def test_shape_is_advised_for_a_static_target(tmp_path, target, name, options):
    case = make_onnx_case(tmp_path, "y = Relu(x)", {"x": X}, shapes={"x": ["N", 3], "y": ["N", 3]})
    assert "--shape" in run_nnx("convert", case.model, tmp_path / name, *options, status=1)
    run_nnx("convert", case.model, tmp_path / name, *options, "--shape=x=2,3", "--verify")
    check_targets(case, [target], options)


def test_new_export_is_advised_for_a_size_in_a_constant(tmp_path):
    case = make_onnx_case(tmp_path, "y = Add(x, p)", {"x": X}, weights={"p": X})
    assert "export the model again" in run_nnx("convert", case.model, tmp_path / "out.onnx", "--shape=x=2,5", status=1)
    wider = make_random_tensor(2, 5)
    check_targets(
        make_onnx_case(tmp_path, "y = Add(x, p)", {"x": wider}, weights={"p": wider}), ["onnx"], ["--shape=x=2,5"]
    )


@pytest.fixture
def dense_case(tmp_path):
    return make_onnx_case(tmp_path, "y = MatMul(x, w)", {"x": X}, weights={"w": make_random_tensor(3, 4)})


def test_checkpoint_becomes_a_trainable_saved_model(dense_case, tmp_path):
    assert "--trainable" in run_nnx("convert", dense_case.model, tmp_path / "out.meta", status=1)
    check_targets(dense_case, ["saved_model"], ["--trainable"])


def test_caffe_weights_go_with_their_model(dense_case, tmp_path):
    run_nnx("convert", dense_case.model, tmp_path / "net.prototxt")
    weights = (tmp_path / "net.caffemodel").rename(tmp_path / "other.caffemodel")
    assert "--weights" in run_nnx("convert", weights, tmp_path / "out.onnx", status=1)
    check_targets(replace(dense_case, model=tmp_path / "net.prototxt"), ["onnx"], ["--weights", weights])


def test_caffe2_net_without_input_declarations(dense_case, tmp_path):
    model = tmp_path / "net.caffe2"
    run_nnx("convert", dense_case.model, model)
    (model / "value_info.json").unlink()
    assert "--shape" in run_nnx("convert", model, tmp_path / "out.onnx", status=1)
    check_targets(replace(dense_case, model=model), ["onnx"], ["--shape=x=2,3"])


def test_verify_needs_the_rank_or_the_values_of_an_input(tmp_path):
    case = make_onnx_case(tmp_path, "y = Relu(x)", {"x": X})
    model = onnx.load(case.model)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    onnx.save(model, case.model)
    np.save(tmp_path / "x.npy", X)
    assert "--shape or --feed" in run_nnx("verify", case.model, case.model, status=1)
    for remedy in ("--shape=x=2,3", f"--feed={tmp_path / 'x.npy'}"):
        assert "agree" in run_nnx("verify", case.model, case.model, remedy)


def test_constant_needs_the_size_of_its_input(tmp_path):
    case = make_onnx_case(
        tmp_path, "y = Concat<axis=0>(x, z)", {"x": X, "z": X * 0}, shapes={"z": ["N", 3], "y": ["M", 3]}
    )
    assert "--shape" in run_nnx("convert", case.model, tmp_path / "out.onnx", "--constant=z=0", status=1)
    case.samples = [({"x": X}, case.samples[0][1])]
    np.save(tmp_path / "z.npy", X * 0)
    for remedy in (["--constant=z=0", "--shape=z=2,3"], [f"--constant=z={tmp_path / 'z.npy'}"]):
        check_targets(case, ["onnx"], remedy)


def test_signature_is_chosen_where_none_is_the_default(tmp_path):
    script = """
        m = tf.Module()
        make = lambda f: tf.function(lambda x: {'y': f(x)}, input_signature=[tf.TensorSpec([2, 3], name='x')])
        tf.saved_model.save(m, directory + '/source.saved_model', {'plus': make(tf.abs), 'minus': make(tf.negative)})
        """
    run_eagerly(tmp_path, script)
    case = Case("source", tmp_path / "source.saved_model", [({"x": X}, {"y": -X})])
    assert "--signature" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)
    check_targets(case, ["onnx"], ["--signature=minus"])

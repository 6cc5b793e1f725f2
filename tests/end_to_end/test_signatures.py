"""TFLite files and SavedModels keep all of their signatures."""

import numpy as np
import pytest

from . import tflite_models
from .signature_models import (
    CALLS,
    KERNEL_BYTE_COUNT,
    KEYS,
    assert_same_results,
    call_signatures,
    convert_with_report,
    copy_source,
)
from .support import check_targets, make_onnx_case, make_random_tensor, run_nnx
from .tensorflow_support import run_eagerly

EXTENSIONS = [".tflite", ".saved_model"]


def get_byte_count(model):
    return sum(path.stat().st_size for path in [model, *model.rglob("*")] if path.is_file())


@pytest.mark.parametrize(
    ("source_extension", "extension", "options"),
    [
        (".tflite", ".tflite", []),
        (".tflite", ".tflite", ["--no-optimize"]),
        (".saved_model", ".saved_model", []),
        (".saved_model", ".saved_model", ["--trainable"]),
        (".saved_model", ".tflite", []),
    ],
)
def test_signatures_share_weights_and_state(tmp_path, source_extension, extension, options):
    source = copy_source(tmp_path, "source" + source_extension)
    output = tmp_path / ("out" + extension)
    report = convert_with_report(source, output, "--verify", *options)
    assert_same_results(call_signatures(output), call_signatures(source))
    assert KERNEL_BYTE_COUNT <= report["target"]["weight_bytes"] <= get_byte_count(output) < 1.5 * KERNEL_BYTE_COUNT
    assert not any("signature" in content for content in report["dropped_content"])
    assert run_nnx("verify", source, output).count("agree") == len(KEYS)


def test_tflite_signatures_convert_to_saved_model(tmp_path):
    source, output = copy_source(tmp_path, "source.tflite"), tmp_path / "out.saved_model"
    report = convert_with_report(source, output, "--verify")
    assert any("keys for the ports" in content for content in report["dropped_content"])
    calls = [(key, {f"{key}_{name}:0": array for name, array in feeds.items()}) for key, feeds in CALLS]
    (keys, actual), (_, expected) = call_signatures(output, calls), call_signatures(source)
    assert keys == KEYS
    for actual_outputs, expected_outputs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(list(actual_outputs.values()), list(expected_outputs.values()), 1e-5, 1e-5)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_precision_option_applies_to_every_signature(tmp_path, extension):
    source, output = copy_source(tmp_path, "source" + extension), tmp_path / ("out" + extension)
    assert convert_with_report(source, output, "--fp16")["target"]["weight_bytes"] < 0.6 * KERNEL_BYTE_COUNT
    assert_same_results(call_signatures(output), call_signatures(source), 1e-2)


def test_option_that_fails_in_one_signature_is_rejected(tmp_path):
    source = copy_source(tmp_path, "source.saved_model")
    np.savez(tmp_path / "samples.npz", x=make_random_tensor(4, 64))
    arguments = ["convert", source, tmp_path / "out.saved_model", "--int8", "--calibrate", tmp_path / "samples.npz"]
    message = run_nnx(*arguments, status=1)
    assert "signature 'count'" in message and "--signature" in message
    run_nnx(*arguments, "--signature", "serving_default")


def test_port_options_apply_to_matching_signatures(tmp_path):
    source, output = copy_source(tmp_path, "source.saved_model"), tmp_path / "out.tflite"
    run_nnx("convert", source, output, "--shape", "x=2,64", "--scale", "gain=4", "--verify")
    calls = [("embed", {"x": make_random_tensor(2, 64), "gain": make_random_tensor(96)})]
    keys, (expected,) = call_signatures(source, calls)
    assert_same_results(call_signatures(output, calls), (keys, [{"z": expected["z"] / 4}]))
    tensors = [tensor for subgraph in tflite_models.load_tflite_model(output).subgraphs for tensor in subgraph.tensors]
    assert [(list(x.shape), x.shapeSignature) for x in tensors if x.name == b"x"] == [([2, 64], None)] * 2
    assert "no input named 'z'" in run_nnx("convert", source, output, "--shape", "z=1", status=1)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_one_signature_keeps_its_key(tmp_path, extension):
    source, output = copy_source(tmp_path, "source" + extension), tmp_path / ("out" + extension)
    report = convert_with_report(source, output, "--signature", "embed", "--verify")
    assert any("'count'" in content and "'serving_default'" in content for content in report["dropped_content"])
    assert_same_results(call_signatures(output, CALLS[2:3]), (["embed"], call_signatures(source, CALLS[2:3])[1]))
    assert "'count'" in run_nnx("convert", source, source, "--signature", "embed", status=1)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_other_formats_name_dropped_signatures(tmp_path, extension):
    report = convert_with_report(copy_source(tmp_path, "source" + extension), tmp_path / "out.onnx")
    (content,) = [content for content in report["dropped_content"] if "--signature" in content]
    assert all(f"'{key}'" in content for key in KEYS)
    assert f"dropped: {content}" in report["notes"]


def test_verify_compares_every_signature(tmp_path):
    source = copy_source(tmp_path, "source.tflite")
    model = tflite_models.load_tflite_model(source)
    (code,) = [
        code for code in model.operatorCodes if code.builtinCode == tflite_models.schema.BuiltinOperator.LOGISTIC
    ]
    code.builtinCode = code.deprecatedBuiltinCode = tflite_models.schema.BuiltinOperator.TANH
    other = tflite_models.save_tflite(model, tmp_path / "other.tflite")
    lines = run_nnx("verify", source, other, status=1).splitlines()
    assert sum("agree" in line for line in lines) == 2 and any(
        "'embed'" in line and "differs" in line for line in lines
    )
    assert "agree" in run_nnx("verify", source, other, "--signature", "count")


def test_assets_are_copied(tmp_path):
    source, output = copy_source(tmp_path, "source.saved_model"), tmp_path / "out.saved_model"
    (source / "assets.extra" / "warmup").mkdir(parents=True)
    (source / "assets.extra" / "warmup" / "requests").write_text("none")
    for _ in range(2):
        run_nnx("convert", source, output)
    assert (output / "assets.extra" / "warmup" / "requests").read_text() == "none"
    save = "m = tf.saved_model.load(directory + '/out.saved_model')\ntf.saved_model.save(m, directory + '/again', m.signatures)"
    run_eagerly(tmp_path, save)
    assert (tmp_path / "again" / "assets" / "words.txt").read_text() == "cat dog"
    run_nnx("convert", output, output)
    assert (output / "assets" / "words.txt").read_text() == "cat dog"
    assert_same_results(call_signatures(output), call_signatures(source))
    assert any("words.txt" in item for item in convert_with_report(source, tmp_path / "out.pb")["dropped_content"])


def test_asset_outside_model_is_not_copied(tmp_path):
    source = copy_source(tmp_path, "source.saved_model")
    (tmp_path / "private.txt").write_text("mine")
    (source / "assets" / "link.txt").symlink_to(tmp_path / "private.txt")
    assert "leads outside" in run_nnx("convert", source, tmp_path / "out.saved_model", status=1)
    assert not (tmp_path / "out.saved_model").exists()


PARSE_EXAMPLE_SCRIPT = """
    m = tf.Module()
    parse = lambda text: tf.io.parse_example(text, {'s': tf.io.VarLenFeature('int64'), 'x': tf.io.FixedLenFeature([2], 'float32')})['x']
    signatures = {
        'predict': tf.function(lambda x: {'y': x * 2}, input_signature=[tf.TensorSpec([None, 2], name='x')]),
        'regress': tf.function(lambda text: {'y': parse(text) * 2}, input_signature=[tf.TensorSpec([None], 'string', name='text')]),
    }
    example = tf.train.Example()
    example.features.feature['x'].float_list.value.extend([1, 2])
    tf.saved_model.save(m, directory + '/source.saved_model', signatures) or example.SerializeToString()
    """


def test_signature_supported_only_by_source_format(tmp_path):
    example = run_eagerly(tmp_path, PARSE_EXAMPLE_SCRIPT)
    source, output = tmp_path / "source.saved_model", tmp_path / "out.saved_model"
    assert "'regress' is not verified" in run_nnx("convert", source, output, "--verify")
    assert "'regress': nnx cannot evaluate it" in run_nnx("verify", source, output)
    calls = [("predict", {"x": np.float32([[1, 2]])}), ("regress", {"text": np.array([example], object)})]
    assert_same_results(call_signatures(output, calls), (["predict", "regress"], [{"y": [[2, 4]]}] * 2))
    report = convert_with_report(source, tmp_path / "out.tflite")
    assert any("'regress', which cannot be converted" in content for content in report["dropped_content"])


RESET_SCRIPT = """
    m = tf.Module()
    m.total = tf.Variable([1.0, 2])
    add = tf.function(lambda x: {'y': m.total.assign_add(x) * 2}, input_signature=[tf.TensorSpec([2], name='x')])
    reset = tf.function(lambda x: (m.total.assign(x), {})[1], input_signature=[tf.TensorSpec([2], name='x')])
    tf.saved_model.save(m, directory + '/source.saved_model', {'serving_default': add, 'reset': reset})
    """


def test_signature_without_outputs_does_not_become_no_op(tmp_path):
    run_eagerly(tmp_path, RESET_SCRIPT)
    message = run_nnx("convert", tmp_path / "source.saved_model", tmp_path / "out.saved_model", status=1)
    assert "'reset'" in message and "no outputs" in message
    source, output = copy_source(tmp_path, "source.tflite"), tmp_path / "out.tflite"
    model = tflite_models.load_tflite_model(source)
    (count,) = [signature for signature in model.signatureDefs if signature.signatureKey == b"count"]
    count.outputs = model.subgraphs[count.subgraphIndex].outputs = []
    run_nnx("convert", tflite_models.save_tflite(model, source), output)
    assert_same_results(call_signatures(output), call_signatures(source))
    assert "output that is not state" in run_nnx(
        "convert", source, tmp_path / "a.saved_model", "--signature=count", status=1
    )


@pytest.mark.parametrize(
    ("names", "renamed"),
    [
        (["in.1", "in/1", "in_1_2"], {"in/1": "in_1_3"}),
        (["0", "arg_0", "self"], {"arg_0": "arg_0_2", "self": "self_2"}),
        (["a·b", "a b", "lambda"], {"a b": "a_b_2", "lambda": "lambda_2"}),
        (["Data", "data", "in"], {"in": "in_2"}),
        (["输入", "掩码", "match"], {}),
    ],
)
def test_input_keys_stay_distinct_in_python(tmp_path, names, renamed):
    feeds = {name: make_random_tensor(3, seed=seed) for seed, name in enumerate(names)}
    outputs = ["out.1", "out/1", "Out.1"]
    body = " ".join(f'"{y}" = Sub("{a}", "{b}")' for y, a, b in zip(outputs, names, names[1:] + names[:1], strict=True))
    case = make_onnx_case(tmp_path, body, feeds, outputs)
    assert convert_with_report(case.model, tmp_path / "keys.saved_model")["renamed_ports"] == renamed
    check_targets(case, ["saved_model"])

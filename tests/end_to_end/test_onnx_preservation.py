"""Content that an ONNX-to-ONNX conversion preserves, and content that the report lists as dropped."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from .support import f32, list_op_types, make_onnx_case, make_random_tensor, run_nnx


def convert_with_report_text(source, name="out.onnx", *options):
    """Returns the output path and the report as JSON text."""
    run_nnx("convert", source, source.with_name(name), "--report", source.with_name("report.json"), *options)
    return source.with_name(name), json.dumps(json.loads(source.with_name("report.json").read_text()))


def write_overridable_model(directory, ir_version=10):
    case = make_onnx_case(
        directory, "t = Neg(k) y = Mul(x, t)", {"x": f32([1, 2])}, weights={"k": f32([1, 1])}, opset=9
    )
    model = onnx.load(case.model)
    model.ir_version = ir_version
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info("k", onnx.TensorProto.FLOAT, ["n"], "factor"))
    onnx.save(model, case.model)
    return case.model


@pytest.mark.parametrize("options", [[], ["--opset", "18"], ["--external-data"], ["--verify"]])
def test_overridable_initializer_is_not_folded(tmp_path, options):
    source = write_overridable_model(tmp_path)
    output, report = convert_with_report_text(source, "out.onnx", *options)
    assert "dropped:" not in report
    assert onnx.load(output).graph.input == onnx.load(source).graph.input
    session = onnxruntime.InferenceSession(output, providers=["CPUExecutionProvider"])
    assert session.run(None, {"x": f32([1, 2])})[0].tolist() == [-1, -2]
    assert session.run(None, {"x": f32([1, 2]), "k": f32([3])})[0].tolist() == [-3, -6]


def test_initializer_of_ir_version_3_is_constant(tmp_path):
    assert list_op_types(convert_with_report_text(write_overridable_model(tmp_path, ir_version=3))[0]) == ["Mul"]


@pytest.mark.parametrize("arguments", [["out.tflite"], ["out.onnx", "--fp16"]])
def test_folded_overridable_initializer_is_reported(tmp_path, arguments):
    assert (
        "the ability to override 1 initializer"
        in convert_with_report_text(write_overridable_model(tmp_path), *arguments)[1]
    )


def list_documented_messages(model):
    graph = model.graph
    body = next(attribute.g for attribute in graph.node[2].attribute if attribute.name == "then_branch")
    value_info = next(info for info in graph.value_info if info.name == "a")
    return [graph, *graph.node, body, body.node[0], graph.initializer[0], value_info, graph.input[0], graph.output[0]]


def test_doc_strings_and_metadata_are_preserved(tmp_path):
    body = """a = LeakyRelu<alpha=0.5>(x) b = Selu(a)
        y = If(c) <then_branch = t () => (float[3] r) { r = Mul(b, w) },
                   else_branch = e () => (float[3] s) { s = Add(a, w) }>"""
    source = make_onnx_case(
        tmp_path, body, {"x": make_random_tensor(3), "c": np.array(True)}, weights={"w": make_random_tensor(3)}
    ).model
    model = onnx.shape_inference.infer_shapes(onnx.load(source))
    for index, message in enumerate(list_documented_messages(model)):
        message.doc_string = f"doc {index}"
        message.metadata_props.add(key="index", value=str(index))
    model.graph.node[0].attribute[0].doc_string = "slope"
    onnx.save(model, source)
    output, report = convert_with_report_text(source)
    converted = onnx.load(output)
    for expected, actual in zip(*map(list_documented_messages, (model, converted)), strict=True):
        assert (actual.doc_string, actual.metadata_props) == (expected.doc_string, expected.metadata_props)
    assert converted.graph.node[0].attribute[0].doc_string == "slope"
    assert "dropped:" not in report
    assert "doc strings" in convert_with_report_text(source, "out.tflite")[1]


def test_training_information_is_reported_and_protects_source(tmp_path):
    source = make_onnx_case(tmp_path, "y = Relu(x)", {"x": make_random_tensor(3)}).model
    model = onnx.load(source)
    model.training_info.add().algorithm.name = "step"
    onnx.save(model, source)
    for name in ("out.onnx", "out.tflite"):
        assert "the training information" in convert_with_report_text(source, name)[1]
    assert "the training information" in run_nnx("convert", source, source, status=1)
    assert onnx.load(source) == model

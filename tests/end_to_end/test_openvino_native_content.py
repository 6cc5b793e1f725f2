"""IR-to-IR conversion preserves metadata. For other formats, the report lists it as dropped."""

import numpy as np
import pytest

from ..conformance.openvino_runtime import CORE, openvino, run_openvino
from .openvino_models import ops
from .support import f32, run_nnx


@pytest.fixture
def source(tmp_path):
    shape = openvino.PartialShape([openvino.Dimension(1, 8), 3, openvino.Dimension(2, -1), openvino.Dimension(0, 64)])
    x = ops.parameter(shape, np.float32, name="input layer")
    inner = ops.relu(x, name="inner layer")
    inner.get_rt_info()["precise_0"] = ""
    result = ops.result(ops.tanh(inner), name="result layer")
    for node, names in ((x, {"x", "x,alias"}), (inner, {"inner", "inner2"}), (result, {"y", "z"})):
        node.output(0).set_names(names)
    x.set_layout(openvino.Layout("NCHW"))
    result.set_layout(openvino.Layout("N...W"))
    model = openvino.Model([result], [x])
    for path, text in ((["model_info", "labels"], "cat dog"), (["model_info", "layout"], "NCHW"), (["a/b"], "1")):
        model.set_rt_info(text, path)
    openvino.save_model(model, tmp_path / "source.xml")
    return tmp_path / "source.xml"


def describe_model(path):
    model = CORE.read_model(path)
    layers = {
        node.friendly_name: (node.output(0).names, str(node.output(0).partial_shape), sorted(node.rt_info))
        for node in model.get_ops()
    }
    layouts = [str(node.layout) for node in [*model.get_parameters(), *model.get_results()]]
    return layers, layouts, [model.get_rt_info(path).astype(str) for path in (["model_info", "labels"], ["a/b"])]


def test_in_place_conversion_preserves_native_content(source):
    expected = describe_model(source)
    assert "dropped" not in run_nnx("convert", source, source)
    assert describe_model(source) == expected


def test_other_format_reports_dropped_content(source, tmp_path):
    message = run_nnx("convert", source, tmp_path / "out.onnx")
    for content in ("layout [N,C,H,W] of 'x'", "bounds [1..8,3,2..,..64]", "other names of 'y'", "rt_info of layers"):
        assert content in message


def test_layout_change_updates_ports(source, tmp_path):
    message = run_nnx("convert", source, tmp_path / "out.xml", "--layout", "x=nhwc", "--layout", "y=nhwc")
    model = CORE.read_model(tmp_path / "out.xml")
    assert str(model.input().partial_shape) == "[1..8,2..,..64,3]"
    assert str(model.get_parameters()[0].layout) == "[N,H,W,C]"
    assert model.get_results()[0].layout.empty
    assert "layout [N,...,W] of 'y'" in message
    assert "'model_info/layout'" in message
    assert model.get_rt_info(["model_info", "labels"]).astype(str) == "cat dog"


def test_subgraph_extraction_drops_port_metadata(source, tmp_path):
    assert "'model_info/labels'" in run_nnx("convert", source, tmp_path / "out.xml", "--output", "inner")
    model = CORE.read_model(tmp_path / "out.xml")
    assert not model.has_rt_info(["model_info"])
    assert model.output().names == {"inner", "inner2"}


def test_sections_of_older_converters_are_preserved(source, tmp_path):
    text = source.read_text()
    section = '<meta_data><MO_version value="2021.4"/></meta_data>'
    source.write_text(text[: text.index("</edges>")] + f"</edges>{section}</net>")
    run_nnx("convert", source, tmp_path / "out.xml")
    assert CORE.read_model(tmp_path / "out.xml").get_rt_info(["MO_version"]).astype(str) == "2021.4"
    assert "<meta_data>" in run_nnx("convert", source, tmp_path / "out.onnx")


def test_variable_keeps_its_computed_initial_value(tmp_path):
    x = ops.parameter([-1], np.float32)
    total = ops.read_value(x * x, "x", np.float32, [-1]) + x
    result = ops.result(ops.relu(total))
    x.output(0).set_names({"x"})
    result.output(0).set_names({"y"})
    openvino.save_model(openvino.Model([result], [ops.assign(total, "x")], [x]), tmp_path / "source.xml")
    assert "dropped" not in run_nnx("convert", tmp_path / "source.xml", tmp_path / "out.xml")
    assert run_openvino(tmp_path / "out.xml", {"x": f32([2, 3])}, call_count=3)["y"].tolist() == [10, 18]
    assert [variable.info.variable_id for variable in CORE.read_model(tmp_path / "out.xml").get_variables()] == ["x"]
    assert "must be fed" in run_nnx("convert", tmp_path / "source.xml", tmp_path / "out.onnx")

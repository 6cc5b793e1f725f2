"""`nnx.load`, and the `Model` that it returns."""

import gc
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import onnx
import pytest

import nnx

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from ..end_to_end.support import make_onnx_model, make_random_tensor
from .support import assert_close


def test_ports_and_nodes(network):
    model = nnx.load(network.model)
    assert model.format == "onnx"
    assert model.inputs == [("x", np.float32, ("batch", 3, 6, 5))]
    assert model.outputs == [nnx.Port("y", np.dtype(np.float32), ("batch", 60))]
    assert model.nodes[0][:5] == ("stem", "conv", "Conv", ("x", "w0"), ("a",))
    assert "y" in model.nodes[-1].outputs
    assert repr(model) == "<nnx.Model from onnx: ('x': f32[batch,3,6,5]) -> ('y': f32[batch,60])>"
    assert "input x: f32[batch,3,6,5]" in model.to_text()


def test_run(network):
    model = nnx.load(network.model)
    feeds, expected = network.samples[0]
    x = feeds["x"]
    for value in (feeds, x, {"x": np.asfortranarray(x)}, {"x": x.astype(">f8")}, {"x": x.tolist()}):
        assert_close(model.run(value), expected)
    assert model.run(x)["y"].flags.writeable
    assert model.run(x[:0])["y"].shape == (0, 60)
    tensors = model.run(feeds, all=True)
    np.testing.assert_allclose(tensors["b"], np.tanh(tensors["a"]), atol=1e-6)
    with pytest.raises(nnx.Error, match="the input 'x' takes"):
        model.run({"x": x[0]})


@pytest.mark.parametrize("dtype", [bool, np.float16, np.float64, np.int8, np.uint16, np.int64, np.uint64])
def test_element_types(dtype):
    x = np.array(1, dtype)
    model = nnx.load(make_onnx_model("y = Identity(x)", {"x": x}, {"y": x}))
    assert model.inputs == [("x", dtype, ())]
    np.testing.assert_array_equal(model.run({"x": x})["y"], x, strict=True)


@pytest.mark.parametrize("read", [str, lambda path: path.read_bytes()])
def test_weights_are_views_that_outlive_the_model(tmp_path, read):
    w, x = make_random_tensor(64, 64), make_random_tensor(1, 64)
    narrow = np.arange(64).astype(ml_dtypes.bfloat16)
    body = "a = MatMul(x, w) b = Cast<to = 16>(a) c = Add(b, narrow) y = Cast<to = 1>(c)"
    onnx.save(make_onnx_model(body, {"x": x}, {"y": x}, weights={"w": w, "narrow": narrow}), tmp_path / "model.onnx")
    model = nnx.load(read(tmp_path / "model.onnx"))
    np.testing.assert_array_equal(model.weights["narrow"], np.arange(64, dtype=np.float32), strict=True)
    view = model.weights["w"]
    assert np.shares_memory(view, model.weights["w"])
    assert not view.flags.writeable
    del model
    gc.collect()
    np.testing.assert_array_equal(view, w)


def test_save_and_to_bytes(network, tmp_path):
    model = nnx.load(network.model)
    feeds, expected = network.samples[0]
    assert model.save(tmp_path / "out.onnx", opset=13).target["format"] == "onnx"
    assert onnx.load(tmp_path / "out.onnx").opset_import[0].version == 13
    assert model.to_bytes("onnx", opset=13) == (tmp_path / "out.onnx").read_bytes()
    (tmp_path / "out.tflite").write_bytes(model.to_bytes("tflite"))
    assert_close(run_tflite(tmp_path / "out.tflite", feeds), expected)


def test_each_edit_refers_to_the_previous_result(network, tmp_path):
    original = nnx.load(network.model)
    model = (
        original.edit(rename={"x": "image"}, metadata={"author": "a=b"})
        .edit(shape={"image": (2, 3, 6, 5)}, rename={"y": "x"})
        .edit(type={"image": np.uint8})
    )
    assert model.inputs == [("image", np.uint8, (2, 3, 6, 5))]
    assert model.metadata == {"author": "a=b"}
    assert original.inputs[0].name == "x"
    image = np.arange(180, dtype=np.uint8).reshape(2, 3, 6, 5) % 3
    expected = {"x": run_onnx_runtime(network.model, {"x": image.astype(np.float32)})["y"]}
    model.save(tmp_path / "out.onnx")
    assert_close(run_onnx_runtime(tmp_path / "out.onnx", {"image": image}), expected)
    assert_close(model.run(image), expected)


def test_later_edits_replace_earlier_ones(network):
    feeds, expected = network.samples[0]
    renamed = nnx.load(network.model, rename={"x": "image", "y": "scores"})
    cut = renamed.edit(output="h").edit(rename={"h": "features", "image": "pixels"}, dim={"batch": 2})
    assert (cut.inputs[0].name, cut.outputs) == ("pixels", [("features", np.float32, (2, 4, 6, 5))])
    assert_close(renamed.edit(constant={"image": feeds["x"]}).run(), {"scores": expected["y"]})
    assert nnx.load(renamed.to_bytes("tflite", layout={"image": "nhwc"})).inputs[0].shape[1:] == (6, 5, 3)


def test_constant_from_an_array(network):
    feeds, expected = network.samples[0]
    assert_close(nnx.load(network.model, constant=feeds).run(), expected)


def test_compose(network, tmp_path):
    feeds, expected = network.samples[0]
    first = nnx.load(network.model, output="h")
    second = nnx.load(network.model, input="h").to_bytes("tflite")
    with pytest.raises(nnx.OptionError, match="save it, and pass its path"):
        nnx.compose(first, second, tmp_path / "out.onnx")
    first = first.to_bytes("onnx")
    nnx.compose(first, second, tmp_path / "out.onnx", connect={"h": "h"})
    assert_close(run_onnx_runtime(tmp_path / "out.onnx", feeds), expected)


def test_replaced_file_is_not_edited_twice(network, tmp_path):
    model = nnx.load(network.model, output="b")
    model.save(network.model)
    with pytest.raises(nnx.Error, match="was changed or removed after the model was loaded"):
        model.save(tmp_path / "out.onnx")


def test_names_that_are_not_utf8(network):
    model = nnx.load(network.model.read_bytes().replace(b"squash", b"squ\xffsh"))
    assert model.nodes[1].name == "squ\udcffsh"
    assert len(model.edit(output=model.nodes[1].name).nodes) == 2


def test_drawing(network, monkeypatch):
    model = nnx.load(network.model)
    drawing = ElementTree.fromstring(model._repr_svg_())
    assert drawing.tag.endswith("svg")
    assert "squash" in "".join(drawing.itertext())
    monkeypatch.setenv("PATH", "")
    assert model._repr_svg_() is None
    with pytest.raises(nnx.Error, match="needs Graphviz"):
        model.to_svg()

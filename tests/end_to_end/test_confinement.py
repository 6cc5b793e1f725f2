"""A model cannot reference files outside its directory, and its names are escaped in every output."""

import io
import json
import os
import re
import tarfile

import onnx
import pytest

from ..conformance.caffe_runtimes import is_runtime_missing
from .storage_variants import STORAGE_VARIANTS, X, convert_to_onnx_bytes, read_directory_tree, save_onnx, write_variant
from .support import check_targets, make_onnx_case, make_random_tensor, run_nnx

REFERENCED_FILES = {
    "external.onnx": "*.data",
    "m.nnef": "m.nnef/*.dat",
    "m.saved_model": "m.saved_model/variables/*.data*",
    "m.caffe2": "m.caffe2/init_net.pb",
}
SPECIAL_CHARACTER_NAMES = [
    "../../escape",
    "/absolute",
    "a'); b = f('",
    '"/><layer id="7',
    '" } layer { name: "',
    "x\x1b[2J\r\ny\\",
]
CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def get_error_message(model, directory):
    return run_nnx("convert", model, directory / "read.onnx", status=1)


def test_external_data_path_traversal_is_rejected(tmp_path):
    path = write_variant(tmp_path / "in", "external.onnx")
    outside = (tmp_path / "in" / "external.onnx.data").rename(tmp_path / "outside")
    model = onnx.load(path, load_external_data=False)
    for location in ["../outside", "sub/../../outside", str(outside), ""]:
        for weights in model.graph.initializer:
            weights.external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert "outside the model's directory" in get_error_message(path, tmp_path)


def test_nnef_label_path_traversal_is_rejected(tmp_path):
    model = write_variant(tmp_path / "in", "m.nnef")
    text = (model / "graph.nnef").read_text()
    for weights in model.glob("*.dat"):
        weights.rename(model.parent / weights.name)
    for prefix in ["../", "..\\\\", "a/../../", f"{model.parent}/"]:
        (model / "graph.nnef").write_text(text.replace("label = '", f"label = '{prefix}"))
        assert re.search("outside the model's directory|has no file", get_error_message(model, tmp_path))


@pytest.mark.parametrize("name", REFERENCED_FILES)
def test_symlink_outside_model_directory_is_rejected(tmp_path, name):
    model = write_variant(tmp_path / "in", name)
    weights = next(model.parent.glob(REFERENCED_FILES[name]))
    weights.symlink_to(weights.rename(tmp_path / "outside"))
    assert "outside the model's directory" in get_error_message(model, tmp_path)


@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_hugging_face_cache_symlinks_are_followed(tmp_path, name):
    model = write_variant(tmp_path / "in", name)
    blobs, snapshot = tmp_path / "models--a--b" / "blobs", tmp_path / "models--a--b" / "snapshots" / "0123" / "export"
    blobs.mkdir(parents=True)
    for number, (path, data) in enumerate(
        item for item in read_directory_tree(model.parent).items() if item[1] is not False
    ):
        (blobs / str(number)).write_bytes(data)
        (snapshot / path).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / path).symlink_to(os.path.relpath(blobs / str(number), (snapshot / path).parent))
    assert convert_to_onnx_bytes(snapshot / name, tmp_path) == convert_to_onnx_bytes(model, tmp_path)


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_archive_member_path_traversal_is_rejected(tmp_path, kind):
    model = write_variant(tmp_path / "in", "m.nnef")
    with tarfile.open(tmp_path / "in" / "m.tgz", "w:gz") as archive:
        archive.add(model / "graph.nnef", "graph.nnef")
        for weights in model.glob("*.dat"):
            member = tarfile.TarInfo(f"../{weights.name}" if kind == tarfile.REGTYPE else weights.name)
            member.type, member.linkname = kind, str(weights)
            member.size = weights.stat().st_size if kind == tarfile.REGTYPE else 0
            archive.addfile(member, io.BytesIO(weights.read_bytes()))
    before = read_directory_tree(tmp_path)
    assert "has no file" in get_error_message(tmp_path / "in" / "m.tgz", tmp_path)
    assert read_directory_tree(tmp_path) == before


def make_case_with_name_prefix(directory, name):
    case = make_onnx_case(
        directory, "d = Gemm<transB=1>(x, w) y = Relu(d)", {"x": X}, weights={"w": make_random_tensor(30, 40)}
    )
    model = onnx.load(case.model)
    model.graph.name = model.doc_string = name
    onnx.helper.set_model_props(model, {name: name})
    for node in model.graph.node:
        node.name = name + node.op_type
        node.input[:], node.output[:] = (
            [name + tensor_name for tensor_name in group] for group in (node.input, node.output)
        )
    for item in [*model.graph.input, *model.graph.output, *model.graph.initializer]:
        item.name = name + item.name
    onnx.save(model, case.model)
    case.samples = [tuple({name + key: array for key, array in group.items()} for group in case.samples[0])]
    return case


@pytest.mark.parametrize(
    "target", ["onnx", "nnef", "tflite", "tensorflow", "saved_model", "caffe", "caffe2", "openvino"]
)
def test_special_character_names_load_in_runtimes(tmp_path, target):
    if is_runtime_missing(target):
        pytest.skip(f"{target} is not installed")
    directory = tmp_path / "a" / "b"
    directory.mkdir(parents=True)
    check_targets(make_case_with_name_prefix(directory, "".join(SPECIAL_CHARACTER_NAMES)), [target])
    assert all(path.startswith("a/b") for path in read_directory_tree(tmp_path) if path != "a")


@pytest.mark.parametrize("name", SPECIAL_CHARACTER_NAMES)
def test_special_character_names_are_escaped_in_files_and_terminal(tmp_path, name):
    source = make_case_with_name_prefix(tmp_path, name).model
    for output in ["m.pbtxt", "m.nnef", "m.nnef.tgz"]:
        assert not CONTROL_CHARACTERS.search(
            run_nnx("convert", source, tmp_path / output, "--verify", "--report", tmp_path / "r.json")
        )
    assert list(json.loads((tmp_path / "r.json").read_text())["renamed_ports"]) == [name + "x", name + "y"]
    with tarfile.open(tmp_path / "m.nnef.tgz") as archive:
        assert set(archive.getnames()) == set(read_directory_tree(tmp_path / "m.nnef"))
    assert all(re.fullmatch(r"\w+\.(dat|nnef)", path) for path in read_directory_tree(tmp_path / "m.nnef"))
    assert json.loads(run_nnx("inspect", source, "--json"))["inputs"][0]["name"] == name + "x"
    for options in [[], ["--json"], ["--graph"], ["--draw", tmp_path / "m.svg"]]:
        assert not CONTROL_CHARACTERS.search(run_nnx("inspect", source, *options))
    model = onnx.load(source)
    model.graph.node[0].op_type = model.graph.node[0].domain = name
    assert not CONTROL_CHARACTERS.search(run_nnx("convert", save_onnx(model, source), tmp_path / "m.tflite", status=1))

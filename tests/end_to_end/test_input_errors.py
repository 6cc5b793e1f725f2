"""Error messages for common input errors, and tolerance of path and text encoding variants."""

import io
import json
import pickle
import re
import shutil
import zipfile

import pytest

from .storage_variants import SIDECAR_FILES, STORAGE_VARIANTS, convert_to_onnx_bytes, write_variant
from .support import run_nnx


def make_zip(member_name):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member_name, "")
    return content.getvalue()


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 80000\n"
HTML = b"\n" * 70 + b'<!DOCTYPE html>\n<html lang="en">'
NON_MODEL_CONTENTS = [
    (b"", "empty"),
    (LFS_POINTER, "Git LFS"),
    (HTML, "HTML"),
    (make_zip("archive/data.pkl"), "PyTorch"),
    (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "PyTorch"),
    (b"\x89HDF\r\n\x1a\n", "Keras"),
    ((9).to_bytes(8, "little") + json.dumps({"w": {}}).encode(), "safetensors"),
]
GRAPH_FILES = {"m.nnef": "graph.nnef", "m.saved_model": "saved_model.pb", "m.caffe2": "predict_net.pb"}
WEIGHT_FILES = SIDECAR_FILES | {
    "m.nnef": "m.nnef/*.dat",
    "m.saved_model": "m.saved_model/variables/variables.data*",
    "m.caffe2": "m.caffe2/init_net.pb",
}
COMMENTS = {"m.nnef": "# größe", "m.pbtxt": "# größe", "m.prototxt": "# größe", "m.xml": "<!-- größe -->"}


def get_graph_file(model):
    return model / GRAPH_FILES[model.name] if model.is_dir() else model


def get_error_message(model, directory):
    text = run_nnx("convert", model, directory / "read.onnx", status=1)
    assert not (directory / "read.onnx").exists()
    return text.replace(str(directory), "")


@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_non_model_content_is_identified(tmp_path, name):
    model = write_variant(tmp_path / "in", name)
    for content, expected_message in NON_MODEL_CONTENTS:
        get_graph_file(model).write_bytes(content)
        assert expected_message in get_error_message(model, tmp_path)


@pytest.mark.parametrize("name", ["model.pt", "model.h5", "model.keras", "model.safetensors"])
def test_unsupported_file_type_is_identified(tmp_path, name):
    for content, expected_message in NON_MODEL_CONTENTS:
        (tmp_path / name).write_bytes(content)
        assert expected_message in get_error_message(tmp_path / name, tmp_path)


@pytest.mark.parametrize("name", WEIGHT_FILES)
def test_missing_or_placeholder_weights_are_reported(tmp_path, name):
    model = write_variant(tmp_path / "in", name)
    weights = max(model.parent.glob(WEIGHT_FILES[name]), key=lambda path: path.stat().st_size)
    original_bytes = weights.read_bytes()
    for content, expected_message in [
        (LFS_POINTER, "Git LFS"),
        (HTML.ljust(len(original_bytes)), "HTML"),
        (original_bytes[:50_000], weights.stem),
    ]:
        weights.write_bytes(content)
        assert expected_message in get_error_message(model, tmp_path)
    weights.unlink()
    assert {"m.prototxt": ".caffemodel", "m.caffe2": "init net"}.get(name, weights.name) in get_error_message(
        model, tmp_path
    )


@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_non_ascii_uppercase_path(tmp_path, name):
    expected = convert_to_onnx_bytes(write_variant(tmp_path / "in", name), tmp_path)
    directory = tmp_path / "mödel 模型"
    directory.mkdir()
    unicode_path = f"{directory}/Größe {name.upper()}" + ("/" if name in GRAPH_FILES else "")
    run_nnx("convert", tmp_path / "in.source.onnx", unicode_path, *STORAGE_VARIANTS[name], env={"LC_ALL": "C"})
    assert convert_to_onnx_bytes(unicode_path, tmp_path) == expected


@pytest.mark.parametrize("name", COMMENTS)
def test_text_with_bom_crlf_tabs_and_comments(tmp_path, name):
    model = write_variant(tmp_path / "in", name)
    expected = convert_to_onnx_bytes(model, tmp_path)
    text = get_graph_file(model).read_text()
    for variant in [
        "\ufeff" + text,
        text.replace("\n", "\r\n"),
        re.sub("(?m)^ +", "\t", text).rstrip(),
        "\ufeff" + text.replace("\n", f" \t{COMMENTS[name]}\r\n\r\n"),
    ]:
        get_graph_file(model).write_bytes(variant.encode())
        assert convert_to_onnx_bytes(model, tmp_path) == expected
    get_graph_file(model).write_bytes(text.encode("utf-16"))
    (tmp_path / "read.onnx").unlink()
    assert "UTF-16" in get_error_message(model, tmp_path)


def test_saved_model_pb_as_graph_def_is_rejected(tmp_path):
    model = write_variant(tmp_path / "in", "m.saved_model")
    assert "pass the directory" in get_error_message(model / "saved_model.pb", tmp_path)
    assert "pass the directory" in get_error_message(
        shutil.copy(model / "saved_model.pb", tmp_path / "frozen.pb"), tmp_path
    )

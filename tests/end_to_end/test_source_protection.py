"""An output replaces its source only if nothing is lost, and then durably. An output that is a symlink is followed."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import onnx
import pytest

from ..conformance.runner import NNX
from .signature_models import convert_with_report, copy_source
from .storage_variants import (
    SIDECAR_FILES,
    STORAGE_VARIANTS,
    make_dense_model,
    read_directory_tree,
    save_onnx,
    write_variant,
)
from .support import run_nnx
from .tensorflow_support import make_graph_case

FAULT_INJECTION_LIBRARY = Path(NNX).with_name("libnnx_faults.so")


def assert_overwrite_rejected(directory, *arguments, lost_content):
    before = read_directory_tree(directory)
    message = run_nnx("convert", *arguments, status=1)
    assert "cannot replace the source" in message and lost_content in message and "another path" in message
    assert read_directory_tree(directory) == before


def test_saved_model_keeps_its_checkpoint(tmp_path):
    source = copy_source(tmp_path, "source.saved_model")
    (tmp_path / "link").symlink_to(source)
    for arguments in [
        (source, source),
        (source, f"{source}/", "--trainable"),
        (source, tmp_path / "link"),
        (tmp_path / "link", source / "variables" / "..", "--to=saved_model"),
        (source / "saved_model.pb", source, "--from=saved_model"),
        (source, source / "saved_model.pb"),
        (source, source / "variables" / "variables.index", "--to=onnx"),
        (source, source / "assets" / "words.txt", "--to=onnx"),
    ]:
        assert_overwrite_rejected(tmp_path, *arguments, lost_content="checkpoint")
    for _ in range(2):
        run_nnx("convert", source, source / "exported.onnx")


def test_trainable_model_is_not_frozen_in_place(tmp_path):
    model = write_variant(tmp_path / "out", "m.saved_model")
    assert_overwrite_rejected(tmp_path, model, model, lost_content="2 variables")


def test_graph_keeps_its_training_nodes(tmp_path):
    source = """
        y = x(2, 4) @ v1.get_variable('kernel', [4, 3])
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
        y
        """
    model = make_graph_case(tmp_path, source, "source.meta").model
    assert_overwrite_rejected(
        tmp_path, model, tmp_path / "source.index", "--to=tensorflow", "--output=y0", lost_content="ApplyAdam"
    )
    frozen = make_graph_case(tmp_path, "tf.debugging.check_numerics(tf.exp(x(2)), 'overflow')").model
    assert_overwrite_rejected(tmp_path, frozen, frozen, lost_content="CheckNumerics")


@pytest.mark.parametrize(
    ("edit", "lost_content"),
    [
        (lambda text: text + 'layer { name: "noise" type: "ReLU" bottom: "x" top: "n" include { phase: TRAIN } }', "'noise'"),
        (lambda text: text.replace('type: "InnerProduct"', 'type: "InnerProduct" param { lr_mult: 2 }'), "lr_mult"),
        (lambda text: text + 'layer { name: "drop" type: "Dropout" bottom: "y" top: "y" }', "'drop'"),
        (lambda text: text[: text.index("layer", text.index('"Input"'))] + 'layer { name: "y" type: "ReLU" bottom: "x" top: "y" }', "weights of 1 layer"),
    ],
)  # fmt: skip
def test_caffe_keeps_its_training_content(tmp_path, edit, lost_content):
    model = write_variant(tmp_path / "out", "m.prototxt")
    model.write_text(edit(model.read_text()))
    assert_overwrite_rejected(tmp_path, model, model, lost_content=lost_content)
    assert_overwrite_rejected(tmp_path, model, model.with_suffix(".caffemodel"), lost_content=lost_content)
    assert any(
        lost_content in content
        for content in convert_with_report(model, tmp_path / "other.prototxt")["dropped_content"]
    )


def test_caffe2_keeps_its_unread_blobs(tmp_path):
    model = write_variant(tmp_path / "out", "m.caffe2")
    (model / "predict_net.pb").unlink()
    (model / "predict_net.pbtxt").write_text(
        'op { input: "x" output: "y" type: "Relu" } device_option { device_type: 1 }'
    )
    assert_overwrite_rejected(tmp_path, model, model, lost_content="2 blobs of the init net")
    assert_overwrite_rejected(tmp_path, model / "predict_net.pbtxt", model, "--from=caffe2", lost_content="devices")


def test_nnef_archive_keeps_its_other_files(tmp_path):
    model = write_variant(tmp_path / "out", "m.nnef")
    with tarfile.open(tmp_path / "m.nnef.tgz", "w:gz") as archive:
        archive.add(model, "m")
        archive.addfile(tarfile.TarInfo("LICENSE"), io.BytesIO())
    assert_overwrite_rejected(
        tmp_path, tmp_path / "m.nnef.tgz", tmp_path / "m.nnef.tgz", lost_content="1 file of the archive"
    )


@pytest.mark.parametrize(("name", "file"), [("m.prototxt", "."), ("m.pbtxt", "."), ("m.nnef", "graph.nnef")])
def test_comments_are_not_lost(tmp_path, name, file):
    model = write_variant(tmp_path / "out", name)
    (model / file).write_text((model / file).read_text() + "# it's mine # all of it\n# second\n")
    assert_overwrite_rejected(tmp_path, model, model, lost_content="2 comments")


def save_with_metadata(path):
    model = make_dense_model()
    model.doc_string = "first line\nsecond line"
    onnx.helper.set_model_props(model, {"author": "someone"})
    return save_onnx(model, path)


def test_nnef_keeps_its_metadata_comments(tmp_path):
    model = tmp_path / "m.nnef"
    run_nnx("convert", save_with_metadata(tmp_path / "m.onnx"), model)
    run_nnx("convert", model, model)
    assert "# first line\n# second line\n# author: someone\n" in (model / "graph.nnef").read_text()


def test_source_is_recognized_under_any_name(tmp_path):
    model = save_with_metadata(tmp_path / "m.onnx")
    (tmp_path / "soft.pb").symlink_to("m.onnx")
    (tmp_path / "hard.pb").hardlink_to(model)
    for name in ("m.onnx", "soft.pb", "hard.pb"):
        assert_overwrite_rejected(tmp_path, model, tmp_path / name, "--to=tensorflow", lost_content="'author'")


@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_replacement_is_synced_before_rename(tmp_path, name):
    model = write_variant(tmp_path / "out", name)
    file_count = sum(path.is_file() for path in model.parent.rglob("*"))

    def trace_calls(output):
        environment = os.environ | {"LD_PRELOAD": str(FAULT_INJECTION_LIBRARY), "NNX_TRACE_CALLS": "1"}
        command = [NNX, "convert", model, output, *STORAGE_VARIANTS[name]]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr.split()

    calls = trace_calls(model)
    first_rename = calls.index("rename")
    assert calls[:first_rename].count("fsync") >= file_count and calls[first_rename - 1] == calls[-1] == "fsync"
    assert "fsync" not in trace_calls(tmp_path / name)


@pytest.mark.parametrize("is_dangling", [False, True])
@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_output_symlink_is_followed(tmp_path, name, is_dangling):
    expected = read_directory_tree(write_variant(tmp_path / "expected", name, seed=1).parent)
    (tmp_path / "real").mkdir() if is_dangling else write_variant(tmp_path / "real", name)
    (tmp_path / "links").mkdir()
    link = tmp_path / "links" / f"latest.{name}"
    (tmp_path / "step").symlink_to(f"real/{name}")
    link.symlink_to("../step")
    for _ in range(2):
        run_nnx("convert", tmp_path / "expected.source.onnx", link, "--verify", *STORAGE_VARIANTS[name])
        assert read_directory_tree(tmp_path / "real") == expected
        assert [path.is_symlink() for path in link.parent.iterdir()] == [True] * (1 + (name in SIDECAR_FILES))
    assert "agree" in run_nnx("verify", tmp_path / "expected.source.onnx", link)


def test_symlink_cycle_is_error(tmp_path):
    (tmp_path / "out.onnx").symlink_to("out.onnx")
    assert "symbolic links" in run_nnx(
        "convert", save_onnx(make_dense_model(), tmp_path / "m.onnx"), tmp_path / "out.onnx", status=1
    )

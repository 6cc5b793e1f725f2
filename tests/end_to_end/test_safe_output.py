"""Writing is atomic: after any fault the old or the complete new output exists, and the source is intact."""

import itertools
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from ..conformance.runner import NNX
from .storage_variants import (
    SIDECAR_FILES,
    STORAGE_VARIANTS,
    make_dense_model,
    read_directory_tree,
    save_onnx,
    write_variant,
)
from .support import run_nnx

FAULT_INJECTION_LIBRARY = Path(NNX).with_name("libnnx_faults.so")


def restore_backup_files(directory, name):
    """Follows the recovery procedure in docs/safety.md."""
    assert not (directory / name).exists()
    for backup in directory.glob("*.nnx-*.old"):
        backup.replace(directory / backup.name.split(".nnx-")[0])


@pytest.mark.parametrize("fault", [0, signal.SIGINT, signal.SIGKILL], ids=["full disk", "Ctrl-C", "kill"])
@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_output_is_atomic_under_injected_faults(tmp_path, name, fault):
    old, new = (
        read_directory_tree(write_variant(tmp_path / directory, name, seed).parent)
        for seed, directory in enumerate(["old", "new"])
    )
    assert old != new
    statuses = []
    for step in itertools.count(1):
        directory = shutil.copytree(tmp_path / "old", tmp_path / f"step{step}")
        process = subprocess.run(
            [NNX, "convert", tmp_path / "new.source.onnx", directory / name, *STORAGE_VARIANTS[name]],
            env=os.environ
            | {
                "LD_PRELOAD": str(FAULT_INJECTION_LIBRARY),
                "NNX_FAULT_AT": str(step),
                "NNX_FAULT_SIGNAL": str(int(fault)),
            },
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            capture_output=True,
            text=True,
            check=False,
        )
        if fault == signal.SIGKILL and name in SIDECAR_FILES and not (directory / name).exists():
            restore_backup_files(directory, name)
        # Only a kill may leave a temporary file.
        remaining = {
            path: data
            for path, data in read_directory_tree(directory).items()
            if fault != signal.SIGKILL or ".nnx-" not in path
        }
        assert remaining in ([old] if process.returncode == 1 else [new] if process.returncode == 0 else [old, new]), (
            step
        )
        assert (
            process.returncode in (0, -fault) if fault else process.returncode == 0 or "No space left" in process.stderr
        )
        statuses.append(process.returncode)
        # Replacing a directory has fallbacks, so it can succeed despite one failed rename.
        if statuses[-4:] == [0] * 4:
            break
    assert len(statuses) >= 6


@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_file_size_limit_is_an_error(tmp_path, name):
    model = write_variant(tmp_path / "out", name)
    before = read_directory_tree(model.parent)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))  # noqa: E731
    assert "File too large" in run_nnx("convert", model, model, *STORAGE_VARIANTS[name], status=1, preexec_fn=limit)
    assert read_directory_tree(model.parent) == before


@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_in_place_conversion(tmp_path, name):
    model = write_variant(tmp_path / "out", name)
    run_nnx("convert", model, model, *STORAGE_VARIANTS[name])
    assert "agree" in run_nnx("verify", tmp_path / "out.source.onnx", model)
    assert not [path for path in read_directory_tree(model.parent) if ".nnx-" in path]


@pytest.mark.parametrize("name", STORAGE_VARIANTS)
def test_output_is_deterministic(tmp_path, name):
    first = write_variant(tmp_path / "first", name)
    source = save_onnx(make_dense_model(), tmp_path / "elsewhere" / "other.onnx")
    os.utime(source, (0, 0))
    (tmp_path / "second").mkdir()
    environment = os.environ | {"TZ": "Asia/Tokyo", "MALLOC_PERTURB_": "90", "LC_ALL": "C.UTF-8"}
    run_nnx("convert", source, name, *STORAGE_VARIANTS[name], cwd=tmp_path / "second", env=environment, umask=0o077)
    assert read_directory_tree(tmp_path / "second") == read_directory_tree(first.parent)


@pytest.mark.parametrize("unrelated_path", ["notes.txt", "measurements.dat", "variables/variables.txt", "empty/"])
@pytest.mark.parametrize("name", ["m.nnef", "m.saved_model", "m.caffe2"])
def test_directory_with_unrelated_files_is_not_replaced(tmp_path, name, unrelated_path):
    model = write_variant(tmp_path / "out", name)
    (model / unrelated_path).parent.mkdir(exist_ok=True)
    (model / unrelated_path).mkdir() if unrelated_path.endswith("/") else (model / unrelated_path).write_text("mine")
    before = read_directory_tree(model)
    assert unrelated_path.split("/")[0] in run_nnx("convert", tmp_path / "out.source.onnx", model, status=1)
    assert read_directory_tree(model) == before


@pytest.mark.parametrize(
    ("name", "other"), list(itertools.permutations(["m.nnef", "m.saved_model", "m.caffe2", "m.onnx"], 2))
)
def test_model_of_another_format_is_not_replaced(tmp_path, name, other):
    model = write_variant(tmp_path / "out", name)
    before = read_directory_tree(model.parent)
    run_nnx("convert", model, model, "--to", other[2:], status=1)
    assert read_directory_tree(model.parent) == before


def test_weights_that_source_needs_are_not_replaced(tmp_path):
    renamed = write_variant(tmp_path / "a", "external.onnx").rename(tmp_path / "a" / "before.onnx")
    ir = write_variant(tmp_path / "b", "m.xml")
    caffe = write_variant(tmp_path / "c", "m.prototxt")
    onnx_with_bin_suffix = save_onnx(make_dense_model(), tmp_path / "m.bin")
    before = read_directory_tree(tmp_path)
    for arguments in [
        (renamed, renamed.with_name("external.onnx"), "--external-data"),
        (ir, ir.with_suffix(".ir"), "--to=openvino"),
        (caffe, caffe.with_suffix(".txt"), "--to=caffe"),
        (onnx_with_bin_suffix, tmp_path / "m.xml", "--from=onnx"),
    ]:
        assert "which the source needs" in run_nnx("convert", *arguments, status=1)
    assert read_directory_tree(tmp_path) == before

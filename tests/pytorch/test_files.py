"""Archives as people save them, other files with the same extensions, limits, and damage."""

import io
import json
import random
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch

from ..conformance.runner import NNX
from ..end_to_end.support import run_nnx
from ..fuzz.damage import MAX_SECONDS, corrupt_bytes
from .capture import Function, export_program

PROGRAM = "model/models/model.json"
WEIGHTS = "model/data/weights/model_weights_config.json"


def compute(x, layer):
    y = layer(x)
    y[:, 1:].relu_()
    return torch.cond(y.sum() > 0, lambda z: z.softmax(1), lambda z: z.flip(1), (y,)).reshape(-1)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("original") / "model.pt2"
    torch.export.save(
        export_program(Function(compute, layer=torch.nn.Linear(4, 3)), {"x": torch.ones(2, 4)}, {"x": [0]}), path
    )
    return path


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def make_archive(members, compression=zipfile.ZIP_STORED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def replace_text(name, old, new):
    def edit(members):
        assert old.encode() in members[name]
        return members | {name: members[name].replace(old.encode(), new.encode(), 1)}

    return edit


def convert_bytes(directory, content, *options, name="edited.pt2", status=0):
    (directory / name).write_bytes(content)
    message = run_nnx("convert", directory / name, directory / "out.onnx", *options, status=status)
    return message if status else (directory / "out.onnx").read_bytes()


def test_repacked_archives_give_the_same_result(tmp_path, original, monkeypatch):
    members = read_members(original)
    indented = json.dumps(json.loads(members[PROGRAM]) | {"future_field": [1, {"a": None}]}, indent=2)
    variants = [
        make_archive(members, zipfile.ZIP_DEFLATED),
        make_archive({f"ü/x/{name}": data for name, data in members.items()}),
        make_archive({name.removeprefix("model/"): data for name, data in members.items()}),
        make_archive({"model/": b"", "__MACOSX/model/._archive_format": b"x"} | members),
        make_archive(members | {PROGRAM: indented}),
    ]
    # zipfile then writes every size and offset as a Zip64 field.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    variants.append(make_archive(members))
    assert b"PK\x06\x06" in variants[-1]
    expected = convert_bytes(tmp_path, original.read_bytes())
    assert [convert_bytes(tmp_path, content) == expected for content in variants] == [True] * len(variants)
    assert convert_bytes(tmp_path, original.read_bytes(), name="model.PTH") == expected


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (replace_text(PROGRAM, '"major": 8', '"major": 9'), "major version 9"),
        (replace_text(WEIGHTS, '"use_pickle": false', '"use_pickle": true'), "'layer.weight' is pickled"),
        (replace_text("model/byteorder", "little", "big"), "byteorder is 'big'"),
        (replace_text(WEIGHTS, '"weight_0"', '"../../../../etc/passwd"'), "the archive has no file"),
        (replace_text(WEIGHTS, '"storage_offset": {"as_int": 0}', '"storage_offset": {"as_int": 1}'), "truncated"),
        (replace_text(PROGRAM, '"dim", "arg": {"as_int"', '"dim", "arg": {"as_novelty"'), "'as_novelty'"),
        (
            replace_text(
                PROGRAM,
                '"inputs": [{"name": "input"',
                '"inputs": [{"name": "gain", "arg": {"as_int": 2}}, {"name": "input"',
            ),
            "gain=2",
        ),
        (replace_text(PROGRAM, "aten.linear.default", "aten.line\\u001b.default"), "line\\x1b"),
        (
            replace_text(PROGRAM, '"linear": {"dtype": 7, "sizes": [', '"linear": {"dtype": 7, "x": ' + "[" * 600),
            "nested more than 512",
        ),
        (
            replace_text(PROGRAM, '"start", "arg": {"as_int": 1}', '"start", "arg": {"as_int": 2}'),
            "but the file states",
        ),
        (lambda members: members | {"model/data/weights/weight_0": b""}, "meta device"),
        (lambda members: members | {PROGRAM: members[PROGRAM][:-9]}, "invalid JSON at byte"),
        (lambda _: {"m/archive_format": "pt2", "m/data/aotinductor/model/a.so": ""}, "AOTInductor"),
        (lambda _: {"m/serialized_exported_program.json": "{}"}, "older PyTorch"),
        (lambda _: {"m/data.pkl": "", "m/constants.pkl": ""}, "TorchScript"),
    ],
)
def test_refusal_names_the_cause(tmp_path, original, edit, message):
    assert message in convert_bytes(tmp_path, make_archive(edit(read_members(original))), status=1)


class CreatesFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["model.pt", "model.pth"])
@pytest.mark.parametrize("is_zip", [True, False])
def test_checkpoint_is_not_unpickled(tmp_path, name, is_zip):
    torch.save(CreatesFile(tmp_path / "marker"), tmp_path / name, _use_new_zipfile_serialization=is_zip)
    assert "torch.export.save(" in run_nnx("inspect", tmp_path / name, status=1)
    assert not (tmp_path / "marker").exists()


def test_signature_selects_one_of_several_programs(tmp_path, original):
    members = read_members(original)
    members |= {
        re.sub(r"/model([._])", r"/other\1", name): data.replace(b"aten.relu_", b"aten.tanh_")
        for name, data in members.items()
        if re.search("/model[._]", name)
    }
    assert b"Relu" in convert_bytes(tmp_path, make_archive(members))
    assert b"Tanh" in convert_bytes(tmp_path, make_archive(members), "--signature", "other")
    assert "model, other" in convert_bytes(tmp_path, make_archive(members), "--signature", "third", status=1)


def test_format_is_not_written(tmp_path, original):
    process = subprocess.run(
        [NNX, "convert", original, tmp_path / "out.pt2"], capture_output=True, text=True, check=False
    )
    assert process.returncode != 0
    assert "does not write it" in process.stderr


def test_offloaded_part_is_stored_as_onnx(tmp_path, original):
    run_nnx("convert", original, tmp_path / "out.tflite", "--offload-matching", "layer", "--verify")
    assert "onnx" in run_nnx("inspect", tmp_path / "out.tflite")


def test_writes_through_a_long_chain_of_views_reach_the_limit(tmp_path, original):
    members = read_members(original)
    program = json.loads(members[PROGRAM])
    nodes = program["graph_module"]["graph"]["nodes"]

    def make_node(target):
        tensor = {"as_tensor": {"name": "linear"}}
        return {
            "target": f"torch.ops.aten.{target}.default",
            "inputs": [{"name": "self", "arg": tensor}],
            "outputs": [tensor],
        }

    nodes += [make_node("alias")] * 1000 + [make_node("relu_")] * 1000
    assert "which is the limit" in convert_bytes(
        tmp_path, make_archive(members | {PROGRAM: json.dumps(program)}), status=1
    )


def replace_json_tokens(text, generator):
    """Damage that keeps the JSON valid reaches the reader's checks, and the import rules."""
    for _ in range(generator.choice([1, 1, 2, 4])):
        pattern = generator.choice([rb"(?<=: )-?\d+", rb'(?<=: )"[\w.]*"', rb"(?<=: )\[[^\[\]]*\]"])
        tokens = list(re.finditer(pattern, text))
        target = generator.choice(tokens)
        replacement = generator.choice(
            [generator.choice(tokens)[0]] * 6 + [b"-1", b"0", b"[]", b"null", b"4000000000", b"9223372036854775807"]
        )
        text = text[: target.start()] + replacement + text[target.end() :]
    return text


def find_unacceptable_damage(model: Path, directory: Path, seeds):
    """Returns the seeds of the damaged copies whose conversion neither succeeds nor exits with status 1."""
    members = read_members(model)
    json_names = [name for name in members if name.endswith(".json") and b"sizes" in members[name]]
    failures = []
    for seed in seeds:
        generator = random.Random(seed)
        if generator.random() < 0.2:
            content = corrupt_bytes(model.read_bytes(), generator)
        else:
            name = generator.choices(json_names, [len(members[name]) for name in json_names])[0]
            content = make_archive(members | {name: replace_json_tokens(members[name], generator)})
        (directory / "damaged.pt2").write_bytes(content)
        output = directory / generator.choice(["out.onnx", "out.tflite", "out.xml"])
        command = ["timeout", str(MAX_SECONDS), NNX, "convert", directory / "damaged.pt2", output]
        process = subprocess.run(command, capture_output=True, check=False)
        if process.returncode not in (0, 1) or b"not enough memory" in process.stderr:
            failures.append(seed)
    return failures


def test_damaged_copies_give_a_result_or_an_error(tmp_path, original):
    assert find_unacceptable_damage(original, tmp_path, range(300)) == []

"""TFLite metadata, associated files, and fields from newer schema versions."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from .signature_models import assert_same_results, call_signatures, convert_with_report
from .support import make_random_tensor, run_nnx
from .tflite_models import ModelInput, load_tflite_model, make_tflite_graph, save_tflite

METADATA = {b"min_runtime_version": b"1.5.0\0\0\0", b"TFLITE_METADATA": b"\4\0\0\0M001", b"author": b"someone"}
FILES = {"labels.txt": b"cat\ndog\n", "vocabulary/words.txt": b"word " * 1000}


def add_buffer(model, content):
    model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
    return len(model.buffers) - 1


def get_metadata(path):
    model = load_tflite_model(path)
    return {entry.name: model.buffers[entry.buffer].data.tobytes() for entry in model.metadata}


def make_convolution():
    graph = make_tflite_graph()
    options = {"strideW": 1, "strideH": 1, "dilationWFactor": 1, "dilationHFactor": 1}
    graph.add_op(
        "CONV_2D",
        [ModelInput(make_random_tensor(1, 6, 7, 3)), make_random_tensor(2, 1, 1, 3), make_random_tensor(2)],
        "Conv2D",
        **options,
    )
    return graph


def save_annotated_model(path, metadata=METADATA):
    graph = make_convolution()
    model, image = graph.model, graph.table.tensors[0]
    image.shapeSignature = [-1, -1, -1, 3]
    image.quantization = schema.QuantizationParametersT(min=[-1.0], max=[1.0])
    model.description = "a convolution"
    model.metadata = [schema.MetadataT(name, add_buffer(model, content)) for name, content in metadata.items()]
    model.metadataBuffer = [add_buffer(model, b"\1\0\2")]
    ports = [schema.TensorMapT("image", 0)], [schema.TensorMapT(key, 3) for key in ("scores", "alias")]
    model.signatureDefs = [schema.SignatureDefT(*ports, "classify", 0)]
    with zipfile.ZipFile(save_tflite(model, path), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = b"associated files"
        for name, content in FILES.items():
            archive.writestr(name, content)
    return path


def assert_has_associated_files(path):
    with zipfile.ZipFile(path) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == FILES
        # Python also accepts offsets that are all shifted by a constant, but other zip readers do not.
        directory_offset = int.from_bytes(path.read_bytes()[: -len(archive.comment)][-6:-2], "little")
        assert directory_offset == archive.start_dir


def test_in_place_conversion_preserves_all_content(tmp_path):
    path = save_annotated_model(tmp_path / "m.tflite")
    calls = [("classify", {"image": make_random_tensor(2, 4, 5, 3)})]
    expected = call_signatures(path, calls)
    for _ in range(2):
        assert convert_with_report(path, path)["notes"] == []
    assert_same_results(call_signatures(path, calls), expected)
    assert_has_associated_files(path)
    assert get_metadata(path) == METADATA
    model = load_tflite_model(path)
    assert model.description == b"a convolution"
    assert [model.buffers[index].data.tobytes() for index in model.metadataBuffer] == [b"\1\0\2"]
    image = model.subgraphs[0].tensors[model.subgraphs[0].inputs[0]]
    assert (list(image.shape), list(image.shapeSignature)) == ([1, 6, 7, 3], [-1, -1, -1, 3])
    assert (list(image.quantization.min), list(image.quantization.max)) == ([-1], [1])


@pytest.mark.parametrize(
    ("options", "is_stale"),
    [
        (["--layout", "nchw"], True),
        (["--mean", "128"], True),
        (["--output", "t0"], True),
        (["--int8", "--int8-ports", "--calibrate", "samples.npz"], True),
        (["--layout", "nhwc"], False),
        (["--output", "t3"], False),
        (["--fp16"], False),
    ],
)
def test_port_metadata_is_dropped_when_it_is_stale(tmp_path, monkeypatch, options, is_stale):
    monkeypatch.chdir(tmp_path)
    np.savez("samples.npz", t0=make_random_tensor(4, 6, 7, 3))
    source, output = save_annotated_model(tmp_path / "m.tflite"), tmp_path / "out.tflite"
    report = convert_with_report(source, output, *options)
    assert any("TFLITE_METADATA" in note for note in report["notes"]) == is_stale
    assert (b"TFLITE_METADATA" in get_metadata(output)) != is_stale
    assert_has_associated_files(output)
    run_nnx("convert", source, source, *options, status=int(is_stale))


def test_default_shape_follows_layout(tmp_path):
    run_nnx("convert", save_annotated_model(tmp_path / "m.tflite"), tmp_path / "out.tflite", "--layout", "nchw")
    model = load_tflite_model(tmp_path / "out.tflite")
    assert list(model.subgraphs[0].tensors[model.subgraphs[0].inputs[0]].shape) == [1, 3, 6, 7]
    assert b"min_runtime_version" not in get_metadata(tmp_path / "out.tflite")


@pytest.mark.parametrize(
    ("name", "stores_text"),
    [("m.onnx", True), ("m.xml", True), ("m.nnef", True), ("m.pb", False), ("m.saved_model", False),
     ("m.prototxt", False), ("m.caffe2", False)],
)  # fmt: skip
def test_other_formats_report_dropped_content(tmp_path, name, stores_text):
    report = convert_with_report(save_annotated_model(tmp_path / "m.tflite"), tmp_path / name, "--shape", "t0=1,6,7,3")
    dropped = "\n".join(report["dropped_content"])
    assert all(word in dropped for word in [*FILES, "TFLITE_METADATA", "unnamed metadata", "keys", "default sizes"])
    assert ("'author'" in dropped) == ("description" in dropped) != stores_text
    if stores_text:
        assert b"someone" in (tmp_path / name / "graph.nnef" if name == "m.nnef" else tmp_path / name).read_bytes()


def test_offloaded_partition_has_no_associated_files(tmp_path):
    output = tmp_path / "out.tflite"
    run_nnx("convert", save_annotated_model(tmp_path / "m.tflite"), output, "--offload-matching", "CONV_2D")
    assert_has_associated_files(output)
    assert output.read_bytes().count(b"associated files") == output.read_bytes().count(b"TFLITE_METADATA") == 1


def test_content_that_cannot_be_preserved_prevents_overwriting_source(tmp_path):
    path = save_annotated_model(tmp_path / "m.tflite", {b"OfflineMemoryAllocation": b"\0" * 16})
    assert "OfflineMemoryAllocation" in run_nnx("convert", path, path, status=1)
    path.write_bytes(save_annotated_model(path).read_bytes().replace(b"PK\1\2", b"PK\0\0"))
    assert "zip archive is damaged" in run_nnx("convert", path, path, status=1)
    graph = make_convolution()
    graph.model.subgraphs.append(graph.table)
    assert "1 subgraph that no signature calls" in run_nnx("convert", save_tflite(graph.model, path), path, status=1)


def make_fully_connected(**options):
    graph = make_tflite_graph()
    graph.add_op(
        "FULLY_CONNECTED",
        [ModelInput(make_random_tensor(1, 4)), make_random_tensor(2, 4), None],
        "FullyConnected",
        **options,
    )
    return graph


def test_option_without_rule_converts_only_to_tflite(tmp_path):
    source = save_tflite(make_fully_connected(quantSpec=[200, 0, 7]).model, tmp_path / "m.tflite")
    run_nnx("convert", source, tmp_path / "out.tflite")
    assert list(load_tflite_model(tmp_path / "out.tflite").subgraphs[0].operators[0].builtinOptions.quantSpec) == [
        200,
        0,
        7,
    ]
    assert "quant_spec" in run_nnx("convert", source, tmp_path / "out.onnx", status=1)
    graph = make_tflite_graph()
    graph.add_op(
        "FAKE_QUANT", [ModelInput(make_random_tensor(4))], "FakeQuant", min=-1.0, max=1.0, numBits=8, narrowRange=True
    )
    assert "narrow=1" in run_nnx("convert", save_tflite(graph.model, source), tmp_path / "out.onnx", status=1)


SCHEMA_TEXT = Path(schema.__file__).read_text()


def get_slot_count(table):
    return int(re.search(rf"def {table}Start\(builder\):\s+builder.StartObject\((\d+)\)", SCHEMA_TEXT)[1])


def add_next_slot(monkeypatch, table):
    """Makes the schema module write one extra field in each `table`, as a newer schema would. Returns its slot."""
    slot = get_slot_count(table)

    def start_table(builder):
        builder.StartObject(slot + 1)
        builder.PrependInt32Slot(slot, 1, 0)

    monkeypatch.setattr(schema, f"{table}Start", start_table)
    return slot


@pytest.mark.parametrize(
    "table",
    ["Model", "SubGraph", "Tensor", "QuantizationParameters", "Operator", "OperatorCode", "Conv2DOptions", "Buffer",
     "Metadata", "SignatureDef", "TensorMap"],
)  # fmt: skip
def test_field_of_newer_schema_is_rejected(tmp_path, monkeypatch, table):
    slot = add_next_slot(monkeypatch, table)
    source = save_annotated_model(tmp_path / "m.tflite")
    for name in ("out.tflite", "out.onnx"):
        assert f"slot {slot} of" in run_nnx("convert", source, tmp_path / name, status=1)


def get_option_tables():
    """Returns each builtin op in nnx's schema.hpp with the name of its options table and its fields."""
    text = (Path(__file__).parents[2] / "include/nnx/formats/tflite/schema.hpp").read_text()
    names = {code: name for name, code in vars(schema.BuiltinOptions).items() if isinstance(code, int)}
    rows = re.findall(r'\{"([A-Z0-9_ ]+)", (\d+),\s+"([^"]*)"\}', text)
    return [(op, names[int(code)], fields.split()) for ops, code, fields in rows for op in ops.split()]


def test_option_layouts_match_schema():
    type_letters = {"Int8": "b", "Bool": "b", "Int32": "i", "Float32": "f", "UOffsetTRelative": "lv"}
    tables = get_option_tables()
    assert len(tables) > 50
    for op, table, fields in tables:
        assert len(fields) == get_slot_count(table), op
        schema_fields = re.findall(
            rf"def {table}Add\w+\(.*\n\s+builder.Prepend(\w+?)Slot\((\d+), .*, (.*)\)", SCHEMA_TEXT
        )
        assert len(schema_fields) == sum(not field.startswith(":") for field in fields), op
        for field_type, slot, default in schema_fields:
            layout = fields[int(slot)].split(":")[1]
            assert layout[0] in type_letters[field_type] and float(layout[1:] or 0) == float(default), (op, slot)


def test_options_of_any_other_op_are_rejected(tmp_path, monkeypatch):
    """No builtin op that lacks a layout, with or without an import rule, is converted if it has an option."""
    add_next_slot(monkeypatch, "AbsOptions")
    resolved_by_reader = {"VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "DENSIFY", "STABLEHLO_COMPOSITE", "CUSTOM"}
    skipped = {op for op, _, _ in get_option_tables()} | resolved_by_reader
    names = [name for name in vars(schema.BuiltinOperator) if name.isupper() and name not in skipped]
    graph = make_tflite_graph()
    operand = graph.add_operand(ModelInput(make_random_tensor(2)))
    graph.table.outputs = [graph.add_op(name, [operand, operand], "Abs")[0] for name in names]
    source = save_tflite(graph.model, tmp_path / "m.tflite")
    for output in ("out.tflite", "out.onnx"):
        message = run_nnx("convert", source, tmp_path / output, status=1)
        assert f"{len(names)} blockers" in message

"""IR files: versions, ports, weights, state, and error messages for invalid files."""

import re
import resource
import signal
import sys

import numpy as np
import onnx
import pytest

from ..conformance.cases import Case
from ..conformance.openvino_runtime import CORE, openvino, run_openvino
from .openvino_models import ModelInput, make_layer, make_openvino_case, ops
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx

X = make_random_tensor(2, 64)
IMPORT_TARGETS = ["run", "onnx", "openvino"]


@pytest.fixture
def case(tmp_path):
    def build_model(x, weights):
        return ops.elu(ops.matmul(x, weights, False, False), 0.5)

    return make_openvino_case(tmp_path, build_model, ModelInput(X, [-1, 64]), make_random_tensor(64, 300))


def replace_in_file(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), flags=re.DOTALL)
    assert count > 0
    path.write_text(text)


def test_telemetry_module_is_a_stub():
    assert sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__ == "openvino.tools.ovc.telemetry_stub"


def test_fp16_weights_are_preserved(tmp_path):
    case = make_openvino_case(
        tmp_path,
        lambda x, w: ops.matmul(x, w, False, True),
        ModelInput(X),
        make_random_tensor(300, 64),
        compress_to_fp16=True,
    )
    check_targets(case, IMPORT_TARGETS)
    assert (tmp_path / "out.bin").stat().st_size == 300 * 64 * 2
    assert "decompression" in (tmp_path / "out.xml").read_text()
    assert (tmp_path / "out.onnx").stat().st_size < 300 * 64 * 3


def test_ir_10_ports_match_runtime(tmp_path):
    def build_model(x, w):
        top_k = ops.topk(x + w, i64(2), 1, "max", "value", "i64")
        top_k.friendly_name, x.friendly_name = "best", "data"
        return top_k

    path = make_openvino_case(
        tmp_path, build_model, ModelInput(np.float16(X)), np.float16(make_random_tensor(64))
    ).model
    replace_in_file(path, 'version="11"', 'version="10"')
    replace_in_file(path, r' (output_)?names="\w+"', "")
    expected = run_openvino(path, {"data": X})
    assert {name: array.dtype for name, array in expected.items()} == {"best.0": np.float32, "best.1": np.int32}
    check_targets(Case("source", path, [({"data": X}, expected)]), IMPORT_TARGETS)


def test_dynamic_dimensions_are_preserved(case, tmp_path):
    replace_in_file(case.model, r'shape="\?,64"', 'shape="1..8, 64"')
    feeds = {"x0": make_random_tensor(5, 64)}
    case.samples.append((feeds, run_openvino(case.model, feeds)))
    check_targets(case, IMPORT_TARGETS)
    check_targets(case, ["openvino"], ["--no-optimize"])
    run_nnx("convert", case.model, tmp_path / "fixed.xml", "--shape", "x0=3,64")
    assert list(CORE.read_model(tmp_path / "fixed.xml").output().shape) == [3, 300]


def test_names_and_metadata_are_escaped(tmp_path):
    source = make_onnx_case(tmp_path, "y = Relu(x) z = Identity(y) w = Identity(x)", {"x": X}, ["y", "z", "w"])
    model = onnx.load(source.model)
    names = {"x": 'a,b "<é>&', "y": "</net><!--", "z": "tab\t", "w": "back\\"}
    for node in model.graph.node:
        node.input[:], node.output[:] = ([names[name] for name in group] for group in (node.input, node.output))
    for port in [*model.graph.input, *model.graph.output]:
        port.name = names[port.name]
    entries = {"labels": 'cat\n"dog" & <bird>', "model_info/type": "ssd", "model_info/size": "3"}
    onnx.helper.set_model_props(model, entries)
    onnx.save(model, source.model)
    source.samples = [tuple({names[name]: array for name, array in group.items()} for group in source.samples[0])]
    check_targets(source, ["openvino", "openvino+onnx"])
    converted = CORE.read_model(tmp_path / "out.xml")
    assert [port.any_name for port in [*converted.inputs, *converted.outputs]] == [
        names["x"],
        names["y"],
        "tab_",
        "back_",
    ]
    assert {key: converted.get_rt_info(key.split("/")).astype(str) for key in entries} == entries
    assert {entry.key: entry.value for entry in onnx.load(tmp_path / "back.onnx").metadata_props} == entries


def test_variable_roundtrips_through_state_ports(tmp_path):
    x = ops.parameter([2], np.float32)
    total = ops.read_value(ops.constant(f32([10, 20])), "total", np.float32, [2]) + x
    result = ops.result(ops.relu(total))
    x.output(0).set_names({"x"})
    result.output(0).set_names({"y"})
    openvino.save_model(openvino.Model([result], [ops.assign(total, "total")], [x]), tmp_path / "source.xml", False)
    run_nnx("convert", tmp_path / "source.xml", tmp_path / "out.onnx")
    graph = onnx.load(tmp_path / "out.onnx").graph
    assert [port.name for port in [*graph.input, *graph.output]] == ["x", "total", "y", "total_next"]
    run_nnx("convert", tmp_path / "source.xml", tmp_path / "out.xml")
    assert run_openvino(tmp_path / "out.xml", {"x": f32([1, 2])}, call_count=3)["y"].tolist() == [13, 26]


def test_unknown_layer_converts_only_to_openvino(tmp_path):
    case = make_openvino_case(
        tmp_path, lambda x: ops.abs(make_layer("Inverse", 14, [x], adjoint=True)), ModelInput(make_random_tensor(3, 3))
    )
    check_targets(case, ["openvino"])
    assert "Inverse of opset14" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("<layers>", "<layers><!-- <layer id='0'> --><?note </layers> ?>").replace('"', "'"),
        lambda text: text.replace("<dim>", "<dim>\n ").replace('shape="64, 300"', 'shape=" 64 ,300 "'),
        lambda text: text.replace('"Elu"', '"ELU"').replace('"false"', '"False"').replace('"y0"', '"y0,z"'),
    ],
)
def test_xml_formatting_variants(case, tmp_path, reformat):
    (tmp_path / "MODEL.XML").write_bytes(reformat(case.model.read_text()).encode())
    case.model.with_suffix(".bin").rename(tmp_path / "MODEL.BIN")
    case.model = tmp_path / "MODEL.XML"
    check_targets(case, ["run"])


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ('version="11"', 'version="7"', "IR version 7"),
        ('version="11"', 'version="12"', "IR version 12"),
        ("</edges>.*", "", "not well-formed XML"),
        ("<net ", "<!DOCTYPE net [<!ENTITY a 'b'>]><net ", "document type"),
        ("<layers>", "<layers>" + "<a b='/>'>" * 100_000, "nest more than"),
        (r"(</?)net\b", r"\1annotation", "root element is 'annotation'"),
        ('offset="0"', 'offset="4"', "is truncated"),
        ('offset="0"', 'offset="-4"', "is truncated"),
        ('size="76800"', 'size="4"', "needs 76800 bytes"),
        ('shape="64, 300"', 'shape="4611686018427387904,4"', "2^48 elements"),
        ('element_type="f32" shape', 'element_type="nf4" shape', "element type 'nf4'"),
        ('alpha="0.5"', 'alpha="0,5"', "alpha is '0,5'; expected a number"),
        ('from-layer="0"', 'from-layer="9"', "no such port exists"),
        ('<edge from-layer="0"[^>]*>', "", "no edge leads"),
        ('from-layer="0" from-port="0"', 'from-layer="3" from-port="1"', "cycle"),
        ('layer id="1"', 'layer id="0"', "used twice"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_file_error_message(case, tmp_path, pattern, replacement, message):
    replace_in_file(case.model, pattern, replacement)
    assert message in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


def test_missing_weights_are_reported(case, tmp_path):
    case.model.with_suffix(".bin").unlink()
    assert "source.bin" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_in_place_conversion(case, tmp_path):
    run_nnx("convert", case.model, case.model)
    first_contents = read_files(tmp_path)
    run_nnx("convert", case.model, case.model)
    assert read_files(tmp_path) == first_contents
    assert set(first_contents) == {"source.xml", "source.bin"}
    check_targets(case, ["run"])


def test_failed_write_preserves_xml_and_bin(case, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    original_contents = read_files(tmp_path)
    assert "source.bin" in run_nnx("convert", case.model, case.model, status=1, preexec_fn=limit_file_size)
    assert "path of its weights file" in run_nnx(
        "convert", case.model, tmp_path / "source.bin", "--to", "openvino", status=1
    )
    assert read_files(tmp_path) == original_contents

"""Edge cases of TFLite import and export."""

import json

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from ..conformance.cases import Case
from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import create_onnx_session
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .tflite_models import (
    ModelInput,
    StateVariable,
    Subgraph,
    i32,
    list_op_names,
    list_op_versions,
    load_tflite_model,
    make_tflite_case,
    make_tflite_graph,
    save_tflite,
)

ALL_TARGETS = ["run", "onnx", "tflite", "nnef"]


def convert_and_check(directory, body, feeds, options=(), **model_options):
    """Converts an ONNX model to TFLite, checks the result, and returns its path."""
    check_targets(make_onnx_case(directory, body, feeds, **model_options), ["tflite", "tflite+onnx"], options)
    return directory / "out.tflite"


def test_same_padding_is_used_only_where_exact(tmp_path):
    image = {"x": make_random_tensor(1, 2, 4, 4)}
    pool = "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[{}]>(x)"
    assert "PADV2" in list_op_names(convert_and_check(tmp_path, pool.format("1,1,1,1"), image))
    assert list_op_names(convert_and_check(tmp_path, pool.format("0,0,1,1"), image)) == [
        "TRANSPOSE",
        "MAX_POOL_2D",
        "TRANSPOSE",
    ]


def test_per_channel_bias_and_minimum_op_versions(tmp_path):
    weights = {"w": make_random_tensor(3, 2, 1, 1), "m": make_random_tensor(12, 2), "b": f32([1])}
    body = "c = Conv(x, w) r = Relu(c) f = Flatten(r) p = MatMul(f, m) y = Add(p, b)"
    path = convert_and_check(
        tmp_path, body, {"x": make_random_tensor(1, 2, 2, 2)}, ["--layout", "nhwc"], weights=weights
    )
    assert list_op_versions(path) == [("CONV_2D", 1), ("RESHAPE", 1), ("FULLY_CONNECTED", 1)]
    graph = load_tflite_model(path).subgraphs[0]
    assert [list(graph.tensors[graph.operators[index].inputs[2]].shape) for index in (0, 2)] == [[3], [2]]


def test_ranks_are_lowered(tmp_path):
    path = convert_and_check(
        tmp_path, "y = Transpose<perm=[0,1,3,2,4,5]>(x)", {"x": make_random_tensor(1, 2, 2, 7, 7, 8)}
    )
    graph = load_tflite_model(path).subgraphs[0]
    assert len(graph.tensors[graph.operators[list_op_names(path).index("TRANSPOSE")].inputs[0]].shape) == 4
    convert_and_check(
        tmp_path, "y = Transpose<perm=[6,4,2,0,5,3,1]>(x)", {"x": make_random_tensor(2, 3, 2, 3, 2, 3, 2)}
    )
    convert_and_check(
        tmp_path, "y = Mul(x, z)", {"x": make_random_tensor(2, 1, 2, 1, 2, 3), "z": make_random_tensor(3, 1, 2, 1, 3)}
    )


def test_port_order_signature_and_metadata(tmp_path):
    feeds = {"b": make_random_tensor(2), "a": make_random_tensor(2, seed=1)}
    case = make_onnx_case(tmp_path, "difference = Sub(b, a) total = Add(b, a)", feeds, ["difference", "total"])
    model = onnx.load(case.model)
    model.metadata_props.add(key="licence", value="MIT")
    onnx.save(model, case.model)
    check_targets(case, ["tflite", "tflite+onnx"])
    results = Interpreter(str(tmp_path / "out.tflite")).get_signature_runner("serving_default")(**feeds)
    np.testing.assert_allclose(results["difference"], feeds["b"] - feeds["a"])
    assert {entry.key: entry.value for entry in onnx.load(tmp_path / "back.onnx").metadata_props} == {"licence": "MIT"}


def test_both_opcode_fields(tmp_path):
    graph = make_tflite_graph()
    graph.add_op(
        "CONV_2D",
        [ModelInput(make_random_tensor(1, 3, 3, 2)), make_random_tensor(2, 2, 2, 2), make_random_tensor(2)],
        "Conv2D",
        strideW=1,
        strideH=1,
    )
    graph.model.operatorCodes[0].builtinCode = 0
    check_targets(make_tflite_case(tmp_path, graph), ALL_TARGETS)
    (code,) = load_tflite_model(
        convert_and_check(tmp_path, "y = Gelu(x)", {"x": make_random_tensor(3)}, opset=20)
    ).operatorCodes
    assert (code.builtinCode, code.deprecatedBuiltinCode) == (150, 127)


def test_weights_by_offset(tmp_path):
    graph = make_tflite_graph()
    graph.add_op("ADD", [ModelInput(make_random_tensor(4)), make_random_tensor(4, seed=1)])
    case = make_tflite_case(tmp_path, graph)
    table = graph.model.buffers[1]
    content, table.data, table.offset, table.size = table.data.tobytes(), None, 1024, 16
    case.model.write_bytes(save_tflite(graph.model, case.model).read_bytes().ljust(1024, b"\0") + content)
    check_targets(case, ALL_TARGETS)
    assert all(table.offset == 0 for table in load_tflite_model(tmp_path / "out.tflite").buffers)


def test_sparse_weights_in_blocks(tmp_path):
    graph = make_tflite_graph()
    (dense,) = graph.add_op("DENSIFY", [f32([1, 2, 3, 4, 5, 6])])
    graph.add_op("ADD", [ModelInput(make_random_tensor(2, 4)), dense])
    levels = [schema.DimensionMetadataT() for _ in range(3)]
    levels[0].denseSize = levels[2].denseSize = 2
    levels[1].format = levels[1].arraySegmentsType = levels[1].arrayIndicesType = 1
    levels[1].arraySegments, levels[1].arrayIndices = schema.Int32VectorT([0, 1, 3]), schema.Int32VectorT([1, 0, 1])
    table = graph.table.tensors[0]
    table.shape, table.sparsity = [2, 4], schema.SparsityParametersT([0, 1, 2], [1], levels)
    check_targets(make_tflite_case(tmp_path, graph), ALL_TARGETS)


def test_state_persists_between_calls(tmp_path):
    graph = make_tflite_graph()
    x, state = make_random_tensor(2, 4), StateVariable(np.zeros((2, 3), np.float32))
    graph.add_op(
        "RNN",
        [ModelInput(x), make_random_tensor(3, 4), make_random_tensor(3, 3), make_random_tensor(3), state],
        "RNN",
        fusedActivationFunction=4,
    )
    case = make_tflite_case(tmp_path, graph)
    check_targets(case, ["onnx", "tflite"])

    def get_second_call_output(path):
        interpreter = Interpreter(str(path))
        interpreter.allocate_tensors()
        for _ in range(2):
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
            interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    session = create_onnx_session(tmp_path / "out.onnx")
    first_output, next_state = session.run(None, {"t0": x})
    expected = get_second_call_output(case.model)
    assert not np.allclose(first_output, expected)
    np.testing.assert_allclose(session.run(None, {"t0": x, "t4": next_state})[0], expected, atol=1e-5)
    np.testing.assert_allclose(get_second_call_output(tmp_path / "out.tflite"), expected, atol=1e-5)


def test_signatures(tmp_path):
    graph = make_tflite_graph()
    graph.add_op("NEG", [ModelInput(make_random_tensor(3))])
    Subgraph(graph.model).add_op("EXP", [ModelInput(make_random_tensor(3))])
    ports = [schema.TensorMapT("x", 0)], [schema.TensorMapT("y", 1)]
    graph.model.signatureDefs = [
        schema.SignatureDefT(*ports, key, index) for index, key in enumerate(["minus", "power"])
    ]
    path = save_tflite(graph.model, tmp_path / "source.tflite")
    assert "only 'minus' is read" in run_nnx("convert", path, tmp_path / "out.onnx")
    run_nnx("convert", path, tmp_path / "out.tflite", "--signature", "power")
    assert Interpreter(str(tmp_path / "out.tflite")).get_signature_runner("power")(x=f32([0, 0, 0]))["y"][0] == 1
    assert "'minus', 'power'" in run_nnx("inspect", path, "--signature", "other", status=1)


def test_reshaped_and_reused_tensor_is_not_overwritten(tmp_path):
    body = "a = Neg(x) b = Add(a, one) v = Reshape(b, flat) c = Mul(v, w) y = Exp(c) z = Sin(b)"
    weights = {"one": f32(1), "flat": i64([6]), "w": make_random_tensor(6)}
    convert_and_check(tmp_path, body, {"x": make_random_tensor(2, 3)}, expected=["y", "z"], weights=weights)


def test_infinities_of_mask_reach_output(tmp_path):
    convert_and_check(
        tmp_path, "y = Add(x, mask)", {"x": make_random_tensor(2, 2)}, weights={"mask": f32([0, -np.inf])}
    )


def test_dynamic_dimensions_and_loops(tmp_path):
    weights = {"w": make_random_tensor(1, 12, 4), "r": make_random_tensor(1, 12, 3)}
    shapes = {"x": ["time", "batch", 4], "y": ["time", 1, "batch", 3]}
    path = convert_and_check(
        tmp_path, "y = LSTM<hidden_size=3>(x, w, r)", {"x": make_random_tensor(5, 2, 4)}, weights=weights, shapes=shapes
    )
    assert "WHILE" in list_op_names(path)
    assert list(load_tflite_model(path).subgraphs[0].tensors[0].shapeSignature) == [-1, -1, 4]


@pytest.mark.parametrize("spatial_shape", [(5,), (3, 3), (3, 4, 3)])
def test_layouts(tmp_path, spatial_shape):
    kernel = [2] * len(spatial_shape)
    body = "c = Conv(x, w) s = Softmax<axis=1>(c) p = ConvTranspose(s, w) y = Concat<axis=1>(p, x)"
    case = make_onnx_case(
        tmp_path,
        body,
        {"x": make_random_tensor(1, 3, *spatial_shape)},
        weights={"w": make_random_tensor(3, 3, *kernel)},
    )
    check_targets(case, ["tflite"])
    assert list_op_names(tmp_path / "out.tflite").count("TRANSPOSE") == 2
    check_targets(case, ["tflite"], ["--layout", "nhwc", "--verify"])
    assert "TRANSPOSE" not in list_op_names(tmp_path / "out.tflite")
    permutation = [0, *range(2, len(spatial_shape) + 2), 1]
    assert json.loads((tmp_path / "report.json").read_text())["permutations"]["y"] == permutation
    run_nnx("verify", case.model, tmp_path / "out.tflite", "--report", tmp_path / "report.json")
    run_nnx("verify", case.model, tmp_path / "out.tflite", status=1)
    run_nnx("convert", tmp_path / "out.tflite", tmp_path / "back.onnx", "--layout", "x=nchw", "--layout", "y=nchw")
    check_targets(Case("back", tmp_path / "back.onnx", case.samples), ["onnx"])
    assert "Transpose" not in list_op_types(tmp_path / "back.onnx")


def test_unknown_op_is_preserved_and_blocks_other_formats(tmp_path):
    graph = make_tflite_graph()
    graph.add_op("DILATE", [ModelInput(i32([-8, 8])), i32([2]), i32(0)], types=[np.int32])
    case = make_tflite_case(tmp_path, graph)
    check_targets(case, ["tflite"])
    assert "DILATE making 't3'" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)
    assert list(run_tflite(tmp_path / "out.tflite", graph.feeds)["t3"]) == [-8, 0, 8]


def test_shared_weights_are_stored_once(tmp_path):
    weights = {"w": make_random_tensor(200, 200) / 10}
    path = convert_and_check(
        tmp_path, "a = MatMul(x, w) b = Tanh(a) y = MatMul(b, w)", {"x": make_random_tensor(1, 200)}, weights=weights
    )
    assert list_op_names(path) == ["FULLY_CONNECTED", "TANH", "FULLY_CONNECTED"]
    assert path.stat().st_size < 1.1 * weights["w"].nbytes


@pytest.mark.parametrize("op_type", ["Asinh", "Atanh"])
def test_inverse_hyperbolic_function_near_zero(tmp_path, op_type):
    check_targets(make_onnx_case(tmp_path, f"y = {op_type}(x)", {"x": f32([4e-7, -3e-7, 1e-7, 0])}), ["tflite"])

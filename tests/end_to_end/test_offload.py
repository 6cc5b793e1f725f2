"""--offload and --keep-unsupported, with each partition run in its own runtime."""

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from .support import f32, list_op_types, make_onnx_case, make_onnx_model, make_random_tensor, run_nnx
from .tflite_models import list_op_names, load_tflite_model, save_tflite

# TFLite lacks MaxRoiPool. The first two are independent; the third depends on them through TFLite ops.
ROI_POOL_BODY = """c = Conv(x, w) g = Abs(rois) a = MaxRoiPool<pooled_shape=[4,5]>(c, g)
              b = MaxRoiPool<pooled_shape=[4,5]>(x, g) s = Add(a, b) r = Relu(s)
              t = MaxRoiPool<pooled_shape=[4,5]>(r, g) y = Mul(t, c)"""


@pytest.fixture
def roi_pool_case(tmp_path):
    feeds = {"x": make_random_tensor(1, 3, 4, 5), "rois": f32([[0, 1, 0, 4, 2]])}
    return make_onnx_case(tmp_path, ROI_POOL_BODY, feeds, weights={"w": make_random_tensor(3, 3, 1, 1)})


def run_partitioned(path, feeds, temporary_directory):
    """Runs each builtin op in LiteRT, as a model of its own, and each custom op's model in ONNX Runtime."""
    model = load_tflite_model(path)
    graph = model.subgraphs[0]
    tensor_values = dict(zip(graph.inputs, feeds.values(), strict=True))
    outputs = list(graph.outputs)
    for name, operator in zip(list_op_names(path), list(graph.operators), strict=True):
        input_indices = list(dict.fromkeys(index for index in operator.inputs if index in tensor_values))
        if name == "CUSTOM":
            assert model.operatorCodes[operator.opcodeIndex].customCode == b"NnxOffload_onnx"
            (temporary_directory / "part.onnx").write_bytes(
                model.buffers[graph.tensors[operator.inputs[0]].buffer].data.tobytes()
            )
            onnx.checker.check_model(temporary_directory / "part.onnx")
            results = run_onnx_runtime(
                temporary_directory / "part.onnx",
                {f"input_{i}": tensor_values[item] for i, item in enumerate(input_indices)},
            )
        else:
            graph.operators, graph.inputs, graph.outputs, model.signatureDefs = (
                [operator],
                input_indices,
                operator.outputs,
                None,
            )
            results = run_tflite(
                save_tflite(model, temporary_directory / "part.tflite"),
                {graph.tensors[item].name.decode(): tensor_values[item] for item in input_indices},
            )
        tensor_values |= zip(operator.outputs, results.values(), strict=True)
    return [tensor_values[index] for index in outputs]


def test_partitioned_model_matches_source(tmp_path, roi_pool_case):
    assert "--offload" in run_nnx("convert", roi_pool_case.model, tmp_path / "out.tflite", status=1)
    stdout = run_nnx("convert", roi_pool_case.model, tmp_path / "out.tflite", "--offload", "--verify")
    assert "subgraph 2 is offloaded as onnx: MaxRoiPool" in stdout
    assert list_op_names(tmp_path / "out.tflite").count("CUSTOM") == 2
    feeds, expected = roi_pool_case.samples[0]
    np.testing.assert_allclose(run_partitioned(tmp_path / "out.tflite", feeds, tmp_path)[0], expected["y"], atol=1e-5)


def test_patterns_extend_offloaded_partition(tmp_path, roi_pool_case):
    run_nnx(
        "convert",
        roi_pool_case.model,
        tmp_path / "out.tflite",
        "--offload",
        "--offload-matching",
        "Add",
        "--offload-matching",
        "Re?u",
    )
    assert list_op_names(tmp_path / "out.tflite").count("CUSTOM") == 1
    feeds, expected = roi_pool_case.samples[0]
    np.testing.assert_allclose(run_partitioned(tmp_path / "out.tflite", feeds, tmp_path)[0], expected["y"], atol=1e-5)


def test_pattern_that_matches_nothing_is_rejected(tmp_path, roi_pool_case):
    assert "matches the pattern 'Softmax'" in run_nnx(
        "convert", roi_pool_case.model, tmp_path / "out.onnx", "--offload-matching", "Softmax", status=1
    )


@pytest.mark.parametrize("target", ["onnx", "nnef", "pb", "saved_model", "xml", "caffe2"])
def test_evaluator_runs_offloaded_partitions(tmp_path, roi_pool_case, target):
    converted = tmp_path / f"out.{target}"
    run_nnx("convert", roi_pool_case.model, converted, "--offload-matching", "MaxRoiPool")
    assert "2 NnxOffload" in run_nnx("inspect", converted).replace("nnx.", "") or target == "nnef"
    run_nnx("verify", roi_pool_case.model, converted)


@pytest.mark.parametrize("source", ["tflite", "nnef", "pb", "saved_model", "xml", "prototxt", "caffe2"])
def test_partitions_use_source_format(tmp_path, source):
    case = make_onnx_case(
        tmp_path,
        "c = Conv(x, w) t = Tanh(c) y = Relu(t)",
        {"x": make_random_tensor(1, 3, 4, 5)},
        weights={"w": make_random_tensor(3, 3, 1, 1)},
    )
    run_nnx("convert", case.model, tmp_path / f"middle.{source}")
    stdout = run_nnx("convert", tmp_path / f"middle.{source}", tmp_path / "out.onnx", "--offload-matching", "conv")
    assert "offloaded as onnx" not in stdout
    assert list_op_types(tmp_path / "out.onnx")[-2:] == ["Tanh", "Relu"]
    run_nnx("verify", case.model, tmp_path / "out.onnx")


def write_model_with_unknown_op(directory, attributes):
    feeds = {"x": make_random_tensor(2, 3)}
    model = make_onnx_model(f"a = Relu(x) b = local.Warp<{attributes}>(a) y = Neg(b)", feeds, {"y": feeds["x"]})
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [2, 3]))
    onnx.save(model, directory / "source.onnx")
    return directory / "source.onnx"


def test_unknown_op_is_copied_with_its_attributes(tmp_path):
    source = write_model_with_unknown_op(tmp_path, 'count=3, gain=2.0, mode="a b", sizes=[1,2], gains=[0.5,1.0]')
    run_nnx("convert", source, tmp_path / "out.tflite", "--keep-unsupported")
    model = load_tflite_model(tmp_path / "out.tflite")
    operator = model.subgraphs[0].operators[1]
    assert list_op_names(tmp_path / "out.tflite") == ["RELU", "CUSTOM", "NEG"]
    assert model.operatorCodes[operator.opcodeIndex].customCode == b"local.Warp"
    options = flexbuffers.Loads(operator.customOptions.tobytes())
    assert options == {"count": 3, "gain": 2.0, "mode": "a b", "sizes": [1, 2], "gains": [0.5, 1.0]}
    assert isinstance(options["gain"], float)
    assert model.subgraphs[0].tensors[operator.outputs[0]].type == schema.TensorType.FLOAT32


def test_khronos_parses_copied_op(tmp_path):
    import nnef

    run_nnx(
        "convert",
        write_model_with_unknown_op(tmp_path, 'gain=2.0, mode="m", sizes=[1,2]'),
        tmp_path / "out.nnef",
        "--keep-unsupported",
    )
    copied = nnef.load_graph(str(tmp_path / "out.nnef")).operations[2]
    assert (copied.name, dict(copied.attribs)) == ("local_Warp", {"gain": f32(2), "mode": "m", "sizes": [1, 2]})


def test_attribute_that_cannot_be_copied_is_not_dropped(tmp_path):
    source = write_model_with_unknown_op(tmp_path, "table=float[2]{1.0, 2.0}")
    assert "local.Warp" in run_nnx("convert", source, tmp_path / "out.tflite", "--keep-unsupported", status=1)
    run_nnx("convert", source, tmp_path / "out.tflite", "--offload")


def test_partition_grows_until_outputs_are_typed(tmp_path):
    feeds = {"x": make_random_tensor(2, 3)}
    onnx.save(
        make_onnx_model("a = Relu(x) b = local.Warp(a) y = Neg(b)", feeds, {"y": feeds["x"]}), tmp_path / "source.onnx"
    )
    assert "needs the type of output 0" in run_nnx(
        "convert", tmp_path / "source.onnx", tmp_path / "out.tflite", "--keep-unsupported", status=1
    )
    assert "Warp, Neg" in run_nnx("convert", tmp_path / "source.onnx", tmp_path / "out.tflite", "--offload")
    assert list_op_names(tmp_path / "out.tflite") == ["RELU", "CUSTOM"]

"""Checks that no import rule silently skips an attribute in the schemas of ONNX or ONNX Runtime."""

import re
import subprocess
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from ..conformance.cases import list_node_test_directories, load_node_case
from ..conformance.onnx_runtime import run_onnx_reference, run_onnx_runtime
from ..conformance.runner import NNX, find_mismatch
from .support import check_targets, f32, make_onnx_case, make_random_tensor, run_nnx

TENSORS = {
    "x": make_random_tensor(2, 4, 16),
    "image": make_random_tensor(1, 2, 4, 4),
    "grid": make_random_tensor(1, 3, 3, 2),
    "matrix": make_random_tensor(16, 3),
    "filter": make_random_tensor(2, 4, 3),
    "v": make_random_tensor(16),
    "qkv": make_random_tensor(16, 48) / 4,
    "qkv_bias": make_random_tensor(48),
    "q": np.uint8(make_random_tensor(2, 4, 16) * 30 + 128),
    "q_matrix": np.uint8(make_random_tensor(16, 16) * 30 + 128),
    "packed": np.uint8(make_random_tensor(3, 1, 8) * 30 + 128),
    "block_scales": make_random_tensor(3),
    "row_scales": make_random_tensor(16, 1),
    "s": f32(0.05),
    "z": np.uint8(128),
    "ids": np.int32([[1, 0, 3]]),
    "c": make_random_tensor(2, 4, 16) > 0,
    "rois": f32([[0, 0, 0, 3, 3]]),
    "table": make_random_tensor(4, 16),
    "last": np.int32([3, 3]),
    "total": np.int32(4),
    "first": np.int64([0]),
    "angles": make_random_tensor(4, 4),
}
MICROSOFT_NODES = """Attention<num_heads=2>(x, qkv, qkv_bias)
    BiasGelu(x, v)
    DequantizeLinear(q, s, z)
    DynamicQuantizeMatMul(x, q_matrix, s, z)
    EmbedLayerNormalization(ids, , table, table, , v, v)
    FastGelu(x)
    FusedConv<activation="Relu">(x, filter)
    FusedGemm<activation="Relu">(table, matrix)
    FusedMatMul(x, matrix)
    GatherBlockQuantized<block_size=16, bits=8>(q_matrix, ids, row_scales)
    Gelu(x)
    GridSample(image, grid)
    GroupQueryAttention<num_heads=2, kv_num_heads=2>(x, x, x, , , last, total)
    MatMulIntegerToFloat(q, q_matrix, s, s, z, z)
    MatMulNBits<K=16, N=3, bits=4, block_size=16>(x, packed, block_scales)
    MultiHeadAttention<num_heads=2>(x, x, x)
    QGemm(q_matrix, s, z, q_matrix, s, z)
    QLinearAdd(q, s, z, q, s, z, s, z)
    QLinearAveragePool<kernel_shape=[2]>(q, s, z, s, z)
    QLinearConcat<axis=1>(s, z, q, s, z, q, s, z)
    QLinearGlobalAveragePool(q, s, z, s, z)
    QLinearLeakyRelu(q, s, z, s, z)
    QLinearMul(q, s, z, q, s, z, s, z)
    QLinearSigmoid(q, s, z, s, z)
    QLinearSoftmax<opset=13>(q, s, z, s, z)
    QLinearWhere(c, q, s, z, q, s, z, s, z)
    QuantizeLinear(x, s, z)
    QuickGelu(x)
    RotaryEmbedding(x, first, angles, angles)
    SkipLayerNormalization(x, x, v)
    SkipSimplifiedLayerNormalization(x, x, v)"""
SEQUENCE = "e = SequenceConstruct(x, x) i = Constant<value_int=0>()"
EXAMPLES = {re.match(r"\w+", node)[0]: node for node in map(str.strip, MICROSOFT_NODES.splitlines())}
EXAMPLES = {f"com.microsoft.{name}": f"y = com.microsoft.{node}" for name, node in EXAMPLES.items()} | {
    "ConcatFromSequence": f"{SEQUENCE} y = ConcatFromSequence<axis=1>(e)",
    "GlobalLpPool": "y = GlobalLpPool(x)",
    "MaxRoiPool": "y = MaxRoiPool<pooled_shape=[2,2]>(image, rois)",
    "Optional": "o = Optional(x) y = OptionalGetElement(o)",
    "RandomNormal": "y = RandomNormal<dtype=1, shape=[2,3]>()",
    "RandomNormalLike": "y = RandomNormalLike<dtype=1>(x)",
    "RandomUniform": "y = RandomUniform<dtype=1, shape=[2,3]>()",
    "RandomUniformLike": "y = RandomUniformLike<dtype=1>(x)",
    "SequenceEmpty": "e = SequenceEmpty() f = SequenceInsert(e, x) y = ConcatFromSequence<axis=1>(f)",
    "SequenceMap": f"""{SEQUENCE} m = SequenceMap<body = g (float[] a) => (float[] b) {{ b = Neg(a) }}>(e)
                       y = SequenceAt(m, i)""",
    "SimplifiedLayerNormalization": "y = SimplifiedLayerNormalization(x, v)",
    "SplitToSequence": "e = SplitToSequence(x) y = ConcatFromSequence<axis=0>(e)",
}
"""Graph bodies for the ops that have attributes but no ONNX node test."""
EXAMPLES["com.microsoft.EmbedLayerNormalization"] = "y, l" + EXAMPLES["com.microsoft.EmbedLayerNormalization"][1:]
EXAMPLES["com.microsoft.GroupQueryAttention"] = "y, k, w" + EXAMPLES["com.microsoft.GroupQueryAttention"][1:]
SEPARATELY_TESTED_OPS = {"Expm1", "GeGLU", "GroupedMatMul", "Log1p", "LogCumSumExp", "Pack", "SwiGLU", "Unpack"}
"""These are newer than the pinned onnx package, and the next needs another domain."""
SEPARATELY_TESTED_OPS.add("ai.onnx.ml.LabelEncoder")


def get_op_name(domain, op_type):
    return f"{domain}.{op_type}" if domain else op_type


@cache
def list_imported_ops():
    listing = re.search(r"onnx reads \d+ ops:\n((?:  .*\n)+)", run_nnx("ops"))[1]
    return re.findall(r"[\w.]+", listing)


@cache
def load_schema_attributes():
    """For each op and version, each attribute's type and default value."""
    attributes = {}
    for schema in [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]:
        by_version = attributes.setdefault(get_op_name(schema.domain, schema.name), {})
        for name, attribute in schema.attributes.items():
            default = AttributeProto.FromString(attribute._default_value)
            by_version.setdefault(schema.since_version, {})[name] = (int(attribute.type), default)
        by_version.setdefault(schema.since_version, {})
    return attributes


@cache
def index_node_tests():
    """For each op, its node tests of one node, those with the fewest attributes first."""
    tests = {}
    for directory in list_node_test_directories():
        nodes = onnx.load(directory / "model.onnx").graph.node
        if len(nodes) == 1:
            tests.setdefault(nodes[0].op_type, []).append((len(nodes[0].attribute), directory))
    return {name: [directory for _, directory in sorted(entries)] for name, entries in tests.items()}


def run_in_nnx(path, feeds):
    """Returns the outputs, or the error message if nnx rejects the model."""
    np.savez(path.with_name("feeds.npz"), **feeds)
    command = [NNX, "run", path, "--feed", path.with_name("feeds.npz"), "--save", path.with_name("results.npz")]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert process.returncode in (0, 1), process.stderr
    return process.stderr if process.returncode else dict(np.load(path.with_name("results.npz")))


def find_example(op_name, directory):
    """Returns a case that contains the op and that nnx can run, with the outputs of that run."""
    if op_name in EXAMPLES:
        weights = {name: np.asarray(array) for name, array in TENSORS.items() if name != "x"}
        cases = [make_onnx_case(directory, EXAMPLES[op_name], {"x": TENSORS["x"]}, weights=weights)]
    else:
        cases = (load_node_case(path, directory) for path in index_node_tests()[op_name])
    results = ((case, run_in_nnx(case.model, case.samples[0][0])) for case in cases)
    return next((case, result) for case, result in results if isinstance(result, dict))


def make_changed_attribute(name, attribute_type, current):
    if attribute_type == AttributeProto.INT:
        return helper.make_attribute(name, 0 if current.i == 1 else 1)
    if attribute_type == AttributeProto.FLOAT:
        return helper.make_attribute(name, 2 * current.f + 0.5)
    if attribute_type == AttributeProto.STRING:
        return helper.make_attribute(name, "other")
    if attribute_type == AttributeProto.INTS:
        return helper.make_attribute(name, [number + 1 for number in current.ints] or [2, 2])
    return helper.make_attribute(name, [0.5]) if attribute_type == AttributeProto.FLOATS else None


def run_in_any_runtime(path, feeds):
    """Returns the outputs from ONNX Runtime or else the reference runtime, or None if the model is invalid."""
    for run in (run_onnx_runtime, run_onnx_reference):
        try:
            return run(path, feeds)
        except Exception as error:
            if "NOT_IMPLEMENTED" not in str(error):
                break
    return None


def check_attributes(op_name, directory):
    case, baseline = find_example(op_name, directory)
    feeds, source = case.samples[0][0], onnx.load(case.model)
    index, node = next(x for x in enumerate(source.graph.node) if get_op_name(x[1].domain, x[1].op_type) == op_name)
    opset = next(entry.version for entry in source.opset_import if entry.domain == node.domain)
    by_version = load_schema_attributes()[op_name]
    source_attributes = {attribute.name: attribute for attribute in node.attribute}
    path = directory / "changed.onnx"

    def run_with_attribute(attribute):
        model = onnx.ModelProto.FromString(source.SerializeToString())
        model.graph.node[index].ClearField("attribute")
        model.graph.node[index].attribute.extend((source_attributes | {attribute.name: attribute}).values())
        onnx.save(model, path)
        return run_in_nnx(path, feeds)

    def is_unchanged(result):
        return isinstance(result, dict) and not find_mismatch(result, baseline, set())

    assert op_name == "Constant" or "unknown_attribute=3" in run_with_attribute(
        helper.make_attribute("unknown_attribute", 3)
    )
    for name, (attribute_type, default) in by_version[max(v for v in by_version if v <= opset)].items():
        default.name = name
        if default.type and name not in source_attributes:
            assert is_unchanged(run_with_attribute(default)), f"{op_name} mishandles the default of {name}"
        changed_attribute = make_changed_attribute(name, attribute_type, source_attributes.get(name, default))
        # Any order of an unsorted TopK is valid.
        if (
            changed_attribute
            and (op_name, name) != ("TopK", "sorted")
            and is_unchanged(run_with_attribute(changed_attribute))
            and (expected := run_in_any_runtime(path, feeds))
        ):
            assert not find_mismatch(baseline, expected, {"quantized"} if "Q" in op_name else set()), (
                f"{op_name} ignores {name}"
            )


@pytest.mark.parametrize("shard", range(4))
def test_each_attribute_is_read_irrelevant_or_rejected(tmp_path, shard):
    for op_name in list_imported_ops()[shard::4]:
        if op_name in SEPARATELY_TESTED_OPS:
            continue
        if any(set(attributes) - {"consumed_inputs"} for attributes in load_schema_attributes()[op_name].values()):
            check_attributes(op_name, tmp_path)


def test_node_with_unread_attribute_is_preserved(tmp_path):
    feeds = {"x": make_random_tensor(3)}
    case = make_onnx_case(tmp_path, "y = Selu<unknown_attribute=3>(x)", feeds, {"y": feeds["x"]})
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx").graph.node[0].attribute == onnx.load(case.model).graph.node[0].attribute
    assert "unknown_attribute=3" in run_nnx("convert", case.model, tmp_path / "out.tflite", status=1)


def test_attributes_of_old_opsets_that_have_no_effect(tmp_path):
    body = "a = Relu<consumed_inputs=[0]>(x) y = Add<broadcast=1>(a, x)"
    x = make_random_tensor(3)
    check_targets(make_onnx_case(tmp_path, body, {"x": x}, {"y": np.maximum(x, 0) + x}, opset=5), ["run"])

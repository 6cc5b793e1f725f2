"""ONNX subgraphs, functions, weight storage variants and non-default domains."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx

X = {"x": make_random_tensor(2, 3)}
IF_BODY = """y = If(c) <
    then_branch = a () => (float[2,3] r) <float[3] offset = {1, 2, 3}> { t = Identity(x) r = Add(t, offset) },
    else_branch = b () => (float[2,3] r) { r = Mul(x, w) }>"""
LOOP_BODY = """y, all = Loop(n, "", x) <body = b (int64 i, bool c, float[2,3] s) => (bool d, float[2,3] t, float[2,3] u) {
    d = Identity(c) f = Cast<to=1>(i) m = Mul(s, w) t = Add(m, f) u = Tanh(t) }>"""


@pytest.mark.parametrize("condition", [True, False])
def test_branch_has_captures_and_local_initializers(tmp_path, condition):
    check_targets(
        make_onnx_case(tmp_path, IF_BODY, {**X, "c": np.array(condition)}, weights={"w": make_random_tensor(3)})
    )
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node[0].attribute[0].g.node] == ["Add"]


def test_constant_condition_inlines_branch(tmp_path):
    check_targets(make_onnx_case(tmp_path, IF_BODY, X, weights={"w": make_random_tensor(3), "c": np.array(False)}))
    assert list_op_types(tmp_path / "out.onnx") == ["Mul"]


def test_loop_is_preserved_in_onnx_and_unrolls_for_nnef_up_to_limit(tmp_path):
    check_targets(
        make_onnx_case(tmp_path, LOOP_BODY, X, ["y", "all"], weights={"w": make_random_tensor(3) / 4, "n": i64(5)})
    )
    assert list_op_types(tmp_path / "out.onnx") == ["Loop"]
    long_loop_case = make_onnx_case(tmp_path, LOOP_BODY, X, weights={"w": make_random_tensor(3) / 4, "n": i64(5000)})
    assert "limit of 4096 iterations" in run_nnx("convert", long_loop_case.model, tmp_path / "out.nnef", status=1)


def test_loop_carried_value_may_grow(tmp_path):
    body = """grown = Loop(n, "", x) <body = b (int64 i, bool c, float[?,3] s) => (bool d, float[?,3] t) {
        d = Identity(c) size = Shape(s) ones = ConstantOfShape<value = float[1] {1}>(size) t = Concat<axis=0>(s, ones) }>
        y = Shape(grown)"""
    case = make_onnx_case(tmp_path, body, X, weights={"n": i64(3)})
    assert case.samples[0][1]["y"].tolist() == [16, 3]
    check_targets(case, ["run", "onnx"])


def test_scan_supports_axes_and_directions(tmp_path):
    body = """last, y = Scan(s, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
        body = b (float[2] a, float[2] e) => (float[2] t, float[2] u) { t = Add(a, e) u = Mul(t, s) }>"""
    check_targets(make_onnx_case(tmp_path, body, {**X, "s": make_random_tensor(2)}, ["last", "y"]))
    assert list_op_types(tmp_path / "out.onnx") == ["Scan"]


def test_static_sequences_are_eliminated(tmp_path):
    body = """s = SplitToSequence<axis=1, keepdims=0>(x) a = SequenceAt(s, one) t = SequenceErase(s) u = SequenceInsert(t, a, one)
        o = Optional(u) v = OptionalGetElement(o) y = ConcatFromSequence<axis=0, new_axis=1>(v)"""
    check_targets(make_onnx_case(tmp_path, body, X, weights={"one": i64(1)}))
    assert not any("Sequence" in name for name in list_op_types(tmp_path / "out.onnx"))


def test_sequence_built_in_loop(tmp_path):
    body = """e = SequenceEmpty() s = Loop(n, "", e) <body = b (int64 i, bool c, seq(float) a) => (bool d, seq(float) t) {
        d = Identity(c) r = Gather(x, i) t = SequenceInsert(a, r) }>
        m = SequenceMap(s) <body = f (float[3] p) => (float[3] q) { q = Exp(p) }> y = ConcatFromSequence<axis=0>(m)"""
    check_targets(make_onnx_case(tmp_path, body, {**X, "n": i64(2)}), ["run", "onnx"])
    check_targets(
        make_onnx_case(
            tmp_path, body.split("m = Seq")[0] + "y = ConcatFromSequence<axis=0>(s)", X, weights={"n": i64(2)}
        )
    )


def test_local_functions_are_inlined_with_their_attributes(tmp_path):
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    functions = f"""{header} leak <slope: float = 0.5> (a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
        {header} twice <s> (a) => (b) {{ t = local.leak<slope: float = @s>(a) b = local.leak(t) }}"""
    check_targets(
        make_onnx_case(tmp_path, "t = local.twice<s=0.1>(x) y = local.twice<s=3.0>(t)", X, functions=functions)
    )
    assert list_op_types(tmp_path / "out.onnx") == ["LeakyRelu"] * 4


def test_recursive_function_is_rejected(tmp_path):
    functions = '<domain: "local", opset_import: ["local": 1]> f (a) => (b) { b = local.f(a) }'
    case = make_onnx_case(tmp_path, "y = local.f(x)", X, {"y": X["x"]}, functions=functions)
    assert "'f' calls itself" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


def test_dynamic_dimensions_keep_names_and_shape_arithmetic_folds(tmp_path):
    body = (
        "s = Shape(x) n = Gather(s, zero) u = Unsqueeze(n, axes) t = Concat<axis=0>(u, trailing_dims) y = Reshape(x, t)"
    )
    weights = {"zero": i64(0), "axes": i64([0]), "trailing_dims": i64([3, 1])}
    case = make_onnx_case(tmp_path, body, X, weights=weights, shapes={"x": ["batch", 3], "y": ["batch", 3, 1]})
    case.samples.append(({"x": make_random_tensor(5, 3)}, {"y": make_random_tensor(5, 3)[..., None]}))
    check_targets(case, ["run", "onnx"])
    graph = onnx.load(tmp_path / "out.onnx").graph
    assert [node.op_type for node in graph.node] == ["Reshape"]
    assert [port.type.tensor_type.shape.dim[0].dim_param for port in (*graph.input, *graph.output)] == ["batch"] * 2


def test_question_mark_dimensions_are_not_unified(tmp_path):
    check_targets(
        make_onnx_case(
            tmp_path,
            "s = Shape(x) r = Gather(s, i) y = Reshape(x, r)",
            X,
            weights={"i": i64([1, 0])},
            shapes={"x": ["?", "?"]},
        ),
        ["run", "onnx"],
    )


@pytest.mark.parametrize("opset", range(11, 28))
def test_every_opset_is_written_with_its_lowest_ir_version(tmp_path, opset):
    body = "a = Softmax<axis=0>(x) b = Gelu(a) c = LayerNormalization(b, w) d = Unsqueeze(c, i) y = ReduceMean(d, i)"
    check_targets(
        make_onnx_case(tmp_path, body, X, opset=20, weights={"w": make_random_tensor(3), "i": i64([1])}),
        ["onnx"],
        ["--opset", opset],
    )
    model = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert (model.opset_import[0].version, model.ir_version) == (
        opset,
        helper.find_min_ir_version_for([helper.make_opsetid("", min(opset, 26))]),
    )


@pytest.mark.parametrize(("approximation", "fused"), [("none", "Gelu"), ("tanh", "FastGelu")])
def test_gelu_decomposition_is_fused_by_runtime(tmp_path, approximation, fused):
    check_targets(
        make_onnx_case(tmp_path, f'a = Sin(x) b = Gelu<approximate="{approximation}">(a) y = Sin(b)', X, opset=20),
        ["onnx"],
        ["--opset", 17],
    )
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(tmp_path / "out.onnx", options)
    assert list_op_types(tmp_path / "fused.onnx") == ["Sin", fused, "Sin"]


def test_op_missing_from_target_opset_is_rejected(tmp_path):
    case = make_onnx_case(
        tmp_path,
        '["mask"] y = BitwiseAnd(a, b)',
        {"a": np.int32([5, 6]), "b": np.int32([3, 12])},
        opset=18,
    )
    message = run_nnx("convert", case.model, tmp_path / "out.onnx", "--opset", 13, status=1)
    assert "opset 13 has no BitwiseAnd" in message
    assert "BitwiseAnd 'mask'" in message


def test_unknown_ops_and_metadata_are_preserved(tmp_path):
    case = make_onnx_case(
        tmp_path,
        't = local.UnknownOp<note="a", sizes=[1,2]>(x, "", w) y = Relu(t)',
        X,
        {"y": X["x"]},
        weights={"w": make_random_tensor(3)},
    )
    source = onnx.load(case.model)
    source.doc_string, source.model_version, source.graph.input[0].doc_string, source.graph.node[0].doc_string = (
        "about",
        7,
        "port",
        "node",
    )
    source.metadata_props.add(key="labels", value="cat, dog")
    onnx.save(source, case.model)
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    model = onnx.load(tmp_path / "out.onnx")
    assert model.graph.node[0] == source.graph.node[0]
    assert (list(model.graph.input), list(model.metadata_props)) == (
        list(source.graph.input),
        list(source.metadata_props),
    )
    assert (model.doc_string, model.model_version) == ("about", 7)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(
    "dtype",
    [
        ml_dtypes.bfloat16,
        np.float16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2fnuz,
        ml_dtypes.int4,
        ml_dtypes.uint4,
        np.uint64,
    ],
)
def test_weight_storage_types_are_preserved(tmp_path, dtype, raw):
    weights = np.abs(make_random_tensor(99, 201) * 2).clip(0, 7).astype(dtype)
    case = make_onnx_case(
        tmp_path,
        "c = Cast<to=1>(w) y = Add(x, c)",
        {"x": make_random_tensor(201)},
        {"y": make_random_tensor(201) + weights.astype(np.float32)},
        opset=21,
        weights={"w": weights},
    )
    if not raw:
        model = onnx.load(case.model)
        model.graph.initializer[0].CopyFrom(
            helper.make_tensor("w", model.graph.initializer[0].data_type, weights.shape, weights.ravel())
        )
        onnx.save(model, case.model)
    check_targets(case)
    assert (tmp_path / "out.onnx").stat().st_size < weights.size * weights.itemsize + 1000


@pytest.mark.parametrize("indices", [[5, 1], [[1, 2], [0, 1]]])
def test_sparse_initializers(tmp_path, indices):
    case = make_onnx_case(tmp_path, "y = Add(x, w)", X, {"y": X["x"] + f32([[0, 8, 0], [0, 0, 7]])})
    model = onnx.load(case.model)
    values_and_indices = numpy_helper.from_array(f32([7, 8]), "w"), numpy_helper.from_array(i64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*values_and_indices, [2, 3]))
    onnx.save(model, case.model)
    check_targets(case)


def test_external_data_is_written_read_and_safely_rewritten_in_place(tmp_path):
    case = make_onnx_case(
        tmp_path,
        "p = MatMul(x, w) y = Mul(p, s)",
        X,
        weights={"w": make_random_tensor(3, 50_000), "s": make_random_tensor(50_000)},
    )
    output = tmp_path / "out.onnx"
    check_targets(case, ["onnx"], ["--external-data", "--no-optimize"])
    assert output.stat().st_size < 1000
    run_nnx("convert", output, output, "--external-data")
    assert list_op_types(output) == ["MatMul"]
    np.testing.assert_allclose(run_onnx_runtime(output, X)["y"], case.samples[0][1]["y"], atol=1e-5)
    (tmp_path / "out.onnx.data").unlink()
    assert "out.onnx.data" in run_nnx("inspect", output, status=1)


def test_constant_folding_does_not_grow_file(tmp_path):
    check_targets(
        make_onnx_case(
            tmp_path,
            "e = Expand(w, s) y = Add(x, e)",
            {"x": make_random_tensor(1)},
            weights={"w": make_random_tensor(300), "s": i64([300, 300])},
        )
    )
    assert (tmp_path / "out.onnx").stat().st_size < 3000


UINT8_PARAMETERS = {"s": f32(0.05), "z": np.array(120, np.uint8)}
QLINEAR_TEMPLATE = "q = QuantizeLinear(x, s, z) r = com.microsoft.{} y = DequantizeLinear(r, s, z)"
CONTRIB_OP_CASES = [
    ('y = com.microsoft.FusedConv<activation="LeakyRelu", activation_params=[0.2]>(x, w)', {"w": make_random_tensor(2, 4, 3)}),
    ("y = com.microsoft.FusedMatMul<alpha=0.5, transA=1>(x, w)", {"w": make_random_tensor(4, 3)}),
    ("a = com.microsoft.Gelu(x) b = com.microsoft.BiasGelu(a, w) c = com.microsoft.FastGelu(b, w) y = com.microsoft.QuickGelu(c)", {"w": make_random_tensor(16)}),
    ("y = com.microsoft.SkipLayerNormalization<epsilon=0.1>(x, x, w, w, w)", {"w": make_random_tensor(16)}),
    ("a = SimplifiedLayerNormalization(x, w) y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.1>(a, x, w)", {"w": make_random_tensor(16)}),
    *(
        (f"y = com.microsoft.Attention<num_heads=2, unidirectional={causal}>(x, w, b, m)", {"w": make_random_tensor(16, 48) / 4, "b": make_random_tensor(48), "m": np.array(mask, np.int32)})
        for causal, mask in [(0, [3, 2]), (1, [[1, 1, 0, 1], [1, 0, 1, 1]])]
    ),
    ("y = com.microsoft.MatMulNBits<K=16, N=3, bits=4, block_size=16>(x, w, s, z)",
     {"w": (make_random_tensor(3, 1, 8) * 99).astype(np.int64).astype(np.uint8), "s": make_random_tensor(3), "z": np.array([3, 7, 9], np.uint8)}),
    ("y = com.microsoft.DynamicQuantizeMatMul(x, w, s)", {"w": (make_random_tensor(16, 3) * 20).astype(np.int8), "s": f32(0.1)}),
    *((QLINEAR_TEMPLATE.format(call), UINT8_PARAMETERS) for call in [
        "QLinearAdd(q, s, z, q, s, z, s, z)", "QLinearMul(q, s, z, q, s, z, s, z)", "QLinearSigmoid(q, s, z, s, z)",
        "QLinearLeakyRelu<alpha=0.3>(q, s, z, s, z)", "QLinearConcat<axis=1>(s, z, q, s, z, q, s, z)",
        "QLinearAveragePool<kernel_shape=[3], channels_last=1>(q, s, z, s, z)", "QLinearGlobalAveragePool<channels_last=0>(q, s, z, s, z)",
    ]),
]  # fmt: skip


@pytest.mark.parametrize(("body", "weights"), CONTRIB_OP_CASES)
def test_contrib_ops_are_decomposed(tmp_path, body, weights):
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(2, 4, 16)}, weights=weights)
    case.tags = {"quantized"} if "Quantize" in body else set()
    check_targets(case, allow_unsupported=["nnef"] if "Dynamic" in body else [])

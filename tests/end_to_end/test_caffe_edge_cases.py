"""Edge cases of Caffe and Caffe2 semantics, and irregular model files."""

import json

import numpy as np
import pytest

from ..conformance.caffe_runtimes import is_runtime_missing, run_in_caffe_framework
from ..conformance.cases import Case
from ..conformance.onnx_runtime import create_onnx_session, run_onnx_runtime
from .caffe_models import (
    format_caffe2_op,
    format_caffe_layer,
    format_fill_op,
    make_caffe2_case,
    make_caffe_case,
    needs_caffe,
    needs_caffe2,
    write_caffe2,
    write_prototxt,
)
from .support import check_targets, f32, list_op_types, make_random_tensor, run_nnx

ROW = f32(range(10), 1, 1, 1, 10)


def check_caffe(directory, body, feeds, expected, is_upstream=True):
    """Checks `expected` against nnx and, if `is_upstream`, against Caffe."""
    case = make_caffe_case(directory, body, feeds, {"y": expected})
    check_targets(case, ["run", "onnx"])
    if not is_runtime_missing("caffe"):
        check_targets(case, ["onnx+caffe"])
        if is_upstream:
            np.testing.assert_allclose(run_in_caffe_framework("caffe", case.model, feeds)["y"], expected, 1e-4)
    return case


def check_caffe2(directory, body, feeds, expected, init=""):
    case = Case("source", write_caffe2(directory, body, feeds, init), [(feeds, {"y": expected})])
    check_targets(case, ["run", "onnx"])
    if not is_runtime_missing("caffe2"):
        check_targets(case, ["onnx+caffe2"])
        np.testing.assert_allclose(run_in_caffe_framework("caffe2", case.model, feeds)["y"], expected, 1e-4)
    return case


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [("", [2, 4, 6, 8, 9]), ("round_mode: FLOOR", [2, 4, 6, 8]), ("ceil_mode: false", [2, 4, 6, 8])],
)
def test_pooling_defaults_to_ceil_mode(tmp_path, parameter, expected):
    body = format_caffe_layer("Pooling", f"pooling_param {{ kernel_h: 1 kernel_w: 3 stride: 2 {parameter} }}")
    check_caffe(tmp_path, body, {"x": ROW}, f32([[[expected]]]), is_upstream=not parameter)


def test_convolution_rounds_down(tmp_path):
    body = format_caffe_layer(
        "Convolution",
        "convolution_param { num_output: 1 kernel_h: 1 kernel_w: 3 stride: 2 bias_term: false }",
        blobs=[f32([[[[1, 1, 1]]]])],
    )
    check_caffe(tmp_path, body, {"x": ROW}, f32([[[[3, 9, 15, 21]]]]))


@pytest.mark.parametrize(("weight", "expected"), [(2, 1), (0, 3e3)])
def test_batch_norm_divides_by_its_third_blob(tmp_path, weight, expected):
    body = format_caffe_layer("BatchNorm", "batch_norm_param { eps: 1e-6 }", blobs=[f32([2]), f32([8]), f32([weight])])
    check_caffe(tmp_path, body, {"x": f32([[[[3]]]])}, f32([[[[expected]]]]))


def test_eltwise_coefficients(tmp_path):
    body = format_caffe_layer("Eltwise", "eltwise_param { coeff: 1 coeff: -1 }", "a b")
    check_caffe(tmp_path, body, {"a": f32([5]), "b": f32([3])}, f32([2]))


def test_lrn_divides_alpha_by_its_size(tmp_path):
    body = format_caffe_layer("LRN", "lrn_param { local_size: 5 alpha: 1 beta: 1 }")
    check_caffe(
        tmp_path, body, {"x": f32([3, 4, 5, 6], 1, 4, 1, 1)}, f32([3 / 11, 4 / 18.2, 5 / 18.2, 6 / 16.4], 1, 4, 1, 1)
    )


@needs_caffe
def test_phase_rules_and_in_place_layers(tmp_path):
    body = format_caffe_layer("Power", "power_param { scale: 2 }")
    body += format_caffe_layer(
        "BatchNorm", "batch_norm_param { use_global_stats: false } include { phase: TRAIN }", "y", name="bn"
    )
    body += format_caffe_layer("BatchNorm", "include { phase: TEST }", "y", name="bn")
    body += format_caffe_layer(
        "Scale", "scale_param { bias_term: true } exclude { phase: TRAIN }", "y"
    ) + format_caffe_layer("Dropout", bottoms="y")
    body += format_caffe_layer("TanH", 'include { stage: "deploy" }', "y") + format_caffe_layer(
        "AbsVal", "exclude { max_level: 0 }", "y"
    )
    check_targets(make_caffe_case(tmp_path, body, {"x": make_random_tensor(2, 100, 3, 3)}), ["run", "onnx"])
    assert list_op_types(tmp_path / "out.onnx") == ["Mul", "BatchNormalization"]


@needs_caffe
def test_weights_match_by_name(tmp_path):
    dense = "inner_product_param { num_output: 3 }"
    case = make_caffe_case(
        tmp_path,
        format_caffe_layer("InnerProduct", dense, name="first")
        + format_caffe_layer("InnerProduct", dense, tops="z", name="second"),
        {"x": make_random_tensor(2, 4)},
    )
    weights = case.model.with_suffix(".caffemodel").rename(tmp_path / "trained.bin")
    assert "--weights" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)
    check_targets(case, ["run"], ["--weights", weights])
    case.model.write_text(case.model.read_text().replace("second", "renamed"))
    message = run_nnx("convert", case.model, tmp_path / "out.onnx", "--weights", weights, status=1)
    assert "InnerProduct 'renamed'" in message and "first" not in message
    case.model.write_text(case.model.read_text().replace("num_output: 3", "num_output: 4"))
    assert "has the shape [3,4], but the layer needs [4,4]" in run_nnx(
        "convert", case.model, tmp_path / "out.onnx", "--weights", weights, status=1
    )


def test_layers_share_weights(tmp_path):
    parameters = 'param { name: "w" } inner_product_param { num_output: 1 bias_term: false }'
    body = format_caffe_layer("InnerProduct", parameters, tops="h", blobs=[f32([[3]])]) + format_caffe_layer(
        "InnerProduct", parameters, "h"
    )
    check_caffe(tmp_path, body, {"x": f32([[2]])}, f32([[18]]))


def test_inspect_accepts_prototxt_without_weights(tmp_path):
    body = format_caffe_layer(
        "Convolution", "convolution_param { num_output: 8 kernel_size: 3 }", tops="c"
    ) + format_caffe_layer("InnerProduct", "inner_product_param { num_output: 5 }", "c")
    description = json.loads(
        run_nnx("inspect", write_prototxt(tmp_path, body, {"x": make_random_tensor(1, 3, 4, 4)}), "--json")
    )
    assert description["outputs"][0]["shape"] == [1, 5]
    assert description["macs"] == 8 * 27 * 4 + 32 * 5


def test_v0_and_v1_layer_formats(tmp_path):
    v0 = 'layers { layer { name: "r" type: "relu" } bottom: "x" top: "r" } '
    v0 += 'layers { layer { name: "p" type: "padding" pad: 1 } bottom: "r" top: "p" } layers { layer { name: "m" type: "pool" pool: AVE kernelsize: 3 } bottom: "p" top: "y" }'
    check_caffe(tmp_path, v0, {"x": f32([[[[9]]]])}, f32([[[[1]]]]))
    v1 = 'layers { name: "a" type: ABSVAL bottom: "x" top: "y" } layers { name: "l" type: SOFTMAX_LOSS bottom: "y" include { phase: TRAIN } }'
    check_caffe(tmp_path, v1, {"x": f32([[-2]])}, f32([[2]]))


def test_prototxt_with_bom_crlf_and_unknown_fields(tmp_path):
    body = format_caffe_layer(
        "ReLU",
        "relu_param { negative_slope: 0.5 weight_filler { fork_only: [1, 2] } } # größe\n\tother_fork < mode: FAST >",
    )
    path = write_prototxt(tmp_path, body, {"x": ROW})
    irregular_path = tmp_path / "MODEL.PROTOTXT"
    irregular_path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    check_targets(Case("irregular", irregular_path, [({"x": -ROW}, {"y": -ROW / 2})]), ["run"])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (format_caffe_layer("ReLU", bottoms="z"), "no earlier layer writes the bottom 'z'"),
        (format_caffe_layer("ReLU")[:-3], "line 2, column"),
        (
            format_caffe_layer("Pooling", "pooling_param { kernel_size: 1 stride: 0 }"),
            "window: strides is [0,0]; expected values from 1",
        ),
        (
            format_caffe_layer("Convolution", "convolution_param { num_output: 1 kernel_size: 1 group: 0 }"),
            "'group' is 0; expected a positive integer",
        ),
        (format_caffe_layer("Tile", "tile_param { tiles: 1.5 }"), "'tiles' must be a 32-bit integer, but is '1.5'"),
        (
            format_caffe_layer("Pooling", "pooling_param { kernel_size: 2 pad: 65536 }"),
            "pad is [65536,65536]; expected less",
        ),
        (format_caffe_layer("Pooling", "pooling_param { kernel_size: 1 pool: 7 }"), "'pool' is '7'"),
        (format_caffe_layer("Python"), "Python code"),
        ('net: "train.prototxt" base_lr: 0.1', "a solver configuration"),
    ],
)
def test_invalid_prototxt_error_message(tmp_path, body, message):
    assert message in run_nnx("convert", write_prototxt(tmp_path, body, {"x": ROW}), tmp_path / "out.onnx", status=1)


def test_legacy_broadcast(tmp_path):
    expected = np.broadcast_to(f32([1, 2, 3], 1, 3, 1, 1), (1, 3, 3, 3)).copy()
    check_caffe2(
        tmp_path,
        format_caffe2_op("Mul", "x w", broadcast=1, axis=1),
        {"x": np.ones_like(expected)},
        expected,
        format_fill_op("w", f32([1, 2, 3])),
    )


def test_legacy_pad_and_filled_input(tmp_path):
    body = format_caffe2_op("MaxPool", kernel_h=1, kernel_w=3, stride=2, legacy_pad=3)
    case = check_caffe2(
        tmp_path, body, {"x": ROW[..., :4]}, f32([[[[2, 3]]]]), format_caffe2_op("ConstantFill", "", "x", shape=[1])
    )
    (case.model / "value_info.json").unlink()
    check_targets(case, ["run", "onnx"])
    assert "They are likely 'x'" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


def test_caffe2_missing_blob_error_message(tmp_path):
    path = write_caffe2(
        tmp_path,
        format_caffe2_op("FC", "data w b"),
        {"data": make_random_tensor(1, 3)},
        format_fill_op("w", make_random_tensor(2, 3)),
    )
    assert "blob 'b'" in run_nnx("convert", path, tmp_path / "out.onnx", status=1)
    (path / "value_info.json").unlink()
    (path / "init_net.pbtxt").write_text(
        format_fill_op("w", make_random_tensor(2, 3)) + format_fill_op("b", make_random_tensor(2))
    )
    assert "blob 'data'" in run_nnx("convert", path, tmp_path / "out.onnx", status=1)
    assert "likely 'data'" in run_nnx("convert", path, tmp_path / "out.onnx", "--shape=date=1,3", status=1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (format_caffe2_op("Dropout", "x", "y mask"), "at random"),
        (format_caffe2_op("Int8Relu"), "the model does not state it"),
        (
            format_caffe2_op("Relu") + format_caffe2_op("While", "c", "", loop_net=format_caffe2_op("Sqr", "y")),
            "does not know the op 'While'",
        ),
        (format_caffe2_op("MaxPool", kernel=1.0), "must be an integer"),
    ],
)
def test_caffe2_unsupported_op_error_message(tmp_path, body, message):
    assert message in run_nnx("convert", write_caffe2(tmp_path, body, {"x": ROW}), tmp_path / "out.onnx", status=1)


@pytest.mark.parametrize(
    ("op_type", "arguments", "message"),
    [
        ("Relu", {"use_bias": 0}, "use_bias=0"),
        ("Relu", {"gain": 0.0}, "gain=0"),
        ("Relu", {"mode": ""}, "mode=''"),
        ("Relu", {"axes": [0]}, "axes=[0]"),
        ("Relu", {"pad": 0}, "pad=0"),
        ("MaxPool", {"global_pooling": 1, "pad": 1}, "pad=1"),
        ("MaxPool", {"global_pooling": 1, "dilation": 0}, "dilation=0"),
    ],
)
def test_caffe2_unread_argument_is_rejected_unless_at_listed_default(tmp_path, op_type, arguments, message):
    path = write_caffe2(tmp_path, format_caffe2_op(op_type, **arguments), {"x": ROW})
    assert f"does not support the attribute {message}" in run_nnx("convert", path, tmp_path / "out.onnx", status=1)


@pytest.mark.parametrize("arguments", [{"pad": 0}, {"dilation": 1}, {"dilations": [1, 1]}])
def test_caffe2_unread_argument_at_listed_default_is_accepted(tmp_path, arguments):
    check_caffe2(tmp_path, format_caffe2_op("MaxPool", global_pooling=1, **arguments), {"x": ROW}, f32([[[[9]]]]))


@needs_caffe
def test_unknown_layer_is_preserved_in_caffe(tmp_path):
    body = format_caffe_layer("EuclideanLoss", bottoms="x t", tops="e") + format_caffe_layer(
        "Power", "power_param { scale: 2 }", "e"
    )
    case = make_caffe_case(tmp_path, body, {"x": make_random_tensor(2, 3), "t": make_random_tensor(2, 3, seed=1)})
    check_targets(case, ["caffe"])
    assert "only for training" in run_nnx("convert", case.model, tmp_path / "out.onnx", status=1)


def test_preserved_layer_requires_weights(tmp_path):
    path = write_prototxt(
        tmp_path, format_caffe_layer("Embed", "embed_param { input_dim: 2 num_output: 2 }"), {"x": ROW}
    )
    assert "Embed 'Embedy'" in run_nnx("convert", path, tmp_path / "out.prototxt", status=1)


@needs_caffe2
def test_unknown_op_is_preserved_in_caffe2(tmp_path):
    check_targets(
        make_caffe2_case(tmp_path, format_caffe2_op("Cbrt", "x", "r") + format_caffe2_op("Relu", "r"), {"x": ROW - 4}),
        ["caffe2"],
    )


@needs_caffe
@pytest.mark.parametrize(("layer_type", "state_names"), [("LSTM", ["cell_h", "cell_c"]), ("RNN", ["cell_h"])])
def test_recurrent_state_carries_over_between_calls(tmp_path, layer_type, state_names):
    feeds = {"x": make_random_tensor(3, 2, 4), "cont": f32([[1, 0], [1, 1], [1, 1]])}
    case = make_caffe_case(
        tmp_path, format_caffe_layer(layer_type, "recurrent_param { num_output: 5 }", "x cont", name="cell"), feeds
    )
    expected = run_in_caffe_framework("caffe", case.model, feeds, call_count=2)["y"]
    assert not np.allclose(expected, case.samples[0][1]["y"], atol=1e-3)

    run_nnx("convert", case.model, tmp_path / "out.onnx", "--verify")
    first = run_onnx_runtime(tmp_path / "out.onnx", feeds)
    assert list(first) == ["y", *(f"{name}_next" for name in state_names)]
    state = {name: first[f"{name}_next"] for name in state_names}
    np.testing.assert_allclose(
        create_onnx_session(tmp_path / "out.onnx").run(["y"], feeds | state)[0], expected, atol=1e-5
    )

    run_nnx("convert", case.model, tmp_path / "out.prototxt", "--verify")
    np.testing.assert_allclose(
        run_in_caffe_framework("caffe", tmp_path / "out.prototxt", feeds, call_count=2)["y"], expected, atol=1e-5
    )

    dynamic_shapes = ["--shape=x=3,n,4", "--shape=cont=3,n"]
    assert "static number of streams" in run_nnx(
        "convert", case.model, tmp_path / "out.onnx", *dynamic_shapes, status=1
    )

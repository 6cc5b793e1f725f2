"""A refusal lists every blocker, and suggests --shape only for the dimensions whose static size removes one."""

import numpy as np

from .support import f32, i64, make_onnx_case, make_random_tensor, run_nnx

IMAGE = make_random_tensor(2, 3, 4, 6)


def refuse(directory, body, feeds, output, output_name="out.tflite", **options):
    case = make_onnx_case(directory, body, feeds, {"y": output}, **options)
    return run_nnx("convert", case.model, directory / output_name, status=1)


def test_blockers_behind_a_blocker_with_a_dynamic_shape(tmp_path):
    x = IMAGE.astype(np.float64)
    shapes = {"x": ["B", 3, 4, 6], "y": ["B", 3, 4, 6]}
    message = refuse(tmp_path, "a = Exp(x) b = Sin(a) y = Tanh(b)", {"x": x}, x, shapes=shapes)
    assert all(f"making '{name}'" in message for name in "aby")
    assert "--shape" not in message


def test_only_the_dimensions_that_matter_are_named(tmp_path):
    body = "c = CumProd(x, axis) y = Add(c, z)"
    shapes = {"x": ["B", 3, "H", "W"], "z": ["B", 3, 1, "Z"], "y": ["B", 3, "H", "W"]}
    options = {"opset": 26, "weights": {"axis": i64(2)}, "shapes": shapes}
    message = refuse(tmp_path, body, {"x": IMAGE, "z": IMAGE[:, :, :1]}, IMAGE, **options)
    assert "To convert the model, use --shape to fix axis 2 (H) of the input 'x'.\n" in message
    assert message.count("--shape") == 1
    run_nnx("convert", tmp_path / "source.onnx", tmp_path / "out.tflite", "--shape", "x=B,3,4,W")


def test_no_shape_hint_for_a_size_that_depends_on_data(tmp_path):
    body = "i = NonZero(x) f = Cast<to=1>(i) y = CumProd(f, axis)"
    options = {"opset": 26, "weights": {"axis": i64(1)}, "shapes": {"x": ["N"], "y": [1, "K"]}}
    message = refuse(tmp_path, body, {"x": f32([1, 2])}, f32([[0, 0]]), **options)
    assert "CumProd making 'y'" in message
    assert "--shape" not in message


def test_static_target_lists_the_blockers_that_remain_with_static_shapes(tmp_path):
    body = "r = Relu(x) y = RandomUniformLike(r)"
    message = refuse(tmp_path, body, {"x": IMAGE}, IMAGE, "out.nnef", shapes={"x": ["B", 3, 4, 6]})
    assert "use --shape to fix axis 0 (B) of the input 'x'" in message
    assert "RandomUniformLike making 'y'" in message
    assert "Relu" not in message


def test_blockers_in_and_after_an_unknown_op(tmp_path):
    body = """a = local.First(x) r = Relu(a)
        y = If(r) <then_branch = t () => (float[] p) { p = local.Second(x) },
                   else_branch = e () => (float[] q) { q = Neg(x) }>"""
    message = refuse(tmp_path, body, {"x": IMAGE}, IMAGE)
    assert "First" in message
    assert "Second" in message
    assert "Relu" not in message
    assert "could not be checked" in message

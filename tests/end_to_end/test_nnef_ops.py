"""Checks each standard NNEF op against Khronos's executors, or against its definition where they lack it."""

import nnef
import numpy as np
import pytest

from ..conformance.nnef_runtime import run_nnef_in_session, run_nnef_in_torch, run_nnef_in_tract
from .support import check_targets, f32, make_nnef_case, make_random_tensor, run_nnx, write_nnef

FEEDS = {"x": make_random_tensor(2, 4, 6, 5), "z": make_random_tensor(2, 4)}
WEIGHTS = {
    "w": make_random_tensor(4, 2, 3, 2),
    "d": make_random_tensor(4, 1, 3, 3),
    "p": make_random_tensor(3, 4, 1, 1),
    "c": make_random_tensor(1, 4),
    "m": make_random_tensor(3, 4),
}
WINDOW_ATTRIBUTES = "padding = [(0,0),(0,0),(1,0),(1,1)], stride = [1,1,2,1]"
UNARY_OPS = "neg rcp exp sin cos tan sinh cosh tanh atan asinh abs sign floor ceil sqr rsqr sigmoid relu silu softplus copy elu selu"

COMMON_BODIES = [
    *(f"y = {name}(x);" for name in UNARY_OPS.split()),
    *(f"y = {name}(sigmoid(x));" for name in ["log", "log2", "sqrt", "rsqrt", "asin", "acos", "atanh"]),
    *(f"y = {name}(x, z);" for name in ["add", "sub", "mul", "div", "min", "max", "lt", "le", "gt", "ge", "eq", "ne"]),
    *(f"y = {name}_reduce(x, axes = [1, 2]);" for name in ["sum", "mean", "max", "min"]),
    "y = acosh(abs(x) + 1.0) + pow(abs(x), z) + clamp(x, z, 0.5) + leaky_relu(x, alpha = 0.2);",
    "y = select(or(and(x > 0.0, z > 0.0), not(x < 1.0)), x, z);",
    "y = and(any_reduce(x > 1.5, axes = [2]), all_reduce(x > -1.5, axes = [2]));",
    "y = argmax_reduce(x, axes = [3]);",
    "i = cast<integer>(x * 3.0); y = cast<scalar>(i);",
    "y = softmax(x) + batch_normalization(x, c, abs(c), c, c, epsilon = 0.1);",
    "y = linear(z, m) + matmul(z, m, transposeB = true);",
    "y = conv(x, w, c, groups = 2, stride = [2, 1], dilation = [1, 2]);",
    "y = conv(x, d, groups = 0, padding = [(2, 0), (0, 1)]);",
    "y = deconv(x, w, groups = 2, stride = [2, 3]);",
    "y = deconv(x, d, c, groups = 0, stride = [2, 2], padding = [(1, 1), (1, 1)], output_shape = [2, 4, 12, 9]);",
    "y = separable_conv(x, d, p, stride = [2, 2]);",
    f"y = box(x, size = [1,1,3,2], {WINDOW_ATTRIBUTES}) + max_pool(x, size = [1,1,3,2], {WINDOW_ATTRIBUTES}) + rms_pool(x, size = [1,1,3,2], {WINDOW_ATTRIBUTES});",
    "y = avg_pool(x, size = [1,1,3,3], stride = [1,1,2,2], border = 'ignore');",
    "y = max_pool(x, size = [2,3,1,2], border = 'ignore') + avg_pool(x, size = [1,2,1,1]);",
    "y = debox(x, size = [1,1,3,2], stride = [1,1,2,2]);",
    "y = nearest_upsample(x, factor = [2, 3]);",
    "y = nearest_downsample(x, factor = [2, 5]) + area_downsample(x, factor = [2, 5]);",
    "y = multilinear_upsample(x, factor = [2, 2]);",
    "y = local_response_normalization(x, size = [1,3,1,1], alpha = 0.3) + local_response_normalization(x, size = [1,1,2,3]);",
    "y = local_contrast_normalization(x, size = [1,1,3,3], bias = 0.1) + local_variance_normalization(x, size = [1,1,3,1]);",
    "y = l1_normalization(x, axes = [1], epsilon = 3.0) + l2_normalization(x, axes = [2, 3], bias = 1.0);",
    "a, b = moments(x, axes = [0, 2]); y = a * b;",
    "y = reshape(x, shape = [0, -1], axis_start = 1, axis_count = 3);",
    "y = squeeze(unsqueeze(transpose(x, axes = [1, 0]), axes = [0, 3]), axes = [3]);",
    "[a, b] = split(x, axis = 2, ratios = [1, 2]); y = concat([b, a], axis = 2);",
    "[a, b] = unstack(x, axis = 0); y = stack([b, a, b], axis = 2);",
    "y = slice(x, axes = [2, 3], begin = [-1, 1], end = [0, 99], stride = [-2, 2]);",
    "y = tile(z, repeats = [2, 3]);",
    "y = pad(x, padding = [(0,0),(0,0),(2,1),(0,2)], border = 'reflect') + pad(x, padding = [(0,0),(0,0),(2,1),(0,2)], value = 2.0);",
]
TORCH_ONLY_BODIES = [
    "y = conv(x, d, groups = 0, border = 'replicate') + conv(x, d, groups = 0, border = 'reflect');",
    "y = conv(x, d, groups = 0, padding = [(-1, 1), (0, -1)]);",
    "y = deconv(x, d, groups = 0, stride = [2, 2], border = 'replicate');",
    "y = separable_deconv(x, d, tile(reshape(c, shape = [4, 1, 1, 1]), repeats = [1, 4, 1, 1]), stride = [2, 2]);",
    "y = debox(x, size = [1,1,3,2], stride = [1,1,2,2], normalize = true);",
    "y = multilinear_upsample(x, factor = [3, 2], method = 'aligned');",
    "y = argmin_reduce(x, axes = [2, 3]);",
    "y = min_max_linear_quantize(x, -1.0, 1.5, bits = 4, signed = true, symmetric = true);",
    "y = zero_point_linear_quantize(x, 2, 0.1, bits = 4, signed = true, symmetric = false);",
    "y = logarithmic_quantize(x, 2.0, bits = 2);",
]
SESSION_ONLY_BODIES = [
    "y = prelu(x, c) + elu(x, alpha = 0.3) + gelu(x) + softabs(x, epsilon = 0.1);",
    "y = pad(x, padding = [(1,0),(0,2),(0,0),(3,1)], border = 'reflect-even');",
    "y = multilinear_upsample(x, factor = [2, 2], method = 'asymmetric') + multilinear_upsample(x, factor = [2, 2], method = 'asymmetric', border = 'constant');",
    "y = debox(x, size = [1,2,1,3], stride = [1,2,1,1]);",
    "[a, b] = copy_n(x, times = 2); y = add_n([a, b, exp(x)]);",
    "y = multilinear_upsample(x, factor = [2, 2], border = 'constant');",
]


@pytest.mark.parametrize(
    ("body", "executor"),
    [(body, run_nnef_in_torch) for body in COMMON_BODIES + TORCH_ONLY_BODIES]
    + [(body, run_nnef_in_session) for body in COMMON_BODIES + SESSION_ONLY_BODIES],
)
def test_op_matches_khronos_executor(tmp_path, body, executor):
    check_targets(make_nnef_case(tmp_path, body, FEEDS, weights=WEIGHTS, executors=(executor,)))


def test_sample_index_is_relative_to_window(tmp_path):
    window = "size = [1, 3], stride = [1, 2], padding = [(0, 0), (1, 1)]"
    body = f"maximum, i = max_pool_with_index(x, {window}); sampled = sample(x, i, {window}); scattered = desample(maximum, i, {window});"
    expected = {
        "maximum": f32([[5, 5, 3]]),
        "i": np.array([[2, 0, 1]], np.int32),
        "sampled": f32([[5, 5, 3]]),
        "scattered": f32([[0, 10, 0, 0, 3]]),
    }
    check_targets(make_nnef_case(tmp_path, body, {"x": f32([[1, 5, 2, -1, 3]])}, expected), ["run", "onnx"])


def test_softmax_over_several_axes(tmp_path):
    exponentials = np.exp(FEEDS["x"])
    expected = {"y": exponentials / exponentials.sum((2, 3), keepdims=True)}
    check_targets(make_nnef_case(tmp_path, "y = softmax(x, axes = [2, 3]);", FEEDS, expected), ["run", "onnx"])


def test_every_standard_op_is_read_or_rejected_by_name(tmp_path):
    imported_ops = set(run_nnx("ops").split("nnef reads")[1].split("nnef writes")[0].replace(",", " ").split())
    # The package's list also has names that the specification dropped.
    unsupported = {
        name for name in nnef.StandardOperations - imported_ops if not name.endswith(("unpool", "sum_pool", "min_pool"))
    }
    assert {name for name in unsupported if "roi_" not in name} == {"external", "variable", "constant", "update"}
    feeds = {"x": FEEDS["x"], "r": make_random_tensor(3, 4), "b": np.zeros(3, np.int32)}
    model = write_nnef(tmp_path, "y = max_roi_pool(x, r, b, output_size = [2, 2]);", feeds, ["y"])
    assert "max_roi_pool 'y' at line 8" in run_nnx("convert", model, tmp_path / "out.onnx", status=1)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_weights_of_any_float_width_are_scalars(tmp_path, dtype):
    check_targets(
        make_nnef_case(
            tmp_path, "y = add(x, w);", {"x": f32([1, 2])}, {"y": f32([1.5, 0])}, {"w": np.array([0.5, -2], dtype)}
        )
    )


def test_booleans_are_packed_msb_first(tmp_path):
    mask = make_random_tensor(11) > 0
    case = make_nnef_case(
        tmp_path,
        "y = select(w, x, 0.0);",
        {"x": make_random_tensor(11)},
        {"y": make_random_tensor(11) * mask},
        {"w": mask},
    )
    check_targets(case)


def test_silu_is_written_so_that_tract_runs_it(tmp_path):
    x = FEEDS["x"]
    run_nnx("convert", write_nnef(tmp_path, "y = silu(x);", {"x": x}, ["y"]), tmp_path / "out.nnef")
    (y,) = run_nnef_in_tract(tmp_path / "out.nnef", [x])
    np.testing.assert_allclose(y, x / (1 + np.exp(-x)), rtol=1e-4, atol=1e-6)

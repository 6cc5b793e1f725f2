#pragma once

#include <algorithm>
#include <nnx/formats/common/import.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/detection.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/roi_pool.hpp>

/// Helpers for the Caffe and Caffe2 import rules.
namespace nnx::formats::caffe_family {

inline value cast_to_f32(value x) { return cast_to(x, element_type::f32); }
inline value cast_to_index(value x) { return cast_to(x, element_type::i64); }

/// Whether any input has a dynamic shape, as the outputs of an unknown op do. The export rules need static shapes, so
/// such a node can return to its own format only as a preserved source op.
inline bool has_dynamic_shapes(const call& node) {
  return std::ranges::any_of(node.inputs(), [](const value& input) { return !input.known().is_static(); });
}

/// Appends unit axes to `operand` so that, in a broadcast with `x`, its first axis lines up with `axis`.
inline value align_at_axis(value operand, int64_t axis, value x) {
  if (operand.rank() == 0) return operand;
  const int64_t trailing_axis_count = x.rank() - x.axis(axis) - operand.rank();
  if (trailing_axis_count < 0)
    fail("an operand of shape ", operand.shape(), " cannot be broadcast to ", x.shape(), " from axis ", axis);
  return make_unsqueeze(operand, make_index_range(operand.rank(), operand.rank() + trailing_axis_count));
}

/// Reshapes the axes of `x` in [`first`, `end`) to `sizes`, and leaves the other axes unchanged.
inline value reshape_axes(value x, int64_t first, int64_t end, vec<size_segment> sizes) {
  sizes.insert(sizes.begin(), make_shape(x, 0, first));
  sizes.push_back(make_shape(x, end));
  return make_dynamic_reshape(x, sizes);
}

/// The axis order of a fully connected layer's weight matrix.
enum class weight_layout : std::uint8_t { output_input, input_output };

/// A fully connected layer whose input features are the axes of `x` from `axis` on. `bias` is optional.
inline value make_inner_product(value x, int64_t axis, value weights, value bias,
                                weight_layout layout = weight_layout::output_input) {
  const ops::matmul matmul{.transpose_b = layout == weight_layout::output_input};
  const value y = make(matmul, {flatten_to_matrix(x, axis), weights, bias});
  return axis == 1 ? y : make_dynamic_reshape(y, {make_shape(x, 0, axis), make_dim(y, 1)});
}

/// For each spatial axis, 1 if Caffe's ceil mode adds a window that starts past the end of the input, and otherwise 0.
/// That needs an unpadded axis and a stride larger than the kernel.
inline integers count_empty_windows(const window& window, value x) {
  window.validate(x.rank());
  integers counts(window.rank());
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    if (window.before[axis] > 0 || window.size[axis] >= stride) continue;
    const int64_t input_size = x.sizes()[axis + 2];
    const int64_t last_window_start = ceil_divide(dim(input_size) - window.size[axis], stride).value() * stride;
    counts[axis] = last_window_start >= input_size ? 1 : 0;
  }
  return counts;
}

/// Appends the results of `counts` empty windows to each spatial axis of `pooled`. The maximum of an empty window is
/// the lowest float, and its average is undefined.
inline value append_empty_windows(value pooled, const integers& counts, bool is_max_pool) {
  if (all_equal(counts, 0)) return pooled;
  if (!is_max_pool)
    decline("ceil mode adds ", counts, " windows past the end of the spatial axes, and their average is undefined");
  const value lowest = make_scalar_like(pooled, std::numeric_limits<float>::lowest());
  return make_pad(pooled, integers(counts.size()), counts, pad_mode::constant, lowest);
}

/// Nearest-neighbor upsampling as both frameworks define it: output index `i` reads input index `floor(i / scale)`.
inline value make_nearest_upsample(value x, float height_scale, float width_scale) {
  if (x.rank() != 4) fail("the input has rank ", x.rank(), "; expected 4");
  if (!(height_scale > 0) || !(width_scale > 0))
    fail("the height and width scales are ", height_scale, " and ", width_scale, "; expected positive values");
  const value scales = x.owner().constant(tensor::list<float>({1, 1, height_scale, width_scale}));
  return make(ops::resize{interpolation::nearest, alignment::asymmetric, rounding::floor}, {x, {}, scales});
}

}  // namespace nnx::formats::caffe_family

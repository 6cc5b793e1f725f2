#pragma once

#include <functional>
#include <nnx/formats/nnef/import/windows.hpp>

/// Import rules for the pooling ops and their reverses. Their windows cover every axis of the input.
namespace nnx::formats::nnef {

inline void check_pooling_rank(const window& window, int64_t rank) {
  if (std::ssize(window.size) != rank) fail("size is ", window.size, "; expected the input's rank, ", rank);
}

/// Builds a core window op. `input` has a batch axis, a channel axis, and then the `axes` of the original tensor.
using window_op_builder = std::function<value(value input, const window& spatial_window, const integers& axes)>;

/// NNEF pools over any axes, but core ops only over those after the first two. If necessary, this transposes the axes
/// on which `window` has an effect to the end, merges the others into the batch axis, and undoes both on the result.
inline value apply_on_window_axes(value x, const window& window, const window_op_builder& build_op) {
  constexpr int64_t max_core_pooling_rank = 5;
  check_pooling_rank(window, x.rank());
  integers window_axes;
  integers batch_axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_identity =
        window.size[axis] == 1 && window.strides[axis] == 1 && window.before[axis] == 0 && window.after[axis] == 0;
    (is_identity ? batch_axes : window_axes).push_back(axis);
  }
  if (window_axes.empty()) return x;
  const bool has_core_layout = window_axes.front() >= 2 && x.rank() <= max_core_pooling_rank;
  if (has_core_layout) window_axes = make_index_range(2, x.rank());
  const nnx::window spatial_window{permute(window.size, window_axes),      permute(window.strides, window_axes),
                                   permute(window.dilations, window_axes), permute(window.before, window_axes),
                                   permute(window.after, window_axes),     window.mode};
  if (has_core_layout) return build_op(x, spatial_window, window_axes);
  const int64_t batch_rank = std::ssize(batch_axes);
  integers permutation = batch_axes;
  permutation.append(window_axes);
  const value transposed = make_transpose(x, permutation);
  const value y = build_op(make_dynamic_reshape(transposed, {-1, 1, make_shape(transposed, batch_rank)}),
                           spatial_window, window_axes);
  return make_transpose(make_dynamic_reshape(y, {make_shape(transposed, 0, batch_rank), make_shape(y, 2)}),
                        invert_permutation(permutation));
}

inline value make_window_mean(value x, const window& window, bool count_include_pad) {
  return apply_on_window_axes(x, window, [&](value input, const nnx::window& spatial_window, const integers& /*axes*/) {
    return make(ops::average_pool{spatial_window, count_include_pad}, {input});
  });
}

enum class box_result : std::uint8_t { sum, mean };

/// NNEF's `box` on `x`, with the window attributes of `operation`.
inline value make_box_filter(const op& operation, value x, box_result result) {
  nnx::window window = read_window(operation, operation.get_ints("size"), x.shape());
  x = extract_padding(x, window, read_border(operation));
  const value mean = make_window_mean(x, window, result == box_result::sum || !is_border_ignored(operation));
  return result == box_result::mean ? mean : mean * static_cast<double>(product(window.size));
}

inline values import_box(const source_node& node) {
  return {make_box_filter(node.op, node[0], node.op.get_bool("normalize") ? box_result::mean : box_result::sum)};
}

inline values import_avg_pool(const source_node& node) { return {make_box_filter(node.op, node[0], box_result::mean)}; }

inline values import_rms_pool(const source_node& node) {
  return {ops::sqrt(make_box_filter(node.op, node[0] * node[0], box_result::mean))};
}

/// Returns the fully padded input, and the window without padding. An ignored border is -infinity.
inline std::pair<value, window> pad_pooling_input(const source_node& node) {
  const value x = node[0];
  const nnx::window window = read_window(node.op, node.op.get_ints("size"), to_dims(x.sizes()));
  check_pooling_rank(window, x.rank());
  return {make_pad(x, window.before, window.after, read_border(node.op),
                   is_border_ignored(node.op) ? make_scalar_like(x, -HUGE_VAL) : value()),
          window.without_padding()};
}

inline value make_window_max(const source_node& node) {
  value x = node[0];
  nnx::window window = read_window(node.op, node.op.get_ints("size"), x.shape());
  // The core op ignores its padding, so every other border needs a `pad` op.
  if (is_border_ignored(node.op)) {
    x = extract_padding(x, window, pad_mode::constant);
  } else if (window.is_padded()) {
    std::tie(x, window) = pad_pooling_input(node);
  }
  return apply_on_window_axes(x, window, [](value input, const nnx::window& spatial_window, const integers& /*axes*/) {
    return make(ops::max_pool{spatial_window}, {input});
  });
}

/// The elements of each window, stacked along a new first axis.
inline value stack_window_elements(const source_node& node) {
  const auto [padded, window] = pad_pooling_input(node);
  return make_stack(make_window_slices(padded, window), 0);
}

/// The flat index of each maximum within its window.
inline value make_window_argmax(const source_node& node) {
  return cast_to(make(ops::arg_reduce{}, {stack_window_elements(node)}), element_type::i32);
}

inline values import_max_pool_with_index(const source_node& node) {
  return {make_window_max(node), node.required_output_count > 1 ? make_window_argmax(node) : value()};
}

inline values import_sample(const source_node& node) {
  const value index = node[1];
  return {make_squeeze(make(ops::gather_elements{}, {stack_window_elements(node), make_unsqueeze(index, {0})}), {0})};
}

/// `debox` is a depthwise transposed convolution with a uniform filter.
inline values import_debox(const source_node& node) {
  const reverse_window reverse(node.op, node[0], node.op.get_ints("size"));
  const double weight = node.op.get_bool("normalize") ? 1.0 / static_cast<double>(product(reverse.window.size)) : 1;
  const auto build_op = [&](value input, const window& spatial_window, const integers& axes) {
    const int64_t channel_count = input.size(1).value();
    const value filter = make_expand(make_scalar_like(input, weight),
                                     {channel_count, 1, node.owner().make_i64_list(spatial_window.size)});
    return make_conv_transpose(input, filter, {}, spatial_window, permute(reverse.output_padding, axes), channel_count);
  };
  return {apply_on_window_axes(reverse.input, reverse.window, build_op)};
}

/// Scatter-adds each element into the padded output, at the start of its window plus the offset that `index` selects.
/// Then it crops the padding.
inline values import_desample(const source_node& node) {
  const value x = node[0];
  const value index = node[1];
  const reverse_window reverse(node.op, x, node.op.get_ints("size"));
  const nnx::window& window = reverse.window;
  const integers input_shape = x.sizes();
  check_pooling_rank(window, x.rank());
  if (const std::string border = node.op.get_string("border"); border != "constant")
    fail("border is ", quote(border), "; desample requires 'constant'");
  integers padded_shape;
  integers crop_begin;
  integers crop_end;
  for (size_t axis = 0; axis < input_shape.size(); ++axis) {
    padded_shape.push_back(
        ((dim(input_shape[axis]) - 1) * window.strides[axis] + window.get_effective_kernel_size(axis)).value());
    crop_begin.push_back(-window.before[axis]);
    crop_end.push_back(reverse.output_padding[axis] - window.after[axis]);
  }
  check_shape(padded_shape);
  const integers padded_strides = kernel::get_dense_strides(padded_shape);
  // The flat offsets in the padded output of a grid with `shape` points that are `steps` apart.
  const auto make_grid_offsets = [&](const integers& shape, const integers& steps) {
    value offsets = node.owner().make_scalar(0, element_type::i64);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const value axis_offsets =
          make_range(node.owner().make_i64_list({shape[axis]})) * checked_multiply(steps[axis], padded_strides[axis]);
      offsets = offsets + align_with_axis(axis_offsets, axis, std::ssize(shape));
    }
    return make_reshape(offsets, {-1});
  };
  const value offsets = make_grid_offsets(input_shape, window.strides) +
                        make_gather(make_grid_offsets(window.size, window.dilations), 0, make_reshape(index, {-1}));
  const value sums =
      make(ops::scatter_elements{0, scatter_reduction::add},
           {make_expand(make_scalar_like(x, 0), {product(padded_shape)}), offsets, make_reshape(x, {-1})});
  return {make_pad(make_reshape(sums, padded_shape), crop_begin, crop_end)};
}

inline void add_pooling_rules(import_table& table) {
  table.add({
      {"box", import_box},
      {"debox", import_debox},
      {"avg_pool", import_avg_pool},
      {"rms_pool", import_rms_pool},
      {"max_pool", [](const source_node& node) { return values{make_window_max(node)}; }},
      {"argmax_pool", [](const source_node& node) { return values{make_window_argmax(node)}; }},
      {"max_pool_with_index", import_max_pool_with_index},
      {"sample", import_sample},
      {"desample", import_desample},
  });
}

}  // namespace nnx::formats::nnef

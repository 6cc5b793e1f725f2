#pragma once

#include <nnx/formats/pytorch/import/convolution.hpp>

namespace nnx::formats::pytorch {

/// The number in an op name such as `max_pool2d`.
inline int64_t get_spatial_rank(const source_node& node) {
  const size_t position = node.op.name.find_first_of("123");
  return node.op.name.at(position) - '0';
}

/// The strides of a pooling op default to the size of its window.
inline window get_pooling_window(const source_node& node) {
  window result = get_window(node, get_spatial_list(node, "kernel_size", get_spatial_rank(node), 1));
  if (node.get_ints("stride").empty()) result.strides = result.size;
  return result;
}

inline values import_max_pool(const source_node& node) {
  const ops::max_pool pool{get_pooling_window(node)};
  const int64_t rank = get_spatial_rank(node) + 2;
  const value y = apply_batched(node.self(), rank, [&](value x) { return make(pool, {x}); });
  if (node.required_output_count == 1) return {y};
  // The core op indexes the whole tensor, and PyTorch each channel.
  return {y, apply_batched(node.self(), rank, [&](value x) {
            return ops::floor_mod(make_all(ops::max_pool{pool.window, /*with_indices=*/true}, {x})[1],
                                  make_axes_product(x, 2, rank));
          })};
}

inline value import_average_pool(const source_node& node) {
  const ops::average_pool pool{get_pooling_window(node), node.get_bool("count_include_pad", true)};
  return apply_batched(node.self(), get_spatial_rank(node) + 2, [&](value x) {
    if (!node.has("divisor_override")) return make(pool, {x});
    const window padded = pool.window.without_ceil_mode(x.shape());
    const value mean = make(ops::average_pool{padded.without_padding()}, {make_pad(x, padded.before, padded.after)});
    return mean * (static_cast<double>(product(padded.size)) / static_cast<double>(node.get_int("divisor_override")));
  });
}

/// The windows along one axis, as columns with the first index of each and the index after its last.
struct window_bounds {
  value starts;
  value ends;

  /// A matrix [window, index] that is 1 where the window has the index, for an axis of `size` elements.
  value make_membership(value size, element_type element) const {
    const value indices = make_range(size);
    return cast_to(ops::logical_and(indices >= starts, indices < ends), element);
  }
};

inline window_bounds make_adaptive_bounds(value input_size, value output_size) {
  const value positions = make_unsqueeze(make_range(output_size), {1}) * input_size;
  return {positions / output_size, (positions + input_size + output_size - 1) / output_size};
}

/// The matrix [output size, input size] that computes an adaptive average along one axis.
inline value make_adaptive_average_matrix(value input_size, value output_size, element_type element) {
  const window_bounds bounds = make_adaptive_bounds(input_size, output_size);
  return bounds.make_membership(input_size, element) / cast_to(bounds.ends - bounds.starts, element);
}

/// The argument `output_size`, with one size for each spatial axis.
inline values get_adaptive_sizes(const source_node& node) {
  const size_list sizes = node.get_sizes("output_size");
  values lists;
  for (int64_t i = 0; i < get_spatial_rank(node); ++i)
    lists.push_back(make_size_list(node.owner(), {sizes[sizes.size() == 1 ? 0 : i]}));
  return lists;
}

/// The fixed window that gives `output_sizes`, if each of them divides its input size.
inline std::optional<window> find_fixed_window(value x, const values& output_sizes) {
  integers size;
  for (size_t i = 0; i < output_sizes.size(); ++i) {
    const std::optional<dim> ratio = divide_exactly(x.size(static_cast<int64_t>(i) + 2), to_dim(output_sizes[i]));
    if (!ratio || !ratio->is_static()) return std::nullopt;
    size.push_back(ratio->value());
  }
  return window{.size = size, .strides = size}.completed();
}

inline bool are_all_one(const values& sizes) {
  return std::ranges::all_of(sizes, [](const value& size) { return to_dim(size) == 1; });
}

inline value import_adaptive_average_pool(const source_node& node) {
  const values sizes = get_adaptive_sizes(node);
  return apply_batched(node.self(), std::ssize(sizes) + 2, [&](value x) {
    if (are_all_one(sizes)) return reduced(reducer::mean, x, make_index_range(2, x.rank()));
    if (const auto fixed = find_fixed_window(x, sizes))
      return all_equal(fixed->size, 1) ? x : make(ops::average_pool{*fixed}, {x});
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
      const value matrix = make_adaptive_average_matrix(make_dim(x, axis), sizes[axis - 2], x.element());
      if (to_dim(sizes[axis - 2]) != x.size(axis)) x = move_axis(dense(move_axis(x, axis, -1), matrix), -1, axis);
    }
    return x;
  });
}

/// Returns the maxima and their indices in the channel. The axes are reduced from the last one on, so that the first of
/// equal elements wins.
inline values make_adaptive_max_pool(value x, const values& sizes) {
  value positions =
      broadcast_like(make_dynamic_reshape(make_range(make_axes_product(x, 2, x.rank())), {make_shape(x, 2)}), x);
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const value output_size = sizes[axis - 2];
    const window_bounds bounds = make_adaptive_bounds(make_dim(x, axis), output_size);
    // A window that is shorter than the longest repeats its last element.
    const value indices = ops::min(bounds.starts + make_range(make_dim(x, axis) / output_size + 2), bounds.ends - 1);
    const value windows = make_gather(x, axis, indices);
    const value selected = make(ops::arg_reduce{/*largest=*/true, axis + 1, /*keep_dims=*/true}, {windows});
    positions = make_squeeze(make(ops::gather_elements{axis + 1}, {make_gather(positions, axis, indices), selected}),
                             {axis + 1});
    x = reduced(reducer::max, windows, {axis + 1}, /*keep_dims=*/false);
  }
  return {x, positions};
}

inline values import_adaptive_max_pool(const source_node& node) {
  const values sizes = get_adaptive_sizes(node);
  const int64_t rank = std::ssize(sizes) + 2;
  const value y = apply_batched(node.self(), rank, [&](value x) {
    if (are_all_one(sizes)) return reduced(reducer::max, x, make_index_range(2, rank));
    const auto fixed = find_fixed_window(x, sizes);
    return fixed ? make(ops::max_pool{*fixed}, {x}) : make_adaptive_max_pool(x, sizes)[0];
  });
  if (node.required_output_count == 1) return {y};
  return {y, apply_batched(node.self(), rank, [&](value x) { return make_adaptive_max_pool(x, sizes)[1]; })};
}

/// Scatters `x` into zeros with the spatial `sizes`, at the `indices` that a max pool returned.
inline value make_unpooling(value x, value indices, value sizes, scatter_reduction mode) {
  const int64_t axis = x.rank() - sizes.size(0).value();
  const value zeros = make_filled(x, 0, {make_shape(x, 0, axis), reduced(reducer::product, sizes, {0})});
  return split_axis(make(ops::scatter_elements{axis, mode},
                         {zeros, merge_axes(indices, axis, x.rank()), merge_axes(x, axis, x.rank())}),
                    axis, {sizes});
}

inline value import_max_unpool(const source_node& node) {
  node.ignore("stride padding");
  return make_unpooling(node.self(), node["indices"], make_size_list(node.owner(), node.get_sizes("output_size")),
                        scatter_reduction::none);
}

inline void add_pooling_rules(import_table& table) {
  add_overloads(
      table,
      {
          {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices",
           import_max_pool},
          {"avg_pool1d avg_pool2d avg_pool3d", import_average_pool},
          {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
           import_adaptive_average_pool},
          {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", import_adaptive_max_pool},
          {"max_unpool2d max_unpool3d", import_max_unpool},
      });
}

}  // namespace nnx::formats::pytorch

#pragma once

#include <nnx/formats/nnef/import/pooling.hpp>

/// Import rules for reductions and normalizations. NNEF's reductions always keep the reduced axes.
namespace nnx::formats::nnef {

/// The attribute `axes`, sorted.
inline integers read_reduction_axes(const source_node& node) {
  integers axes = sort_integers(node.op.get_ints("axes"));
  make_axis_mask(axes, node[0].rank());  // throws if an axis is invalid
  return axes;
}

template <reducer Function>
values import_reduce(const source_node& node) {
  return {reduced(Function, node[0], read_reduction_axes(node))};
}

inline values import_sum_reduce(const source_node& node) {
  return node.op.get_bool("normalize") ? import_reduce<reducer::mean>(node) : import_reduce<reducer::sum>(node);
}

/// Reduces in f32, because fewer runtimes can reduce booleans.
template <reducer Function>
values import_logical_reduce(const source_node& node) {
  return {reduced(Function, cast_to(node[0], element_type::f32), read_reduction_axes(node)) > 0};
}

/// `Function` is `max` or `min`. Over several axes, the result is the flat index within those axes.
template <reducer Function>
values import_arg_reduce(const source_node& node) {
  constexpr bool largest = Function == reducer::max;
  const value x = node[0];
  const integers axes = read_reduction_axes(node);
  if (axes.size() == 1)
    return {
        cast_to(make(ops::arg_reduce{.largest = largest, .axis = axes[0], .keep_dims = true}, {x}), element_type::i32)};
  integers permutation = make_index_range(0, x.rank());
  permutation.erase_if([&](int64_t axis) { return axes.contains(axis); });
  const int64_t outer_rank = std::ssize(permutation);
  permutation.append(axes);
  const value transposed = make_transpose(x, permutation);
  const value flattened = make_dynamic_reshape(transposed, {make_shape(transposed, 0, outer_rank), -1});
  const value indices = make(ops::arg_reduce{largest, outer_rank}, {flattened});
  return {cast_to(make_unsqueeze(indices, axes), element_type::i32)};
}

inline values import_softmax(const source_node& node) {
  const value x = node[0];
  const integers axes = read_reduction_axes(node);
  if (axes.size() == 1) return make_all(ops::softmax{axes[0]}, {x});
  const value exponentials = ops::exp(x - reduced(reducer::max, x, axes));
  return {exponentials / reduced(reducer::sum, exponentials, axes)};
}

inline values import_moments(const source_node& node) {
  const integers axes = read_reduction_axes(node);
  const value mean = reduced(reducer::mean, node[0], axes);
  const value variance = reduced(reducer::mean, ops::pow(node[0] - mean, 2), axes);
  return {mean, variance};
}

/// NNEF's parameters can have any broadcastable shape, but the core op needs one value for each channel.
inline values import_batch_norm(const source_node& node) {
  enum input_index : std::uint8_t { data, mean, variance, offset, scale };
  const float epsilon = node.op.real("epsilon");
  const value x = node[data];
  const auto is_per_channel = [&](value parameter) {
    return parameter.rank() >= 2 && parameter.size(1) == x.size(1) && product(parameter.shape()) == parameter.size(1);
  };
  const values inputs = align_inputs(node);
  if (x.rank() < 2 || inputs[data] != x || !std::all_of(inputs.begin() + 1, inputs.end(), is_per_channel))
    return {inputs[offset] + inputs[scale] * (inputs[data] - inputs[mean]) / ops::sqrt(inputs[variance] + epsilon)};
  const auto flatten_input = [&](input_index index) { return make_reshape(node[index], {-1}); };
  return make_all(ops::batch_norm{epsilon},
                  {x, flatten_input(scale), flatten_input(offset), flatten_input(mean), flatten_input(variance)});
}

/// The mean of `x` over a zero-padded window of the attribute `size` around each element.
inline value make_local_mean(const source_node& node, value x) {
  return make_window_mean(x, read_window(op(), node.op.get_ints("size"), x.shape()), /*count_include_pad=*/true);
}

inline value divide_by_norm(const source_node& node, value x, value norm) {
  return x / ops::max(norm + node.op.real("bias"), node.op.real("epsilon"));
}

inline value normalize_local_mean(const source_node& node, value x) { return x - make_local_mean(node, x); }

inline value normalize_local_variance(const source_node& node, value x) {
  return divide_by_norm(node, x, ops::sqrt(make_local_mean(node, x * x)));
}

inline values import_local_contrast_norm(const source_node& node) {
  return {normalize_local_variance(node, normalize_local_mean(node, node[0]))};
}

inline values import_l1_norm(const source_node& node) {
  const value x = node[0];
  return {divide_by_norm(node, x, reduced(reducer::sum, ops::abs(x), read_reduction_axes(node)))};
}

inline values import_l2_norm(const source_node& node) {
  const value x = node[0];
  return {divide_by_norm(node, x, ops::sqrt(reduced(reducer::sum, x * x, read_reduction_axes(node))))};
}

inline values import_local_response_norm(const source_node& node) {
  const value x = node[0];
  const integers size = node.op.get_ints("size");
  const float alpha = node.op.real("alpha");
  const float beta = node.op.real("beta");
  const float bias = node.op.real("bias");
  // Other runtimes accept this op only across an odd number of channels of a rank-4 input, with positive alpha and
  // beta.
  const bool is_portable =
      size.size() == 4 && x.rank() == 4 && size[1] % 2 == 1 && product(size) == size[1] && alpha > 0 && beta > 0;
  if (is_portable) return make_all(ops::local_response_norm{size[1], alpha, beta, bias}, {x});
  return {x / ops::pow(make_local_mean(node, x * x) * alpha + bias, beta)};
}

inline void add_reduction_rules(import_table& table) {
  table.add({
      {"sum_reduce", import_sum_reduce},
      {"max_reduce", import_reduce<reducer::max>},
      {"min_reduce", import_reduce<reducer::min>},
      {"mean_reduce", import_reduce<reducer::mean>},
      {"any_reduce", import_logical_reduce<reducer::max>},
      {"all_reduce", import_logical_reduce<reducer::min>},
      {"argmax_reduce", import_arg_reduce<reducer::max>},
      {"argmin_reduce", import_arg_reduce<reducer::min>},
      {"softmax", import_softmax},
      {"moments", import_moments},
      {"batch_normalization", import_batch_norm},
      {"l1_normalization", import_l1_norm},
      {"l2_normalization", import_l2_norm},
      {"local_response_normalization", import_local_response_norm},
      {"local_contrast_normalization", import_local_contrast_norm},
      {"local_mean_normalization", [](const source_node& node) { return values{normalize_local_mean(node, node[0])}; }},
      {"local_variance_normalization",
       [](const source_node& node) { return values{normalize_local_variance(node, node[0])}; }},
  });
}

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/formats/pytorch/import/reduction.hpp>

namespace nnx::formats::pytorch {

inline constexpr float default_norm_epsilon = 1e-5F;

/// The argument `input`, in a type that also holds `weight` and `bias`. A 16-bit input may have `f32` parameters.
inline value get_norm_input(const source_node& node) {
  return node.get_as("input", node.get_compute_type({"input", "weight", "bias"}));
}

/// The per-channel argument `name`, or a list filled with `default_value`.
inline value get_channel_parameter(const source_node& node, std::string_view name, value x, double default_value) {
  return node.has(name) ? node.get_as(name, x.element()) : make_filled(x, default_value, {make_dim(x, 1)});
}

/// Applies the per-channel arguments `weight` and `bias`.
inline value apply_channel_affine(const source_node& node, value x) {
  if (node.has("weight")) x = x * align_with_axis(node.get_as("weight", x.element()), 1, x.rank());
  if (node.has("bias")) x = x + align_with_axis(node.get_as("bias", x.element()), 1, x.rank());
  return node.cast_to_result(x);
}

/// Returns `y`, and if they are used, the mean and the reciprocal standard deviation of `x` over `axes`.
inline values append_statistics(const source_node& node, value y, value x, const integers& axes, bool keep_dims) {
  if (node.required_output_count == 1) return {y};
  x = promote_to_f32(x);
  const value variance = reduced(reducer::mean, make_square(x - reduced(reducer::mean, x, axes)), axes, keep_dims);
  return {y, cast_to(reduced(reducer::mean, x, axes, keep_dims), node.get_result_type(1)),
          cast_to(make_rsqrt(variance + node.real("eps")), node.get_result_type(2))};
}

inline value normalize_by_running_statistics(const source_node& node) {
  const value x = node.self();
  const value weight = node.has("weight") ? node["weight"] : make_filled_like(node["running_var"], 1);
  const value bias = node.has("bias") ? node["bias"] : make_filled_like(node["running_var"], 0);
  return make(ops::batch_norm{node.real("eps")}, {x, weight, bias, node["running_mean"], node["running_var"]});
}

inline void check_no_running_statistics(const source_node& node) {
  if (node.has("running_mean") || node.has("running_var"))
    decline("it is in training mode, and updates its running statistics", training_hint);
}

/// All axes of `x` but the channels.
inline integers list_non_channel_axes(value x) {
  integers axes = list_axes(x);
  axes.erase(axes.begin() + x.axis(1));
  return axes;
}

inline values import_batch_norm(const source_node& node) {
  if (!node.get_bool("training")) return {normalize_by_running_statistics(node)};
  check_no_running_statistics(node);
  const value x = get_norm_input(node);
  const integers axes = list_non_channel_axes(x);
  return append_statistics(node, apply_channel_affine(node, make_standardization(x, axes, node.real("eps"))), x, axes,
                           /*keep_dims=*/false);
}

inline value import_instance_norm(const source_node& node) {
  if (!node.get_bool("use_input_stats")) return normalize_by_running_statistics(node);
  check_no_running_statistics(node);
  const value x = get_norm_input(node);
  return node.cast_to_result(make(ops::instance_norm{node.real("eps")}, {x, get_channel_parameter(node, "weight", x, 1),
                                                                         get_channel_parameter(node, "bias", x, 0)}));
}

/// Reshapes `x` to [batch, groups, elements of a group].
inline value split_channel_groups(value x, int64_t group_count) {
  return make_dynamic_reshape(
      x, {make_dim(x, 0), group_count, make_dim(x, 1) / group_count * make_axes_product(x, 2, x.rank())});
}

inline values import_group_norm(const source_node& node) {
  node.ignore("N C HxW");
  const value x = get_norm_input(node);
  const value groups = split_channel_groups(x, node.get_int(node.has("group") ? "group" : "num_groups"));
  const value normalized = make(ops::layer_norm{2, node.real("eps", default_norm_epsilon)}, {groups});
  return append_statistics(node, apply_channel_affine(node, reshape_like(normalized, x)), groups, {2},
                           /*keep_dims=*/false);
}

inline int64_t get_first_normalized_axis(const source_node& node) {
  return node["input"].rank() - std::ssize(node.get_sizes("normalized_shape"));
}

inline values import_layer_norm(const source_node& node) {
  const value x = get_norm_input(node);
  const ops::layer_norm norm{get_first_normalized_axis(node), node.real("eps", default_norm_epsilon)};
  const value y = make(norm, {x, node.get_as("weight", x.element()), node.get_as("bias", x.element())});
  return append_statistics(node, node.cast_to_result(y), x, make_index_range(norm.axis, x.rank()), /*keep_dims=*/true);
}

inline value import_rms_norm(const source_node& node) {
  const value x = get_norm_input(node);
  const double default_epsilon =
      x.element() == element_type::f64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  const ops::rms_norm norm{get_first_normalized_axis(node),
                           static_cast<float>(node.get_double("eps", default_epsilon))};
  return node.cast_to_result(make(norm, {x, node.get_as("weight", x.element())}));
}

/// `v * g / norm(v)`, where the norm is over all axes but `dim`. A `dim` of -1 excludes none.
inline value import_weight_norm(const source_node& node) {
  const value direction = promote_to_f32(node["v"]);
  integers axes = list_axes(direction);
  if (const int64_t axis = node.get_int("dim", 0); axis != -1) axes.erase(axes.begin() + direction.axis(axis));
  return node.cast_to_result(
      direction * (node.get_as("g", direction.element()) / make_vector_norm(direction, 2, axes, /*keep_dims=*/true)));
}

inline void add_normalization_rules(import_table& table) {
  add_overloads(table, {
                           {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats "
                            "_native_batch_norm_legit_functional _native_batch_norm_legit_no_training",
                            import_batch_norm},
                           {"instance_norm", import_instance_norm},
                           {"group_norm native_group_norm", import_group_norm},
                           {"layer_norm native_layer_norm", import_layer_norm},
                           {"rms_norm _fused_rms_norm", import_rms_norm},
                           {"_weight_norm _weight_norm_interface", import_weight_norm},
                       });
}

}  // namespace nnx::formats::pytorch

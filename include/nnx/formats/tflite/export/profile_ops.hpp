#pragma once

#include <algorithm>
#include <nnx/formats/tflite/export/control.hpp>
#include <nnx/formats/tflite/export/elementwise.hpp>
#include <nnx/formats/tflite/passes/lower_profile_layers.hpp>
#include <numbers>

/// Export rules that take precedence in the `gpu` and `micro` profiles. One that returns no values does not apply.
namespace nnx::formats::tflite {

inline value cast_to_f32(value x) { return cast_to(x, element_type::f32); }

/// TFLite Micro has no POW. This computes `exp(y * log|x|)`, negated for a negative `x` and an odd `y`. A small
/// constant integer exponent uses repeated squaring instead, which is more accurate.
inline values lower_micro_pow(const target_node& node) {
  constexpr double max_multiplied_exponent = 64;
  const value x = node[0];
  const value y = node[1];
  const double exponent = y.rank() <= x.rank() ? y.get_scalar().value_or(NAN) : NAN;
  if (exponent == 0.5) return {ops::sqrt(x)};
  if (exponent == std::floor(exponent) && exponent >= 1 && exponent <= max_multiplied_exponent) {
    value power;
    value factor = x;
    for (auto bits = static_cast<unsigned>(exponent); bits != 0; bits /= 2, factor = factor * factor) {
      if (bits % 2 != 0) power = power ? power * factor : factor;
    }
    return {power};
  }
  if (x.element() != element_type::f32) return {};
  const value magnitude = ops::exp(y * ops::log(ops::abs(x)));
  const value parity = y - ops::floor(y * 0.5) * 2;
  const value negative_base_power =
      where(ops::equal(parity, 0.0), magnitude, where(ops::equal(parity, 1.0), -magnitude, make_scalar_like(x, NAN)));
  return {where(ops::equal(y, 0.0), make_scalar_like(x, 1), where(x < 0, negative_base_power, magnitude))};
}

/// The angle of the point `(x, y)` on the unit circle, which must be within 90 degrees of `initial_angle`. Each
/// iteration adds the sine of the remaining error, which converges cubically.
inline value solve_angle(value y, value x, double initial_angle) {
  constexpr int iteration_count = 4;
  value angle = y * std::cos(initial_angle) - x * std::sin(initial_angle) + initial_angle;
  for (int iteration = 1; iteration < iteration_count; ++iteration)
    angle = angle + (y * ops::cos(angle) - x * ops::sin(angle));
  return angle;
}

/// Neither runtime has ATAN2.
inline values lower_inverse_trigonometry(const target_node& node) {
  if (values promoted = compute_in_f32(node); !promoted.empty()) return promoted;
  if (ops::asin.made(node.output())) return {solve_angle(node[0], make_complement_root(node[0]), 0)};
  if (ops::acos.made(node.output())) return {solve_angle(make_complement_root(node[0]), node[0], std::numbers::pi / 2)};
  constexpr double max_slope = 1e10;  // its square does not overflow float32
  const value slope = clipped(node[0], -max_slope, max_slope);
  const value x = 1 / ops::sqrt(slope * slope + 1);
  return {solve_angle(slope * x, x, 0)};
}

/// In both runtimes, the kernels of REDUCE_MAX and REDUCE_MIN take floats only.
inline values lower_extremum(const target_node& node) {
  const reducer function = node.op<ops::reduce>().function;
  return function == reducer::max || function == reducer::min ? compute_in_f32(node, integer_support::through_floats)
                                                              : values();
}

inline void add_shared_profile_rules(export_table& table) {
  for (const std::string_view name : {"asin", "acos", "atan"}) table.add({{name, lower_inverse_trigonometry}});
  table.add({{"reduce", lower_extremum}});
}

/// Splits a concatenation with too many inputs into nested ones.
inline values lower_micro_concat(const target_node& node) {
  if (node.size() <= micro_max_concatenation_inputs) return {};
  const int64_t axis = node.op<ops::concat>().axis;
  const values inputs = node.inputs();
  values groups;
  for (size_t first = 0; first < inputs.size(); first += micro_max_concatenation_inputs) {
    const size_t last = std::min(first + micro_max_concatenation_inputs, inputs.size());
    groups.push_back(make_concat({inputs.begin() + first, inputs.begin() + last}, axis));
  }
  return {make_concat(groups, axis)};
}

/// TFLite Micro has no TILE. Each repeated axis becomes a BROADCAST_TO of rank 3.
inline values lower_micro_tile(const target_node& node) {
  const integers repeats = node[1].to_integers();
  integers shape = node[0].sizes();
  value x = node[0];
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    const integers broadcast_shape{product(std::span(shape).first(axis)), repeats[axis],
                                   product(std::span(shape).subspan(axis))};
    x = make_builtin_op(
        "BROADCAST_TO",
        {make_reshape(x, {broadcast_shape[0], 1, broadcast_shape[2]}), make_i32_list(node, broadcast_shape)},
        {x.element(), to_dims(broadcast_shape)});
    shape[axis] *= repeats[axis];
  }
  return {make_reshape(x, shape)};
}

/// The kernel returns only int32. `merge_casts` removes the cast to int64 if the consumer casts back to int32.
inline values lower_micro_arg_reduce(const target_node& node) {
  const auto& arg_reduce = node.op<ops::arg_reduce>();
  if (arg_reduce.select_last_index || arg_reduce.keep_dims) return {};
  return {cast_to_i64(
      make_builtin_op(arg_reduce.largest ? "ARG_MAX" : "ARG_MIN", {node[0], make_i32_scalar(node, arg_reduce.axis)},
                      {element_type::i32, node.output().shape()}, {{"type", get_type_code(element_type::i32)}}))};
}

/// TFLite Micro's only int32 arithmetic is ADD, SUB, MUL, DIV, MINIMUM, MAXIMUM and comparisons.
inline values lower_micro_integer_op(const target_node& node) {
  const std::string_view name = node.node().op.name();
  const element_type type = node.output().element();
  if (!is_integer(type) || bit_width(type) > 32 || type == element_type::u32) return {};
  if (type != element_type::i32) return compute_in_type(node, type, element_type::i32);
  if (name == "neg") return {0 - node[0]};
  if (name == "abs") return {ops::max(node[0], -node[0])};
  if (name == "trunc_mod") return {node[0] - node[0] / node[1] * node[1]};
  // The op is a select.
  const value condition = cast_to(node[0], type);
  return {condition * node[1] + (1 - condition) * node[2]};
}

inline void add_micro_rules(export_table& table) {
  for (const std::string_view name : {"neg", "abs", "trunc_mod", "select"}) table.add({{name, lower_micro_integer_op}});
  table.add({
      {"pow", lower_micro_pow},
      {"concat", lower_micro_concat},
      {"tile", lower_micro_tile},
      {"arg_reduce", lower_micro_arg_reduce},
      {"loop", [](const target_node& node) { return make_while(node, element_type::i32); }},
      {"sign",
       [](const target_node& node) {
         return values{cast_to(cast_to_f32(node[0] > 0) - cast_to_f32(node[0] < 0), node[0].element())};
       }},
  });
}

/// The GPU delegate broadcasts only between equal ranks, or from a scalar.
inline values equalize_ranks(const node_call& node) {
  values inputs = node.inputs();
  for (value& x : inputs) x = x && x.rank() > 0 ? unsqueeze_to_rank(x, node.output().rank()) : x;
  return inputs == node.inputs() ? values() : make_all(node.node().op, inputs);
}

/// The delegate's slices have no negative steps, so a reversed slice becomes a gather for each axis.
inline values lower_gpu_slice(const target_node& node) {
  const auto& slice = node.op<ops::slice>();
  const bool is_forward = std::ranges::all_of(slice.steps, [](int64_t step) { return step > 0; });
  if (is_forward) return node[0].rank() < gpu_min_rank ? values{slice_each_axis(node, slice)} : values();
  value x = node[0];
  const vec<slice_range> ranges = slice.get_ranges(x.sizes(), node[1].to_integers(), node[2].to_integers());
  for (const int64_t axis : slice.axes) {
    integers indices = make_index_range(0, check_list_length(ranges[axis].count));
    for (int64_t& index : indices) index = ranges[axis].first + index * ranges[axis].step;
    x = make_gather(x, axis, indices);
  }
  return {x};
}

inline values lower_gpu_pad(const target_node& node) {
  const auto& pad = node.op<ops::pad>();
  if (pad.mode == pad_mode::symmetric) return pad.decompose(node);
  return node[0].rank() < gpu_min_rank ? values{pad_each_axis(node, pad)} : values();
}

/// The delegate requires indices of rank 1. It has no integer arithmetic, so negative indices are normalized as floats.
inline values lower_gpu_gather(const target_node& node) {
  const value x = node[0];
  const int64_t axis = node.op<ops::gather>().axis;
  if (node[1].is_constant()) return node[1].rank() > 1 ? values{gather_by_index_list(x, axis, node[1])} : values();
  const int64_t size = x.size(axis).value();
  if (size > int64_t{1} << std::numeric_limits<float>::digits)
    decline("axis ", axis, " has size ", size,
            "; the GPU delegate computes indices in f32, which is exact only up to 2^24");
  const value indices = make_reshape(cast_to_f32(node[1]), {-1});
  dims shape = x.shape();
  shape[axis] = indices.size(0);
  const value normalized_indices = cast_to_i32(indices + cast_to_f32(indices < 0) * size);
  return {make_reshape(make_builtin_op("GATHER", {x, normalized_indices}, {x.element(), shape}, {{"axis", axis}}),
                       node.output().sizes())};
}

/// The delegate requires each operand to be a scalar or to have the output's shape, whose rank must not be 2.
inline values lower_gpu_select(const target_node& node) {
  if (node.output().element() != element_type::f32) return {};
  integers shape = node.output().sizes();
  if (shape.size() == 2) shape.insert(shape.begin(), 1);
  values inputs = node.inputs();
  for (value& x : inputs) {
    if (x.rank() > 0 && x.sizes() != shape) x = make_expand(x, {node.owner().make_i64_list(shape)});
  }
  return inputs == node.inputs() ? values() : values{make_reshape(make(ops::select{}, inputs), node.output().sizes())};
}

/// The delegate cannot reshape booleans.
inline values lower_gpu_view(const target_node& node) {
  return node[0].element() == element_type::boolean ? compute_in_f32(node, integer_support::through_floats) : values();
}

inline void add_gpu_rules(export_table& table) {
  for (const std::string_view name : {"reshape", "squeeze", "unsqueeze"}) table.add({{name, lower_gpu_view}});
  table.add({
      {"slice", lower_gpu_slice},
      {"pad", lower_gpu_pad},
      {"gather", lower_gpu_gather},
      {"select", lower_gpu_select},
      {"not", [](const target_node& node) { return values{cast_to_f32(node[0]) < 0.5}; }},
      {"or", [](const target_node& node) { return values{cast_to_f32(node[0]) + cast_to_f32(node[1]) > 0.5}; }},
  });
}

/// Returns no values if the node needs only the general rule in `exports`.
inline values apply_profile_rules(tflite_profile profile, const target_node& node) {
  static const export_table micro_rules{add_shared_profile_rules, add_micro_rules};
  static const export_table gpu_rules{add_shared_profile_rules, add_gpu_rules};
  if (profile == tflite_profile::cpu) return {};
  // `check_profile` reports dynamic shapes.
  const auto is_static = [](const value& x) { return !x || x.known().is_static(); };
  if (!std::ranges::all_of(node.inputs(), is_static) || !is_static(node.output())) return {};
  const nnx::op& operation = node.node().op;
  // A loop that remains at this point could not be unrolled.
  if (node.bodies().empty()) {
    if (values lowered = lower_profile_layers{profile}(node); !lowered.empty()) return lowered;
  }
  const export_rule* rule = (profile == tflite_profile::micro ? micro_rules : gpu_rules).find(operation.name());
  if (values lowered = rule != nullptr ? (*rule)(node) : values(); !lowered.empty()) return lowered;
  const bool broadcasts = operation.kind() == op_kind::elementwise && node.size() > 1;
  return profile == tflite_profile::gpu && broadcasts ? equalize_ranks(node) : values();
}

}  // namespace nnx::formats::tflite

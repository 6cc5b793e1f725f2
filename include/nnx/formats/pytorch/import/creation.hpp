#pragma once

#include <nnx/formats/pytorch/import/rule.hpp>
#include <numbers>

/// Ops that make a tensor from sizes and numbers, and copies and casts.
namespace nnx::formats::pytorch {

/// The shape of a new tensor: the argument `size` or, for an op such as `zeros_like`, that of `self`.
inline value get_new_shape(const source_node& node) {
  node.ignore("self stride physical_layout");
  return node.has("size") ? make_size_list(node.owner(), node.get_sizes("size")) : make_shape(node.self());
}

/// Uninitialized memory becomes zeros.
template <int Number>
value import_filled(const source_node& node) {
  return broadcast_to(node.owner().make_scalar(Number, node.get_result_type()), get_new_shape(node));
}

inline value import_full(const source_node& node) {
  return broadcast_to(node.get_as_result(node.has("value") ? "value" : "fill_value"), get_new_shape(node));
}

inline value import_arange(const source_node& node) {
  builder& build = node.owner();
  const value start = node.has("start") ? node["start"] : build.make_scalar(0, element_type::i64);
  const value step = node.has("step") ? node["step"] : build.make_scalar(1, element_type::i64);
  const value end = node["end"];
  if (!is_float(start.element()) && !is_float(end.element()) && !is_float(step.element()))
    return node.cast_to_result(make(ops::range{}, {cast_to_i64(start), cast_to_i64(end), cast_to_i64(step)}));
  const auto widen = [](value x) { return cast_to(x, element_type::f64); };
  const bool is_unit_range = start.get_scalar() == 0 && step.get_scalar() == 1 && !is_float(end.element());
  const value count = is_unit_range ? end : cast_to_i64(ops::ceil((widen(end) - widen(start)) / widen(step)));
  // PyTorch computes in f64. That is free for a constant, but few targets have it at run time.
  const element_type element =
      count.is_constant() ? element_type::f64 : promote_types(node.get_result_type(), element_type::f32);
  return node.cast_to_result(cast_to(make_range(count), element) * cast_to(step, element) + cast_to(start, element));
}

/// `count` evenly spaced numbers. Each half counts from its own end, so that both ends are exact.
inline value make_linspace(value start, value end, value count) {
  const value indices = make_range(count);
  const value positions = cast_to(indices, start.element());
  const value last = cast_to(reshape_to_scalar(count) - 1, start.element());
  const value step = (end - start) / ops::max(last, 1.0);
  return where(indices < ops::max(reshape_to_scalar(count) / 2, 1.0), start + step * positions,
               end - step * (last - positions));
}

inline value import_linspace(const source_node& node) {
  const element_type element =
      is_float(node.get_result_type()) ? promote_types(node.get_result_type(), element_type::f32) : element_type::f64;
  return node.cast_to_result(
      make_linspace(node.get_as("start", element), node.get_as("end", element), node.get_size("steps")));
}

inline value import_eye(const source_node& node) {
  const value rows = make_unsqueeze(make_range(node.get_size("n")), {1});
  return node.cast_to_result(ops::equal(rows, make_range(node.get_size(node.has("m") ? "m" : "n"))));
}

/// The window function `alpha - beta * cos(t)` over one period.
inline value make_cosine_window(const source_node& node, double alpha, double beta) {
  const int64_t length = node.get_int("window_length");
  const int64_t period = node.get_bool("periodic", true) ? length : length - 1;
  if (length <= 1)
    return broadcast_to(node.owner().make_scalar(1, node.get_result_type()), node.get_size("window_length"));
  const value indices = cast_to(make_range(node.get_size("window_length")), element_type::f64);
  return node.cast_to_result(alpha - ops::cos(indices * (2 * std::numbers::pi / static_cast<double>(period))) * beta);
}

inline value make_random(const source_node& node, value shape, bool is_normal) {
  return make(
      ops::random{node.get_result_type() == element_type::f64 ? element_type::f64 : element_type::f32, is_normal},
      {shape});
}

inline value import_uniform(const source_node& node) {
  const double low = node.get_double("from", 0);
  const value numbers = make_random(node, get_new_shape(node), /*is_normal=*/false);
  return node.cast_to_result(node.has("to") || low != 0 ? numbers * (node.get_double("to", 1) - low) + low : numbers);
}

inline value import_normal(const source_node& node) {
  value numbers = make_random(node, get_new_shape(node), /*is_normal=*/true);
  if (node.has("std")) numbers = numbers * node.get_as("std", numbers.element());
  return node.cast_to_result(node.has("mean") ? numbers + node.get_as("mean", numbers.element()) : numbers);
}

inline value import_random_integers(const source_node& node) {
  constexpr int64_t max_exact_count = 1 << 24;
  const int64_t low = node.get_int("low", 0);
  const int64_t count = checked_subtract(node.get_int("high"), low);
  if (count > max_exact_count) decline("the range has ", count, " integers; nnx draws from at most ", max_exact_count);
  const value scaled = make_random(node, get_new_shape(node), /*is_normal=*/false) * count;
  return node.cast_to_result(cast_to_i64(ops::min(scaled, static_cast<double>(count - 1))) +
                             node.owner().constant(tensor::scalar(low)));
}

inline value import_bernoulli(const source_node& node) {
  const value numbers = make_random(node, make_shape(node.self()), /*is_normal=*/false);
  const bool has_default_probability = node.op.name == "bernoulli.float" && !node.has("p");
  const value probability = has_default_probability ? make_scalar_like(numbers, 0.5)
                                                    : node.get_as(node.has("p") ? "p" : "self", numbers.element());
  return node.cast_to_result(numbers < probability);
}

inline value import_random_permutation(const source_node& node) {
  const value count = node.get_size("n");
  return node.cast_to_result(make_all(ops::top_k{}, {make_random(node, count, /*is_normal=*/false), count})[1]);
}

/// The argument `other` only supplies the type.
inline value import_cast(const source_node& node) {
  node.ignore("other");
  return node.cast_to_result(node.self());
}

inline void add_creation_rules(import_table& table) {
  add_overloads(
      table,
      {
          {"zeros zeros_like new_zeros zero empty.memory_format empty_like empty_permuted empty_strided new_empty "
           "new_empty_strided",
           import_filled<0>},
          {"ones ones_like new_ones", import_filled<1>},
          {"full full_like new_full fill.Scalar fill.Tensor", import_full},
          {"scalar_tensor", import_cast},
          {"arange arange.start arange.start_step", import_arange},
          {"linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor", import_linspace},
          {"eye eye.m", import_eye},
          {"hann_window hann_window.periodic",
           [](const source_node& node) { return make_cosine_window(node, 0.5, 0.5); }},
          {"hamming_window hamming_window.periodic hamming_window.periodic_alpha hamming_window.periodic_alpha_beta",
           [](const source_node& node) {
             return make_cosine_window(node, node.get_double("alpha", 0.54), node.get_double("beta", 0.46));
           }},
          {"rand rand_like uniform", import_uniform},
          {"randn randn_like normal normal_functional", import_normal},
          {"randint randint.low randint_like randint_like.low_dtype", import_random_integers},
          {"bernoulli bernoulli.p bernoulli.Tensor", import_bernoulli},
          {"randperm", import_random_permutation},
          {"to.dtype to.dtype_layout to.device to.other _to_copy type_as prims.convert_element_type", import_cast},
          {"clone contiguous lift_fresh_copy", import_cast},
          {"copy", [](const source_node& node) { return broadcast_like(node.get_as_result("src"), node.self()); }},
      });
}

}  // namespace nnx::formats::pytorch

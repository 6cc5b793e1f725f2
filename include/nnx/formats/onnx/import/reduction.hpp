#pragma once

#include <algorithm>
#include <nnx/formats/onnx/import/rule.hpp>

namespace nnx::formats::onnx {

/// The sorted, distinct axes of a Reduce op. An empty list means all axes, unless `noop_with_empty_axes` is set.
inline integers get_reduction_axes(const source_node& node) {
  integers axes = sort_integers(normalize_axes(get_list_argument(node, "axes", 1), node[0].rank()));
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return !node.op.get_bool("noop_with_empty_axes") && axes.empty() ? make_index_range(0, node[0].rank()) : axes;
}

/// Reduces `x` with the axes and `keepdims` of `node`.
inline value make_reduction(const source_node& node, reducer function, value x) {
  return reduced(function, x, get_reduction_axes(node), node.op.get_bool("keepdims", true));
}

template <reducer Function>
values import_reduce(const source_node& node) {
  return {make_reduction(node, Function, node[0])};
}

/// Casts `x` to the type in which its roots and logarithms are computed: at least float32, and float64 for integers.
inline value cast_to_compute_float(value x) {
  return is_float(x.element()) ? promote_to_f32(x) : cast_to(x, element_type::f64);
}

/// Subtracts the maximum, if it is finite, so that the exponentials cannot overflow.
inline values import_log_sum_exp(const source_node& node) {
  const value x = cast_to_compute_float(node[0]);
  return {
      cast_to(make_log_sum_exp(x, get_reduction_axes(node), node.op.get_bool("keepdims", true)), node[0].element())};
}

template <bool Largest>
values import_arg_reduce(const source_node& node) {
  return make_all(ops::arg_reduce{Largest, node[0].axis(node.op.get_int("axis", 0)), node.op.get_bool("keepdims", true),
                                  node.op.get_bool("select_last_index")},
                  {node[0]});
}

template <reducer Function>
values import_cumulate(const source_node& node) {
  const value axis = node[1];
  return make_all(ops::cumulate{Function, node[0].axis(axis.constant().item<int64_t>()), node.op.get_bool("exclusive"),
                                node.op.get_bool("reverse")},
                  {node[0]});
}

/// A loop over the axis. No single shift keeps the exponentials of all prefixes in range.
inline values import_log_cumulative_sum_exp(const source_node& node) {
  const int64_t axis = node[0].axis(node.op.get_int("axis", 0));
  const value x = move_axis(promote_to_f32(node[0]), axis, 0);
  const value initial_sum = make_expand(make_scalar_like(x, -HUGE_VAL), {make_shape(x, 1)});
  const values results = counted_loop(make_dim(x, 0), {initial_sum}, [&](value iteration, const values& carried) {
    const value term = make_gather(x, 0, iteration);
    const value maximum = ops::max(carried[0], term);
    const value sum =
        where(ops::abs(maximum) < HUGE_VAL, maximum + ops::softplus(ops::min(carried[0], term) - maximum), maximum);
    return values{sum, sum};
  });
  return {cast_to(move_axis(make_dynamic_reshape(results[1], {make_shape(x)}), 0, axis), node[0].element())};
}

/// The shape of `log_probabilities` is [batch, classes, ...]. The targets have that shape without the class axis.
inline value make_nll_loss(const source_node& node, value log_probabilities) {
  enum class loss_reduction : std::uint8_t { mean, none, sum };
  value targets = node[1];
  const value class_weights = node[2];
  const value zero = make_scalar_like(log_probabilities, 0);
  value weights = make_expand(make_scalar_like(zero, 1), {make_shape(targets)});
  const value is_ignored = node.op.has_attribute("ignore_index")
                               ? ops::equal(targets, static_cast<double>(node.op.get_int("ignore_index")))
                               : value();
  if (is_ignored) targets = where(is_ignored, make_scalar_like(targets, 0), targets);
  if (class_weights) weights = make_gather(class_weights, 0, targets);
  if (is_ignored) weights = where(is_ignored, zero, weights);
  value losses =
      -make_squeeze(make(ops::gather_elements{1}, {log_probabilities, make_unsqueeze(targets, {1})}), {1}) * weights;
  if (is_ignored) losses = where(is_ignored, zero, losses);
  const auto reduction = static_cast<loss_reduction>(node.op.get_choice("reduction", "mean none sum"));
  if (reduction == loss_reduction::none) return losses;
  const auto sum_elements = [](value x) {
    return reduced(reducer::sum, x, make_index_range(0, x.rank()), /*keep_dims=*/false);
  };
  return reduction == loss_reduction::sum ? sum_elements(losses) : sum_elements(losses) / sum_elements(weights);
}

inline void add_reduction_rules(import_table& table) {
  table.add({
      {"ReduceSum", import_reduce<reducer::sum>},
      {"ReduceMean", import_reduce<reducer::mean>},
      {"ReduceProd", import_reduce<reducer::product>},
      {"ReduceMax", import_reduce<reducer::max>},
      {"ReduceMin", import_reduce<reducer::min>},
      {"ReduceLogSumExp", import_log_sum_exp},
      {"ArgMax", import_arg_reduce<true>},
      {"ArgMin", import_arg_reduce<false>},
      {"CumSum", import_cumulate<reducer::sum>},
      {"CumProd", import_cumulate<reducer::product>},
      {"LogCumSumExp", import_log_cumulative_sum_exp},
      {"ReduceL1",
       [](const source_node& node) { return values{make_reduction(node, reducer::sum, ops::abs(node[0]))}; }},
      {"ReduceSumSquare",
       [](const source_node& node) { return values{make_reduction(node, reducer::sum, node[0] * node[0])}; }},
      {"ReduceL2",
       [](const source_node& node) {
         return values{
             cast_to(ops::sqrt(make_reduction(node, reducer::sum, ops::pow(cast_to_compute_float(node[0]), 2))),
                     node[0].element())};
       }},
      {"ReduceLogSum",
       [](const source_node& node) {
         return values{
             cast_to(ops::log(make_reduction(node, reducer::sum, cast_to_compute_float(node[0]))), node[0].element())};
       }},
      {"NegativeLogLikelihoodLoss", [](const source_node& node) { return values{make_nll_loss(node, node[0])}; }},
      {"SoftmaxCrossEntropyLoss",
       [](const source_node& node) {
         const value log_probabilities = make(ops::softmax{.axis = 1, .logarithmic = true}, {node[0]});
         return values{make_nll_loss(node, log_probabilities), log_probabilities};
       }},
  });
}

}  // namespace nnx::formats::onnx

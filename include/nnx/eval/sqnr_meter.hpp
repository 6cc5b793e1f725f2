#pragma once

#include <nnx/analysis/quantization.hpp>
#include <nnx/eval/evaluate.hpp>
#include <nnx/eval/sqnr.hpp>
#include <nnx/ops/reduction.hpp>
#include <unordered_set>

/// Measures how close a quantized model's outputs are to those of its float model.
namespace nnx::detail {

/// Returns the float32 outputs of a model. A small error can change an index, and with it the order or the number of
/// results. An output that is not float32, or that depends on such an index, is thus replaced by the scores before it.
inline value_ids find_continuous_outputs(const core_graph& model) {
  vec<bool> follows_float(model.size());
  vec<bool> follows_index(model.size());
  const auto is_f32 = [](const output_slot& output) {
    return output.known.element == element_type::f32 && output.known.is_tensor();
  };
  const auto is_index = [](const output_slot& output) { return is_integer(output.known.element); };
  for (const node_id id : model.nodes()) {
    const core_node& node = model[id];
    if (node.kind == role::constant || (node.kind == role::op && node.op.as<ops::shape_of>() != nullptr)) continue;
    follows_float[id] = node.kind == role::input && is_f32(node.outputs[0]);
    for (const value_id input : node.inputs) {
      if (!input) continue;
      // Weights count, unlike the scalars in a computation of sizes or masks.
      const fact& info = model[input].known;
      follows_float[id] |= follows_float[input.node] || (info.constant && is_f32(model[input]) && info.rank() > 1);
      follows_index[id] |= follows_index[input.node];
    }
    if (follows_float[id] && node.kind == role::op)
      follows_index[id] |= std::ranges::any_of(node.outputs, is_index) || node.op.name() == "detection_output";
  }
  value_ids pending;
  for (const port& output : model.outputs()) pending.push_back(output.value);
  std::unordered_set<std::uint64_t> visited;
  value_ids results;
  for (size_t i = 0; i < pending.size(); ++i) {
    const value_id id = pending[i];
    if (!id || !follows_float[id.node] || !visited.insert(id.key()).second) continue;
    is_f32(model[id]) && !follows_index[id.node] ? void(results.push_back(id)) : pending.append(model[id.node].inputs);
  }
  return results;
}

/// Rounds each row of `x` to 8 bits over its own range, as a dynamic-range kernel does.
inline value make_row_rounding(value x, int64_t axis) {
  constexpr double min_step = 1e-30;
  const value low = ops::min(reduced(reducer::min, x, {axis}), 0);
  const value high = ops::max(reduced(reducer::max, x, {axis}), 0);
  const value step = ops::max((high - low) / UINT8_MAX, min_step);
  return ops::round(x / step) * step;
}

/// Makes explicit the rounding that a runtime does inside dynamic-range layers, and dequantizes the weights in advance.
inline void prepare_simulation(core_graph& model) {
  builder build(model, folding::none);
  for (node_id id = 0, node_count = model.size(); id < node_count; ++id) {
    const value y(build, {id, 0});
    if (model[id].kind != role::op || !is_quantized_constant(y)) continue;
    for (const use consumer :
         y.get_producer_as<ops::dequantize>()->dynamic_range ? model.get_uses(y.id()) : vec<use>()) {
      const node_call layer(build, consumer.node);
      const int64_t axis = layer[0].axis(layer.as<ops::matmul>()->transpose_a ? -2 : -1);
      model.set_input({consumer.node, 0}, make_row_rounding(layer[0], axis).id());
    }
    const tensors operands{y.input(0).constant(), y.input(1).constant(), y.input(2).constant()};
    model.replace_uses(y.id(), model.add_constant(run_node(model[id].op, operands)[0]));
  }
  model.eliminate_dead_nodes();
}

/// Holds the float model's results on some samples, and compares those of quantized copies with them.
class sqnr_meter {
 public:
  /// With `ignores_outliers`, the result is that of the median sample rather than that of all samples together.
  sqnr_meter(const core_graph& model, vec<named_tensors> feeds, bool ignores_outliers)
      : model_(model),
        feeds_(std::move(feeds)),
        ignores_outliers_(ignores_outliers),
        outputs_(find_continuous_outputs(model)),
        expected_(feeds_.size(), tensors(outputs_.size())) {}

  size_t get_sample_count() const { return feeds_.size(); }

  /// Call it with each value of the float model's evaluation on each of the feeds.
  void observe(size_t sample, value_id id, const tensor& content) {
    const auto* output = std::ranges::find(outputs_, id);
    if (output != outputs_.end()) expected_[sample][output - outputs_.begin()] = content;
  }

  /// Returns the SQNR of the least accurate output, after `quantize` has rewritten a copy of the model. It evaluates
  /// `sample_count` evenly spaced samples, and calls `count_step` after each.
  double measure(function_ref<void(core_graph&)> quantize, size_t sample_count, function_ref<void()> count_step) const {
    core_graph model = model_;
    vec<port> ports;
    for (const value_id output : outputs_) ports.push_back({cat("output_", ports.size()), output});
    model.set_outputs(std::move(ports));
    quantize(model);
    prepare_simulation(model);
    vec<vec<signal_and_noise>> sums(outputs_.size(), vec<signal_and_noise>(ignores_outliers_ ? sample_count : 1));
    for (size_t i = 0; i < sample_count; ++i) {
      const size_t sample = i * feeds_.size() / sample_count;
      const named_tensors actual = evaluate(model, feeds_[sample]);
      for (size_t output = 0; output < outputs_.size(); ++output) {
        signal_and_noise& sum = sums[output][ignores_outliers_ ? i : 0];
        const tensor& expected = expected_[sample][output];
        actual[output].content.shape() == expected.shape() ? sum.add(actual[output].content, expected)
                                                           : void(sum.noise = HUGE_VAL);
      }
      count_step();
    }
    double min_decibels = HUGE_VAL;
    for (const vec<signal_and_noise>& output_sums : sums)
      min_decibels = std::min(min_decibels, compute_median_sqnr(output_sums));
    return min_decibels;
  }

 private:
  static double compute_median_sqnr(const vec<signal_and_noise>& sums) {
    constexpr double lowest_decibels = -100;  // also stands for NaN, so that results can be ordered and summed
    vec<double> decibels;
    for (const signal_and_noise& sum : sums) decibels.push_back(std::fmax(sum.to_decibels(), lowest_decibels));
    std::ranges::sort(decibels);
    return decibels[decibels.size() / 2];
  }

  const core_graph& model_;
  vec<named_tensors> feeds_;
  bool ignores_outliers_;
  value_ids outputs_;
  /// For each sample, the content of each of `outputs_`.
  vec<tensors> expected_;
};

}  // namespace nnx::detail

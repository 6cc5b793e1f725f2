#pragma once

#include <nnx/passes/int8_rounding.hpp>
#include <unordered_map>

namespace nnx::detail {

/// Inserts the quantize and dequantize ops that an `int8_plan` calls for.
class int8_rewriter {
 public:
  /// `model` is a copy of the plan's model, and may have other outputs. A layer that `rounded` lacks is rounded to the
  /// nearest integers.
  int8_rewriter(core_graph& model, const int8_plan& plan, const rounded_layers& rounded)
      : builder_(model, folding::none), scope_(model), plan_(plan), rounded_(rounded) {}

  void run() {
    const node_id original_node_count = scope_.size();
    for (node_id id = 0; id < original_node_count; ++id) {
      if (plan_.get_mode(id) == int8_mode::unquantized) continue;
      const node_call node(builder_, id);
      builder_.source = node.node().source;
      for (const int64_t index : plan_.has_quantized_inputs(id) ? int8_plan::get_activation_inputs(node) : integers()) {
        if (!plan_.has_fused_activation(node[index].id()))
          schedule_input({id, static_cast<std::uint32_t>(index)}, get_fake_quantized(node[index]));
      }
      if (plan_.get_mode(id) == int8_mode::table_lookup) quantize_table(node, id);
      if (has_constant_weights(node)) quantize_layer(node, id);
    }
    // Every consumer of an int8 op reads the rounded result, even if the consumer itself stays float32.
    for (node_id id = 0; id < original_node_count; ++id) {
      for (std::uint32_t index = 0; index < scope_[id].inputs.size(); ++index) {
        const value_id input = scope_[id].inputs[index];
        if (plan_.is_integer_result(input)) schedule_input({id, index}, get_fake_quantized({builder_, input}));
      }
    }
    vec<port> outputs = scope_.outputs();
    for (port& output : outputs) {
      if (plan_.is_integer_result(output.value)) output.value = get_fake_quantized({builder_, output.value}).id();
    }
    for (const auto& [consumer, replacement] : scheduled_inputs_) scope_.set_input(consumer, replacement);
    scope_.set_outputs(std::move(outputs));
    scope_.eliminate_dead_nodes();
  }

 private:
  /// Inputs are replaced at the end, because the plan refers to the original ones.
  void schedule_input(use consumer, value replacement) { scheduled_inputs_.emplace_back(consumer, replacement.id()); }

  /// Returns `dequantize(quantize(x))`, which is built once for each `x`.
  value get_fake_quantized(value x) {
    const auto [entry, is_new] = fake_quantized_values_.emplace(x.id().key(), x);
    if (!is_new) return entry->second;
    const element_type stored = plan_.get_target().activation_type;
    quantization parameters = plan_.get_parameters(x.id());
    parameters.zero_points[0] += get_integer_range(stored).first - INT8_MIN;
    value quantized = make_quantize(x, parameters, stored);
    if (x.is_constant() && !quantized.is_constant()) {
      const tensors inputs{x.constant(), quantized.input(1).constant(), quantized.input(2).constant()};
      quantized = builder_.constant(run_node(ops::quantize{}, inputs)[0]);
    }
    if (x.producer().kind != role::input) name_if_unnamed(quantized, std::exchange(scope_[x.id()].name, {}));
    entry->second = make_dequantize(quantized, parameters);
    return entry->second;
  }

  /// Nodes that share their weights also share the int8 constant, if they need the same scales.
  value get_shared_weights(value weights, vec<float> limits, int64_t axis, bool dynamic_range) {
    const value new_weights = make_quantized_weights(weights, std::move(limits), axis, dynamic_range);
    const quantization parameters = *get_quantization(new_weights);
    const value first_weights = quantized_weights_.emplace(weights.id().key(), new_weights).first->second;
    const bool is_shared = first_weights != new_weights && get_quantization(first_weights) == parameters;
    return is_shared ? make_dequantize(first_weights.input(0), parameters, dynamic_range) : new_weights;
  }

  void quantize_table(const node_call& node, node_id id) {
    const int64_t axis = node.as<ops::gather>()->axis;
    schedule_input({id, 0}, get_shared_weights(node[0], compute_max_magnitudes(node[0].constant(), axis), axis,
                                               /*dynamic_range=*/false));
  }

  void quantize_layer(const node_call& node, node_id id) {
    const int64_t axis = *get_output_channel_axis(node.node().op, node[1].rank());
    const bool dynamic_range = plan_.get_mode(id) == int8_mode::dynamic_range;
    value weights;
    vec<double> bias;
    if (const auto entry = rounded_.find(id); entry != rounded_.end()) {
      const rounded_layer& layer = entry->second;
      const value stored = builder_.constant(layer.weights);
      name_if_unnamed(stored, get_value_name(node[1]));
      weights = make_dequantize(stored, {layer.scales, integers(layer.scales.size()), axis}, dynamic_range);
      bias = layer.bias;
    } else {
      weights =
          get_shared_weights(node[1], compute_weight_limits(plan_, id, max_quantized_weight), axis, dynamic_range);
      if (node[2]) bias = node[2].constant().to_vector<double>();
    }
    schedule_input({id, 1}, weights);
    if (bias.empty()) return;
    const value new_bias = dynamic_range ? builder_.constant(tensor::list(bias).as(element_type::f32))
                                         : make_quantized_bias(node, std::move(bias), *get_quantization(weights));
    if (node[2]) name_if_unnamed(dynamic_range ? new_bias : new_bias.input(0), get_value_name(node[2]));
    scope_[id].inputs.resize(3);
    schedule_input({id, 2}, new_bias);
  }

  /// The bias is int32, in the scale of the accumulator. `parameters` are those of the weights.
  value make_quantized_bias(const node_call& node, vec<double> bias, quantization parameters) {
    const float input_scale = plan_.get_parameters(node[0].id()).scales[0];
    parameters.axis = 0;
    for (float& scale : parameters.scales) scale *= input_scale;
    for (size_t i = 0; i < bias.size(); ++i)
      bias[i] = std::round(bias[i] / parameters.scales[i % parameters.scales.size()]);
    return make_dequantize(builder_.constant(tensor::list(bias).as(element_type::i32)), parameters);
  }

  builder builder_;
  core_graph& scope_;
  const int8_plan& plan_;
  const rounded_layers& rounded_;
  vec<std::pair<use, value_id>> scheduled_inputs_;
  /// Both maps are indexed by the key of the float32 value.
  std::unordered_map<std::uint64_t, value> fake_quantized_values_;
  std::unordered_map<std::uint64_t, value> quantized_weights_;
};

}  // namespace nnx::detail

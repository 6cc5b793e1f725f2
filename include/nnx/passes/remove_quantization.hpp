#pragma once

#include <nnx/analysis/node_patterns.hpp>
#include <nnx/eval/lazy_folding.hpp>
#include <nnx/ops/fake_quantize.hpp>
#include <nnx/passes/propagate_quantization.hpp>

namespace nnx {

/// Converts a quantized model to a float model, with float weights, float ports and no rounding. Saturation is kept as
/// a clip, because quantizers use it in place of an activation.
struct remove_quantization {
  using dialect = core_traits;
  static constexpr std::string_view name = "remove_quantization";
  static constexpr bool needs_core_ops = true;
  /// Shell wildcard patterns. A node whose name, op, result or weights match one keeps its quantized inputs and result.
  vec<std::string> excluded_patterns{};

  void operator()(core_graph& model, report& conversion_report) const {
    detail::check_exclusion_patterns(model, excluded_patterns);
    const bool was_quantized = detail::has_quantization(model) || has_fake_quantize(model);
    for_each_graph(model, detail::propagate_quantization);
    builder build(model);
    dequantize_outputs(build, conversion_report);
    dequantize_inputs(build, conversion_report);
    const auto remove_op = [&](const node_call& node) {
      if (is_excluded(node)) return patch{};
      return node.as<ops::fake_quantize>() != nullptr ? remove_fake_quantize(node) : remove_dequantize(node);
    };
    const rewrite_rule rule{"remove_quantization", "fake_quantize dequantize", remove_op};
    apply_rules(model, std::span(&rule, 1));
    model.eliminate_dead_nodes();
    if (!was_quantized) conversion_report.note("nothing is dequantized, since the model is not quantized");
    if (detail::has_quantization(model)) {
      conversion_report.note(cat("some tensors stay quantized, because they are ",
                                 excluded_patterns.empty() ? "" : "excluded, ",
                                 "state or operands of integer arithmetic"));
    }
  }

 private:
  static bool has_fake_quantize(const core_graph& model) {
    bool found = false;
    for_each_graph(model, [&](const core_graph& scope) {
      for (const node_id id : scope.ops()) found |= scope[id].op.as<ops::fake_quantize>() != nullptr;
    });
    return found;
  }

  /// Whether `node`, one of its consumers, or the op whose result it rounds is excluded.
  bool is_excluded(const node_call& node) const {
    const core_graph& scope = node.owner().target();
    const value unrounded = node[0].get_producer_as<ops::quantize>() != nullptr ? node[0].input(0) : node[0];
    vec<node_id> neighbors{node.output().id().node, unrounded.id().node};
    for (const use consumer : scope.get_uses(node.output().id())) neighbors.push_back(consumer.node);
    return std::ranges::any_of(neighbors, [&](node_id id) {
      return scope[id].kind == role::op && detail::is_excluded(scope, id, excluded_patterns);
    });
  }

  /// Keeps the op's clip and its linear map from the input range to the output range.
  static patch remove_fake_quantize(const node_call& node) {
    const value x = node[0];
    if (node.as<ops::fake_quantize>() == nullptr || x.is_constant()) return {};
    const value input_low = node[1];
    const value input_high = node[2];
    const value output_low = node[3];
    const value output_high = node[4];
    const value clamped = ops::min(ops::max(x, ops::min(input_low, input_high)), ops::max(input_low, input_high));
    const value factor = where(ops::equal(input_low, input_high), make_scalar_like(input_low, 0),
                               (output_high - output_low) / (input_high - input_low));
    return {clamped * factor + (output_low - input_low * factor)};
  }

  static patch remove_dequantize(const node_call& node) {
    const auto* dequantize = node.as<ops::dequantize>();
    const value y = node.output();
    if (dequantize == nullptr || !is_float(y.element())) return {};
    const value quantized = node[0];
    const value scale = node[1];
    const value zero_point = node[2];
    if (quantized.is_constant()) {
      const tensors inputs{quantized.constant(), scale.constant(), zero_point ? zero_point.constant() : tensor()};
      const value weights = node.owner().constant(detail::fold_op(*dequantize, inputs, y.known().type()));
      detail::name_if_unnamed(weights, get_value_name(quantized));
      return {weights};
    }
    if (quantized.get_producer_as<ops::quantize>() == nullptr) return {};
    const value x = quantized.input(0);
    if (x.element() != y.element()) return {};
    const std::optional<quantization> parameters = get_quantization(quantized);
    const bool is_dynamic_pair = !parameters && quantized.input(1) == scale && quantized.input(2) == zero_point;
    if (is_dynamic_pair) return {x};
    if (!detail::strip_fake_quantization(y) || !parameters->is_per_tensor()) return {};
    const value saturated = detail::make_saturation(x, *parameters, quantized.element());
    detail::name_if_unnamed(saturated, get_value_name(quantized));
    return {saturated};
  }

  static void report_port_change(report& conversion_report, const std::string& port_name, element_type storage_type,
                                 const quantization& parameters) {
    conversion_report.retyped_ports.push_back({port_name, to_text(storage_type), to_text(element_type::f32)});
    conversion_report.port_scales[port_name] = parameters;
  }

  static void dequantize_outputs(builder& build, report& conversion_report) {
    vec<port> outputs = build.target().outputs();
    for (port& output : outputs) {
      const value y(build, output.value);
      if (y.get_producer_as<ops::quantize>() == nullptr || !output.updated_input.empty()) continue;
      const std::optional<quantization> parameters = get_quantization(y);
      if (!parameters) continue;
      report_port_change(conversion_report, output.name, y.element(), *parameters);
      output.value = make_dequantize(y, *parameters).id();
      output.declared_type.element = element_type::f32;
    }
    build.target().set_outputs(std::move(outputs));
  }

  /// An input becomes float32 if it is not state and all its consumers dequantize it with the same parameters.
  static void dequantize_inputs(builder& build, report& conversion_report) {
    core_graph& model = build.target();
    vec<port> inputs = model.inputs();
    for (port& input : inputs) {
      values consumers;
      for (const use consumer : model.get_uses(input.value)) consumers.emplace_back(build, value_id{consumer.node, 0});
      if (consumers.empty() || input.initial_value || model[input.value].use_count != consumers.size()) continue;
      const std::optional<quantization> parameters = get_dequantization(consumers[0]);
      const auto has_same_parameters = [&](value y) { return get_dequantization(y) == parameters; };
      if (!parameters || !std::ranges::all_of(consumers, has_same_parameters)) continue;
      report_port_change(conversion_report, input.name, model[input.value].known.element, *parameters);
      input.declared_type = {element_type::f32, model[input.value].known.optional_shape};
      input.value = build.input(input.name, input.declared_type).id();
      for (const value& y : consumers) {
        model.replace_uses(y.id(), input.value);
        model.erase_if_unused(y.id().node);
      }
    }
    model.set_inputs(std::move(inputs));
    model.compact();
  }
};

}  // namespace nnx

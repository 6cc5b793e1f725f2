#pragma once

#include <nnx/ops/attention.hpp>
#include <nnx/passes/fuse_linear.hpp>
#include <nnx/passes/int8_fallback.hpp>
#include <nnx/passes/simplify_quantization.hpp>

namespace nnx {

/// Post-training quantization of a float32 model to int8. It equalizes the channels of the activations, gives each
/// activation the range with the least error on the calibration samples, and rounds the weights with error compensation
/// and one scale for each output channel. Ops without an integer kernel, and the bodies of loops and branches, stay
/// float32.
struct quantize_int8 {
  using dialect = core_traits;
  static constexpr std::string_view name = "quantize_int8";
  static constexpr bool needs_core_ops = true;
  /// The calibration samples, in the layout of the source model.
  calibration data{};
  /// Whether the float32 ports become int8 too, which makes the target fully integer. The report's `port_scales` then
  /// has their quantization parameters.
  bool integer_ports = false;
  /// Shell wildcard patterns. A node whose name, op, result or weights match one stays float32.
  vec<std::string> excluded_patterns{};
  /// The SQNR in decibels that each output must keep on the samples. The most sensitive layers stay float32 until it
  /// does, and the pass throws `refusal` if that is not possible. The default is 20, or 10 for a fully integer target.
  /// The report's `sqnr` has the result.
  std::optional<double> min_sqnr{};
  /// The kernels of the runtime.
  int8_target target{};

  void operator()(core_graph& model, report& conversion_report) const {
    require(!detail::has_quantization(model), "the model is quantized already; add --dequantize to calibrate it again");
    if (std::isnan(data.percentile) || data.percentile <= 50 || data.percentile > 100)
      fail("the percentile is ", data.percentile, "; it must be above 50 and at most 100");
    detail::fold_weight_casts(model);
    detail::check_exclusion_patterns(model, excluded_patterns);
    const int8_target kernels =
        integer_ports ? int8_target{.limits_weights = target.limits_weights, .is_fully_integer = true} : target;
    if (kernels.is_fully_integer) rewrite<decompose_attention>{}(model);
    rewrite<decompose_for_int8, rules::flatten_row_bias>{}(model);
    fold_constants{}(model);
    model.eliminate_dead_nodes();

    detail::int8_calibrator calibrator(model, data, kernels, excluded_patterns);
    const vec<quantization> input_parameters = get_port_parameters(model, calibrator.get_plan(), model.inputs());
    const vec<quantization> output_parameters = get_port_parameters(model, calibrator.get_plan(), model.outputs());
    const detail::int8_plan plan = detail::float_fallback(calibrator, min_sqnr).select_plan(conversion_report);
    for (const std::string& note : plan.get_notes()) conversion_report.note(note);

    core_graph quantized = model;
    calibrator.apply_plan(plan, quantized);
    model = std::move(quantized);
    if (integer_ports) quantize_ports(model, input_parameters, output_parameters, conversion_report);
    require(detail::has_quantization(model),
            "the model has no float32 op that nnx can quantize, such as a layer with constant weights");
  }

 private:
  /// These ops have no integer kernel, but the ops of their decompositions do.
  struct decompose_for_int8 {
    static constexpr std::string_view op_names = "silu batch_norm";

    patch operator()(const node_call& node) const {
      const bool matches = ops::silu.made(node.output()) || node.as<ops::batch_norm>() != nullptr;
      return matches ? detail::decompose_op(node.node().op, node) : patch{};
    }
  };

  struct decompose_attention {
    static constexpr std::string_view op_names = "attention";

    patch operator()(const node_call& node) const {
      return node.as<ops::attention>() != nullptr ? detail::decompose_op(node.node().op, node) : patch{};
    }
  };

  /// A port that keeps its type gets parameters without scales.
  vec<quantization> get_port_parameters(core_graph& model, const detail::int8_plan& plan,
                                        const vec<port>& ports) const {
    builder build(model);
    vec<quantization> parameters(ports.size());
    for (size_t i = 0; i < ports.size() && integer_ports; ++i) {
      const value x(build, ports[i].value);
      const bool is_state = ports[i].initial_value || !ports[i].updated_input.empty();
      if (x.element() != element_type::f32 || !x.known().is_tensor() || is_state) continue;
      if (!plan.is_quantizable(x)) {
        fail("the port ", quote(ports[i].name),
             " cannot be int8: its elements differ too much in range for one scale; omit --int8-ports, or use --output "
             "to cut the model before the concatenation");
      }
      parameters[i] = plan.get_parameters(x.id());
    }
    return parameters;
  }

  static void quantize_ports(core_graph& model, const vec<quantization>& input_parameters,
                             const vec<quantization>& output_parameters, report& conversion_report) {
    builder build(model, folding::none);
    vec<port> inputs = model.inputs();
    vec<port> outputs = model.outputs();
    const auto declare_as_int8 = [&](port& model_port, const quantization& parameters) {
      conversion_report.retyped_ports.push_back(
          {model_port.name, to_text(element_type::f32), to_text(element_type::i8)});
      conversion_report.port_scales[model_port.name] = parameters;
      model_port.declared_type = {element_type::i8, model[model_port.value].known.optional_shape};
    };
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (output_parameters[i].scales.empty()) continue;
      declare_as_int8(outputs[i], output_parameters[i]);
      outputs[i].value = make_quantize({build, outputs[i].value}, output_parameters[i], element_type::i8).id();
    }
    model.set_outputs(std::move(outputs));
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (input_parameters[i].scales.empty()) continue;
      declare_as_int8(inputs[i], input_parameters[i]);
      const value quantized = build.input(inputs[i].name, inputs[i].declared_type);
      model.replace_uses(inputs[i].value, make_dequantize(quantized, input_parameters[i]).id());
      inputs[i].value = quantized.id();
    }
    model.set_inputs(std::move(inputs));
    model.compact();
    rewrite<rules::cancel_requantization>{}(model);
  }
};

}  // namespace nnx

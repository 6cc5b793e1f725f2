#pragma once

#include <algorithm>
#include <nnx/analysis/permutations.hpp>
#include <nnx/formats/common/import.hpp>
#include <nnx/formats/tflite/traits.hpp>
#include <nnx/legalize/lowering/import_layers.hpp>
#include <nnx/legalize/lowering/import_math.hpp>
#include <nnx/legalize/lowering/import_shape.hpp>
#include <nnx/ops/all.hpp>

namespace nnx {
namespace formats::tflite {

using namespace lowering;

using source_node = import_context<tflite_traits>;
using import_rule = rule_function<source_node>;
using import_table = rule_table<import_rule>;

import_table& imports();

/// Adapts a format-neutral rule, which reads only the node's inputs.
template <values (*Rule)(const call&)>
values import_without_options(const source_node& node) {
  return Rule(node);
}

/// `code` is an `activation_code`.
inline value apply_activation(value x, int64_t code) {
  switch (code) {
    case activation_code::none: return x;
    case activation_code::relu: return ops::relu(x);
    case activation_code::relu_n1_to_1: return clipped(x, -1, 1);
    case activation_code::relu6: return clipped(x, 0, 6);
    case activation_code::tanh: return ops::tanh(x);
    default: decline("the activation code is ", code, "; TFLite's kernels support 0 to ", int{activation_code::tanh});
  }
}

/// This option selects a quantization scheme that only LiteRT's kernels define.
inline bool has_quant_spec(const op& operation) { return !operation.get_ints("quant_spec").empty(); }

/// Whether an op computes on the stored integers of its inputs, ignoring their quantization.
inline bool ignores_quantization(const source_node& node) {
  const op& operation = node.op;
  if (operation.name == "CAST" || operation.name == "BITCAST" || !node.bodies().empty()) return true;
  // The output is unquantized, and has the integer type of the first input.
  return operation.output_quantizations.empty() && node.size() > 0 && node[0] && !operation.output_types.empty() &&
         is_integer(node[0].element()) && operation.output_types[0] == node[0].element();
}

/// A rule implements an op on dequantized values. This adds the fused activation, and the dequantize and quantize ops.
inline values apply_import_rule(const import_rule& rule, const source_node& node) {
  const op& operation = node.op;
  // These checks precede the rule, which might otherwise report the operands as invalid.
  if (!operation.unknown_field.empty()) decline("the op has ", operation.unknown_field, ", which nnx does not know");
  if (has_quant_spec(operation)) op::throw_unread_attribute("quant_spec", to_text(operation.get_ints("quant_spec")));
  const bool applies_quantization = !ignores_quantization(node);
  values inputs = node.inputs();
  for (size_t i = 0; applies_quantization && i < inputs.size(); ++i) {
    if (const quantization_ptr parameters = operation.get_input_quantization(i))
      inputs[i] = make_dequantize(inputs[i], *parameters,
                                  /*dynamic_range=*/parameters->blocks && operation.name == "FULLY_CONNECTED");
  }
  if (operation.is_custom) node.set_preservation(preservation_policy::never);
  values results = rule(node.with_inputs(inputs));
  if (operation.get_activation() == activation_code::tanh)
    decline("the fused activation is TANH, on which TFLite's kernels disagree");
  results[0] = apply_activation(results[0], operation.get_activation());
  for (size_t i = 0; applies_quantization && i < results.size(); ++i) {
    const quantization_ptr parameters = operation.get_output_quantization(i);
    if (parameters && is_float(results[i].element()))
      results[i] = make_quantize(results[i], *parameters, operation.output_types[i]);
  }
  // Only the source op can restore the quantization of its tensors exactly.
  if (operation.is_quantized()) node.set_preservation(preservation_policy::always);
  const bool can_write_back = !operation.is_partly_read && operation.state_inputs.empty() && node.bodies().empty();
  if (!can_write_back) node.set_preservation(preservation_policy::never);
  return results;
}

/// Whether an option has no effect on an op's dequantized result, so that a rule need not read it.
inline bool is_redundant_option(std::string_view name) {
  constexpr std::string_view integer_kernel_options = "asymmetric bias_type power_of_two";
  constexpr std::string_view implied_by_operands = "multiplier parts count type from to shape first_body second_body";
  // `projection_clip` has an effect only with a projection, and is read then.
  return is_one_of(name, integer_kernel_options) || is_one_of(name, implied_by_operands) ||
         is_one_of(name, "validate projection_clip");
}

inline bool is_at_default(const op& operation, const option& source_option) {
  const option_layout* layout = find_option_layout(operation.name);
  if (layout == nullptr || !source_option.list.empty()) return false;
  return std::ranges::any_of(layout->fields, [&](const option_field& field) {
    return field.name == source_option.name && field.default_value == source_option.scalar;
  });
}

}  // namespace formats::tflite

/// The import rules of the TFLite dialect.
template <>
struct import_rules<tflite_traits> {
  /// The rule for `operation`, or a null rule. A custom op never matches a builtin op's rule.
  static formats::tflite::import_rule find(const formats::tflite::op& operation) {
    const formats::tflite::import_rule* rule = formats::tflite::imports().find(operation.name);
    const bool is_builtin_name = formats::tflite::get_builtin_names().contains(operation.name);
    return rule != nullptr && is_builtin_name != operation.is_custom ? *rule : nullptr;
  }
  /// Applies `rule`, with the fused activation and the quantization of the operands.
  static values apply(const formats::tflite::import_rule& rule, const formats::tflite::source_node& node) {
    return formats::tflite::apply_import_rule(rule, node);
  }
  /// Throws `unsupported` for an option that the rule did not read, unless it is at its default or has no effect.
  static void check_unread_attributes(const formats::tflite::op& operation, const attribute_tracker& tracker) {
    for (const formats::tflite::option& option : operation.options) {
      if (!tracker.is_read(&option) && !formats::tflite::is_at_default(operation, option) &&
          !formats::tflite::is_redundant_option(option.name))
        attribute_reader::throw_unread_attribute(option.name, option.format_value());
    }
  }
  /// The message for an op that has no rule.
  static std::string describe_unsupported_op(const formats::tflite::op& operation) {
    return cat("nnx does not know the ", operation.is_custom ? "custom" : "builtin", " op ",
               escape_control_characters(operation.name));
  }
  /// Discards the declared output shapes, which are often stale because the runtime infers shapes itself. An op that no
  /// rule can import keeps them, since nothing else describes its outputs.
  static void infer_fallback_types(const formats::tflite::op& operation, const call& /*arguments*/, facts& outputs) {
    for (fact& output : outputs) {
      if (find(operation) && !formats::tflite::has_quant_spec(operation)) output.optional_shape.reset();
    }
  }
};

}  // namespace nnx

#pragma once

#include <algorithm>
#include <nnx/formats/tflite/schema.hpp>
#include <nnx/graph/custom_attribute.hpp>
#include <nnx/graph/graph.hpp>
#include <nnx/graph/quantization.hpp>
#include <nnx/legalize/attribute_reader.hpp>

namespace nnx {
namespace formats::tflite {

/// One field of a builtin op's options table. Its value is `list` if that is not empty, and `scalar` otherwise.
struct option {
  template <class Scalar>
    requires std::is_arithmetic_v<Scalar> || std::is_enum_v<Scalar>
  option(std::string_view option_name, Scalar initial_scalar)
      : name(option_name), scalar(static_cast<double>(initial_scalar)) {}
  option(std::string_view option_name, integers initial_list) : name(option_name), list(std::move(initial_list)) {}

  std::string format_value() const { return list.empty() ? to_text(scalar) : to_text(list); }

  std::string_view name;
  double scalar = 0;
  integers list;
};

using option_list = vec<option>;

/// Null for a tensor that is not quantized.
using quantization_ptr = std::shared_ptr<const quantization>;
using quantization_list = vec<quantization_ptr>;

/// A builtin or custom operator. An op that was read from a file has all the options of its `option_layout`; an op
/// that nnx creates has only those that it sets.
struct op : attribute_reader {
  op() = default;
  op(std::string_view op_name, option_list op_options = {}) : name(op_name), options(std::move(op_options)) {}

  std::string name;
  option_list options;
  bool is_custom = false;
  blob custom_options;
  /// The version in the source file. It is 0 for an op that nnx creates, and the writer then computes it.
  int version = 0;
  /// The file stores quantization on tensors. Here each op stores that of its operands, so that format-neutral passes
  /// preserve it. Trailing null entries may be omitted.
  quantization_list input_quantizations;
  quantization_list output_quantizations;
  /// The quantization of an integer kernel's intermediate tensors.
  quantization_list intermediate_quantizations;
  /// The declared element types of the outputs, for ops such as CAST whose options do not determine them.
  vec<element_type> output_types;
  /// The indices of the inputs that the op updates in place. Their new values are extra outputs, after the op's others.
  integers state_inputs;
  /// Whether the file has data on this op that the reader skipped, so that the op cannot be written back.
  bool is_partly_read = false;
  /// Describes a field of the op or of its tensors that is from a newer schema. If set, the op's semantics are unknown.
  std::string unknown_field;

  const option* find_option(std::string_view option_name) const {
    const auto* match = std::ranges::find(options, option_name, &option::name);
    return match != options.end() ? attribute_tracker::record_read(match) : nullptr;
  }

  /// For `attribute_reader`. The schema fixes each option's type, so there are no type errors.
  template <class T>
  std::optional<T> read_attribute(std::string_view option_name) const {
    const option* match = find_option(option_name);
    if (match == nullptr) return std::nullopt;
    if constexpr (std::is_same_v<T, integers>) {
      return match->list;
    } else {
      return static_cast<T>(match->scalar);
    }
  }

  void set_option(option new_option) {
    options.erase_if([&](const option& existing) { return existing.name == new_option.name; });
    options.push_back(std::move(new_option));
  }

  /// The `activation_code` of the fused activation.
  int64_t get_activation() const { return get_int("activation", activation_code::none); }

  quantization_ptr get_input_quantization(size_t index) const {
    return index < input_quantizations.size() ? input_quantizations[index] : nullptr;
  }
  quantization_ptr get_output_quantization(size_t index) const {
    return index < output_quantizations.size() ? output_quantizations[index] : nullptr;
  }
  bool is_quantized() const { return !input_quantizations.empty() || !output_quantizations.empty(); }
};

inline op make_quantized_op(std::string_view name, quantization_list inputs, quantization_list outputs) {
  op result(name);
  result.input_quantizations = std::move(inputs);
  result.output_quantizations = std::move(outputs);
  return result;
}

}  // namespace formats::tflite

/// The TFLite dialect: builtin and custom operators, as a .tflite file stores them.
struct tflite_traits {
  /// An operator with its options and the quantization of its operands.
  using op = formats::tflite::op;
  /// The dialect's name in messages and in the text form.
  static constexpr std::string_view name = "tflite";
  /// A TFLite file can store the model's description and key-value metadata.
  static constexpr bool stores_metadata = true;

  /// The name of the builtin op, such as "CONV_2D", or of the custom op.
  static std::string_view name_of(const op& operation) { return operation.name; }
  /// Returns `text`, since TFLite allows any tensor name.
  static std::string legal_name(std::string text) { return text; }
  /// Returns false, since TFLite has no identity op.
  static bool is_passthrough(const op& /*operation*/) { return false; }

  /// The attributes with which another format can store a custom op. Only the op's kernel can parse its options, so
  /// they are one byte string.
  static std::optional<custom_attributes> get_custom_attributes(const op& operation) {
    if (!operation.is_custom || operation.is_quantized() || operation.is_partly_read) return std::nullopt;
    return custom_attributes{{.name = "custom_options", .text = std::string(operation.custom_options.text())}};
  }

  /// Formats each nonzero option as `name=value`.
  static vec<std::string> attributes_of(const op& operation) {
    vec<std::string> attributes;
    for (const formats::tflite::option& option : operation.options) {
      if (option.scalar != 0 || !option.list.empty())
        attributes.push_back(cat(option.name, "=", option.format_value()));
    }
    return attributes;
  }
};

/// A graph in the TFLite dialect.
using tflite_graph = graph<tflite_traits>;

namespace formats::tflite {
using tflite_node = node<tflite_traits>;
}

}  // namespace nnx

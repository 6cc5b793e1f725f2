#pragma once

#include <nnx/formats/common/import.hpp>
#include <nnx/formats/openvino/import/attributes.hpp>
#include <nnx/legalize/lowering/import_math.hpp>
#include <nnx/legalize/lowering/import_shape.hpp>

namespace nnx {
namespace formats::openvino {

using source_node = import_context<openvino_traits>;
using import_rule = rule_function<source_node>;
using import_table = rule_table<import_rule>;
using lowering::cast_to_i64;

import_table& imports();

/// Reads an attribute whose values have the names of `Enum`'s enumerators. The first enumerator is the default.
template <named_enum Enum>
Enum get_enum_attribute(const source_node& node, std::string_view name) {
  return static_cast<Enum>(node.op.get_choice(name, get_enum_names(Enum{})));
}

/// The constant input `index`, as a non-negative axis of input 0.
inline int64_t get_axis_input(const source_node& node, size_t index) {
  return node[0].axis(node[index].constant().item<int64_t>());
}

/// The constant input `index`, as non-negative axes of input 0.
inline integers get_axes_input(const source_node& node, size_t index) {
  return normalize_axes(node[index].to_integers(), node[0].rank());
}

/// Converts a scalar or a vector to a vector of i64.
inline value make_i64_vector(value x) { return cast_to_i64(x.rank() == 0 ? make_unsqueeze(x, {0}) : x); }

}  // namespace formats::openvino

/// Connects the table of OpenVINO import rules to the importer.
template <>
struct import_rules<openvino_traits> {
  /// The rule for a layer, or null if its type or opset is unknown.
  static formats::openvino::import_rule find(const formats::openvino::op& operation) {
    const formats::openvino::import_table& table = formats::openvino::imports();
    // Older files have these two as extensions, without an opset.
    const bool was_extension = operation.type == "GRUCell" || operation.type == "RNNCell";
    if ((operation.get_opset() < 1 && !was_extension) || operation.get_opset() > formats::openvino::max_opset)
      return nullptr;
    if (const auto* rule = table.find(operation.type)) return *rule;
    // The runtime ignores the case of a type, and files have both "ReLU" and "Relu".
    for (const std::string& name : table.list_names()) {
      if (name.size() == operation.type.size() && detail::to_lower_case(name) == detail::to_lower_case(operation.type))
        return *table.find(name);
    }
    return nullptr;
  }

  /// Applies `rule`, and rejects broadcasting modes other than NumPy's.
  static values apply(const formats::openvino::import_rule& rule, const formats::openvino::source_node& node) {
    node.op.get_choice("auto_broadcast", "numpy none explicit");
    if (!node.bodies().empty()) node.set_preservation(preservation_policy::never);
    return rule(node);
  }

  /// Throws `unsupported` if the rule has skipped an attribute that may affect the result.
  static void check_unread_attributes(const formats::openvino::op& operation, const attribute_tracker& tracker) {
    formats::openvino::check_unread_attributes(operation, tracker);
  }

  /// The reason that the report gives for a layer without a rule.
  static std::string describe_unsupported_op(const formats::openvino::op& operation) {
    return cat("nnx has no rule for ", escape_control_characters(operation.type), " of ",
               escape_control_characters(operation.version), ", so it can be written only to OpenVINO");
  }

  /// Discards the declared output shapes of a known layer. The runtime infers shapes itself, so they may be stale.
  static void infer_fallback_types(const formats::openvino::op& operation, const call& /*arguments*/, facts& outputs) {
    for (fact& output : outputs) {
      if (find(operation)) output.optional_shape.reset();
    }
  }
};

}  // namespace nnx

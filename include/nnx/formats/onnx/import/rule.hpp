#pragma once

#include <nnx/formats/common/import.hpp>
#include <nnx/formats/onnx/traits.hpp>
#include <nnx/ops/all.hpp>

namespace nnx {

/// The import rules of ONNX. The members are defined in `formats/onnx/import.hpp`.
template <>
struct import_rules<onnx_traits> {
  /// A function from a source node to core values.
  using rule = rule_function<import_context<onnx_traits>>;

  /// The rule for an op. It is empty if the op is unknown.
  static rule find(const formats::onnx::op& operation);
  /// Checks that the op accepts each input that is not a tensor, and calls `op_rule`.
  static values apply(const rule& op_rule, const import_context<onnx_traits>& node);
  /// Declines if the rule did not read an attribute that could affect the result.
  static void check_unread_attributes(const formats::onnx::op& operation, const attribute_tracker& tracker);
  /// Explains why `find` returned no rule.
  static std::string describe_unsupported_op(const formats::onnx::op& operation);
  /// Infers the first output's element type from the op's schema, for a node that was not imported.
  static void infer_fallback_types(const formats::onnx::op& operation, const call& arguments, facts& outputs);
};

}  // namespace nnx

namespace nnx::formats::onnx {

/// The argument of an import rule.
using source_node = import_context<onnx_traits>;
using import_rule = rule_function<source_node>;
using import_table = rule_table<import_rule>;

/// A string attribute whose values are the names of `Enum`. Declines any other value.
template <named_enum Enum>
Enum get_enum(const op& operation, std::string_view name, Enum default_value) {
  return operation.has_attribute(name) ? static_cast<Enum>(operation.get_choice(name, get_enum_names(default_value)))
                                       : default_value;
}

/// A constant list that is an attribute in older opsets, and an input in newer ones.
inline integers get_list_argument(const source_node& node, std::string_view attribute_name, size_t input_index) {
  return node[input_index] ? node[input_index].to_integers() : node.op.get_ints(attribute_name);
}

/// The non-negative axes of the attribute `axes`, which defaults to all axes of `x`.
inline integers get_axes_or_all(const op& operation, value x) {
  return operation.has_attribute("axes") ? normalize_axes(operation.get_ints("axes"), x.rank())
                                         : make_index_range(0, x.rank());
}

inline value cast_to_i64_list(value x) { return cast_to(x.rank() == 1 ? x : make_reshape(x, {-1}), element_type::i64); }

/// Returns no value for an optional input without elements, which ONNX treats as absent.
inline value omit_if_empty(value x) { return x && x.known().has_rank() && product(x.shape()) == 0 ? value() : x; }

inline value make_zeros_like(value x, element_type element) {
  return make_expand(x.owner().make_scalar(0, element), {make_shape(x)});
}

/// Returns `x + addend`, or `x` if `addend` is absent.
inline value add_if_present(value x, value addend) { return addend ? x + addend : x; }

/// Declines if one of these integer attributes is present and not 0.
inline void require_zero_attributes(const op& operation, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (operation.get_bool(name)) op::throw_unread_attribute(name, to_text(operation.get_int(name)));
  }
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/nnef/export/rule.hpp>
#include <nnx/ops/custom.hpp>

namespace nnx::formats::nnef {

inline term convert_custom_attribute(const custom_attribute& attribute) {
  if (attribute.integer) return *attribute.integer;
  if (attribute.real) return make_scalar_literal(*attribute.real);
  if (attribute.text) {
    // String literals are written without escape sequences.
    for (const char character : *attribute.text) {
      if (character < ' ' || character > '~' || character == '\'' || character == '\\')
        decline("NNEF has no literal for the attribute ", quote(attribute.name), ", which is ", quote(*attribute.text));
    }
    return *attribute.text;
  }
  if (!attribute.floats) return attribute.list;
  terms literals;
  for (const float number : *attribute.floats) literals.push_back(make_scalar_literal(number));
  return {term_kind::array, std::move(literals)};
}

inline values export_custom(const target_node& node) {
  const auto& custom = node.op<ops::custom>();
  custom.check_result_types();
  attribute_list attributes;
  for (const custom_attribute& attribute : custom.attribute_values)
    attributes.emplace_back(nnef_traits::legal_name(attribute.name), convert_custom_attribute(attribute));
  return emit_op(node, {custom.type, std::move(attributes), op_category::custom}, node.inputs());
}

inline void add_custom_rules(export_table& table) { table.add({{"custom", export_custom}}); }

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/formats/tensorflow/export/rule.hpp>
#include <nnx/ops/custom.hpp>

namespace nnx::formats::tensorflow {

/// A custom op's inputs are one list argument with the types `Tin`, and its outputs one with the types `Tout`.
inline values export_custom(const target_node& node) {
  const auto& custom = node.op<ops::custom>();
  custom.check_result_types();
  op operation{.name = custom.type.substr(custom.type.rfind('.') + 1), .results = "output"};
  for (const custom_attribute& entry : custom.attribute_values) {
    attribute_value& content = operation.set_attribute(entry.name);
    std::tie(content.i, content.f, content.s) = std::tie(entry.integer, entry.real, entry.text);
    if (entry.integer || entry.real || entry.text) continue;
    content.list.emplace_back().i = entry.list;
    content.list[0].f = entry.floats.value_or(vec<float>());
  }
  list_value types;
  for (const value& input : node.inputs()) types.type.push_back(to_data_type(input.element()));
  operation.set_attribute("Tin").list = {std::exchange(types, {})};
  for (const fact& result : custom.result_types) types.type.push_back(to_data_type(result.element));
  operation.set_attribute("Tout").list = {types};
  return node.emit(std::move(operation), node.inputs());
}

inline void add_custom_rules(export_table& table) { table.add({{"custom", export_custom}}); }

}  // namespace nnx::formats::tensorflow

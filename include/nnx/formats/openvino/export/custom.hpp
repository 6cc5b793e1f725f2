#pragma once

#include <nnx/formats/openvino/export/rule.hpp>
#include <nnx/ops/custom.hpp>

namespace nnx::formats::openvino {

inline values export_custom(const target_node& node) {
  const auto& custom = node.op<ops::custom>();
  custom.check_result_types();
  op operation{{}, custom.type, "extension"};
  for (const custom_attribute& entry : custom.attribute_values)
    operation.attributes.emplace_back(entry.name, entry.format_value());
  return node.emit(std::move(operation), node.inputs());
}

inline void add_custom_exports(export_table& table) { table.add({{"custom", export_custom}}); }

}  // namespace nnx::formats::openvino

#pragma once

#include <nnx/formats/caffe2/export/rule.hpp>
#include <nnx/ops/custom.hpp>

namespace nnx::formats::caffe2 {

/// A custom op keeps its type name, and its attributes become arguments.
inline values export_custom(const target_node& node) {
  const auto& custom = node.op<ops::custom>();
  custom.check_result_types();
  op operation(custom.type);
  for (const custom_attribute& attribute : custom.attribute_values) {
    if (attribute.integer) {
      operation.set(attribute.name, *attribute.integer);
    } else if (attribute.real) {
      operation.set(attribute.name, *attribute.real);
    } else if (attribute.text) {
      operation.set(attribute.name, *attribute.text);
    } else {
      operation.set(attribute.name, attribute.list);
    }
    if (attribute.floats) operation.arguments.back().floats.unpacked = *attribute.floats;
  }
  return node.emit(std::move(operation), node.inputs());
}

inline void add_custom_rules(export_table& table) { table.add({{"custom", export_custom}}); }

}  // namespace nnx::formats::caffe2

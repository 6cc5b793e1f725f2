#pragma once

#include <nnx/formats/onnx/export/rule.hpp>
#include <nnx/ops/custom.hpp>

namespace nnx::formats::onnx {

inline attribute encode_custom_attribute(const custom_attribute& custom) {
  if (custom.integer) return {custom.name, *custom.integer};
  if (custom.real) return {custom.name, *custom.real};
  if (custom.text) return {custom.name, *custom.text};
  if (custom.floats) return {custom.name, *custom.floats};
  return {custom.name, custom.list};
}

/// An op whose name has no domain prefix goes into the domain `nnx`.
inline values export_custom(const target_node& node) {
  const auto& custom = node.op<ops::custom>();
  custom.check_result_types();
  const std::string name = custom.type.contains('.') ? custom.type : "nnx." + custom.type;
  op operation(name, name.rfind('.'), /*opset=*/1);
  for (const custom_attribute& entry : custom.attribute_values)
    operation.attributes.push_back(encode_custom_attribute(entry));
  return node.call.emit(std::move(operation), node.call.inputs());
}

inline void add_custom_rules(export_table& table) { table.add({{"custom", export_custom}}); }

}  // namespace nnx::formats::onnx

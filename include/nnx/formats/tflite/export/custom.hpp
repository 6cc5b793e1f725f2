#pragma once

#include <flatbuffers/flexbuffers.h>

#include <nnx/formats/tflite/export/rule.hpp>
#include <nnx/ops/custom.hpp>

namespace nnx::formats::tflite {

/// A custom op's attributes become a flexbuffer map, as TensorFlow's converter writes them.
inline values export_custom(const target_node& node) {
  const auto& custom = node.op<ops::custom>();
  custom.check_result_types();
  flexbuffers::Builder options;
  const size_t map_start = options.StartMap();
  for (const custom_attribute& attribute : custom.attribute_values) {
    options.Key(attribute.name);
    if (attribute.integer) {
      options.Int(*attribute.integer);
    } else if (attribute.real) {
      options.Float(*attribute.real);
    } else if (attribute.text) {
      options.String(*attribute.text);
    } else if (attribute.floats) {
      options.Vector(attribute.floats->data(), attribute.floats->size());
    } else {
      options.Vector(attribute.list.data(), attribute.list.size());
    }
  }
  options.EndMap(map_start);
  options.Finish();
  op operation(custom.type);
  operation.is_custom = true;
  operation.custom_options = blob::copy(bytes_of(options.GetBuffer().data(), options.GetSize()));
  operation.version = 1;
  return node.emit(std::move(operation), node.inputs());
}

inline void add_custom_rules(export_table& table) { table.add({{"custom", export_custom}}); }

}  // namespace nnx::formats::tflite

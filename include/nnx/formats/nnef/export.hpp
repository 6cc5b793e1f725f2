#pragma once

#include <nnx/formats/nnef/export/custom.hpp>
#include <nnx/formats/nnef/export/layers.hpp>
#include <nnx/formats/nnef/export/quantization.hpp>
#include <nnx/formats/nnef/export/reduction.hpp>
#include <nnx/formats/nnef/export/shape.hpp>
#include <nnx/formats/nnef/standard_ops.hpp>

namespace nnx::formats::nnef {

/// The export rules, by core op name.
inline export_table& exports() {
  static export_table table{add_elementwise_rules, add_shape_rules,        add_layer_rules,
                            add_reduction_rules,   add_quantization_rules, add_custom_rules};
  return table;
}

/// The `export_target` for NNEF.
struct target {
  using traits = nnef_traits;
  /// Whether quantization is written as entries of `graph.quant` instead of float arithmetic.
  bool writes_quant_file = false;

  void check_value(const tensor_type& type) const { check_storable(type); }

  values write_back(const target_node& node, const op& target_op) const {
    return get_standard_ops().contains(target_op.name) ? node.emit(target_op, node.inputs()) : values();
  }

  values apply(const target_node& node) const {
    if (writes_quant_file && node.as<ops::dequantize>() != nullptr) return export_as_annotation(node);
    const export_rule* rule = exports().find(node.node().op.name());
    return rule != nullptr ? (*rule)(node) : values();
  }
};

}  // namespace nnx::formats::nnef

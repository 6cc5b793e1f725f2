#pragma once

#include <algorithm>
#include <nnx/formats/caffe2/export/custom.hpp>
#include <nnx/formats/caffe2/export/elementwise.hpp>
#include <nnx/formats/caffe2/export/int8.hpp>
#include <nnx/formats/caffe2/export/shape.hpp>
#include <nnx/formats/caffe2/fills.hpp>

namespace nnx::formats::caffe2 {

/// The export rules, by core op name.
inline export_table& exports() {
  static export_table table{add_elementwise_rules, add_layer_rules, add_shape_rules, add_custom_rules};
  return table;
}

/// The `export_target` for Caffe2 on the CPU.
class target {
 public:
  using traits = caffe2_traits;

  /// `int8` records the Int8 blobs of one export, and must outlive this object.
  explicit target(int8_lowering& int8) : int8_(&int8) {}

  /// Accepts an unknown element type or shape, because only Caffe2 may know the output type of a preserved op.
  void check_value(const tensor_type& type) const {
    if (!type.is_tensor()) require_static_shape(type, "Caffe2");
    if (type.element != element_type::unknown) require_element_type(type.element, blob_types, "blob");
  }

  values write_back(const target_node& node, const op& target_op) const {
    if (!node.op<ops::foreign>().is_lowered())
      return can_be_preserved(target_op) && node.bodies().empty() ? emit_op(node, target_op) : values();
    for (const value& input : node.inputs()) require_static_shape(input.known(), "Caffe2");
    for (const fact& type : node.get_output_types()) require_static_shape(type, "Caffe2");
    return emit_op(node, target_op);
  }

  values apply(const target_node& node) const {
    if (node.as<ops::dequantize>() != nullptr) {
      if (const value result = int8_->lower_dequantize(node.output())) return {result};
    }
    // This is dead code if the dequantize op after it becomes an Int8 op. Otherwise that op's expansion is reported.
    if (const auto* quantize = node.as<ops::quantize>()) return quantize->decompose(node);
    const export_rule* rule = exports().find(node.node().op.name());
    if (rule == nullptr) return {};
    require_static_shape(node.output().known(), "Caffe2");
    return (*rule)(node);
  }

 private:
  /// A nested net refers to blobs by name, and conversion may rename them.
  static bool can_be_preserved(const op& operation) {
    const auto has_net = [](const argument& entry) { return !entry.net.empty() || !entry.nets.empty(); };
    return operation.type != unfilled_blob_type && std::ranges::none_of(operation.arguments, has_net);
  }

  /// Caffe2 has no fill op for int8 or uint16, so such a constant input is stored as int32 and cast.
  static values emit_op(const target_node& node, const op& operation) {
    values inputs = node.inputs();
    for (value& input : inputs) {
      if (!input.is_constant()) continue;
      if (input.element() == element_type::i8 || input.element() == element_type::u16) {
        const value stored = node.owner().constant(input.constant().as(element_type::i32));
        const op cast = op("Cast").set("to", to_data_type(input.element()));
        input = make_target_op<caffe2_traits>(cast, {stored}, {input.known()})[0];
      } else if (input.element() != element_type::f32) {
        // Declines now, at this node, if the writer could not store the constant.
        make_fill_op(input.constant(), std::nullopt);
      }
    }
    return node.emit(operation, inputs);
  }

  int8_lowering* int8_;
};

}  // namespace nnx::formats::caffe2

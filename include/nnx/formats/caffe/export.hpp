#pragma once

#include <algorithm>
#include <nnx/formats/caffe/export/activation.hpp>
#include <nnx/formats/caffe/export/layers.hpp>
#include <nnx/formats/caffe/export/shape.hpp>
#include <nnx/formats/caffe/export/windows.hpp>

namespace nnx::formats::caffe {

/// The export rules, by core op name.
inline export_table& exports() {
  static export_table table{add_arithmetic_rules, add_activation_rules, add_window_rules, add_layer_rules,
                            add_shape_rules};
  return table;
}

/// The `export_target` for BVLC Caffe 1.0.
struct target {
  using traits = caffe_traits;

  /// Accepts a float32 tensor of any shape, because only Caffe may know the output shape of a preserved layer.
  void check_value(const tensor_type& type) const {
    if (type.element != element_type::f32 || !type.is_tensor()) require_blob_type(type);
  }

  values write_back(const target_node& node, const op& layer) const {
    if (node.op<ops::foreign>().is_lowered()) {
      for (const value& input : node.inputs()) require_blob_type(input.known());
      for (const fact& type : node.get_output_types()) require_blob_type(type);
    }
    for (const value& blob : node.inputs(node.size() - layer.blob_count)) {
      if (!blob.is_constant()) decline("the weights of a ", quote(layer.type), " layer must be constants in Caffe");
    }
    return node.emit(layer, node.inputs());
  }

  values apply(const target_node& node) const {
    const export_rule* rule = exports().find(node.node().op.name());
    // A node with only constant inputs is left to constant folding, since its result may be a layer's weights.
    const auto is_computed = [](const value& input) { return input && !input.is_constant(); };
    if (rule == nullptr || std::ranges::none_of(node.inputs(), is_computed)) return {};
    require_blob_type(node.output().known());
    return (*rule)(node);
  }
};

}  // namespace nnx::formats::caffe

#pragma once

#include <nnx/formats/tflite/export/control.hpp>
#include <nnx/formats/tflite/export/custom.hpp>
#include <nnx/formats/tflite/export/detection.hpp>
#include <nnx/formats/tflite/export/elementwise.hpp>
#include <nnx/formats/tflite/export/indexing.hpp>
#include <nnx/formats/tflite/export/integers.hpp>
#include <nnx/formats/tflite/export/layers.hpp>
#include <nnx/formats/tflite/export/profile_ops.hpp>
#include <nnx/formats/tflite/export/quantization.hpp>
#include <nnx/formats/tflite/export/shape.hpp>
#include <nnx/formats/tflite/kernels.hpp>
#include <nnx/formats/tflite/workarounds/constant_propagation.hpp>

namespace nnx::formats::tflite {

inline export_table& exports() {
  static export_table table{add_elementwise_rules,  add_shape_rules,   add_indexing_rules,
                            add_layer_rules,        add_control_rules, add_detection_rules,
                            add_quantization_rules, add_custom_rules,  add_integer_rules};
  return table;
}

/// The `export_target` for one profile.
struct target {
  using traits = tflite_traits;
  tflite_profile profile;
  kernel_table kernels = get_kernel_table(profile);

  vec<kernel_constraint> get_constraints(const op& target_op, const node_call& node) const {
    const std::string& name = target_op.name;
    if (node.as<ops::cast>() != nullptr) {
      check_cast(name, node[0], node.output().element());
      return {};
    }
    // Later passes fuse or remove most of these ops, so `check_profile` checks those that remain.
    if (target_op.is_custom || target_op.is_quantized() || name == "RESHAPE") return {};
    // `check_profile` reports a dynamic shape with its remedy. A missing kernel for shape ops must not mask that.
    const bool computes_shape = name == "SHAPE" || name == "BROADCAST_ARGS";
    return find_op_constraints(computes_shape ? tflite_profile::cpu : profile, name, kernel_kind::unquantized);
  }

  /// A cast that only the profile lacks is accepted here, since `merge_casts` may still remove it. A cast of a constant
  /// is declined, so that the exporter folds it.
  void check_cast(std::string_view name, value x, element_type output_type) const {
    if (x.is_constant() && (profile == tflite_profile::micro || (profile == tflite_profile::gpu && name == "CAST")))
      decline(kernels.runtime_name, " cannot cast a constant from ", x.element(), " to ", output_type, " at run time");
    for (const kernel_constraint& constraint : get_kernel_table(tflite_profile::cpu).find_constraints("CAST")) {
      const element_type type = constraint.operand == kernel_constraint::first_output ? output_type : x.element();
      // LiteRT's Python interface has no bfloat16 arrays, so the generated table cannot list that type.
      if (!constraint.types.contains(type) && type != element_type::bf16) decline("TFLite has no cast of ", type);
    }
  }

  void check_value(const tensor_type& type) const {
    if (!type.is_tensor()) decline("TFLite has no sequences or optionals, and the type is ", type);
    get_type_code(type.element);  // declines an element type that the schema lacks
  }

  values write_back(const target_node& node, const op& target_op) const {
    if (target_op.is_partly_read) decline("op ", quote(target_op.name), " has options that nnx does not read");
    return node.emit(target_op, node.inputs());
  }

  values apply(const target_node& node) const {
    if (values results = fold_empty_output(node); !results.empty()) return results;
    const export_rule* rule = exports().find(node.node().op.name());
    if (rule == nullptr) return {};
    for (const value& input : node.inputs()) {
      if (input) check_value(input.known());
    }
    if (node.as<ops::transpose>() != nullptr && node[0].is_constant())
      decline("the transpose of a constant of shape ", node[0].shape(), " must be folded");
    if (values results = apply_profile_rules(profile, node); !results.empty()) return results;
    if (values results = hide_absorbing_constant(node); !results.empty()) return results;
    if (values results = narrow_size_arithmetic(node); !results.empty()) return results;
    // These lowerings are long, so a constant is better folded.
    if (profile == tflite_profile::cpu && !node.is_constant_expression()) {
      if (values results = lower_wide_integer_op(node); !results.empty()) return results;
    }
    return (*rule)(node);
  }
};

}  // namespace nnx::formats::tflite

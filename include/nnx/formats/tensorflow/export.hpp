#pragma once

#include <nnx/formats/tensorflow/export/custom.hpp>
#include <nnx/formats/tensorflow/export/elementwise.hpp>
#include <nnx/formats/tensorflow/export/indexing.hpp>
#include <nnx/formats/tensorflow/export/layers.hpp>
#include <nnx/formats/tensorflow/workarounds/broadcast.hpp>
#include <nnx/formats/tensorflow/workarounds/empty_batch.hpp>
#include <nnx/formats/tensorflow/workarounds/grappler.hpp>
#include <nnx/formats/tensorflow/workarounds/narrow_types.hpp>
#include <nnx/legalize/lowering/lower_early.hpp>

namespace nnx::formats::tensorflow {

/// `graph_def_builder` adds the functions of these two ops, and the type attributes that follow from them.
inline void add_control_rules(export_table& table) {
  table.add({
      {"loop",
       [](const target_node& node) {
         const auto make_while = [](const values& inputs, const facts& types, vec<core_graph> bodies) {
           return make_target_op<tensorflow_traits>(make_typed_op("While", inputs, types[0].element), inputs, types,
                                                    std::move(bodies));
         };
         const auto make_reshape_op = [](value x, value sizes, const fact& type) {
           return make_op("Reshape", {x, sizes}, {type.type()})[0];
         };
         // The gradient of While expects the first two inputs to be the iteration counter and its limit, in int32.
         return while_loop_builder(node, element_type::i32).make_loop(make_while, make_reshape_op);
       }},
      {"branch",
       [](const target_node& node) {
         for (const core_graph& body : node.bodies()) require_only_tensors(body);
         return emit(node, "If", {reshape_to_scalar(node[0])});
       }},
  });
}

inline export_table& exports() {
  static export_table table{add_elementwise_rules, add_shape_rules,   add_indexing_rules,
                            add_layer_rules,       add_control_rules, add_custom_rules};
  return table;
}

/// Whether a source node that nnx could not import has the same meaning in a new file. That holds if it depends only
/// on its input tensors, and not on functions, resources or variants.
inline bool can_write_back(const op& operation, const target_node& node) {
  const auto is_self_contained = [](const attribute& entry) {
    const auto is_tensor_type = [](int data_type) { return to_element_type(data_type) != element_type::unknown; };
    const list_value list = entry.value.list.empty() ? list_value() : entry.value.list[0];
    return entry.value.func.empty() && list.func.empty() &&
           (entry.value.type == 0 || is_tensor_type(entry.value.type)) &&
           std::ranges::all_of(list.type, is_tensor_type);
  };
  for (const std::string_view family : split_text("TensorList TensorArray Optional Resource Variable", ' ')) {
    if (operation.name.contains(family)) return false;
  }
  return operation.is_portable && operation.unsupported_reason.empty() && node.size() > 0 && node.bodies().empty() &&
         std::ranges::all_of(operation.attributes, is_self_contained);
}

/// TensorFlow as an `export_target`.
struct target {
  using traits = tensorflow_traits;
  kernel_table kernels = cpu_kernels;

  vec<kernel_constraint> get_constraints(const op& target_op, const node_call& node) const {
    return node.as<ops::custom>() == nullptr ? kernels.find_constraints(target_op.name) : vec<kernel_constraint>();
  }

  void check_value(const tensor_type& type) const {
    if (!type.is_tensor()) decline("a value has type ", type, "; nnx writes no sequences or optionals for TensorFlow");
    if (type.element != element_type::unknown) to_data_type(type.element);  // declines a type that TensorFlow lacks
  }

  values write_back(const target_node& node, const op& target_op) const {
    if (traits::is_passthrough(target_op)) return {node[0]};
    const ops::foreign& foreign = node.op<ops::foreign>();
    const bool is_valid = foreign.status != ops::foreign::state::invalid;
    return foreign.is_lowered() || (is_valid && can_write_back(target_op, node)) ? node.emit(target_op, node.inputs())
                                                                                 : values();
  }

  values apply(const target_node& node) const {
    if (values folded = fold_empty_output(node); !folded.empty()) return folded;
    const export_rule* rule = exports().find(node.node().op.name());
    if (rule == nullptr) return {};
    for (const value& input : node.inputs()) {
      if (input) check_value(input.known());
    }
    if (node[0] && select_compute_type(node) != node[0].element())
      return compute_in_type(node, node[0].element(), select_compute_type(node));
    if (values results = limit_broadcast_rank(node); !results.empty()) return results;
    return (*rule)(node);
  }
};

}  // namespace nnx::formats::tensorflow

#pragma once

#include <algorithm>
#include <nnx/formats/onnx/export/control.hpp>
#include <nnx/formats/onnx/export/custom.hpp>
#include <nnx/formats/onnx/export/elementwise.hpp>
#include <nnx/formats/onnx/export/layers.hpp>
#include <nnx/formats/onnx/export/reduction.hpp>
#include <nnx/formats/onnx/export/shape.hpp>
#include <nnx/formats/onnx/export/transformer.hpp>
#include <nnx/formats/onnx/kernels.hpp>
#include <nnx/formats/onnx/workarounds/apply.hpp>

namespace nnx::formats::onnx {

/// The export rules, by core op name. A host may add rows.
inline export_table& exports() {
  static export_table table{add_elementwise_rules, add_shape_rules,  add_reduction_rules,         add_layer_rules,
                            add_control_rules,     add_custom_rules, add_transformer_export_rules};
  return table;
}

/// The `export_target` for one opset, limited to the kernels of ONNX Runtime's CPU provider.
struct target {
  using traits = onnx_traits;
  int64_t opset;
  kernel_table kernels = get_kernel_table();

  void check_value(const tensor_type& /*type*/) const {}

  /// An op from an ONNX source is written even without a kernel, unless another element type gives the same result.
  vec<kernel_constraint> get_constraints(const op& target_op, const node_call& node) const {
    vec<kernel_constraint> constraints = kernels.find_constraints(target_op.name, opset);
    if (constraints.empty() || !is_source_op(node, target_op.name)) return constraints;
    if (loses_kernel(target_op.name, node)) return constraints;
    constraints.erase_if([&](const kernel_constraint& constraint) {
      const value operand = constraint.operand == kernel_constraint::first_output ? value() : node[constraint.operand];
      return !operand || !node.bodies().empty() || !node.output().known().is_tensor() ||
             !is_computable(operand.element()) ||
             !find_promoted_type(node.node().op, operand.element(), constraint.types);
    });
    return constraints;
  }

  values apply(const export_call<onnx_traits>& node) const {
    const export_rule* rule = exports().find(node.node().op.name());
    return rule != nullptr ? (*rule)({node, opset}) : values();
  }

  /// Emits a preserved source op, if it is valid and has the same semantics in `opset`.
  values write_back(const export_call<onnx_traits>& node, op operation) const {
    if (operation.is_function_call()) {
      const opset_map function_opsets = decode_opsets(operation.extra_fields->function->opsets);
      if (function_opsets.contains("") && function_opsets.at("") != opset)
        decline("the called function imports opset ", function_opsets.at(""), ", but the target opset is ", opset);
    } else if (operation.domain_size == 0) {
      const bool is_standard =
          find_op_version(operation.name, std::max(operation.version, oldest_written_opset)) != nullptr ||
          operation.version > newest_opset;
      if (!is_standard && node.as<ops::foreign>()->expand)
        decline("opset ", opset, " has no ", escape_control_characters(operation.name));
      if (has_semantic_change(operation, opset))
        decline(operation.name, " has other semantics in opset ", opset, " than in opset ", operation.version);
      if (operation.version != opset) {
        require_in_opset(operation, node.inputs(), node.node(), opset);
        if (loses_kernel(operation.name, node))
          decline(kernels.runtime_name, " has no ", operation.name, " kernel in opset ", opset);
      }
      operation.version = opset;
    }
    return node.emit(std::move(operation), node.inputs());
  }

 private:
  /// Whether an ONNX source's op has a kernel in the source's opset, but not in the requested one.
  bool loses_kernel(std::string_view op_name, const node_call& node) const {
    const model_header* source_header = onnx_traits::get_header(node.owner().target().info);
    const auto has_kernel = [&](int64_t version) {
      const vec<kernel_constraint> constraints =
          kernels.find_constraints(op_name, std::max(version, oldest_written_opset));
      return std::ranges::all_of(constraints, [&](const kernel_constraint& constraint) {
        const value operand =
            constraint.operand == kernel_constraint::first_output ? node.output() : node[constraint.operand];
        return !operand || operand.element() == element_type::unknown || constraint.types.contains(operand.element());
      });
    };
    return source_header != nullptr && has_kernel(source_header->opsets.at("")) && !has_kernel(opset);
  }
};

/// Exports to the first opset from `opset` to `last_opset` that supports the model, and stores that in `opset`.
/// If there is none, throws the `refusal` of the first attempt.
inline onnx_graph export_to_lowest_opset(core_graph& model, int64_t& opset, int64_t last_opset,
                                         report& conversion_report) {
  std::exception_ptr first_refusal;
  // Nodes that one attempt folds stay folded for the next, so all attempts share one budget.
  budget remaining_budget = budget::make_for_folding(measure_graph(model));
  // The opsets that nnx does not know are all alike to it, so it tries only the last of them.
  for (;; opset = opset < newest_opset ? opset + 1 : last_opset) {
    try {
      report attempt_report = conversion_report;
      onnx_graph result = export_graph(target{opset}, model, attempt_report, &remaining_budget);
      conversion_report = std::move(attempt_report);
      return result;
    } catch (const refusal&) {
      if (!first_refusal) first_refusal = std::current_exception();
    }
    if (opset >= last_opset) std::rethrow_exception(first_refusal);
  }
}

}  // namespace nnx::formats::onnx

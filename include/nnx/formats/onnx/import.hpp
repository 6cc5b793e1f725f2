#pragma once

#include <nnx/formats/onnx/import/attention.hpp>
#include <nnx/formats/onnx/import/control.hpp>
#include <nnx/formats/onnx/import/elementwise.hpp>
#include <nnx/formats/onnx/import/function.hpp>
#include <nnx/formats/onnx/import/indexing.hpp>
#include <nnx/formats/onnx/import/irrelevant_attributes.hpp>
#include <nnx/formats/onnx/import/linear.hpp>
#include <nnx/formats/onnx/import/lookup.hpp>
#include <nnx/formats/onnx/import/microsoft.hpp>
#include <nnx/formats/onnx/import/microsoft_attention.hpp>
#include <nnx/formats/onnx/import/microsoft_quantized.hpp>
#include <nnx/formats/onnx/import/microsoft_transformer.hpp>
#include <nnx/formats/onnx/import/normalization.hpp>
#include <nnx/formats/onnx/import/packing.hpp>
#include <nnx/formats/onnx/import/quantization.hpp>
#include <nnx/formats/onnx/import/random.hpp>
#include <nnx/formats/onnx/import/recurrent.hpp>
#include <nnx/formats/onnx/import/reduction.hpp>
#include <nnx/formats/onnx/import/sampling.hpp>
#include <nnx/formats/onnx/import/sequence.hpp>
#include <nnx/formats/onnx/import/shape.hpp>
#include <nnx/formats/onnx/import/signal.hpp>
#include <nnx/formats/onnx/import/sliding_window.hpp>
#include <nnx/formats/onnx/opsets.hpp>
#include <nnx/formats/onnx/overridable_initializers.hpp>

namespace nnx::formats::onnx {

/// The import rules, by op name with its domain. A host may add rows.
inline import_table& imports() {
  static import_table table{add_elementwise_rules,
                            add_shape_rules,
                            add_indexing_rules,
                            add_reduction_rules,
                            add_normalization_rules,
                            add_sliding_window_rules,
                            add_sampling_rules,
                            add_linear_rules,
                            add_lookup_rules,
                            add_packing_rules,
                            add_signal_rules,
                            add_random_rules,
                            add_quantization_rules,
                            add_recurrent_rules,
                            add_control_rules,
                            add_sequence_rules,
                            add_attention_rules,
                            microsoft::add_contrib_attention_rules,
                            microsoft::add_fused_rules,
                            microsoft::add_quantized_rules,
                            microsoft::add_transformer_rules};
  return table;
}

/// Declines a node of an opset that is newer than nnx if it has more inputs than its op has in any known opset.
inline void require_known_inputs(const source_node& node) {
  const op_version* row = find_op_version(node.op.name, newest_opset);
  if (row != nullptr && row->max_input_count >= 0 && std::cmp_greater(node.size(), row->max_input_count)) {
    decline(node.op.name, " has ", count_of(node.size(), "input"), " in opset ", node.op.version, "; nnx knows ",
            row->max_input_count, ", as of opset ", newest_opset);
  }
}

}  // namespace nnx::formats::onnx

namespace nnx {

inline formats::onnx::import_rule import_rules<onnx_traits>::find(const formats::onnx::op& operation) {
  if (operation.is_function_call()) return formats::onnx::import_function_call;
  const formats::onnx::import_rule* found = formats::onnx::imports().find(operation.name);
  return found != nullptr ? *found : nullptr;
}

inline values import_rules<onnx_traits>::apply(const rule& op_rule, const formats::onnx::source_node& node) {
  using namespace formats::onnx;
  for (size_t i = 0; i < node.size() && !node.op.is_function_call(); ++i) {
    if (!node[i] || node[i].known().is_tensor()) continue;
    const std::span<const op_version> versions = get_op_versions(node.op.name);
    if (versions.empty() ||
        !is_type_allowed(i == 0 ? versions.back().first_input_types : versions.back().other_input_types,
                         node[i].known())) {
      fail("input ", i, " must be a tensor, but is ", node[i].known().type());
    }
  }
  if (node.op.domain_size == 0 && node.op.version > newest_opset && !node.op.is_function_call())
    require_known_inputs(node);
  return op_rule(node);
}

inline void import_rules<onnx_traits>::check_unread_attributes(const formats::onnx::op& operation,
                                                               const attribute_tracker& tracker) {
  using namespace formats::onnx;
  // An attribute that a function's body does not refer to has no effect.
  if (operation.is_function_call()) return;
  for (const attribute_proto& attribute : operation.attributes) {
    if (!tracker.is_read(&attribute) && !is_irrelevant_attribute(operation.name, attribute.name))
      attribute_reader::throw_unread_attribute(attribute.name, format_attribute_value(attribute));
  }
}

inline std::string import_rules<onnx_traits>::describe_unsupported_op(const formats::onnx::op& operation) {
  return cat("nnx has no rule for ", escape_control_characters(operation.name),
             ", which only ONNX output can preserve");
}

inline void import_rules<onnx_traits>::infer_fallback_types(const formats::onnx::op& operation, const call& arguments,
                                                            facts& outputs) {
  const auto versions = formats::onnx::get_op_versions(operation.name);
  const value x = arguments[0];
  if (versions.empty() || outputs.empty() || outputs[0].element != element_type::unknown) return;
  if (x && x.known().is_tensor() && versions.back().preserves_element_type) outputs[0].element = x.element();
}

/// Imports an ONNX graph into the core dialect. `preserve_source_ops` is for a model that goes back to ONNX. Its
/// overridable initializers then become inputs, so that no pass folds them.
inline core_graph to_core(const onnx_graph& model, bool preserve_source_ops = false) {
  if (!preserve_source_ops || !formats::onnx::has_overridable_initializers(model))
    return to_core<onnx_traits>(model, preserve_source_ops);
  onnx_graph exposed_model = model;
  formats::onnx::expose_overridable_initializers(exposed_model);
  return to_core<onnx_traits>(exposed_model, preserve_source_ops);
}

}  // namespace nnx

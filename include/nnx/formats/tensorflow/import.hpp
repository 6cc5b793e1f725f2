#pragma once

#include <nnx/formats/tensorflow/import/audio.hpp>
#include <nnx/formats/tensorflow/import/control.hpp>
#include <nnx/formats/tensorflow/import/gradients.hpp>
#include <nnx/formats/tensorflow/import/images.hpp>
#include <nnx/formats/tensorflow/import/indexing.hpp>
#include <nnx/formats/tensorflow/import/quantization.hpp>
#include <nnx/formats/tensorflow/import/reductions.hpp>
#include <nnx/formats/tensorflow/import/unread_attributes.hpp>

namespace nnx {
namespace formats::tensorflow {

inline import_table& imports() {
  static import_table table{add_arithmetic_rules, add_logic_rules,        add_function_rules, add_shape_rules,
                            add_reduction_rules,  add_indexing_rules,     add_window_rules,   add_layer_rules,
                            add_image_rules,      add_quantization_rules, add_gradient_rules, add_complex_rules,
                            add_audio_rules,      add_list_rules,         add_control_rules};
  return table;
}

}  // namespace formats::tensorflow

/// Imports TensorFlow's ops with the rules in `formats::tensorflow::imports()`.
template <>
struct import_rules<tensorflow_traits> {
  /// The rule for an op, or an empty rule if it has none or the reader marked the node as unsupported.
  static formats::tensorflow::import_rule find(const formats::tensorflow::op& operation) {
    const formats::tensorflow::import_rule* rule = formats::tensorflow::imports().find(operation.name);
    return rule != nullptr && operation.unsupported_reason.empty() ? *rule : nullptr;
  }

  /// Applies `rule`, or the complex form of the op if an operand is complex.
  static values apply(const formats::tensorflow::import_rule& rule, const formats::tensorflow::source_node& node) {
    // Tracing changes nodes too much for them to be written back unchanged, and the writer supports every core op
    // that the import rules produce.
    node.set_preservation(preservation_policy::never);
    values results = formats::tensorflow::import_complex_op(rule, node);
    return results.empty() ? rule(node) : results;
  }

  /// Declines if the op has an unread attribute that is neither irrelevant nor at its default.
  static void check_unread_attributes(const formats::tensorflow::op& operation, const attribute_tracker& tracker) {
    formats::tensorflow::check_unread_attributes(operation, tracker);
  }

  /// The reason why `find` returned no rule.
  static std::string describe_unsupported_op(const formats::tensorflow::op& operation) {
    return operation.unsupported_reason.empty()
               ? cat("nnx does not know the op ", escape_control_characters(operation.name))
               : operation.unsupported_reason;
  }

  /// Takes the output types of an op without a rule from its attributes.
  static void infer_fallback_types(const formats::tensorflow::op& operation, const call& /*arguments*/,
                                   facts& outputs) {
    for (size_t i = 0; i < outputs.size() && !find(operation); ++i) outputs[i].element = operation.get_declared_type(i);
  }
};

}  // namespace nnx

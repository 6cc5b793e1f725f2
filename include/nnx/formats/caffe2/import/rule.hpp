#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/formats/caffe2/import/unread_arguments.hpp>
#include <nnx/formats/common/caffe_family/import.hpp>

namespace nnx {
namespace formats::caffe2 {

using namespace caffe_family;

using source_node = import_context<caffe2_traits>;
using import_rule = rule_function<source_node>;
using import_table = rule_table<import_rule>;

import_table& imports();

/// Whether the argument `order` is NHWC, which is the default for Int8 ops only.
inline bool has_channels_last(const op& operation) {
  const std::string order = operation.get_string("order", operation.is_int8() ? "NHWC" : "NCHW");
  if (order == "NHWC" || order == "nhwc") return true;
  if (order != "NCHW" && order != "nchw") fail("order is ", quote(order), "; expected NCHW or NHWC");
  return false;
}

inline int64_t get_channel_axis(const source_node& node) { return has_channels_last(node.op) ? node[0].rank() - 1 : 1; }

/// Transposes an image or a filter from the op's `order` to the channels-first layout of the core ops.
inline value to_channels_first(const source_node& node, value x) {
  return has_channels_last(node.op) ? move_axis(x, -1, 1) : x;
}

/// Transposes a channels-first result to the op's `order`.
inline value to_source_layout(const source_node& node, value y) {
  return has_channels_last(node.op) ? move_axis(y, 1, -1) : y;
}

/// Applies `core_op` to the node's inputs, with transposes of input 0 and of the result if `order` is NHWC.
inline values apply_channels_first(const source_node& node, const nnx::op& core_op) {
  values inputs = node.inputs();
  inputs[0] = to_channels_first(node, node[0]);
  return {to_source_layout(node, make(core_op, inputs))};
}

}  // namespace formats::caffe2

/// Connects the Caffe2 import rules to the importer. The primary template describes the members.
template <>
struct import_rules<caffe2_traits> {
  /// The rule for the op's type, or an empty rule.
  static formats::caffe2::import_rule find(const formats::caffe2::op& operation) {
    const formats::caffe2::import_rule* rule = formats::caffe2::imports().find(operation.type);
    return rule != nullptr ? *rule : nullptr;
  }

  /// Applies `rule`. In a model that goes back to Caffe2, an op with dynamic input shapes is preserved.
  static values apply(const formats::caffe2::import_rule& rule, const formats::caffe2::source_node& node) {
    if (formats::caffe_family::has_dynamic_shapes(node)) node.set_preservation(preservation_policy::always);
    return rule(node);
  }

  /// Declines if the op has an argument that is not read, irrelevant or at its default.
  static void check_unread_attributes(const formats::caffe2::op& operation, const attribute_tracker& tracker) {
    formats::caffe2::check_unread_arguments(operation, tracker);
  }

  /// The reason why an op has no rule.
  static std::string describe_unsupported_op(const formats::caffe2::op& operation) {
    if (operation.type != formats::caffe2::unfilled_blob_type)
      return cat("nnx does not know the op ", quote(operation.type));
    return "no init net fills the blob; if it is an input, give it with --shape NAME=1,3,224,224";
  }

  /// An unfilled blob is assumed to be float32. The output types of other ops stay unknown.
  static void infer_fallback_types(const formats::caffe2::op& operation, const call& /*arguments*/, facts& outputs) {
    if (operation.type == formats::caffe2::unfilled_blob_type) outputs[0].element = element_type::f32;
  }
};

}  // namespace nnx

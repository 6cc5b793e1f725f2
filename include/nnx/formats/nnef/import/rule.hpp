#pragma once

#include <nnx/formats/common/import.hpp>
#include <nnx/formats/nnef/traits.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/resize.hpp>

namespace nnx {
namespace formats::nnef {

using source_node = import_context<nnef_traits>;
using import_rule = rule_function<source_node>;
using import_table = rule_table<import_rule>;

/// The import rules, by NNEF op name.
import_table& imports();

/// Adds trailing unit axes up to `rank`, because NNEF broadcasts with shapes aligned on the left. Rank 0 needs none.
inline value append_unit_axes(value x, int64_t rank) {
  return x.rank() == 0 ? x : make_unsqueeze(x, make_index_range(x.rank(), rank));
}

/// The inputs of `node`, with trailing unit axes up to the highest rank among them.
inline values align_inputs(const source_node& node) {
  values inputs = node.inputs();
  int64_t rank = 0;
  for (const value& input : inputs) rank = std::max(rank, input.rank());
  for (value& input : inputs) input = append_unit_axes(input, rank);
  return inputs;
}

}  // namespace formats::nnef

/// Connects NNEF's rule table to the importer.
template <>
struct import_rules<nnef_traits> {
  /// The rule for `operation`, or an empty one.
  static formats::nnef::import_rule find(const formats::nnef::op& operation) {
    const formats::nnef::import_rule* rule = formats::nnef::imports().find(operation.name);
    return rule != nullptr ? *rule : nullptr;
  }
  /// Runs `rule` on `node`.
  static values apply(const formats::nnef::import_rule& rule, const formats::nnef::source_node& node) {
    return rule(node);
  }
  /// Declines if the rule skipped any attribute. The reader fills in the defaults, so a rule must read them all.
  static void check_unread_attributes(const formats::nnef::op& operation, const attribute_tracker& tracker) {
    for (const auto& [key, attribute] : operation.attributes) {
      if (!tracker.is_read(&attribute)) attribute_reader::throw_unread_attribute(key, attribute.to_string());
    }
  }
  /// The reason why `operation` has no rule.
  static std::string describe_unsupported_op(const formats::nnef::op& operation) {
    if (operation.name.contains("roi_"))
      return "neither the NNEF specification nor a runtime defines the geometry of the region-of-interest ops";
    return cat("the document declares ", operation.name, " without a body");
  }
  /// The outputs of an op without a rule keep unknown types.
  static void infer_fallback_types(const formats::nnef::op& /*operation*/, const call& /*arguments*/,
                                   facts& /*outputs*/) {}
};

}  // namespace nnx

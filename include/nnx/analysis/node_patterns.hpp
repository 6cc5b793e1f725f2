#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <nnx/ir/op.hpp>

/// Selects nodes by shell wildcard patterns.
namespace nnx::detail {

inline bool matches_pattern(const std::string& text, const std::string& pattern) {
  return !text.empty() && ::fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

/// Whether the node's core op, source op or source name matches.
inline bool matches_pattern(const core_node& node, const std::string& pattern) {
  return matches_pattern(std::string(node.op.name()), pattern) ||
         (node.source && (matches_pattern(node.source->op, pattern) || matches_pattern(node.source->name, pattern)));
}

/// Whether one of `patterns` excludes an op from a precision option. Many formats do not name their nodes, so the names
/// of its results and of its constant inputs count too.
inline bool is_excluded(const core_graph& scope, node_id id, const vec<std::string>& patterns) {
  const core_node& node = scope[id];
  for (const std::string& pattern : patterns) {
    const auto matches_output = [&](const output_slot& output) { return matches_pattern(output.name, pattern); };
    const auto matches_constant = [&](value_id input) {
      return input && scope[input.node].kind == role::constant && matches_output(scope[input]);
    };
    if (matches_pattern(node, pattern) || std::ranges::any_of(node.outputs, matches_output) ||
        std::ranges::any_of(node.inputs, matches_constant))
      return true;
  }
  return false;
}

/// Throws `error` if one of `patterns` excludes no op of `model` or its bodies.
inline void check_exclusion_patterns(const core_graph& model, const vec<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    bool has_match = false;
    for_each_graph(model, [&](const core_graph& scope) {
      for (const node_id id : scope.ops()) has_match = has_match || is_excluded(scope, id, {pattern});
    });
    if (!has_match)
      fail("the exclusion pattern ", quote(pattern), " matches no node's name, op, result or weights; * is a wildcard");
  }
}

}  // namespace nnx::detail

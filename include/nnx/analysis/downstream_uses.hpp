#pragma once

#include <nnx/ir/builder.hpp>
#include <nnx/support/function_ref.hpp>

/// Bounded searches through the consumers of a value, for workarounds that depend on what happens to it next.
namespace nnx::detail {

/// The bounds keep an export linear in the number of nodes.
struct search_limits {
  /// The maximum number of ops to look through.
  size_t max_depth = 16;
  /// The maximum number of values to visit.
  size_t max_value_count = 16;
};

/// Returns `x` and, breadth first, the results of the consumers for which `is_transparent(result)` holds.
inline values find_derived_values(value x, function_ref<bool(value)> is_transparent, search_limits limits = {}) {
  values derived{x};
  for (size_t depth = 0, next = 0; depth < limits.max_depth; ++depth) {
    for (const size_t level_end = derived.size(); next < level_end; ++next) {
      for (const use consumer : x.owner().target().get_uses(derived[next].id())) {
        if (derived.size() == limits.max_value_count) return derived;
        if (const value result(x.owner(), {consumer.node, 0}); is_transparent(result)) derived.push_back(result);
      }
    }
  }
  return derived;
}

/// Whether `is_match(result, input_index)` holds for a consumer of one of those values.
inline bool reaches_use(value x, function_ref<bool(value, size_t)> is_match, function_ref<bool(value)> is_transparent,
                        search_limits limits = {}) {
  for (const value& derived : find_derived_values(x, is_transparent, limits)) {
    for (const use consumer : x.owner().target().get_uses(derived.id())) {
      if (is_match({x.owner(), {consumer.node, 0}}, consumer.input)) return true;
    }
  }
  return false;
}

}  // namespace nnx::detail

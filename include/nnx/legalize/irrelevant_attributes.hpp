#pragma once

#include <algorithm>
#include <nnx/support/text.hpp>
#include <span>

namespace nnx::detail {

/// Attributes that import rules may leave unread, whatever their values. Both lists are space-separated.
struct irrelevant_attributes {
  std::string_view names;
  /// The ops that the row applies to. If empty, it applies to all.
  std::string_view op_names{};
};

inline bool is_irrelevant(std::span<const irrelevant_attributes> table, std::string_view op_name,
                          std::string_view attribute_name) {
  return std::ranges::any_of(table, [&](const irrelevant_attributes& row) {
    return is_one_of(attribute_name, row.names) && (row.op_names.empty() || is_one_of(op_name, row.op_names));
  });
}

}  // namespace nnx::detail

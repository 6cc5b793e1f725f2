#pragma once

#include <nnx/graph/port_options.hpp>

namespace nnx::detail {

/// The value of a dimension's label: a name in `sizes`, or a sum of products of such names and integers, as in
/// "past_length + 1". Nothing for any other label, or if the result is negative.
inline std::optional<int64_t> evaluate_dim_label(std::string label, const vec<named_size>& sizes) {
  const auto find_size = [&](std::string_view name) {
    const named_size* entry = std::ranges::find(sizes, name, &named_size::name);
    return entry != sizes.end() ? std::optional(entry->size) : std::nullopt;
  };
  if (label.empty() || find_size(label)) return find_size(label);
  std::erase(label, ' ');
  int64_t sum = 0;
  for (size_t start = 0; start < label.size();) {
    const size_t end = std::min(label.find_first_of("+-", start + 1), label.size());
    std::string_view term = std::string_view(label).substr(start, end - start);
    int64_t term_value = term.starts_with('-') ? -1 : 1;
    if (term.starts_with('-') || term.starts_with('+')) term.remove_prefix(1);
    if (term.empty()) return std::nullopt;
    for (const std::string_view factor : split_text(term, '*')) {
      const std::optional<int64_t> number = is_identifier(factor) ? find_size(factor) : parse_number<int64_t>(factor);
      if (!number) return std::nullopt;
      term_value = checked_multiply(term_value, *number);
    }
    sum = checked_add(sum, term_value);
    start = end;
  }
  return sum >= 0 ? std::optional(sum) : std::nullopt;
}

}  // namespace nnx::detail

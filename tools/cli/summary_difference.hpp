#pragma once

#include "text_output.hpp"

namespace nnx::cli {

/// One line of a comparison, or none if both sides are equal.
inline std::string format_change(std::string_view subject, const std::string& first, const std::string& second) {
  return first == second ? "" : cat(subject, first, " -> ", second, "\n");
}

inline std::string format_port_changes(std::string_view kind, const vec<summary::port_summary>& first,
                                       const vec<summary::port_summary>& second) {
  std::map<std::string, std::array<std::string, 2>> types;
  std::array<vec<std::string>, 2> names;
  for (const size_t side : {0, 1}) {
    for (const auto& [name, type] : side == 0 ? first : second) {
      types.try_emplace(name, std::array<std::string, 2>{"none", "none"}).first->second.at(side) = to_text(type);
      names.at(side).push_back(escape_control_characters(name));
    }
  }
  std::string text;
  for (const auto& [name, type] : types)
    text += format_change(cat(kind, escape_control_characters(name), ": "), type[0], type[1]);
  const bool has_same_names = types.size() == first.size() && types.size() == second.size();
  return has_same_names ? text + format_change(cat(kind, "order: "), join(names[0], ", "), join(names[1], ", ")) : text;
}

/// Lists what differs in the ports, the sizes and the op counts of two models.
inline std::string format_summary_difference(const summary& first, const summary& second) {
  std::string text = format_change("format      ", first.format, second.format);
  text += format_port_changes("input       ", first.inputs, second.inputs);
  text += format_port_changes("output      ", first.outputs, second.outputs);
  text += format_change("parameters  ", format_parameters(first), format_parameters(second));
  text += format_change("MACs        ", to_text(first.macs), to_text(second.macs));
  std::map<std::string, std::array<size_t, 2>> counts;
  for (const auto& [name, count] : first.op_counts) counts[name][0] = count;
  for (const auto& [name, count] : second.op_counts) counts[name][1] = count;
  if (first.op_counts != second.op_counts)
    text += cat("ops         ", count_ops(first), " -> ", count_ops(second), "\n");
  for (const auto& [name, count] : counts)
    text += format_change(cat("  ", escape_control_characters(name), ": "), to_text(count[0]), to_text(count[1]));
  return text.empty() ? "the models have the same ports, sizes and op counts\n" : text;
}

}  // namespace nnx::cli

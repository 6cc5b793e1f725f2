#pragma once

#include <nnx/eval/sample_search.hpp>
#include <nnx/eval/sqnr.hpp>
#include <nnx/eval/summary.hpp>
#include <nnx/graph/report.hpp>

/// Reports and summaries as text for a terminal.
namespace nnx::cli {

inline constexpr std::string_view evaluator_remark = ", in nnx's own evaluator (the target's runtime was not run)";

inline std::string format_byte_count(size_t bytes) {
  constexpr std::array<const char*, 4> units{" bytes", " kB", " MB", " GB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1000 && unit + 1 < units.size(); ++unit) amount /= 1000;
  return to_text(std::round(amount * 10) / 10) + units.at(unit);
}

/// Joins `words` with commas, in lines that fit a terminal.
inline std::string wrap_list(const vec<std::string>& words, const std::string& indent) {
  constexpr size_t width = 100;
  std::string text;
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty() && indent.size() + line.size() + word.size() + 2 > width)
      text += indent + std::exchange(line, {}) + ",\n";
    line += (line.empty() ? "" : ", ") + word;
  }
  return line.empty() ? text : text + indent + line + '\n';
}

inline vec<std::string> format_counts(const std::map<std::string, size_t>& counts) {
  std::multimap<size_t, std::string, std::greater<>> ordered;
  for (const auto& [name, count] : counts) ordered.emplace(count, name);
  vec<std::string> texts;
  for (const auto& [count, name] : ordered) texts.push_back(cat(count, " ", escape_control_characters(name)));
  return texts;
}

inline std::string format_report(const report& conversion_report) {
  std::string text = cat("  ", count_of(conversion_report.source_ops, "op"), " in ", conversion_report.source_format,
                         ", ", conversion_report.target_ops, " in ", conversion_report.target_format, "; ",
                         format_byte_count(conversion_report.weight_bytes), " of weights\n");
  if (!conversion_report.expanded_ops.empty())
    text += "  written as simpler ops: " + join(format_counts(conversion_report.expanded_ops), ", ") + '\n';
  for (const port_change& change : conversion_report.renamed_ports)
    text += cat("  port ", quote(change.from), " is now named ", quote(change.to), "\n");
  for (const port_change& change : conversion_report.retyped_ports)
    text += cat("  port ", quote(change.port), " is now ", change.to, ", not ", change.from, "\n");
  for (const auto& [name, parameters] : conversion_report.port_scales)
    text += cat("  the integers of ", quote(name), " have the scale ", join(parameters.scales, ","),
                " and the zero point ", join(parameters.zero_points, ","), "\n");
  if (conversion_report.sqnr)
    text += "  the SQNR on the calibration samples is " + detail::format_decibels(*conversion_report.sqnr) + '\n';
  for (const std::string& note : conversion_report.notes) text += "  note: " + note + '\n';
  return text + detail::format_verified_inputs(conversion_report.verified_inputs, "  ");
}

inline size_t count_ops(const summary& model) {
  size_t total = 0;
  for (const auto& entry : model.op_counts) total += entry.second;
  return total;
}

inline std::string format_parameters(const summary& model) {
  return cat(model.parameter_count, " (", format_byte_count(model.parameter_bytes), ")");
}

/// Lists the layers with the highest `get_cost`. Symbolic costs are only partially ordered, so they are not sorted.
inline std::string format_heaviest_layers(std::string_view heading, vec<summary::layer_summary> layers,
                                          dim (*get_cost)(const summary::layer_summary&)) {
  constexpr size_t max_layer_count = 5;
  layers.erase_if([&](const summary::layer_summary& layer) { return get_cost(layer) == 0; });
  std::string text = layers.empty() ? "" : cat(heading, "\n");
  for (size_t count = 0; count < max_layer_count && !layers.empty(); ++count) {
    const summary::layer_summary* heaviest = layers.begin();
    for (const summary::layer_summary& layer : layers) {
      const dim excess = get_cost(layer) - get_cost(*heaviest);
      if (excess != 0 && excess.is_non_negative()) heaviest = &layer;
    }
    text += cat("  ", heaviest->description, ": ", format_byte_count(heaviest->parameter_bytes), ", ", heaviest->macs,
                " MACs\n");
    layers.erase(heaviest);
  }
  return text;
}

inline std::string format_summary(const summary& model) {
  constexpr size_t max_metadata_length = 100;
  std::string text = cat(model.format, " model ", quote(model.info.name), "\n");
  for (const auto& input : model.inputs)
    text += cat("input   ", escape_control_characters(input.name), ": ", input.type, "\n");
  for (const auto& output : model.outputs)
    text += cat("output  ", escape_control_characters(output.name), ": ", output.type, "\n");
  text += cat("parameters  ", format_parameters(model), "\n");
  text += cat("MACs        ", model.macs, model.macs.is_static() ? "\n" : "; --shape or --dim gives a number\n");
  text += cat("ops         ", count_ops(model), "\n", wrap_list(format_counts(model.op_counts), "  "));
  text += format_heaviest_layers("heaviest layers by size", model.layers,
                                 [](const summary::layer_summary& layer) { return dim(layer.parameter_bytes); });
  text += format_heaviest_layers("heaviest layers by MACs", model.layers,
                                 [](const summary::layer_summary& layer) { return layer.macs; });
  for (const auto& [key, content] : model.info.metadata)
    text += cat("metadata  ", escape_control_characters(key), ": ",
                escape_control_characters(content.substr(0, max_metadata_length)), "\n");
  return text;
}

}  // namespace nnx::cli

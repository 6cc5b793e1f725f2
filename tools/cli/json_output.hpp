#pragma once

#include <nlohmann/json.hpp>
#include <nnx/graph/report.hpp>

#include "text_output.hpp"

/// Reports and summaries as JSON. Stored reports must stay readable, so keys are only ever added.
namespace nnx::cli {

using json = nlohmann::ordered_json;

/// Names from a model need not be UTF-8.
inline std::string serialize_json(const json& document) {
  return document.dump(2, ' ', true, json::error_handler_t::replace) + '\n';
}

inline json make_json(const report& conversion_report) {
  json renamed = json::object();
  for (const port_change& change : conversion_report.renamed_ports) renamed[change.from] = change.to;
  json retyped = json::object();
  for (const port_change& change : conversion_report.retyped_ports)
    retyped[change.port] = {{"from", change.from}, {"to", change.to}};
  json scales = json::object();
  for (const auto& [name, parameters] : conversion_report.port_scales) {
    scales[name] =
        parameters.is_per_tensor()
            ? json{{"scale", parameters.scales[0]}, {"zero_point", parameters.zero_points[0]}}
            : json{{"scale", parameters.scales}, {"zero_point", parameters.zero_points}, {"axis", parameters.axis}};
  }
  return {{"source", {{"format", conversion_report.source_format}, {"ops", conversion_report.source_ops}}},
          {"target",
           {{"format", conversion_report.target_format},
            {"ops", conversion_report.target_ops},
            {"weight_bytes", conversion_report.weight_bytes}}},
          {"renamed_ports", renamed},
          {"retyped_ports", retyped},
          {"port_scales", scales},
          {"sqnr", conversion_report.sqnr ? json(*conversion_report.sqnr) : json()},
          {"permutations", conversion_report.permutations},
          {"expanded_ops", conversion_report.expanded_ops},
          {"dropped_content", conversion_report.dropped_content},
          {"notes", conversion_report.notes},
          {"verified_inputs", conversion_report.verified_inputs}};
}

inline json make_json(const refusal& refused) {
  json blockers = json::array();
  for (const blocker& entry : refused.blockers()) blockers.push_back({{"where", entry.where}, {"cause", entry.cause}});
  return {{"blockers", blockers}};
}

/// A number, a symbol's name, or null.
inline json make_json(const dim& size) {
  if (size.is_static()) return size.value();
  return size.get_label().empty() ? json() : json(size.get_label());
}

inline json make_json(const vec<summary::port_summary>& ports) {
  json list = json::array();
  for (const auto& [name, type] : ports) {
    json shape = type.has_rank() ? json::array() : json();
    for (const dim& size : type.optional_shape.value_or(dims{})) shape.push_back(make_json(size));
    list.push_back({{"name", name}, {"type", to_text(tensor_type{type.element, {}, type.kind})}, {"shape", shape}});
  }
  return list;
}

inline json make_json(const summary& model) {
  json metadata = json::object();
  for (const auto& [key, content] : model.info.metadata) metadata[key] = content;
  json layers = json::array();
  for (const summary::layer_summary& layer : model.layers)
    layers.push_back(
        {{"node", layer.description}, {"parameter_bytes", layer.parameter_bytes}, {"macs", make_json(layer.macs)}});
  return {{"format", model.format},
          {"name", model.info.name},
          {"inputs", make_json(model.inputs)},
          {"outputs", make_json(model.outputs)},
          {"nodes", count_ops(model)},
          {"ops", model.op_counts},
          {"parameters", model.parameter_count},
          {"parameter_bytes", model.parameter_bytes},
          {"macs", make_json(model.macs)},
          {"metadata", metadata},
          {"layers", layers}};
}

}  // namespace nnx::cli

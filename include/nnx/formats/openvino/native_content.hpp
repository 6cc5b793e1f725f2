#pragma once

#include <map>
#include <nnx/formats/openvino/traits.hpp>
#include <nnx/graph/name_index.hpp>

/// The content of an IR file that does not affect its computation. It is preserved if the model is written as IR again.
namespace nnx::formats::openvino {

/// The annotations of a tensor and of the layer that produces it, or those of a Result layer.
struct tensor_annotations {
  std::string layer_name{};
  std::string layer_type{};
  /// All names of the tensor, as a comma-separated list.
  std::string names{};
  /// A Parameter's dimensions, with bounds such as "1..8".
  std::string shape{};
  xml::tree layer_rt_info{};
  xml::tree port_rt_info{};
};

/// A ReadValue and Assign pair.
struct variable {
  std::string id{};
  int64_t assign_opset = 6;
  /// The names of the two ports that represent the variable in the graph.
  std::string input_name{};
  std::string output_name{};
};

struct native_content {
  bool is_from_model_optimizer = false;
  /// By the tensor's first name.
  std::map<std::string, tensor_annotations> tensors{};
  /// By the output's name.
  std::map<std::string, tensor_annotations> results{};
  vec<variable> variables{};
  /// The elements after <edges>, such as <rt_info>.
  vec<xml::tree> sections{};
  /// The metadata that was read from <rt_info>. If it does not change, that section is written back verbatim.
  vec<std::pair<std::string, std::string>> metadata{};
  std::string description{};
};

inline const native_content& get_native_content(const model_info& info) {
  static const native_content empty_content;
  return info.native_format == openvino_traits::name && info.native_data
             ? *static_cast<const native_content*>(info.native_data.get())
             : empty_content;
}

/// Whether `entry` is an <attribute> of <rt_info> with one of the space-separated `names`.
inline bool is_rt_attribute(const xml::tree& entry, std::string_view names) {
  return entry.tag == "attribute" && is_one_of(entry.get_attribute("name"), names);
}

/// The first name in a comma-separated list, in which a backslash escapes a comma.
inline std::string get_first_name(std::string_view names) {
  std::string name;
  for (const std::string_view token : split_list(names)) {
    name += token;
    if (!token.ends_with('\\')) break;
    name.back() = ',';
  }
  return name;
}

/// Escapes the commas in `name`, for a port's list of names.
inline std::string escape_name(std::string_view name) {
  std::string escaped;
  for (const char character : name) escaped.append(character == ',' ? "\\" : "").push_back(character);
  return escaped;
}

/// Whether `shape` has a bounded dimension such as "1..8".
inline bool has_bounds(std::string_view shape) { return xml::trim_whitespace(shape) != "..." && shape.contains(".."); }

/// Describes in `info.native_content` the content that other formats cannot store, for the report.
inline void list_native_content(const native_content& content, model_info& info) {
  bool has_layer_rt_info = false;
  const auto list_annotations = [&](const std::string& name, const tensor_annotations& entry, bool is_port) {
    for (const xml::tree* rt_info : {&entry.layer_rt_info, &entry.port_rt_info}) {
      for (const xml::tree& child : rt_info->children) {
        if (is_rt_attribute(child, "layout")) {
          const std::string layout =
              cat("the layout ", escape_control_characters(child.get_attribute("layout")), " of ", quote(name));
          if (!info.native_content.contains(layout)) info.native_content.push_back(layout);
        } else {
          has_layer_rt_info |= !is_rt_attribute(child, "decompression fused_names");
        }
      }
    }
    if (has_bounds(entry.shape))
      info.native_content.push_back(cat("the bounds [", escape_control_characters(entry.shape), "] of ", quote(name)));
    if (is_port && !entry.names.empty() && xml::trim_whitespace(entry.names) != escape_name(name))
      info.native_content.push_back(cat("the other names of ", quote(name), " in ", quote(entry.names)));
  };
  for (const auto& [name, entry] : content.tensors) list_annotations(name, entry, entry.layer_type == "Parameter");
  for (const auto& [name, entry] : content.results) list_annotations(name, entry, true);
  if (has_layer_rt_info) info.native_content.emplace_back("the rt_info of layers");
  for (const xml::tree& section : content.sections) {
    if (section.tag != "rt_info")
      info.native_content.push_back(cat("the section <", escape_control_characters(section.tag), ">"));
  }
}

/// Applies `permutation` to the dimension bounds and the layout of the tensor `name`.
inline void permute_annotations(tensor_annotations& entry, const std::string& name, const integers& permutation,
                                report& conversion_report) {
  // Returns an empty string if the list does not have one element for each axis.
  const auto permute_list = [&](std::string_view list) {
    const vec<std::string_view> tokens = split_list(list);
    if (tokens.size() != permutation.size() || tokens.contains("...")) return std::string();
    return join(permute(tokens, permutation), ",");
  };
  entry.shape = permute_list(entry.shape);
  std::erase_if(entry.layer_rt_info.children,
                [](const xml::tree& child) { return is_rt_attribute(child, "old_api_map_order"); });
  for (xml::tree& child : entry.port_rt_info.children) {
    if (!is_rt_attribute(child, "layout")) continue;
    const std::string layout(child.get_attribute("layout"));
    // A layout is a list in brackets, such as "[N,C,H,W]".
    const std::string permuted =
        layout.size() > 2 ? permute_list(std::string_view(layout).substr(1, layout.size() - 2)) : "";
    if (permuted.empty())
      conversion_report.note_dropped(
          cat("the layout ", escape_control_characters(layout), " of ", quote(name), ", whose axes have moved"));
    child.attributes = {
        {"name", "layout"}, {"version", "0"}, {"layout", permuted.empty() ? "" : cat("[", permuted, "]")}};
  }
  std::erase_if(entry.port_rt_info.children, [](const xml::tree& child) {
    return is_rt_attribute(child, "layout") && child.get_attribute("layout").empty();
  });
}

/// The metadata group `model_info` tells OpenVINO's Model API how to preprocess the inputs and decode the outputs.
/// Removes the entries that subgraph extraction, a layout change or preprocessing has invalidated.
inline void drop_stale_metadata(openvino_graph& model, report& conversion_report) {
  const model_info& info = model.info;
  const bool has_permuted_input =
      std::ranges::any_of(model.inputs(), [&](const port& input) { return info.permutations.contains(input.name); });
  constexpr std::string_view group = "model_info/";
  model.info.metadata.erase_if([&](const std::pair<std::string, std::string>& entry) {
    if (!entry.first.starts_with(group)) return false;
    const std::string_view key = std::string_view(entry.first).substr(group.size());
    const bool is_stale =
        info.is_extracted || (has_permuted_input && key == "layout") ||
        (!info.preprocessed_inputs.empty() && is_one_of(key, "mean_values scale_values reverse_input_channels"));
    if (is_stale)
      conversion_report.note_dropped(cat("the metadata ", quote(entry.first), ", which describes the source's ports"));
    return is_stale;
  });
}

/// Returns the source's native content, adjusted to the current ports of `model`.
inline native_content update_native_content(openvino_graph& model, report& conversion_report) {
  native_content content = get_native_content(model.info);
  if (model.info.native_format != openvino_traits::name) return content;
  drop_stale_metadata(model, conversion_report);
  for (const auto& [name, permutation] : model.info.permutations) {
    for (auto* entries : {&content.tensors, &content.results}) {
      if (const auto found = entries->find(name); found != entries->end())
        permute_annotations(found->second, name, permutation, conversion_report);
    }
  }
  return content;
}

}  // namespace nnx::formats::openvino

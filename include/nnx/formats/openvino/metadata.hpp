#pragma once

#include <algorithm>
#include <map>
#include <nnx/graph/graph.hpp>
#include <nnx/io/xml.hpp>

/// A model's <rt_info> is a tree of entries. An nnx metadata key is the slash-separated path to an entry.
namespace nnx::formats::openvino {

/// Adds the entries below `group` to `info`, with `key_prefix` before each key.
inline void read_metadata(xml::element group, const std::string& key_prefix, model_info& info) {
  for (const xml::element entry : group.get_children()) {
    const std::string key = cat(key_prefix, entry.find_attribute("name").value_or(entry.name()));
    if (!entry.find_attribute("value")) {
      read_metadata(entry, key + "/", info);
    } else if (key == "description") {
      info.description = entry["value"];
    } else {
      info.metadata.emplace_back(key, entry["value"]);
    }
  }
}

inline void write_metadata(const model_info& info, xml::writer& out) {
  constexpr size_t max_path_length = 8;
  std::map<std::string, std::string> entries(info.metadata.begin(), info.metadata.end());
  if (!info.description.empty()) entries["description"] = info.description;
  out.open_element("rt_info");
  vec<std::string_view> open_groups;
  for (const auto& [key, text] : entries) {
    vec<std::string_view> path = split_text(key, '/');
    if (path.empty() || path.size() > max_path_length || key.ends_with('/')) path = {key};
    const std::string_view leaf_name = path.back();
    path.pop_back();
    const auto common_length = std::ranges::mismatch(open_groups, path).in1 - open_groups.begin();
    for (; std::ssize(open_groups) > common_length; open_groups.pop_back()) out.close_element();
    while (open_groups.size() < path.size())
      out.open_element("info")("name", open_groups.push_back(path[open_groups.size()]));
    out.open_element("info")("name", leaf_name)("value", text).close_element();
  }
  for (; !open_groups.empty(); open_groups.pop_back()) out.close_element();
  out.close_element();
}

}  // namespace nnx::formats::openvino

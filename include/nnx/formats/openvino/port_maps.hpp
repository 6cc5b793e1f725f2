#pragma once

#include <map>
#include <nnx/formats/openvino/traits.hpp>

/// Reads and writes <port_map> and <back_edges>. The file refers to a body's ports by layer id, and `port_map` refers
/// to them by index.
namespace nnx::formats::openvino {

/// The inputs or the outputs of a body, by layer id.
class body_port_indices {
 public:
  /// `layer_type` is "Parameter" or "Result".
  body_port_indices(xml::element body, std::string_view layer_type) : layer_type_(layer_type) {
    for (const xml::element layer : body.get_child("layers").get_children("layer")) {
      if (layer["type"] == layer_type) indices_.emplace(read_integer(layer, "id"), indices_.size());
    }
  }

  /// The index of the port whose layer id is the attribute `name` of `element`.
  int64_t get_index(xml::element element, const char* name) const {
    const int64_t layer_id = read_integer(element, name);
    const auto found = indices_.find(layer_id);
    if (found == indices_.end()) fail(name, " is ", layer_id, "; expected the id of a ", layer_type_, " of the body");
    return found->second;
  }

 private:
  std::string_view layer_type_;
  std::map<int64_t, int64_t> indices_;
};

inline std::optional<slice_parameters> read_slicing(xml::element element) {
  if (!element.find_attribute("axis")) return std::nullopt;
  const auto read = [&](const char* name, int64_t default_value) {
    return element.find_attribute(name) ? read_integer(element, name) : default_value;
  };
  return slice_parameters{read_integer(element, "axis"), read("start", 0), read("end", -1), read("stride", 1),
                          read("part_size", 1)};
}

/// `prefix` selects the body; see `get_body_prefixes`.
inline port_map read_port_map(xml::element layer, const std::string& prefix) {
  const xml::element body = layer.get_child((prefix + "body").c_str());
  const body_port_indices parameters(body, "Parameter");
  const body_port_indices results(body, "Result");
  std::map<int64_t, int64_t> back_edges;
  for (const xml::element edge : layer.get_child("back_edges").get_children("edge"))
    back_edges.emplace(parameters.get_index(edge, "to-layer"), results.get_index(edge, "from-layer"));
  port_map map;
  vec<port_map_entry> outputs;
  for (const xml::element element : layer.get_child((prefix + "port_map").c_str()).get_children()) {
    const bool is_input = element.name() == "input";
    port_map_entry entry{read_integer(element, "external_port_id"),
                         (is_input ? parameters : results).get_index(element, "internal_layer_id"),
                         read_slicing(element)};
    if (is_input && back_edges.contains(entry.internal_index)) entry.back_edge = back_edges.at(entry.internal_index);
    if (entry.external_index >= 0) (is_input ? map.inputs : outputs).push_back(entry);
    if (element.find_attribute("purpose").value_or("") == (is_input ? "current_iteration" : "execution_condition"))
      (is_input ? map.inputs : map.outputs).push_back({port_map_entry::no_port, entry.internal_index});
  }
  // The file has the id of each output port. Only the order of those ids is significant.
  const auto has_lower_id = [&](int64_t a, int64_t b) { return outputs[a].external_index < outputs[b].external_index; };
  int64_t output_index = 0;
  for (port_map_entry entry : permute(outputs, argsort(outputs.size(), has_lower_id))) {
    entry.external_index = output_index++;
    map.outputs.push_back(entry);
  }
  return map;
}

/// The writer uses node ids as layer ids, and numbers the Result layers after them.
inline int64_t get_result_layer_id(const openvino_graph& scope, int64_t output_index) {
  return scope.size() + output_index;
}

inline void write_back_edges(const port_map& map, const openvino_graph& body, xml::writer& out) {
  out.open_element("back_edges");
  for (const port_map_entry& entry : map.inputs) {
    if (!entry.back_edge) continue;
    out.open_element("edge")("from-layer", get_result_layer_id(body, *entry.back_edge));
    out("to-layer", body.inputs()[entry.internal_index].value.node).close_element();
  }
  out.close_element();
}

inline void write_port_map(const node<openvino_traits>& layer, size_t body_index, const std::string& prefix,
                           xml::writer& out) {
  const openvino_graph& body = layer.bodies[body_index];
  const port_map& map = layer.op.port_maps[body_index];
  const bool is_loop = prefix.empty();
  const auto write_entry = [&](const char* tag, const port_map_entry& entry, int64_t first_port_id, int64_t layer_id,
                               const char* purpose) {
    const int64_t port_id = entry.has_external_port() ? first_port_id + entry.external_index : port_map_entry::no_port;
    out.open_element(tag)("external_port_id", port_id)("internal_layer_id", layer_id);
    if (!entry.has_external_port()) out("purpose", purpose);
    if (entry.slicing) {
      const auto& [axis, start, end, stride, part_size] = *entry.slicing;
      out("axis", axis)("start", start)("end", end)("stride", stride)("part_size", part_size);
    }
    out.close_element();
  };
  out.open_element(prefix + "port_map");
  for (const port_map_entry& entry : map.inputs)
    write_entry("input", entry, 0, body.inputs()[entry.internal_index].value.node, "current_iteration");
  // A loop numbers its outputs after its inputs. If numbers them from 0.
  const int64_t first_output_id = is_loop ? std::ssize(layer.inputs) : 0;
  for (const port_map_entry& entry : map.outputs)
    write_entry("output", entry, first_output_id, get_result_layer_id(body, entry.internal_index),
                "execution_condition");
  out.close_element();
  if (is_loop) write_back_edges(map, body, out);
}

}  // namespace nnx::formats::openvino

#pragma once

#include <nnx/ir/op.hpp>

#include "arrays.hpp"

/// A core graph as the tuples from which nnx/_model.py makes its records. Each function needs the GIL.
namespace nnx::python {

/// A number, a symbol's name, or None.
inline nb::object make_size(const dim& size) {
  if (size.is_static()) return nb::int_(size.value());
  return size.get_label().empty() ? nb::none() : make_string(size.get_label());
}

inline nb::list list_ports(const core_graph& model, const vec<port>& ports) {
  nb::list entries;
  for (const port& current : ports) {
    fact type = model[current.value].known.type();
    if (!type.has_rank() && are_compatible(type, current.declared_type)) type.refine(current.declared_type);
    nb::list shape;
    for (const dim& size : type.optional_shape.value_or(dims{})) shape.append(make_size(size));
    const element_type element = get_numpy_element(type.element);
    const bool has_dtype = element != element_type::unknown && element != element_type::string;
    const tensor empty = has_dtype ? tensor(element, {0}, {}) : tensor::strings({0}, {});
    entries.append(nb::make_tuple(make_string(current.name), make_array(empty).attr("dtype"),
                                  type.has_rank() ? nb::object(nb::tuple(shape)) : nb::none(),
                                  make_string(to_text(type.type()))));
  }
  return entries;
}

/// A value without a name is called by its node's index.
inline nb::object make_value_name(const core_graph& model, value_id value) {
  if (!value) return nb::none();
  return make_string(model[value].name.empty() ? cat("%", value.node, ".", value.port) : model[value].name);
}

inline nb::list list_nodes(const core_graph& model) {
  nb::list entries;
  for (const node_id id : model.ops()) {
    const core_node& current = model[id];
    nb::list inputs;
    for (const value_id input : current.inputs) inputs.append(make_value_name(model, input));
    nb::list outputs;
    for (std::uint32_t i = 0; i < current.outputs.size(); ++i) outputs.append(make_value_name(model, {id, i}));
    nb::dict attributes;
    for (const std::string& text : current.op.attributes()) {
      const size_t offset = text.find('=');
      attributes[make_string(text.substr(0, offset))] = make_string(text.substr(offset + 1));
    }
    const source_location location = current.source ? *current.source : source_location();
    entries.append(nb::make_tuple(make_string(location.name), make_string(current.op.name()), make_string(location.op),
                                  nb::tuple(inputs), nb::tuple(outputs), attributes));
  }
  return entries;
}

/// The node index of each named constant.
inline nb::dict index_weights(const core_graph& model) {
  nb::dict indices;
  for (const node_id id : model.nodes()) {
    if (model[id].kind == role::constant && !model[id].outputs[0].name.empty())
      indices[make_string(model[id].outputs[0].name)] = id;
  }
  return indices;
}

inline nb::dict make_metadata(const core_graph& model) {
  nb::dict metadata;
  for (const auto& [key, text] : model.info.metadata) metadata[make_string(key)] = make_string(text);
  return metadata;
}

}  // namespace nnx::python

#pragma once

#include <nnx/formats/onnx/traits.hpp>
#include <nnx/graph/names.hpp>

namespace nnx::formats::onnx {

inline bool has_overridable_initializers(const onnx_graph& model) {
  const model_header* header = onnx_traits::get_header(model.info);
  return header != nullptr && !header->overridable_initializers.empty();
}

/// Turns each constant that the source file lets a caller override into an input with that initial value.
inline void expose_overridable_initializers(onnx_graph& model) {
  if (!has_overridable_initializers(model)) return;
  const model_header& header = *onnx_traits::get_header(model.info);
  name_index declared_indices;
  for (size_t i = 0; i < header.declared_inputs.size(); ++i) declared_indices.emplace(header.declared_inputs[i], i);
  name_pool overridable_names;
  for (const std::string& name : header.overridable_initializers) overridable_names.reserve(name);
  vec<port> inputs = model.inputs();
  for (const node_id id : model.nodes()) {
    if (model[id].kind != role::constant || !overridable_names.contains(model[id].outputs[0].name)) continue;
    output_slot& slot = model[id].outputs[0];
    const std::optional<type_proto>& declared = header.ports.at(slot.name).type;
    tensor_type type = declared ? decode_type(*declared) : tensor_type();
    if (type.element == element_type::unknown || !are_compatible(type, slot.known)) type = slot.known.type();
    inputs.push_back({slot.name, {id, 0}, type, slot.known.constant});
    slot.known = type;
  }
  // Restore the declared order. If the required inputs are not those of the file, they come first, in their own order.
  const auto is_undeclared = [&](const port& input) { return declared_indices.find(input.name) == nullptr; };
  const bool has_new_inputs = model.info.is_extracted || std::ranges::any_of(inputs, is_undeclared);
  const auto get_sort_key = [&](int64_t index) {
    const std::uint64_t* declared_index = declared_indices.find(inputs[index].name);
    return declared_index == nullptr || (has_new_inputs && !inputs[index].initial_value) ? 0 : *declared_index + 1;
  };
  model.set_inputs(permute(inputs, argsort(inputs.size(), [&](int64_t a, int64_t b) {
                             return std::pair(get_sort_key(a), a) < std::pair(get_sort_key(b), b);
                           })));
  model.compact();
}

}  // namespace nnx::formats::onnx

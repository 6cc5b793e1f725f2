#pragma once

#include <nnx/ops/elementwise.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/passes/set_shapes.hpp>

namespace nnx {

/// Gives ports other element types, with a cast inside the model: `set_types{{{"image", element_type::u8}}}`. For a
/// tensor of unknown type, such as an input that was cut after an unknown op, it states the type instead.
struct set_types {
  using dialect = core_traits;
  static constexpr std::string_view name = "set_types";
  static constexpr bool is_required_for_every_signature = true;
  /// The element types, by name.
  vec<named_type> types{};
  /// If false, only unknown types are set.
  bool adds_casts = true;

  /// Returns the pass with only the types that apply to the signature at `index`.
  set_types for_signature(const vec<core_graph>& signatures, size_t index) const {
    set_types result = *this;
    result.types.erase_if(
        [&](const named_type& entry) { return !detail::is_port_of_signature(entry.name, signatures, index); });
    return result;
  }

  void operator()(core_graph& model) const {
    // A stated type may determine those of later tensors.
    for (const named_type& entry : types) {
      if (state_type(model, entry)) detail::infer_types_again(model);
    }
    for (const named_type& entry : adds_casts ? types : vec<named_type>()) cast_port(model, entry);
    model.compact();
  }

 private:
  static bool state_type(core_graph& model, const named_type& entry) {
    const value_id id = find_value(model, entry.name);
    if (model[id].known.element != element_type::unknown) return false;
    model[id].known.element = entry.element;
    if (const auto* foreign = model[id.node].op.as<ops::foreign>()) {
      ops::foreign updated = *foreign;
      updated.declared_types[id.port].element = entry.element;
      model[id.node].op = updated;
    }
    return true;
  }

  static void cast_port(core_graph& model, const named_type& entry) {
    vec<port> inputs = model.inputs();
    vec<port> outputs = model.outputs();
    port* input = std::ranges::find(inputs, entry.name, &port::name);
    port* output = std::ranges::find(outputs, entry.name, &port::name);
    const bool is_input = input != inputs.end();
    const value_id id = is_input ? input->value : find_value(model, entry.name);
    const tensor_type type = model[id].known;
    if (type.element == entry.element) return;
    if (!is_input && output == outputs.end())
      fail("cannot change the type of ", quote(entry.name), " from ", type.element, ", because it is not a port");
    port& edited = is_input ? *input : *output;
    if (detail::is_state_port(edited) || !type.is_tensor() || !is_computable(type.element) ||
        !is_computable(entry.element)) {
      fail("cannot cast the ", detail::is_state_port(edited) ? "state " : "", "port ", quote(entry.name), " from ",
           type, " to ", entry.element);
    }
    builder build(model);
    edited.declared_type = {entry.element, type.optional_shape};
    if (is_input) {
      const value new_input = build.input(entry.name, edited.declared_type);
      model.replace_uses(id, cast_to(new_input, type.element).id());
      edited.value = new_input.id();
      model.set_inputs(std::move(inputs));
    } else {
      if (model[id].name == entry.name) model[id].name.clear();
      edited.value = cast_to({build, id}, entry.element).id();
      model.set_outputs(std::move(outputs));
    }
  }
};

}  // namespace nnx

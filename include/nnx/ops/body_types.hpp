#pragma once

#include <algorithm>
#include <nnx/ir/clone.hpp>

/// Helpers that the control-flow ops share to type and run their bodies.
namespace nnx::detail {

/// Returns the types and constants of the inputs from index `first` on.
inline facts get_input_infos(const operands& in, size_t first) {
  facts infos;
  for (size_t i = first; i < in.size(); ++i) infos.push_back(in[i]);
  return infos;
}

/// Returns the data of the inputs from index `first` on.
inline tensors get_input_tensors(const kernel_call& in, size_t first) {
  tensors contents;
  for (size_t i = first; i < in.inputs.size(); ++i) contents.push_back(in[i]);
  return contents;
}

inline const fact& get_output_info(const core_graph& body, size_t index) {
  return body[body.outputs()[index].value].known;
}

/// Whether `body` is already specialized for exactly `inputs`.
inline bool is_specialized_for(const core_graph& body, const facts& inputs) {
  return std::ranges::equal(inputs, body.inputs(), [&](const fact& actual, const port& parameter) {
    const fact& declared = body[parameter.value].known;
    return actual.element == declared.element && actual.kind == declared.kind &&
           actual.optional_shape == declared.optional_shape && !actual.constant == !declared.constant &&
           actual.symbolic_elements == declared.symbolic_elements;
  });
}

/// Returns a copy of `body` that is specialized for `inputs`.
inline core_graph specialize_body(const core_graph& body, const facts& inputs) {
  return is_specialized_for(body, inputs) ? body : specialize_graph(body, inputs, {.tolerate_type_errors = true});
}

}  // namespace nnx::detail

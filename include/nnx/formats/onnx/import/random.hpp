#pragma once

#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/ops/random.hpp>

namespace nnx::formats::onnx {

/// Imports RandomNormal or RandomUniform, or its `Like` form, which takes the shape and the type of its input. No other
/// runtime reproduces the sequence of a `seed`, so that attribute stays unread.
template <bool IsNormal>
values import_random(const source_node& node) {
  // A preserved op would be folded like a deterministic one.
  node.set_preservation(preservation_policy::never);
  const value prototype = node[0];
  const element_type element = node.op.get_element_type("dtype", prototype ? prototype.element() : element_type::f32);
  const value shape = prototype ? make_shape(prototype) : node.owner().make_i64_list(node.op.get_ints("shape"));
  const double offset = node.op.real(IsNormal ? "mean" : "low", 0);
  const double scale = IsNormal ? node.op.real("scale", 1) : node.op.real("high", 1) - offset;
  value y = make(ops::random{element == element_type::f64 ? element : element_type::f32, IsNormal}, {shape});
  if (scale != 1) y = y * scale;
  if (offset != 0) y = y + offset;
  return {cast_to(y, element)};
}

inline void add_random_rules(import_table& table) {
  table.add({{"RandomNormal", import_random<true>},
             {"RandomNormalLike", import_random<true>},
             {"RandomUniform", import_random<false>},
             {"RandomUniformLike", import_random<false>}});
}

}  // namespace nnx::formats::onnx

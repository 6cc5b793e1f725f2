#pragma once

#include <nnx/formats/openvino/import/rule.hpp>

/// The CPU plugin saturates the result of arithmetic on 8-bit integers, whereas the core's ops wrap around.
namespace nnx::formats::openvino {

inline bool is_8_bit_integer(element_type type) { return is_integer(type) && bit_width(type) == 8; }

/// Whether `x` is the result of `import_saturating`.
inline bool is_saturated_result(value x) {
  return x.get_producer_as<ops::cast>() != nullptr && x.input(0).get_producer_as<ops::clip>() != nullptr &&
         x.input(0).element() == element_type::f32;
}

/// Applies `Rule` to 8-bit operands in f32, which is exact for every result that does not saturate, and clips the
/// result. Constant operands are exempt: the runtime folds them at load time, with wraparound.
template <import_rule::pointer Rule>
values import_saturating(const source_node& node) {
  const element_type type = node[0].element();
  values inputs = node.inputs();
  if (!is_8_bit_integer(type) || std::ranges::all_of(inputs, &value::is_constant)) return Rule(node);
  const auto is_fused_operand = [](const value& x) { return is_saturated_result(x) && !x.known().is_static(); };
  if (type == element_type::i8 && std::ranges::any_of(inputs, is_fused_operand)) {
    decline_dynamic_shape(
        "in a chain of i8 arithmetic, OpenVINO saturates each step for static shapes and only the last one for "
        "dynamic shapes");
  }
  for (value& x : inputs) x = x.element() == type ? cast_to(x, element_type::f32) : x;
  const value y = Rule(node.with_inputs(inputs))[0];
  const auto [low, high] = get_integer_range(type);
  return {cast_to(clipped(y, static_cast<double>(low), static_cast<double>(high)), type)};
}

/// Applies `Rule`, for a layer whose 8-bit kernels disagree with one another.
template <import_rule::pointer Rule>
values import_unless_8_bit(const source_node& node) {
  if (is_8_bit_integer(node[0].element()))
    decline("OpenVINO's kernels for this layer disagree on the element type ", node[0].element());
  return Rule(node);
}

}  // namespace nnx::formats::openvino

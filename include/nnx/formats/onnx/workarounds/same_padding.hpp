#pragma once

#include <nnx/ops/all.hpp>

namespace nnx::formats::onnx {

/// Whether ONNX Runtime departs from the specification for this `auto_pad` window over `input`. It ignores dilations,
/// and shifts the window where a stride larger than the kernel makes the padding negative.
inline bool is_same_padding_runtime_dependent(const window& geometry, const fact& input) {
  for (size_t axis = 0; geometry.mode != padding::explicit_pads && axis < geometry.rank(); ++axis) {
    if (geometry.get_effective_kernel_size(axis) != geometry.size[axis]) return true;
    const int64_t stride = geometry.strides[axis];
    const dim size = input.has_rank() ? input.size(static_cast<int64_t>(axis) + 2) : dim::unknown();
    // The distance from the start of the last window to the end of the input.
    const int64_t last_window_extent = size.is_static() ? (size.value() + stride - 1) % stride + 1 : stride;
    const int64_t total_padding = geometry.size[axis] - last_window_extent;
    // ONNX Runtime shifts the window once the leading half of the padding no longer rounds to 0.
    const int64_t min_total_padding = geometry.mode == padding::same_upper ? -1 : -2;
    if (total_padding < min_total_padding) return true;
  }
  return false;
}

/// Lowers a convolution or pool with `same_*` padding to a Pad and the op without padding.
inline values pad_explicitly(const node_call& node, const window& geometry) {
  const value x = node[0];
  if (const auto* convolution = node.as<ops::conv>())
    return {make(ops::conv{geometry.without_padding(), convolution->groups},
                 {make_window_padding(x, geometry), node[1], node[2]})};
  if (const auto* pool = node.as<ops::average_pool>()) {
    return {pool->compute_with_padding(
        x, [&](value padded) { return make(ops::average_pool{geometry.without_padding()}, {padded}); })};
  }
  if (node.as<ops::max_pool>()->with_indices)
    decline("MaxPool indices with ", geometry.mode, " padding need static spatial dimensions, but the input is ",
            x.known().type());
  const value lowest = x.owner().constant(kernel::get_identity_element(reducer::max, x.element()));
  return {
      make(ops::max_pool{geometry.without_padding()}, {make_window_padding(x, geometry, reshape_to_scalar(lowest))})};
}

}  // namespace nnx::formats::onnx

#pragma once

#include <cmath>
#include <nnx/ops/activation.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/pooling.hpp>
#include <nnx/ops/slicing.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx::rules {

/// Folds a constant `pad` of the spatial axes into the window of the convolution or pool after it, where that is exact.
struct fold_padding {
  static constexpr std::string_view op_names = "conv average_pool max_pool";

  patch operator()(const node_call& node) const {
    const value padded = node[0];
    const auto* pad = padded.get_producer_as<ops::pad>();
    if (pad == nullptr || pad->mode != pad_mode::constant || !padded.input(1).is_constant()) return {};
    const value fill_value = padded.input(2);
    const bool pads_with_zeros = !fill_value || fill_value.get_scalar() == 0;
    if (const auto* conv = node.as<ops::conv>()) return pads_with_zeros ? fold_into_window(node, *conv) : patch{};
    if (const auto* pool = node.as<ops::average_pool>()) {
      if (!pads_with_zeros || (!pool->count_include_pad && pool->window.is_padded())) return {};
      return fold_into_window(node, ops::average_pool{.window = pool->window, .count_include_pad = true});
    }
    const auto* pool = node.as<ops::max_pool>();
    if (pool == nullptr || pool->with_indices || !all_equal(pool->window.dilations, 1)) return {};
    // `max_pool` ignores its window's padding. Minus infinity has that effect too, and so do zeros after a ReLU.
    const bool is_neutral = pads_with_zeros ? ops::relu.made(padded.input(0)) : fill_value.get_scalar() == -HUGE_VAL;
    return is_neutral ? fold_into_window(node, *pool) : patch{};
  }

 private:
  template <class Op>
  static patch fold_into_window(const node_call& node, Op operation) {
    constexpr bool is_pool = !std::is_same_v<Op, ops::conv>;
    const value padded = node[0];
    const integers pads = padded.input(1).to_integers();
    const size_t rank = pads.size() / 2;
    nnx::window& window = operation.window;
    if (window.mode != padding::explicit_pads || window.ceil_mode || std::ranges::min(pads) < 0) return {};
    const bool pads_batch_or_channels = pads[0] + pads[1] + pads[rank] + pads[rank + 1] != 0;
    if (pads_batch_or_channels) return {};
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      window.before[axis] += pads[axis + 2];
      window.after[axis] += pads[rank + axis + 2];
      // Each window of a pool must contain an element of the input.
      if (is_pool && std::max(window.before[axis], window.after[axis]) >= window.size[axis]) return {};
    }
    return {make(operation, {padded.input(0), node[1], node[2]})};
  }
};

}  // namespace nnx::rules

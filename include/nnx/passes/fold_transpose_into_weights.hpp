#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/ops/matmul.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx::rules {

/// For `matmul(flattened, weights)`, where `flattened` is a view with one use and `weights` is a constant matrix with
/// one use: the number of trailing axes that the view merges into its last axis. Otherwise 0.
inline int64_t count_flattened_axes(value flattened) {
  if (!is_view(flattened) || !has_one_use(flattened) || !flattened.known().has_rank() || flattened.rank() < 1 ||
      !flattened.input(0).known().has_rank())
    return 0;
  const vec<use> uses = flattened.owner().target().get_uses(flattened.id());
  if (uses.empty() || uses[0].input != 0) return 0;
  const value y(flattened.owner(), {uses[0].node, 0});
  const auto* matmul = y.get_producer_as<ops::matmul>();
  if (matmul == nullptr || matmul->transpose_a) return 0;
  const value weights = y.input(1);
  if (!weights.is_constant() || !has_one_use(weights) || weights.rank() != 2) return 0;
  const std::span<const dim> shape = flattened.input(0).shape();
  for (int64_t count = std::ssize(shape) - 1; count > 0 && flattened.size(-1).is_static(); --count) {
    if (product(shape.last(count)) == flattened.size(-1)) return count;
  }
  return 0;
}

/// Whether a transpose by `permutation` before the view `flattened` moves only flattened axes, so that it can be folded
/// into the weights after the view.
inline bool can_absorb_permutation(value flattened, const integers& permutation) {
  const int64_t count = count_flattened_axes(flattened);
  return count > 0 && integers(permutation.begin(), permutation.end() - count) ==
                          make_index_range(0, std::ssize(permutation) - count);
}

/// Rewrites `matmul(view(transpose(x)), weights)` as `matmul(view(x), permuted_weights)`.
struct fold_transpose_into_weights {
  static constexpr std::string_view op_names = "matmul";

  patch operator()(const node_call& node) const {
    const auto* matmul = node.as<ops::matmul>();
    const value flattened = node[0];
    const value weights = node[1];
    const value bias = node[2];
    if (matmul == nullptr || !is_view(flattened)) return {};
    const value transposed = flattened.input(0);
    const auto* transpose = transposed.get_producer_as<ops::transpose>();
    if (transpose == nullptr || !can_absorb_permutation(flattened, transpose->permutation)) return {};
    const int64_t axis_count = count_flattened_axes(flattened);
    const value input = make_constant_view(transposed.input(0), flattened.shape());
    if (!input) return {};
    // The weights' reduction axis is split into the flattened axes, which are transposed by the inverse permutation.
    const integers inverse = invert_permutation(transpose->permutation);
    const int64_t first_axis = transposed.rank() - axis_count;
    integers shape = get_static_sizes({transposed.shape().end() - axis_count, transposed.shape().end()});
    integers permutation;
    for (int64_t axis = first_axis; axis < transposed.rank(); ++axis)
      permutation.push_back(inverse[axis] - first_axis + (matmul->transpose_b ? 1 : 0));
    const int64_t output_channel_axis = matmul->transpose_b ? 0 : axis_count;
    shape.insert(shape.begin() + output_channel_axis, node.output().size(-1).value());
    permutation.insert(permutation.begin() + output_channel_axis, output_channel_axis);
    const value permuted = make_reshape(make_transpose(make_reshape(weights, shape), permutation), weights.sizes());
    return {make(*matmul, {input, permuted, bias})};
  }
};

}  // namespace nnx::rules

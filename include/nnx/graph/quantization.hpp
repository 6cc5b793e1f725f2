#pragma once

#include <memory>
#include <nnx/graph/tensor.hpp>

namespace nnx {

/// The parameters of a tensor that is quantized in blocks. They can be large, so they are tensors, which may be lazy.
struct quantization_blocks {
  /// The number of consecutive indices of the axis that share a scale.
  int64_t size = 0;
  /// Of the quantized tensor's rank, with one element for each block.
  tensor scales{};
  /// Of the quantized type and the shape of `scales`. Absent if all are 0.
  tensor zero_points{};
};

/// Maps stored integers to real numbers, as `(stored - zero_point) * scale`, per tensor, axis or block.
struct quantization {
  /// One scale for the tensor, or one for each index of `axis`.
  vec<float> scales{};
  /// One for each scale.
  integers zero_points{};
  /// The axis that per-channel scales or blocks run along.
  int64_t axis = 0;
  /// If set, these parameters apply instead, and `scales` and `zero_points` are empty.
  std::shared_ptr<const quantization_blocks> blocks{};

  bool operator==(const quantization&) const = default;
  /// Whether there is one scale.
  bool is_per_tensor() const { return scales.size() == 1; }
  /// Whether every zero point is 0.
  bool is_symmetric() const { return blocks ? !blocks->zero_points : detail::all_equal(zero_points, 0); }
  /// The parameters of the tensor after it is transposed by `permutation`. They must not have `blocks`.
  quantization permute_axis(const integers& permutation) const {
    return {scales, zero_points, is_per_tensor() ? 0 : detail::invert_permutation(permutation)[axis]};
  }
  /// The real number that `stored` represents, under the first scale.
  double dequantize(int64_t stored) const { return static_cast<double>(stored - zero_points[0]) * scales[0]; }
};

}  // namespace nnx

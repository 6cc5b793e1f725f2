#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <nnx/graph/tensor_type.hpp>
#include <nnx/support/function_ref.hpp>
#include <span>
#include <utility>

namespace nnx::kernel {

/// Returns the row-major strides of `shape`, in elements.
inline integers get_dense_strides(const integers& shape) {
  integers strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Returns the strides that read a tensor of `shape` as if it were broadcast to `rank` axes.
inline integers get_broadcast_strides(const integers& shape, size_t rank) {
  integers strides = get_dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] = shape[axis] == 1 ? 0 : strides[axis];
  strides.insert_all(strides.begin(), integers(rank - shape.size()));
  return strides;
}

/// Increments the multi-index `index` within `shape` in row-major order. Returns false when it wraps around to zero.
inline bool advance(integers& index, const integers& shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// A shape collapsed to three dimensions: the product of the axes before `axis`, `axis` itself, and the product of the
/// axes after it.
struct axis_extents {
  axis_extents(const integers& shape, int64_t axis)
      : outer(product(std::span(shape).first(axis))),
        length(shape[axis]),
        inner(product(std::span(shape).subspan(axis + 1))) {}
  int64_t outer, length, inner;
};

/// Iterates over up to four strided arrays together. Unit axes are dropped and contiguous axes are merged, so that the
/// inner loop is as long as possible.
class strided_loop {
 public:
  /// One element offset per operand.
  using offsets = std::array<int64_t, 4>;
  /// One loop of the nest: its iteration count and the stride of each operand.
  struct level {
    int64_t size = 1;
    offsets steps{};
  };

  strided_loop(const integers& shape, std::initializer_list<integers> strides) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      empty_ |= shape[axis] == 0;
      if (shape[axis] == 1) continue;
      level next{shape[axis]};
      bool contiguous = !levels_.empty();
      for (size_t i = 0; i < strides.size(); ++i) {
        next.steps[i] = strides.begin()[i][axis];
        contiguous = contiguous && levels_.back().steps[i] == next.steps[i] * next.size;
      }
      if (contiguous) {
        levels_.back() = {levels_.back().size * next.size, next.steps};
      } else {
        levels_.push_back(next);
      }
    }
  }

  /// Removes the innermost level and returns it, so that the caller can run it as its own inner loop.
  level take_innermost() { return take_level(levels_.end() - (levels_.empty() ? 0 : 1)); }
  /// Removes and returns the level at which `operand` has stride 1, or a level of size 1 if there is none.
  level take_contiguous_level(size_t operand) {
    return take_level(
        std::ranges::find_if(levels_, [&](const level& candidate) { return candidate.steps[operand] == 1; }));
  }

  /// Calls `visit` with the operands' offsets for each iteration of the remaining levels.
  void for_each(function_ref<void(const offsets&)> visit) const {
    if (empty_) return;
    integers index(levels_.size());
    offsets current{};
    for (bool has_next = true; has_next;) {
      visit(current);
      has_next = false;
      for (size_t axis = levels_.size(); !has_next && axis-- > 0;) {
        has_next = ++index[axis] < levels_[axis].size;
        const int64_t step_count = has_next ? 1 : 1 - std::exchange(index[axis], 0);
        for (size_t i = 0; i < current.size(); ++i) current[i] += step_count * levels_[axis].steps[i];
      }
    }
  }

 private:
  level take_level(vec<level>::iterator position) {
    if (position == levels_.end()) return {};
    const level removed = *position;
    levels_.erase(position);
    return removed;
  }

  vec<level> levels_;
  bool empty_ = false;
};

}  // namespace nnx::kernel

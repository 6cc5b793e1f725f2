#pragma once

#include <nnx/graph/tensor_type.hpp>

/// Follows resized dimensions through reshapes. An axis is the product of the axes that were merged into it, so a
/// reshape from [T,N,C] to [T*N,C] and back can be told from one to [N*T,C].
namespace nnx::detail {

/// A size as the model was exported, and as it is with the new input shapes.
struct size_factor {
  dim original;
  dim resized;

  /// Two imports of one node give different unknowns for a size that depends on the data.
  bool is_changed() const { return original != resized && (original.is_static() || !original.get_label().empty()); }
  /// A size of 1 leaves no trace in a model's constants, so nothing says where such a factor belongs.
  bool is_former_unit() const { return original == 1 && resized != 1; }
  bool operator==(const size_factor&) const = default;
};

/// The factors of one axis, outermost first.
using factor_list = vec<size_factor>;

inline size_factor multiply_factors(const factor_list& factors) {
  size_factor total{1, 1};
  for (const size_factor& factor : factors) total = {total.original * factor.original, total.resized * factor.resized};
  return total;
}

inline bool has_changed_factor(const factor_list& factors) {
  return std::any_of(factors.begin(), factors.end(), [](const size_factor& factor) { return factor.is_changed(); });
}

inline int64_t count_former_units(const factor_list& factors) {
  return std::count_if(factors.begin(), factors.end(),
                       [](const size_factor& factor) { return factor.is_former_unit(); });
}

/// The merged axes of some tensors. An axis is identified by its two sizes, so it is followed through any op that keeps
/// it, without knowledge of that op.
class merged_axis_table {
 public:
  /// Throws `error` if the table has an axis of the same sizes in another order.
  void add_axis(const factor_list& factors) {
    if (factors.size() < 2 || !has_changed_factor(factors)) return;
    const size_factor total = multiply_factors(factors);
    const factor_list* existing = find_factors(total);
    if (existing == nullptr) {
      entries_.emplace_back(total, factors);
    } else if (*existing != factors) {
      fail("it combines two axes of size ", total.resized, " whose elements are in different orders");
    }
  }

  /// The factors of each axis of a tensor. Empty if its rank is unknown or has changed.
  vec<factor_list> get_axes(const tensor_type& original, const tensor_type& resized) const {
    vec<factor_list> axes;
    if (!original.has_rank() || !resized.has_rank() || original.rank() != resized.rank()) return axes;
    for (int64_t axis = 0; axis < original.rank(); ++axis) {
      const size_factor total{original.size(axis), resized.size(axis)};
      const factor_list* factors = find_factors(total);
      axes.push_back(factors != nullptr ? *factors : factor_list{total});
    }
    return axes;
  }

  /// Whether the new input shapes have changed a tensor's shape.
  bool is_resized(const tensor_type& original, const tensor_type& resized) const {
    if (!original.has_rank()) return false;
    if (!resized.has_rank() || original.rank() != resized.rank()) return true;
    return std::ranges::any_of(get_axes(original, resized), has_changed_factor);
  }

 private:
  const factor_list* find_factors(const size_factor& total) const {
    for (const auto& [entry_total, factors] : entries_) {
      if (entry_total == total) return &factors;
    }
    return nullptr;
  }

  vec<std::pair<size_factor, factor_list>> entries_;
};

/// Distributes the factors of a reshape's input over the axes of its output.
class reshape_tracer {
 public:
  /// `is_flexible` marks the output axes whose size the model infers or computes.
  reshape_tracer(const vec<factor_list>& input_axes, const dims& original_output, const vec<bool>& is_flexible)
      : original_output_(original_output), is_flexible_(is_flexible), output_axes_(original_output.size()) {
    for (const factor_list& factors : input_axes) {
      for (const size_factor& factor : factors) append_factor(factor);
    }
  }

  /// Returns nothing if the reshape splits a changed factor, since any of the parts could be the one that changes.
  std::optional<vec<factor_list>> run() {
    const size_t rank = original_output_.size();
    for (size_t axis = 0;; ++axis) {
      const size_t first_factor = next_factor_;
      const size_t first_axis = axis;
      while (next_factor_ < factors_.size() && factors_[next_factor_].original == 1) ++next_factor_;
      while (axis < rank && original_output_[axis] == 1) ++axis;
      for (size_t index = first_factor; index < next_factor_; ++index) {
        if (!factors_[index].is_former_unit()) continue;
        if (rank == 0) return std::nullopt;
        output_axes_[choose_axis(index - first_factor, first_axis, axis)].push_back(factors_[index]);
      }
      if (axis == rank) return next_factor_ == factors_.size() ? std::optional(output_axes_) : std::nullopt;
      if (!fill_axis(axis)) return std::nullopt;
    }
  }

 private:
  /// Unchanged factors may be regrouped freely, so adjacent ones are merged.
  void append_factor(const size_factor& factor) {
    const auto is_fixed = [](const size_factor& other) { return other.original.is_static() && !other.is_changed(); };
    size_t end = factors_.size();
    while (end > 0 && factors_[end - 1] == size_factor{1, 1}) --end;
    if (end == 0 || factor.original == 1 || !is_fixed(factor) || !is_fixed(factors_[end - 1])) {
      factors_.push_back(factor);
    } else {
      factors_.resize(end);
      factors_.back() = multiply_factors({factors_.back(), factor});
    }
  }

  bool fill_axis(size_t axis) {
    for (dim remaining = original_output_[axis]; remaining != 1;) {
      if (next_factor_ == factors_.size()) return false;
      size_factor& factor = factors_[next_factor_];
      if (const std::optional<dim> quotient = divide_exactly(remaining, factor.original)) {
        if (factor != size_factor{1, 1}) output_axes_[axis].push_back(factor);
        remaining = *quotient;
        ++next_factor_;
        continue;
      }
      const std::optional<dim> rest = divide_exactly(factor.original, remaining);
      if (!rest || factor.is_changed()) return false;
      output_axes_[axis].push_back({remaining, remaining});
      factor = {*rest, *rest};
      break;
    }
    return true;
  }

  /// The output axis for the unit factor at `index` of its run. The output has unit axes from `first` to `end` there.
  size_t choose_axis(size_t index, size_t first, size_t end) const {
    for (size_t axis = first; axis < end; ++axis) {
      if (is_flexible_[axis] && output_axes_[axis].empty()) return axis;
    }
    if (first < end) return std::min(first + index, end - 1);
    // The last axis usually holds the features, which weights fix.
    const bool prefers_previous =
        end + 1 >= original_output_.size() || (end > 0 && is_flexible_[end - 1] && !is_flexible_[end]);
    return end > 0 && prefers_previous ? end - 1 : end;
  }

  const dims& original_output_;
  const vec<bool>& is_flexible_;
  factor_list factors_;
  size_t next_factor_ = 0;
  vec<factor_list> output_axes_;
};

}  // namespace nnx::detail

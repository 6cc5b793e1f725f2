#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/ops/slice.hpp>
#include <nnx/passes/size_tracing/resized_op.hpp>

namespace nnx::detail {

/// Decides whether the sizes of a reshape follow its resized input, and computes new ones if they do not.
class reshape_adapter {
 public:
  explicit reshape_adapter(const resized_op& node) : node_(node) {
    try {
      inferred_shape_ = node.operation.infer(operands({&x_.known(), &node.inputs[1].known()}))[0].optional_shape;
    } catch (const error&) {
      inferred_shape_.reset();  // The element counts differ.
    }
    const vec<factor_list> input_axes = node.get_axes(0);
    const fact& original = node.get_original_output();
    if (input_axes.empty() || !original.has_rank() || original.shape().size() != fixed_sizes_.size()) return;
    vec<bool> is_flexible;
    for (const std::optional<int64_t>& size : fixed_sizes_) is_flexible.push_back(size.value_or(-1) == -1);
    output_axes_ = reshape_tracer(input_axes, original.shape(), is_flexible).run();
    if (output_axes_ && !is_flexible.contains(true)) find_moved_axis(input_axes);
  }

  /// The factors of the output's axes, if they are known.
  vec<factor_list> get_output_axes() const { return output_axes_.value_or(vec<factor_list>()); }

  /// Returns the reshaped value, or an omitted one if the op is right as it is. Throws `error` if neither is possible.
  value make_replacement() const {
    if (inferred_shape_ ? follows_input() : !node_.inputs[1].known().is_small()) return {};
    if (!output_axes_) {
      fail(node_.describe_change(), ", and nnx cannot tell which of the sizes ", node_.inputs[1].known().elements(),
           " must follow");
    }
    if (!permutation_.empty()) return make_transpose(x_, permutation_);
    dims shape;
    for (const factor_list& factors : *output_axes_) shape.push_back(multiply_factors(factors).resized);
    if (const value view = make_constant_view(x_, shape)) return view;
    vec<size_segment> sizes;
    int inferred_count = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const value size = make_output_size(axis, shape[axis]);
      sizes.push_back(size ? size_segment(size) : size_segment(-1));
      inferred_count += size ? 0 : 1;
    }
    if (inferred_count > 1)
      fail(node_.describe_change(), ", which does not determine the dynamic sizes of its output ", shape);
    return make_dynamic_reshape(x_, sizes);
  }

 private:
  /// Optimizers write a transpose that only moves a unit axis as a reshape. If the former unit size would have to be
  /// merged although the output has a unit axis elsewhere, it moves there.
  void find_moved_axis(const vec<factor_list>& input_axes) {
    const dims& input = node_.get_original_input(0).shape();
    const dims& output = node_.get_original_output().shape();
    const auto is_former_unit = [](const factor_list& factors) { return multiply_factors(factors).is_former_unit(); };
    if (std::ranges::count_if(input_axes, is_former_unit) != 1 || std::ranges::any_of(*output_axes_, is_former_unit))
      return;
    const int64_t from = std::ranges::find_if(input_axes, is_former_unit) - input_axes.begin();
    const int64_t to = std::ranges::find(output, dim(1)) - output.begin();
    if (input.size() != output.size() || to + 1 >= std::ssize(output)) return;
    integers permutation = make_index_range(0, std::ssize(input));
    permutation.erase(permutation.begin() + from);
    permutation.insert(permutation.begin() + to, from);
    if (permute(input, permutation) != output) return;
    output_axes_ = permute(input_axes, permutation);
    permutation_ = std::move(permutation);
  }

  bool follows_input() const {
    const bool has_computed_size = fixed_sizes_.contains(std::nullopt);
    const bool has_inferred_size = node_.inputs[1].known().elements().contains(-1);
    if (has_computed_size && !has_inferred_size && x_.known().has_rank() &&
        product(*inferred_shape_) == product(x_.shape()))
      return true;
    if (!output_axes_) return has_computed_size || infers_changed_axis();
    for (size_t axis = 0; axis < fixed_sizes_.size(); ++axis) {
      if (fixed_sizes_[axis] > 0 && has_changed_factor((*output_axes_)[axis])) return false;
    }
    return true;
  }

  /// Whether one axis of the input has changed, and the size -1 takes a part of it.
  bool infers_changed_axis() const {
    const vec<factor_list> axes = node_.get_axes(0);
    if (axes.empty() || !node_.get_original_input(0).is_static() || !node_.get_original_output().is_static())
      return !fixed_sizes_.empty() && fixed_sizes_[0] <= 0;
    if (std::ranges::count_if(axes, has_changed_factor) != 1 || !fixed_sizes_.contains(-1)) return false;
    const integers input = node_.get_original_input(0).sizes();
    const integers output = node_.get_original_output().sizes();
    const auto input_axis = static_cast<size_t>(std::ranges::find_if(axes, has_changed_factor) - axes.begin());
    const auto output_axis =
        static_cast<size_t>(std::ranges::find(fixed_sizes_, std::optional<int64_t>(-1)) - fixed_sizes_.begin());
    const auto count_rows = [](const integers& sizes, size_t end) { return product(std::span(sizes).first(end)); };
    return count_rows(output, output_axis) < count_rows(input, input_axis + 1) &&
           count_rows(input, input_axis) < count_rows(output, output_axis + 1);
  }

  /// Computes `size` from the op's own operands. The result is omitted if they do not determine it.
  value make_output_size(size_t axis, const dim& size) const {
    if (size.is_static()) return x_.owner().make_i64_list({size.value()});
    if (node_.inputs[1].known().elements()[axis] == size)
      return cast_to(make_slice(node_.inputs[1], 0, axis, axis + 1), element_type::i64);
    if (const value input_size = make_size_from_input(size)) return input_size;
    value total = x_.owner().make_i64_list({1});
    for (const size_factor& factor : (*output_axes_)[axis]) {
      const value part = factor.resized.is_static() ? x_.owner().make_i64_list({factor.resized.value()})
                                                    : make_size_from_input(factor.resized);
      if (!part) return {};
      total = total * part;
    }
    return total;
  }

  value make_size_from_input(const dim& size) const {
    for (int64_t axis = 0; axis < x_.rank(); ++axis) {
      const std::optional<dim> ratio = divide_exactly(x_.size(axis), size);
      if (ratio && ratio->is_static()) return *ratio == 1 ? make_dim(x_, axis) : make_dim(x_, axis) / ratio->value();
    }
    return {};
  }

  const resized_op& node_;
  value x_ = node_.inputs[0];
  vec<std::optional<int64_t>> fixed_sizes_ = node_.get_fixed_elements(1);
  /// What the op gives as it is, or nothing if it is invalid.
  std::optional<dims> inferred_shape_;
  std::optional<vec<factor_list>> output_axes_;
  /// Not empty if the reshape stands for a transpose.
  integers permutation_;
};

}  // namespace nnx::detail

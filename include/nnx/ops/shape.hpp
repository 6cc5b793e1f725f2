#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <nnx/ops/axes.hpp>
#include <nnx/ops/math.hpp>
#include <nnx/ops/reshape.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace nnx {

namespace ops {

/// `transpose(x)` permutes the axes of `x`: axis `i` of the output is axis `permutation[i]` of the input.
struct transpose {
  static constexpr std::string_view name = "transpose";
  static constexpr op_kind kind = op_kind::data_movement;
  /// A permutation of all axes of `x`. Text form: `order`.
  integers permutation{};

  void attributes(attribute_visitor& visit) { visit("order", permutation); }

  facts infer(const operands& in) const {
    make_axis_mask(permutation, std::ssize(permutation));
    if (!in[0].has_rank()) return {{in[0].element, make_unknown_dims(permutation.size())}};
    if (in[0].rank() != std::ssize(permutation))
      fail("transpose: the permutation ", permutation, " does not match the rank of the shape ", in[0].shape());
    return {{in[0].element, permute(in[0].shape(), permutation)}};
  }
  tensors run(const kernel_call& in) const { return {kernel::transpose(in[0], permutation)}; }
};

/// `expand(x, sizes)` broadcasts `x` against the shape in the integer list `sizes`. Broadcasting applies in both
/// directions, so a size of 1 keeps the size of `x`.
struct expand {
  static constexpr std::string_view name = "expand";
  static constexpr op_kind kind = op_kind::data_movement;

  facts infer(const operands& in) const {
    if (!in[0].has_rank() || !in[1].is_small()) return {{in[0].element, std::nullopt}};
    return {{in[0].element, broadcast_shapes(in[0].shape(), in[1].elements())}};
  }
  tensors run(const kernel_call& in) const { return {kernel::broadcast_to(in[0], in.output_shape())}; }
};

/// `range(start, limit, step)` returns the list `start`, `start + step`, ..., up to but excluding `limit`. The operands
/// are scalars of one numeric type, which is also that of the output. `step` must not be zero.
struct range {
  static constexpr std::string_view name = "range";

  facts infer(const operands& in) const {
    const element_type element = get_common_element_type(in);
    if (!in[2].constant) return {{element, make_unknown_dims(1)}};
    const auto step = in[2].constant.item<double>();
    require(step != 0, "range: step is 0; expected a nonzero step");
    if (is_integer(element) && in[0].is_small() && in[1].is_small()) {
      const dim span = (in[1].elements()[0] - in[0].elements()[0]) * (step > 0 ? 1 : -1);
      const dim count = ceil_divide(span, detail::truncate_to_integer<int64_t>(std::abs(step)));
      return {{element, dims{count.is_static() ? std::max<int64_t>(count.value(), 0) : to_size(count)}}};
    }
    if (!in[0].constant || !in[1].constant) return {{element, make_unknown_dims(1)}};
    double span = in[1].constant.item<double>() - in[0].constant.item<double>();
    if (element != element_type::f64) span = static_cast<float>(span);
    return {{element, dims{std::max<int64_t>(detail::truncate_to_integer<int64_t>(std::ceil(span / step)), 0)}}};
  }

  tensors run(const kernel_call& in) const {
    return {is_integer(in[0].element()) ? generate_elements<std::uint64_t>(in) : generate_elements<double>(in)};
  }

 private:
  template <class T>
  static tensor generate_elements(const kernel_call& in) {
    const tensor_buffer out(element_type_of<T>, in.output_shape());
    const T start = in[0].item<T>();
    const T step = in[2].item<T>();
    for (int64_t i = 0, count = out.element_count(); i < count; ++i)
      out.data<T>()[i] = start + static_cast<T>(i) * step;
    return out.result();
  }
};

/// `concat(inputs...)` concatenates tensors along `axis`. They have one element type, and equal sizes along all other
/// axes.
struct concat {
  static constexpr std::string_view name = "concat";
  static constexpr op_kind kind = op_kind::concatenation;
  /// The axis to concatenate along.
  int64_t axis = 0;

  void attributes(attribute_visitor& visit) { visit("axis", axis); }
  values reorder(const call& in, const integers& permutation) const {
    return permute_axis_attribute(*this, in, permutation);
  }

  facts infer(const operands& in) const {
    std::optional<dims> shape;
    dim total = 0;
    for (size_t i = 0; i < in.size(); ++i) {
      if (!in[i].has_rank()) {
        total = total + dim::unknown();
        continue;
      }
      check_axis(axis, in[i].rank());
      total = total + in[i].size(axis);
      if (!shape) shape = in[i].shape();
      if (std::ssize(*shape) != in[i].rank()) fail("the ranks of ", *shape, " and ", in[i].shape(), " differ");
      for (int64_t other = 0; other < in[i].rank(); ++other) {
        if (other != axis)
          require_same_size((*shape)[other], in[i].size(other), "concat: the sizes of a non-concatenated axis");
        if (in[i].size(other).is_static()) (*shape)[other] = in[i].size(other);
      }
    }
    if (shape) (*shape)[axis] = std::move(total);
    return {{get_common_element_type(in), std::move(shape)}};
  }

  tensors run(const kernel_call& in) const {
    const tensor_buffer out = in.allocate();
    const integers strides = kernel::get_dense_strides(out.result().shape());
    const element_type element = in[0].element();
    std::byte* destination = out.data();
    for (size_t i = 0; i < in.inputs.size() && out.element_count() > 0; ++i) {
      kernel::strided_copy(in[i].shape(), element, destination, strides, in[i].data<std::byte>(),
                           kernel::get_dense_strides(in[i].shape()));
      destination += in[i].shape()[axis] * strides[axis] * byte_width(element);
    }
    return {out.result()};
  }
};

}  // namespace ops

/// Builds `ops::concat`, or returns the only element of `inputs`. `axis` may be negative.
inline value make_concat(const values& inputs, int64_t axis) {
  return inputs.size() == 1 ? inputs[0] : make(ops::concat{inputs[0].axis(axis)}, inputs);
}

/// Builds `ops::shape_of`: the sizes of the axes [`start`, `end`) of `x` as an `i64` list.
inline value make_shape(value x, int64_t start = 0, int64_t end = detail::max_tensor_rank) {
  return make(ops::shape_of{start, end}, {x});
}
/// Returns the size of `axis` of `x` as an `i64` list of one element. `axis` may be negative.
inline value make_dim(value x, int64_t axis) { return make_shape(x, x.axis(axis), x.axis(axis) + 1); }

/// A segment of a list of sizes: one constant size, or an `i64` list that may be computed at run time.
struct size_segment {
  /// Holds one constant size.
  template <std::integral Integer>
  size_segment(Integer size) : number(static_cast<int64_t>(size)) {}
  /// Holds a list of sizes.
  size_segment(value sizes) : list(sizes) {}

  /// The size, if `list` is omitted.
  int64_t number = 0;
  /// The list of sizes, or an omitted value.
  value list;
};

/// Concatenates `segments` into one `i64` list. Adjacent constant segments are merged.
inline value make_size_list(builder& build, const vec<size_segment>& segments) {
  values lists;
  integers pending_sizes;
  for (const size_segment& segment : segments) {
    if (segment.list && !segment.list.is_constant()) {
      if (!pending_sizes.empty()) lists.push_back(build.make_i64_list(std::exchange(pending_sizes, {})));
      lists.push_back(segment.list);
    } else {
      const integers numbers = segment.list ? segment.list.to_integers() : integers{segment.number};
      pending_sizes.append(numbers);
    }
  }
  if (!pending_sizes.empty() || lists.empty()) lists.push_back(build.make_i64_list(pending_sizes));
  return make_concat(lists, 0);
}

/// Builds `ops::reshape` with constant `sizes`, or returns `x` if it already has that shape.
inline value make_reshape(value x, const integers& sizes) {
  if (x.known().optional_shape == to_dims(sizes)) return x;
  return make(ops::reshape{}, {x, x.owner().make_i64_list(sizes)});
}

/// As `make_reshape`, for sizes that may be computed at run time.
inline value make_dynamic_reshape(value x, const vec<size_segment>& sizes) {
  const value list = make_size_list(x.owner(), sizes);
  return list.is_constant() ? make_reshape(x, list.to_integers()) : make(ops::reshape{}, {x, list});
}

/// Builds `ops::squeeze`, or returns `x` if `axes` is empty. An axis may be negative.
inline value make_squeeze(value x, integers axes) {
  return axes.empty() ? x : make(ops::squeeze{normalize_axes(std::move(axes), x.rank())}, {x});
}

/// Builds `ops::unsqueeze`, or returns `x` if `axes` is empty. A negative axis counts from the end of the output.
inline value make_unsqueeze(value x, const integers& axes) {
  return axes.empty() ? x : make(ops::unsqueeze{normalize_axes(axes, x.rank() + std::ssize(axes))}, {x});
}

/// Prepends unit axes to `x` until it has `rank` axes, as broadcasting does.
inline value unsqueeze_to_rank(value x, int64_t rank) {
  return make_unsqueeze(x, detail::make_index_range(0, rank - x.rank()));
}

/// Appends unit axes to `vector`, so that it broadcasts along `axis` of a tensor of rank `rank`.
inline value align_with_axis(value vector, int64_t axis, int64_t rank) {
  return vector.rank() == 0 ? vector : make_unsqueeze(vector, detail::make_index_range(1, rank - axis));
}

/// Builds `ops::transpose`, or returns `x` if `permutation` is the identity.
inline value make_transpose(value x, integers permutation) {
  return detail::is_identity_permutation(permutation) ? x : make(ops::transpose{std::move(permutation)}, {x});
}

/// Transposes `x` so that its axis `from` becomes axis `to`. The other axes keep their order.
inline value move_axis(value x, int64_t from, int64_t to) {
  integers permutation = detail::make_index_range(0, x.rank());
  permutation.erase(permutation.begin() + x.axis(from));
  permutation.insert(permutation.begin() + x.axis(to), x.axis(from));
  return make_transpose(x, std::move(permutation));
}

/// Builds `ops::expand`.
inline value make_expand(value x, const vec<size_segment>& sizes) {
  return make(ops::expand{}, {x, make_size_list(x.owner(), sizes)});
}

/// Reshapes `x`, which has one element, to rank 0.
inline value reshape_to_scalar(value x) { return make_reshape(x, {}); }

/// Builds the list 0, 1, ..., `count - 1`. `count` has one element.
inline value make_range(value count) {
  const value limit = reshape_to_scalar(count);
  return make(ops::range{}, {make_scalar_like(limit, 0), limit, make_scalar_like(limit, 1)});
}

namespace detail {

/// Returns the size of `axis` of `x` as a scalar of type `element`.
inline value make_scalar_dim(value x, int64_t axis, element_type element) {
  return cast_to(reshape_to_scalar(make_dim(x, axis)), element);
}

/// The product of the dimensions of the axes in [`first`, `last`), as a list of one element.
inline value make_axes_product(value x, int64_t first, int64_t last) {
  value count = x.owner().make_i64_list({1});
  for (int64_t axis = first; axis < last; ++axis)
    count = count.get_scalar() == 1 ? make_dim(x, axis) : count * make_dim(x, axis);
  return count;
}

/// Returns constant sizes with which a `reshape` with `zero_copies_dim` converts `from` to the shape `to`, or nothing
/// if there are none.
inline std::optional<integers> find_constant_reshape_sizes(const tensor_type& from, const dims& to) {
  integers sizes;
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] == 0) return std::nullopt;
    if (to[axis].is_static()) {
      sizes.push_back(to[axis].value());
    } else {
      const bool is_copied = from.has_rank() && axis < from.rank() && from.size(axis) == to[axis];
      sizes.push_back(is_copied ? 0 : -1);
    }
  }
  // A -1 is undetermined when a copied dimension is 0 at run time.
  const int max_inferred_count = sizes.contains(0) ? 0 : 1;
  return std::ranges::count(sizes, -1) <= max_inferred_count ? std::optional(sizes) : std::nullopt;
}

}  // namespace detail

/// Reshapes `x` to a matrix: the axes before `axis` become its rows, and the others its columns.
inline value flatten_to_matrix(value x, int64_t axis) {
  const std::span<const dim> sizes = x.shape();
  const dims target{product(sizes.first(axis)), product(sizes.subspan(axis))};
  if (is_static(target)) return make_reshape(x, detail::get_static_sizes(target));
  if (const auto list = detail::find_constant_reshape_sizes(x.known(), target))
    return make(ops::reshape{.zero_copies_dim = true}, {x, x.owner().make_i64_list(*list)});
  return make_dynamic_reshape(x, {detail::make_axes_product(x, 0, axis), detail::make_axes_product(x, axis, x.rank())});
}

}  // namespace nnx

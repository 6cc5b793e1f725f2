#pragma once

#include <nnx/graph/tensor.hpp>

namespace nnx {

/// Whether a value is a tensor or a container of tensors. `opaque` is a type that only the source format can describe,
/// such as an ONNX map.
enum class value_kind : std::uint8_t { tensor, sequence, optional, optional_sequence, opaque };

/// The type of a value, of which any part may be unknown. For a sequence or an optional, it describes the tensors
/// inside.
struct tensor_type {
  /// The element type.
  element_type element = element_type::unknown;
  /// The shape, or nothing if the rank is unknown.
  std::optional<dims> optional_shape{};
  /// Whether it is a tensor.
  value_kind kind = value_kind::tensor;

  /// Whether the rank is known.
  bool has_rank() const { return optional_shape.has_value(); }
  /// Whether the rank and every dimension are known integers.
  bool is_static() const { return optional_shape && nnx::is_static(*optional_shape); }
  /// Whether it is neither a sequence nor an optional.
  bool is_tensor() const { return kind == value_kind::tensor; }

  /// The shape. Throws `unsupported` if the rank is unknown, as do the members below.
  const dims& shape() const {
    if (!optional_shape) detail::decline_dynamic_shape("the rank of an input is unknown");
    return *optional_shape;
  }
  /// The number of axes.
  int64_t rank() const { return std::ssize(shape()); }
  /// The shape as integers. Throws `unsupported` if it is dynamic.
  integers sizes() const { return detail::get_static_sizes(shape()); }

  /// The axis `index`, which counts from the back if it is negative, as a non-negative number.
  int64_t axis(int64_t index) const { return normalize_axis(index, rank()); }
  /// The dimension of that axis.
  const dim& size(int64_t index) const { return shape()[axis(index)]; }

  /// The same as `axis` for any rank. Throws `error` if `index` is out of range.
  static int64_t normalize_axis(int64_t index, int64_t rank) {
    if (index < -rank || index >= rank) fail("axis ", index, " is out of range for rank ", rank);
    return index < 0 ? index + rank : index;
  }
};

/// Formats a type as in the text form, such as `f32[N,3]`.
inline std::string to_text(const tensor_type& type) {
  std::string text = to_text(type.element) + (type.optional_shape ? to_text(*type.optional_shape) : "");
  if (type.kind == value_kind::opaque) return "opaque";
  if (type.kind == value_kind::sequence || type.kind == value_kind::optional_sequence) text = "seq<" + text + ">";
  if (type.kind == value_kind::optional || type.kind == value_kind::optional_sequence) text = "opt<" + text + ">";
  return text;
}

/// Whether one value could have both types.
inline bool are_compatible(const tensor_type& a, const tensor_type& b) {
  if (a.element != b.element && a.element != element_type::unknown && b.element != element_type::unknown) return false;
  if (!a.has_rank() || !b.has_rank()) return true;
  return std::equal(a.shape().begin(), a.shape().end(), b.shape().begin(), b.shape().end(),
                    [](const dim& x, const dim& y) { return x == y || !x.is_static() || !y.is_static(); });
}

namespace detail {

/// The most specific type that covers both `a` and `b`.
inline tensor_type join_types(const tensor_type& a, const tensor_type& b) {
  tensor_type result{a.element == element_type::unknown ? b.element : a.element, {}, std::max(a.kind, b.kind)};
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) return result;
  dims& shape = result.optional_shape.emplace(a.shape());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != b.shape()[axis]) shape[axis] = dim::unknown();
  }
  return result;
}

/// Tensors up to this size are typically shapes or indices, so their elements are tracked during conversion.
inline constexpr int64_t max_small_tensor_size = 64;

}  // namespace detail

/// All that is known of a value before the model runs: its type, and perhaps its content.
struct fact : tensor_type {
  /// The content, if it is known.
  tensor constant{};
  /// The elements of a small integer or boolean tensor, if only some of them are known integers.
  std::shared_ptr<const dims> symbolic_elements{};

  /// From a type, or from a constant.
  fact() = default;
  fact(tensor_type type) : tensor_type(std::move(type)) {}
  fact(element_type type, std::optional<dims> shape_if_known) : tensor_type{type, std::move(shape_if_known)} {}
  fact(const tensor& content) : tensor_type{content.element(), to_dims(content.shape())}, constant(content) {
    if (content.is_sequence()) static_cast<tensor_type&>(*this) = {content.element(), {}, value_kind::sequence};
  }

  /// The type alone.
  const tensor_type& type() const { return *this; }

  /// Whether it is a static tensor of at most 64 elements.
  bool is_small() const {
    return is_tensor() && is_static() && product(shape()).value() <= detail::max_small_tensor_size;
  }

  /// The elements of a list of sizes or indices, with a new unknown for each that is not known.
  dims elements() const {
    if (symbolic_elements) return *symbolic_elements;
    if (constant) return to_dims(constant.to_vector<int64_t>());
    if (!is_small()) detail::decline_dynamic_shape("the length of a list of sizes is unknown");
    dims unknowns(static_cast<size_t>(product(shape()).value()));
    for (dim& element_value : unknowns) element_value = dim::unknown_integer();
    return unknowns;
  }

  /// Sets `constant` if every element is static, and `symbolic_elements` otherwise.
  void set_elements(dims new_elements) {
    if (nnx::is_static(new_elements)) {
      constant = tensor::of(sizes(), detail::get_static_sizes(new_elements)).as(element);
    } else {
      symbolic_elements = std::make_shared<const dims>(std::move(new_elements));
    }
  }

  /// Adds what `other`, which describes the same value, knows in addition. Returns whether there was anything.
  bool refine(const fact& other) {
    bool is_refined = (element == element_type::unknown && other.element != element) ||
                      (!has_rank() && other.has_rank()) || (!constant && other.constant) ||
                      (!constant && !symbolic_elements && other.symbolic_elements);
    if (element == element_type::unknown) element = other.element;
    if (!constant) constant = other.constant;
    if (constant || !symbolic_elements) symbolic_elements = constant ? nullptr : other.symbolic_elements;
    if (!optional_shape) optional_shape = other.optional_shape;
    if (!optional_shape || !other.has_rank() || rank() != other.rank()) return is_refined;
    for (int64_t index = 0; index < rank(); ++index) {
      if (shape()[index].is_static() || !other.shape()[index].is_static()) continue;
      (*optional_shape)[index] = other.shape()[index];
      is_refined = true;
    }
    return is_refined;
  }
};

template <>
inline constexpr size_t inline_capacity<fact> = 1;
/// A list of facts, such as a node's output types.
using facts = vec<fact>;

}  // namespace nnx

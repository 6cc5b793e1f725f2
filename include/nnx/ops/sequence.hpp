#pragma once

#include <algorithm>
#include <limits>
#include <nnx/ops/slicing.hpp>
#include <optional>
#include <string_view>
#include <utility>

/// Ops on sequences and optionals. An op on a sequence whose elements are known is folded as it is built, so most
/// models end up without any.
namespace nnx::ops {

/// `sequence_make(tensors...)` returns a sequence of its inputs, which have the type `element` and any shapes.
struct sequence_make {
  static constexpr std::string_view name = "sequence_make";
  /// The element type of the tensors.
  element_type element = element_type::f32;

  void attributes(attribute_visitor& visit) { visit("element", element); }

  facts infer(const operands& /*in*/) const { return {tensor_type{element, std::nullopt, value_kind::sequence}}; }

  tensors run(const kernel_call& in) const {
    tensors elements;
    for (size_t i = 0; i < in.inputs.size(); ++i) elements.push_back(in[i]);
    return {tensor::sequence(element, std::move(elements))};
  }
};

}  // namespace nnx::ops

namespace nnx {

/// Builds `ops::sequence_make` from `elements`, which are tensors of type `element`.
inline value make_sequence(builder& build, element_type element, const values& elements) {
  return build.add(ops::sequence_make{element}, elements)[0];
}

namespace detail {

/// Returns the elements of `sequence` if `sequence_make` produces it.
inline std::optional<values> find_sequence_elements(value sequence) {
  if (sequence.get_producer_as<ops::sequence_make>() == nullptr) return std::nullopt;
  return call(sequence.owner(), sequence.producer()).inputs();
}

/// Converts `position`, which counts from the end if negative, to an index into a sequence of `length` elements. An
/// omitted `position` is the last element.
inline int64_t get_sequence_index(const tensor& position, int64_t length) {
  return kernel::checked_index(position ? position.item<int64_t>() : length - 1, length);
}

/// As `get_sequence_index`, but `position` may also be `length`, which is the default.
inline int64_t get_insertion_index(const tensor& position, int64_t length) {
  const int64_t index = position ? position.item<int64_t>() : length;
  return kernel::checked_index(index, index < 0 ? length : length + 1);
}

inline tensor get_optional_constant(value entry) { return entry ? entry.constant() : tensor(); }
inline tensor get_optional_input(const kernel_call& in, size_t index) { return in.has(index) ? in[index] : tensor(); }

}  // namespace detail

namespace ops {

/// `sequence_at(sequence, position)` returns the tensor at `position`, an integer scalar that counts from the end if
/// negative.
struct sequence_at {
  static constexpr std::string_view name = "sequence_at";

  facts infer(const operands& in) const { return {{in[0].element, in[0].optional_shape}}; }
  values fold(const call& in) const {
    const auto elements = find_sequence_elements(in[0]);
    if (!elements || !in[1].is_constant()) return {};
    return {(*elements)[get_sequence_index(in[1].constant(), std::ssize(*elements))]};
  }
  tensors run(const kernel_call& in) const {
    return {in[0].items()[get_sequence_index(in[1], std::ssize(in[0].items()))]};
  }

  values decompose(const call& in) const {
    const auto elements = find_sequence_elements(in[0]);
    return elements && !elements->empty() ? values{make_gather(make_stack(*elements, 0), 0, reshape_to_scalar(in[1]))}
                                          : values{};
  }
};

/// `sequence_insert(sequence, tensor, position?)` returns `sequence` with `tensor` inserted before `position`, by
/// default at the end. `position` is an integer scalar that counts from the end if negative.
struct sequence_insert {
  static constexpr std::string_view name = "sequence_insert";

  facts infer(const operands& in) const { return {tensor_type{in[1].element, std::nullopt, value_kind::sequence}}; }
  values fold(const call& in) const {
    auto elements = find_sequence_elements(in[0]);
    if (!elements || (in[2] && !in[2].is_constant())) return {};
    elements->insert(elements->begin() + get_insertion_index(get_optional_constant(in[2]), std::ssize(*elements)),
                     in[1]);
    return {make_sequence(in.owner(), in[1].element(), *elements)};
  }
  tensors run(const kernel_call& in) const {
    tensors elements = in[0].items();
    elements.insert(elements.begin() + get_insertion_index(get_optional_input(in, 2), std::ssize(elements)), in[1]);
    return {tensor::sequence(in[1].element(), std::move(elements))};
  }
};

/// `sequence_erase(sequence, position?)` returns `sequence` without the tensor at `position`, by default the last.
/// `position` is an integer scalar that counts from the end if negative.
struct sequence_erase {
  static constexpr std::string_view name = "sequence_erase";

  facts infer(const operands& in) const { return {in[0].type()}; }
  values fold(const call& in) const {
    auto elements = find_sequence_elements(in[0]);
    if (!elements || (in[1] && !in[1].is_constant())) return {};
    elements->erase(elements->begin() + get_sequence_index(get_optional_constant(in[1]), std::ssize(*elements)));
    return {make_sequence(in.owner(), in[0].element(), *elements)};
  }
  tensors run(const kernel_call& in) const {
    tensors elements = in[0].items();
    elements.erase(elements.begin() + get_sequence_index(get_optional_input(in, 1), std::ssize(elements)));
    return {tensor::sequence(in[0].element(), std::move(elements))};
  }
};

/// `sequence_length(sequence)` returns the number of tensors in `sequence` as an `i64` scalar.
struct sequence_length {
  static constexpr std::string_view name = "sequence_length";

  facts infer(const operands& /*in*/) const { return {{element_type::i64, dims{}}}; }
  values fold(const call& in) const {
    const auto elements = find_sequence_elements(in[0]);
    return elements ? values{in.owner().constant(tensor::scalar<int64_t>(std::ssize(*elements)))} : values{};
  }
  tensors run(const kernel_call& in) const { return {tensor::scalar<int64_t>(std::ssize(in[0].items()))}; }
};

/// `sequence_concat(sequence)` concatenates or stacks the tensors of a non-empty sequence into one tensor.
struct sequence_concat {
  static constexpr std::string_view name = "sequence_concat";
  /// The axis of the output along which the tensors are joined. It may be negative.
  int64_t axis = 0;
  /// Whether the tensors are stacked along a new axis instead of concatenated along an existing one.
  bool new_axis = false;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("new_axis", new_axis); }

  facts infer(const operands& in) const { return {{in[0].element, std::nullopt}}; }
  values fold(const call& in) const {
    const auto elements = find_sequence_elements(in[0]);
    const auto has_rank = [](const value& entry) { return entry.known().has_rank(); };
    if (!elements || elements->empty() || !std::ranges::all_of(*elements, has_rank)) return {};
    return {new_axis ? make_stack(*elements, axis) : make_concat(*elements, axis)};
  }
  tensors run(const kernel_call& in) const {
    tensors elements = in[0].items();
    require(!elements.empty(), "an empty sequence cannot be concatenated");
    const int64_t normalized_axis = tensor_type::normalize_axis(axis, elements[0].rank() + (new_axis ? 1 : 0));
    for (tensor& entry : elements) entry = new_axis ? run_node(unsqueeze{{normalized_axis}}, {entry})[0] : entry;
    return run_node(concat{normalized_axis}, elements);
  }
};

/// `sequence_split(x, sizes?)` splits `x` along `axis` into a sequence. `sizes` is an integer list of the sizes of the
/// parts, or a scalar size for all parts, of which the last may be smaller. Without `sizes`, each part has size 1.
struct sequence_split {
  static constexpr std::string_view name = "sequence_split";
  /// The axis to split.
  int64_t axis = 0;
  /// Whether the parts keep `axis` when `sizes` is omitted.
  bool keep_dims = true;

  void attributes(attribute_visitor& visit) { visit("axis", axis)("keep_dims", keep_dims); }

  facts infer(const operands& in) const {
    check_axis(axis, in[0].rank());
    dims shape = in[0].shape();
    shape[axis] = in.has(1) ? dim::unknown() : 1;
    if (!in.has(1) && !keep_dims) shape.erase(shape.begin() + axis);
    // With `sizes`, the shapes of the parts may differ. One symbol cannot describe them all, so the shape is unknown.
    return {tensor_type{in[0].element, in.has(1) ? std::nullopt : std::optional(shape), value_kind::sequence}};
  }

  values fold(const call& in) const {
    constexpr int64_t max_part_count = 4096;
    const bool is_static_split =
        in[0].known().has_rank() && in[0].size(axis).is_static() && (!in[1] || in[1].is_constant());
    const integers sizes =
        is_static_split ? get_part_sizes(in[0].size(axis).value(), detail::get_optional_constant(in[1]), max_part_count)
                        : integers();
    if (sizes.empty()) return {};
    values parts = make_all(split{axis, sizes}, {in[0]});
    for (value& part : parts) part = in[1] || keep_dims ? part : make_squeeze(part, {axis});
    return {make_sequence(in.owner(), in[0].element(), parts)};
  }

  tensors run(const kernel_call& in) const {
    const integers sizes =
        get_part_sizes(in[0].shape()[axis], get_optional_input(in, 1), std::numeric_limits<int64_t>::max());
    tensors parts = sizes.empty() ? tensors() : run_node(split{axis, sizes}, {in[0]});
    for (tensor& part : parts) part = in.has(1) || keep_dims ? part : run_node(squeeze{{axis}}, {part})[0];
    return {tensor::sequence(in[0].element(), std::move(parts))};
  }

 private:
  /// Returns the size of each part, or an empty list if a scalar size would give more than `max_part_count` parts.
  static integers get_part_sizes(int64_t axis_size, const tensor& requested_sizes, int64_t max_part_count) {
    if (requested_sizes && requested_sizes.rank() > 0) return requested_sizes.to_vector<int64_t>();
    const int64_t part_size = requested_sizes ? requested_sizes.item<int64_t>() : 1;
    if (part_size <= 0) fail("sequence_split: the part size is ", part_size, "; expected a positive size");
    if (axis_size / part_size > max_part_count) return {};
    integers sizes(check_list_length(axis_size / part_size), part_size);
    if (axis_size % part_size != 0) sizes.push_back(axis_size % part_size);
    return sizes;
  }
};

/// `optional_make(x?)` returns an optional that holds the tensor or sequence `x`, or an empty optional without it.
struct optional_make {
  static constexpr std::string_view name = "optional_make";
  /// The element type of `x`.
  element_type element = element_type::f32;
  /// Whether the optional holds a sequence instead of a tensor.
  bool of_sequence = false;

  void attributes(attribute_visitor& visit) { visit("element", element)("of_sequence", of_sequence); }

  facts infer(const operands& in) const {
    return {tensor_type{element, in.has(0) ? in[0].optional_shape : std::nullopt,
                        of_sequence ? value_kind::optional_sequence : value_kind::optional}};
  }
  tensors run(const kernel_call& in) const { return sequence_make{element}.run(in); }
};

/// `optional_has(optional)` returns whether `optional` holds a value, as a boolean scalar.
struct optional_has {
  static constexpr std::string_view name = "optional_has";

  facts infer(const operands& /*in*/) const { return {{element_type::boolean, dims{}}}; }
  values fold(const call& in) const {
    if (in[0].get_producer_as<optional_make>() == nullptr) return {};
    return {in.owner().constant(tensor::scalar(static_cast<bool>(in[0].input(0))))};
  }
  tensors run(const kernel_call& in) const { return {tensor::scalar(!in[0].items().empty())}; }
};

/// `optional_get(optional)` returns the tensor or sequence in `optional`. An empty optional is an error.
struct optional_get {
  static constexpr std::string_view name = "optional_get";

  facts infer(const operands& in) const {
    return {tensor_type{in[0].element, in[0].optional_shape,
                        in[0].kind == value_kind::optional_sequence ? value_kind::sequence : value_kind::tensor}};
  }
  values fold(const call& in) const {
    return in[0].get_producer_as<optional_make>() != nullptr && in[0].input(0) ? values{in[0].input(0)} : values{};
  }
  tensors run(const kernel_call& in) const {
    require(!in[0].items().empty(), "optional_get: the optional is empty");
    return in[0].items();
  }
};

}  // namespace ops
}  // namespace nnx

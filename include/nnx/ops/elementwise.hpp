#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <nnx/ir/builder.hpp>
#include <nnx/kernels/elementwise.hpp>
#include <nnx/kernels/strided.hpp>
#include <nnx/support/function_ref.hpp>
#include <optional>
#include <string_view>
#include <utility>

namespace nnx {

/// Returns the shape to which `a` and `b` broadcast by NumPy's rule, which aligns their last axes. Throws `error` if
/// they are incompatible.
inline dims broadcast_shapes(const dims& a, const dims& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  dims shape = a;
  for (size_t axis = a.size() - b.size(), other = 0; axis < a.size(); ++axis, ++other) {
    const std::optional<dim> size = broadcast(a[axis], b[other]);
    if (!size) fail("the shapes ", a, " and ", b, " do not broadcast");
    shape[axis] = *size;
  }
  return shape;
}

namespace detail {

/// Returns the shape to which all inputs broadcast, or nothing if the rank of one is unknown.
inline std::optional<dims> get_broadcast_shape(const operands& in) {
  dims shape;
  for (const fact* input : in.all()) {
    if (input == nullptr) continue;
    if (!input->has_rank()) return std::nullopt;
    shape = shape.empty() ? input->shape() : broadcast_shapes(shape, input->shape());
  }
  return shape;
}

/// Returns the element type of the inputs [`first`, `last`). Throws `error` if they differ.
inline element_type get_common_element_type(const operands& in, size_t first = 0, size_t last = SIZE_MAX) {
  const element_type element = in[first].element;
  for (size_t i = first + 1; i < std::min(last, in.size()); ++i) {
    if (in.has(i) && in[i].element != element)
      fail("the inputs have different types, ", element, " and ", in[i].element);
  }
  return element;
}

/// Computes the symbolic elements of the small tensor `result` by applying `function` elementwise, if an input has
/// symbolic elements.
inline void map_symbols(const operands& in, fact& result, function_ref<dim(const dims&)> function) {
  bool any_symbolic = false;
  for (const fact* input : in.all()) any_symbolic |= input != nullptr && input->symbolic_elements != nullptr;
  if (!any_symbolic || !can_hold_dims(result) || !result.is_small()) return;
  const int64_t count = product(result.shape()).value();
  vec<dims> input_elements;
  for (const fact* input : in.all()) {
    if (input == nullptr || !can_hold_dims(*input) || !input->is_small()) return;
    input_elements.push_back(input->elements());
    if (input_elements.back().size() != 1 && std::ssize(input_elements.back()) != count) return;
  }
  dims elements;
  for (int64_t i = 0; i < count; ++i) {
    dims arguments;
    for (const dims& operand_elements : input_elements)
      arguments.push_back(operand_elements[operand_elements.size() == 1 ? 0 : i]);
    elements.push_back(function(arguments));
  }
  result.set_elements(std::move(elements));
}

}  // namespace detail

namespace ops {

/// An elementwise function of one tensor. Each such op is a constant of this type, which is called to build a node:
/// `ops::exp(x)`.
struct unary {
  static constexpr bool has_no_attributes = true;
  static constexpr op_kind kind = op_kind::elementwise;
  /// The name of the op.
  std::string_view function{};
  /// The kernel for each compute type.
  detail::typed_loops<detail::unary_loop> loops{};
  /// Builds the decomposition. It may be null.
  value (*expansion)(value) = nullptr;
  /// Whether the output is boolean.
  bool is_predicate = false;
  /// Describes how `expansion` differs from the kernel, if by more than rounding.
  std::string_view approximation_note{};
  /// Computes the function on a symbolic element. It may be null.
  dim (*symbolic_rule)(const dim&) = nullptr;

  std::string_view name() const { return function; }
  std::string_view approximation() const { return approximation_note; }
  /// Builds a node that applies this op to `x`.
  value operator()(value x) const { return make(*this, {x}); }
  /// Whether this op produces `x`.
  bool made(value x) const { return x.get_producer_as<unary>() != nullptr && x.producer().op.name() == function; }

  facts infer(const operands& in) const {
    if (in.size() != 1) fail(function, ": the input count is ", in.size(), "; expected 1");
    loops.select_loop(in[0].element, function);
    fact result(is_predicate ? element_type::boolean : in[0].element, in[0].optional_shape);
    if (symbolic_rule != nullptr) detail::map_symbols(in, result, [&](const dims& x) { return symbolic_rule(x[0]); });
    return {result};
  }

  tensors run(const kernel_call& in) const {
    const tensor x = in[0].as(kernel::get_compute_type(in[0].element()));
    const tensor_buffer out(is_predicate ? element_type::boolean : x.element(), x.shape());
    loops.select_loop(x.element(), function)(x.data<void>(), out.data(), x.element_count());
    return {out.result()};
  }

  values decompose(const call& in) const { return expansion != nullptr ? values{expansion(in[0])} : values{}; }
};

/// An elementwise function of two tensors of one element type, with broadcasting. Each such op is a constant of this
/// type, which is called to build a node: `ops::max(a, b)`.
struct binary {
  static constexpr bool has_no_attributes = true;
  static constexpr op_kind kind = op_kind::elementwise;
  /// The name of the op.
  std::string_view function{};
  /// The kernel for each compute type.
  detail::typed_loops<detail::binary_loop> loops{};
  /// Computes the function on symbolic elements. It may be null.
  dim (*symbolic_rule)(const dim&, const dim&) = nullptr;
  /// Builds the decomposition. It may be null.
  value (*expansion)(value, value) = nullptr;
  /// Whether the output is boolean.
  bool is_predicate = false;

  std::string_view name() const { return function; }
  /// Builds a node that applies this op to `a` and `b`. A number takes the element type of the other operand.
  value operator()(value a, value b) const { return make(*this, {a, b}); }
  value operator()(value a, double b) const { return make(*this, {a, make_scalar_like(a, b)}); }
  value operator()(double a, value b) const { return make(*this, {make_scalar_like(b, a), b}); }
  /// Whether this op produces `x`.
  bool made(value x) const { return x.get_producer_as<binary>() != nullptr && x.producer().op.name() == function; }

  facts infer(const operands& in) const {
    if (in.size() != 2 || !in.has(1))
      fail(function, ": the input count is ", in.size(), "; expected 2, with neither omitted");
    loops.select_loop(get_common_element_type(in), function);
    facts results(1, {is_predicate ? element_type::boolean : in[0].element, get_broadcast_shape(in)});
    if (symbolic_rule != nullptr && (in[0].symbolic_elements || in[1].symbolic_elements)) {
      detail::map_symbols(in, results[0], [&](const dims& x) { return infer_element(x[0], x[1], in[0].element); });
    }
    return results;
  }

  tensors run(const kernel_call& in) const {
    const tensor a = in[0].as(kernel::get_compute_type(in[0].element()));
    const tensor b = in[1].as(a.element());
    const integers shape = in.output_shape();
    const tensor_buffer out(is_predicate ? element_type::boolean : a.element(), shape);
    kernel::strided_loop loop(
        shape, {kernel::get_broadcast_strides(a.shape(), shape.size()),
                kernel::get_broadcast_strides(b.shape(), shape.size()), kernel::get_dense_strides(shape)});
    const auto inner = loop.take_innermost();
    const detail::binary_loop inner_loop = loops.select_loop(a.element(), function);
    const size_t width = byte_width(a.element());
    const auto* left = a.data<std::byte>();
    const auto* right = b.data<std::byte>();
    loop.for_each([&](const auto& offsets) {
      inner_loop(left + offsets[0] * width, inner.steps[0], right + offsets[1] * width, inner.steps[1],
                 out.data() + offsets[2] * (is_predicate ? 1 : width), inner.size);
    });
    return {out.result()};
  }

  values decompose(const call& in) const { return expansion != nullptr ? values{expansion(in[0], in[1])} : values{}; }

 private:
  dim infer_element(const dim& a, const dim& b, element_type element) const {
    try {
      if (!a.is_static() || !b.is_static()) return symbolic_rule(a, b);
      return run_node(*this, {tensor::scalar(a.value()).as(element), tensor::scalar(b.value()).as(element)})[0]
          .item<int64_t>();
    } catch (const error&) {
      return dim::unknown_integer();  // An overflow or a division by zero is an error only at run time.
    }
  }
};

/// `identity(x)` returns `x`, which may have any type.
struct identity {
  static constexpr std::string_view name = "identity";
  static constexpr op_kind kind = op_kind::view;

  facts infer(const operands& in) const { return {in[0]}; }
  tensors run(const kernel_call& in) const { return {in[0]}; }
};

/// `cast(x)` converts each element of a numeric or boolean `x` to the type `to`. Conversion from floating point to
/// integer rounds toward zero, and conversion between integer types wraps around.
struct cast {
  static constexpr std::string_view name = "cast";
  static constexpr op_kind kind = op_kind::elementwise;
  /// The element type of the output.
  element_type to = element_type::f32;

  void attributes(attribute_visitor& visit) { visit("to", to); }

  facts infer(const operands& in) const {
    if (!is_numeric(in[0].element) || !is_computable(to)) decline("nnx has no cast from ", in[0].element, " to ", to);
    fact result(to, in[0].optional_shape);
    detail::map_symbols(in, result, [&](const dims& x) {
      if (x[0].is_static()) return dim(tensor::scalar(x[0].value()).as(to).item<int64_t>());
      return to != element_type::boolean || in[0].element == to ? x[0] : dim::unknown();
    });
    return {result};
  }
  tensors run(const kernel_call& in) const { return {in[0].as(to)}; }
};

/// `bit_cast(x)` reinterprets the bits of each element of `x` as the type `to`. The shape is unchanged.
struct bit_cast {
  static constexpr std::string_view name = "bit_cast";
  static constexpr op_kind kind = op_kind::elementwise;
  /// The element type of the output. It must have the bit width of the input's.
  element_type to = element_type::f32;

  void attributes(attribute_visitor& visit) { visit("to", to); }

  facts infer(const operands& in) const {
    if (bit_width(to) != bit_width(in[0].element) || bit_width(to) == 0)
      fail("bit_cast: the types ", in[0].element, " and ", to, " differ in width or have no fixed width");
    return {{to, in[0].optional_shape}};
  }
  tensors run(const kernel_call& in) const { return {tensor(to, in[0].shape(), in[0].bytes())}; }
};

/// `select(condition, if_true, if_false)` takes each element from `if_true` where the boolean `condition` is true, and
/// from `if_false` elsewhere. `if_true` and `if_false` have one type, and all three operands broadcast.
struct select {
  static constexpr std::string_view name = "select";
  static constexpr op_kind kind = op_kind::elementwise;

  facts infer(const operands& in) const {
    if (in.size() != 3) fail("select: the input count is ", in.size(), "; expected 3");
    if (in[0].element != element_type::boolean)
      fail("select: the condition has type ", in[0].element, "; expected ", element_type::boolean);
    fact result(get_common_element_type(in, 1), get_broadcast_shape(in));
    detail::map_symbols(in, result, [](const dims& arguments) {
      const dim& condition = arguments[0];
      const dim& if_true = arguments[1];
      const dim& if_false = arguments[2];
      if (condition == 0 || if_true == if_false) return if_false;
      if (condition == 1) return if_true;
      return if_true.is_non_negative() && if_false.is_non_negative() ? dim::unknown() : dim::unknown_integer();
    });
    return {result};
  }

  tensors run(const kernel_call& in) const {
    const integers shape = in.output_shape();
    const tensor_buffer out = in.allocate();
    const int64_t width = kernel::get_copy_width(in[1].element());
    const auto get_strides = [&](size_t i) { return kernel::get_broadcast_strides(in[i].shape(), shape.size()); };
    kernel::strided_loop loop(shape,
                              {get_strides(0), get_strides(1), get_strides(2), kernel::get_dense_strides(shape)});
    const auto inner = loop.take_innermost();
    const std::array<const std::byte*, 3> data{in[0].data<std::byte>(), in[1].data<std::byte>(),
                                               in[2].data<std::byte>()};
    loop.for_each([&](const auto& offsets) {
      for (int64_t i = 0; i < inner.size; ++i) {
        const size_t selected = data[0][offsets[0] + i * inner.steps[0]] != std::byte{0} ? 1 : 2;
        const std::byte* source = data[selected] + (offsets[selected] + i * inner.steps[selected]) * width;
        std::byte* destination = out.data() + (offsets[3] + i) * width;
        if (width == 4) {
          std::memcpy(destination, source, 4);  // A constant size compiles to a single move.
        } else {
          std::memcpy(destination, source, width);
        }
      }
    });
    return {out.result()};
  }
};

}  // namespace ops

/// Builds `ops::cast`, or returns `x` if it already has the type `element`.
inline value cast_to(value x, element_type element) {
  return x.element() == element ? x : make(ops::cast{element}, {x});
}
/// Builds `ops::select`.
inline value where(value condition, value if_true, value if_false) {
  return make(ops::select{}, {condition, if_true, if_false});
}

}  // namespace nnx

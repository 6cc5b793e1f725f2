#pragma once

#include <nnx/formats/openvino/export/rule.hpp>

/// Range analysis for integer tensors. The CPU plugin holds every integer of 16 bits or more as an i32, so a
/// u32 or u64 whose highest bit is set counts as negative here.
namespace nnx::formats::openvino {

/// f32 represents every integer up to this magnitude exactly.
inline constexpr double max_exact_f32_integer = 0x1p24;

/// A closed interval. `a | b` is the smallest interval that contains both.
struct interval {
  double low = 0;
  double high = 0;

  double get_magnitude() const { return std::max(-low, high); }
  bool contains(const interval& other) const { return low <= other.low && other.high <= high; }

  friend interval operator|(const interval& a, const interval& b) {
    return {std::min(a.low, b.low), std::max(a.high, b.high)};
  }
  friend interval operator-(const interval& x) { return {-x.high, -x.low}; }
  friend interval operator+(const interval& a, const interval& b) { return {a.low + b.low, a.high + b.high}; }
  friend interval operator*(const interval& a, const interval& b) {
    const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    return {low, high};
  }
};

/// The values that the plugin can hold in a tensor of `type`.
inline interval get_type_interval(element_type type) {
  if (type == element_type::boolean) return {0, 1};
  if (!is_integer(type) || bit_width(type) >= 32) return {type == element_type::u64 ? 0.0 : INT32_MIN, INT32_MAX};
  const auto [low, high] = get_integer_range(type);
  return {static_cast<double>(low), static_cast<double>(high)};
}

/// Returns nothing if `node` is not a scatter.
inline std::optional<scatter_reduction> get_scatter_mode(const node_call& node) {
  if (const auto* scatter = node.as<ops::scatter_elements>()) return scatter->mode;
  if (const auto* scatter = node.as<ops::scatter_nd>()) return scatter->mode;
  return std::nullopt;
}

/// Derives the interval of a value from those of its producer's inputs.
struct interval_inference {
  /// The size that is assumed for a dynamic dimension.
  double max_dimension;
  std::function<interval(value)> get_input_interval;

  /// A result narrower than 64 bits that can wrap around gets the interval of its type.
  interval infer(value x) const {
    constexpr double max_magnitude = 0x1p64;
    const interval type_interval = get_type_interval(x.element());
    const std::optional<interval> result = is_integer(x.element()) ? infer_unwrapped(x) : std::nullopt;
    if (!result) return type_interval;
    if (bit_width(x.element()) < 64) return type_interval.contains(*result) ? *result : type_interval;
    return {std::max(result->low, -max_magnitude), std::min(result->high, max_magnitude)};
  }

  double get_max_size(const dim& size) const {
    return size.is_static() ? static_cast<double>(size.value()) : max_dimension;
  }

  /// The number of terms in each output element of a reduction, a matrix product or a convolution.
  double count_terms(const node_call& node) const {
    const auto count_elements = [&](value x, const integers& axes) {
      double total = 1;
      for (const int64_t axis : axes) total *= get_max_size(x.size(axis));
      return total;
    };
    if (!node[0].known().has_rank()) return max_dimension;
    if (const auto* reduce = node.as<ops::reduce>()) return count_elements(node[0], reduce->axes);
    if (const auto* cumulate = node.as<ops::cumulate>()) return count_elements(node[0], {cumulate->axis});
    if (const auto* matmul = node.as<ops::matmul>()) return count_elements(node[0], {matmul->transpose_a ? -2 : -1});
    if (!node[1].known().has_rank()) return max_dimension;
    integers filter_axes = make_index_range(2, node[1].rank());
    filter_axes.push_back(node.as<ops::conv>() != nullptr ? 1 : 0);
    return count_elements(node[1], filter_axes);
  }

 private:
  /// The interval of the mathematical result, before it wraps around. Returns nothing if that is unknown.
  std::optional<interval> infer_unwrapped(value x) const {
    constexpr int64_t max_scanned_count = 1 << 16;
    if (x.is_constant()) {
      if (x.constant().element_count() == 0) return interval{};
      if (x.constant().element_count() > max_scanned_count) return std::nullopt;
      const vec<double> numbers = x.constant().to_vector<double>();
      const auto [low, high] = std::ranges::minmax(numbers);
      return interval{low, high};
    }
    if (x.known().symbolic_elements && has_only_dimensions(*x.known().symbolic_elements)) {
      interval hull;
      for (const dim& size : *x.known().symbolic_elements)
        hull = hull | interval{size.is_non_negative() ? 0 : -std::abs(get_max_size(size)), get_max_size(size)};
      return hull;
    }
    if (x.producer().kind != role::op) return std::nullopt;
    const node_call node(x.owner(), x.id().node);
    const std::string_view name = node.node().op.name();
    if (is_one_of(name, "shape_of nonzero arg_reduce") || (is_one_of(name, "top_k max_pool unique") && x.id().port > 0))
      return interval{0, max_dimension};
    if (name == "cast") return infer_cast(node[0], x.element());
    if (const std::optional<interval> result = infer_data_movement(node)) return result;
    return node.node().op.kind() == op_kind::elementwise ? infer_elementwise(node) : infer_accumulation(node);
  }

  /// Symbols also stand for the unknown elements of a graph input, and those may be negative.
  static bool has_only_dimensions(const dims& elements) {
    return std::ranges::all_of(elements, [](const dim& size) { return size.is_static() || size.is_non_negative(); });
  }

  std::optional<interval> infer_cast(value x, element_type type) const {
    if (is_float(x.element())) return std::nullopt;
    const interval source = get_input_interval(x);
    return x.element() == element_type::u32 && bit_width(type) == 64 && source.low < 0 ? interval{0, UINT32_MAX}
                                                                                       : source;
  }

  /// For ops whose results lie between their smallest and their largest input element.
  std::optional<interval> infer_data_movement(const node_call& node) const {
    const nnx::op& operation = node.node().op;
    const std::string_view name = operation.name();
    const auto* reduce = node.as<ops::reduce>();
    if (get_scatter_mode(node) == scatter_reduction::mul) return interval{-HUGE_VAL, HUGE_VAL};
    const bool selects_elements =
        (reduce != nullptr && reduce->function != reducer::sum && reduce->function != reducer::product) ||
        get_scatter_mode(node) == scatter_reduction::none || is_one_of(name, "top_k max_pool unique range");
    if (!selects_elements && !detail::only_copies_elements(operation)) return std::nullopt;
    std::optional<interval> hull = name == "pad" ? std::optional(interval{}) : std::nullopt;
    for (size_t i = 0; i < node.size(); ++i) {
      if (!node[i] || detail::is_control_operand(operation, i)) continue;
      const interval input = get_input_interval(node[i]);
      hull = hull.value_or(input) | input;
    }
    return hull;
  }

  std::optional<interval> infer_elementwise(const node_call& node) const {
    const std::string_view name = node.node().op.name();
    if (name == "sign") return interval{-1, 1};
    if (!is_one_of(name,
                   "add sub mul neg abs relu min max clip div trunc_mod floor_mod pow bit_and shift_left shift_right"))
      return std::nullopt;
    const interval a = get_input_interval(node[0]);
    const interval b = node[1] ? get_input_interval(node[1]) : a;
    if (name == "add") return a + b;
    if (name == "sub") return a + -b;
    if (name == "mul") return a * b;
    if (name == "neg") return -a;
    if (name == "bit_and" && (a.low >= 0 || b.low >= 0))
      return interval{0, std::min(a.low >= 0 ? a.high : HUGE_VAL, b.low >= 0 ? b.high : HUGE_VAL)};
    if (name == "bit_and" || (is_unsigned_integer(node[0].element()) && (a.low < 0 || b.low < 0)))
      return interval{INT32_MIN, INT32_MAX};
    if (name == "abs") return interval{0, a.get_magnitude()};
    if (name == "relu") return interval{0, std::max(a.high, 0.0)};
    if (name == "min") return interval{std::min(a.low, b.low), std::min(a.high, b.high)};
    if (name == "max") return interval{std::max(a.low, b.low), std::max(a.high, b.high)};
    if (name == "clip") {
      const interval lower_clipped{std::max(a.low, b.low), std::max(a.high, b.high)};
      const interval limit = node[2] ? get_input_interval(node[2]) : lower_clipped;
      return interval{std::min(lower_clipped.low, limit.low), std::min(lower_clipped.high, limit.high)};
    }
    const bool is_non_negative = a.low >= 0 && b.low >= 0;
    const double magnitude = get_result_magnitude(name, a, b);
    return interval{is_non_negative ? 0 : -magnitude, magnitude};
  }

  /// An upper bound for the magnitude of a power, a shift, a quotient or a remainder of `a` and `b`.
  static double get_result_magnitude(std::string_view op_name, const interval& a, const interval& b) {
    if (op_name == "pow") return std::pow(std::max(a.get_magnitude(), 1.0), std::max(b.high, 0.0));
    if (op_name == "shift_left") return a.high * std::exp2(std::min(b.high, 64.0));
    if (op_name == "floor_mod") return b.get_magnitude();
    if (op_name == "trunc_mod") return std::min(a.get_magnitude(), b.get_magnitude());
    if (op_name == "div") return a.get_magnitude() / std::max({b.low, -b.high, 1.0});
    return a.high;  // shift_right
  }

  /// For reductions, matrix products and convolutions.
  std::optional<interval> infer_accumulation(const node_call& node) const {
    const std::string_view name = node.node().op.name();
    if (!is_one_of(name, "reduce cumulate matmul conv conv_transpose")) return std::nullopt;
    const interval term = get_input_interval(node[0]);
    const interval count{0, count_terms(node)};
    if (node[1])
      return term * get_input_interval(node[1]) * count + (node[2] ? get_input_interval(node[2]) : interval{});
    const reducer function = name == "reduce" ? node.as<ops::reduce>()->function : node.as<ops::cumulate>()->function;
    if (function != reducer::product) return term * count;
    // A dynamic axis counts as 64 factors, which is enough to overflow any type.
    const double factor_count = interval_inference{64, {}}.count_terms(node);
    const double magnitude = std::pow(std::max(term.get_magnitude(), 1.0), factor_count);
    return interval{term.low >= 0 ? 0 : -magnitude, magnitude};
  }
};

/// Visits a limited number of producers, so that the export time stays linear in the number of nodes.
inline interval estimate_interval(value x) {
  int remaining_visits = 32;
  interval_inference inference{max_exact_f32_integer - 1, {}};
  inference.get_input_interval = [&](value input) {
    if (--remaining_visits > 0) return inference.infer(input);
    // An unvisited u64 may have its highest bit set.
    return input.element() == element_type::u64 ? interval{INT32_MIN, INT32_MAX} : get_type_interval(input.element());
  };
  return inference.infer(x);
}

/// Whether f32 is known to represent each element of the integer tensor `x` exactly.
inline bool is_exact_in_f32(value x) { return estimate_interval(x).get_magnitude() <= max_exact_f32_integer; }

/// Whether an unsigned tensor can have an element that the plugin treats as negative.
inline bool may_set_sign_bit(value x) { return is_unsigned_integer(x.element()) && estimate_interval(x).low < 0; }

}  // namespace nnx::formats::openvino

#pragma once

#include <nnx/analysis/permutations.hpp>
#include <nnx/ops/attention.hpp>
#include <nnx/passes/rule_helpers.hpp>

namespace nnx::rules {

/// Recognizes the two ways to write a rotary embedding over the halves `a` and `b` of `x`:
///
///     x * cosines + concat(-b, a) * sines                       where both tables repeat their first half
///     concat(a * cosines - b * sines, b * cosines + a * sines)
struct recognize_rotary_embedding {
  static constexpr std::string_view op_names = "add concat";

  patch operator()(const node_call& node) const {
    const value y = node.output();
    if (!is_float(y.element())) return {};
    if (is_last_axis_pair(y)) return make_patch(match_rotated_halves(y));
    if (!ops::add.made(y)) return {};
    const value rotated = match_rotated_sum(y, node[0], node[1]);
    return make_patch(rotated ? rotated : match_rotated_sum(y, node[1], node[0]));
  }

 private:
  static bool is_last_axis_pair(value y) {
    const auto* concat = y.get_producer_as<ops::concat>();
    return concat != nullptr && concat->axis == y.rank() - 1 && y.producer().inputs.size() == 2;
  }

  /// Returns `x` if `y` is half `index` of the last axis of `x`.
  static value match_half(value y, std::uint32_t index) {
    const auto* slice = y.get_producer_as<ops::slice>();
    const auto* split = y.get_producer_as<ops::split>();
    if ((slice == nullptr && split == nullptr) || y.rank() == 0) return {};
    const value x = y.input(0);
    const int64_t axis = y.rank() - 1;
    if (!y.size(axis).is_static() || x.size(axis) != y.size(axis) * 2) return {};
    if (split != nullptr) return y.producer().outputs.size() == 2 && y.id().port == index ? x : value();
    if (slice->axes != integers{axis} || slice->steps != integers{1}) return {};
    const slice_range range(x.size(axis).value(), y.input(1).to_integers()[0], y.input(2).to_integers()[0], 1);
    return range.first == index * range.count ? x : value();
  }

  /// Returns the other factor if `y` is a product with `factor` and has one use.
  static value match_factor(value y, value factor) {
    if (!ops::mul.made(y) || !has_one_use(y)) return {};
    if (y.input(0) == factor) return y.input(1);
    return y.input(1) == factor ? y.input(0) : value();
  }

  /// Whether the two halves of the last axis of `table` are equal.
  static bool has_equal_halves(value table, int depth = 0) {
    constexpr int max_depth = 16;
    if (!table || table.rank() == 0 || table.size(-1) == 1) return true;
    if (table.is_constant()) {
      const tensors halves = run_node(ops::split{table.rank() - 1, {}, 2, true}, {table.constant()});
      return are_identical(halves[0], halves[1]);
    }
    if (table.producer().kind != role::op || depth == max_depth) return false;
    if (is_last_axis_pair(table)) return table.input(0) == table.input(1);
    if (table.producer().op.kind() == op_kind::elementwise) {
      return std::ranges::all_of(call(table.owner(), table.producer()).inputs(), [&](value input) {
        // Only one operand may lead far upstream, so that the search stays linear.
        return has_equal_halves(input, input == table.input(0) ? depth + 1 : std::max(depth + 1, max_depth - 3));
      });
    }
    return preserves_last_axis(table) && has_equal_halves(table.input(0), depth + 1);
  }

  /// Whether `y` consists of whole rows of its first input.
  static bool preserves_last_axis(value y) {
    if (const auto* gather = y.get_producer_as<ops::gather>()) return gather->axis < y.input(0).rank() - 1;
    if (const auto* slice = y.get_producer_as<ops::slice>()) return !slice->axes.contains(y.rank() - 1);
    const bool is_row_view = is_view(y) || y.get_producer_as<ops::expand>() != nullptr;
    return is_row_view && y.input(0).rank() > 0 && y.input(0).size(-1) == y.size(-1);
  }

  static value make_rotation(value y, value x, value cosines, value sines) {
    const auto is_table = [&](value table) { return table.rank() > 0 && table.size(-1) * 2 == x.size(-1); };
    if (!has_same_shape(x, y) || !is_table(cosines) || !is_table(sines)) return {};
    return make(ops::rotary_embedding{}, {x, cosines, sines});
  }

  static value match_rotated_sum(value y, value cosine_term, value sine_term) {
    for (size_t i = 0; i < 2 && ops::mul.made(sine_term); ++i) {
      const value turned = sine_term.input(i);
      if (!has_one_use(turned) || !is_last_axis_pair(turned) || !ops::neg.made(turned.input(0))) continue;
      const value x = match_half(turned.input(1), 0);
      if (!x || match_half(turned.input(0).input(0), 1) != x) continue;
      const value cosines = match_factor(cosine_term, x);
      const value sines = match_factor(sine_term, turned);
      const auto is_table = [&](value table) {
        return table && table.rank() > 0 && table.size(-1) == x.size(-1) && has_equal_halves(table);
      };
      if (!is_table(cosines) || !is_table(sines)) continue;
      const int64_t pair_count = x.size(-1).value() / 2;
      return make_rotation(y, x, make_slice(cosines, -1, 0, pair_count), make_slice(sines, -1, 0, pair_count));
    }
    return {};
  }

  static value match_rotated_halves(value y) {
    const value real = y.input(0);
    const value imaginary = y.input(1);
    if (!ops::sub.made(real) || !ops::add.made(imaginary) || !has_one_use(real) || !has_one_use(imaginary)) return {};
    const auto find_half = [](value product, std::uint32_t index) {
      for (size_t i = 0; i < 2 && ops::mul.made(product); ++i) {
        if (match_half(product.input(i), index)) return product.input(i);
      }
      return value();
    };
    const value a = find_half(real.input(0), 0);
    const value b = find_half(real.input(1), 1);
    if (!a || !b || a.input(0) != b.input(0)) return {};
    const value cosines = match_factor(real.input(0), a);
    const value sines = match_factor(real.input(1), b);
    for (size_t i = 0; i < 2 && cosines && sines; ++i) {
      if (match_factor(imaginary.input(i), b) == cosines && match_factor(imaginary.input(1 - i), a) == sines)
        return make_rotation(y, a.input(0), cosines, sines);
    }
    return {};
  }
};

}  // namespace nnx::rules

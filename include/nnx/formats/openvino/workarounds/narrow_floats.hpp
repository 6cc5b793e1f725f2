#pragma once

#include <nnx/formats/openvino/workarounds/floats.hpp>
#include <nnx/passes/rewrite.hpp>

/// The CPU plugin computes f16 and bf16 in f32, and rounds neither after a cast nor after arithmetic. The additional
/// precision is harmless unless it reaches an op with a discrete result, so only there is the rounding emulated.
namespace nnx::formats::openvino {

inline bool is_narrow_float(element_type type) { return type == element_type::f16 || type == element_type::bf16; }

/// Rounds the f32 tensor `x` to the nearest value of `type`, which is f16 or bf16. The result is still f32.
inline value emulate_rounding(value x, element_type type) {
  constexpr int f16_precision = 11;
  constexpr int bf16_precision = 8;
  const value magnitude = ops::abs(x);
  // The f16 values below 2^-14 are subnormal: the multiples of 2^-24. A large bf16 value is scaled down first, so that
  // `round_significand` does not overflow.
  const bool is_f16 = type == element_type::f16;
  const value finite =
      is_f16 ? where(magnitude < 0x1p-14, ops::round(x * 0x1p24) * 0x1p-24, round_significand(x, f16_precision))
             : where(magnitude < 1, round_significand(x, bf16_precision),
                     round_significand(x * 0x1p-32, bf16_precision) * 0x1p32);
  // The smallest magnitude that rounds to infinity.
  const double overflow_threshold = is_f16 ? 0x1.ffep15 : 0x1.ffp127;
  return where(magnitude < overflow_threshold, finite, x * HUGE_VAL);
}

/// Whether the op has a discrete result that depends on exact comparisons of its operands.
inline bool has_discrete_result(const nnx::op& operation) {
  if (const auto* cast = operation.as<ops::cast>()) return !is_float(cast->to);
  if (const auto* pool = operation.as<ops::max_pool>()) return pool->with_indices;
  return is_one_of(operation.name(),
                   "equal less less_equal greater greater_equal sign floor ceil round arg_reduce top_k unique nonzero");
}

/// Whether rounding the operands of the op that produces `result` has the same effect as rounding `result`.
inline bool commutes_with_rounding(value result) {
  const nnx::op& operation = result.producer().op;
  if (const auto* reduce = operation.as<ops::reduce>()) return is_extremum(reduce->function);
  return (detail::only_copies_elements(operation) && operation.name() != "shape_of") ||
         is_one_of(operation.name(), "abs neg relu min max clip max_pool");
}

/// Emulates the rounding of a cast to f16 or bf16, if a nearby consumer can observe it. A cast back to a wider type
/// counts as an observer, since the pair has no other purpose than to round.
inline values round_to_narrow_float(const target_node& node) {
  const element_type type = node.output().element();
  const auto observes_rounding = [](value result, size_t input_index) {
    const nnx::op& operation = result.producer().op;
    return has_discrete_result(operation) || is_discontinuous(result, input_index) || operation.name() == "cast";
  };
  if (!is_narrow_float(type) || is_lossless_cast(type, node[0].element()) ||
      !reaches_use(node.output(), observes_rounding, commutes_with_rounding))
    return {};
  return node.emit(make_convert_op(type), {emulate_rounding(cast_to(node[0], element_type::f32), type)});
}

/// Whether `x` is f16 or bf16, and may come from arithmetic whose result the plugin has left unrounded. Casts are left
/// to `round_to_narrow_float`.
inline bool may_be_unrounded(value x) {
  constexpr size_t max_visit_count = 16;
  if (!x || !is_narrow_float(x.element())) return false;
  values worklist{x};
  for (size_t i = 0; i < worklist.size(); ++i) {
    const value current = worklist[i];
    if (current.is_constant() || current.producer().kind != role::op) continue;
    const nnx::op& operation = current.producer().op;
    if (operation.name() == "cast" || has_discrete_result(operation)) continue;
    if (i >= max_visit_count || !commutes_with_rounding(current)) return true;
    for (const value& input : node_call(x.owner(), current.id().node).inputs()) {
      if (input && input.element() == x.element()) worklist.push_back(input);
    }
  }
  return false;
}

/// Rounds the f16 or bf16 operands of an op with a discrete result, so that values that underflow, overflow or tie in
/// their type do so in the plugin too. The op is then computed in f32. This rule runs before the export, so that it
/// does not apply to the comparisons inside decompositions.
struct round_narrow_float_operands {
  static constexpr std::string_view op_names =
      "equal less less_equal greater greater_equal sign floor ceil round arg_reduce top_k unique nonzero max_pool cast";

  patch operator()(const node_call& node) const {
    const nnx::op& operation = node.node().op;
    const auto* cast = node.as<ops::cast>();
    values inputs = node.inputs();
    if (std::ranges::none_of(inputs, may_be_unrounded)) return {};
    const bool affects_discrete_result =
        has_discrete_result(operation) || (cast != nullptr && precedes_discrete_result(node.output()));
    if (!affects_discrete_result) return {};
    for (value& x : inputs) {
      if (!x || !is_narrow_float(x.element())) continue;
      x = may_be_unrounded(x) ? round_in_f32(x) : cast_to(x, element_type::f32);
    }
    values results = cast != nullptr ? inputs : make_all(operation, inputs);
    for (std::uint32_t i = 0; i < results.size(); ++i) results[i] = cast_to(results[i], node.output(i).element());
    return results;
  }

 private:
  static value round_in_f32(value x) {
    // Unlike a core cast, a Convert layer does not match this rule again.
    const tensor_type f32_type{element_type::f32, x.known().optional_shape};
    return emulate_rounding(make_layer(make_convert_op(element_type::f32), {x}, f32_type), x.element());
  }

  static bool precedes_discrete_result(value x) {
    const auto is_match = [](value result, size_t /*input_index*/) {
      return has_discrete_result(result.producer().op);
    };
    return reaches_use(x, is_match, commutes_with_rounding);
  }
};

}  // namespace nnx::formats::openvino

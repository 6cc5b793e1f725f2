#pragma once

#include <algorithm>
#include <nnx/formats/tflite/workarounds/empty_axes.hpp>
#include <nnx/passes/rewrite.hpp>

/// The builtin ADD, SUB, MUL, DIV and layers clamp infinities to the largest float. That is observable where an
/// infinity reaches an output, or where the graph tests for infinity or NaN.
namespace nnx::formats::tflite {

/// Whether an infinite input element can give an infinite output element.
inline bool propagates_infinity(const nnx::op& operation) {
  return operation.kind() == op_kind::view || operation.kind() == op_kind::data_movement ||
         operation.kind() == op_kind::concatenation ||
         is_one_of(operation.name(), "add sub mul div neg abs min max select cast pad reduce");
}

inline constexpr double max_float = std::numeric_limits<float>::max();

/// Where an infinity originates: in a constant, in a graph input, or in arithmetic overflow. As a requirement, each
/// level includes the lower ones.
enum class infinity_source : std::uint8_t { none, constant, input, overflow };

/// Whether a node compares a float with itself, or with a constant whose magnitude is at least `max_float`.
inline bool is_finiteness_test(const core_graph& scope, const core_node& current) {
  const auto* binary = current.op.as<ops::binary>();
  if (binary == nullptr || !binary->is_predicate || !is_float(scope[current.inputs[0]].known.element)) return false;
  const auto is_at_limit = [&](value_id input) {
    const tensor& content = scope[input].known.constant;
    return content && content.element_count() == 1 && std::abs(content.item<double>()) >= max_float;
  };
  return current.inputs[0] == current.inputs[1] || is_at_limit(current.inputs[0]) || is_at_limit(current.inputs[1]);
}

/// The bias operand of a matrix product, if any. `fuse_matmul_bias` may have put an attention mask there.
inline value_id get_matmul_bias(const core_node& current) {
  return current.op.as<ops::matmul>() != nullptr && current.inputs.size() > 2 ? current.inputs[2] : value_id();
}

/// For each node, the highest `infinity_source` whose infinities its output must preserve.
inline vec<infinity_source> find_required_infinities(const core_graph& scope) {
  using enum infinity_source;
  vec<infinity_source> required(scope.size(), none);
  for (const port& output : scope.outputs()) required[output.value.node] = constant;
  for (node_id id = scope.size(); id-- > 0;) {
    if (scope[id].kind != role::op) continue;
    const nnx::op& operation = scope[id].op;
    const bool preserves_overflow = required[id] == overflow;
    infinity_source level = none;
    if (is_finiteness_test(scope, scope[id])) {
      level = overflow;
    } else if (const auto* softmax = operation.as<ops::softmax>()) {
      // A mask can make a row NaN, or a logarithm infinite. Preserving overflows too would slow every attention layer.
      if (preserves_overflow || (softmax->logarithmic && required[id] != none)) level = input;
    } else if (propagates_infinity(operation) || (preserves_overflow && operation.kind() == op_kind::elementwise)) {
      level = required[id];
    }
    if (const value_id bias = get_matmul_bias(scope[id]))
      required[bias.node] = std::max(required[bias.node], required[id]);
    for (const value_id operand : scope[id].inputs) {
      if (operand && is_float(scope[operand].known.element))
        required[operand.node] = std::max(required[operand.node], level);
    }
  }
  return required;
}

inline bool has_infinity(const tensor& content) {
  if (!content || !is_float(content.element()) || !is_computable(content.element())) return false;
  bool is_infinite = false;
  for_each_block(content, [&](const tensor& block) {
    for (const float element : block.to_vector<float>()) is_infinite |= std::isinf(element);
  });
  return is_infinite;
}

/// Replaces each element of `y` whose magnitude is `max_float` by an infinity. The optional `is_infinite` limits that
/// to the elements where it is true.
inline value restore_infinities(value y, value is_infinite = {}) {
  const value is_at_limit = ops::abs(y) >= max_float;
  return where(is_infinite ? ops::logical_and(is_infinite, is_at_limit) : is_at_limit,
               where(y < 0, make_scalar_like(y, -HUGE_VAL), make_scalar_like(y, HUGE_VAL)), y);
}

/// Computes an add, sub, mul or div with IEEE infinities. `max_float` is a common mask value, so a result of that
/// magnitude becomes infinite only if an operand is infinite or, with `may_overflow`, if the exact result is larger.
inline value unclamp_arithmetic(const nnx::op& operation, value a, value b, bool may_overflow) {
  value is_infinite = ops::logical_or(ops::abs(a) > max_float, ops::abs(b) > max_float);
  if (may_overflow) {
    const bool is_sum = operation.name() == "add" || operation.name() == "sub";
    const value half_result = make(operation, {a * 0.5, is_sum ? b * 0.5 : b});
    is_infinite = ops::logical_or(is_infinite, ops::abs(half_result) > max_float / 2);
  }
  return restore_infinities(make(operation, {a, b}), is_infinite);
}

/// Computes a maximum or minimum reduction that is infinite where all elements equal its identity element.
inline value unclamp_extremum(const ops::reduce& reduce, value x) {
  const value is_identity = reduce.function == reducer::max ? x < -max_float : x > max_float;
  const value non_identity_count = make(ops::reduce{reducer::sum, reduce.axes, reduce.keep_dims},
                                        {where(is_identity, make_scalar_like(x, 0), make_scalar_like(x, 1))});
  return make_extremum_infinite(make(reduce, {x}), reduce.function, non_identity_count < 0.5);
}

/// Computes `x + mask` with the infinities of `mask`. The sum is usually far larger than the mask, so only a MINIMUM
/// and a MAXIMUM run at its size.
inline value add_mask(value x, value mask) {
  const auto make_infinity = [&](value is_negative) {
    return where(is_negative, make_scalar_like(mask, -HUGE_VAL), make_scalar_like(mask, HUGE_VAL));
  };
  return ops::max(ops::min(x + mask, make_infinity(mask < -max_float)), make_infinity(mask <= max_float));
}

/// For each node that must preserve infinities, the lowest `infinity_source` that can reach its output.
inline vec<infinity_source> find_infinity_sources(const core_graph& scope, const vec<infinity_source>& required) {
  using enum infinity_source;
  vec<infinity_source> sources(scope.size(), overflow);
  for (const node_id id : scope.nodes()) {
    const core_node& current = scope[id];
    if (required[id] == none) continue;
    if (current.kind == role::constant) {
      if (has_infinity(current.outputs[0].known.constant)) sources[id] = constant;
    } else if (current.kind != role::op || current.op.name() == "log") {
      sources[id] = input;
    } else if (const value_id bias = get_matmul_bias(current)) {
      sources[id] = sources[bias.node];
    } else if (propagates_infinity(current.op)) {
      for (const value_id operand : current.inputs) {
        if (operand) sources[id] = std::min(sources[id], sources[operand.node]);
      }
    }
  }
  return sources;
}

/// Rewrites each clamping op whose infinities are observable.
inline void preserve_infinities(core_graph& scope) {
  builder build(scope);
  const vec<infinity_source> required = find_required_infinities(scope);
  vec<infinity_source> sources = find_infinity_sources(scope, required);
  const node_id original_node_count = scope.size();
  for (node_id id = 0; id < original_node_count; ++id) {
    if (scope[id].kind != role::op || sources[id] > required[id]) continue;
    const node_call node(build, id);
    const value y = node.output();
    const nnx::op operation = node.node().op;
    if (!is_float(y.element())) continue;
    const bool preserves_overflow = required[id] == infinity_source::overflow;
    const auto is_finite = [&](size_t index) { return sources[node[index].id().node] > required[id]; };
    const auto* wrapper = node.as<ops::channels_last>();
    const bool is_convolution = wrapper != nullptr && wrapper->inner.name().starts_with("conv");
    build.source = node.node().source;
    value result;
    if (ops::add.made(y) && (is_finite(0) || is_finite(1))) {
      const size_t mask_index = is_finite(0) ? 1 : 0;
      result = add_mask(promote_to_f32(node[1 - mask_index]), promote_to_f32(node[mask_index]));
    } else if (ops::add.made(y) || ops::sub.made(y) || ops::mul.made(y) || ops::div.made(y)) {
      result = unclamp_arithmetic(operation, promote_to_f32(node[0]), promote_to_f32(node[1]), preserves_overflow);
    } else if (get_matmul_bias(node.node()) && !preserves_overflow) {
      const value bias = node[2];
      result = add_mask(promote_to_f32(make(operation, {node[0], node[1]})), promote_to_f32(bias));
    } else if (is_float_extremum(node)) {
      result = unclamp_extremum(*node.as<ops::reduce>(), promote_to_f32(node[0]));
    } else if (preserves_overflow && (node.as<ops::matmul>() != nullptr || ops::pow.made(y) || is_convolution)) {
      result = restore_infinities(promote_to_f32(make(operation, node.inputs())));
    }
    if (!result) continue;
    scope.replace_uses(y.id(), cast_to(result, y.element()).id());
    // The new nodes have the source of the node that they replace.
    sources.resize(scope.size(), infinity_source{sources[id]});
  }
  if (scope.size() > original_node_count) scope.eliminate_dead_nodes();
}

}  // namespace nnx::formats::tflite

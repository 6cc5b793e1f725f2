#pragma once

#include <nnx/formats/tensorflow/workarounds/arithmetic_rewrites.hpp>
#include <nnx/formats/tensorflow/workarounds/fusions.hpp>

/// Grappler is the optimizer that TensorFlow runs by default. Where one of its rewrites would change a result, nnx
/// inserts a barrier between the matched ops: an identity op that Grappler does not remove and that copies no data.
namespace nnx::formats::tensorflow::grappler {

inline bool needs_barrier(const graph_analysis& analysis, value_id operand, node_id consumer) {
  const node_id producer = operand.node;
  const output_slot& slot = analysis[producer].outputs[operand.port];
  const auto matches_any = [&](auto... rewrite) { return (rewrite(analysis, producer, consumer) || ...); };
  if (matches_any(swaps_monotonic_function, inverts_comparison)) return true;
  if (!is_float(slot.known.element))
    return is_unsigned_difference(analysis, producer) && analysis.is_op(consumer, "Mul Square");
  return matches_any(removes_cancellation, changes_rounding) ||
         (slot.use_count == 1 && matches_any(reassociates_sum, reassociates_product, folds_factor_into_filter,
                                             drops_broadcast_of_layer, fuses_empty_product, fuses_invalid_leaky_relu));
}

inline bool needs_opaque_constant(const graph_analysis& analysis, use constant) {
  return inverts_divisor(analysis, constant) || drops_exponent_shape(analysis, constant) ||
         is_near_gelu_constant(analysis, constant) ||
         (is_unsigned_difference(analysis, constant.node) && constant.input == 0);
}

/// EnsureShape has a gradient, but it needs a known rank and is folded if its input is constant. GuaranteeConst is
/// never folded.
inline void insert_barrier(tensorflow_graph& scope, use operand, bool is_constant) {
  const value_id input = scope[operand.node].inputs[operand.input];
  const bool ensures_shape = !is_constant && scope[input].known.has_rank();
  node<tensorflow_traits> barrier{.op = {.name = ensures_shape ? "EnsureShape" : "GuaranteeConst", .results = "output"},
                                  .inputs = {input},
                                  .outputs = {{{}, scope[input].known.type()}},
                                  .source = scope[operand.node].source};
  barrier.op.set_attribute("T").type = to_data_type(scope[input].known.element);
  if (ensures_shape)
    barrier.op.set_attribute("shape").shape = {make_shape_proto(make_unknown_dims(scope[input].known.rank()))};
  scope.set_input(operand, {scope.add(std::move(barrier)), 0});
}

inline void insert_barriers(tensorflow_graph& model) {
  for_each_graph(model, [&](tensorflow_graph& scope) {
    const graph_analysis analysis(scope, &scope != &model);
    vec<std::pair<use, bool>> barriers;
    for (const node_id id : scope.ops()) {
      for (use operand{id, 0}; operand.input < scope[id].inputs.size() && !analysis.is_foldable(id); ++operand.input) {
        const value_id input = scope[id].inputs[operand.input];
        if (!input || scope[input].known.element == element_type::unknown) continue;
        const bool is_constant = analysis.is_foldable(input.node);
        if (is_constant ? needs_opaque_constant(analysis, operand) : needs_barrier(analysis, input, id))
          barriers.emplace_back(operand, is_constant);
      }
    }
    for (const auto& [operand, is_constant] : barriers) insert_barrier(scope, operand, is_constant);
    scope.compact();
  });
}

}  // namespace nnx::formats::tensorflow::grappler

#pragma once

#include <nnx/analysis/node_patterns.hpp>
#include <nnx/analysis/quantization.hpp>
#include <nnx/eval/packed_tensors.hpp>
#include <nnx/ops/indexing.hpp>

/// Finds the constants that the precision passes compress.
namespace nnx::detail {

/// A float constant, and how its consumers use it.
struct weight_constant {
  value content;
  /// The output channel axis, if a layer has the constant as its weights. It is 0 for a table.
  std::optional<int64_t> channel_axis{};
  /// Whether rows are looked up in it.
  bool is_table = false;
  /// The matrix products that have it as their second operand, if it has rank 2.
  vec<node_id> products{};
};

/// A narrow table, such as one of anchor boxes, holds no embeddings and would hardly shrink.
inline bool is_row_lookup(const core_graph& scope, use consumer) {
  constexpr int64_t min_column_count = 16;
  const core_node& node = scope[consumer.node];
  const auto* gather = node.op.as<ops::gather>();
  if (gather == nullptr || gather->axis != 0 || consumer.input != 0) return false;
  const fact& table = scope[node.inputs[0]].known;
  return table.rank() == 2 && table.size(1).value() >= min_column_count;
}

/// The non-empty constants of at most 32 bits, except quantization scales and those that an excluded node reads.
inline vec<weight_constant> find_weight_constants(builder& build, const vec<std::string>& excluded_patterns) {
  const core_graph& scope = build.target();
  vec<weight_constant> found;
  for (const node_id id : scope.nodes()) {
    if (scope[id].kind != role::constant) continue;
    const value x(build, {id, 0});
    if (!is_float(x.element()) || !is_computable(x.element()) || bit_width(x.element()) > 32 ||
        !x.known().is_tensor() || x.constant().element_count() == 0)
      continue;
    weight_constant weights{x};
    bool is_skipped = false;
    for (const use consumer : scope.get_uses(x.id())) {
      const op& operation = scope[consumer.node].op;
      is_skipped |= is_excluded(scope, consumer.node, excluded_patterns);
      weights.is_table |= is_row_lookup(scope, consumer);
      if (consumer.input != 1) continue;  // both a layer's weights and a quantization scale are input 1
      if (!weights.channel_axis) weights.channel_axis = get_output_channel_axis(operation, x.rank());
      if (operation.as<ops::matmul>() != nullptr && x.rank() == 2) weights.products.push_back(consumer.node);
      is_skipped |= operation.as<ops::quantize>() != nullptr || operation.as<ops::dequantize>() != nullptr;
    }
    if (weights.is_table) weights.channel_axis = 0;
    if (!is_skipped) found.push_back(std::move(weights));
  }
  return found;
}

/// Exporters store the output layer of a language model as a transposed copy of its embedding table. This makes such a
/// layer read the table.
inline void merge_tied_weights(core_graph& scope) {
  builder build(scope, folding::none);
  const vec<weight_constant> constants = find_weight_constants(build, {});
  for (const weight_constant& table : constants) {
    if (!table.is_table) continue;
    const tensor& rows = table.content.constant();
    for (const weight_constant& weights : constants) {
      const tensor& stored = weights.content.constant();
      if (weights.is_table || stored.element() != rows.element() || stored.element_count() != rows.element_count())
        continue;
      for (const node_id id : weights.products) {
        ops::matmul matmul = *scope[id].op.as<ops::matmul>();
        if (stored.shape()[matmul.transpose_b ? 0 : 1] != rows.shape()[0] ||
            stored.first<float>() != rows.first<float>() ||
            !are_identical(matmul.transpose_b ? stored : transpose_matrix(stored), rows))
          continue;
        matmul.transpose_b = true;
        scope[id].op = matmul;
        scope.set_input({id, 1}, table.content.id());
      }
    }
  }
  scope.eliminate_dead_nodes();
}

/// Replaces the constant `weights` by the float32 value `dequantized`. A 16-bit layer that reads them is then computed
/// in float32, which is what the integer kernels take.
inline void replace_weights(value weights, value dequantized) {
  builder& build = weights.owner();
  core_graph& scope = build.target();
  for (const use consumer : scope.get_uses(weights.id())) {
    const node_call node(build, consumer.node);
    const bool is_layer = consumer.input == 1 && get_output_channel_axis(node.node().op, weights.rank());
    if (weights.element() == element_type::f32 || (!is_layer && !is_row_lookup(scope, consumer))) continue;
    build.source = node.node().source;
    values inputs = node.inputs();
    for (value& x : inputs) {
      if (x && is_float(x.element())) x = x == weights ? dequantized : cast_to(x, element_type::f32);
    }
    const value result = cast_to(make(node.node().op, inputs), weights.element());
    name_if_unnamed(result, get_value_name(node.output()));
    scope.replace_uses(node.output().id(), result.id());
  }
  scope.replace_uses(weights.id(), cast_to(dequantized, weights.element()).id());
}

}  // namespace nnx::detail

#pragma once

#include <nnx/formats/tflite/builtin_nodes.hpp>

/// LiteRT and XNNPACK can modify a tensor that has another use.
namespace nnx::formats::tflite {

/// LiteRT lets a view share its input's memory, and some ops overwrite their input. Before an overwrite, it checks the
/// use count of the first tensor in such a chain, but not of the later ones. If one of those has several uses, this
/// pass inserts a copy, as `MAXIMUM(x, x)`.
inline void protect_shared_tensors(tflite_graph& scope) {
  const auto is_view = [&](node_id id) { return is_builtin(scope[id], "RESHAPE SQUEEZE EXPAND_DIMS BITCAST"); };
  const auto is_in_place = [&](node_id id) {
    return is_builtin(scope[id], "ADD SUB MUL DIV SOFTMAX DYNAMIC_UPDATE_SLICE");
  };
  for (node_id id = 0, end = scope.size(); id < end; ++id) {
    if (!is_in_place(id)) continue;
    for (std::uint32_t index = 0; index < scope[id].inputs.size(); ++index) {
      const value_id input = scope[id].inputs[index];
      value_id alias = input;
      while (scope[alias].use_count == 1 && is_view(alias.node)) alias = scope[alias.node].inputs[0];
      if (alias == input || scope[alias].use_count == 1 || (!is_view(alias.node) && !is_in_place(alias.node))) continue;
      const op copy =
          make_data_movement_op("MAXIMUM", scope[id].op.get_input_quantization(index), /*data_input_count=*/2);
      scope.set_input({id, index},
                      add_builtin_op(scope, copy, {input, input}, scope[input].known.type(), scope[id].source));
    }
  }
  scope.compact();
}

/// XNNPACK changes the permutation of a TRANSPOSE that produces the second operand of a BATCH_MATMUL, even if that is
/// also the first operand. This pass duplicates such a TRANSPOSE.
inline void separate_matmul_operands(tflite_graph& scope) {
  for (node_id id = 0, end = scope.size(); id < end; ++id) {
    if (!is_builtin(scope[id], "BATCH_MATMUL")) continue;
    const value_id operand = scope[id].inputs[1];
    const tflite_node& producer = scope[operand.node];
    if (scope[id].inputs[0] != operand || !is_builtin(producer, "TRANSPOSE")) continue;
    scope.set_input({id, 1},
                    add_builtin_op(scope, producer.op, producer.inputs, scope[operand].known.type(), producer.source));
  }
  scope.compact();
}

}  // namespace nnx::formats::tflite

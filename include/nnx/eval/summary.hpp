#pragma once

#include <nnx/ir/op.hpp>

namespace nnx {

/// The result of `inspect`.
struct summary {
  /// An input or an output.
  struct port_summary {
    /// The port's name.
    std::string name;
    /// Its inferred type.
    tensor_type type;
  };

  /// A node of the source model.
  struct layer_summary {
    /// The node, as messages name it.
    std::string description;
    /// The size of the parameters that it is the first to read.
    size_t parameter_bytes = 0;
    /// Its multiply-accumulates.
    dim macs{};
  };

  /// The name of the model's dialect.
  std::string format;
  /// The model's name, description and metadata.
  model_info info;
  /// The inputs, in order.
  vec<port_summary> inputs;
  /// The outputs, in order.
  vec<port_summary> outputs;
  /// The number of nodes of each op, bodies included, by the format's own op names.
  std::map<std::string, size_t> op_counts;
  /// The number of elements in the stored tensors, except short integer lists, which are shapes and axes.
  int64_t parameter_count = 0;
  /// The size of those tensors in bytes.
  size_t parameter_bytes = 0;
  /// Multiply-accumulates of convolutions, matrix products and recurrent layers in one call. A body counts once.
  dim macs;
  /// The nodes that have parameters or multiply-accumulates, in order.
  vec<layer_summary> layers;
};

namespace detail {

/// Shapes, axes and the constants that import rules make are not parameters.
inline bool is_parameter(const core_node& current) {
  if (current.kind != role::constant || current.outputs[0].name.empty()) return false;
  const fact& info = current.outputs[0].known;
  return !info.is_small() || (info.element != element_type::i64 && info.element != element_type::i32);
}

inline dim count_node_macs(const core_graph& scope, const core_node& current) {
  try {
    return current.outputs.empty() ? 0 : current.op.count_macs(get_operands(scope, current), current.outputs[0].known);
  } catch (const error&) {
    return dim::unknown();
  }
}

inline void add_layers(const core_graph& scope, summary& result) {
  // The size of the parameters that a constant expression reads, until a layer takes it.
  vec<size_t> pending_bytes(scope.size());
  vec<bool> is_constant(scope.size());
  const source_location* previous_source = nullptr;
  for (const node_id id : scope.nodes()) {
    const core_node& current = scope[id];
    if (is_parameter(current)) {
      pending_bytes[id] = current.outputs[0].known.constant.byte_size();
      result.parameter_count += current.outputs[0].known.constant.element_count();
      result.parameter_bytes += pending_bytes[id];
    }
    is_constant[id] = current.kind != role::input;
    for (const value_id input : current.inputs) {
      if (!input) continue;
      is_constant[id] = is_constant[id] && is_constant[input.node];
      pending_bytes[id] += std::exchange(pending_bytes[input.node], 0);
    }
    const dim macs = current.kind == role::op ? count_node_macs(scope, current) : 0;
    result.macs = result.macs + macs;
    if (is_constant[id] || (pending_bytes[id] == 0 && macs == 0)) continue;
    if (!current.source || current.source.get() != previous_source) result.layers.push_back({current.description()});
    previous_source = current.source.get();
    result.layers.back().parameter_bytes += std::exchange(pending_bytes[id], 0);
    result.layers.back().macs = result.layers.back().macs + macs;
  }
}

/// `core_model` is `model` in the core dialect.
template <class Traits>
summary summarize(const graph<Traits>& model, const core_graph& core_model) {
  summary result;
  result.format = Traits::name;
  result.info = model.info;
  for (const port& input : core_model.inputs()) result.inputs.push_back({input.name, core_model[input.value].known});
  for (const port& output : core_model.outputs()) {
    fact type = core_model[output.value].known;
    if (are_compatible(type, output.declared_type) && !type.has_rank()) type.refine(output.declared_type);
    result.outputs.push_back({output.name, type});
  }
  for_each_graph(model, [&](const graph<Traits>& scope) {
    for (const node_id id : scope.ops()) ++result.op_counts[std::string(Traits::name_of(scope[id].op))];
  });
  for_each_graph(core_model, [&](const core_graph& scope) { add_layers(scope, result); });
  return result;
}

}  // namespace detail

}  // namespace nnx

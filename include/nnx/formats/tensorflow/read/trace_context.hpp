#pragma once

#include <nnx/formats/common/inlining.hpp>
#include <nnx/formats/tensorflow/read/tables.hpp>
#include <nnx/formats/tensorflow/read/variables.hpp>

namespace nnx::formats::tensorflow {

/// A tensor that the read options or a signature name.
struct requested_tensor {
  std::uint32_t output_index = 0;
  std::string name;
  /// The graph input that replaces it, if it is an input of a signature.
  value_id feed{};
};

/// The state that the tracers of a graph and of all its function calls share.
struct trace_context {
  trace_context(const graph_def& source_graph, std::optional<std::filesystem::path> checkpoint_prefix)
      : producer_version(source_graph.versions.producer), variables(trace, std::move(checkpoint_prefix)) {
    for (const function_def& function : source_graph.library.function) functions[function.signature.name] = &function;
  }

  /// The number of nodes that tracing `node` visits, including the functions that its op and its attributes name.
  int64_t count_inlined_nodes(const node_def& node) {
    int64_t node_count = 1 + count_inlined_nodes(node.op);
    for (const attribute& entry : node.attr) {
      for (const function_reference& callee : entry.value.func) node_count += count_inlined_nodes(callee.name);
      for (const list_value& list : entry.value.list) {
        for (const function_reference& callee : list.func) node_count += count_inlined_nodes(callee.name);
      }
    }
    return node_count;
  }

  int64_t count_inlined_nodes(const std::string& function_name) {
    const auto found = functions.find(function_name);
    if (found == functions.end()) return 0;
    return size_estimator.estimate_size(found->second, function_name, [&] {
      int64_t node_count = 0;
      for (const node_def& node : found->second->nodes) node_count += count_inlined_nodes(node);
      return node_count;
    });
  }

  tensor_type get_placeholder_type(const op& operation) const {
    // Before this GraphDef version, an empty shape meant an unknown one.
    constexpr int first_version_with_scalars = 22;
    tensor_type type{operation.get_type("dtype", operation.get_type("T")), operation.get_shape("shape")};
    if (producer_version < first_version_with_scalars && operation.name == "Placeholder" &&
        type.optional_shape == dims{})
      type.optional_shape.reset();
    return type;
  }

  /// The index of the first output of the output argument `result`, according to the file's definition of the op.
  std::optional<size_t> find_result_index(const op& operation, std::string_view result) const {
    const auto definition = op_definitions.find(operation.name);
    if (definition == op_definitions.end()) return std::nullopt;
    size_t index = 0;
    for (const argument_def& output : definition->second->output_arg) {
      if (output.name == result) return index;
      int64_t tensor_count = 1;
      if (!output.number_attr.empty()) {
        tensor_count = operation.get_int(output.number_attr, -1);
      } else if (!output.type_list_attr.empty()) {
        tensor_count = std::ssize(operation.get_list(output.type_list_attr).type);
      }
      if (tensor_count < 0 || std::cmp_greater(tensor_count, max_output_count)) break;
      index += tensor_count;
    }
    return std::nullopt;
  }

  /// `size_estimator` misses the functions that are passed through attribute placeholders. They may add this many
  /// nodes.
  static constexpr int64_t max_unestimated_node_count = max_added_node_count / 10;

  int producer_version;
  graph_trace trace;
  variable_tracker variables;
  table_tracker tables;
  std::map<std::string, const function_def*, std::less<>> functions;
  /// The op definitions that the file contains, if any.
  std::map<std::string, const op_def*, std::less<>> op_definitions;
  /// Keyed by the full name of the producing node.
  std::multimap<std::string, requested_tensor> requested_tensors;
  /// The values of the requested tensors that have been traced, by `requested_tensor::name`.
  std::map<std::string, value_id> requested_values;
  inline_size_estimator size_estimator;
  int64_t remaining_node_count = max_unestimated_node_count;
};

}  // namespace nnx::formats::tensorflow

#pragma once

#include <algorithm>
#include <map>
#include <nnx/formats/tensorflow/read/node_list.hpp>
#include <nnx/formats/tensorflow/read/trace.hpp>

/// Resolves immutable lookup tables during tracing. Their content comes from tracing the file's own initializers.
namespace nnx::formats::tensorflow {

inline bool is_immutable_table(std::string_view op_name) { return is_one_of(op_name, "HashTable HashTableV2"); }

/// Whether the op takes a table, its keys and its values.
inline bool is_table_initializer(std::string_view op_name) {
  return is_one_of(op_name, "InitializeTable InitializeTableV2 LookupTableImport LookupTableImportV2");
}

/// The indices of the nodes that initialize an immutable table, directly or by calling a function.
inline integers find_table_initializers(const node_list& nodes,
                                        const std::map<std::string, const function_def*, std::less<>>& functions) {
  const auto is_table = [&](const std::string& input) { return is_immutable_table(nodes.get_producer_op(input)); };
  const auto calls_initializer = [&](const node_def& node) {
    const attribute_value* callee = find_attribute(node.attr, "f");
    const auto found =
        callee != nullptr && !callee->func.empty() ? functions.find(callee->func[0].name) : functions.end();
    return found != functions.end() && std::ranges::any_of(found->second->nodes, [](const node_def& inner) {
             return is_table_initializer(inner.op);
           });
  };
  integers indices;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const node_def& node = nodes[i];
    if ((is_table_initializer(node.op) || calls_initializer(node)) && !node.input.empty() && is_table(node.input[0]))
      indices.push_back(static_cast<int64_t>(i));
  }
  return indices;
}

class table_tracker {
 public:
  /// Records an initializer's keys and values. In a lookup, these then replace the table as the first two inputs.
  void resolve_table(const graph_trace& trace, trace_step& step) {
    const bool is_lookup = is_one_of(step.op.name, "LookupTableFind LookupTableFindV2");
    if ((!is_lookup && !is_table_initializer(step.op.name)) || step.inputs.size() != 3) return;
    const trace_step& table = trace[step.inputs[0]];
    const std::string shared_name = table.op.get_string("shared_name", "");
    const std::string& key = shared_name.empty() ? table.name : shared_name;
    if (!is_lookup) {
      if (is_immutable_table(table.op.name)) contents_[key] = {step.inputs[1], step.inputs[2]};
    } else if (const auto content = contents_.find(key); content != contents_.end()) {
      step.inputs = {content->second[0], content->second[1], step.inputs[1], step.inputs[2]};
      step.op.is_portable = false;
    } else {
      step.op.unsupported_reason = "its table is mutable, or is not initialized from tensors in the graph";
    }
  }

 private:
  /// The keys and the values of each table, by its name.
  std::map<std::string, value_ids> contents_;
};

}  // namespace nnx::formats::tensorflow

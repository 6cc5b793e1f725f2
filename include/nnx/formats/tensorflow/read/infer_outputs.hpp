#pragma once

#include <nnx/formats/tensorflow/read/node_list.hpp>

/// A GraphDef does not declare its outputs, so the reader infers them.
namespace nnx::formats::tensorflow {

inline bool is_optimizer_op(const node_def& node) {
  return node.op.starts_with("Apply") || node.op.starts_with("ResourceApply") || node.op.contains("SparseApply");
}

/// Whether a node saves, restores, initializes, checks or logs, or for another reason cannot be an output.
inline bool is_auxiliary_op(const node_def& node) {
  for (const char* word : {"Assign", "Summary", "Save", "Restore", "Initializ", "Enqueue", "Iterator"}) {
    if (node.op.contains(word)) return true;
  }
  const bool is_variable_snapshot = node.name.ends_with("/read") || node.name.ends_with("/Read/ReadVariableOp") ||
                                    node.name.ends_with("/Read/Identity");
  return is_optimizer_op(node) || is_variable_snapshot || is_placeholder(node) ||
         is_one_of(node.op,
                   "NoOp Assert PrintV2 Const Variable VariableV2 VarHandleOp MergeV2Checkpoints "
                   "PlaceholderWithDefault Switch QueueCloseV2 QueueSizeV2 LookupTableImportV2 ControlTrigger");
}

/// Whether a node is one that `tf.cond`, `tf.while_loop` or a saver generates and may leave unused.
inline bool is_generated_helper(const node_def& node) {
  const std::string_view base_name = std::string_view(node.name).substr(node.name.rfind('/') + 1);
  return is_one_of(base_name, "switch_t switch_f pred_id control_dependency") || node.name.starts_with("save/") ||
         node.name.starts_with("save_1/");
}

/// A loop returns all its carried values, including counters, whether or not they are used.
inline bool is_loop_result(const node_list& nodes, const node_def& node) {
  if (node.op != "Identity" || node.input.empty()) return node.op == "Exit";
  return nodes.get_producer_op(node.input[0]).ends_with("While") &&
         node.name.starts_with(cat(tensor_name(node.input[0]).node, "/Identity"));
}

/// Returns the nodes that no other node reads. In a training graph those are losses and metrics, so it throws `error`
/// with a list of candidates instead.
inline vec<std::string> infer_outputs(const node_list& nodes) {
  constexpr size_t max_candidate_count = 20;
  bool is_training = false;
  for (size_t i = 0; i < nodes.size(); ++i) is_training |= is_optimizer_op(nodes[i]);
  const auto is_gradient = [&](const node_def& node) { return is_training && node.name.contains("gradients"); };
  // A training graph has many initializers, so a candidate must depend on an input.
  vec<bool> depends_on_input(nodes.size());
  vec<bool> is_used(nodes.size());
  vec<bool> is_prediction(nodes.size());
  for (const int64_t index : nodes.sort_topologically(make_index_range(0, static_cast<int64_t>(nodes.size())))) {
    const node_def& node = nodes[index];
    depends_on_input[index] =
        is_placeholder(node) || node.op == "IteratorGetNext" || node.op.starts_with("QueueDequeue");
    const bool reads_prediction =
        node.op.contains("CrossEntropy") || is_one_of(node.op, "ArgMax SquaredDifference Sub");
    for (const std::string& input : node.input) {
      const std::uint64_t* producer = nodes.find(tensor_name(input).node);
      if (producer == nullptr || is_gradient(node)) continue;
      is_used[*producer] = true;
      if (depends_on_input[*producer]) depends_on_input[index] = true;
      if (reads_prediction) is_prediction[*producer] = true;
    }
  }
  vec<std::string> names;
  vec<std::string> loop_results;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const node_def& node = nodes[i];
    if (is_auxiliary_op(node) || is_generated_helper(node) || is_gradient(node)) continue;
    const bool is_candidate =
        is_training ? depends_on_input[i] && (!is_used[i] || is_prediction[i] || node.op == "Softmax") : !is_used[i];
    if (is_candidate) (is_loop_result(nodes, node) ? loop_results : names).push_back(node.name);
  }
  if (names.empty()) names = loop_results;
  if (!is_training && !names.empty()) return names;
  for (std::string& name : names) name = quote(name);
  const bool is_truncated = names.size() > max_candidate_count;
  if (is_truncated) names.resize(max_candidate_count);
  fail(is_training ? "it is a training graph, whose outputs nnx cannot infer" : "nnx finds no outputs in it",
       "; name them with --output", names.empty() ? "" : ". The candidates are ", join(names, ", "),
       is_truncated ? " and more" : "");
}

}  // namespace nnx::formats::tensorflow

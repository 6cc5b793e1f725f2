#pragma once

#include <nnx/eval/evaluate.hpp>
#include <unordered_map>

namespace nnx::detail {

/// Evaluates a model on many samples, a few nodes at a time. Only the tensors that later nodes read are held for each
/// sample, and only the weights of the current nodes are in memory. A caller can thus finish with the statistics of one
/// layer before those of the next are gathered.
class layerwise_evaluator {
 public:
  /// `model` must be compact. Only the nodes that `targets` depend on are run.
  layerwise_evaluator(const core_graph& model, const vec<named_tensors>& feeds, const value_ids& targets)
      : model_(model), is_needed_(model.size()), last_consumers_(model.size()) {
    for (const value_id target : targets) is_needed_[target.node] = true;
    for (node_id id = model.size(); id-- > 0;) {
      for (const value_id input : model[id].inputs) {
        if (!input || !is_needed_[id]) continue;
        is_needed_[input.node] = true;
        last_consumers_[input.node] = std::max(last_consumers_[input.node], id);
      }
    }
    for (const named_tensors& feed : feeds) {
      const tensors arguments = bind_feeds(model, feed);
      results_by_node& results = samples_.emplace_back();
      for (size_t i = 0; i < arguments.size(); ++i) results[model.inputs()[i].value.node] = {arguments[i]};
    }
  }

  /// Calls `visit` with the content of `target` for each sample. The targets must come in the order of their nodes.
  void visit_samples(value_id target, function_ref<void(const tensor&)> visit) {
    const node_id first = std::exchange(next_node_, target.node + 1);
    std::unordered_map<node_id, tensor> constants;
    for (results_by_node& results : samples_) {
      const auto get_content = [&](value_id id) -> tensor {
        if (!id) return {};
        if (model_[id.node].kind != role::constant) return results.at(id.node)[id.port];
        tensor& content = constants[id.node];
        if (!content) content = model_[id].known.constant.materialize();
        return content;
      };
      budget remaining_budget = evaluation_options().limit;
      for (node_id id = first; id < next_node_; ++id) {
        const core_node& node = model_[id];
        if (!is_needed_[id] || node.kind != role::op) continue;
        tensors arguments;
        for (const value_id input : node.inputs) arguments.push_back(get_content(input));
        for (const value_id input : node.inputs) {
          if (input && last_consumers_[input.node] == id) results.erase(input.node);
        }
        results[id] = run_graph_node(node, arguments, remaining_budget);
      }
      visit(get_content(target));
    }
    for (const auto& entry : constants) entry.second.bytes().release_pages();
  }

 private:
  using results_by_node = std::unordered_map<node_id, tensors>;

  const core_graph& model_;
  vec<bool> is_needed_;
  vec<node_id> last_consumers_;
  vec<results_by_node> samples_;
  node_id next_node_ = 0;
};

}  // namespace nnx::detail

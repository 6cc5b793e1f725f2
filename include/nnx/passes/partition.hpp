#pragma once

#include <nnx/ir/clone.hpp>
#include <nnx/ops/custom.hpp>
#include <nnx/passes/partition_policies.hpp>
#include <nnx/passes/pass.hpp>
#include <unordered_map>

namespace nnx {
namespace detail {

/// Groups the selected nodes into as few groups as possible, such that replacing each group by one node creates no
/// cycle. A node's group index is the maximum number of times that a path to it leaves the selection.
inline vec<integers> group_selected_nodes(const core_graph& model, const vec<bool>& is_selected) {
  integers exit_counts(model.size());
  vec<integers> groups;
  for (const node_id id : model.ops()) {
    for (const value_id input : model[id].inputs) {
      if (!input) continue;
      const bool leaves_selection = is_selected[input.node] && !is_selected[id];
      exit_counts[id] = std::max(exit_counts[id], exit_counts[input.node] + (leaves_selection ? 1 : 0));
    }
    if (!is_selected[id]) continue;
    groups.resize(std::max<size_t>(groups.size(), exit_counts[id] + 1));
    groups[exit_counts[id]].push_back(id);
  }
  return groups;
}

/// Copies a group of nodes into a subgraph, and replaces their uses by the results of one `ops::offloaded`.
class subgraph_outliner {
 public:
  subgraph_outliner(core_graph& model, const boundary& conversion)
      : model_(model), boundary_(conversion), model_builder_(model), subgraph_builder_(subgraph_) {
    subgraph_.info.native_format = model.info.native_format;
    subgraph_.info.native_data = model.info.native_data;
  }

  /// `ordinal` counts the model's subgraphs from 1, and goes into the name of the new node.
  void outline(const integers& members, const part_storage& storage, size_t ordinal) {
    model_builder_.source =
        std::make_shared<const source_location>(source_location{"offloaded", cat("part_", ordinal), {}});
    for (const int64_t id : members) copy_node(static_cast<node_id>(id));
    value_ids live_outputs;
    for (const int64_t member : members) {
      for (value_id id{static_cast<node_id>(member), 0}; id.port < model_[id.node].outputs.size(); ++id.port) {
        const bool has_external_use = model_[id].use_count != subgraph_values_.at(id.key()).use_count();
        if (has_external_use) live_outputs.push_back(id);
      }
    }
    for (const value_id id : live_outputs) {
      subgraph_builder_.output(cat("output_", subgraph_.outputs().size()),
                               boundary_.pack(subgraph_values_.at(id.key())));
    }
    subgraph_.eliminate_dead_nodes();
    const ops::offloaded offloaded{storage.format, storage.store(subgraph_),
                                   std::make_shared<const core_graph>(subgraph_)};
    const values results = model_builder_.add(offloaded, arguments_);
    for (size_t i = 0; i < live_outputs.size(); ++i) {
      const value result = boundary_.unpack(results[i], model_[live_outputs[i]].known);
      name_if_unnamed(result, model_[live_outputs[i]].name);
      model_.replace_uses(live_outputs[i], result.id());
    }
  }

 private:
  /// The subgraph's counterpart of a value of the model. A value from outside the group becomes a constant or an input.
  value get_subgraph_value(value_id id) {
    if (!id) return {};
    const auto [entry, is_new] = subgraph_values_.emplace(id.key(), value());
    if (!is_new) return entry->second;
    const fact& info = model_[id].known;
    if (info.constant) {
      entry->second = subgraph_builder_.constant(info.constant);
    } else {
      const std::string input_name = cat("input_", arguments_.size());
      const value argument = arguments_.push_back(boundary_.pack({model_builder_, id}));
      entry->second = boundary_.unpack(subgraph_builder_.input(input_name, argument.known().type()), info);
    }
    return entry->second;
  }

  void copy_node(node_id id) {
    const core_node& node = model_[id];
    values inputs;
    for (const value_id input : node.inputs) inputs.push_back(get_subgraph_value(input));
    facts output_types;
    for (const output_slot& output : node.outputs) output_types.emplace_back(output.known.type());
    subgraph_builder_.source = node.source;
    for (const value& output : subgraph_builder_.add_typed(node.op, inputs, output_types, node.bodies, node.captures))
      subgraph_values_[value_id{id, output.id().port}.key()] = output;
  }

  core_graph& model_;
  const boundary& boundary_;
  core_graph subgraph_;
  builder model_builder_;
  builder subgraph_builder_;
  /// The inputs of the new node.
  values arguments_;
  /// By the key of the model's value.
  std::unordered_map<std::uint64_t, value> subgraph_values_;
};

/// Offloads the selected nodes. Returns whether there were any.
inline bool offload_nodes(core_graph& model, vec<bool> is_selected, const part_storage& storage,
                          const boundary& conversion, report& conversion_report) {
  size_t subgraph_count = 0;
  const vec<bool> is_reachable = find_reachable_nodes(model);
  for (const node_id id : model.nodes()) {
    const bool is_offloaded = model[id].op.as<ops::offloaded>() != nullptr;
    if (is_offloaded) ++subgraph_count;
    // An output of a subgraph must be a tensor of known element type and rank. Otherwise its consumer is selected too.
    for (const value_id input : model[id].inputs) {
      if (!input || !is_selected[input.node]) continue;
      const fact& info = model[input].known;
      if (info.element == element_type::unknown || !info.has_rank() || !info.is_tensor()) is_selected[id] = true;
    }
    is_selected[id] = is_selected[id] && is_reachable[id] && !is_offloaded;
  }
  const vec<integers> groups = group_selected_nodes(model, is_selected);
  for (const integers& members : groups) {
    vec<std::string> op_names;
    for (const int64_t id : members) {
      const core_node& node = model[static_cast<node_id>(id)];
      const std::string op_name = escape_control_characters(node.source ? node.source->op : node.op.name());
      if (!op_names.contains(op_name)) op_names.push_back(op_name);
    }
    subgraph_outliner(model, conversion).outline(members, storage, ++subgraph_count);
    conversion_report.note(
        cat("subgraph ", subgraph_count, " is offloaded as ", storage.format, ": ", join(op_names, ", ")));
  }
  model.compact();
  model.eliminate_dead_nodes();
  return !groups.empty();
}

}  // namespace detail

/// Groups the nodes that a policy selects into as few subgraphs as possible, and replaces each subgraph by one
/// `ops::offloaded`:
///
///     partition{lacked_by{tflite_writer{}}, stored_as(onnx_writer{})}
template <class Policy>
struct partition {
  using dialect = core_traits;
  static constexpr std::string_view name = "partition";
  /// Takes a `const core_graph&` and returns a `vec<bool>` that says, for each node id, whether to offload the node.
  Policy policy;
  /// How each subgraph is serialized.
  part_storage storage;
  /// How the inputs and outputs of each subgraph are converted.
  nnx::boundary boundary{};

  bool operator()(core_graph& model, report& conversion_report) const {
    model.eliminate_dead_nodes();
    return detail::offload_nodes(model, policy(model), storage, boundary, conversion_report);
  }
};

/// Deduces `Policy` from the first argument.
template <class Policy, class... Rest>
partition(Policy, Rest...) -> partition<Policy>;

}  // namespace nnx

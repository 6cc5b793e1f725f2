#pragma once

#include <nnx/formats/tensorflow/read/trace.hpp>
#include <unordered_map>
#include <unordered_set>

namespace nnx::formats::tensorflow {

/// Returns, for each step, the sorted outputs that the values in `worklist` depend on. A loop-carried value is also
/// live if the loop's condition or another live value reads it.
inline vec<integers> find_live_outputs(const graph_trace& trace, value_ids worklist) {
  vec<integers> live_outputs(trace.steps.size());
  std::unordered_set<std::uint64_t> visited;
  while (!worklist.empty()) {
    const value_id id = worklist.back();
    worklist.pop_back();
    require(!!id, "a loop has a Merge without its NextIteration");
    if (!visited.insert(id.key()).second) continue;
    const trace_step& producer = trace[id];
    live_outputs[id.node].push_back(id.port);
    if (producer.kind == step_kind::loop_state) {
      worklist.push_back({producer.paired_step, id.port});
    } else if (producer.kind == step_kind::loop) {
      require(!producer.body_results[0].empty(), "a loop has no condition");
      worklist.append({producer.inputs[id.port], producer.body_results[0][0], producer.body_results[1][id.port]});
    } else if (producer.kind == step_kind::branch) {
      worklist.append({producer.inputs[0], producer.body_results[0][id.port], producer.body_results[1][id.port]});
    } else if (live_outputs[id.node].size() == 1) {
      worklist.append(producer.inputs);
    }
  }
  for (integers& ports : live_outputs) ports = sort_integers(ports);
  return live_outputs;
}

/// Builds the graph of one region from the values that `get_value` is called for. Loops and branches keep only their
/// live outputs, and capture the values that they use from outer regions.
class graph_assembler {
 public:
  /// A step is duplicated if two bodies use it, so all assemblers of a model share `remaining_node_count`.
  graph_assembler(const graph_trace& trace, const vec<integers>& live_outputs, region_id region,
                  size_t& remaining_node_count)
      : trace_(&trace), live_outputs_(&live_outputs), region_(region), remaining_node_count_(&remaining_node_count) {}

  tensorflow_graph result;

  value_id add_input(value_id id, const std::string& name, const tensor_type& type) {
    return inputs_[id.key()] = result.add_input(name, type);
  }

  /// Maps a traced value to a value of `result`. It adds the producer, or a capture, on first use.
  value_id get_value(value_id id) {
    while (is_variable_read(id)) id = (*trace_)[id].inputs[0];
    if (const auto input = inputs_.find(id.key()); input != inputs_.end()) return input->second;
    const trace_step& producer = (*trace_)[id];
    if (producer.region != region_) {
      if (region_ == top_level) fail(quote(producer.name), " is used outside the loop or the branch that computes it");
      return add_input(captures_.push_back(id), {}, {});
    }
    const auto [entry, is_new] = step_nodes_.emplace(id.node, 0);
    if (is_new) entry->second = add_node(id.node);
    if (producer.body_regions.empty()) return {entry->second, id.port};
    const integers& ports = (*live_outputs_)[id.node];
    return {entry->second, static_cast<std::uint32_t>(std::ranges::lower_bound(ports, id.port) - ports.begin())};
  }

  /// Connects the inputs of every node, and adds their producers.
  void finish() {
    while (!unconnected_steps_.empty()) {
      const node_id step_index = unconnected_steps_.back();
      unconnected_steps_.pop_back();
      const node_id id = step_nodes_[step_index];
      const trace_step& step = trace_->steps[step_index];
      const integers& live_ports = (*live_outputs_)[step_index];
      value_ids inputs = step.kind == step_kind::loop ? permute(step.inputs, live_ports) : step.inputs;
      if (!step.body_regions.empty()) inputs.append(add_bodies(step, live_ports, id));
      result[id].inputs.resize(inputs.size());
      for (std::uint32_t i = 0; i < inputs.size(); ++i) result.set_input({id, i}, get_value(inputs[i]));
    }
    for (const auto& [step_index, id] : step_nodes_) {
      if (trace_->steps[step_index].kind == step_kind::loop) classify_list_ports(id, (*live_outputs_)[step_index]);
    }
  }

 private:
  bool is_variable_read(value_id id) const {
    return (*trace_)[id].op.name == "ReadVariableOp" && trace_->is_variable((*trace_)[id].inputs[0]);
  }

  node_id add_node(node_id step_index) {
    if ((*remaining_node_count_)-- == 0) {
      fail("duplicating the nodes shared between control-flow branches exceeds the limit of ", max_added_node_count,
           " nodes");
    }
    const trace_step& step = trace_->steps[step_index];
    node<tensorflow_traits> new_node{.op = step.op, .source = step.source};
    try {
      if (step.load_value) return result.add_constant(step.load_value(), step.name).node;
    } catch (const unsupported& cause) {
      new_node.op.unsupported_reason = cause.what();
    }
    new_node.op.used_outputs = (*live_outputs_)[step_index];
    const size_t output_count = step.body_regions.empty() ? step.output_count : new_node.op.used_outputs.size();
    for (size_t port = 0; port < output_count; ++port)
      new_node.outputs.push_back({port == 0 || step.name.empty() ? step.name : cat(step.name, ":", port)});
    new_node.outputs[0].known = step.declared_type;
    unconnected_steps_.push_back(step_index);
    return result.add(std::move(new_node));
  }

  /// Builds both bodies of node `id`, and returns their captures, which are the same for both.
  value_ids add_bodies(const trace_step& step, const integers& live_ports, node_id id) {
    const bool is_loop = step.kind == step_kind::loop;
    value_ids captures;
    vec<graph_assembler> bodies;
    for (size_t body_index = 0; body_index < 2; ++body_index) {
      graph_assembler& body =
          bodies.push_back({*trace_, *live_outputs_, step.body_regions[body_index], *remaining_node_count_});
      for (size_t i = 0; is_loop && i < live_ports.size(); ++i)
        body.add_input({step.paired_step, static_cast<std::uint32_t>(live_ports[i])}, {}, {});
      for (const value_id capture : captures) body.get_value(capture);
      const value_ids& all_results = step.body_results[body_index];
      const bool is_condition = is_loop && body_index == 0;
      for (const value_id output : is_condition ? all_results : permute(all_results, live_ports))
        body.result.add_output({{}, body.get_value(output)});
      body.finish();
      captures = body.captures_;
    }
    for (const value_id capture : captures) bodies[0].get_value(capture);
    for (graph_assembler& body : bodies) {
      body.result.compact();
      result[id].bodies.push_back(std::move(body.result));
    }
    result[id].captures = static_cast<std::uint32_t>(captures.size());
    return captures;
  }

  /// Renumbers the list ports of loop `id` among its `live_ports`, and records how each list is used afterwards.
  void classify_list_ports(node_id id, const integers& live_ports) {
    list_ports& lists = result[id].op.lists;
    const integers traced_ports = std::exchange(lists.all, {});
    for (std::uint32_t port = 0; port < live_ports.size(); ++port) {
      if (!traced_ports.contains(live_ports[port])) continue;
      const auto is_used_only_by = [&](std::string_view op_names) {
        vec<use> uses = result.get_uses({id, port});
        uses.erase_if([&](const use& consumer) { return !is_one_of(result[consumer.node].op.name, op_names); });
        return uses.size() == result[value_id{id, port}].use_count;
      };
      lists.all.push_back(port);
      if (is_used_only_by("TensorListStack TensorListGather TensorListLength TensorArrayGatherV3 TensorArraySizeV3")) {
        lists.stacked.push_back(port);
      } else if (is_used_only_by("TensorListConcat TensorListConcatV2 TensorArrayConcatV3")) {
        lists.concatenated.push_back(port);
      }
    }
  }

  const graph_trace* trace_;
  const vec<integers>* live_outputs_;
  region_id region_;
  size_t* remaining_node_count_;
  /// Maps the index of a step to its node in `result`.
  std::unordered_map<node_id, node_id> step_nodes_;
  std::unordered_map<std::uint64_t, value_id> inputs_;
  vec<node_id> unconnected_steps_;
  value_ids captures_;
};

}  // namespace nnx::formats::tensorflow

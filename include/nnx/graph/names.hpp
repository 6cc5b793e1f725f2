#pragma once

#include <nnx/graph/graph.hpp>
#include <nnx/graph/name_index.hpp>
#include <unordered_set>

namespace nnx {

namespace detail {

/// Returns "; did you mean ...?" with the `names` that have the smallest edit distance from `unknown_name`.
inline std::string suggest_names(std::string_view unknown_name, const vec<std::string_view>& names) {
  constexpr size_t max_compared_length = 200;
  constexpr size_t max_suggestion_count = 3;
  const std::string query = to_lower_case(std::string(unknown_name.substr(0, max_compared_length)));
  integers distances;
  for (const std::string_view name : names) {
    const std::string candidate = to_lower_case(std::string(name.substr(0, max_compared_length)));
    integers row = make_index_range(0, std::ssize(query) + 1);
    for (const char character : candidate) {
      int64_t diagonal = row[0]++;
      for (size_t i = 1; i < row.size(); ++i) {
        const int64_t substitution_cost = diagonal + (query[i - 1] == character ? 0 : 1);
        diagonal = std::exchange(row[i], std::min({substitution_cost, row[i] + 1, row[i - 1] + 1}));
      }
    }
    // A name that contains the query counts as at most two edits away.
    const bool contains = candidate.contains(query);
    distances.push_back(contains ? std::min<int64_t>(row.back(), 2) : row.back());
  }
  vec<std::string> nearest;
  for (const int64_t index : argsort(names.size(), [&](int64_t a, int64_t b) { return distances[a] < distances[b]; })) {
    if (nearest.size() < max_suggestion_count) nearest.push_back(quote(names[index]));
  }
  return nearest.empty() ? "" : cat("; did you mean ", join(nearest, " or "), "?");
}

}  // namespace detail

/// Finds a value by its own name, its output port's or its node's. For an unknown name, the error suggests similar
/// ones.
template <class Traits>
value_id find_value(const graph<Traits>& model, std::string_view name) {
  for (const port& output : model.outputs()) {
    if (output.name == name) return output.value;
  }
  vec<std::string_view> names;
  for (const node_id id : model.nodes()) {
    for (std::uint32_t index = 0; index < model[id].outputs.size(); ++index) {
      const std::string& value_name = model[id].outputs[index].name;
      if (value_name.empty()) continue;
      if (value_name == name) return {id, index};
      names.emplace_back(value_name);
    }
  }
  for (const node_id id : model.ops()) {
    if (model[id].source && model[id].source->name == name && model[id].outputs.size() == 1) return {id, 0};
  }
  fail("the model has no tensor named ", quote(name), detail::suggest_names(name, names));
}

namespace detail {

template <class Traits>
std::string derive_name_from_consumer(const graph<Traits>& scope, value_id value) {
  for (const use consumer : scope.get_uses(value)) {
    if (!scope[consumer.node].outputs.empty()) return cat(scope[consumer.node].outputs[0].name, "_arg", consumer.input);
  }
  return "value";
}

/// Names from the source are reserved first, so that a generated name never takes one of them.
template <class Traits>
void name_values(graph<Traits>& scope, name_pool& pool, const std::unordered_set<std::uint64_t>& named_values) {
  value_ids unnamed_values;
  value_ids unnamed_leaves;
  for (const node_id id : scope.nodes()) {
    for (value_id value{id, 0}; value.port < scope[id].outputs.size(); ++value.port) {
      if (named_values.contains(value.key())) continue;
      std::string& name = scope[value].name;
      if (!name.empty()) name = Traits::legal_name(std::move(name));
      if (name.empty() || !pool.reserve(name))
        (scope[id].kind == role::op ? unnamed_values : unnamed_leaves).push_back(value);
    }
  }
  // Constants last, since they are named after a consumer.
  unnamed_values.append(unnamed_leaves);

  for (const value_id value : unnamed_values) {
    const node<Traits>& producer = scope[value.node];
    std::string& name = scope[value].name;
    if (name.empty())
      name = producer.kind == role::op ? to_lower_case(std::string(Traits::name_of(producer.op)))
                                       : derive_name_from_consumer(scope, value);
    name = pool.make_unique_name(Traits::legal_name(std::move(name)));
  }
  for (const node_id id : scope.ops()) {
    for (graph<Traits>& body : scope[id].bodies) {
      std::unordered_set<std::uint64_t> captured;
      for (size_t offset = 1; offset <= scope[id].captures; ++offset) {
        const value_id body_input = body.inputs()[body.inputs().size() - offset].value;
        body[body_input].name = scope[scope[id].inputs[scope[id].inputs.size() - offset]].name;
        captured.insert(body_input.key());
      }
      name_values(body, pool, captured);
      for (size_t i = 0; i < body.inputs().size(); ++i) body.input(i).name = body[body.input(i).value].name;
      for (size_t i = 0; i < body.outputs().size(); ++i) body.output(i).name = body[body.output(i).value].name;
    }
  }
}

}  // namespace detail

/// Gives every port and value a name that is legal in the dialect and unique across all scopes. A value takes the name
/// of its first port, and a capture that of the captured value. Returns the ports that were renamed.
template <class Traits>
vec<port_change> assign_names(graph<Traits>& model) {
  vec<port*> ports;
  for (size_t i = 0; i < model.inputs().size(); ++i) ports.push_back(&model.input(i));
  for (size_t i = 0; i < model.outputs().size(); ++i) ports.push_back(&model.output(i));
  detail::name_pool pool;
  detail::name_index first_port_by_name;
  vec<bool> keeps_name;
  for (const port* current_port : ports) {
    first_port_by_name.emplace(current_port->name, keeps_name.size());
    keeps_name.push_back(!current_port->name.empty() && Traits::legal_name(current_port->name) == current_port->name &&
                         pool.reserve(current_port->name));
  }
  vec<port_change> changes;
  std::unordered_set<std::uint64_t> named_values;
  for (size_t i = 0; i < ports.size(); ++i) {
    port& current_port = *ports[i];
    const std::string original = current_port.name;
    // One name may stand for two ports only if they are the same value.
    if (const size_t first = *first_port_by_name.find(original);
        first != i && ports[first]->value == current_port.value) {
      current_port.name = ports[first]->name;
    } else if (!keeps_name[i]) {
      current_port.name = pool.make_unique_name(Traits::legal_name(original.empty() ? "port" : original));
      if (!original.empty()) changes.push_back({original, original, current_port.name});
    }
    if (!current_port.updated_input.empty())
      current_port.updated_input = ports[first_port_by_name.emplace(current_port.updated_input, i).first]->name;
    if (named_values.insert(current_port.value.key()).second) model[current_port.value].name = current_port.name;
  }
  detail::name_values(model, pool, named_values);
  return changes;
}

}  // namespace nnx

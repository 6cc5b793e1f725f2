#pragma once

#include <nnx/graph/port_options.hpp>
#include <nnx/ir/clone.hpp>
#include <nnx/ops/foreign.hpp>

namespace nnx {

/// The first tensor called `name`, or null.
inline const tensor* find_tensor(const named_tensors& list, std::string_view name) {
  const auto* found = std::ranges::find(list, name, &named_tensor::name);
  return found != list.end() ? &found->content : nullptr;
}

/// The options of `evaluate`.
struct evaluation_options {
  /// Whether to return every named tensor too, in the order of evaluation.
  bool keep_all = false;
  /// A loop may never end, so the total number of iterations is limited.
  budget limit{.iterations = 500'000};
  /// Called with each value of the outermost graph when it is computed.
  tensor_observer observe{};
};

namespace detail {

inline void collect_unknown_ops(const core_graph& scope, vec<blocker>& blockers) {
  const vec<bool> is_live = find_reachable_nodes(scope);
  for (const node_id id : scope.ops()) {
    if (!is_live[id]) continue;
    const auto* foreign = scope[id].op.as<ops::foreign>();
    if (foreign != nullptr && !foreign->expand) blockers.push_back({scope[id].description(), foreign->reason});
    for (const core_graph& body : scope[id].bodies) collect_unknown_ops(body, blockers);
  }
}

/// Type inference has assumed that equal symbols are equal sizes. `bindings` has the sizes that were fed so far.
inline void bind_dynamic_dims(const dims& declared, const integers& actual, vec<std::pair<dim, int64_t>>& bindings) {
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    if (declared[axis].is_static()) continue;
    for (const auto& [symbol, size] : bindings) {
      if (symbol == declared[axis] && size != actual[axis])
        fail("the dimension ", symbol, " is fed as both ", size, " and ", actual[axis],
             "; --shape overrides the declared sizes");
    }
    bindings.emplace_back(declared[axis], actual[axis]);
  }
}

/// Checks `feeds` against the model's inputs, and returns them in the order of those.
inline tensors bind_feeds(const core_graph& model, const named_tensors& feeds) {
  vec<std::string_view> input_names;
  for (const port& input : model.inputs()) input_names.emplace_back(input.name);
  for (const named_tensor& feed : feeds) {
    if (!input_names.contains(feed.name))
      fail("the model has no input named ", quote(feed.name), suggest_names(feed.name, input_names));
  }
  tensors arguments;
  vec<std::pair<dim, int64_t>> bindings;
  for (const port& input : model.inputs()) {
    const tensor_type& type = model[input.value].known;
    const tensor* feed = find_tensor(feeds, input.name);
    if (feed == nullptr && !input.initial_value) fail("the input ", quote(input.name), " (", type, ") is not fed");
    const tensor& argument = arguments.emplace_back(feed != nullptr ? *feed : input.initial_value);
    if (!are_compatible(type, fact(argument)) || type.is_tensor() == argument.is_sequence()) {
      fail("the input ", quote(input.name), " takes ", type, ", but is fed ", fact(argument).type(),
           "; --shape overrides the declared sizes");
    }
    if (type.is_tensor() && type.has_rank()) bind_dynamic_dims(type.shape(), argument.shape(), bindings);
  }
  return arguments;
}

}  // namespace detail

/// Evaluates a model on `feeds`, which are matched to its inputs by name. Returns its outputs in order, after the
/// intermediate tensors if `options.keep_all` is set. Throws a `refusal` if the model has ops that nnx does not know.
inline named_tensors evaluate(const core_graph& model, const named_tensors& feeds,
                              const evaluation_options& options = {}) {
  vec<blocker> blockers;
  detail::collect_unknown_ops(model, blockers);
  if (!blockers.empty()) throw refusal("run the model", std::move(blockers), detail::extraction_hint);
  detail::name_pool result_names;
  for (const port& output : model.outputs()) result_names.reserve(output.name);
  named_tensors results;
  const tensor_observer record_tensor = [&](value_id id, const tensor& content) {
    const std::string& name = model[id].name;
    if (options.keep_all && !name.empty() && !content.is_sequence() && result_names.reserve(name))
      results.push_back({name, content});
    if (options.observe) options.observe(id, content);
  };
  budget remaining_budget = options.limit;
  const tensors outputs = detail::translate_exceptions(
      [&] { return detail::interpret(model, detail::bind_feeds(model, feeds), remaining_budget, record_tensor); });
  for (size_t i = 0; i < outputs.size(); ++i) results.push_back({model.outputs()[i].name, outputs[i]});
  return results;
}

}  // namespace nnx

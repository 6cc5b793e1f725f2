#pragma once

#include <nnx/ir/op.hpp>
#include <nnx/support/context.hpp>
#include <nnx/support/function_ref.hpp>
#include <tuple>

namespace nnx {

/// The `dialect` of a structural pass, which runs on a graph of any dialect.
struct any_dialect {};

/// A pass is a struct with `using dialect = ...`, a `name`, and a const call operator that takes `graph<dialect>&` and
/// optionally `report&`. It may return whether it changed the graph, which `fixpoint` needs. A pass that must see
/// inside every op has `static constexpr bool needs_core_ops = true`; no source op is preserved for it.
template <class Pass, class Traits>
concept pass_on = requires(const Pass& pass, graph<Traits>& model, report& conversion_report) {
  pass(model, conversion_report);
} || requires(const Pass& pass, graph<Traits>& model) { pass(model); };

/// Runs a pass and compacts the graph. Returns the pass's result, or false if it has none.
template <class Pass, class Traits>
bool run_pass(const Pass& pass, graph<Traits>& model, report& conversion_report) {
  static_assert(pass_on<Pass, Traits>,
                "nnx::pass: a pass needs `operator()(graph<dialect>&) const` or "
                "`operator()(graph<dialect>&, report&) const`");
  const auto invoke_pass = [&] {
    if constexpr (requires { pass(model, conversion_report); }) {
      return pass(model, conversion_report);
    } else if constexpr (pass_on<Pass, Traits>) {
      return pass(model);
    }
  };
  bool changed = false;
  if constexpr (std::is_void_v<decltype(invoke_pass())>) {
    invoke_pass();
  } else {
    changed = invoke_pass();
  }
  model.compact();
  return changed;
}

/// For a writer's `lower`: calls `pass(model)` as a stage that an observer sees under `name`.
template <class Traits>
void run_target_pass(std::string_view name, graph<Traits>& model,
                     std::type_identity_t<detail::function_ref<void(graph<Traits>&)>> pass) {
  detail::run_observed(name, [&] {
    pass(model);
    return graph_view(&model);
  });
}

/// The same for a pass that is called on the model and on each body, innermost first.
template <class Traits>
void run_target_pass_on_each_graph(std::string_view name, graph<Traits>& model,
                                   std::type_identity_t<detail::function_ref<void(graph<Traits>&)>> pass) {
  detail::run_observed(name, [&] {
    for_each_graph(model, pass);
    return graph_view(&model);
  });
}

/// Runs core passes in turn until none of them changes the graph.
template <class... Passes>
struct fixpoint {
  using dialect = core_traits;
  static constexpr std::string_view name = "fixpoint";
  /// The passes, in order.
  std::tuple<Passes...> passes{};
  /// How often each pass runs at most.
  int max_round_count = 32;

  bool operator()(core_graph& model, report& conversion_report) const {
    size_t consecutive_no_op_count = 0;
    bool changed = false;
    const auto run_step = [&](const auto& pass) {
      if (consecutive_no_op_count >= sizeof...(Passes)) return;
      const bool pass_changed = run_pass(pass, model, conversion_report);
      consecutive_no_op_count = pass_changed ? 0 : consecutive_no_op_count + 1;
      changed |= pass_changed;
    };
    for (int round = 0; round < max_round_count && consecutive_no_op_count < sizeof...(Passes); ++round)
      std::apply([&](const auto&... pass) { (run_step(pass), ...); }, passes);
    return changed;
  }
};

}  // namespace nnx

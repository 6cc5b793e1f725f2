#pragma once

#include <nnx/ops/control.hpp>
#include <nnx/passes/rewrite.hpp>

namespace nnx {
namespace rules {

/// Replaces a loop by copies of its body, if its iteration count is known and at most 4096.
struct unroll_loop {
  static constexpr std::string_view op_names = "loop";

  patch operator()(const node_call& node) const {
    const auto* loop = node.as<ops::loop>();
    return loop != nullptr ? loop->decompose(node) : patch{};
  }
};

}  // namespace rules

/// Unrolls each loop whose iteration count is known and at most 4096. The consumers of the loop then
/// get exact shapes and sequence lengths. Outer loops are unrolled first; a loop that stays keeps its inner loops.
struct unroll_loops {
  using dialect = core_traits;
  static constexpr std::string_view name = "unroll_loops";

  bool operator()(core_graph& scope) const {
    const rewrite_rule rule{name, rules::unroll_loop::op_names, rules::unroll_loop{}};
    bool changed = detail::rewriter(scope, std::span(&rule, 1)).run();
    for (const node_id id : scope.ops()) {
      if (scope[id].op.as<ops::branch>() == nullptr) continue;
      for (core_graph& body : scope[id].bodies) changed |= (*this)(body);
    }
    return changed;
  }
};

}  // namespace nnx

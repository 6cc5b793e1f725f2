#include <nnx/passes/rewrite.hpp>

#include "support.hpp"

namespace nnx::test {

struct swap_add_operands {
  static constexpr std::string_view op_names = "add";
  patch operator()(const node_call& node) const { return {node[1] + node[0]}; }
};

struct cast_exp_result {
  static constexpr std::string_view name = "widen_exp";
  static constexpr std::string_view op_names = "exp";
  patch operator()(const node_call& node) const { return {cast_to(node[0], element_type::f64)}; }
};

struct record_visited_ops {
  static constexpr std::string_view op_names = "neg exp";
  vec<std::string>* names;
  patch operator()(const node_call& node) const {
    names->emplace_back(node.node().op.name());
    return {};
  }
};

inline constexpr std::string_view rewrite_input = "input x: f32[2] a = exp(x) b = add(a, x) y = neg(b) output y";

TEST_CASE("a rule is tried only on the ops that it lists") {
  vec<std::string> names;
  run_pass_on_text(rewrite<record_visited_ops>{{{&names}}}, rewrite_input);
  CHECK(join(names, " ") == "exp neg");
}

TEST_CASE("a rewrite that does not converge names its rule and node early") {
  const std::string message = get_error_message([] { run_pass_on_text(rewrite<swap_add_operands>{}, rewrite_input); });
  check_contains(message, "did not converge after 10005 patches; last rule: 'nnx::test::swap_add_operands', on add");
}

TEST_CASE("a rule that changes a type is named with both types") {
  const std::string message = get_error_message([] { run_pass_on_text(rewrite<cast_exp_result>{}, rewrite_input); });
  check_contains(message, "rewrite rule 'widen_exp' changed the type of output 0 of exp");
  check_contains(message, "from f32[2] to f64[2]");
}

}  // namespace nnx::test

#include <nnx/passes/rewrite.hpp>

#include "support.hpp"

namespace nnx::test {

struct cancel_negations {
  patch operator()(const node_call& node) const {
    return ops::neg.made(node.output()) && ops::neg.made(node[0]) ? patch{node[0].input(0)} : patch{};
  }
};

struct change_exp_type {
  static constexpr std::string_view op_names = "exp";

  patch operator()(const node_call& node) const { return {cast_to(node[0], element_type::i32)}; }
};

struct swap_addends {
  static constexpr std::string_view name = "swap";
  static constexpr std::string_view op_names = "add";

  patch operator()(const node_call& node) const { return {node[1] + node[0]}; }
};

TEST_CASE("rewrite keeps shared values and outputs") {
  CHECK(run_pass_on_text(rewrite<cancel_negations>{},
                         "input x: f32[2] a = neg(x) b = neg(a) y = exp(b) output y output a output b") ==
        "a = neg(x); y = exp(x); output y; output a; output b = x");
}

TEST_CASE("rewrite tries a rule only on its op_names, and names a rule that changes a type") {
  core_graph model = parse_graph("input x: f32[2] n = neg(x) a = exp(n) y = neg(a) output y");
  const std::string message = get_error_message([&] { rewrite<change_exp_type>{}(model); });
  check_contains(message, "change_exp_type' changed the type of output 0 of exp");
  check_contains(message, "from f32[2] to i32[2]");
}

TEST_CASE("rewrite names a rule that does not converge") {
  core_graph model = parse_graph("input x: f32[2] input z: f32[2] y = add(x, z) output y");
  check_contains(get_error_message([&] { rewrite<swap_addends>{}(model); }), "last rule: 'swap'");
}

}  // namespace nnx::test

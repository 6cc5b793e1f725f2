#include <nnx/passes/extract.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("extract cuts at named tensors, in the listed order") {
  core_graph model =
      parse_graph("input x: f32[N,2] input z: f32[2] a = exp(x) hidden = add(a, z) y = neg(hidden) output y");
  extract{{"a"}, {"y", "hidden"}}(model);
  CHECK(to_text(model, {.types = false}) ==
        "input a: f32[N,2]\ninput z: f32[2]\nhidden = add(a, z)\ny = neg(hidden)\noutput y\noutput hidden\n");
  check_contains(get_error_message([&] { extract{{}, {"hiden"}}(model); }), "did you mean 'hidden'");
}

TEST_CASE("extract to the model's own outputs removes nothing") {
  CHECK(run_pass_on_text(extract{{}, {"y"}}, "input x: f32[2] a = exp(x) y = neg(a) output y") ==
        "a = exp(x); y = neg(a); output y");
}

TEST_CASE("extract rejects a tensor that is listed twice") {
  core_graph model = parse_graph("input x: f32[2] a = exp(x) y = neg(a) output y");
  check_contains(get_error_message([&] { extract{{}, {"a", "a"}}(model); }), "'a' is listed 2 times");
}

}  // namespace nnx::test

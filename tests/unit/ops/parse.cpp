#include <nnx/ops/parse.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("parse_graph reads the bodies and captures that to_text prints") {
  const core_graph model = parse_graph(R"(
    input condition: bool[]
    input x: f32[2]  # a comment
    bounded = clip(x, _, f32[]{6}): f32[2]
    y = branch(condition, bounded, captures=1) {
      input a: f32[2]
      positive = relu(a)
      output positive
    } {
      input a: f32[2]
      negated = neg(a)
      output negated
    }
    output y)");
  CHECK(to_text(parse_graph(to_text(model))) == to_text(model));
}

TEST_CASE("parse_graph reads sequence and optional types") {
  for (const char* type : {"seq<f32>", "opt<f32[2]>", "opt<seq<i64>>"})
    check_contains(to_text(parse_graph(cat("input x: ", type, " output x"))), type);
}

TEST_CASE("a parse error names the line, the expected text and the actual text") {
  const auto get_parse_error = [](std::string_view statement) {
    return get_error_message([&] { parse_graph(cat("input x: f32[2]\n", statement)); });
  };
  CHECK(get_parse_error("y relu(x)") == "line 2: expected '=', found 'r'");
  CHECK(get_parse_error("y =") == "line 2: expected a name, found the end of the text");
  CHECK(get_parse_error("input y: float") == "line 2: expected an element type, found 'float'");
  CHECK(get_parse_error("y = softmax(x, axis=last)") == "line 2: attribute 'axis' is 'last'; expected an integer");
  CHECK(get_parse_error("y = reduce(x, function=median)") ==
        "line 2: attribute 'function' is 'median'; expected one of: sum mean product max min");
}

}  // namespace nnx::test

#include <nnx/passes/set_layouts.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("set_layouts transposes the ports around a pool") {
  core_graph model = parse_graph("input x: f32[1,2,4,4] y = max_pool(x, size=[2,2]) output y");
  set_layouts{{{"", true}}}(model);
  const std::string result = format_compact(model);
  CHECK_MESSAGE(result.starts_with("transpose = transpose(x, order=[0,3,1,2]); max_pool = max_pool(transpose,"),
                result);
  CHECK_MESSAGE(result.ends_with("y = transpose(max_pool, order=[0,2,3,1]); output y"), result);
}

TEST_CASE("set_layouts skips an unnamed port that reaches no layout-dependent op") {
  CHECK(run_pass_on_text(set_layouts{{{"", true}}}, "input x: f32[1,3,4,4] y = exp(x) output y") ==
        "y = exp(x); output y");
}

TEST_CASE("set_layouts rejects a named port of rank 2") {
  core_graph model = parse_graph("input x: f32[2,3] y = exp(x) output y");
  check_contains(get_error_message([&] { set_layouts{{{"x", true}}}(model); }),
                 "its type is f32[2,3]; expected a rank of at least 3");
}

}  // namespace nnx::test

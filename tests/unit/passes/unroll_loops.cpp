#include <nnx/passes/unroll_loops.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("unroll_loops unrolls a loop only if its iteration count is constant") {
  const std::string_view body =
      "{ input i: i64[] input c: bool[] input s: f32[2] t = sin(s) output c output t } output y";
  CHECK(run_pass_on_text(unroll_loops{}, cat("input x: f32[2] y = loop(i64[]{2}, _, x, carried=1)", body)) ==
        "sin = sin(x); y = sin(sin); output y");
  core_graph model = parse_graph(cat("input x: f32[2] input n: i64[] y = loop(n, _, x, carried=1)", body));
  CHECK_FALSE(unroll_loops{}(model));
}

}  // namespace nnx::test

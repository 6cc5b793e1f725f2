#include <nnx/passes/remove_unreachable.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("remove_unreachable removes dead nodes in bodies, and unused captures") {
  CHECK(run_pass_on_text(remove_unreachable{}, R"(
    input c: bool[] input x: f32[2]
    dead = sin(x)
    y = branch(c, dead, x, captures=2) { input d: f32[2] input x: f32[2] u = cos(d) output x }
                                       { input d: f32[2] input x: f32[2] e = exp(x) output e }
    output y)") == "y = branch(c, x, captures=1) {; output x; } {; e = exp(x); output e; }; output y");
}

}  // namespace nnx::test

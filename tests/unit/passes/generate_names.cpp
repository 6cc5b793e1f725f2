#include <nnx/passes/generate_names.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("generate_names names values after their ops") {
  CHECK(run_pass_on_text(generate_names{true}, "input x: f32[2] a = exp(x) b = exp(a) y = neg(b) output y") ==
        "exp = exp(x); exp_2 = exp(exp); y = neg(exp_2); output y");
}

}  // namespace nnx::test

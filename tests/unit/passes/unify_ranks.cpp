#include <nnx/passes/unify_ranks.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("unify_ranks moves a consumer into a branch whose bodies differ in rank") {
  CHECK(run_pass_on_text(unify_ranks{}, R"(
    input c: bool[] input x: f32[1,2]
    b = branch(c, x, captures=1) { input x: f32[1,2] s = squeeze(x, axes=[0]) output s }
                                 { input x: f32[1,2] e = exp(x) output e }
    y = reshape(b, i64[2]{2,1})
    output y)") ==
        "y = branch(c, x, captures=1) "
        "{; squeeze = squeeze(x, axes=[0]); reshape = reshape(squeeze, i64[2]{2,1}); output reshape; } "
        "{; exp = exp(x); reshape_2 = reshape(exp, i64[2]{2,1}); output reshape_2; }; output y");
}

}  // namespace nnx::test

#include <nnx/passes/fold_constants.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("fold_constants folds through large values, but does not enlarge the model") {
  CHECK(run_pass_on_text(
            fold_constants{},
            "input x: f32[] big = expand(f32[]{2}, i64[2]{1000}) c = reduce(big, axes=[0,1]) y = mul(x, c) output y") ==
        "y = mul(x, f32[]{2e+06}); output y");
  CHECK(run_pass_on_text(fold_constants{},
                         "input x: f32[] big = expand(f32[]{2}, i64[2]{100}) y = mul(x, big) output y") ==
        "big = expand(f32[]{2}, i64[2]{100}); y = mul(x, big); output y");
  CHECK(run_pass_on_text(fold_constants{},
                         "input x: f32[] w = f16[100,100]{1} wide = cast(w) y = mul(x, wide) output y") ==
        "w = f16[100,100]{...}; wide = cast(w); y = mul(x, wide); output y");
}

TEST_CASE("fold_constants evaluates a loop on constants, and keeps an infinite loop") {
  const std::string body = "{ input i: i64[] input c: bool[] input s: i64[] t = add(s, i) output c output t }";
  CHECK(run_pass_on_text(fold_constants{}, "input x: i64[] s = loop(i64[]{100}, _, i64[]{0}, carried=1)" + body +
                                               "y = add(x, s) output y") == "y = add(x, i64[]{4950}); output y");
  core_graph infinite_loop = parse_graph("y = loop(_, bool[]{1}, i64[]{0}, carried=1)" + body + "output y");
  CHECK_FALSE(fold_constants{}(infinite_loop));
}

}  // namespace nnx::test

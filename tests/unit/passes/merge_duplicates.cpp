#include <nnx/passes/merge_duplicates.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("merge_duplicates merges equal constants, and then the ops on them") {
  CHECK(run_pass_on_text(merge_duplicates{},
                         "input x: f32[30,30] v = f32[30,30]{2} w = f32[30,30]{2} a = mul(v, x) b = mul(w, x) y = "
                         "sub(a, b) output y") == "v = f32[30,30]{...}; a = mul(v, x); y = sub(a, a); output y");
}

TEST_CASE("merge_duplicates keeps ops whose attributes differ") {
  CHECK(run_pass_on_text(merge_duplicates{},
                         "input x: f32[2,2] a = softmax(x) b = softmax(x, axis=1) y = sub(a, b) output y") ==
        "a = softmax(x); b = softmax(x, axis=1); y = sub(a, b); output y");
}

}  // namespace nnx::test

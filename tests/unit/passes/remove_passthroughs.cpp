#include <nnx/passes/remove_passthroughs.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("remove_passthroughs keeps the ports' names, and takes a policy") {
  CHECK(run_pass_on_text(remove_passthroughs<>{},
                         "input x: f32[2] a = identity(x) b = exp(a) y = identity(b) output y") ==
        "y = exp(x); output y");
  const auto is_cast = [](const core_node& candidate) { return candidate.op.name() == "cast"; };
  CHECK(run_pass_on_text(remove_passthroughs<decltype(is_cast)>{is_cast},
                         "input x: f32[2] a = cast(x) y = exp(a) output y") == "y = exp(x); output y");
}

}  // namespace nnx::test

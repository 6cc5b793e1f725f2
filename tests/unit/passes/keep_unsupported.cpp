#include <nnx/passes/keep_unsupported.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("keep_unsupported leaves known ops unchanged") {
  CHECK(run_pass_on_text(keep_unsupported{}, "input x: f32[2] y = exp(x) output y") == "y = exp(x); output y");
}

// The text form cannot express an unknown op, so the graph is built directly.
TEST_CASE("keep_unsupported replaces an unknown op by a custom op") {
  core_graph model;
  builder build(model);
  const value x = build.input("x", {element_type::f32, dims{2}});
  const ops::foreign unknown_op{.type = "Mystery", .portable_attributes = custom_attributes()};
  build.output("y", build.add_typed(unknown_op, {x}, {x.known()})[0]);
  report conversion_report;
  CHECK(run_pass(keep_unsupported{}, model, conversion_report));
  CHECK(format_compact(model) == "y = custom(x, type=\"Mystery\"); output y");
}

}  // namespace nnx::test

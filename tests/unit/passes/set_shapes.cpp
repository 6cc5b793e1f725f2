#include <nnx/passes/set_shapes.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("set_shapes binds a symbol everywhere") {
  core_graph model =
      parse_graph("input x: f32[N,2] input z: f32[2] a = exp(x) hidden = add(a, z) y = neg(hidden) output y");
  set_shapes{{{"x", {5, 2}}}}(model);
  CHECK(to_text(model[model.outputs()[0].value].known.type()) == "f32[5,2]");
}

TEST_CASE("set_shapes folds the shape computations that become constant") {
  CHECK(run_pass_on_text(set_shapes{{{"x", {5, 2}}}}, "input x: f32[N,2] s = shape_of(x) y = expand(x, s) output y") ==
        "y = expand(x, i64[2]{5,2}); output y");
}

TEST_CASE("set_shapes also changes the inputs that share a symbolic dimension") {
  core_graph model = parse_graph("input x: f32[N,2] input z: f32[N,1] y = add(x, z) output y");
  set_shapes{{{"x", {5, 2}}}}(model);
  CHECK(to_text(model[model.inputs()[1].value].known.type()) == "f32[5,1]");
}

}  // namespace nnx::test

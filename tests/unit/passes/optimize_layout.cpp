#include <nnx/passes/optimize_layout.hpp>

#include "support.hpp"

namespace nnx::test {

inline void check_layout_is_unchanged(std::string_view text) {
  core_graph model = parse_graph(text);
  const std::string original = to_text(model);
  CHECK_FALSE(optimize_layout{}(model));
  CHECK(to_text(model) == original);
}

TEST_CASE("optimize_layout moves a region between two transposes into their layout") {
  CHECK(run_pass_on_text(optimize_layout{},
                         "input x: f32[2,3,4] t = transpose(x, order=[2,0,1]) a = softmax(t, axis=0) b = relu(a) y = "
                         "transpose(b, order=[1,2,0]) output y") == "a = softmax(x, axis=2); y = relu(a); output y");
}

TEST_CASE("optimize_layout counts a transpose between two tensors of one region once") {
  check_layout_is_unchanged(
      "input x: f32[3,3] a = neg(x) t = transpose(x, order=[1,0]) b = add(a, t) y = reduce(b, axes=[0]) output y");
}

TEST_CASE("optimize_layout gains nothing from bypassing a transpose that another consumer needs") {
  check_layout_is_unchanged(R"(
    input x: f32[3,4]
    z = transpose(x, order=[1,0])
    t = transpose(x, order=[1,0]) y = slice(t, i64[1]{0}, i64[1]{2}, axes=[1], steps=[1])
    output y output z)");
}

TEST_CASE("optimize_layout assigns no cost to the transpose of a constant") {
  check_layout_is_unchanged(R"(
    input x: f32[200,1]
    w = f32[200,200]{1} t = transpose(w, order=[1,0]) a = mul(t, x) y = reduce(a, axes=[0])
    output y)");
}

}  // namespace nnx::test

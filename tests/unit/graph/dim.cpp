#include "support.hpp"

namespace nnx::test {

TEST_CASE("sizes are polynomials") {
  const dim n = dim::symbol("n");
  const dim m = dim::symbol("m");
  CHECK((n + 1) * (n - 1) == n * n - 1);
  CHECK(n * m == m * n);
  CHECK((n + 3 - n).value() == 3);
  CHECK(to_text(n * 12 + 1) == "12*n+1");
  CHECK(divide_exactly(n * m * 768, m * 64) == n * 12);
  CHECK_FALSE(divide_exactly(n + 1, 2));
  CHECK(floor_divide(n * 4 + 3, 2) == n * 2 + 1);
  CHECK(floor_divide(n - 1, 2) + 1 == floor_divide(n + 1, 2));
  CHECK(floor_divide(dim(-7), 2) == -4);
}

TEST_CASE("only what is known of a size is assumed") {
  const dim n = dim::symbol("n");
  const dim m = dim::symbol("m");
  CHECK(dim::unknown() != dim::unknown());
  CHECK(dim::symbol("?") != dim::symbol("?"));
  CHECK(broadcast(n, 1) == n);
  CHECK(broadcast(n, 5) == dim(5));
  CHECK(broadcast(n, m) != n);
  CHECK(broadcast(broadcast(n, m).value_or(0), m) == broadcast(m, n));
  CHECK(broadcast(minimum(n, 512), n) == n);
  CHECK_FALSE(broadcast(dim(2), 3));
  CHECK_FALSE((n - 1).is_non_negative());
  check_contains(get_error_message([] { static_cast<void>(dim(INT64_MAX) * 2); }), "overflows");
}

TEST_CASE("shape arithmetic is followed around a dynamic batch") {
  const core_graph model = parse_graph(R"(
    input x: f32[N,T,768]
    s = shape_of(x)
    b = gather(s, i64[2]{0,1})
    t = concat(b, i64[2]{12,-1})
    y = reshape(x, t)
    output y)");
  CHECK(to_text(model[model.outputs()[0].value].known.type()) == "f32[N,T,12,64]");
}

}  // namespace nnx::test

#include <nnx/passes/compress_weights.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("store_halves converts weights, but not a small constant") {
  CHECK(run_pass_on_text(store_halves{},
                         "input x: f32[1,2] p = matmul(x, f32[2,2]{1,2,3,4}) y = add(p, f32[2]{5,6}) output y") ==
        "cast = cast(f16[2,2]{1,2,3,4}); p = matmul(x, cast); y = add(p, f32[2]{5,6}); output y");
}

TEST_CASE("store_halves keeps weights that would overflow") {
  CHECK(run_pass_on_text(store_halves{}, "input x: f32[1,2] y = matmul(x, f32[2,1]{1,70000}) output y") ==
        "y = matmul(x, f32[2,1]{1,70000}); output y");
}

TEST_CASE("quantize_weights has one scale for each output channel, and skips small weights") {
  const std::string_view text = "input x: f32[1,2] y = matmul(x, f32[2,2]{127,2,-1,254}) output y";
  CHECK(run_pass_on_text(quantize_weights{.min_element_count = 4}, text) ==
        "dequantize = dequantize(i8[2,2]{127,1,-1,127}, f32[2]{1,2}, i8[2]{0}, axis=1); y = matmul(x, dequantize); "
        "output y");
  CHECK(run_pass_on_text(quantize_weights{}, text) == "y = matmul(x, f32[2,2]{127,2,-1,254}); output y");
}

}  // namespace nnx::test

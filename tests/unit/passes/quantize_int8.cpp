#include <nnx/passes/quantize_int8.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("quantize_int8 quantizes a layer's input, weights and fused activation") {
  const quantize_int8 pass{.data = {.samples = {{"x", tensor::of({2, 2}, vec<float>{-4, -4, 3.96875F, 3.96875F})}}}};
  CHECK(run_pass_on_text(pass, "input x: f32[1,2] p = matmul(x, f32[2,1]{127}) y = relu(p) output y") ==
        "quantize = quantize(x, f32[]{0.03125}, i8[]{0}); dequantize = dequantize(quantize, f32[]{0.03125}, i8[]{0}); "
        "dequantize_2 = dequantize(i8[2,1]{127}, f32[]{1}, i8[]{0}); p = matmul(dequantize, dequantize_2); "
        "relu = relu(p); y_2 = quantize(relu, f32[]{3.9531863}, i8[]{-128}); "
        "y = dequantize(y_2, f32[]{3.9531863}, i8[]{-128}); output y");
}

TEST_CASE("quantize_int8 rejects a model without an op that has an integer kernel") {
  const quantize_int8 pass{.data = {.samples = {{"x", tensor::of({1, 2}, vec<float>{-1, 1})}}}};
  check_contains(get_error_message([&] { run_pass_on_text(pass, "input x: f32[1,2] y = sin(x) output y"); }),
                 "no float32 op");
}

}  // namespace nnx::test

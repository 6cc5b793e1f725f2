#include <nnx/passes/remove_quantization.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("remove_quantization folds the dequantize op of weights") {
  CHECK(run_pass_on_text(
            remove_quantization{},
            "input x: f32[1,2] w = dequantize(i8[2,1]{3,5}, f32[]{0.5}, i8[]{1}) y = matmul(x, w) output y") ==
        "y = matmul(x, f32[2,1]{1,2}); output y");
}

TEST_CASE("remove_quantization keeps the saturation of an activation as a clip") {
  CHECK(run_pass_on_text(remove_quantization{},
                         "input x: f32[8] q = quantize(x, f32[]{0.001953125}, u8[]{0}) d = dequantize(q, "
                         "f32[]{0.001953125}, u8[]{0}) y = neg(d) output y") ==
        "q = clip(x, f32[]{0}, f32[]{0.49804688}); y = neg(q); output y");
}

}  // namespace nnx::test

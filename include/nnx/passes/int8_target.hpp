#pragma once

#include <nnx/graph/element_type.hpp>
#include <string_view>

namespace nnx {

/// The integer kernel that a runtime has for a matrix product with constant weights between float ops.
enum class int8_matmul_kernel : std::uint8_t {
  /// The input and the output are both 8-bit.
  integer_output,
  /// The input is 8-bit, and the output is float32.
  float_output,
  /// The input and the output are float32, and the kernel quantizes each row of its input at run time.
  dynamic_range,
};

/// The integer kernels that `quantize_int8` quantizes a model for. The defaults suit any runtime.
struct int8_target {
  /// The kernel for a matrix product between float ops.
  int8_matmul_kernel matmul_kernel = int8_matmul_kernel::integer_output;
  /// The type of the quantized activations, `i8` or `u8`.
  element_type activation_type = element_type::i8;
  /// Whether weights stay between -64 and 64, where the fast kernels for x86 CPUs without VNNI cannot saturate.
  bool limits_weights = false;
  /// Whether every op that has an integer kernel is quantized, and no layer may stay float32 for accuracy.
  bool is_fully_integer = false;

  /// The target for the default runtime of `format`, with the writer's option "profile".
  static int8_target for_format(std::string_view format, std::string_view profile = {}) {
    using enum int8_matmul_kernel;
    // ONNX Runtime computes in uint8, and fails to convert an int8 tensor with several consumers to that.
    if (format == "onnx" && profile != "vnni") return {float_output, element_type::u8, /*limits_weights=*/true};
    if (format == "onnx") return {float_output};
    if (format == "tflite" && (profile.empty() || profile == "cpu")) return {dynamic_range};
    return {.is_fully_integer = format == "tflite" && profile == "micro"};
  }
};

}  // namespace nnx

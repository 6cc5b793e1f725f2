#pragma once

#include <nnx/formats/tflite/passes/quantized_graph.hpp>

/// The integer kernels rescale a result in 16 or 32 bits before they saturate it, so a large result wraps around.
namespace nnx::formats::tflite {

/// The largest result, in units of the output's scale, that a kernel rescales without overflow.
inline double get_max_rescaled_level(std::string_view op_name, element_type element) {
  // The 8-bit kernels of ADD, SUB and MUL narrow to int16 before they saturate.
  if (bit_width(element) == 8) return 32'000;
  // The 16-bit kernels compute in int32, where reductions need more headroom than ADD and SUB.
  return is_one_of(op_name, "ADD SUB") ? 1 << 28 : 1 << 22;
}

/// Declines if the kernel for `current` can overflow when it rescales its result to `output_type`.
inline void check_rescaling(const tflite_node& current, const vec<quantized_value>& operands,
                            const quantized_type& output_type) {
  constexpr double max_hard_swish_ratio = 127;
  const std::string_view name = current.op.name;
  const double output_scale = output_type.get_scale();
  // These kernels use a lookup table.
  if (is_one_of(name, "ELU EXP GELU")) return;
  if (name == "RELU_N1_TO_1" && output_type.overflows_activation_limits())
    decline("its limits overflow int32 at the output scale ", output_scale);
  if (name == "HARD_SWISH" && operands[0].get_scale() > max_hard_swish_ratio * output_scale) {
    decline("its input scale ", operands[0].get_scale(), " is more than ", max_hard_swish_ratio,
            " times its output scale ", output_scale);
  }
  double magnitude = operands[0].get_max_magnitude();
  if (is_one_of(name, "ADD SUB")) {
    magnitude += operands[1].get_max_magnitude();
  } else if (name == "PRELU") {
    magnitude *= std::max(operands[1].get_max_magnitude(), 1.0);
  } else if (operands.size() == 2) {
    magnitude *= operands[1].get_max_magnitude();
  }
  const double max_level = get_max_rescaled_level(name, output_type.element);
  if (magnitude >= max_level * output_scale) {
    decline("its result can be ", std::round(magnitude / output_scale), " times its output scale, which overflows its ",
            "kernel's limit of ", max_level);
  }
}

}  // namespace nnx::formats::tflite

#pragma once

#include <algorithm>
#include <nnx/graph/integers.hpp>
#include <nnx/legalize/kernel_table.hpp>
#include <nnx/support/text.hpp>

/// The ops of LiteRT's GPU delegate. They follow `NewOperationParser` and `GetOpsToReplace` in its model_builder.cc.
namespace nnx::formats::tflite {

inline constexpr int gpu_max_rank = 4;

/// The delegate computes in floats. It also accepts 8-bit quantized operands, which it dequantizes.
inline std::span<const kernel_constraint> get_gpu_kernels(bool is_quantized) {
  using enum element_type;
  static const auto make_rows = [](type_set types) {
    vec<kernel_constraint> rows{{"CAST", {boolean, i32, f32}, 0, gpu_max_rank},
                                {"CAST", {boolean, i32, f32}, kernel_constraint::first_output, gpu_max_rank},
                                {"DEQUANTIZE", {f16, i8, u8}, 0, gpu_max_rank},
                                {"LOGICAL_AND", {boolean}, 0, gpu_max_rank},
                                {"QUANTIZE", {f32, i8, u8}, 0, gpu_max_rank},
                                {"QUANTIZE", {i8, u8}, kernel_constraint::first_output, gpu_max_rank},
                                {"SELECT_V2", types, 1, gpu_max_rank},
                                {"SPLIT", types, 1, gpu_max_rank},
                                {"TRANSPOSE_CONV", types, 2, gpu_max_rank}};
    for (const std::string_view name : split_text(
             "ABS ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D COS CUMSUM DEPTHWISE_CONV_2D "
             "DEPTH_TO_SPACE DIV ELU EQUAL EXP FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GELU GREATER "
             "GREATER_EQUAL HARD_SWISH LEAKY_RELU LESS LESS_EQUAL LOG LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM "
             "MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PADV2 POW PRELU REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6 "
             "RELU_0_TO_1 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SIGN SIN SLICE "
             "SOFTMAX SPACE_TO_DEPTH SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE STRIDED_SLICE SUB SUM TANH TILE "
             "TRANSPOSE UNPACK",
             ' '))
      rows.push_back({name, types, 0, gpu_max_rank});
    return permute(rows, argsort(rows.size(), [&](int64_t a, int64_t b) { return rows[a].op_name < rows[b].op_name; }));
  };
  static const vec<kernel_constraint> float_rows = make_rows({f32});
  static const vec<kernel_constraint> quantized_rows = make_rows({i8, u8});
  return is_quantized ? quantized_rows : float_rows;
}

}  // namespace nnx::formats::tflite

#pragma once

#include <algorithm>
#include <nnx/formats/tflite/kernels.hpp>

/// Selects the version of each builtin op that nnx creates. A lower version runs on more releases of the runtime.
namespace nnx::formats::tflite {

/// The version that introduced an op's kernel for `element`, which is int8 or int16.
inline int get_signed_kernel_version(std::string_view name, element_type element) {
  struct row {
    std::string_view op_names;
    int int8_version;
    int int16_version;
  };
  static constexpr row rows[]{{"CONV_2D", 3, 4},
                              {"DEPTHWISE_CONV_2D", 3, 5},
                              {"FULLY_CONNECTED", 4, 7},
                              {"QUANTIZE LEAKY_RELU", 1, 2},
                              {"HARD_SWISH PRELU ELU", 1, 1},
                              {"TILE BROADCAST_TO TRANSPOSE_CONV", 3, 3},
                              {"TRANSPOSE SUB", 2, 5},
                              {"RESHAPE", 1, 1},
                              {"MUL GATHER SPLIT SLICE MAXIMUM MINIMUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", 2, 4},
                              {"STRIDED_SLICE SPLIT_V", 2, 2}};
  const bool is_int16 = element == element_type::i16;
  for (const row& versions : rows) {
    if (is_one_of(name, versions.op_names)) return is_int16 ? versions.int16_version : versions.int8_version;
  }
  return is_int16 ? 3 : 2;
}

/// The version that introduced a layer's kernel for float activations and quantized `weights`.
inline int get_dynamic_range_version(std::string_view name, const quantization& weights) {
  if (name == "EMBEDDING_LOOKUP") return 4;
  if (name == "CONV_2D") return 5;
  if (name == "DEPTHWISE_CONV_2D") return 6;
  return weights.is_per_tensor() ? 9 : 12;  // FULLY_CONNECTED
}

/// The version that introduced the kernel for a quantized node.
inline int get_quantized_op_version(const tflite_graph& scope, const tflite_node& current) {
  const op& operation = current.op;
  const std::string_view name = operation.name;
  const element_type output_type = current.outputs[0].known.element;
  const quantization_ptr weights = operation.get_input_quantization(1);
  if (weights && output_type == element_type::f32) return get_dynamic_range_version(name, *weights);
  if (name == "DEQUANTIZE" && !operation.input_quantizations[0]->is_per_tensor()) return 5;
  const element_type element = name == "DEQUANTIZE" ? scope[current.inputs[0]].known.element : output_type;
  if (element == element_type::i16) return get_signed_kernel_version(name, element);
  // Version 3 of MUL allows a rescaling factor of 1 or more.
  const auto get_input_scale = [&](size_t index) { return operation.input_quantizations[index]->scales[0]; };
  if (name == "MUL" && get_input_scale(0) * get_input_scale(1) >= operation.output_quantizations[0]->scales[0])
    return 3;
  // The other uint8 kernels exist since version 1.
  if (element == element_type::u8 && name != "RELU" && name != "GELU") return 1;
  return get_signed_kernel_version(name, element);
}

/// The version that introduced the kernel for a node's element types.
inline int get_version_for_types(const tflite_graph& scope, const tflite_node& current) {
  using enum element_type;
  struct row {
    std::string_view op_name;
    size_t input_index;
    element_type element;
    int version;
  };
  static constexpr row rows[]{{"ADD", 0, i64, 4},
                              {"SUB", 0, i64, 4},
                              {"MUL", 0, i64, 5},
                              {"ABS", 0, i32, 5},
                              {"SIGN", 0, i32, 2},
                              {"RANGE", 0, i64, 2},
                              {"GATHER", 0, boolean, 3},
                              {"GATHER", 0, i8, 2},
                              {"GATHER_ND", 0, boolean, 5},
                              {"TRANSPOSE", 0, boolean, 3},
                              {"STRIDED_SLICE", 0, boolean, 3},
                              {"SPLIT", 1, i32, 3},
                              {"DEQUANTIZE", 0, f16, 3},
                              {"FLOOR_DIV", 0, f32, 2},
                              {"CAST", 0, u32, 2},
                              {"CAST", 0, i8, 3},
                              {"CAST", 0, u16, 4},
                              {"CAST", 0, f16, 5},
                              {"CAST", 0, f64, 5},
                              {"CAST", 0, i4, 6},
                              {"CAST", 0, bf16, 7}};
  int version = 1;
  for (const row& requirement : rows) {
    if (requirement.op_name != current.op.name) continue;
    const bool input_matches = scope[current.inputs[requirement.input_index]].known.element == requirement.element;
    const bool output_matches = current.op.name == "CAST" && current.outputs[0].known.element == requirement.element;
    if (input_matches || output_matches) version = std::max(version, requirement.version);
  }
  return version;
}

/// The version that introduced a node's ranks and options.
inline int get_version_for_features(const tflite_graph& scope, const tflite_node& current) {
  const op& operation = current.op;
  const std::string_view name = operation.name;
  const auto get_input = [&](size_t index) -> const fact& { return scope[current.inputs[index]].known; };
  const auto get_rank = [&](size_t index) { return get_input(index).has_rank() ? get_input(index).rank() : 0; };
  if (name == "TRANSPOSE" && get_rank(0) > 5) return 6;
  if (is_one_of(name, "TRANSPOSE STRIDED_SLICE PAD PADV2") && get_rank(0) > 4) return 4;
  if (is_one_of(name, "SUB MAXIMUM MINIMUM DIV") && std::max(get_rank(0), get_rank(1)) > 4)
    return name == "DIV" ? 2 : 3;
  if (name == "CONV_2D") {
    const dim& channel_count = get_input(0).size(3);
    const bool is_grouped = channel_count.is_static() && channel_count != get_input(1).size(3);
    return is_grouped ? 6 : 1;
  }
  if (name == "DEPTHWISE_CONV_2D")
    return operation.get_int("dilation_w", 1) != 1 || operation.get_int("dilation_h", 1) != 1 ? 2 : 1;
  if (name == "TRANSPOSE_CONV") return 3;  // the bias operand
  if (name == "FULLY_CONNECTED" && operation.get_bool("keep_dims")) return 5;
  if (name == "RESIZE_NEAREST_NEIGHBOR" && operation.get_bool("align_corners")) return 3;
  if (operation.get_bool("half_pixel")) return 3;
  return name == "BROADCAST_TO" ? 2 : 1;  // version 1 of BROADCAST_TO has another op code
}

/// The version from the source file, or else the lowest version that supports the node.
inline int get_op_version(const tflite_graph& scope, const tflite_node& current) {
  if (current.op.version != 0) return current.op.version;
  int version = std::max(get_version_for_types(scope, current), get_version_for_features(scope, current));
  if (current.op.is_quantized()) version = std::max(version, get_quantized_op_version(scope, current));
  return static_cast<int>(std::min<int64_t>(version, get_max_version(current.op.name)));
}

}  // namespace nnx::formats::tflite

#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <nnx/graph/tensor.hpp>

/// The field slots, enum codes and options tables of TFLite's schema.fbs.
namespace nnx::formats::tflite {

inline constexpr std::string_view file_identifier = "TFL3";
inline constexpr std::uint32_t schema_version = 3;

// clang-format off
// The field slots of each table. `count` is the number of slots that nnx knows; later ones are from a newer schema.
struct model_slot {
  enum : std::uint8_t {
    version, operator_codes, subgraphs, description, buffers, metadata_buffer, metadata, signature_defs, count = 10
  };
};
struct subgraph_slot { enum : std::uint8_t { tensors, inputs, outputs, operators, name, count = 6 }; };
struct tensor_slot {
  enum : std::uint8_t {
    shape, type, buffer, name, quantization, is_variable, sparsity, shape_signature, has_rank, external_buffer = 10,
    count
  };
};
struct operator_slot {
  enum : std::uint8_t {
    opcode_index, inputs, outputs, builtin_options_type, builtin_options, custom_options, custom_options_format,
    intermediates = 8, large_custom_options_offset, large_custom_options_size, builtin_options_2 = 12, count = 14
  };
};
struct operator_code_slot {
  enum : std::uint8_t { deprecated_builtin_code, custom_code, version, builtin_code, count };
};
struct buffer_slot { enum : std::uint8_t { data, offset, size, count }; };
struct quantization_slot {
  enum : std::uint8_t { min, max, scale, zero_point, details_type, details, quantized_dimension, count };
};
struct blockwise_slot { enum : std::uint8_t { scales, zero_points, block_size, count }; };
struct composite_slot { enum : std::uint8_t { name, decomposition_subgraph_index }; };
struct var_handle_slot { enum : std::uint8_t { container, shared_name }; };
struct sparsity_slot { enum : std::uint8_t { traversal_order, block_map, dim_metadata, count }; };
struct dim_metadata_slot {
  enum : std::uint8_t { format, dense_size, array_segments_type, array_segments, array_indices_type, array_indices };
};
struct signature_slot { enum : std::uint8_t { inputs, outputs, signature_key, subgraph_index = 4, count }; };
struct tensor_map_slot { enum : std::uint8_t { name, tensor_index, count }; };
struct metadata_slot { enum : std::uint8_t { name, buffer, count }; };

struct padding_code { enum : std::uint8_t { same, valid }; };
struct activation_code { enum : std::uint8_t { none, relu, relu_n1_to_1, relu6, tanh }; };
struct quantization_details_code { enum : std::uint8_t { none, custom, blockwise }; };
struct sparse_index_code { enum : std::uint8_t { none, int32_vector, uint16_vector, uint8_vector }; };
// clang-format on

/// Indexed by the TensorType code. RESOURCE and VARIANT map to `unknown`.
inline constexpr auto element_types = [] {
  using enum element_type;
  return std::array{f32, f16,     i32,     u8,  i64, string, boolean, i16, c64, i8,       f64,   c128,
                    u64, unknown, unknown, u32, u16, i4,     bf16,    i2,  u4,  f8e4m3fn, f8e5m2};
}();
inline constexpr int resource_type_code = 13;

inline element_type get_element_type(int64_t code) {
  return code >= 0 && code < std::ssize(element_types) ? element_types[code] : element_type::unknown;
}

/// The TensorType code of `element`. Declines a type that the schema lacks.
inline int get_type_code(element_type element) {
  const auto* found = std::ranges::find(element_types, element);
  if (found == element_types.end() || element == element_type::unknown)
    decline("TFLite has no tensors of type ", element);
  return static_cast<int>(found - element_types.begin());
}

/// The BuiltinOperator code of every custom op.
inline constexpr int custom_op_code = 32;

/// The tensor index of an absent optional input.
inline constexpr int64_t absent_tensor_index = -1;

/// Indexed by the BuiltinOperator code.
inline const vec<std::string_view>& get_builtin_names() {
  static const vec<std::string_view> names = split_text(
      "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR "
      "FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC "
      "LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX "
      "SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD "
      "UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
      "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE "
      "BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL "
      "LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT "
      "RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT "
      "UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR "
      "LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK "
      "ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 "
      "NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL "
      "PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS "
      "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE "
      "READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL "
      "GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
      "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE "
      "STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE "
      "STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE "
      "STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG "
      "STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT "
      "STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
      "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL "
      "STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE "
      "STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT "
      "STABLEHLO_CASE",
      ' ');
  return names;
}

/// Each value is the letter that stands for the type in the table of `find_option_layout`.
enum class option_type : char { uint8 = 'b', int32 = 'i', float32 = 'f', int32_list = 'l', uint8_list = 'v' };

struct option_field {
  /// Empty for a deprecated slot.
  std::string_view name;
  option_type type;
  double default_value;
};

/// An op's options table.
struct option_layout {
  /// The table's tag in the BuiltinOptions union.
  int union_tag = 0;
  /// Indexed by slot.
  vec<option_field> fields;
};

/// Parses a name, a colon, the letter of an `option_type` and an optional one-digit default, as in "dilation_w:i1".
inline option_field parse_option_field(std::string_view text) {
  const size_t colon = text.find(':');
  const int default_value = text.size() > colon + 2 ? text.back() - '0' : 0;
  return {text.substr(0, colon), static_cast<option_type>(text[colon + 1]), static_cast<double>(default_value)};
}

/// Returns null for a builtin op that has no options, or whose options nnx does not read.
inline const option_layout* find_option_layout(std::string_view op_name) {
  struct row {
    std::string_view op_names;
    int union_tag;
    std::string_view fields;
  };
  static constexpr row rows[]{
      {"CONV_2D", 1, "padding:b stride_w:i stride_h:i activation:b dilation_w:i1 dilation_h:i1 bias_type:b"},
      {"DEPTHWISE_CONV_2D", 2, "padding:b stride_w:i stride_h:i multiplier:i activation:b dilation_w:i1 dilation_h:i1"},
      {"AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", 5, "padding:b stride_w:i stride_h:i size_w:i size_h:i activation:b"},
      {"SVDF", 6, "rank:i function:b asymmetric:b"},
      {"RNN", 7, "function:b asymmetric:b"},
      {"FULLY_CONNECTED", 8, "activation:b shuffled:b keep_dims:b asymmetric:b bias_type:b quant_spec:v"},
      {"SOFTMAX", 9, "beta:f"},
      {"CONCATENATION", 10, "axis:i activation:b"},
      {"ADD", 11, "activation:b power_of_two:b1"},
      {"L2_NORMALIZATION", 12, "activation:b"},
      {"LOCAL_RESPONSE_NORMALIZATION", 13, "radius:i bias:f alpha:f beta:f"},
      {"LSTM", 14, "function:b cell_clip:f projection_clip:f is_basic:b asymmetric:b"},
      {"RESIZE_BILINEAR", 15, ":i :i align_corners:b half_pixel:b"},
      {"RESHAPE", 17, "shape:l"},
      {"SPACE_TO_DEPTH", 19, "block:i"},
      {"MUL", 21, "activation:b"},
      {"GATHER", 23, "axis:i batch_axes:i"},
      {"MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", 27, "keep_dims:b"},
      {"SUB", 28, "activation:b power_of_two:b1"},
      {"DIV", 29, "activation:b"},
      {"SQUEEZE", 30, "axes:l"},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", 31, "time_major:b function:b asymmetric:b"},
      {"STRIDED_SLICE", 32, "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_mask:i offset:b"},
      {"SPLIT", 35, "parts:i"},
      {"ARG_MAX", 40, "type:b"},
      {"TRANSPOSE_CONV", 49, "padding:b stride_w:i stride_h:i activation:b bias_type:b"},
      {"SPARSE_TO_DENSE", 50, "validate:b"},
      {"SHAPE", 55, "type:b"},
      {"CAST", 37, "from:b to:b"},
      {"ARG_MIN", 57, "type:b"},
      {"FAKE_QUANT", 58, "min:f max:f bits:i narrow:b"},
      {"PACK", 59, "count:i axis:i"},
      {"ONE_HOT", 61, "axis:i"},
      {"UNPACK", 64, "count:i axis:i"},
      {"BIDIRECTIONAL_SEQUENCE_LSTM", 69,
       "function:b cell_clip:f projection_clip:f merge:b time_major:b1 asymmetric:b"},
      {"BIDIRECTIONAL_SEQUENCE_RNN", 70, "time_major:b function:b merge:b asymmetric:b"},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", 71,
       "function:b cell_clip:f projection_clip:f time_major:b asymmetric:b diagonal:b"},
      {"RESIZE_NEAREST_NEIGHBOR", 74, "align_corners:b half_pixel:b"},
      {"LEAKY_RELU", 75, "alpha:f"},
      {"MIRROR_PAD", 77, "symmetric:b"},
      {"SPLIT_V", 79, "parts:i"},
      {"UNIQUE", 80, "type:b2"},
      {"REVERSE_SEQUENCE", 87, "time_axis:i batch_axis:i"},
      {"IF", 92, "first_body:i second_body:i"},
      {"WHILE", 93, "first_body:i second_body:i"},
      {"DEPTH_TO_SPACE", 94, "block:i"},
      {"BATCH_MATMUL", 101, "transpose_a:b transpose_b:b asymmetric:b"},
      {"CUMSUM", 102, "exclusive:b reverse:b"},
      {"CALL_ONCE", 103, "first_body:i"},
      {"CONV_3D CONV_3D_TRANSPOSE", 106,
       "padding:b stride_d:i stride_w:i stride_h:i activation:b dilation_d:i1 dilation_w:i1 dilation_h:i1"},
      {"GELU", 116, "tanh_form:b"},
  };
  static const std::map<std::string_view, option_layout> layouts = [] {
    std::map<std::string_view, option_layout> result;
    for (const auto& [op_names, union_tag, fields] : rows) {
      option_layout layout{union_tag, {}};
      for (const std::string_view field : split_text(fields, ' ')) layout.fields.push_back(parse_option_field(field));
      for (const std::string_view name : split_text(op_names, ' ')) result[name] = layout;
    }
    return result;
  }();
  const auto found = layouts.find(op_name);
  return found != layouts.end() ? &found->second : nullptr;
}

}  // namespace nnx::formats::tflite

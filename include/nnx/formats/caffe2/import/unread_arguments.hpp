#pragma once

#include <algorithm>
#include <nnx/formats/caffe2/traits.hpp>
#include <nnx/legalize/irrelevant_attributes.hpp>

/// The arguments that an import rule may leave unread: the irrelevant ones, and those at a listed default. Any other
/// unread argument makes its op unsupported, even if it is zero, because its default is unknown.
namespace nnx::formats::caffe2 {

inline constexpr auto irrelevant_argument_table = std::to_array<irrelevant_attributes>({
    // Kernel selection. Caffe2's model helpers also add these to ops that ignore them.
    {"algo convolution_transform_strategy cudnn_exhaustive_search cudnn_state deterministic enable_tensor_core "
     "exhaustive_search float16_compute force_algo force_algo_dgrad force_algo_fwd force_algo_wgrad is_test order "
     "shared_buffer use_cudnn ws_nbytes_limit"},
    // The reader has turned these into bodies.
    {"else_net then_net", "If"},
    // Caffe2 always behaves as if this were set.
    {"correct_transform_coords", "BBoxTransform GenerateProposals GenerateProposalsCPP"},
    // Training.
    {"momentum num_batches", "SpatialBN"},
    {"ratio seed", "Dropout"},
    // The inputs imply these.
    {"no_bias", "Conv Conv1D Conv2D Conv3D ConvTranspose Int8Conv Int8ConvRelu Int8ConvTranspose"},
    {"from_type", "Cast"},
    {"broadcast", "BatchMatMul"},
    {"kernel", "ChannelShuffle Int8ChannelShuffle"},
    // These matter only in the modes in which their rule reads them, or which it declines.
    {"angle_bound_hi angle_bound_lo angle_bound_on clip_angle_thresh",
     "BBoxTransform GenerateProposals GenerateProposalsCPP"},
    {"soft_nms_method soft_nms_min_score_thres soft_nms_sigma", "BoxWithNMSLimit"},
    {"axis axis_str broadcast", "Add And Div EQ GE GT Int8Add Int8AddRelu LE LT Mul NE Or Pow Sub Xor"},
    {"count_include_pad kernel kernel_h kernel_w kernels legacy_pad pads stride stride_h stride_w strides",
     "AveragePool AveragePool1D AveragePool2D AveragePool3D Int8AveragePool Int8AveragePoolRelu "
     "Int8MaxPool Int8MaxPoolRelu MaxPool MaxPool1D MaxPool2D MaxPool3D"},
    {"pads", "Conv Conv1D Conv2D Conv3D ConvTranspose Int8Conv Int8ConvRelu Int8ConvTranspose PadImage"},
    {"value", "PadImage"},
    {"axis tiles", "Tile"},
    {"height_scale width_scale", "Int8ResizeNearest ResizeNearest UpsampleBilinear"},
    {"Y_scale Y_zero_point", "Int8Dequantize"},
});

/// Integer arguments that a rule may leave unread if they equal `default_value`. Spaces separate the names.
struct argument_defaults {
  std::string_view names;
  std::string_view op_types;
  /// For a list, the value of each element.
  int64_t default_value;
};

inline constexpr std::string_view pool_op_types =
    "AveragePool AveragePool1D AveragePool2D AveragePool3D Int8AveragePool Int8AveragePoolRelu Int8MaxPool "
    "Int8MaxPoolRelu MaxPool MaxPool1D MaxPool2D MaxPool3D";

inline constexpr auto argument_default_table = std::to_array<argument_defaults>({
    // The rule for a global pool reads no window.
    {"pad pad_b pad_l pad_r pad_t", pool_op_types, 0},
    {"dilation dilation_h dilation_w dilations", pool_op_types, 1},
    {"global_pooling", "Conv Conv1D Conv2D Conv3D Int8Conv Int8ConvRelu", 0},
    // `adj` takes precedence over these.
    {"adj_h adj_w adjs", "ConvTranspose Int8ConvTranspose", 0},
    {"legacy_pad", "PadImage", 0},
    // The rule reads this only if the op has an input.
    {"input_as_shape", "ConstantFill", 0},
    // The rule reads this only together with `Y_scale`.
    {"Y_zero_point",
     "Int8ChannelShuffle Int8Concat Int8Flatten Int8MaxPool Int8MaxPoolRelu Int8Relu Int8Reshape Int8ResizeNearest "
     "Int8Slice Int8Transpose",
     0},
});

inline bool is_at_listed_default(std::string_view op_type, const argument& entry) {
  if (!entry.int_value && entry.ints.empty()) return false;
  return std::ranges::any_of(argument_default_table, [&](const argument_defaults& row) {
    return is_one_of(entry.name, row.names) && is_one_of(op_type, row.op_types) &&
           (entry.int_value ? *entry.int_value == row.default_value : all_equal(entry.ints, row.default_value));
  });
}

inline void check_unread_arguments(const op& operation, const attribute_tracker& tracker) {
  for (const argument& entry : operation.arguments) {
    if (tracker.is_read(&entry) || is_irrelevant(irrelevant_argument_table, operation.type, entry.name) ||
        is_at_listed_default(operation.type, entry))
      continue;
    op::throw_unread_attribute(entry.name,
                               format_argument_value(entry) + "; if it does not affect the op, remove it from the net");
  }
}

}  // namespace nnx::formats::caffe2

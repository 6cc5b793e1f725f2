#pragma once

#include <array>
#include <nnx/formats/caffe/text_message.hpp>
#include <nnx/legalize/irrelevant_attributes.hpp>

/// The fields that an import rule may leave unread. Any other unread field makes its layer unsupported, whatever its
/// value: it may come from a fork of Caffe, so its default is unknown.
namespace nnx::formats::caffe {

/// The second member of a row lists the full names of the messages that it applies to.
inline constexpr auto irrelevant_field_table = std::to_array<irrelevant_attributes>({
    // Training, logging and kernel selection.
    {"bias_filler debug_info engine filler force_nd_im2col loss_param scale_filler weight_filler"},
    {"moving_average_fraction", "batch_norm_param"},
    {"stable_prod_grad", "eltwise_param"},
    {"save_file save_output_param visualize visualize_threshold", "detection_output_param"},
    // These matter only in the modes in which their rule reads them.
    {"dropout_ratio", "dropout_param"},
    {"num_axes", "bias_param scale_param"},
    {"bias_term group num_output", "convolution_param"},
    {"ceil_mode pad pad_h pad_w round_mode stride stride_h stride_w", "pooling_param"},
    {"eps", "mvn_param"},
    {"height width", "interp_param"},
    {"pad_out_h pad_out_w scale_h scale_w", "upsample_param"},
    {"max mean min sparse std variance_norm", "data_filler"},
});

/// Declines if one of `fields`, at any depth, is neither read nor irrelevant.
inline void check_unread_fields(std::string_view message_name, const vec<text_field>& fields,
                                const attribute_tracker& tracker) {
  for (const text_field& field : fields) {
    if (is_irrelevant(irrelevant_field_table, message_name, field.name)) continue;
    if (field.type == text_field::kind::message) {
      check_unread_fields(field.name, field.fields, tracker);
    } else if (!tracker.is_read(&field)) {
      attribute_reader::throw_unread_attribute(
          cat(message_name, ".", field.name),
          escape_control_characters(field.value) + "; if it does not affect the layer, remove it from the .prototxt");
    }
  }
}

}  // namespace nnx::formats::caffe

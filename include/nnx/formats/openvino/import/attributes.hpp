#pragma once

#include <nnx/formats/openvino/traits.hpp>
#include <nnx/legalize/irrelevant_attributes.hpp>

namespace nnx::formats::openvino {

/// The attributes that have no effect whenever a rule does not read them. The layer types are in lower case, since the
/// runtime ignores their case.
inline constexpr auto ignorable_attributes = std::to_array<irrelevant_attributes>({
    // Performance hints, on any layer.
    {"PrimitivesPriority alt_width"},
    // `auto_pad` overrides them.
    {"pads_begin pads_end",
     "convolution groupconvolution convolutionbackpropdata groupconvolutionbackpropdata "
     "deformableconvolution maxpool avgpool"},
    // Older opsets have no dilation.
    {"dilations", "maxpool avgpool"},
    // They describe the second output, which may be unused.
    {"axis index_element_type", "maxpool adaptivemaxpool"},
    // The weights determine the hidden size, and the supported activations have no parameters.
    {"hidden_size activations_alpha activations_beta", "rnncell grucell lstmcell rnnsequence grusequence lstmsequence"},
    // It selects the generator, and applies to seeded sequences.
    {"alignment", "randomuniform"},
    // The core op is always stable.
    {"stable", "topk"},
    {"index_element_type count_element_type", "unique"},
    // The reader has already turned them into an input port.
    {"variable_id variable_type variable_shape", "readvalue"},
    // Each applies only to some element types, shapes or modes.
    {"m_pythondiv", "divide"},
    {"mode", "round"},
    {"allow_axis_skip", "squeeze"},
    {"eps_mode across_channels", "mvn"},
    {"use_init_val", "scatterelementsupdate"},
    {"antialias nearest_mode coordinate_transformation_mode align_corners", "interpolate"},
    {"anchors num mask axis end_axis", "regionyolo"},
    {"fixed_ratio", "priorbox"},
    {"step", "priorboxclustered"},
    // The inputs determine the number of classes. The others apply to boxes in pixels and to two-stage detectors.
    {"num_classes input_height input_width objectness_score", "detectionoutput"},
});

/// Throws `unsupported` if the import rule has skipped an attribute that may affect the result.
inline void check_unread_attributes(const op& operation, const attribute_tracker& tracker) {
  if (operation.may_have_undefined_attributes) return;
  for (const attribute& entry : operation.attributes) {
    if (tracker.is_read(&entry) || entry.text.empty()) continue;
    if (!is_irrelevant(ignorable_attributes, to_lower_case(operation.type), entry.name))
      op::throw_unread_attribute(entry.name, quote(entry.text));
  }
}

}  // namespace nnx::formats::openvino

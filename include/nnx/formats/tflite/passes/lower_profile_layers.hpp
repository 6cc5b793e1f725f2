#pragma once

#include <nnx/formats/tflite/check_profile.hpp>
#include <nnx/formats/tflite/export/rule.hpp>
#include <nnx/passes/rewrite.hpp>

/// Rewrites of whole layers for the `gpu` and `micro` profiles. They run before layout optimization and integer fusion.
namespace nnx::formats::tflite {

/// Replaces a preserved op of a TFLite source by its core ops if the profile's runtime cannot run it.
struct expand_unsupported_source_op {
  static constexpr std::string_view name = "expand_unsupported_source_op";
  tflite_profile profile;

  patch operator()(const node_call& node) const {
    const auto* foreign = node.as<ops::foreign>();
    const op* source_op = foreign != nullptr ? foreign->get_source<tflite_traits>() : nullptr;
    if (source_op == nullptr || !foreign->expand) return {};
    const op_signature signature = get_op_signature(*source_op, node.owner().target(), node.node());
    return find_profile_violation(profile, signature).empty() ? patch{} : foreign->decompose(node);
  }
};

/// Lowers a 3D convolution to a sum of 2D convolutions, one for each depth index of the filter. The output's depth
/// axis is merged into the batch axis meanwhile.
inline value lower_conv_3d(const ops::conv& conv, const call& node) {
  constexpr int64_t depth_axis = 2;
  const value weights = node[1];
  const value bias = node[2];
  const integers shape = node[0].sizes();
  const window window_3d = conv.window.with_explicit_padding(shape);
  window window_2d = window_3d;
  for (integers* list :
       {&window_2d.size, &window_2d.strides, &window_2d.dilations, &window_2d.before, &window_2d.after})
    list->erase(list->begin());
  const value x = make_pad(node[0], {window_3d.before[0], 0, 0}, {window_3d.after[0], 0, 0});
  const int64_t output_depth = window_3d.get_output_size(0, shape[depth_axis]).value();
  const int64_t stride = window_3d.strides[0];
  value sum;
  for (int64_t index = 0; index < window_3d.size[0]; ++index) {
    const int64_t begin = index * window_3d.dilations[0];
    const value planes = make_slice(x, depth_axis, begin, begin + (output_depth - 1) * stride + 1, stride);
    const value images =
        make_reshape(move_axis(planes, depth_axis, 1), {shape[0] * output_depth, shape[1], shape[3], shape[4]});
    const value filter = make_squeeze(make_slice(weights, depth_axis, index, index + 1), {depth_axis});
    const value term = make(ops::conv{window_2d, conv.groups}, {images, filter, index == 0 ? bias : value()});
    sum = sum ? sum + term : term;
  }
  return move_axis(make_dynamic_reshape(sum, {shape[0], output_depth, make_shape(sum, 1)}), 1, depth_axis);
}

/// Decomposes the layers that neither TFLite Micro nor the GPU delegate has.
struct lower_profile_layers {
  static constexpr std::string_view name = "lower_profile_layers";
  static constexpr std::string_view op_names = "loop local_response_norm conv conv_transpose";
  tflite_profile profile;

  patch operator()(const node_call& node) const {
    if (profile == tflite_profile::cpu) return {};
    // The GPU delegate has no loops, and TFLite Micro cannot grow a loop's scan outputs.
    if (const auto* loop = node.as<ops::loop>()) return loop->decompose(node);
    if (const auto* norm = node.as<ops::local_response_norm>()) return norm->decompose(node);
    if (const auto* conv = node.as<ops::conv>(); conv != nullptr && conv->window.rank() == 3)
      return {lower_conv_3d(*conv, node)};
    if (const auto* conv = node.as<ops::conv_transpose>(); conv != nullptr && conv->window.rank() == 3)
      return {lower_conv_transpose_by_dilation(*conv, node)};
    return {};
  }
};

}  // namespace nnx::formats::tflite

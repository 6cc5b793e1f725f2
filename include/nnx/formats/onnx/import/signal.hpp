#pragma once

#include <nnx/formats/onnx/import/rule.hpp>
#include <nnx/ops/fourier.hpp>
#include <numbers>

namespace nnx::formats::onnx {

/// The axis is an attribute before opset 20, and an input from then on.
inline int64_t get_dft_axis(const source_node& node) {
  if (node.op.version < 20) return node.op.get_int("axis", 1);
  const value axis = node[2];
  return axis ? axis.constant().item<int64_t>() : -2;
}

inline values import_dft(const source_node& node) {
  const value x = node[0];
  const value dft_length = node[1];
  const int64_t axis = x.axis(get_dft_axis(node));
  fourier_plan plan{x.size(axis).value(), node.op.get_bool("inverse"), node.op.get_bool("onesided")};
  if (plan.inverse && plan.one_sided) plan.length = 2 * (plan.length - 1);
  if (dft_length) plan.length = dft_length.constant().item<int64_t>();
  return {move_axis(make_fourier_transform(move_axis(x, axis, -2), plan), -2, axis)};
}

inline values import_stft(const source_node& node) {
  const value step = cast_to_i64_list(node[1]);
  const value window = node[2];
  const value frame_length = node[3];
  const int64_t length = frame_length ? frame_length.constant().item<int64_t>() : window.size(0).value();
  const value signal = node[0].rank() == 2 ? make_unsqueeze(node[0], {2}) : node[0];
  const value starts = make_range((make_dim(signal, 1) - length) / step + 1) * step;
  const value frames =
      make_gather(signal, 1, make_unsqueeze(starts, {1}) + make_range(node.owner().make_i64_list({length})));
  const fourier_plan plan{.length = length, .inverse = false, .one_sided = node.op.get_bool("onesided", true)};
  return {make_fourier_transform(window ? frames * make_unsqueeze(window, {1}) : frames, plan)};
}

/// Imports the window function `a - b cos(t) + c cos(2t)` over one period.
inline values import_cosine_window(const source_node& node, double a, double b, double c) {
  const value length = cast_to(reshape_to_scalar(node[0]), element_type::f32);
  const value angles =
      make_range(length) * (2 * std::numbers::pi / (node.op.get_bool("periodic", true) ? length : length - 1));
  return {cast_to(a - ops::cos(angles) * b + ops::cos(angles * 2) * c,
                  node.op.get_element_type("output_datatype", element_type::f32))};
}

inline values import_hamming_window(const source_node& node) {
  if (node.op.version < 29) return import_cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return import_cosine_window(node, node.op.real("alpha", 0.54F), node.op.real("beta", 0.46F), 0);
}

/// Each column is a triangle over three consecutive band edges. The edges are rounded down to whole spectrogram bins,
/// so they are computed in float64.
inline values import_mel_weight_matrix(const source_node& node) {
  constexpr double break_frequency = 700;
  const auto get_scalar = [&](size_t index) { return cast_to(reshape_to_scalar(node[index]), element_type::f64); };
  const value edge_count = cast_to_i64_list(node[0]) + 2;
  const value dft_length = get_scalar(1);
  const value sample_rate = get_scalar(2);
  const value low = ops::log(get_scalar(3) / break_frequency + 1);
  const value high = ops::log(get_scalar(4) / break_frequency + 1);
  const value steps = cast_to(make_range(edge_count), element_type::f64) / cast_to(edge_count, element_type::f64);
  // The first edge is exact, since it often falls on a bin.
  const value frequencies =
      where(steps > 0, (ops::exp(steps * (high - low) + low) - 1) * break_frequency, get_scalar(3));
  const value edges = cast_to(ops::floor((dft_length + 1) * frequencies / sample_rate), element_type::f32);
  const value left = make_slice(edges, 0, 0, -2);
  const value center = make_slice(edges, 0, 1, -1);
  const value right = make_slice(edges, 0, 2, slice_to_end);
  const value bins = make_unsqueeze(cast_to(make_range(cast_to_i64_list(node[1]) / 2 + 1), element_type::f32), {1});
  const value width = ops::max(where(bins < center, center - left, right - center), 1.0);
  return {cast_to(ops::relu(1 - ops::abs(bins - center) / width),
                  node.op.get_element_type("output_datatype", element_type::f32))};
}

inline void add_signal_rules(import_table& table) {
  table.add({
      {"DFT", import_dft},
      {"STFT", import_stft},
      {"HannWindow", [](const source_node& node) { return import_cosine_window(node, 0.5, 0.5, 0); }},
      {"HammingWindow", import_hamming_window},
      {"MelWeightMatrix", import_mel_weight_matrix},
      {"BlackmanWindow", [](const source_node& node) { return import_cosine_window(node, 0.42, 0.5, 0.08); }},
  });
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/ops/detection.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/recurrent.hpp>
#include <nnx/ops/resize.hpp>

/// Semantics of OpenVINO's layers that both the import rules and the export rules depend on.
namespace nnx::formats::openvino {

/// The values of a scatter's `reduction` attribute, in the order of `scatter_reduction`.
inline constexpr std::string_view reduction_names = "none sum prod max min";

/// A row of DetectionOutput holds the image index, the class, the score and four coordinates.
inline constexpr int64_t detection_row_size = 7;
inline constexpr int64_t box_coordinate_count = 4;

/// The number of output rows that DetectionOutput has for each image.
inline int64_t count_detection_rows(const ops::detection_output& detector, int64_t prior_count) {
  if (detector.max_detection_count > 0) return detector.max_detection_count;
  return checked_multiply(detector.max_candidate_count > 0 ? detector.max_candidate_count : prior_count,
                          detector.class_count);
}

/// The input indices that a nearest Interpolate with aligned corners reads along an axis, or nothing if they equal
/// those of `resize`. The runtime divides the sizes before it multiplies by the index, which can round a tie
/// differently.
inline std::optional<integers> find_deviating_nearest_indices(const ops::resize& resize, const dim& input_size,
                                                              const dim& output_size) {
  if (resize.mode != interpolation::nearest || resize.align != alignment::align_corners || !input_size.is_static() ||
      !output_size.is_static() || output_size.value() < 2)
    return std::nullopt;
  const int64_t last_index = input_size.value() - 1;
  const float step = static_cast<float>(last_index) / static_cast<float>(output_size.value() - 1);
  integers indices(check_list_length(output_size.value()));
  for (int64_t i = 0; i < output_size.value(); ++i)
    indices[i] = std::min(static_cast<int64_t>(resize.round_coordinate(static_cast<float>(i) * step)), last_index);
  if (indices == resize.get_axis_samples(0, input_size.value(), output_size.value(), 1).indices[0]) return std::nullopt;
  return indices;
}

/// OpenVINO's LRN kernels disagree on a window of even size, and the CPU plugin truncates the bias to an integer.
inline bool is_lrn_well_defined(const ops::local_response_norm& norm) {
  return norm.size % 2 != 0 && norm.bias == std::floor(norm.bias);
}

/// In the order of `cell_type`.
inline constexpr std::array<std::string_view, 3> cell_names{"RNN", "GRU", "LSTM"};

/// OpenVINO orders an LSTM's gates as forget, input, candidate, output. Element `i` of a permutation is the source
/// index of gate `i` of the result.
using gate_permutation = std::array<int64_t, 4>;
inline constexpr gate_permutation gates_from_core{2, 0, 3, 1};
inline constexpr gate_permutation gates_to_core{1, 3, 0, 2};

/// An LSTM has a hidden state and a cell state. The other cells have only a hidden state.
constexpr size_t count_states(cell_type cell) { return cell == cell_type::lstm ? 2 : 1; }

/// The default for element `index` of the `activations` attribute.
inline gate_function get_default_activation(cell_type cell, int64_t index) {
  return index == 0 && cell != cell_type::simple ? gate_function::sigmoid : gate_function::tanh;
}

/// Converts a recurrent layer's results between the core's layout and OpenVINO's, which has the batch axis first.
inline values transpose_recurrent_results(values results) {
  for (value& result : results)
    result = make_transpose(result, result.rank() == 4 ? integers{2, 1, 0, 3} : integers{1, 0, 2});
  return results;
}

/// Reorders the gates along axis 1 of an LSTM's weights or biases. Other cells have the same order in both dialects.
inline value permute_gates(value x, cell_type cell, const gate_permutation& permutation) {
  if (cell != cell_type::lstm) return x;
  const int64_t hidden_size = x.size(1).value() / std::ssize(permutation);
  integers rows;
  for (const int64_t gate : permutation) rows.append(make_index_range(gate * hidden_size, (gate + 1) * hidden_size));
  return make_gather(x, 1, rows);
}

}  // namespace nnx::formats::openvino

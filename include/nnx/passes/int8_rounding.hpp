#pragma once

#include <nnx/eval/layerwise_evaluator.hpp>
#include <nnx/kernels/error_compensation.hpp>
#include <nnx/passes/int8_plan.hpp>
#include <nnx/passes/weight_quantization.hpp>
#include <numbers>
#include <unordered_map>

/// Rounds the weights of layers so that their outputs on the calibration samples change least.
namespace nnx::detail {

/// The int8 weights of a layer, and the bias that cancels the mean error of its output.
struct rounded_layer {
  tensor weights{};
  vec<float> scales{};
  vec<double> bias{};
};

using rounded_layers = std::unordered_map<node_id, rounded_layer>;

/// For each output channel of the layer `id`, the real weight that the integer `max_weight` stands for.
inline vec<float> compute_weight_limits(const int8_plan& plan, node_id id, double max_weight) {
  // Half of the range of int32, so that the accumulator can still hold the products.
  constexpr double max_quantized_bias = 1 << 30;
  const node_call node = plan.get_node(id);
  const auto* conv_transpose = node.as<ops::conv_transpose>();
  const bool is_per_channel = conv_transpose == nullptr || conv_transpose->groups == 1;
  vec<float> limits = compute_max_magnitudes(
      node[1].constant(), is_per_channel ? get_output_channel_axis(node.node().op, node[1].rank()) : std::nullopt);
  const float input_scale = plan.get_parameters(node[0].id()).scales[0];
  const vec<double> bias = node[2] ? node[2].constant().to_vector<double>() : vec<double>();
  // A channel whose weights are almost zero gets a larger scale, so that its bias fits.
  for (size_t i = 0; i < bias.size(); ++i) {
    float& limit = limits[i % limits.size()];
    limit = std::max(limit, static_cast<float>(std::abs(bias[i]) / max_quantized_bias / input_scale * max_weight));
  }
  for (const float limit : limits) {
    if (!std::isfinite(limit)) fail(node.node().description(), " has a weight or a bias that is not finite");
  }
  return limits;
}

/// A subset of the vectors that a layer's matrix is multiplied with. Each has the columns of all groups.
class layer_inputs {
 public:
  layer_inputs(const int8_layer& layer, size_t sample_count)
      : vector_size(layer.get_column_count() * layer.group_count),
        layer_(layer),
        vectors_per_sample_(
            ceil_divide(dim(std::clamp(max_element_count / vector_size, min_vector_count, max_vector_count)),
                        static_cast<int64_t>(sample_count))
                .value()) {}

  /// With fewer vectors, a fit to them would harm other inputs.
  static constexpr int64_t min_vector_count = 16;
  const int64_t vector_size;
  vec<float> elements;

  int64_t get_vector_count() const { return std::ssize(elements) / vector_size; }

  void add_sample(const tensor& content) {
    const tensor x = content.as(element_type::f32);
    if (const auto* conv = layer_.node.as<ops::conv>()) return add_windows(x, conv->window);
    for (const int64_t index : select_indices(x.element_count() / vector_size))
      elements.append(x.data<float>() + index * vector_size, x.data<float>() + (index + 1) * vector_size);
  }

  vec<double> compute_means() const {
    vec<double> means(vector_size);
    for (const float* vector = elements.begin(); vector != elements.end(); vector += vector_size)
      std::transform(means.begin(), means.end(), vector, means.begin(), std::plus());
    for (double& mean : means) mean /= static_cast<double>(get_vector_count());
    return means;
  }

  void clip_elements(const interval& range) {
    for (float& element : elements) element = static_cast<float>(std::clamp<double>(element, range.low, range.high));
  }

  void round_elements(double scale) {
    for (float& element : elements) element = static_cast<float>(std::rint(element / scale) * scale);
  }

 private:
  static constexpr int64_t max_vector_count = 4096;
  static constexpr int64_t max_element_count = int64_t{1} << 24U;

  /// Multiples of the golden ratio spread evenly, and do not align with the rows of an image as a stride would.
  integers select_indices(int64_t count) const {
    if (count <= vectors_per_sample_) return make_index_range(0, count);
    integers indices;
    for (int64_t i = get_vector_count(); std::ssize(indices) < vectors_per_sample_; ++i)
      indices.push_back(
          static_cast<int64_t>(std::fmod(static_cast<double>(i) * std::numbers::phi, 1) * static_cast<double>(count)));
    return indices;
  }

  void add_windows(const tensor& x, const window& layer_window) {
    const window resolved = layer_window.resolve_padding(to_dims(x.shape()));
    const kernel::window_geometry geometry = get_window_geometry(resolved);
    const integers input_sizes = kernel::get_spatial_sizes(x.shape());
    const integers output_sizes = kernel::get_spatial_sizes(get_static_sizes(resolved.get_output_shape(fact(x), 1)));
    const int64_t area = product(input_sizes);
    const int64_t position_count = product(output_sizes);
    for (const int64_t index : select_indices(x.shape()[0] * position_count)) {
      elements.resize(elements.size() + vector_size);
      kernel::im2col<float>(
          x.slice_rows(index / position_count, 1).data<std::byte>(), x.shape()[1], area,
          kernel::compute_window_indices(geometry, input_sizes, output_sizes, index % position_count, 1),
          reinterpret_cast<std::byte*>(elements.end() - vector_size));
    }
  }

  const int8_layer& layer_;
  int64_t vectors_per_sample_;
};

/// Rounds `matrix` to `grids`, which has one entry for each row. Errors are compensated within spans of columns, which
/// keeps the time linear in the number of weights.
inline vec<std::int8_t> round_with_compensation(const int8_layer& layer, const float* matrix,
                                                const vec<kernel::block_grid>& grids, const layer_inputs& inputs) {
  constexpr int64_t max_span_size = 1024;
  const int64_t column_count = layer.get_column_count();
  const int64_t span_size =
      ceil_divide(dim(column_count), ceil_divide(dim(column_count), max_span_size).value()).value();
  const int64_t row_count = layer.row_count / layer.group_count;
  vec<std::int8_t> result(layer.row_count * column_count);
  for (int64_t group = 0; group < layer.group_count; ++group) {
    const kernel::block_grid* group_grids = grids.data() + group * row_count;
    for (int64_t first = 0; first < column_count; first += span_size) {
      const int64_t size = std::min(span_size, column_count - first);
      const auto get_offset = [&](int64_t row) { return (group * row_count + row) * column_count + first; };
      kernel::input_moments moments(size);
      for (int64_t i = 0; i < inputs.get_vector_count(); ++i)
        moments.add_vectors(inputs.elements.data() + i * inputs.vector_size + group * column_count + first, 1);
      vec<float> weights;
      for (int64_t row = 0; row < row_count; ++row)
        weights.append(matrix + get_offset(row), matrix + get_offset(row) + size);
      vec<std::uint8_t> levels(weights.size());
      // Without vectors, the compensator rounds to the nearest level.
      kernel::input_moments no_moments(moments.is_finite() ? 0 : size);
      kernel::error_compensator(no_moments.size == 0 ? moments : no_moments)
          .round_rows(weights.data(), row_count, group_grids, size, levels.data());
      for (int64_t row = 0; row < row_count; ++row) {
        for (int64_t i = 0; i < size; ++i)
          result[get_offset(row) + i] = static_cast<std::int8_t>(levels[row * size + i] - group_grids[row].zero_point);
      }
    }
  }
  return result;
}

/// Returns the weights of `layer` with error compensation, and its corrected bias. It rounds `inputs` as the plan does.
inline rounded_layer round_layer(const int8_plan& plan, const int8_layer& layer, layer_inputs& inputs) {
  constexpr float min_scale = 1e-12F;
  const node_id id = layer.node.output().id().node;
  const auto max_weight = static_cast<float>(plan.get_max_weight(layer));
  const value bias = layer.node[2];
  rounded_layer result{.scales = compute_weight_limits(plan, id, max_weight),
                       .bias = bias ? bias.constant().to_vector<double>() : vec<double>(layer.row_count)};
  vec<kernel::block_grid> grids;
  for (float& scale : result.scales) {
    scale = std::max(scale / max_weight, min_scale);
    grids.push_back({scale, max_weight, 2 * max_weight});
  }
  const quantization input_parameters = plan.get_parameters(layer.node[0].id());
  // Correcting for a clipped outlier would spread its error to all other samples.
  if (plan.has_quantized_inputs(id)) inputs.clip_elements(get_representable_range(input_parameters, element_type::i8));
  const vec<double> exact_means = inputs.compute_means();
  if (plan.has_quantized_inputs(id)) inputs.round_elements(input_parameters.scales[0]);
  const vec<double> rounded_means = inputs.compute_means();

  const tensor matrix = layer.read_matrix();
  const float* weights = matrix.data<float>();
  const vec<std::int8_t> levels = round_with_compensation(layer, weights, grids, inputs);
  const int64_t column_count = layer.get_column_count();
  for (int64_t row = 0; row < layer.row_count; ++row) {
    const int64_t first_mean = layer.get_first_channel(row) * layer.tap_count;
    for (int64_t i = 0, index = row * column_count; i < column_count; ++i, ++index) {
      result.bias[row] += weights[index] * exact_means[first_mean + i] -
                          levels[index] * double{result.scales[row]} * rounded_means[first_mean + i];
    }
  }
  result.weights = layer.restore_layout(tensor::of(matrix.shape(), levels));
  return result;
}

/// Rounds each layer that the samples give enough inputs. `count_step` is called once for each quantized layer.
inline rounded_layers round_layers(const int8_plan& plan, const vec<named_tensors>& feeds,
                                   function_ref<void()> count_step) {
  const auto get_input = [&](node_id id) { return plan.get_model()[id].inputs[0]; };
  vec<node_id> layers = plan.list_quantized_layers();
  std::ranges::stable_sort(layers, {}, [&](node_id id) { return get_input(id).key(); });
  value_ids targets;
  for (const node_id id : layers) targets.push_back(get_input(id));
  layerwise_evaluator evaluator(plan.get_model(), feeds, targets);
  rounded_layers results;
  for (const node_id id : layers) {
    if (const std::optional<int8_layer> layer = plan.find_adjustable_layer(id)) {
      layer_inputs inputs(*layer, feeds.size());
      evaluator.visit_samples(get_input(id), [&](const tensor& content) { inputs.add_sample(content); });
      if (inputs.get_vector_count() >= layer_inputs::min_vector_count) results[id] = round_layer(plan, *layer, inputs);
    }
    count_step();
  }
  return results;
}

}  // namespace nnx::detail

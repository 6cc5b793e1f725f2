#pragma once

#include <nnx/passes/int8_channel_groups.hpp>
#include <unordered_map>

namespace nnx::detail {

/// All channels of a tensor share one scale, so a narrow channel gets few levels. This class scales such channels up,
/// and the weights that read them down, as far as that lowers the estimated noise of the layers.
class channel_equalizer {
 public:
  explicit channel_equalizer(const int8_plan& plan) : plan_(plan), groups_(channel_group_finder(plan).find_groups()) {
    for (const channel_group& group : groups_) {
      for (const value_id member : group.members) {
        if (!plan.has_fused_activation(member)) statistics_[member.key()].axis = group.axis;
      }
    }
  }

  bool has_groups() const { return !groups_.empty(); }

  /// Call it with each value of each evaluation of the plan's model.
  void observe(value_id id, const tensor& content) {
    if (const auto entry = statistics_.find(id.key()); entry != statistics_.end()) entry->second.update(content);
  }

  /// Rewrites the plan's model, which invalidates the plan.
  void equalize(builder& build) const {
    vec<std::pair<use, value_id>> scheduled_inputs;
    for (const channel_group& group : groups_) {
      const vec<float> factors = select_factors(group);
      if (factors.empty()) continue;
      for (const node_id id : group.consumers) divide_input_channels(*plan_.find_adjustable_layer(id), factors);
      for (const node_id id : group.producers) multiply_output_channels(plan_.get_node(id), factors);
      if (group.producers.empty()) {
        const value x(build, group.members[0]);
        build.source = build.target()[group.consumers[0]].source;
        const value scaled = x * build.constant(align_factors(factors, 0, x.rank() - group.axis));
        for (const node_id id : group.consumers) scheduled_inputs.emplace_back(use{id, 0}, scaled.id());
      } else {
        // A name would claim that the tensor equals the source's.
        for (const value_id member : group.members) build.target()[member].name.clear();
      }
    }
    for (const auto& [consumer, replacement] : scheduled_inputs) build.target().set_input(consumer, replacement);
    build.target().eliminate_dead_nodes();
  }

 private:
  /// Returns no factors if none are worth applying.
  vec<float> select_factors(const channel_group& group) const {
    const vec<double> fractions = compute_range_fractions(group);
    if (fractions.empty()) return {};
    // An exponent of 1 would leave no headroom for inputs that differ from the samples.
    vec<vec<float>> candidates;
    for (const double exponent : {0.0, 0.25, 0.5, 0.65, 0.8}) {
      vec<float>& factors = candidates.emplace_back();
      for (const double fraction : fractions) factors.push_back(static_cast<float>(std::pow(fraction, -exponent)));
    }
    vec<double> relative_noise(candidates.size());
    for (const node_id id : group.consumers) {
      const vec<double> noise = estimate_noise(id, candidates);
      if (!std::isnormal(noise[0])) return {};
      for (size_t i = 0; i < noise.size(); ++i) relative_noise[i] += noise[i] / noise[0];
    }
    // A new op costs time, so it must gain more.
    const double max_ratio = group.producers.empty() ? 0.7 : 0.9;
    const auto* best = std::ranges::min_element(relative_noise);
    return *best < max_ratio * relative_noise[0] ? candidates[best - relative_noise.begin()] : vec<float>();
  }

  /// For each channel, the largest fraction of a member's range that it may reach. Empty if the samples do not tell.
  vec<double> compute_range_fractions(const channel_group& group) const {
    constexpr int64_t min_element_count = 32;
    constexpr double headroom = 1.25;
    constexpr double min_fraction = 1e-3;
    vec<double> fractions;
    int64_t element_count = 0;
    for (const value_id member : group.members) {
      const auto entry = statistics_.find(member.key());
      if (entry == statistics_.end()) continue;
      const vec<interval>& ranges = entry->second.ranges;
      const interval total = join_ranges(ranges, vec<float>(ranges.size(), 1));
      if (!std::isnormal(total.width())) return {};
      element_count = std::max(element_count, entry->second.count);
      fractions.resize(ranges.size());
      for (size_t i = 0; i < ranges.size(); ++i) {
        fractions[i] = std::max({fractions[i], ranges[i].high > 0 ? ranges[i].high / total.high : 0,
                                 ranges[i].low < 0 ? ranges[i].low / total.low : 0});
      }
    }
    if (element_count < min_element_count) return {};
    // A channel that the samples hardly activate may still respond to other inputs.
    vec<double> sorted = fractions;
    std::ranges::sort(sorted);
    const double floor = std::max(sorted[sorted.size() / 2] / 4, min_fraction);
    for (double& fraction : fractions) fraction = std::clamp(fraction * headroom, floor, 1.0);
    return fractions;
  }

  static interval join_ranges(const vec<interval>& ranges, const vec<float>& factors) {
    interval total{0, 0};
    for (size_t i = 0; i < ranges.size(); ++i)
      total = {std::min(total.low, ranges[i].low * factors[i]), std::max(total.high, ranges[i].high * factors[i])};
    return total;
  }

  /// For each of `candidates`, the power of the noise in the layer's output from rounding its input and its weights.
  vec<double> estimate_noise(node_id id, const vec<vec<float>>& candidates) const {
    // Error compensation removes most of the weights' noise, and a scale for each row most of the input's.
    constexpr double weight_noise_share = 0.25;
    const double input_noise_share = plan_.get_mode(id) == int8_mode::dynamic_range ? 0.125 : 1;
    const int8_layer layer = *plan_.find_adjustable_layer(id);
    const channel_statistics& input = statistics_.at(layer.node[0].id().key());
    const vec<double> gains = layer.compute_channel_gains();
    const tensor matrix = layer.read_matrix();
    vec<double> noise;
    for (const vec<float>& factors : candidates) {
      const double input_step = join_ranges(input.ranges, factors).width() / UINT8_MAX;
      double input_noise = 0;
      for (size_t i = 0; i < gains.size(); ++i) input_noise += gains[i] * std::pow(input_step / factors[i], 2);
      double weight_noise = 0;
      const float* weight = matrix.data<float>();
      for (int64_t row = 0; row < layer.row_count; ++row) {
        float max_magnitude = 0;
        double square_sum = 0;
        for (int64_t i = layer.get_first_channel(row), end = i + layer.channels_per_group; i < end; ++i) {
          for (int64_t tap = 0; tap < layer.tap_count; ++tap)
            max_magnitude = std::max(max_magnitude, std::abs(*weight++) / factors[i]);
          square_sum += input.square_sums[i] * factors[i] * factors[i];
        }
        weight_noise += std::pow(double{max_magnitude} / plan_.get_max_weight(layer), 2) * square_sum;
      }
      weight_noise *= static_cast<double>(layer.tap_count) / static_cast<double>(input.count);
      noise.push_back(input_noise_share * input_noise + weight_noise_share * weight_noise);
    }
    return noise;
  }

  static tensor align_factors(const vec<float>& factors, int64_t axis, int64_t rank) {
    integers shape(rank, 1);
    shape[axis] = std::ssize(factors);
    return tensor::of(shape, factors);
  }

  /// Replaces a constant input by the result of `operation` on it and `factors`.
  static void scale_constant(const node_call& node, std::uint32_t index, const op& operation, const tensor& factors) {
    core_graph& model = node.owner().target();
    const value original(node.owner(), node.node().inputs[index]);
    const tensor scaled = fold_op(operation, {original.constant(), factors}, original.known().type());
    const std::string name = has_one_use(original) ? std::exchange(model[original.id()].name, {}) : "";
    model.set_input({node.output().id().node, index}, model.add_constant(scaled, name));
  }

  static void multiply_output_channels(const node_call& node, const vec<float>& factors) {
    const int64_t rank = node[1].rank();
    scale_constant(node, 1, ops::mul,
                   align_factors(factors, get_output_channel_axis(node.node().op, rank).value_or(0), rank));
    if (node[2]) scale_constant(node, 2, ops::mul, tensor::list(factors));
  }

  static void divide_input_channels(const int8_layer& layer, const vec<float>& factors) {
    const int64_t rank = layer.node[1].rank();
    if (layer.group_count == 1)
      return scale_constant(layer.node, 1, ops::div, align_factors(factors, 1 - layer.row_axis, rank));
    vec<float> row_factors;
    for (int64_t row = 0; row < layer.row_count; ++row) {
      const float* first = factors.begin() + layer.get_first_channel(row);
      row_factors.append(first, first + layer.channels_per_group);
    }
    integers shape{layer.row_count, layer.channels_per_group};
    shape.resize(rank, 1);
    scale_constant(layer.node, 1, ops::div, tensor::of(shape, row_factors));
  }

  const int8_plan& plan_;
  vec<channel_group> groups_;
  /// By `value_id::key`.
  std::unordered_map<std::uint64_t, channel_statistics> statistics_;
};

}  // namespace nnx::detail

#pragma once

#include <nnx/analysis/node_patterns.hpp>
#include <nnx/eval/calibrate.hpp>
#include <nnx/eval/sqnr_meter.hpp>
#include <nnx/passes/int8_equalization.hpp>
#include <nnx/passes/int8_rewriter.hpp>

namespace nnx::detail {

/// Runs the steps of `quantize_int8` that evaluate the model on the calibration samples.
class int8_calibrator {
 public:
  /// Equalizes the channels of `model`, which stays a float model. Then chooses its ranges and rounds its weights.
  int8_calibrator(core_graph& model, const calibration& data, const int8_target& target,
                  const vec<std::string>& excluded_patterns)
      : model_(model),
        builder_(model, folding::none),
        data_(data),
        target_(target),
        excluded_patterns_(excluded_patterns),
        feeds_(make_calibration_feeds(model, transpose_samples(model, data.samples))),
        subset_stride_((feeds_.size() + max_subset_size - 1) / max_subset_size) {
    require(!feeds_.empty(), "the model has no input to calibrate with");
    vec<named_tensors> subset;
    for (size_t i = 0; i < feeds_.size(); i += subset_stride_) subset.push_back(feeds_[i]);
    // Equalization uses the extremes of each channel, which a percentile declares to be faulty.
    if (data.percentile == 100) equalize_channels();
    meter_.emplace(model, subset, /*ignores_outliers=*/data.percentile < 100);
    plan_.emplace(make_plan(observe_ranges()));
    start_progress(plan_->list_quantized_layers().size());
    rounded_ = round_layers(*plan_, subset, [&] { count_step(); });
  }

  /// The plan in which every layer that can be is quantized.
  const int8_plan& get_plan() const { return *plan_; }

  /// Quantizes a copy of the model.
  void apply_plan(const int8_plan& plan, core_graph& copy) const { int8_rewriter(copy, plan, rounded_).run(); }

  /// The SQNR of the outputs under `plan`.
  double measure_sqnr(const int8_plan& plan) {
    start_progress(meter_->get_sample_count());
    return measure_sqnr(plan, meter_->get_sample_count());
  }

  /// For each of `layers`, which are all that the plan quantizes, the SQNR of the outputs if only that one is
  /// quantized.
  vec<double> measure_sensitivities(const vec<node_id>& layers) {
    constexpr size_t evaluation_budget = 192;
    const size_t sample_count =
        std::min(std::max<size_t>(evaluation_budget / layers.size(), 2), meter_->get_sample_count());
    start_progress(layers.size() * sample_count);
    vec<double> decibels;
    for (size_t i = 0; i < layers.size(); ++i) {
      vec<node_id> other_layers = layers;
      other_layers.erase(other_layers.begin() + i);
      decibels.push_back(measure_sqnr(plan_->without_layers(other_layers), sample_count));
    }
    return decibels;
  }

 private:
  /// Rounding and measuring hold tensors of several samples in memory, so they use at most this many.
  static constexpr size_t max_subset_size = 64;

  void start_progress(size_t step_count) {
    step_count_ = step_count;
    finished_step_count_ = 0;
  }

  void count_step() {
    if (data_.progress) data_.progress(++finished_step_count_, step_count_);
  }

  double measure_sqnr(const int8_plan& plan, size_t sample_count) {
    return meter_->measure([&](core_graph& copy) { apply_plan(plan, copy); }, sample_count, [&] { count_step(); });
  }

  int8_plan make_plan(vec<vec<interval>> ranges = {}) {
    vec<bool> is_excluded_node(model_.size());
    for (const node_id id : model_.ops()) is_excluded_node[id] = is_excluded(model_, id, excluded_patterns_);
    return {builder_, target_, is_excluded_node, std::move(ranges)};
  }

  /// Evaluates one sample at a time, and calls `observe` with its index and each float32 value that is not a constant.
  void observe_samples(function_ref<void(size_t, value_id, const tensor&)> observe) {
    start_progress(feeds_.size());
    for (size_t sample = 0; sample < feeds_.size(); ++sample) {
      const tensor_observer observe_tensor = [&](value_id id, const tensor& content) {
        if (!content.is_sequence() && content.element() == element_type::f32 && model_[id.node].kind != role::constant)
          observe(sample, id, content);
      };
      evaluate(model_, feeds_[sample], {.observe = observe_tensor});
      count_step();
    }
  }

  void equalize_channels() {
    const int8_plan plan = make_plan();
    channel_equalizer equalizer(plan);
    if (!equalizer.has_groups()) return;
    observe_samples([&](size_t /*sample*/, value_id id, const tensor& content) { equalizer.observe(id, content); });
    equalizer.equalize(builder_);
  }

  /// An error counts by how much the layers that read the tensor amplify it. That keeps rare outliers that matter.
  range_observer make_range_observer(const int8_plan& plan, value_id id) const {
    if (model_[id.node].kind == role::constant || !plan.is_rounded(id)) return {};
    std::optional<int64_t> axis;
    vec<double> importance;
    for (const use consumer : data_.percentile < 100 ? vec<use>() : model_.get_uses(id)) {
      const std::optional<int8_layer> layer = plan.find_adjustable_layer(consumer.node);
      if (!layer || layer->channel_axis != axis.value_or(layer->channel_axis)) continue;
      axis = layer->channel_axis;
      const vec<double> gains = layer->compute_channel_gains();
      const double mean_gain = std::accumulate(gains.begin(), gains.end(), 0.0) / static_cast<double>(gains.size());
      // The 1 stands for the other consumers.
      importance.resize(gains.size(), 1);
      for (size_t i = 0; i < gains.size() && std::isnormal(mean_gain); ++i) importance[i] += gains[i] / mean_gain;
    }
    return {axis, axis ? std::move(importance) : vec<double>{1}};
  }

  /// Returns the range of each float32 output of each node. A NaN makes a range unbounded.
  vec<vec<interval>> observe_ranges() {
    const int8_plan plan = make_plan();
    vec<vec<range_observer>> observers(model_.size());
    for (const node_id id : model_.nodes()) {
      for (std::uint32_t index = 0; index < model_[id].outputs.size(); ++index)
        observers[id].push_back(make_range_observer(plan, {id, index}));
    }
    observe_samples([&](size_t sample, value_id id, const tensor& content) {
      observers[id.node][id.port].update(content);
      if (sample % subset_stride_ == 0) meter_->observe(sample / subset_stride_, id, content);
    });
    vec<vec<interval>> ranges(model_.size());
    for (const node_id id : model_.nodes()) {
      for (const range_observer& observer : observers[id]) {
        ranges[id].push_back(data_.percentile < 100 ? observer.find_percentile_range(data_.percentile)
                                                    : observer.find_least_error_range());
      }
    }
    for (const port& input : model_.inputs()) {
      if (!ranges[input.value.node][0].is_finite())
        fail("the samples of ", quote(input.name), " hold a NaN or an infinity");
    }
    return ranges;
  }

  core_graph& model_;
  builder builder_;
  const calibration& data_;
  int8_target target_;
  const vec<std::string>& excluded_patterns_;
  vec<named_tensors> feeds_;
  size_t subset_stride_;
  size_t step_count_ = 0;
  size_t finished_step_count_ = 0;
  std::optional<sqnr_meter> meter_;
  std::optional<int8_plan> plan_;
  rounded_layers rounded_;
};

}  // namespace nnx::detail

#pragma once

#include <nnx/passes/int8_calibrator.hpp>

namespace nnx::detail {

/// Leaves the most sensitive layers in float32 until the outputs reach a minimum SQNR.
class float_fallback {
 public:
  /// Without `min_sqnr`, the default applies, and a few layers that cause most of the noise stay float32 in any case.
  float_fallback(int8_calibrator& calibrator, std::optional<double> min_sqnr)
      : calibrator_(calibrator),
        is_fully_integer_(calibrator.get_plan().get_target().is_fully_integer),
        seeks_dominant_layers_(!min_sqnr && !is_fully_integer_),
        min_sqnr_(min_sqnr.value_or(is_fully_integer_ ? default_fully_integer_sqnr : default_sqnr)),
        layers_(calibrator.get_plan().list_quantized_layers()) {}

  /// Returns a plan that reaches the minimum, and reports its SQNR. Throws `refusal` if there is none.
  int8_plan select_plan(report& conversion_report) {
    int8_plan plan = calibrator_.get_plan();
    const double initial_sqnr = calibrator_.measure_sqnr(plan);
    double sqnr = initial_sqnr;
    size_t float_count = 0;
    const auto keep_float = [&](size_t count) {
      float_count = count;
      plan = calibrator_.get_plan().without_layers(std::span(layers_).first(count));
      sqnr = calibrator_.measure_sqnr(plan);
    };
    const bool may_improve =
        seeks_dominant_layers_ && sqnr < sufficient_sqnr && layers_.size() >= layers_per_dominant_layer;
    if (sqnr < min_sqnr_ || may_improve) sort_by_sensitivity();
    if (const size_t count = may_improve ? count_dominant_layers(sqnr) : 0; count != 0) keep_float(count);
    while (sqnr < min_sqnr_) {
      // At least one layer must remain quantized.
      if (is_fully_integer_ || float_count + 1 >= layers_.size()) throw make_refusal(initial_sqnr);
      keep_float(std::min(count_layers_at_fault(float_count, min_sqnr_ - sqnr), layers_.size() - 1));
    }
    if (float_count != 0) {
      vec<std::string> descriptions;
      for (size_t i = 0; i < float_count; ++i) descriptions.push_back(describe_layer(i));
      conversion_report.note(cat("float32 is kept for ", float_count, " of ", layers_.size(),
                                 " layers, since the SQNR would be ", format_decibels(initial_sqnr), ": ",
                                 join(descriptions, ", ")));
    }
    if (std::isfinite(sqnr)) conversion_report.sqnr = sqnr;
    return plan;
  }

 private:
  static constexpr double default_sqnr = 20;
  static constexpr double default_fully_integer_sqnr = 10;
  /// An error of 5%, which `verify` accepts for a quantized model.
  static constexpr double sufficient_sqnr = 26;
  static constexpr size_t layers_per_dominant_layer = 10;

  void sort_by_sensitivity() {
    if (layers_.empty()) return;
    const vec<double> decibels = calibrator_.measure_sensitivities(layers_);
    const integers order = argsort(layers_.size(), [&](int64_t a, int64_t b) { return decibels[a] < decibels[b]; });
    layers_ = permute(layers_, order);
    layer_sqnrs_ = permute(decibels, order);
  }

  /// Estimates how many layers must be float32 for an SQNR that is `gain` decibels above that with `float_count` of
  /// them. The noise powers of the layers add up approximately.
  size_t count_layers_at_fault(size_t float_count, double gain) const {
    constexpr double margin_decibels = 0.25;
    const auto to_noise = [](double decibels) { return std::pow(10, -decibels / 10); };
    double remaining_noise = 0;
    for (size_t i = float_count; i < layers_.size(); ++i) remaining_noise += to_noise(layer_sqnrs_[i]);
    const double max_noise = remaining_noise * to_noise(gain + margin_decibels);
    size_t count = float_count;
    while (count < layers_.size() && (count == float_count || remaining_noise > max_noise))
      remaining_noise -= to_noise(layer_sqnrs_[count++]);
    return count;
  }

  /// Returns 0 unless at most a tenth of the layers cause half of the noise.
  size_t count_dominant_layers(double sqnr) const {
    constexpr double half_of_noise_decibels = 3;
    const size_t max_count = layers_.size() / layers_per_dominant_layer;
    if (count_layers_at_fault(0, half_of_noise_decibels) > max_count) return 0;
    return std::min(count_layers_at_fault(0, sufficient_sqnr - sqnr), max_count);
  }

  std::string describe_layer(size_t index) const {
    return cat(calibrator_.get_plan().get_model()[layers_[index]].description(), " (",
               format_decibels(layer_sqnrs_[index]), " alone)");
  }

  /// The ops that only a fully integer plan quantizes, such as a final softmax, if the minimum is reached without them.
  vec<std::string> list_isolated_ops_at_fault() const {
    const int8_plan& plan = calibrator_.get_plan();
    const int8_plan reduced_plan = plan.without_layers({});
    vec<std::string> descriptions;
    for (const node_id id : plan.get_model().ops()) {
      if (plan.get_mode(id) != reduced_plan.get_mode(id) && !is_data_movement(plan.get_model()[id].op))
        descriptions.push_back(plan.get_model()[id].description());
    }
    return descriptions.empty() || calibrator_.measure_sqnr(reduced_plan) < min_sqnr_ ? vec<std::string>()
                                                                                      : descriptions;
  }

  refusal make_refusal(double sqnr) const {
    vec<std::string> descriptions = list_isolated_ops_at_fault();
    const size_t layer_count = descriptions.empty() ? count_layers_at_fault(0, min_sqnr_ - sqnr) : 0;
    for (size_t i = 0; i < layer_count; ++i) descriptions.push_back(describe_layer(i));
    vec<blocker> blockers;
    for (const std::string& description : descriptions)
      blockers.push_back({description, cat("quantization lowers the outputs' SQNR to ", format_decibels(sqnr))});
    return {cat("keep an SQNR of ", min_sqnr_, " dB in int8"), std::move(blockers),
            cat("To accept that accuracy, pass --min-sqnr=", std::floor(sqnr), ". ",
                is_fully_integer_ ? "To leave a node in float32, pass --exclude with its name."
                                  : "--fp16 loses far less.")};
  }

  int8_calibrator& calibrator_;
  bool is_fully_integer_;
  bool seeks_dominant_layers_;
  double min_sqnr_;
  /// After `sort_by_sensitivity`, the most sensitive comes first.
  vec<node_id> layers_;
  /// For each of `layers_`, the SQNR of the outputs if only that layer is quantized.
  vec<double> layer_sqnrs_;
};

}  // namespace nnx::detail

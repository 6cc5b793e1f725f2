#pragma once

#include <nnx/graph/tensor.hpp>

namespace nnx {

namespace detail {

/// The sums of squares of reference values and of their errors.
struct signal_and_noise {
  double signal = 0;
  double noise = 0;

  /// The tensors must have the same number of elements.
  void add(const tensor& actual, const tensor& expected) {
    const vec<double> actual_values = actual.to_vector<double>();
    const vec<double> expected_values = expected.to_vector<double>();
    for (size_t i = 0; i < expected_values.size(); ++i) {
      const double measured = actual_values[i];
      const double reference = expected_values[i];
      if (std::isfinite(reference)) signal += reference * reference;
      if (measured != reference && !(std::isnan(measured) && std::isnan(reference)))
        noise += (measured - reference) * (measured - reference);
    }
  }

  double to_decibels() const { return noise == 0 ? HUGE_VAL : 10 * std::log10(signal / noise); }
};

/// Formats a ratio to a tenth of a decibel.
inline std::string format_decibels(double decibels) {
  return decibels == HUGE_VAL ? "exact" : cat(std::round(decibels * 10) / 10, " dB");
}

}  // namespace detail

/// The signal-to-quantization-noise ratio in decibels, `10 log10(|expected|^2 / |actual - expected|^2)`. It is infinite
/// for equal tensors, and falls by 6 dB for each bit that is lost.
inline double compute_sqnr(const tensor& actual, const tensor& expected) {
  detail::signal_and_noise sums;
  sums.add(actual, expected);
  return sums.to_decibels();
}

/// The accuracy of one intermediate tensor.
struct layer_sqnr {
  /// The tensor's name in the reference model.
  std::string name;
  /// As `compute_sqnr` gives it.
  double decibels;
};

/// Formats one line for each layer, with a bar that is full at 60 dB.
inline std::string to_text(const vec<layer_sqnr>& layers) {
  constexpr size_t bar_length = 20;
  constexpr double decibels_per_character = 3;
  constexpr size_t column_width = 10;
  std::string text = layers.empty() ? "" : "signal-to-noise ratio, in the order of evaluation:\n";
  for (const auto& [name, decibels] : layers) {
    const std::string ratio = detail::format_decibels(decibels);
    const double filled_length = decibels > 0 ? std::min<double>(decibels / decibels_per_character, bar_length) : 0;
    std::string bar(static_cast<size_t>(filled_length), '#');
    bar.resize(bar_length, ' ');
    text += cat(std::string(column_width - std::min(ratio.size(), column_width), ' '), ratio, "  ", bar, "  ",
                escape_control_characters(name), "\n");
  }
  return text;
}

}  // namespace nnx

#pragma once

#include <nnx/formats/tensorflow/import/complex.hpp>

namespace nnx::formats::tensorflow {

/// A constant with the element type of `reference`.
inline value make_constant_like(value reference, const integers& shape, const vec<double>& numbers) {
  return reference.owner().constant(tensor::of(shape, numbers).as(reference.element()));
}

/// Maps [samples, channels] to [channels, frames, bins], with a periodic Hann window.
inline values import_spectrogram(const source_node& node) {
  constexpr int64_t max_window_size = 1 << 16;
  const value samples = node[0];
  const int64_t window_size = node.op.get_int("window_size");
  const int64_t stride = node.op.get_int("stride");
  if (window_size < 2 || window_size > max_window_size)
    fail("window_size is ", window_size, "; expected 2 to ", max_window_size);
  if (stride < 1 || stride > INT32_MAX) fail("stride is ", stride, "; expected 1 to ", INT32_MAX);
  vec<double> hann_window;
  for (int64_t i = 0; i < window_size; ++i) {
    hann_window.push_back(
        0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(window_size)));
  }
  const value frame_starts = make_range(ops::max(make_dim(samples, 0) + (stride - window_size), 0.0) / stride) * stride;
  const value frames =
      make_gather(make_transpose(samples, {1, 0}), 1,
                  make_unsqueeze(frame_starts, {1}) + node.owner().make_i64_list(make_index_range(0, window_size)));
  const auto fft_length = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(window_size)));
  const fourier_plan plan{fft_length, /*inverse=*/false, /*one_sided=*/true};
  const value windowed = frames * make_constant_like(frames, {window_size}, hann_window);
  const value power =
      complex_value::from_pairs(make_fourier_transform(make_unsqueeze(windowed, {-1}), plan)).make_squared_norm();
  return {node.op.get_bool("magnitude_squared") ? power : ops::sqrt(power)};
}

/// Triangular filters that are evenly spaced on the mel scale, as a row-major matrix of [bins, channels].
inline vec<double> make_mel_filters(int64_t bin_count, int64_t channel_count, double sample_rate, double min_frequency,
                                    double max_frequency) {
  const auto to_mel = [](double hertz) { return 1127 * std::log1p(hertz / 700); };
  const double bin_width = sample_rate / 2 / static_cast<double>(bin_count - 1);
  const double spacing = (to_mel(max_frequency) - to_mel(min_frequency)) / static_cast<double>(channel_count + 1);
  // TensorFlow rounds to the nearest bin and skips that one, which always excludes the DC bin.
  const double first_bin = std::floor(1.5 + min_frequency / bin_width);
  vec<double> weights;
  weights.reserve(check_list_length(bin_count * channel_count));
  for (int64_t bin_index = 0; bin_index < bin_count; ++bin_index) {
    const auto bin = static_cast<double>(bin_index);
    const bool is_in_range = bin >= first_bin && bin <= max_frequency / bin_width;
    const double position = (to_mel(bin * bin_width) - to_mel(min_frequency)) / spacing - 1;
    for (int64_t channel = 0; channel < channel_count; ++channel)
      weights.push_back(is_in_range ? std::max(1 - std::abs(position - static_cast<double>(channel)), 0.0) : 0);
  }
  return weights;
}

/// The discrete cosine transform of the logarithms of a power spectrogram's mel channels.
inline values import_mfcc(const source_node& node) {
  constexpr int64_t max_channel_count = 1 << 12;
  constexpr int64_t max_bin_count = 1 << 13;
  constexpr double min_energy = 1e-12;  // TensorFlow's lower bound before the logarithm
  const value spectrogram = node[0];
  const value sample_rate = node[1];
  const int64_t bin_count = spectrogram.size(-1).value();
  const int64_t channel_count = node.op.get_int("filterbank_channel_count", 40);
  const int64_t coefficient_count = node.op.get_int("dct_coefficient_count", 13);
  const double min_frequency = node.op.real("lower_frequency_limit", 20);
  const double max_frequency = node.op.real("upper_frequency_limit", 4000);
  if (bin_count < 2 || bin_count > max_bin_count)
    fail("the spectrogram has ", bin_count, " bins; expected 2 to ", max_bin_count);
  if (channel_count > max_channel_count)
    fail("filterbank_channel_count is ", channel_count, "; the maximum is ", max_channel_count);
  if (coefficient_count < 1 || coefficient_count > channel_count)
    fail("dct_coefficient_count is ", coefficient_count, "; expected 1 to filterbank_channel_count, ", channel_count);
  if (const bool is_valid_range = min_frequency >= 0 && min_frequency < max_frequency; !is_valid_range)
    fail("the frequency limits are ", min_frequency, " and ", max_frequency, "; expected 0 <= lower < upper");
  if (get_constant_int(sample_rate) <= 0)
    fail("sample_rate is ", get_constant_int(sample_rate), "; expected a positive number");
  const value filters = make_constant_like(
      spectrogram, {bin_count, channel_count},
      make_mel_filters(bin_count, channel_count, sample_rate.constant().item<double>(), min_frequency, max_frequency));
  const auto length = static_cast<double>(channel_count);
  vec<double> cosines;
  for (int64_t channel = 0; channel < channel_count; ++channel) {
    const double angle = std::numbers::pi / length * (static_cast<double>(channel) + 0.5);
    for (int64_t k = 0; k < coefficient_count; ++k)
      cosines.push_back(std::sqrt(2 / length) * std::cos(angle * static_cast<double>(k)));
  }
  return {matrix_product(ops::log(ops::max(matrix_product(ops::sqrt(spectrogram), filters), min_energy)),
                         make_constant_like(spectrogram, {channel_count, coefficient_count}, cosines))};
}

inline void add_audio_rules(import_table& table) {
  table.add({{"AudioSpectrogram", import_spectrogram}, {"Mfcc", import_mfcc}});
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <nnx/eval/sqnr.hpp>
#include <nnx/kernels/strided.hpp>

/// Compares two tensors within the tolerances of `verify`.
namespace nnx::detail {

/// The elements of one tensor that are outside the tolerance.
struct mismatch_statistics {
  size_t count = 0;
  size_t first_index = 0;

  void add(size_t index) {
    if (count++ == 0) first_index = index;
  }
};

inline mismatch_statistics compare_integers(const integers& actual, const integers& expected) {
  mismatch_statistics mismatches;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] != expected[i]) mismatches.add(i);
  }
  return mismatches;
}

/// An element may differ by `1e-3 |expected| + 1e-4 max|expected|`. With `is_low_precision` it may differ by ten times
/// that, or the whole tensor by 1% of its norm.
inline mismatch_statistics compare_floats(const vec<double>& actual, const vec<double>& expected,
                                          bool is_low_precision) {
  constexpr double relative_tolerance = 1e-3;
  constexpr double tolerance_of_maximum = 1e-4;
  constexpr double low_precision_factor = 10;
  constexpr double max_squared_relative_error = 1e-4;
  double max_magnitude = 0;
  double squared_norm = 0;
  for (const double number : expected) {
    if (!std::isfinite(number)) continue;
    max_magnitude = std::max(max_magnitude, std::abs(number));
    squared_norm += number * number;
  }
  mismatch_statistics mismatches;
  double squared_error = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    const double absolute_error = std::abs(actual[i] - expected[i]);
    const double tolerance = (is_low_precision ? low_precision_factor : 1) *
                             (relative_tolerance * std::abs(expected[i]) + tolerance_of_maximum * max_magnitude);
    squared_error += absolute_error * absolute_error;
    if (!std::isfinite(absolute_error) || absolute_error > tolerance) mismatches.add(i);
  }
  const bool is_norm_close = is_low_precision && squared_error <= max_squared_relative_error * squared_norm;
  return is_norm_close ? mismatch_statistics() : mismatches;
}

inline integers unravel_index(size_t flat_index, const integers& shape) {
  integers index = kernel::get_dense_strides(shape);
  for (size_t axis = 0; axis < index.size(); ++axis)
    index[axis] = static_cast<int64_t>(flat_index) / index[axis] % shape[axis];
  return index;
}

/// Describes how `actual` differs from `expected`, or returns nothing if they agree. Integers must be equal, and
/// floats within the tolerance of `compare_floats`.
inline std::optional<std::string> describe_difference(const tensor& actual, const tensor& expected) {
  if (actual.shape() != expected.shape() || is_float(actual.element()) != is_float(expected.element()) ||
      actual.items().size() != expected.items().size()) {
    return cat("it is ", fact(actual).type(), " instead of ", fact(expected).type());
  }
  for (size_t i = 0; i < expected.items().size(); ++i) {
    if (const auto difference = describe_difference(actual.items()[i], expected.items()[i]))
      return cat("in item ", i, ", ", *difference);
  }
  if (expected.is_sequence() || are_identical(actual, expected)) return std::nullopt;
  const vec<double> actual_values = actual.to_vector<double>();
  const vec<double> expected_values = expected.to_vector<double>();
  const bool is_low_precision = std::min(bit_width(actual.element()), bit_width(expected.element())) < 32;
  const mismatch_statistics mismatches =
      is_float(expected.element()) ? compare_floats(actual_values, expected_values, is_low_precision)
                                   : compare_integers(actual.to_vector<int64_t>(), expected.to_vector<int64_t>());
  if (mismatches.count == 0) return std::nullopt;
  const size_t index = mismatches.first_index;
  return cat(mismatches.count, " of ", expected_values.size(), " values differ; at ",
             unravel_index(index, expected.shape()), " it is ", static_cast<float>(actual_values[index]),
             " instead of ", static_cast<float>(expected_values[index]));
}

/// The same for quantized and float16 models, whose roundings may go either way. The whole tensor may then differ by
/// `norm_tolerance` times its norm, or each integer of at most 16 bits by two quantization steps.
inline std::optional<std::string> describe_difference(const tensor& actual, const tensor& expected,
                                                      double norm_tolerance) {
  constexpr int64_t max_step_error = 2;
  std::optional<std::string> difference = describe_difference(actual, expected);
  if (!difference || norm_tolerance == 0 || actual.shape() != expected.shape() || expected.is_sequence() ||
      !is_numeric(expected.element()))
    return difference;
  const double relative_error = std::pow(10, -compute_sqnr(actual, expected) / 20);
  if (relative_error <= norm_tolerance) return std::nullopt;
  const auto is_within_steps = [](int64_t a, int64_t b) { return std::abs(a - b) <= max_step_error; };
  if (is_integer(expected.element()) && bit_width(expected.element()) <= 16 &&
      std::ranges::equal(actual.to_vector<int64_t>(), expected.to_vector<int64_t>(), is_within_steps))
    return std::nullopt;
  return cat("it differs by ", std::round(relative_error * 1000) / 10, "% of its norm, where ",
             std::round(norm_tolerance * 100), "% is allowed");
}

}  // namespace nnx::detail

#pragma once

#include <nnx/graph/port_options.hpp>

/// This is separate from `precision.hpp` so that a host of `nnx::compiled` does not compile the passes.
namespace nnx {

/// How a converted model stores its numbers. By default it stores them as the source does.
struct precision_options {
  /// Runs `remove_quantization`. It comes before the others, of which at most one may be set.
  bool dequantize = false;
  /// Runs `store_halves`, which stores the weights as float16.
  bool fp16 = false;
  /// Runs `quantize_weights` with its `dynamic_range`, and sets the writer's option "dynamic-range" if it has one.
  bool dynamic_range = false;
  /// Runs `quantize_int8` with this calibration data.
  std::optional<calibration> int8{};
  /// With `int8`, makes the float ports int8 too.
  bool int8_ports = false;
  /// With `int8`, the SQNR in decibels that the outputs must keep. `quantize_int8` has the default.
  std::optional<double> min_sqnr{};
  /// Runs `quantize_int4`, with error compensation if this has samples.
  std::optional<calibration> int4{};
  /// With `int4`, the number of weights that share a scale.
  int64_t block_size = 32;
  /// Shell wildcard patterns for the nodes that the last of these passes leaves as they are.
  vec<std::string> excluded_patterns{};

  /// The calibration data of `int8` or `int4`, or null if neither is set.
  calibration* find_calibration() {
    std::optional<calibration>& data = int8 ? int8 : int4;
    return data ? &*data : nullptr;
  }
};

}  // namespace nnx

#pragma once

#include <nnx/graph/dim.hpp>
#include <nnx/graph/tensor.hpp>

/// The data of the options that refer to ports. It is separate from the passes, which take far longer to compile.
namespace nnx {

/// A tensor with the name of a port or of an intermediate value.
struct named_tensor {
  /// The name.
  std::string name;
  /// The tensor.
  tensor content;
};

/// Feeds or results.
using named_tensors = vec<named_tensor>;

/// A shape for the input of this name.
struct named_shape {
  /// The input's name. It may be empty if the model has only one.
  std::string name;
  /// Its shape.
  dims shape;
};

/// A size for the symbolic dimension of this name.
struct named_size {
  /// The dimension's name.
  std::string name;
  /// Its size.
  int64_t size = 0;
};

/// An element type for the port of this name.
struct named_type {
  /// The port's name.
  std::string name;
  /// Its element type.
  element_type element = element_type::unknown;
};

/// A new name for a port.
struct port_rename {
  /// The port's present name.
  std::string from;
  /// Its new name.
  std::string to;
};

/// Feeds an input of one model from a port of another.
struct port_connection {
  /// An output or an input of the first model.
  std::string from;
  /// An input of the second model.
  std::string to;
};

/// The layout that a port is to have.
struct port_layout {
  /// The port's name. If empty, it applies to every port that the model treats as an image.
  std::string name;
  /// True for NHWC, and false for NCHW.
  bool channels_last = true;
};

/// Typical inputs of a model, from which the ranges of its tensors are measured.
struct calibration {
  /// The inputs by port name, stacked along a new first axis or along the batch axis.
  named_tensors samples{};
  /// The percentage of a tensor's values that each end of its range includes. 100 selects the range with the least
  /// error.
  double percentile = 100;
  /// Called after each unit of work. `done` starts again at 1 in each step of the calibration.
  std::function<void(size_t done, size_t total)> progress{};
};

/// Makes the model compute `(x - mean) / scale` of an input `x`, after optionally reversing its channels.
struct input_preprocessing {
  /// The input's name. If empty, it applies to every float input.
  std::string input{};
  /// One number, or one for each channel in the model's own order.
  vec<float> mean{};
  /// Likewise.
  vec<float> scale{};
  /// Whether to reverse the channels first, as from BGR to RGB.
  bool reverse_channels = false;
};

}  // namespace nnx

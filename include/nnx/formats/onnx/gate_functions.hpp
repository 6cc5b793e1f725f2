#pragma once

#include <array>
#include <nnx/ops/recurrent.hpp>
#include <string_view>

namespace nnx::formats::onnx {

/// An activation of a recurrent layer, with the defaults of its parameters.
struct activation_info {
  std::string_view name;
  /// 1 if it takes an entry of `activation_alpha`, and 2 if it takes one of `activation_beta` too.
  int parameter_count;
  float default_alpha;
  float default_beta;
};

/// Indexed by `gate_function`.
inline constexpr std::array<activation_info, 11> activation_infos{{{"Relu", 0, 0, 0},
                                                                   {"Tanh", 0, 0, 0},
                                                                   {"Sigmoid", 0, 0, 0},
                                                                   {"Affine", 2, 1, 0},
                                                                   {"LeakyRelu", 1, 0.01F, 0},
                                                                   {"ThresholdedRelu", 1, 1, 0},
                                                                   {"ScaledTanh", 2, 1, 1},
                                                                   {"HardSigmoid", 2, 0.2F, 0.5F},
                                                                   {"Elu", 1, 1, 0},
                                                                   {"Softsign", 0, 0, 0},
                                                                   {"Softplus", 0, 0, 0}}};

/// Indexed by `cell_type`.
inline constexpr std::array<std::string_view, 3> cell_types{"RNN", "GRU", "LSTM"};

}  // namespace nnx::formats::onnx

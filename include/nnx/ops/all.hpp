#pragma once

#include <nnx/ops/attention.hpp>
#include <nnx/ops/convolution.hpp>
#include <nnx/ops/deform_conv.hpp>
#include <nnx/ops/detection.hpp>
#include <nnx/ops/fake_quantize.hpp>
#include <nnx/ops/foreign.hpp>
#include <nnx/ops/normalization.hpp>
#include <nnx/ops/random.hpp>
#include <nnx/ops/recurrent.hpp>
#include <nnx/ops/roi_pool.hpp>
#include <nnx/ops/sampling.hpp>
#include <nnx/ops/sequence.hpp>
#include <nnx/ops/unique.hpp>

namespace nnx::detail {

/// Returns one instance of each core op, with default attributes. It is a template so that only a program that calls it
/// instantiates all ops.
template <class Op = op>
vec<Op> get_core_ops() {
  // clang-format off
  return {
      ops::identity{}, ops::cast{}, ops::bit_cast{}, ops::select{},
      ops::add, ops::sub, ops::mul, ops::div, ops::pow, ops::neg, ops::min, ops::max, ops::trunc_mod, ops::floor_mod,
      ops::logical_not, ops::logical_and, ops::logical_or, ops::logical_xor,
      ops::equal, ops::less, ops::greater, ops::less_equal, ops::greater_equal,
      ops::bit_not, ops::bit_and, ops::bit_or, ops::bit_xor, ops::shift_left, ops::shift_right,
      ops::abs, ops::sign, ops::floor, ops::ceil, ops::round, ops::sqrt, ops::reciprocal, ops::exp, ops::log,
      ops::sin, ops::cos, ops::tan, ops::asin, ops::acos, ops::atan, ops::sinh, ops::cosh, ops::tanh,
      ops::asinh, ops::acosh, ops::atanh, ops::is_nan, ops::erf,
      ops::relu, ops::sigmoid, ops::silu, ops::softplus, ops::hard_swish, ops::clip{}, ops::hard_sigmoid{},
      ops::prelu{}, ops::leaky_relu{}, ops::elu{}, ops::gelu{},
      ops::shape_of{}, ops::reshape{}, ops::squeeze{}, ops::unsqueeze{}, ops::transpose{}, ops::expand{}, ops::range{},
      ops::concat{}, ops::slice{}, ops::split{}, ops::tile{}, ops::pad{}, ops::depth_to_space{}, ops::space_to_depth{},
      ops::gather{}, ops::gather_elements{}, ops::gather_nd{}, ops::scatter_elements{}, ops::scatter_nd{}, ops::nonzero{},
      ops::reduce{}, ops::arg_reduce{}, ops::top_k{}, ops::cumulate{}, ops::unique{},
      ops::matmul{}, ops::conv{}, ops::conv_transpose{}, ops::deform_conv{}, ops::max_pool{}, ops::average_pool{},
      ops::softmax{}, ops::batch_norm{}, ops::layer_norm{}, ops::instance_norm{}, ops::local_response_norm{},
      ops::rms_norm{}, ops::attention{}, ops::rotary_embedding{},
      ops::resize{}, ops::grid_sample{}, ops::roi_align{}, ops::roi_pool{}, ops::suppress_boxes{}, ops::prior_boxes{}, ops::detection_output{},
      ops::quantize{}, ops::dequantize{}, ops::fake_quantize{}, ops::branch{}, ops::loop{}, ops::recurrent{},
      ops::sequence_make{}, ops::sequence_at{}, ops::sequence_insert{}, ops::sequence_erase{}, ops::sequence_length{},
      ops::sequence_concat{}, ops::sequence_split{}, ops::optional_make{}, ops::optional_has{}, ops::optional_get{}, ops::random{},
  };
  // clang-format on
}

}  // namespace nnx::detail

#pragma once

#include <algorithm>
#include <nnx/ops/shape.hpp>
#include <random>
#include <string_view>
#include <utility>

namespace nnx {
namespace ops {

/// `random(sizes)` returns new random numbers each time it runs. `sizes` is an integer list that holds the shape of the
/// output.
struct random {
  static constexpr std::string_view name = "random";
  static constexpr op_kind kind = op_kind::non_foldable;
  /// The element type of the output, `f32` or `f64`.
  element_type element = element_type::f32;
  /// Whether the distribution is the standard normal instead of uniform on [0, 1).
  bool normal = false;

  void attributes(attribute_visitor& visit) { visit("element", element)("normal", normal); }

  facts infer(const operands& in) const {
    if (element != element_type::f32 && element != element_type::f64)
      decline("random: the element type is ", element, "; expected f32 or f64");
    dims shape = in[0].elements();
    for (dim& size : shape) size = to_size(size);
    return {{element, std::move(shape)}};
  }

  tensors run(const kernel_call& in) const {
    // NOLINTNEXTLINE(bugprone-random-generator-seed): a program gives the same results each time it is started
    thread_local std::mt19937 generator;
    std::normal_distribution<float> normal_distribution;
    std::uniform_real_distribution<float> uniform_distribution;
    const tensor_buffer out(element_type::f32, in.output_shape());
    std::generate_n(out.data<float>(), out.element_count(),
                    [&] { return normal ? normal_distribution(generator) : uniform_distribution(generator); });
    return {out.result()};
  }
};

}  // namespace ops

namespace detail {

/// Whether `node` or a node in its bodies is a `random` op. Such a node must not be constant-folded or merged with a
/// duplicate.
inline bool is_random(const core_node& node) {
  for (const core_graph& body : node.bodies) {
    for (const node_id id : body.ops()) {
      if (is_random(body[id])) return true;
    }
  }
  return node.op.as<ops::random>() != nullptr;
}

}  // namespace detail

}  // namespace nnx

// A rewrite rule, tried on a graph in the text form.
#include <iostream>
#include <nnx/ops/parse.hpp>
#include <nnx/passes/rewrite.hpp>

using namespace nnx;

/// For hardware that multiplies much faster than it divides.
struct divide_by_multiplying {
  patch operator()(const node_call& node) const {
    const bool is_match = ops::div.made(node.output()) && is_float(node[0].element()) && node[1].is_constant();
    return is_match ? patch{node[0] * ops::reciprocal(node[1])} : patch{};
  }
};

int main() try {
  core_graph model = parse_graph(R"(
    input x: f32[2,3]
    y = div(x, f32[]{4})
    output y
  )");
  rewrite<divide_by_multiplying>{}(model);
  std::cout << to_text(model);
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

#include <nnx/passes/fold_shuffles.hpp>

#include "support.hpp"

namespace nnx::test {

inline constexpr std::string_view channel_shuffle_text = R"(
  input x: f32[1,6,2,2]
  a = reshape(x, i64[5]{1,2,3,2,2}) t = transpose(a, order=[0,2,1,3,4]) s = reshape(t, i64[4]{1,6,2,2})
  y = conv(s, f32[1,6,1,1]{0,1,2,3,4,5}, size=[1,1])
  output y )";

TEST_CASE("fold_shuffles permutes the input channels of the weights") {
  const std::string result = run_pass_on_text(fold_shuffles{}, channel_shuffle_text);
  CHECK_MESSAGE(result.starts_with("y = conv(x, f32[1,6,1,1]{0,2,4,1,3,5},"), result);
}

TEST_CASE("fold_shuffles keeps a shuffle whose result is an output") {
  core_graph model = parse_graph(cat(channel_shuffle_text, "output s"));
  CHECK_FALSE(fold_shuffles{}(model));
}

}  // namespace nnx::test

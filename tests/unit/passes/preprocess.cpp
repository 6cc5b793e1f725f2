#include <nnx/passes/preprocess.hpp>

#include "support.hpp"

namespace nnx::test {

/// `preprocess` changes the model's results, so `run_pass_on_text` does not apply.
inline std::string preprocess_text(const preprocess& pass, std::string_view text) {
  core_graph model = parse_graph(text);
  pass(model);
  model.eliminate_dead_nodes();
  return format_compact(model);
}

TEST_CASE("preprocess subtracts the mean and divides by the scale") {
  CHECK(preprocess_text({.steps = {{.mean = {1}, .scale = {2}}}}, "input x: f32[3] y = exp(x) output y") ==
        "sub = sub(x, f32[]{1}); div = div(sub, f32[]{2}); y = exp(div); output y");
}

TEST_CASE("preprocess folds into the first convolution, except for the mean if that pads") {
  const preprocess pass{.steps = {{.mean = {1, 2}, .scale = {2, 4}, .reverse_channels = true}}};
  const std::string_view prefix = "input x: f32[1,2,3,3] y = conv(x, f32[1,2,1,1]{2,8}, size=[1,1]";
  const std::string unpadded = preprocess_text(pass, cat(prefix, ") output y"));
  CHECK_MESSAGE(unpadded.starts_with("y = conv(x, f32[1,2,1,1]{2,1}, f32[1]{-5},"), unpadded);
  const std::string padded = preprocess_text(pass, cat(prefix, ", before=[1,1]) output y"));
  CHECK_MESSAGE(padded.starts_with("sub = sub(x, f32[2,1,1]{2,1}); y = conv(sub, f32[1,2,1,1]{2,1},"), padded);
}

}  // namespace nnx::test

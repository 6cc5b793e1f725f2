#include <nnx/passes/optimize.hpp>

#include "support.hpp"

namespace nnx::test {

inline std::string optimize_text(std::string_view text) { return run_pass_on_text(optimize{}, text); }

/// Optimizes a graph, checks that it computes the same results, and returns the names of its ops.
inline std::string get_remaining_op_names(std::string_view text) {
  optimize_text(text);
  core_graph model = parse_graph(text);
  report conversion_report;
  optimize{}(model, conversion_report);
  vec<std::string_view> names;
  for (const node_id id : model.ops()) names.push_back(model[id].op.name());
  return join(names, " ");
}

TEST_CASE("simplify applies its rules until none matches") {
  CHECK(run_pass_on_text(simplify{}, "input x: f32[2] a = mul(x, f32[]{1}) s = sigmoid(a) y = mul(s, x) output y") ==
        "y = silu(x); output y");
}

TEST_CASE("optimize removes no-ops, but not those that broadcast") {
  CHECK(optimize_text("input x: f32[N,3] a = mul(f32[]{1}, x) b = pad(a, i64[4]{0}) c = slice(b, i64[1]{0}, i64[1]{9}, "
                      "axes=[1], steps=[1]) y = exp(c) output y") == "y = exp(x); output y");
  CHECK(get_remaining_op_names("input x: f32[3] y = add(x, f32[2,3]{0}) output y") == "add");
  CHECK(get_remaining_op_names("input x: f32[3] y = slice(x, i64[1]{-1}, i64[1]{-9}, axes=[0], steps=[-1]) output y") ==
        "slice");
}

TEST_CASE("optimize merges chains of views, transposes, casts and slices") {
  CHECK(optimize_text(
            "input x: f32[N,4,6] a = unsqueeze(x, axes=[0]) s = shape_of(x, end=1) t = concat(s, i64[1]{24}) y = "
            "reshape(a, t) output y") == "y = reshape(x, i64[2]{0,24}, zero_copies=true); output y");
  CHECK(
      optimize_text(
          "input x: f32[2,3,4] a = transpose(x, order=[1,2,0]) b = relu(a) y = transpose(b, order=[2,0,1]) output y") ==
      "y = relu(x); output y");
  CHECK(optimize_text("input x: u8[3] a = cast(x, to=i32) y = cast(a) output y") == "y = cast(x); output y");
  CHECK(get_remaining_op_names("input x: f32[3] a = cast(x, to=f16) y = cast(a) output y") == "cast cast");
  CHECK(
      optimize_text("input x: f32[10] a = slice(x, i64[1]{8}, i64[1]{0}, axes=[0], steps=[-2]) y = slice(a, i64[1]{1}, "
                    "i64[1]{9}, axes=[0], steps=[2]) output y") ==
      "y = slice(x, i64[1]{6}, i64[1]{1}, axes=[0], steps=[-4]); output y");
}

TEST_CASE("optimize swaps a transpose and a view if two transposes then merge") {
  CHECK(get_remaining_op_names(
            "input x: f32[6,20] a = transpose(x, order=[1,0]) b = reshape(a, i64[3]{4,5,6}) y = transpose(b, "
            "order=[0,2,1]) output y") == "reshape transpose");
  CHECK(get_remaining_op_names(
            "input x: f32[6,20] a = transpose(x, order=[1,0]) b = reshape(a, i64[2]{8,15}) y = transpose(b, "
            "order=[1,0]) output y") == "transpose reshape transpose");
}

TEST_CASE("optimize changes the layout of a whole region, and only if that is cheaper") {
  const std::string image = "input x: f32[1,4,4,4] t = transpose(x, order=[0,3,1,2])";
  CHECK(optimize_text(image +
                      "a = add(t, f32[4,1,1]{1,2,3,4}) p = pad(a, i64[8]{0,0,1,0,0,0,0,2}) s = softmax(p, axis=1) "
                      "c = concat(s, p, axis=1)"
                      "y = transpose(c, order=[0,2,3,1]) output y") ==
        "a = add(x, f32[1,1,1,4]{1,2,3,4}); p = pad(a, i64[8]{0,1,0,0,0,0,2,0}); s = softmax(p, axis=3); y = concat(s, "
        "p, axis=3); output y");
  CHECK(optimize_text(image + "y = reduce(t, axes=[2,3]) output y") == "y = reduce(x, axes=[1,2]); output y");
  CHECK(get_remaining_op_names(image + "y = tile(t, i64[4]{1,2,2,2}) output y") == "transpose tile");
  CHECK(get_remaining_op_names(image +
                               "r = relu(t) f = reshape(r, i64[2]{1,64}) w = range(f32[]{0}, f32[]{128}, f32[]{1}) m = "
                               "reshape(w, i64[2]{64,2})"
                               "y = matmul(f, m) output y") == "relu reshape matmul");
}

TEST_CASE("optimize merges equal ops and equal weights") {
  CHECK(
      optimize_text("input x: f32[30,30] v = f32[30,30]{2} w = f32[30,30]{2} a = pow(v, x) b = pow(w, x) y = sub(a, b) "
                    "output y") == "v = f32[30,30]{...}; a = pow(v, x); y = sub(a, a); output y");
  CHECK(get_remaining_op_names("input x: f32[2,2] a = softmax(x) b = softmax(x, axis=1) y = sub(a, b) output y") ==
        "softmax softmax sub");
}

TEST_CASE("optimize folds batch norm, scale and bias into the preceding layer") {
  const std::string image = "input x: f32[1,2,3,3] w = f32[2,2,1,1]{1,2,3,4}";
  const std::string suffix =
      "n = batch_norm(c, f32[2]{2,3}, f32[2]{1,0}, f32[2]{1,2}, f32[2]{4,1}) y = div(n, f32[2,1,1]{2,4}) output y";
  CHECK(optimize_text(cat(image, "c = conv(x, w, size=[1,1])", suffix))
            .starts_with("y = conv(x, f32[2,2,1,1]{0.5,1,2.25,3}, f32[2]{0,-1.5},"));
  CHECK(get_remaining_op_names(
            cat(image, "v = f32[2,1,2,2]{1,2,3,4,5,6,7,8} c = conv_transpose(x, v, size=[2,2], groups=2)", suffix)) ==
        "conv_transpose");
  CHECK(get_remaining_op_names(cat(image, "c = conv(x, w, size=[1,1])", suffix, " output c")) == "conv batch_norm div");
  CHECK(get_remaining_op_names(image + "c = conv(x, w, size=[1,1]) y = mul(c, f32[3]{1,2,3}) output y") == "conv mul");
  CHECK(
      optimize_text(
          "input x: f32[2,2] input b: f32[2] t = transpose(x, order=[1,0]) p = matmul(t, x) y = add(b, p) output y") ==
      "y = matmul(x, x, b, transpose_a=true); output y");
}

TEST_CASE("optimize folds padding into a window only where that is exact") {
  const std::string padded_image = "input x: f32[1,1,4,4] p = pad(x, i64[8]{0,0,1,0,0,0,0,1})";
  CHECK(get_remaining_op_names(padded_image + "y = conv(p, f32[1,1,2,2]{1,2,3,4}, size=[2,2]) output y") == "conv");
  CHECK(get_remaining_op_names(padded_image + "y = average_pool(p, size=[2,2]) output y") == "average_pool");
  CHECK(get_remaining_op_names(padded_image + "y = average_pool(p, size=[3,3], before=[1,1]) output y") ==
        "pad average_pool");
  CHECK(get_remaining_op_names(padded_image + "y = max_pool(p, size=[2,2]) output y") == "pad max_pool");
}

TEST_CASE("optimize recognizes decomposed composite ops") {
  const std::string x = "input x: f32[2,3]";
  CHECK(get_remaining_op_names(x +
                               "a = div(x, f32[]{1.4142135}) e = erf(a) s = add(e, f32[]{1}) m = mul(x, s) y = mul(m, "
                               "f32[]{0.5}) output y") == "gelu");
  CHECK(
      get_remaining_op_names(
          x + "a = div(x, f32[]{1.4}) e = erf(a) s = add(e, f32[]{1}) m = mul(x, s) y = mul(m, f32[]{0.5}) output y") ==
      "div erf add mul mul");
  CHECK(get_remaining_op_names(
            x + "h = mul(x, f32[]{0.5}) p = pow(x, f32[]{3}) q = mul(p, f32[]{0.044715}) r = add(x, q) s = mul(r, "
                "f32[]{0.7978846})"
                "t = tanh(s) u = add(t, f32[]{1}) y = mul(h, u) output y") == "gelu");
  CHECK(get_remaining_op_names(x + "s = sigmoid(x) y = mul(s, x) output y") == "silu");
  CHECK(get_remaining_op_names(
            x + "a = add(x, f32[]{3}) c = clip(a, f32[]{0}, f32[]{6}) m = mul(x, c) y = div(m, f32[]{6}) output y") ==
        "hard_swish");
  CHECK(get_remaining_op_names(
            x + "m = reduce(x, function=mean, axes=[1], keep_dims=true) d = sub(x, m) p = mul(d, d) v = reduce(p, "
                "function=mean, axes=[1], keep_dims=true)"
                "e = add(v, f32[]{1e-5}) s = sqrt(e) n = div(d, s) g = mul(n, f32[3]{1,2,3}) y = add(g, "
                "f32[3]{4,5,6}) output y") == "layer_norm");
}

TEST_CASE("optimize inlines a branch whose condition folds to a constant") {
  CHECK(optimize_text(R"(
    input x: f32[2]
    ones = expand(f32[]{1}, i64[1]{100000}) sum = reduce(ones, axes=[0]) c = greater(sum, f32[]{5})
    y = branch(c, x, captures=1) { input x: f32[2] a = exp(x) output a } { input x: f32[2] b = neg(x) output b }
    output y)") == "y = exp(x); output y");
}

}  // namespace nnx::test

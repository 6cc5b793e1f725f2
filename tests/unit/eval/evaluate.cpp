#include "support.hpp"

namespace nnx::test {

TEST_CASE("run_node evaluates one op") {
  const tensors results = run_node(ops::top_k{}, {tensor::list<float>({1, 5, 5, 2}), tensor::list<int64_t>({3})});
  CHECK(to_text(results[0]) == "f32[3]{5,5,2}");
  CHECK(to_text(results[1]) == "i64[3]{1,2,3}");
  check_contains(
      get_error_message([] { run_node(ops::gather{}, {tensor::list<float>({1}), tensor::scalar<int64_t>(1)}); }),
      "index 1 is out of range");
}

TEST_CASE("data checks the element type and the alignment") {
  const tensor integers = tensor::list<int32_t>({1, 2, 3});
  CHECK(integers.data<int32_t>()[2] == 3);
  check_contains(get_error_message([&] { integers.data<float>(); }), "a tensor of i32 is accessed as f32");
  const tensor unaligned(element_type::i32, {2}, integers.bytes().slice(1, 8));
  check_contains(get_error_message([&] { unaligned.data<int32_t>(); }), "not aligned to 4 bytes");
  CHECK(unaligned.as(element_type::i32).data<int32_t>()[0] == 2 << 24);
}

struct first_element {
  static constexpr std::string_view name = "neg";
  facts infer(const operands& in) const { return {{in[0].element, dims{}}}; }
  tensors run(const kernel_call& in) const { return {tensor::scalar(*in[0].data<int32_t>())}; }
};

TEST_CASE("a kernel gets aligned inputs") {
  const tensor unaligned(element_type::i32, {1}, tensor::list<int32_t>({1, 2}).bytes().slice(1, 4));
  CHECK(run_node(first_element{}, {unaligned})[0].item<int32_t>() == 2 << 24);
}

TEST_CASE("ops of different types are not equivalent, even under one name") {
  CHECK(op(ops::neg).is_equivalent_to(ops::neg));
  CHECK_FALSE(op(ops::neg).is_equivalent_to(first_element{}));
}

TEST_CASE("evaluation can keep every tensor, and checks its feeds") {
  const core_graph model = parse_graph("input x: f32[N] input z: f32[N] a = neg(x) y = add(a, z) output y");
  const tensor two = tensor::list<float>({1, 2});
  const named_tensors all = evaluate(model, {{"x", two}, {"z", two}}, {.keep_all = true});
  CHECK(to_text(*find_tensor(all, "a")) == "f32[2]{-1,-2}");
  CHECK(all.back().name == "y");
  check_contains(get_error_message([&] { evaluate(model, {{"x", two}}); }), "the input 'z' (f32[N]) is not fed");
  check_contains(get_error_message([&] { evaluate(model, {{"X", two}}); }), "did you mean 'x'");
  check_contains(get_error_message([&] { evaluate(model, {{"x", two}, {"z", tensor::list<float>({1})}}); }),
                 "fed as both 2 and 1");
}

TEST_CASE("verify names the first tensor that differs") {
  const core_graph right = parse_graph("input x: f32[4] a = exp(x) b = sin(a) y = neg(b) output y");
  const core_graph wrong = parse_graph("input x: f32[4] a = exp(x) b = cos(a) y = neg(b) output y");
  CHECK(verify(right, right));
  check_contains(verify(right, wrong).mismatch_message, "the first tensor that differs is 'b'");
}

TEST_CASE("the tolerance is relative, and NaN matches only NaN") {
  const auto differs = [](float actual, float expected) {
    return describe_difference(tensor::list<float>({actual, 1}), tensor::list<float>({expected, 1})).has_value();
  };
  CHECK_FALSE(differs(1000.9F, 1000));
  CHECK(differs(1001.2F, 1000));
  CHECK_FALSE(differs(NAN, NAN));
  CHECK(differs(NAN, 0));
  CHECK(differs(1e38F, HUGE_VALF));
}

TEST_CASE("the expansion of erf is accurate to float32") {
  core_graph scratch;
  budget unlimited;
  builder build(scratch, folding::all);
  build.remaining_budget = &unlimited;
  vec<float> points{1e-20F, 1e30F, -HUGE_VALF};
  for (int step = -6000; step <= 6000; ++step) points.push_back(static_cast<float>(step) / 1000);
  const vec<double> actual = ops::erf.expansion(build.constant(tensor::list(points))).constant().to_vector<double>();
  double worst = 0;
  for (size_t i = 0; i < points.size(); ++i) worst = std::max(worst, std::abs(actual[i] - std::erf(double{points[i]})));
  CHECK(worst < 3e-7);
  CHECK(actual[0] == doctest::Approx(std::erf(1e-20)).scale(0));
}

}  // namespace nnx::test

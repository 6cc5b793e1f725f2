#include <nnx/formats/nnef.hpp>

#include "support.hpp"

namespace nnx::test {

inline nnef_graph read_nnef_document(const std::string& fragments, const std::string& body) {
  const std::string text =
      cat("version 1.0; extension KHR_enable_fragment_definitions, KHR_enable_operator_expressions;\n", fragments,
          "\ngraph g(x) -> (y) { x = external(shape = [2, 2]);\n", body, "\n}");
  return nnef_reader{}.read(blob::copy(bytes_of(text)));
}

/// Evaluates the document for x = [[1, 2], [3, 4]].
inline std::string evaluate_nnef_document(const std::string& fragments, const std::string& body) {
  return to_text(
      evaluate(to_core(read_nnef_document(fragments, body)), {{"x", tensor::of<float>({2, 2}, {1, 2, 3, 4})}})[0]
          .content);
}

TEST_CASE("NNEF's operators have the specified precedence") {
  CHECK(evaluate_nnef_document("", "y = -x + x * x ^ 2.0 - 1.0;") == "f32[2,2]{-1,5,23,59}");
  CHECK(evaluate_nnef_document("", "y = select(x > 1.0 && !(x == 3.0), x, 0.0);") == "f32[2,2]{0,2,0,4}");
  CHECK(evaluate_nnef_document("", "y = x * scalar(7 / 2 + length_of('ab' * 2) + integer(2 in [1, 2]));") ==
        "f32[2,2]{8,16,24,32}");
}

TEST_CASE("NNEF's fragments are inlined, with defaults, generics, tuples, recursion and comprehensions") {
  const std::string fragments = R"(
    fragment total(x: tensor<scalar>[]) -> (y: tensor<scalar>) { y = x[0] + total(x[1:]) if length_of(x) > 1 else x[0]; }
    fragment cast_and_unstack<?>(x: tensor<?>, by: (integer, scalar) = (0, 2.0)) -> (a: tensor<?>, b: tensor<?>[]) {
      axis, unused = by;
      a = cast<?>(x);
      b = unstack(x, axis = axis);
    })";
  CHECK(evaluate_nnef_document(fragments,
                               "y = total([for i in [1.0, 2.0, 3.0], on in [true, false, true] if on yield x * i]);") ==
        "f32[2,2]{4,8,12,16}");
  CHECK(evaluate_nnef_document(fragments, "a, [p, q] = cast_and_unstack(x, by = (1, 0.0)); y = a + p * q;") ==
        "f32[2,2]{3,4,15,16}");
  CHECK(evaluate_nnef_document("", "y = reshape(x, shape = [shape_of(x)[0] * 2]);") == "f32[4]{1,2,3,4}");
}

TEST_CASE("NNEF's errors have a line and a column") {
  const auto get_read_error = [](const std::string& body) {
    return get_error_message([&] { read_nnef_document("", body); });
  };
  check_contains(get_read_error("y = relu(x)"), "line 5, column 1: expected ';', but found '}'");
  check_contains(get_read_error("y = rellu(x);"), "line 4, column 5: unknown op 'rellu'; did you mean 'relu'");
  check_contains(get_read_error("y = add(x,  z);"), "line 4, column 13: 'z' is not defined");
  check_contains(get_read_error("y = softmax(x, axis = 1);"), "softmax has no parameter 'axis'");
  check_contains(get_read_error("y = x; y = x;"), "line 4, column 8: 'y' is assigned twice");
  check_contains(get_read_error("y = tract_core_cast(x);"), "tract's dialect");
}

TEST_CASE("the expansion of an NNEF document is bounded") {
  const auto get_read_error = [](const std::string& fragments, const std::string& body) {
    return get_error_message([&] { read_nnef_document(fragments, body); });
  };
  check_contains(get_read_error("fragment f(x: tensor<scalar>) -> (y: tensor<scalar>) { y = f(x); }", "y = f(x);"),
                 "nest more than");
  check_contains(get_read_error("", "y = concat([x] * 100000000, axis = 0);"), "the limit is 4194304");
  check_contains(get_read_error("", "y = " + std::string(100'000, '(')), "nest more than");
}

TEST_CASE("an invalid NNEF attribute is reported with its name and value") {
  const auto get_evaluation_error = [](const std::string& body) {
    return get_error_message([&] { evaluate_nnef_document("", body); });
  };
  check_contains(get_evaluation_error("y = softmax(x, axes = [0.5]);"),
                 "attribute 'axes' must be an array of integers, but is [0.5]");
  check_contains(get_evaluation_error("y = reshape(x, shape = [4], axis_start = 3);"), "axis_start is 3");
  check_contains(get_evaluation_error("y = pad(x, padding = [(0, 0), (1, 1)], border = 'wrap');"), "border is 'wrap'");
}

TEST_CASE("an updated NNEF variable is state, and is written as it was read") {
  const scratch_directory directory;
  const core_graph counter = parse_graph(
      "input x: f32[2] input sum: f32[2] = f32[2]{5,6} y = add(x, sum) output y output next = y updates sum");
  report conversion_report;
  nnef_writer{}.write(nnef_writer{}.lower(counter, conversion_report), directory / "m.nnef", conversion_report);
  check_contains(directory.read("m.nnef/graph.nnef"), "graph model(x) -> (y)");
  const core_graph reloaded = to_core(nnef_reader{}.read(directory / "m.nnef"));
  CHECK(reloaded.outputs()[1].updated_input == "sum");
  CHECK(to_text(evaluate(reloaded, {{"x", tensor::list<float>({1, 1})}})[1].content) == "f32[2]{6,7}");
}

}  // namespace nnx::test

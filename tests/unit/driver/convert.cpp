#include <future>
#include <locale>

#include "onnx_models.hpp"

/// A host has threads and a locale of its own.
namespace nnx::test {

/// The bytes of a model as ONNX, after each format in turn. It has sizes without names, which a counter tells apart.
inline vec<std::string> convert_through_every_format() {
  const auto original = serialize_onnx(export_text_to_onnx(R"(
    input x: f32[?,1,4,4]
    c = conv(x, f32[2,1,2,2]{1.5,2,3,4,-5,6,-7,8e-9}, f32[2]{0.25,-1234.5}, size=[2,2])
    y = leaky_relu(c, slope=0.125)
    output y)"));
  const scratch_directory directory;
  vec<std::string> results;
  for (const std::string_view name :
       split_text("m.onnx m.nnef m.nnef.tgz m.tflite m.pbtxt m.saved_model m.prototxt m.caffe2 m.xml", ' ')) {
    convert_options options{.from = "onnx", .verify = true};
    if (is_one_of(name, "m.nnef m.nnef.tgz m.prototxt m.caffe2")) options.selection.shapes = {{"x", {1000, 1, 4, 4}}};
    convert(original, directory / name, options);
    convert(directory / name, directory / "back.onnx");
    results.push_back(directory.read("back.onnx"));
  }
  return results;
}

TEST_CASE("conversions in several threads give the bytes of one alone") {
  std::array<std::future<vec<std::string>>, 3> futures;
  for (auto& future : futures) future = std::async(std::launch::async, convert_through_every_format);
  vec<vec<std::string>> results;
  for (auto& future : futures) results.push_back(future.get());
  const vec<std::string> expected = convert_through_every_format();
  for (const vec<std::string>& result : results) CHECK(result == expected);
}

// CTest makes the locale, and runs this alone.
TEST_CASE("a decimal comma in the host's locale changes nothing" * doctest::skip()) {
  const vec<std::string> expected = convert_through_every_format();
  const std::locale previous = std::locale::global(std::locale("de_DE.UTF-8"));
  CHECK(std::to_string(0.5) == "0,500000");
  CHECK(convert_through_every_format() == expected);
  std::locale::global(previous);
}

TEST_CASE("offloading names the format that a host's own list lacks") {
  const scratch_directory directory;
  convert(serialize_onnx(export_text_to_onnx(small_network)), directory / "m.saved_model", {.from = "onnx"});
  const std::array formats{detail::get_format(get_builtin_formats(), "saved_model"),
                           detail::get_format(get_builtin_formats(), "onnx")};
  CHECK(convert(formats, directory / "m.saved_model", directory / "m.onnx").target_ops > 0);
  check_contains(get_error_message(
                     [&] { convert(formats, directory / "m.saved_model", directory / "m.onnx", {.offload = true}); }),
                 "needs the format tensorflow");
}

}  // namespace nnx::test

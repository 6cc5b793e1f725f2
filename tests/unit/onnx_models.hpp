#pragma once

#include <nnx/nnx.hpp>

#include "support.hpp"

/// Source models for the tests of whole conversions.
namespace nnx::test {

inline onnx_graph export_text_to_onnx(std::string_view text) {
  report conversion_report;
  return onnx_writer{}.lower(parse_graph(text), conversion_report);
}

inline std::vector<std::byte> serialize_onnx(onnx_graph model) {
  std::vector<std::byte> bytes;
  report conversion_report;
  onnx_writer{}.write(std::move(model), bytes, conversion_report);
  return bytes;
}

inline constexpr std::string_view small_network = R"(
  input image: f32[N,1,4,4]
  c = conv(image, f32[2,1,2,2]{1,2,3,4,-5,6,-7,8}, f32[2]{1,-1}, size=[2,2])
  r = relu(c)
  y = reduce(r, function=mean, axes=[2,3])
  output y)";

}  // namespace nnx::test

#pragma once

#include <algorithm>
#include <nnx/formats/onnx/types.hpp>

/// The lowest IR version that each feature of a model needs.
namespace nnx::formats::onnx {

/// From this version on, an initializer need not be an input.
inline constexpr int64_t oldest_written_ir_version = 4;

inline int64_t get_min_ir_version(std::string_view domain, int64_t opset) {
  // The first opset of each domain that needs IR version 4, 5, 6 and so on.
  static constexpr std::array<int64_t, 11> standard_opsets{9, 10, 11, 12, 15, 19, 21, 23, 24, 25, 28};
  static constexpr std::array<int64_t, 7> ml_opsets{1, 1, 1, 1, 3, 4, 5};
  std::span<const int64_t> first_opsets;
  if (domain.empty()) first_opsets = standard_opsets;
  if (domain == "ai.onnx.ml" && opset > 2) first_opsets = ml_opsets;
  const int64_t reached_count = std::ranges::upper_bound(first_opsets, opset) - first_opsets.begin();
  return oldest_written_ir_version + std::max<int64_t>(reached_count - 1, 0);
}

inline int64_t get_min_ir_version(element_type element) {
  // ONNX numbers its data types in the order in which they were added.
  const int data_type = encode_element_type(element);
  if (data_type >= encode_element_type(element_type::f6e2m3)) return 14;
  if (data_type >= encode_element_type(element_type::u2)) return 13;
  if (data_type >= encode_element_type(element_type::f8e8m0)) return 12;
  if (data_type >= encode_element_type(element_type::f4e2m1)) return 11;
  if (data_type >= encode_element_type(element_type::u4)) return 10;
  if (data_type >= encode_element_type(element_type::f8e4m3fn)) return 9;
  return oldest_written_ir_version;
}

inline int64_t get_min_ir_version(const function_proto& function) { return function.overload.empty() ? 8 : 10; }

}  // namespace nnx::formats::onnx

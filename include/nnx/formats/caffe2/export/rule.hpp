#pragma once

#include <nnx/formats/caffe2/traits.hpp>
#include <nnx/formats/common/caffe_family/export.hpp>

namespace nnx::formats::caffe2 {

using namespace caffe_family;

using target_node = export_call<caffe2_traits>;
using export_rule = rule_function<target_node>;
using export_table = rule_table<export_rule>;

/// The sets of element types that Caffe2's CPU kernels support, with spaces between the names.
inline constexpr std::string_view float_types = "f32";
inline constexpr std::string_view numeric_types = "f32 f64 i32 i64";
inline constexpr std::string_view comparable_types = "f32 f64 i32 i64 bool";
inline constexpr std::string_view blob_types = "f32 f64 i32 i64 bool u8 i8 u16 i16";

inline void require_element_type(element_type element, std::string_view supported_types, std::string_view op_type) {
  if (!is_one_of(to_text(element), supported_types))
    decline("Caffe2's ", op_type, " does not take ", element, "; it supports ", supported_types);
}

/// Lowers `node` to one Caffe2 op with the same outputs. Declines unless `inputs[0]` has one of `supported_types`.
inline values lower_to_op(const target_node& node, op operation, const values& inputs,
                          std::string_view supported_types = float_types) {
  require_element_type(inputs[0].element(), supported_types, operation.type);
  return make_target_op<caffe2_traits>(std::move(operation), inputs, node.get_output_types());
}

}  // namespace nnx::formats::caffe2

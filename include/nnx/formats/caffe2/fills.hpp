#pragma once

#include <algorithm>
#include <nnx/formats/caffe2/traits.hpp>

/// Caffe2 stores a constant as a fill op, which has the elements in its argument `values`.
namespace nnx::formats::caffe2 {

struct fill_op_info {
  std::string_view op_type;
  element_type element;
};

inline constexpr auto fill_ops = std::to_array<fill_op_info>({
    {"GivenTensorFill", element_type::f32},
    {"GivenTensorDoubleFill", element_type::f64},
    {"GivenTensorBoolFill", element_type::boolean},
    {"GivenTensorInt16Fill", element_type::i16},
    {"GivenTensorIntFill", element_type::i32},
    {"GivenTensorInt64Fill", element_type::i64},
    {"GivenTensorByteStringToUInt8Fill", element_type::u8},
    {"GivenTensorStringFill", element_type::string},
    {"Int8GivenTensorFill", element_type::u8},
    {"Int8GivenIntTensorFill", element_type::i32},
});

/// The constant that `operation` stores, or a null tensor if it is not a fill op.
inline tensor read_fill_op(const op& operation) {
  const auto* info = std::ranges::find(fill_ops, operation.type, &fill_op_info::op_type);
  if (info == fill_ops.end()) return {};
  const argument absent;
  const argument& data = operation.has("values") ? *operation.find("values") : absent;
  const integers shape = operation.get_ints("shape");
  const bool has_dtype = operation.type == "GivenTensorFill" && operation.has("dtype");
  const element_type element = has_dtype ? from_data_type(operation.get_int("dtype")) : info->element;
  if (element == element_type::string) return tensor::strings(shape, data.strings);
  if (element == element_type::u8) {
    // The Int8 op has one string, and the ByteString op a list of one string.
    return {element, shape,
            data.strings.empty() ? data.string_value.value_or(blob()) : blob::copy(bytes_of(data.strings[0]))};
  }
  if (!is_float(element)) return tensor::of(shape, data.ints).as(element);
  const tensor floats = data.get_float_tensor().with_shape(shape);
  return element == element_type::f32 ? floats : floats.as(element);
}

/// The fill op that stores `content`. With `parameters`, it fills an Int8 blob.
inline op make_fill_op(const tensor& content, const std::optional<quantization>& parameters) {
  const auto* info = std::ranges::find_if(fill_ops, [&](const fill_op_info& candidate) {
    return candidate.element == content.element() && candidate.op_type.starts_with("Int8") == parameters.has_value();
  });
  if (info == fill_ops.end() || info->element == element_type::string)
    decline("nnx cannot store a constant of type ", content.element(), " for Caffe2");
  op operation(info->op_type);
  operation.set("shape", content.shape());
  if (parameters) operation.set_output_quantization(*parameters);
  argument& data = operation.arguments.emplace_back();
  data.name = "values";
  if (content.element() == element_type::u8 && parameters) {
    data.string_value = content.bytes();
  } else if (content.element() == element_type::u8) {
    data.strings.emplace_back(content.bytes().materialize().text());
  } else if (content.element() == element_type::f32) {
    data.floats.packed = content.bytes();
  } else if (content.element() == element_type::f64) {
    const tensor floats = content.as(element_type::f32);
    if (!are_identical(floats.as(element_type::f64), content))
      decline("Caffe2 stores float64 constants as float32, which would round one of shape ", content.shape());
    data.floats.packed = floats.bytes();
  } else {
    data.ints = content.to_vector<int64_t>();
  }
  return operation;
}

}  // namespace nnx::formats::caffe2

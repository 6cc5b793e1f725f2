#pragma once

#include <nnx/formats/tensorflow/schema.hpp>
#include <nnx/graph/lazy_constants.hpp>
#include <nnx/graph/tensor_type.hpp>
#include <nnx/kernels/strided.hpp>

/// Converts element types, shapes and constants to and from TensorFlow's messages.
namespace nnx::formats::tensorflow {

/// Indexed by TensorFlow's DataType. A quantized type maps to its storage integer, and resources and variants to
/// unknown.
inline constexpr std::array<element_type, 24> element_types = [] {
  using enum element_type;
  return std::array{unknown, f32, f64,  i32, u8,  i16, i8,   string, c64,     i64,     boolean, i8,
                    u8,      i32, bf16, i16, u16, u16, c128, f16,    unknown, unknown, u32,     u64};
}();

/// A reference type, such as DT_FLOAT_REF, maps to the type that it refers to.
inline element_type to_element_type(int data_type) {
  constexpr int reference_type_offset = 100;
  if (data_type > reference_type_offset) data_type -= reference_type_offset;
  return data_type > 0 && data_type < std::ssize(element_types) ? element_types[data_type] : element_type::unknown;
}

/// Declines an element type that TensorFlow lacks.
inline int to_data_type(element_type element) {
  constexpr int dt_uint16 = 17;  // DT_QUINT16 comes before it in `element_types`
  const auto* found = std::find(element_types.begin() + 1, element_types.end(), element);
  if (element == element_type::unknown || found == element_types.end()) decline("TensorFlow has no type ", element);
  return element == element_type::u16 ? dt_uint16 : static_cast<int>(found - element_types.begin());
}

inline std::optional<dims> read_dims(const shape_proto& message) {
  if (message.unknown_rank) return std::nullopt;
  if (message.dim.size() > max_tensor_rank)
    fail("a shape has rank ", message.dim.size(), "; the limit is ", max_tensor_rank);
  dims shape;
  for (const dim_proto& axis : message.dim) shape.push_back(axis.size < 0 ? dim::unknown() : dim(axis.size));
  return shape;
}

inline integers read_sizes(const shape_proto& message) {
  integers sizes;
  for (const dim_proto& axis : message.dim) sizes.push_back(axis.size);
  return sizes;
}

inline shape_proto make_shape_proto(const std::optional<dims>& shape) {
  shape_proto message;
  message.unknown_rank = !shape;
  for (const dim& size : shape.value_or(dims{})) message.dim.emplace_back().size = size.is_static() ? size.value() : -1;
  return message;
}

/// The bytes of the typed value field (`float_val`, `int_val` and so on) that holds `element`.
inline blob get_typed_values(const tensor_proto& message, element_type element) {
  using enum element_type;
  switch (element) {
    case f32: return message.float_val.bytes();
    case f64: return message.double_val.bytes();
    case c64: return message.scomplex_val.bytes();
    case c128: return message.dcomplex_val.bytes();
    case f16:
    case bf16: return tensor::list(message.half_val).as(u16).bytes();
    case boolean: return tensor::list(message.bool_val).bytes();
    case i64: return tensor::list(message.int64_val).bytes();
    case u32: return tensor::list(message.uint32_val).as(u32).bytes();
    case u64: return tensor::list(message.uint64_val).bytes();
    default: return tensor::list(message.int_val).as(element).bytes();
  }
}

/// If the message has fewer values than elements, the last value is repeated.
inline tensor read_tensor(const tensor_proto& message) {
  constexpr int64_t max_repeated_string_count = 1 << 16;
  const element_type element = to_element_type(message.dtype);
  if (element == element_type::unknown) decline("nnx does not read constants of DataType ", message.dtype);
  const integers shape = read_sizes(message.tensor_shape);
  const size_t size = byte_size(element, shape);
  if (element == element_type::string) {
    vec<std::string> strings = message.string_val;
    if (!message.tensor_content.empty()) decline("nnx does not read strings that are stored in tensor_content");
    if (product(shape) > std::ssize(strings) + max_repeated_string_count) {
      decline("a string constant repeats its last value ", product(shape) - std::ssize(strings),
              " times; the maximum is ", max_repeated_string_count);
    }
    strings.resize(product(shape), strings.empty() ? std::string() : strings.back());
    return tensor::strings(shape, strings);
  }
  if (!message.tensor_content.empty()) return {element, shape, message.tensor_content};
  const blob typed_values = get_typed_values(message, element);
  if (typed_values.size() >= size) return {element, shape, typed_values.slice(0, size)};
  return make_splat_tensor(element, shape, typed_values);
}

inline tensor_proto make_tensor_proto(const tensor& content) {
  tensor_proto message;
  message.dtype = to_data_type(content.element());
  message.tensor_shape = make_shape_proto(to_dims(content.shape()));
  message.tensor_content = content.bytes();
  for (const tensor& text : content.items()) message.string_val.emplace_back(text.bytes().text());
  return message;
}

}  // namespace nnx::formats::tensorflow

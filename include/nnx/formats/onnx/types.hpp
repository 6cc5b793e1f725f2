#pragma once

#include <algorithm>
#include <cstring>
#include <nnx/formats/onnx/schema.hpp>
#include <nnx/graph/lazy_constants.hpp>
#include <nnx/graph/tensor_type.hpp>

/// Converts tensors and types between ONNX messages and nnx.
namespace nnx::formats::onnx {

/// Indexed by `TensorProto.DataType`.
inline constexpr auto element_types = [] {
  using enum element_type;
  return std::array{unknown,    f32, u8,  i8,     u16,    i16,  i32,  i64,      string,     boolean,
                    f16,        f64, u32, u64,    c64,    c128, bf16, f8e4m3fn, f8e4m3fnuz, f8e5m2,
                    f8e5m2fnuz, u4,  i4,  f4e2m1, f8e8m0, u2,   i2,   f6e2m3,   f6e3m2};
}();

inline element_type decode_element_type(int64_t data_type) {
  if (data_type < 0 || data_type >= std::ssize(element_types))
    fail("the element type ", data_type, " is unknown; expected a data type from 0 to ", element_types.size() - 1);
  return element_types[data_type];
}

constexpr int encode_element_type(element_type element) {
  return static_cast<int>(std::ranges::find(element_types, element) - element_types.begin());
}

/// Packs a repeated integer field. Each entry has the bits of one element, or one byte of a sub-byte type.
template <class Integer>
blob pack_integer_field(const vec<Integer>& entries, element_type element) {
  const size_t width = std::clamp<size_t>(byte_width(element), 1, sizeof(Integer));
  std::byte* output = nullptr;
  blob bytes = blob::allocate(entries.size() * width, output);
  for (size_t i = 0; i < entries.size(); ++i) std::memcpy(output + i * width, &entries[i], width);
  return bytes;
}

/// Packs the field `int32_data` of a 6-bit type, in which each entry is one element.
template <class Integer>
blob pack_6_bit_field(const vec<Integer>& entries) {
  constexpr size_t bit_count = 6;
  std::byte* output = nullptr;
  blob bytes = blob::allocate((entries.size() * bit_count + 7) / 8, output);
  std::fill_n(output, bytes.size(), std::byte{0});
  for (size_t bit = 0; bit < entries.size() * bit_count; ++bit) {
    const auto entry = static_cast<unsigned>(entries[bit / bit_count]);
    output[bit / 8] |= static_cast<std::byte>(((entry >> (bit % bit_count)) & 1U) << (bit % 8));
  }
  return bytes;
}

inline blob get_tensor_bytes(const tensor_proto& message, element_type element) {
  using enum element_type;
  if (message.raw_data && !message.raw_data->empty()) return *message.raw_data;
  if (element == f32 || element == c64) return message.float_data.bytes();
  if (element == f64 || element == c128) return message.double_data.bytes();
  if (element == i64) return pack_integer_field(message.int64_data, element);
  if (element == u32 || element == u64) return pack_integer_field(message.uint64_data, element);
  if (element == f6e2m3 || element == f6e3m2) return pack_6_bit_field(message.int32_data);
  return pack_integer_field(message.int32_data, element);
}

inline tensor decode_tensor(const tensor_proto& message) {
  try {
    const element_type element = decode_element_type(message.data_type);
    require(element != element_type::unknown, "data_type is 0 (UNDEFINED)");
    if (element == element_type::string) return tensor::strings(message.dims, message.string_data);
    return {element, message.dims, get_tensor_bytes(message, element)};
  } catch (const error& cause) {
    fail("tensor ", quote(message.name), ": ", cause.what());
  }
}

/// Returns a lazy dense tensor, which is materialized block by block.
inline tensor decode_tensor(const sparse_tensor_proto& message) {
  const tensor entries = decode_tensor(message.values);
  const tensor index_tensor = decode_tensor(message.indices);
  check_shape(message.dims);
  const integers indices = index_tensor.to_vector<int64_t>();
  // The indices are either coordinates, with one row for each entry, or offsets into the flattened tensor.
  const integers extents = index_tensor.rank() == 2 ? message.dims : integers{product(message.dims)};
  const auto entry_count = static_cast<size_t>(entries.element_count());
  if (indices.size() != entry_count * extents.size()) {
    fail("sparse tensor ", quote(message.values.name), ": indices has ", count_of(indices.size(), "element"),
         "; expected ", entry_count * extents.size(), " for ", count_of(entry_count, "value"));
  }
  integers offsets;
  for (size_t entry = 0; entry < entry_count; ++entry) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const int64_t index = indices[entry * extents.size() + axis];
      if (index < 0 || index >= extents[axis])
        fail("sparse tensor ", quote(message.values.name), ": index ", index, " is out of range for size ",
             extents[axis]);
      offset = offset * extents[axis] + index;
    }
    offsets.push_back(offset);
  }
  return make_sparse_tensor(entries.element(), message.dims, offsets, entries.bytes());
}

inline tensor_proto encode_tensor(const tensor& content, std::string name = {}) {
  tensor_proto message;
  message.name = std::move(name);
  message.dims = content.shape();
  message.data_type = encode_element_type(content.element());
  for (const tensor& text : content.items()) message.string_data.emplace_back(text.bytes().text());
  if (content.element() != element_type::string) message.raw_data = content.bytes();
  return message;
}

/// What a `dim_param` means. Dimensions with the same symbol are equal, while a label implies nothing.
enum class dim_names : std::uint8_t { labels, symbols };

inline dim decode_dim(const dimension_proto& message, dim_names names) {
  if (message.value.value_or(-1) >= 0) return dim(*message.value);
  return names == dim_names::symbols ? dim::symbol(message.param) : dim::unknown(message.param);
}

inline tensor_type decode_type(const type_proto& message, dim_names names = dim_names::labels) {
  const bool is_sequence = message.optional.empty();
  const vec<container_type_proto>& container = is_sequence ? message.sequence : message.optional;
  if (!container.empty() && !container[0].elem_type.empty()) {
    tensor_type type = decode_type(container[0].elem_type[0]);
    if (type.is_tensor()) {
      type.kind = is_sequence ? value_kind::sequence : value_kind::optional;
    } else {
      type.kind =
          !is_sequence && type.kind == value_kind::sequence ? value_kind::optional_sequence : value_kind::opaque;
    }
    // A dynamic dimension may differ between the tensors of a sequence, which one shape cannot express.
    if (is_sequence && !type.is_static()) type.optional_shape.reset();
    return type;
  }
  if (!message.tensor) return {.kind = message.unknown_fields.empty() ? value_kind::tensor : value_kind::opaque};
  tensor_type type{decode_element_type(message.tensor->elem_type)};
  if (!message.tensor->shape) return type;
  const auto& dimensions = message.tensor->shape->dims;
  if (dimensions.size() > max_tensor_rank)
    fail("a declared shape has rank ", dimensions.size(), "; the maximum is ", max_tensor_rank);
  dims& shape = type.optional_shape.emplace();
  for (const dimension_proto& dimension : dimensions) shape.push_back(decode_dim(dimension, names));
  return type;
}

/// Runtimes assume that dimensions with the same name are equal, so labels are written only with `keep_labels`,
/// which is for the model's ports.
inline type_proto encode_type(const tensor_type& type, bool keep_labels = false) {
  type_proto message;
  if (!type.is_tensor()) {
    const value_kind inner_kind =
        type.kind == value_kind::optional_sequence ? value_kind::sequence : value_kind::tensor;
    vec<container_type_proto>& container = type.kind == value_kind::sequence ? message.sequence : message.optional;
    container.emplace_back().elem_type.push_back(
        encode_type({type.element, type.optional_shape, inner_kind}, keep_labels));
    return message;
  }
  tensor_type_proto& tensor_message = message.tensor.emplace();
  tensor_message.elem_type = encode_element_type(type.element);
  if (!type.has_rank()) return message;
  auto& dimensions = tensor_message.shape.emplace().dims;
  dimensions.resize(type.rank());
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const dim& size = type.size(axis);
    if (size.is_static()) {
      dimensions[axis].value = size.value();
    } else if (keep_labels || size.get_label() == size.key()) {
      dimensions[axis].param = size.get_label();
    }
  }
  return message;
}

}  // namespace nnx::formats::onnx

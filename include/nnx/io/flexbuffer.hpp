#pragma once

#include <map>
#include <nnx/io/blob.hpp>

namespace nnx::detail {

/// Reads the numbers and booleans of a FlexBuffer whose root is a map, and skips its other values. The reader of the
/// FlatBuffers library is not used, because it is not header-only.
inline std::map<std::string, double> read_flexbuffer_numbers(const blob& buffer) {
  // A type byte has one of these in its upper 6 bits, and the base-2 logarithm of a byte width in its lower 2.
  enum value_type : std::uint8_t { int_type = 1, uint_type = 2, float_type = 3, map_type = 9, bool_type = 26 };
  const auto read_uint = [&](size_t offset, size_t byte_width) {
    std::uint64_t number = 0;
    if (byte_width < 1 || byte_width > sizeof number)
      fail("a FlexBuffer has byte width ", byte_width, "; expected 1 to 8");
    std::memcpy(&number, buffer.slice(offset, byte_width).bytes().data(), byte_width);
    return number;
  };
  // A stored offset is relative to its own position, and points backward.
  const auto follow_offset = [&](size_t offset, size_t byte_width) { return offset - read_uint(offset, byte_width); };

  // The buffer ends with the root's offset, its type byte, and the byte width of that offset.
  const size_t root_width = read_uint(buffer.size() - 1, 1);
  const size_t root_type = read_uint(buffer.size() - 2, 1);
  if (root_type >> 2U != map_type) fail("the root of a FlexBuffer has type ", root_type >> 2U, "; expected a map (9)");
  // A map has the offset of its keys, their byte width, its size, its values, and then their type bytes.
  const size_t width = size_t{1} << (root_type & 3U);
  const size_t values_offset = follow_offset(buffer.size() - 2 - root_width, root_width);
  const size_t count = read_uint(values_offset - width, width);
  const size_t key_width = read_uint(values_offset - 2 * width, width);
  const size_t keys_offset = follow_offset(values_offset - 3 * width, width);
  const size_t extension_bits = 64 - 8 * width;
  std::map<std::string, double> numbers;
  for (size_t i = 0; i < count; ++i) {
    const size_t key_offset = follow_offset(keys_offset + i * key_width, key_width);
    if (key_offset > buffer.size())
      fail("a FlexBuffer of ", buffer.size(), " bytes has a key at offset ", static_cast<int64_t>(key_offset));
    const std::string_view from_key = buffer.text().substr(key_offset);
    const std::string key(from_key.substr(0, from_key.find('\0')));
    const std::uint64_t bits = read_uint(values_offset + i * width, width);
    const size_t type = read_uint(values_offset + count * width + i, 1) >> 2U;
    if (type == int_type) {
      numbers[key] = static_cast<double>(static_cast<int64_t>(bits << extension_bits) >> extension_bits);
    } else if (type == uint_type || type == bool_type) {
      numbers[key] = static_cast<double>(bits);
    } else if (type == float_type) {
      numbers[key] = width == 8 ? std::bit_cast<double>(bits) : std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    }
  }
  return numbers;
}

}  // namespace nnx::detail

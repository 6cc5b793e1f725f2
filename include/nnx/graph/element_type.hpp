#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <nnx/support/error.hpp>

namespace nnx {

// clang-format off
/// The type of a tensor's elements. `f`, `i`, `u` and `c` stand for float, signed, unsigned and complex, and the number
/// is the width in bits. Elements narrower than a byte are packed low bits first.
enum class element_type : std::uint8_t {
  unknown, boolean,
  f16, bf16, f32, f64,
  i8, i16, i32, i64, u8, u16, u32, u64,
  i2, i4, u2, u4, f4e2m1, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f8e8m0, f6e2m3, f6e3m2,
  c64, c128, string
};
// clang-format on

namespace detail {
struct element_type_info {
  std::string_view name;
  int bits;
  char kind;  // b: boolean, f: float, i: signed, u: unsigned, -: not numeric
};

inline constexpr std::array<element_type_info, 29> element_table{{
    {"?", 0, '-'},          {"bool", 8, 'b'},   {"f16", 16, 'f'},       {"bf16", 16, 'f'},  {"f32", 32, 'f'},
    {"f64", 64, 'f'},       {"i8", 8, 'i'},     {"i16", 16, 'i'},       {"i32", 32, 'i'},   {"i64", 64, 'i'},
    {"u8", 8, 'u'},         {"u16", 16, 'u'},   {"u32", 32, 'u'},       {"u64", 64, 'u'},   {"i2", 2, 'i'},
    {"i4", 4, 'i'},         {"u2", 2, 'u'},     {"u4", 4, 'u'},         {"f4e2m1", 4, 'f'}, {"f8e4m3fn", 8, 'f'},
    {"f8e4m3fnuz", 8, 'f'}, {"f8e5m2", 8, 'f'}, {"f8e5m2fnuz", 8, 'f'}, {"f8e8m0", 8, 'f'}, {"f6e2m3", 6, 'f'},
    {"f6e3m2", 6, 'f'},     {"c64", 64, '-'},   {"c128", 128, '-'},     {"string", 0, '-'},
}};

constexpr const element_type_info& get_element_type_info(element_type type) {
  return element_table[static_cast<size_t>(type)];
}
}  // namespace detail

/// The width of an element in bits, or 0 for `unknown` and `string`.
constexpr int bit_width(element_type type) { return detail::get_element_type_info(type).bits; }
/// The width in whole bytes, which is 0 for a packed type.
constexpr size_t byte_width(element_type type) { return static_cast<size_t>(bit_width(type) / 8); }
/// Whether it is a real floating-point type.
constexpr bool is_float(element_type type) { return detail::get_element_type_info(type).kind == 'f'; }
/// Whether it is a signed integer type.
constexpr bool is_signed_integer(element_type type) { return detail::get_element_type_info(type).kind == 'i'; }
/// Whether it is an unsigned integer type.
constexpr bool is_unsigned_integer(element_type type) { return detail::get_element_type_info(type).kind == 'u'; }
/// Whether it is an integer type. `boolean` is not.
constexpr bool is_integer(element_type type) { return is_signed_integer(type) || is_unsigned_integer(type); }
/// Whether it is a boolean, an integer or a real floating-point type.
constexpr bool is_numeric(element_type type) { return detail::get_element_type_info(type).kind != '-'; }

/// Whether every kernel takes it. The other types are for storage: they can be copied, cast from and dequantized.
constexpr bool is_computable(element_type type) { return type >= element_type::boolean && type <= element_type::u64; }

/// The type's name in the text form, such as `f32`.
inline std::string to_text(element_type type) { return std::string(detail::get_element_type_info(type).name); }

/// The inverse of `to_text`, or nothing for an unknown name.
inline std::optional<element_type> parse_element_type(std::string_view name) {
  for (size_t index = 0; index < detail::element_table.size(); ++index) {
    if (detail::element_table[index].name == name) return static_cast<element_type>(index);
  }
  return std::nullopt;
}

/// The smallest and largest value of an integer type of at most 32 bits.
inline std::pair<int64_t, int64_t> get_integer_range(element_type type) {
  if (bit_width(type) > 32) decline("nnx does not quantize to ", bit_width(type), " bits");
  const int64_t count = int64_t{1} << bit_width(type);
  return is_signed_integer(type) ? std::pair{-count / 2, count / 2 - 1} : std::pair{int64_t{0}, count - 1};
}

/// Whether a cast from `narrow` to `wide` keeps every value.
constexpr bool is_lossless_cast(element_type wide, element_type narrow) {
  if (wide == narrow) return true;
  if (!is_computable(wide) || !is_computable(narrow) || wide == element_type::boolean) return false;
  if (narrow == element_type::boolean) return true;
  if (bit_width(wide) <= bit_width(narrow)) return false;
  return is_float(wide) || (is_integer(narrow) && (is_signed_integer(wide) || is_unsigned_integer(narrow)));
}

/// The element type of the C++ arithmetic type `T`.
template <class T>
inline constexpr element_type element_type_of = [] {
  using enum element_type;
  if (std::is_same_v<T, bool>) return boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  // The integer types of one signedness are consecutive, by width.
  const int width_index = std::countr_zero(sizeof(T));
  return static_cast<element_type>(static_cast<int>(std::is_signed_v<T> ? i8 : u8) + width_index);
}();

}  // namespace nnx

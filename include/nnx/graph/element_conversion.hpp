#pragma once

#include <Eigen/Core>
#include <cmath>
#include <cstring>
#include <limits>
#include <nnx/graph/element_type.hpp>
#include <span>

/// Converts arrays of stored elements from one type to another, through `double` or `int64_t`.
namespace nnx::detail {

/// An out-of-range conversion is undefined in C++ and in the formats. This one saturates, and maps NaN to zero.
template <class Integer>
Integer truncate_to_integer(double number) {
  using limits = std::numeric_limits<Integer>;
  if (std::isnan(number)) return 0;
  if (number >= static_cast<double>(limits::max())) return limits::max();
  return number <= static_cast<double>(limits::min()) ? limits::min() : static_cast<Integer>(number);
}

template <class To, class From>
To number_cast(From number) {
  if constexpr (std::is_class_v<From>) {
    return number_cast<To>(static_cast<float>(number));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(number));
  } else if constexpr (std::is_same_v<To, bool>) {
    return number != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return number >= 0x1p63 ? static_cast<To>(truncate_to_integer<std::uint64_t>(number))
                            : static_cast<To>(truncate_to_integer<int64_t>(number));
  } else {
    return static_cast<To>(number);  // NOLINT(bugprone-signed-char-misuse): these are numbers
  }
}

template <class To, class From>
void convert_run(const void* from, void* to, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    From number;
    std::memcpy(static_cast<void*>(&number), static_cast<const std::byte*>(from) + i * sizeof(From), sizeof(From));
    static_cast<To*>(to)[i] = number_cast<To>(number);
  }
}

using run_converter = void (*)(const void*, void*, size_t);

struct element_codec {
  run_converter to_double, to_integer, from_double, from_integer;
};

template <class Stored, class Loaded = Stored>
inline constexpr element_codec codec_for{&convert_run<double, Loaded>, &convert_run<int64_t, Loaded>,
                                         &convert_run<Stored, double>, &convert_run<Stored, int64_t>};

inline const element_codec& get_codec(element_type computable) {
  static constexpr std::array table{codec_for<bool, std::uint8_t>,
                                    codec_for<Eigen::half>,
                                    codec_for<Eigen::bfloat16>,
                                    codec_for<float>,
                                    codec_for<double>,
                                    codec_for<std::int8_t>,
                                    codec_for<std::int16_t>,
                                    codec_for<std::int32_t>,
                                    codec_for<int64_t>,
                                    codec_for<std::uint8_t>,
                                    codec_for<std::uint16_t>,
                                    codec_for<std::uint32_t>,
                                    codec_for<std::uint64_t>};
  return table[static_cast<size_t>(computable) - 1];
}

inline double decode_minifloat(unsigned code, int exponent_bits, int mantissa_bits, int bias) {
  const unsigned mantissa = code & ((1U << mantissa_bits) - 1);
  const auto exponent = static_cast<int>((code >> mantissa_bits) & ((1U << exponent_bits) - 1));
  const double magnitude = exponent == 0
                               ? std::ldexp(mantissa, 1 - bias - mantissa_bits)
                               : std::ldexp(mantissa + (1U << mantissa_bits), exponent - bias - mantissa_bits);
  return (code >> (exponent_bits + mantissa_bits)) != 0 ? -magnitude : magnitude;
}

/// Decodes element `index` of a type of at most 8 bits. Types narrower than a byte are packed low bits first.
inline double decode_narrow_element(element_type type, const std::byte* data, size_t index) {
  using enum element_type;
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const auto bits = static_cast<unsigned>(bit_width(type));
  // A 6-bit element can span two bytes.
  const size_t first_bit = index * bits;
  const unsigned window = std::to_integer<unsigned>(data[first_bit / 8]) |
                          (std::to_integer<unsigned>(data[(first_bit + bits - 1) / 8]) << 8U);
  const unsigned code = (window >> (first_bit % 8)) & ((1U << bits) - 1);
  switch (type) {
    case f4e2m1: return decode_minifloat(code, 2, 1, 1);
    case f6e2m3: return decode_minifloat(code, 2, 3, 1);
    case f6e3m2: return decode_minifloat(code, 3, 2, 3);
    case f8e4m3fn: return (code & 0x7fU) == 0x7f ? nan : decode_minifloat(code, 4, 3, 7);
    case f8e4m3fnuz: return code == 0x80 ? nan : decode_minifloat(code, 4, 3, 8);
    case f8e5m2:
      return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(static_cast<std::uint16_t>(code << 8U)));
    case f8e5m2fnuz: return code == 0x80 ? nan : decode_minifloat(code, 5, 2, 16);
    case f8e8m0: return code == 0xff ? nan : std::ldexp(1.0, static_cast<int>(code) - 127);
    default: return is_signed_integer(type) && code >> (bits - 1) != 0 ? code - std::ldexp(1.0, bit_width(type)) : code;
  }
}

inline void convert_elements(element_type from, const std::byte* input, element_type to, std::byte* output,
                             size_t count) {
  if (!is_numeric(from) || !is_computable(to)) decline("nnx has no conversion from ", from, " to ", to);
  constexpr size_t block_size = 512;
  std::array<double, block_size> double_buffer;    // NOLINT(*-member-init): written before it is read
  std::array<int64_t, block_size> integer_buffer;  // NOLINT(*-member-init)
  for (size_t offset = 0; offset < count; offset += block_size) {
    const size_t element_count = std::min(block_size, count - offset);
    std::byte* target = output + offset * byte_width(to);
    if (!is_computable(from)) {
      for (size_t i = 0; i < element_count; ++i) double_buffer[i] = decode_narrow_element(from, input, offset + i);
      get_codec(to).from_double(double_buffer.data(), target, element_count);
    } else if (is_float(from) || is_float(to)) {
      get_codec(from).to_double(input + offset * byte_width(from), double_buffer.data(), element_count);
      get_codec(to).from_double(double_buffer.data(), target, element_count);
    } else {
      get_codec(from).to_integer(input + offset * byte_width(from), integer_buffer.data(), element_count);
      get_codec(to).from_integer(integer_buffer.data(), target, element_count);
    }
  }
}

}  // namespace nnx::detail

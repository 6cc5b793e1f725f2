#pragma once

#include <nnx/io/protobuf_decoder.hpp>
#include <nnx/io/protobuf_encoder.hpp>

/// One table-driven codec for every protobuf schema. A message is a struct with a table of its fields:
///
///     struct entry : proto::message {
///       std::string key;
///       static proto::fields schema() {
///         static constexpr std::array table{proto::field::of<&entry::key>(1)};
///         return table;
///       }
///     };
///
/// A member is a number, a `std::string`, a `blob` (a view of the input), a `fixed_array`, another message, or a
/// `std::optional` or `vec` of those. A member that is neither optional nor a message is omitted if it is zero or
/// empty.
namespace nnx::proto {
namespace detail {

/// The wire type of a number.
template <class T>
inline constexpr wire_type number_wire_type = wire_type::varint;
template <>
inline constexpr wire_type number_wire_type<float> = wire_type::fixed32;
template <>
inline constexpr wire_type number_wire_type<double> = wire_type::fixed64;

/// Reads one occurrence of a field into `target`.
template <class T>
void read_field(decoder& in, wire_type type, T& target) {
  if constexpr (std::is_arithmetic_v<T>) {
    in.check_valid(type == number_wire_type<T>);
    const std::uint64_t bits = in.read_bits(type);
    if constexpr (std::is_integral_v<T>) {
      target = static_cast<T>(bits);
    } else {
      std::memcpy(&target, &bits, sizeof target);
    }
  } else if constexpr (std::is_same_v<T, std::string>) {
    target = in.read_string(type);
  } else if constexpr (std::is_same_v<T, blob>) {
    target = in.read_bytes(type);
  } else {
    in.read_message(type, target, T::schema());
  }
}

template <class T>
void read_field(decoder& in, wire_type type, std::optional<T>& target) {
  read_field(in, type, target ? *target : target.emplace());
}

template <class T, size_t Inline>
void read_field(decoder& in, wire_type type, vec<T, Inline>& target) {
  // Messages are large structs, so one reservation is much faster than repeated growth.
  if (std::is_base_of_v<message, T> && target.size() == target.capacity())
    target.reserve(target.size() + std::max(target.size(), in.count_consecutive_fields()));
  const bool is_packed = std::is_arithmetic_v<T> && type == wire_type::length_delimited;
  if (!is_packed) return read_field(in, type, target.emplace_back());
  const int outer_limit = in.push_limit(type);
  while (in.has_remaining_bytes()) read_field(in, number_wire_type<T>, target.emplace_back());
  in.pop_limit(outer_limit);
}

/// Only the first occurrence, or the first run of unpacked numbers, can be a view.
template <class T>
void read_field(decoder& in, wire_type type, fixed_array<T>& target) {
  if (!target.packed.empty() || !target.unpacked.empty()) return read_field(in, type, target.unpacked);
  const bool is_unpacked = type == number_wire_type<T>;
  target.packed = is_unpacked ? in.read_unpacked_run<T>() : in.read_bytes(type);
  if (is_unpacked && target.packed.empty()) read_field(in, type, target.unpacked);
  in.check_valid(target.packed.size() % sizeof(T) == 0);
}

/// Writes one occurrence of a field, even if `content` is the default value.
template <class T>
void write_value(encoder& out, std::uint32_t number, const T& content) {
  if constexpr (std::is_integral_v<T>) {
    out.write_bits(number, wire_type::varint, static_cast<std::uint64_t>(content));
  } else if constexpr (std::is_floating_point_v<T>) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &content, sizeof content);
    out.write_bits(number, number_wire_type<T>, bits);
  } else if constexpr (std::is_same_v<T, std::string>) {
    out.write_string(number, content);
  } else if constexpr (std::is_same_v<T, blob>) {
    out.write_bytes(number, content);
  } else {
    out.write_message(number, content, T::schema());
  }
}

template <class T>
bool is_default_value(const T& content) {
  if constexpr (std::is_arithmetic_v<T>) {
    return content == 0;
  } else if constexpr (std::is_base_of_v<message, T>) {
    return false;
  } else {
    return content.empty();
  }
}

/// Writes all occurrences of a field, which may be none.
template <class T>
void write_field(encoder& out, std::uint32_t number, const T& content) {
  if (!is_default_value(content)) write_value(out, number, content);
}

template <class T>
void write_field(encoder& out, std::uint32_t number, const std::optional<T>& content) {
  if (content) write_value(out, number, *content);
}

template <class T, size_t Inline>
void write_field(encoder& out, std::uint32_t number, const vec<T, Inline>& elements) {
  for (const T& element : elements) write_value(out, number, element);
}

template <class T>
void write_field(encoder& out, std::uint32_t number, const fixed_array<T>& elements) {
  if (!elements.packed.empty() || !elements.unpacked.empty()) write_field(out, number, elements.bytes());
}

template <class Message, class T>
Message deduce_message_type(T Message::*);

/// The struct that has the data member `Member`.
template <auto Member>
using enclosing_message = decltype(deduce_message_type(Member));

template <auto Member>
void read_member(decoder& in, wire_type type, message& target) {
  read_field(in, type, static_cast<enclosing_message<Member>&>(target).*Member);
}

template <auto Member>
void write_member(encoder& out, std::uint32_t number, const message& source) {
  write_field(out, number, static_cast<const enclosing_message<Member>&>(source).*Member);
}

}  // namespace detail

template <auto Member>
constexpr field field::of(std::uint32_t number) {
  return {number, &detail::read_member<Member>, &detail::write_member<Member>};
}

/// Parses a binary message. Its `blob` members are views of `input`.
template <class Message>
Message decode(const blob& input) {
  Message result;
  decoder(input).read_fields(result, Message::schema());
  return result;
}

}  // namespace nnx::proto

#pragma once

#include <nnx/io/protobuf_text_syntax.hpp>

/// Protobuf's text format, with the same schemas as the binary codec. It covers the fields whose rows have a name:
///
///     inline constexpr std::array colors{proto::enumerator{"RED", 1}, proto::enumerator{"BLUE", 2}};
///     static constexpr std::array table{proto::make_named_field<&entry::key>(1, "key"),
///                                       proto::make_named_field<&entry::color>(2, "color", colors)};
///
/// An enum is an integer member with a list of enumerators. A map is a `vec` of messages with a key and a value. Fields
/// that the schema lacks are skipped on reading, and `unknown_fields` are not written, since they have no names.
namespace nnx::proto {

/// The value of an enumerator that its field does not list. It is not an error, since the field may be irrelevant.
inline constexpr int unknown_enumerator = -1;

inline void read_text_fields(text_reader& in, message& target, fields schema) {
  in.read_fields([&](const std::string& name) {
    for (const field& row : schema) {
      if (row.name == name) return row.read_text(in, row, target);
    }
    in.read_untyped_field(name);  // skips the field
  });
}

inline void write_text_fields(text_writer& out, const message& source, fields schema) {
  for (const field& row : schema) {
    if (row.write_text != nullptr) row.write_text(out, row, source);
  }
}

namespace detail {

inline int read_enumerator(text_reader& in, const field& row) {
  const std::string token = in.read_scalar_token();
  for (const enumerator& candidate : row.enumerators) {
    if (candidate.name == token) return candidate.number;
  }
  return unknown_enumerator;
}

inline std::string get_enumerator_name(const field& row, int64_t number) {
  for (const enumerator& candidate : row.enumerators) {
    if (candidate.number == number) return std::string(candidate.name);
  }
  return to_text(number);
}

template <class T>
void read_field(text_reader& in, const field& row, T& target) {
  if constexpr (std::is_arithmetic_v<T>) {
    const bool is_enumerator = !row.enumerators.empty() && in.is_at_identifier();
    target = is_enumerator ? static_cast<T>(read_enumerator(in, row)) : in.read_number<T>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    target = in.read_string();
  } else if constexpr (std::is_same_v<T, blob>) {
    target = blob::copy(bytes_of(in.read_string()));
  } else {
    read_text_fields(in, target, T::schema());
  }
}

template <class T>
void read_field(text_reader& in, const field& row, std::optional<T>& target) {
  read_field(in, row, target ? *target : target.emplace());
}

template <class T, size_t Inline>
void read_field(text_reader& in, const field& row, vec<T, Inline>& target) {
  read_field(in, row, target.emplace_back());
}

template <class T>
void read_field(text_reader& in, const field& row, fixed_array<T>& target) {
  read_field(in, row, target.unpacked);
}

template <class T>
void write_value(text_writer& out, const field& row, const T& content) {
  if constexpr (std::is_same_v<T, bool>) {
    out.write_scalar_token(row.name, content ? "true" : "false");
  } else if constexpr (std::is_arithmetic_v<T>) {
    out.write_scalar_token(
        row.name, row.enumerators.empty() ? to_text(content) : get_enumerator_name(row, static_cast<int64_t>(content)));
  } else if constexpr (std::is_same_v<T, std::string>) {
    out.write_string(row.name, blob::borrow(bytes_of(content)));
  } else if constexpr (std::is_same_v<T, blob>) {
    out.write_string(row.name, content);
  } else {
    out.open_message(row.name);
    write_text_fields(out, content, T::schema());
    out.close_message();
  }
}

template <class T>
void write_field(text_writer& out, const field& row, const T& content) {
  if (!is_default_value(content)) write_value(out, row, content);
}

template <class T>
void write_field(text_writer& out, const field& row, const std::optional<T>& content) {
  if (content) write_value(out, row, *content);
}

template <class T, size_t Inline>
void write_field(text_writer& out, const field& row, const vec<T, Inline>& elements) {
  for (const T& element : elements) write_value(out, row, element);
}

template <class T>
void write_field(text_writer& out, const field& row, const fixed_array<T>& elements) {
  const blob bytes = elements.bytes().materialize(alignof(T));
  for (const T element : std::span(reinterpret_cast<const T*>(bytes.bytes().data()), bytes.size() / sizeof(T)))
    write_value(out, row, element);
}

template <auto Member>
void read_text_member(text_reader& in, const field& row, message& target) {
  read_field(in, row, static_cast<enclosing_message<Member>&>(target).*Member);
}

template <auto Member>
void write_text_member(text_writer& out, const field& row, const message& source) {
  write_field(out, row, static_cast<const enclosing_message<Member>&>(source).*Member);
}

}  // namespace detail

/// The schema row for the data member `Member`, in both the binary and the text format.
template <auto Member>
constexpr field make_named_field(std::uint32_t number, std::string_view name,
                                 std::span<const enumerator> enumerators = {}) {
  field row = field::of<Member>(number);
  row.name = name;
  row.enumerators = enumerators;
  row.read_text = &detail::read_text_member<Member>;
  row.write_text = &detail::write_text_member<Member>;
  return row;
}

template <class Message>
Message decode_text(std::string_view text) {
  Message result;
  text_reader in(text);
  read_text_fields(in, result, Message::schema());
  return result;
}

template <class Message>
void encode_text(const Message& source, sink& out) {
  text_writer writer(out);
  write_text_fields(writer, source, Message::schema());
}

}  // namespace nnx::proto

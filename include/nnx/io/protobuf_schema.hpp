#pragma once

#include <climits>
#include <nnx/io/blob.hpp>

/// The types that describe a protobuf schema. protobuf.hpp shows how to use them.
namespace nnx::proto {

inline constexpr size_t max_message_size = INT_MAX;
inline constexpr int max_message_depth = 200;

inline void check_message_size(size_t size) {
  if (size >= max_message_size) fail("a protobuf message has ", size, " bytes; it must be smaller than 2 GB");
}

/// The base of every message struct.
struct message {
  /// The encoded fields that the schema lacks, with their tags. They are written back unchanged.
  vec<blob> unknown_fields;
};

/// A repeated float or double field. It stays a view of the input where possible, since it may hold weights.
template <class Number>
struct fixed_array {
  /// The first elements, as raw bytes.
  blob packed;
  /// The elements that follow `packed`.
  vec<Number> unpacked;

  /// All elements, as raw bytes.
  blob bytes() const {
    if (unpacked.empty()) return packed;
    std::vector<std::byte> buffer;
    memory_sink out(buffer);
    packed.write_to(out);
    out.write(bytes_of(unpacked.data(), unpacked.size()));
    return blob::copy(buffer);
  }
};

/// A tag has the wire type in its low bits, and the field number above them.
enum class wire_type : std::uint32_t { varint = 0, fixed64 = 1, length_delimited = 2, fixed32 = 5 };
inline constexpr unsigned wire_type_bits = 3;

class decoder;
class encoder;
class text_reader;
class text_writer;

struct enumerator {
  std::string_view name;
  int number;
};

/// A row of a message's schema: the field number, and type-erased functions that read and write the member.
struct field {
  std::uint32_t number;
  void (*read)(decoder&, wire_type, message&);
  void (*write)(encoder&, std::uint32_t number, const message&);
  // The remaining members are for the text format; see protobuf_text.hpp.
  std::string_view name{};
  std::span<const enumerator> enumerators{};
  void (*read_text)(text_reader&, const field&, message&) = nullptr;
  void (*write_text)(text_writer&, const field&, const message&) = nullptr;

  /// The row for the data member `Member`, in the binary format only.
  template <auto Member>
  static constexpr field of(std::uint32_t number);
};

using fields = std::span<const field>;

}  // namespace nnx::proto

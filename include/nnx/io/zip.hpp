#pragma once

#include <map>
#include <nnx/io/blob.hpp>
#include <optional>

/// The records of a zip archive. They locate its members without reading them, which libarchive cannot do.
namespace nnx::detail::zip {

inline constexpr std::string_view member_signature = "PK\3\4";
inline constexpr std::string_view entry_signature = "PK\1\2";
inline constexpr std::string_view end_signature = "PK\5\6";

// The offsets of the fields of the end-of-central-directory record, and its size without the comment.
inline constexpr size_t directory_size_field = 12;
inline constexpr size_t directory_offset_field = 16;
inline constexpr size_t archive_comment_size_field = 20;
inline constexpr size_t end_record_size = 22;

// The offsets of the fields of a central directory entry, and its size without the variable-length fields.
inline constexpr size_t method_field = 10;
inline constexpr size_t compressed_size_field = 20;
inline constexpr size_t size_field = 24;
inline constexpr size_t name_size_field = 28;
inline constexpr size_t extra_size_field = 30;
inline constexpr size_t entry_comment_size_field = 32;
inline constexpr size_t member_offset_field = 42;
inline constexpr size_t entry_header_size = 46;

inline void check_field(bool is_valid, const char* field_name, size_t field_value) {
  if (!is_valid) fail("the zip archive is damaged: invalid ", field_name, " ", field_value);
}

template <class Number>
size_t read_field(std::string_view text, size_t offset) {
  check_field(offset <= text.size() && sizeof(Number) <= text.size() - offset, "field offset", offset);
  Number number{};
  std::memcpy(&number, &text[offset], sizeof number);
  return number;
}

/// The offset of the end-of-central-directory record, or nothing if `file` does not end in one.
inline std::optional<size_t> find_end_record(std::string_view file) {
  for (size_t comment_size = 0; comment_size <= UINT16_MAX && end_record_size + comment_size <= file.size();
       ++comment_size) {
    const size_t offset = file.size() - end_record_size - comment_size;
    if (file.substr(offset).starts_with(end_signature) &&
        read_field<std::uint16_t>(file, offset + archive_comment_size_field) == comment_size)
      return offset;
  }
  return std::nullopt;
}

/// One entry of the central directory.
struct entry {
  /// Reads the entry that starts at `offset`.
  entry(std::string_view directory, size_t offset) {
    check_field(directory.substr(offset).starts_with(entry_signature), "central directory entry at offset", offset);
    const size_t name_size = read_field<std::uint16_t>(directory, offset + name_size_field);
    const size_t extra_size = read_field<std::uint16_t>(directory, offset + extra_size_field);
    const size_t comment_size = read_field<std::uint16_t>(directory, offset + entry_comment_size_field);
    end_offset = offset + entry_header_size + name_size + extra_size + comment_size;
    check_field(end_offset <= directory.size(), "central directory entry at offset", offset);
    name = directory.substr(offset + entry_header_size, name_size);
    is_compressed = read_field<std::uint16_t>(directory, offset + method_field) != 0;
    // Each field that is saturated has its 64-bit value in the Zip64 block, in this order.
    std::string_view wide_fields =
        find_zip64_block(directory.substr(offset + entry_header_size + name_size, extra_size));
    const auto read_wide_field = [&](size_t field) {
      const size_t narrow = read_field<std::uint32_t>(directory, offset + field);
      if (narrow != UINT32_MAX) return narrow;
      const size_t wide = read_field<std::uint64_t>(wide_fields, 0);
      wide_fields.remove_prefix(sizeof(std::uint64_t));
      return wide;
    };
    read_wide_field(size_field);
    stored_size = read_wide_field(compressed_size_field);
    member_offset = read_wide_field(member_offset_field);
  }

  std::string_view name;
  bool is_compressed = false;
  size_t stored_size = 0;
  /// The offset of the member's local header in the archive.
  size_t member_offset = 0;
  /// The offset of the next entry in the directory.
  size_t end_offset = 0;

 private:
  static std::string_view find_zip64_block(std::string_view extra) {
    constexpr size_t block_header_size = 4;
    for (size_t offset = 0; offset + block_header_size <= extra.size();) {
      const size_t block_size = read_field<std::uint16_t>(extra, offset + 2);
      if (read_field<std::uint16_t>(extra, offset) == 1) return extra.substr(offset + block_header_size, block_size);
      offset += block_header_size + block_size;
    }
    return {};
  }
};

inline blob get_central_directory(const blob& file) {
  // Zip64 has a locator before the end record. It points to a second end record, whose fields have 64 bits.
  constexpr size_t locator_size = 20;
  constexpr size_t wide_record_offset_field = 8;
  constexpr size_t wide_directory_size_field = 40;
  constexpr size_t wide_directory_offset_field = 48;
  const std::string_view text = file.text();
  const std::optional<size_t> end = find_end_record(text);
  require(end.has_value(), "the zip archive has no central directory; the file is truncated or damaged");
  if (*end < locator_size || !text.substr(*end - locator_size).starts_with("PK\6\7"))
    return file.slice(read_field<std::uint32_t>(text, *end + directory_offset_field),
                      read_field<std::uint32_t>(text, *end + directory_size_field));
  const size_t record = read_field<std::uint64_t>(text, *end - locator_size + wide_record_offset_field);
  check_field(record < *end, "Zip64 end record offset", record);
  return file.slice(read_field<std::uint64_t>(text, record + wide_directory_offset_field),
                    read_field<std::uint64_t>(text, record + wide_directory_size_field));
}

/// The members of the archive `file` as slices of it, by name. Returns nothing if one is compressed.
inline std::optional<std::map<std::string, blob>> map_members(const blob& file) {
  constexpr size_t header_name_size_field = 26;
  constexpr size_t header_extra_size_field = 28;
  constexpr size_t header_size = 30;
  const blob directory = get_central_directory(file);
  std::map<std::string, blob> members;
  size_t total_size = 0;
  for (size_t offset = 0; offset < directory.size();) {
    const entry member(directory.text(), offset);
    if (member.is_compressed) return std::nullopt;
    // A copy is read from the file, which keeps the weights around the header out of resident memory.
    const blob header = file.slice(member.member_offset, header_size).clone();
    check_field(header.text().starts_with(member_signature), "member header at offset", member.member_offset);
    const size_t data_offset = member.member_offset + header_size +
                               read_field<std::uint16_t>(header.text(), header_name_size_field) +
                               read_field<std::uint16_t>(header.text(), header_extra_size_field);
    members[std::string(member.name)] = file.slice(data_offset, member.stored_size);
    // Members that overlap could make a small archive hold any amount of data.
    total_size += member.stored_size;
    check_field(total_size <= file.size(), "total member size", total_size);
    offset = member.end_offset;
  }
  return members;
}

}  // namespace nnx::detail::zip

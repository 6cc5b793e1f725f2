#pragma once

#include <map>
#include <nnx/io/crc32c.hpp>
#include <nnx/io/protobuf.hpp>

/// A checkpoint's index is a table in LevelDB's layout: blocks of sorted entries, an index block that lists them, and a
/// footer. A block handle is a block's offset and size, as two varints.
namespace nnx::formats::tensorflow {

using sorted_table = std::map<std::string, blob>;

inline constexpr std::string_view table_magic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
inline constexpr size_t footer_size = 48;
/// The maximum ratio of the total size of a table's keys to the size of its file.
inline constexpr size_t max_key_expansion = 1024;
inline constexpr size_t max_varint_size = 10;

/// Returns the CRC-32C of `content`, rotated and offset as LevelDB stores it. Also writes `content` to `out`, if given.
inline std::uint32_t compute_masked_checksum(const blob& content, sink* out = nullptr) {
  crc32c_sink checksum_sink(out);
  content.write_to(checksum_sink);
  return std::rotr(checksum_sink.get_checksum(), 15) + 0xa282ead8U;
}

/// Consumes numbers and bytes from the front of a blob.
struct byte_reader {
  blob remaining;

  blob read_bytes(std::uint64_t size) {
    blob bytes = remaining.slice(0, size);
    remaining = remaining.slice(size, remaining.size() - size);
    return bytes;
  }

  std::uint64_t read_varint() {
    std::uint64_t number = 0;
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(remaining.bytes().data()),
                                                  static_cast<int>(std::min(remaining.size(), max_varint_size)));
    require(stream.ReadVarint64(&number), "a varint is truncated or too long");
    read_bytes(stream.CurrentPosition());
    return number;
  }

  /// Reads a little-endian number of `width` bytes, at most 4.
  size_t read_fixed(size_t width) {
    size_t number = 0;
    std::memcpy(&number, read_bytes(width).bytes().data(), width);
    return number;
  }
};

/// Decodes Snappy's raw format: the uncompressed size, and then a sequence of literals and back-references.
inline blob decompress_snappy(byte_reader input) {
  enum element_kind : std::uint8_t { literal, copy_with_1_byte_offset, copy_with_2_byte_offset };
  const std::uint64_t expected_size = input.read_varint();
  std::string output;
  while (!input.remaining.empty()) {
    const size_t tag = input.read_fixed(1);
    const size_t kind = tag & 3U;
    const size_t code = tag >> 2U;
    if (kind == literal) {
      // A larger code gives the number of length bytes that follow.
      constexpr size_t max_inline_length = 59;
      const size_t length = 1 + (code > max_inline_length ? input.read_fixed(code - max_inline_length) : code);
      output += input.read_bytes(length).text();
      continue;
    }
    const bool is_short = kind == copy_with_1_byte_offset;
    const size_t offset_width = kind == copy_with_2_byte_offset ? 2 : 4;
    const size_t offset = is_short ? (code >> 3U) << 8U | input.read_fixed(1) : input.read_fixed(offset_width);
    const size_t length = is_short ? 4 + (code & 7U) : 1 + code;
    if (offset == 0 || offset > output.size())
      fail("a compressed block is damaged: a copy has offset ", offset, "; expected 1 to ", output.size());
    for (size_t i = 0; i < length; ++i) output += output[output.size() - offset];
  }
  if (output.size() != expected_size)
    fail("a compressed block expands to ", output.size(), " bytes; expected ", expected_size);
  return blob::copy(bytes_of(output));
}

/// Reads the next block handle from `handle`, and adds that block's entries to `entries`. Each key shares a prefix with
/// the previous key, so a small file can describe very long keys; `remaining_key_bytes` limits their total size.
inline void read_block(const blob& file, byte_reader& handle, sorted_table& entries, size_t& remaining_key_bytes) {
  constexpr size_t trailer_size = 5;  // the compression type and the checksum
  const std::uint64_t offset = handle.read_varint();
  blob block = file.slice(offset, handle.read_varint());
  byte_reader trailer{file.slice(offset + block.size(), trailer_size)};
  const bool is_compressed = trailer.read_fixed(1) != 0;
  if (trailer.read_fixed(4) != compute_masked_checksum(file.slice(offset, block.size() + 1)))
    fail("the block at offset ", offset, " has a wrong checksum");
  if (is_compressed) block = decompress_snappy({block});
  // The block ends with the offsets of its restart points and their count, 4 bytes each.
  const size_t restart_count = byte_reader{block.slice(block.size() - 4, 4)}.read_fixed(4);
  std::string key;
  for (byte_reader input{block.slice(0, block.size() - 4 * (restart_count + 1))}; !input.remaining.empty();) {
    const std::uint64_t shared_size = input.read_varint();
    const std::uint64_t suffix_size = input.read_varint();
    const std::uint64_t value_size = input.read_varint();
    if (shared_size > key.size())
      fail("a key shares ", shared_size, " bytes with the previous key, which has only ", key.size());
    key.resize(shared_size);
    key += input.read_bytes(suffix_size).text();
    if (key.size() >= remaining_key_bytes)
      fail("its keys expand to more than ", max_key_expansion, " times the file's size of ", file.size(), " bytes");
    remaining_key_bytes -= key.size() + 1;
    entries[key] = input.read_bytes(value_size);
  }
}

inline sorted_table read_table(const blob& file) {
  require(file.size() >= footer_size && file.text().ends_with(table_magic),
          "it does not end with a table's footer and magic number");
  byte_reader footer{file.slice(file.size() - footer_size, footer_size)};
  // Skips the handle of the metaindex block.
  footer.read_varint();
  footer.read_varint();
  size_t remaining_key_bytes = max_key_expansion * file.size();
  sorted_table block_handles;
  sorted_table entries;
  read_block(file, footer, block_handles, remaining_key_bytes);
  for (const auto& [last_key, handle_bytes] : block_handles) {
    byte_reader handle{handle_bytes};
    read_block(file, handle, entries, remaining_key_bytes);
  }
  return entries;
}

inline void append_varint(std::string& out, std::uint64_t number) {
  std::array<std::uint8_t, max_varint_size> buffer{};
  out.append(buffer.data(), google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, buffer.data()));
}

inline void append_fixed32(std::string& out, size_t number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof(std::uint32_t));
}

/// Appends an uncompressed block in which every key is a restart point, and returns the block's handle.
inline std::string append_block(std::string& file, const sorted_table& entries) {
  std::string block;
  std::string restarts;
  for (const auto& [key, content] : entries) {
    append_fixed32(restarts, block.size());
    for (const size_t number : {size_t{0}, key.size(), content.size()}) append_varint(block, number);
    block.append(key).append(content.text());
  }
  if (entries.empty()) append_fixed32(restarts, 0);
  append_fixed32(block.append(restarts), restarts.size() / 4);
  std::string handle;
  append_varint(handle, file.size());
  append_varint(handle, block.size());
  block += '\0';  // the compression type: none
  append_fixed32(file.append(block), compute_masked_checksum(blob::borrow(bytes_of(block))));
  return handle;
}

/// Returns the bytes of a table with one data block. `entries` must not be empty.
inline std::string serialize_table(const sorted_table& entries) {
  std::string file;
  const std::string data = append_block(file, entries);
  std::string footer = append_block(file, {});
  footer += append_block(file, {{entries.rbegin()->first, blob::borrow(bytes_of(data))}});
  footer.resize(footer_size - table_magic.size());
  return file.append(footer).append(table_magic);
}

}  // namespace nnx::formats::tensorflow

#pragma once

#include <google/protobuf/io/coded_stream.h>

#include <nnx/io/protobuf_schema.hpp>

namespace nnx::proto {

/// Reads protobuf's binary format. `bytes` fields are returned as views of the input, and are not accessed.
class decoder {
 public:
  /// `input` must outlive this object.
  explicit decoder(const blob& input)
      : input_(input), stream_(get_checked_data(input), static_cast<int>(input.size())) {
    static_cast<void>(stream_.PushLimit(static_cast<int>(input.size())));
  }

  /// Reads the remaining fields of the current message into `target`.
  void read_fields(message& target, fields schema) {
    if (++depth_ > max_message_depth) fail("messages are nested too deeply; the limit is ", max_message_depth);
    while (has_remaining_bytes()) {
      const size_t field_offset = tag_offset_ = get_offset();
      const std::uint32_t tag = stream_.ReadTag();
      const std::uint32_t number = tag >> wire_type_bits;
      const auto type = static_cast<wire_type>(tag & ((1U << wire_type_bits) - 1));
      check_valid(number != 0);
      if (const field* row = find_field(schema, number)) {
        row->read(*this, type, target);
      } else {
        skip_value(type);
        target.unknown_fields.push_back(input_.slice(field_offset, get_offset() - field_offset));
      }
    }
    --depth_;
  }

  // Each of the next four reads one value, whose tag has just been read and has the wire type `type`.

  void read_message(wire_type type, message& target, fields schema) {
    const int outer_limit = push_limit(type);
    read_fields(target, schema);
    pop_limit(outer_limit);
  }

  std::uint64_t read_bits(wire_type type) {
    std::uint64_t bits64 = 0;
    std::uint32_t bits32 = 0;
    check_valid((type == wire_type::varint && stream_.ReadVarint64(&bits64)) ||
                (type == wire_type::fixed64 && stream_.ReadLittleEndian64(&bits64)) ||
                (type == wire_type::fixed32 && stream_.ReadLittleEndian32(&bits32)));
    return bits64 | bits32;
  }

  std::string_view read_string(wire_type type) {
    const int size = read_length(type);
    const size_t offset = get_offset();
    check_valid(stream_.Skip(size));
    return input_.text().substr(offset, static_cast<size_t>(size));
  }

  blob read_bytes(wire_type type) {
    const size_t size = read_string(type).size();
    release_pages_before(get_offset());
    return input_.slice(get_offset() - size, size);
  }

  /// Reads a run of unpacked numbers that each have the current one-byte tag, as a lazy blob without the tags. If the
  /// run is short, it reads nothing and returns an empty blob.
  template <class Number>
  blob read_unpacked_run() {
    constexpr size_t stride = 1 + sizeof(Number);
    constexpr size_t min_count = 256;
    if (get_offset() != tag_offset_ + 1) return {};
    const size_t max_count = (static_cast<size_t>(stream_.BytesUntilLimit()) + 1) / stride;
    const std::byte* tags = input_.bytes().data() + tag_offset_;
    // The run is scanned in batches, so that its pages can be released along the way.
    size_t count = 0;
    size_t batch_end = 0;
    while (count == batch_end && count < max_count) {
      batch_end = std::min(max_count, batch_end + stream_block_size);
      while (count < batch_end && tags[count * stride] == tags[0]) ++count;
      release_pages_before(tag_offset_ + count * stride);
    }
    if (count < min_count) return {};
    check_valid(stream_.Skip(static_cast<int>(count * stride - 1)));
    const auto strip_tags = [run = input_.slice(tag_offset_, count * stride)](size_t first_index, size_t number_count) {
      const blob tagged = run.slice(first_index * stride, number_count * stride);
      const std::byte* input = tagged.bytes().data() + 1;
      std::byte* output = nullptr;
      blob numbers = blob::allocate(number_count * sizeof(Number), output);
      for (size_t i = 0; i < number_count; ++i)
        std::memcpy(output + i * sizeof(Number), input + i * stride, sizeof(Number));
      tagged.release_pages();
      return numbers;
    };
    return {std::make_shared<lazy_buffer>(sizeof(Number), stream_block_size / sizeof(Number), 1, strip_tags),
            count * sizeof(Number)};
  }

  /// Counts the consecutive length-delimited fields with the current tag, without consuming them. It stops at a long
  /// field, so that it does not fault in the pages of weights.
  size_t count_consecutive_fields() const {
    constexpr std::uint32_t max_skipped_size = 4096;
    google::protobuf::io::CodedInputStream lookahead(
        get_checked_data(input_) + tag_offset_,
        static_cast<int>(get_offset() - tag_offset_) + stream_.BytesUntilLimit());
    const std::uint32_t tag = lookahead.ReadTag();
    size_t count = 1;
    std::uint32_t size = 0;
    while (lookahead.ReadVarint32(&size) && size <= max_skipped_size && lookahead.Skip(static_cast<int>(size)) &&
           lookahead.ReadTag() == tag)
      ++count;
    return count;
  }

  /// Reads the length of a length-delimited value, and limits reading to it. Pass the result to `pop_limit`.
  int push_limit(wire_type type) { return stream_.PushLimit(read_length(type)); }
  void pop_limit(int outer_limit) { stream_.PopLimit(outer_limit); }
  bool has_remaining_bytes() const { return stream_.BytesUntilLimit() > 0; }

  void check_valid(bool is_valid) const {
    if (!is_valid) fail("the protobuf data is corrupt or truncated at byte ", get_offset());
  }

 private:
  static constexpr size_t release_interval = size_t{4} << 20U;

  static const std::uint8_t* get_checked_data(const blob& input) {
    check_message_size(input.size());
    return reinterpret_cast<const std::uint8_t*>(input.bytes().data());
  }

  static const field* find_field(fields schema, std::uint32_t number) {
    for (const field& row : schema) {
      if (row.number == number) return &row;
    }
    return nullptr;
  }

  size_t get_offset() const { return static_cast<size_t>(stream_.CurrentPosition()); }

  void skip_value(wire_type type) {
    if (type == wire_type::length_delimited) {
      read_bytes(type);
    } else {
      read_bits(type);
    }
  }

  /// Reading the tags between weights maps pages, which would add up to a large fraction of the file.
  void release_pages_before(size_t end_offset) {
    if (end_offset <= released_offset_ + release_interval) return;
    input_.slice(released_offset_, end_offset - released_offset_).release_pages();
    released_offset_ = end_offset;
  }

  int read_length(wire_type type) {
    check_valid(type == wire_type::length_delimited);
    const std::uint64_t length = read_bits(wire_type::varint);
    check_valid(length <= static_cast<std::uint64_t>(stream_.BytesUntilLimit()));
    return static_cast<int>(length);
  }

  const blob& input_;
  google::protobuf::io::CodedInputStream stream_;
  /// The pages before this offset have been released.
  size_t released_offset_ = 0;
  /// The offset of the tag that was read last.
  size_t tag_offset_ = 0;
  int depth_ = 0;
};

}  // namespace nnx::proto

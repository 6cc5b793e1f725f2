#pragma once

#include <google/protobuf/io/coded_stream.h>

#include <nnx/io/protobuf_schema.hpp>

namespace nnx::proto {

/// Writes a message in protobuf's binary format, in two passes. The constructor computes the size of each nested
/// message, so that `write_to` needs no buffer.
class encoder {
 public:
  /// `root` must outlive this object, and must not change.
  encoder(const message& root, fields schema) : root_(&root), schema_(schema) {
    write_fields(root, schema);
    root_size_ = offset_;
  }

  /// The size of the encoded message in bytes.
  size_t size() const { return root_size_; }

  /// If `field_number` is not zero, the message is written as that field of an enclosing message.
  void write_to(sink& out, std::uint32_t field_number = 0) {
    out_ = &out;
    next_size_index_ = 0;
    if (field_number == 0) {
      check_message_size(root_size_);
    } else {
      write_tag(field_number, wire_type::length_delimited);
      write_varint(root_size_);
    }
    write_fields(*root_, schema_);
  }

  // The functions of a `field` call the next four in both passes. Each writes one tag and one value.

  void write_message(std::uint32_t number, const message& nested, fields schema) {
    write_tag(number, wire_type::length_delimited);
    if (out_ != nullptr) {
      write_varint(nested_sizes_[next_size_index_++]);
      write_fields(nested, schema);
      return;
    }
    const size_t size_index = nested_sizes_.size();
    const size_t start_offset = offset_;
    nested_sizes_.push_back(0);
    write_fields(nested, schema);
    nested_sizes_[size_index] = offset_ - start_offset;
    write_varint(nested_sizes_[size_index]);
  }

  void write_bits(std::uint32_t number, wire_type type, std::uint64_t bits) {
    write_tag(number, type);
    if (type == wire_type::varint) return write_varint(bits);
    write_raw(bytes_of(&bits, 1).first(type == wire_type::fixed32 ? 4 : 8));
  }

  void write_string(std::uint32_t number, std::string_view text) {
    write_tag(number, wire_type::length_delimited);
    write_varint(text.size());
    write_raw(bytes_of(text));
  }

  void write_bytes(std::uint32_t number, const blob& bytes) {
    write_tag(number, wire_type::length_delimited);
    write_varint(bytes.size());
    write_blob(bytes);
  }

 private:
  using coded_stream = google::protobuf::io::CodedOutputStream;

  void write_fields(const message& source, fields schema) {
    for (const field& row : schema) row.write(*this, row.number, source);
    for (const blob& unknown : source.unknown_fields) write_blob(unknown);
  }

  void write_tag(std::uint32_t number, wire_type type) {
    write_varint(number << wire_type_bits | static_cast<std::uint32_t>(type));
  }

  void write_varint(std::uint64_t number) {
    if (out_ == nullptr) {
      offset_ += coded_stream::VarintSize64(number);
      return;
    }
    constexpr size_t max_varint_size = 10;
    std::array<std::uint8_t, max_varint_size> buffer{};
    std::uint8_t* end = coded_stream::WriteVarint64ToArray(number, buffer.data());
    write_raw(bytes_of(buffer.data(), end - buffer.data()));
  }

  void write_raw(byte_span bytes) {
    offset_ += bytes.size();
    if (out_ != nullptr) out_->write(bytes);
  }

  void write_blob(const blob& bytes) {
    offset_ += bytes.size();
    if (out_ != nullptr) bytes.write_to(*out_);
  }

  const message* root_;
  fields schema_;
  /// Null in the first pass.
  sink* out_ = nullptr;
  /// The sizes of the nested messages, in preorder.
  vec<size_t, 8> nested_sizes_;
  size_t next_size_index_ = 0;
  size_t offset_ = 0;
  size_t root_size_ = 0;
};

/// Encodes the messages of a repeated field one at a time, so that a large graph is never in memory as structs. Large
/// `bytes` fields are referenced, not copied.
class field_stream final : sink {
 public:
  template <class Message>
  void add(std::uint32_t field_number, const Message& element) {
    encoder(element, Message::schema()).write_to(*this, field_number);
  }

  /// Returns the encoded fields, for the `unknown_fields` of the enclosing message.
  vec<blob> finish() {
    flush_buffer();
    return std::move(chunks_);
  }

 private:
  void write(byte_span bytes) override { buffer_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size()); }

  bool write_by_reference(const blob& bytes) override {
    constexpr size_t min_referenced_size = 1024;
    if (bytes.size() < min_referenced_size) return false;
    flush_buffer();
    chunks_.push_back(bytes);
    return true;
  }

  void flush_buffer() {
    chunks_.push_back(blob::copy(bytes_of(buffer_)));
    buffer_.clear();
  }

  std::string buffer_;
  vec<blob> chunks_;
};

}  // namespace nnx::proto

#pragma once

#include <cstring>
#include <nnx/formats/tflite/schema.hpp>
#include <nnx/graph/constant_pool.hpp>
#include <nnx/io/flatbuffer.hpp>

namespace nnx::formats::tflite {

using flat_offset = flatbuffers::Offset<void>;

/// The largest file in which a flatbuffer's signed 32-bit offsets reach every buffer.
inline constexpr size_t max_flatbuffer_size = INT32_MAX - 1;

/// Builds a file's tables in memory, and streams its buffers after them.
class file_writer {
 public:
  /// In a larger file, each buffer is stored with its absolute file offset instead of inline.
  size_t max_inline_file_size = max_flatbuffer_size;
  /// Whether buffers with equal content are stored once, which costs another pass over their data.
  bool deduplicates_buffers = false;

  /// A scalar or an offset in one slot of a table.
  struct field {
    template <class Scalar>
      requires std::is_arithmetic_v<Scalar>
    field(int field_slot, Scalar scalar) : slot(field_slot), scalar_size(sizeof(Scalar)) {
      std::memcpy(&bits, &scalar, sizeof(Scalar));
    }
    field(int field_slot, flat_offset offset) : slot(field_slot), bits(offset.o) {}

    int slot;
    /// In bytes; 0 for an offset.
    size_t scalar_size = 0;
    std::uint64_t bits = 0;
  };

  /// Stores every scalar, even a zero, since a field's default is not always zero. Omits null offsets.
  flat_offset add_table(const vec<field>& fields) {
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (const auto& [slot, scalar_size, bits] : fields) {
      const flatbuffers::voffset_t vtable_offset = get_vtable_offset(slot);
      if (scalar_size == 0) builder_.AddOffset(vtable_offset, flat_offset(static_cast<flatbuffers::uoffset_t>(bits)));
      if (scalar_size == 1) builder_.AddElement(vtable_offset, static_cast<std::uint8_t>(bits));
      if (scalar_size == 4) builder_.AddElement(vtable_offset, static_cast<std::uint32_t>(bits));
      if (scalar_size == 8) builder_.AddElement(vtable_offset, bits);
    }
    return builder_.EndTable(start);
  }

  flat_offset add_string(std::string_view text) { return builder_.CreateString(text.data(), text.size()).Union(); }

  template <class T>
  flat_offset add_vector(std::span<const T> elements) {
    return builder_.CreateVector(elements.data(), elements.size()).Union();
  }

  flat_offset add_table_vector(const vec<flat_offset>& tables) { return add_vector<flat_offset>(tables); }

  flat_offset add_i32_vector(const integers& elements) {
    vec<int32_t> i32_elements;
    for (const int64_t element : elements) {
      if (!std::in_range<int32_t>(element)) fail("cannot write ", element, ": TFLite's sizes and indices are int32");
      i32_elements.push_back(static_cast<int32_t>(element));
    }
    return add_vector<int32_t>(i32_elements);
  }

  /// Returns the buffer's index. Index 0 is the empty buffer.
  std::uint32_t add_buffer(const blob& content) {
    if (content.empty()) return 0;
    const auto [index, is_new] = deduplicates_buffers
                                     ? pool_.insert({element_type::u8, {static_cast<int64_t>(content.size())}, content})
                                     : std::pair(buffers_.size(), true);
    if (is_new) buffers_.push_back(content);
    return static_cast<std::uint32_t>(index + 1);
  }

  size_t get_buffer_byte_count() const {
    size_t byte_count = 0;
    for (const blob& content : buffers_) byte_count += content.size();
    return byte_count;
  }

  /// Adds the root table, with `model_fields` and the buffers, and writes the file. Returns its size in bytes.
  size_t write_file(vec<field> model_fields, sink& output) {
    const bool is_inline = estimate_file_size() <= max_inline_file_size;
    // The data offsets are placeholders until the flatbuffer's size is known.
    vec<flat_offset> buffer_tables{add_table({})};
    for (const blob& content : buffers_) {
      buffer_tables.push_back(is_inline ? add_table({{buffer_slot::data, std::uint32_t{0}}})
                                        : add_table({{buffer_slot::offset, std::uint64_t{0}},
                                                     {buffer_slot::size, std::uint64_t{content.size()}}}));
    }
    model_fields.emplace_back(model_slot::buffers, add_table_vector(buffer_tables));
    builder_.Finish(add_table(model_fields), std::string(file_identifier).c_str());
    size_t position = builder_.GetSize();
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const size_t data_offset = get_next_data_offset(position);
      patch_data_offset(buffer_tables[i + 1], data_offset, is_inline);
      position = data_offset + buffers_[i].size();
    }
    output.write(bytes_of(builder_.GetBufferPointer(), builder_.GetSize()));
    return write_buffers(output, builder_.GetSize());
  }

 private:
  static constexpr size_t alignment = 16;
  static constexpr size_t length_prefix_size = sizeof(flatbuffers::uoffset_t);

  /// An upper bound.
  size_t estimate_file_size() const {
    constexpr size_t root_table_overhead = 1024;
    constexpr size_t buffer_overhead = 4 * alignment;  // its table, its length prefix and padding
    return builder_.GetSize() + root_table_overhead + get_buffer_byte_count() + buffers_.size() * buffer_overhead;
  }

  /// The first aligned offset after `position` that leaves space for a length prefix.
  static size_t get_next_data_offset(size_t position) {
    return (position + length_prefix_size + alignment - 1) / alignment * alignment;
  }

  /// An inline buffer's field has the distance from itself to the length prefix. Any other has `data_offset` itself.
  void patch_data_offset(flat_offset buffer_table, size_t data_offset, bool is_inline) {
    std::uint8_t* file_start = builder_.GetBufferPointer();
    auto* table = reinterpret_cast<flatbuffers::Table*>(file_start + builder_.GetSize() - buffer_table.o);
    std::uint8_t* address = table->GetAddressOf(get_vtable_offset(is_inline ? buffer_slot::data : buffer_slot::offset));
    if (is_inline) {
      const size_t distance = data_offset - length_prefix_size - (address - file_start);
      flatbuffers::WriteScalar(address, static_cast<std::uint32_t>(distance));
    } else {
      flatbuffers::WriteScalar(address, std::uint64_t{data_offset});
    }
  }

  /// `position` is the number of bytes that `output` already has. Returns the final number.
  size_t write_buffers(sink& output, size_t position) const {
    for (const blob& content : buffers_) {
      // Zero padding, followed by the length.
      std::array<std::uint8_t, alignment + length_prefix_size> prefix{};
      const size_t prefix_size = get_next_data_offset(position) - position;
      flatbuffers::WriteScalar(prefix.data() + alignment, static_cast<std::uint32_t>(content.size()));
      output.write(bytes_of(prefix.data(), prefix.size()).last(prefix_size));
      content.write_to(output);
      position += prefix_size + content.size();
    }
    // XNNPACK reads up to 16 bytes past the end of a tensor.
    output.write(std::array<std::byte, alignment>{});
    return position + alignment;
  }

  flatbuffers::FlatBufferBuilder builder_;
  vec<blob> buffers_;
  constant_pool pool_;
};

}  // namespace nnx::formats::tflite

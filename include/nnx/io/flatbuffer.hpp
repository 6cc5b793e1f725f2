#pragma once

#include <flatbuffers/flatbuffers.h>

#include <nnx/io/blob.hpp>

namespace nnx::detail {

/// The offset of the entry for field `slot` in a vtable, whose 2-byte entries follow a 4-byte header.
inline flatbuffers::voffset_t get_vtable_offset(int slot) { return static_cast<flatbuffers::voffset_t>(4 + 2 * slot); }

/// A FlatBuffers file that is being read.
struct flatbuffer_file {
  blob content;
  /// The number of bytes of strings and vectors that were copied out of it.
  mutable size_t copied_size = 0;

  /// Any number of tables can refer to the same long vector or string, so the copies need a limit.
  size_t get_max_copied_size() const { return (size_t{64} << 20U) + 32 * content.size(); }
};

/// A view of a FlatBuffers table. A field is identified by its slot, which is its index in the schema, and is verified
/// when it is read. A default-constructed table is absent, and returns the default value of every field.
class flatbuffer_table {
 public:
  flatbuffer_table() = default;

  /// `file` must outlive the tables.
  static flatbuffer_table get_root(const flatbuffer_file& file) {
    check_bounds(file.content.size() >= 2 * sizeof(flatbuffers::uoffset_t), file);
    return {file, flatbuffers::GetRoot<flatbuffers::Table>(file.content.bytes().data())};
  }

  explicit operator bool() const { return table_ != nullptr; }
  bool has_field(int slot) const { return table_ != nullptr && table_->CheckField(get_vtable_offset(slot)); }

  /// The first slot from `slot_count` on that has a value, which means that the file uses a newer schema.
  std::optional<int> find_unknown_slot(int slot_count) const {
    constexpr int max_searched_count = 64;
    const int vtable_size =
        table_ != nullptr ? flatbuffers::ReadScalar<flatbuffers::voffset_t>(table_->GetVTable()) : 0;
    for (int slot = slot_count; get_vtable_offset(slot) < vtable_size; ++slot) {
      if (has_field(slot) || slot == slot_count + max_searched_count) return slot;
    }
    return std::nullopt;
  }

  template <class T>
  T get_number(int slot, T default_value = {}) const {
    if (!has_field(slot)) return default_value;
    check_bounds(table_->VerifyField<T>(make_verifier(), get_vtable_offset(slot), 1), *file_);
    std::memcpy(&default_value, table_->GetAddressOf(get_vtable_offset(slot)), sizeof(T));
    return default_value;
  }

  flatbuffer_table get_table(int slot) const {
    return has_field(slot) ? flatbuffer_table(*file_, get_pointer<flatbuffers::Table>(slot)) : flatbuffer_table();
  }

  /// The bytes of a vector with elements of `element_size` bytes, as a view of the file.
  blob get_bytes(int slot, size_t element_size = 1) const {
    if (!has_field(slot)) return {};
    const auto* start = get_pointer<std::uint8_t>(slot);
    size_t end = 0;
    check_bounds(make_verifier().VerifyVectorOrString(start, element_size, &end), *file_);
    // The elements follow the vector's length.
    const size_t begin =
        reinterpret_cast<const std::byte*>(start) - file_->content.bytes().data() + sizeof(flatbuffers::uoffset_t);
    return file_->content.slice(begin, end - begin);
  }

  std::string get_string(int slot) const { return std::string(get_bytes_to_copy(slot, 1).text()); }

  /// A vector of `T`, converted to `Result`.
  template <class T, class Result = int64_t>
  vec<Result> get_vector(int slot) const {
    const blob data = get_bytes_to_copy(slot, sizeof(T));
    vec<Result> numbers(data.size() / sizeof(T));
    for (size_t i = 0; i < numbers.size(); ++i) {
      T element{};
      std::memcpy(&element, &data.bytes()[i * sizeof(T)], sizeof(T));
      numbers[i] = element;
    }
    return numbers;
  }

  vec<flatbuffer_table> get_tables(int slot) const {
    // Each element is an offset relative to its own address.
    const std::byte* element_address = get_bytes(slot, sizeof(flatbuffers::uoffset_t)).bytes().data();
    vec<flatbuffer_table> result;
    for (const int64_t offset : get_vector<flatbuffers::uoffset_t>(slot)) {
      check_bounds(offset < file_->content.bytes().data() + file_->content.size() - element_address, *file_);
      result.push_back({*file_, reinterpret_cast<const flatbuffers::Table*>(element_address + offset)});
      element_address += sizeof(flatbuffers::uoffset_t);
    }
    return result;
  }

 private:
  flatbuffer_table(const flatbuffer_file& file, const flatbuffers::Table* table) : file_(&file), table_(table) {
    flatbuffers::Verifier table_verifier = make_verifier();
    check_bounds(table->VerifyTableStart(table_verifier), *file_);
  }

  /// The bytes of a vector that the caller will copy. Charges them to the file's limit.
  blob get_bytes_to_copy(int slot, size_t element_size) const {
    blob data = get_bytes(slot, element_size);
    if (data.empty()) return data;
    file_->copied_size += data.size();
    if (file_->copied_size > file_->get_max_copied_size()) {
      fail("the file's tables refer to the same vectors and strings too often: reading them exceeds the limit of ",
           file_->get_max_copied_size(), " bytes");
    }
    return data;
  }

  static void check_bounds(bool is_in_bounds, const flatbuffer_file& file) {
    if (!is_in_bounds)
      fail("the file is truncated or corrupt: an offset points outside its ", file.content.size(), " bytes");
  }

  flatbuffers::Verifier make_verifier() const {
    return {reinterpret_cast<const std::uint8_t*>(file_->content.bytes().data()),
            std::min<size_t>(file_->content.size(), INT32_MAX - 1)};
  }

  template <class T>
  const T* get_pointer(int slot) const {
    check_bounds(table_->VerifyOffset(make_verifier(), get_vtable_offset(slot)), *file_);
    return table_->GetPointer<const T*>(get_vtable_offset(slot));
  }

  const flatbuffer_file* file_ = nullptr;
  const flatbuffers::Table* table_ = nullptr;
};

}  // namespace nnx::detail

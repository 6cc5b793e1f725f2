#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <memory>
#include <nnx/io/sink.hpp>
#include <nnx/support/error.hpp>

namespace nnx {

static_assert(std::endian::native == std::endian::little, "nnx uses little-endian weights without converting them");

namespace detail {

/// The number of bytes of a large constant that are in memory at a time while it is streamed to a file.
inline constexpr size_t stream_block_size = size_t{256} << 10U;

/// The storage behind a blob: memory, a mapped file, or a lazy buffer. `blob` documents the members.
class byte_store {
 public:
  byte_store() = default;
  byte_store(const byte_store&) = delete;
  byte_store& operator=(const byte_store&) = delete;
  virtual ~byte_store() = default;

  /// Null if the bytes are computed on demand.
  virtual const std::byte* data() const = 0;
  virtual void write_to(sink& out, size_t offset, size_t size) const { out.write({data() + offset, size}); }
  virtual bool read_into(size_t /*offset*/, std::span<std::byte> /*target*/) const { return false; }
  virtual void release_pages(size_t /*offset*/, size_t /*size*/) const {}
  virtual size_t block_size() const { return stream_block_size; }
  virtual size_t cost() const { return 0; }

  bool is_expanded = false;
};

}  // namespace detail

/// An immutable range of bytes with shared ownership, so it is cheap to copy and to slice. The bytes are in memory, in
/// a mapped file, or lazy: computed whenever they are read.
class blob {
 public:
  /// An empty blob.
  blob() = default;
  /// The first `size` bytes of `store`.
  blob(std::shared_ptr<const detail::byte_store> store, size_t size) : store_(std::move(store)), size_(size) {}

  /// Refers to `bytes` without owning them. They must outlive the blob and all of its copies and slices.
  static blob borrow(byte_span bytes) { return {std::make_shared<memory_store>(bytes.data()), bytes.size()}; }

  /// Allocates `size` uninitialized bytes, and sets `data` to their address. Fill them before sharing the blob.
  static blob allocate(size_t size, std::byte*& data) {
    // Large blobs are aligned to a cache line. Otherwise each line of a transposed tile would straddle two.
    constexpr size_t cache_line_size = 64;
    constexpr size_t min_aligned_size = 4096;
    const size_t alignment_mask = size >= min_aligned_size ? cache_line_size - 1 : 0;
    auto store = std::make_shared<memory_store>(size + alignment_mask);
    data = store->allocation.get() + (-reinterpret_cast<std::uintptr_t>(store->start) & alignment_mask);
    store->start = data;
    return {std::move(store), size};
  }

  /// Copies `bytes` into new memory.
  static blob copy(byte_span bytes) {
    std::byte* data = nullptr;
    blob result = allocate(bytes.size(), data);
    if (!bytes.empty()) std::memcpy(data, bytes.data(), bytes.size());
    return result;
  }

  /// The number of bytes.
  size_t size() const { return size_; }
  /// Whether the size is zero.
  bool empty() const { return size_ == 0; }
  /// Whether the bytes are computed on demand. `bytes` and `text` then need `materialize` first.
  bool is_lazy() const { return store_ && store_->data() == nullptr; }
  /// The preferred size of a read. A lazy blob repeats work if it is read in smaller slices.
  size_t block_size() const { return store_ ? store_->block_size() : detail::stream_block_size; }
  /// The number of lazy operations that a read evaluates. It is zero for stored bytes.
  size_t cost() const { return store_ ? store_->cost() : 0; }
  /// The storage, which all slices of a blob share. It is null for a default-constructed blob.
  const detail::byte_store* store() const { return store_.get(); }
  /// Whether the model's file stores far fewer bytes than this has, as for a splat or sparse constant.
  bool is_expanded() const { return store_ && store_->is_expanded; }
  /// Whether both blobs are the same range of the same storage. It does not compare the bytes.
  bool is_same_view(const blob& other) const {
    return store_ == other.store_ && offset_ == other.offset_ && size_ == other.size_;
  }

  /// A view of the bytes. Throws `error` if the blob is lazy.
  byte_span bytes() const {
    if (empty()) return {};
    if (is_lazy()) fail_internal("a lazy blob of ", size_, " bytes was read without materialize()");
    return {store_->data() + offset_, size_};
  }

  /// A view of the bytes as characters. Throws `error` if the blob is lazy.
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes().data()), size_}; }

  /// The `size` bytes from `offset` on, without a copy. Throws `error` if they are out of bounds.
  blob slice(size_t offset, size_t size) const {
    if (offset > size_ || size > size_ - offset)
      fail("the data is truncated: expected ", size, " bytes at offset ", offset, ", but its size is ", size_);
    blob result = *this;
    result.offset_ += offset;
    result.size_ = size;
    return result;
  }

  /// Appends the bytes to `out`. A lazy or mapped blob is streamed block by block.
  void write_to(sink& out) const {
    if (!empty() && !out.write_by_reference(*this)) store_->write_to(out, offset_, size_);
  }

  /// Fills `target` with the bytes from `offset` on, by reading the file instead of its mapping. Returns false if the
  /// storage has no open file, or if the range is out of bounds.
  bool read_into(size_t offset, std::span<std::byte> target) const {
    return offset + target.size() <= size_ && store_->read_into(offset_ + offset, target);
  }

  /// Removes a mapped file's pages from resident memory. The blob stays valid, and a later access reads them again.
  void release_pages() const {
    if (!empty()) store_->release_pages(offset_, size_);
  }

  /// The same bytes at an address that is a multiple of `alignment`. Copies only a lazy or misaligned blob.
  blob materialize(size_t alignment = 1) const {
    if (!is_lazy() && reinterpret_cast<std::uintptr_t>(bytes().data()) % alignment == 0) return *this;
    return clone();
  }

  /// Copies the bytes into new memory.
  blob clone() const {
    pointer_sink out;
    blob result = allocate(size_, out.position);
    if (!empty() && !read_into(0, {out.position, size_})) write_to(out);
    return result;
  }

 private:
  struct memory_store final : detail::byte_store {
    explicit memory_store(const std::byte* borrowed) : start(borrowed) {}
    explicit memory_store(size_t size) : allocation(new std::byte[size]), start(allocation.get()) {}
    const std::byte* data() const override { return start; }

    /// Null if the bytes are borrowed.
    std::unique_ptr<std::byte[]> allocation;
    const std::byte* start;
  };

  /// Writes to preallocated memory.
  struct pointer_sink final : sink {
    void write(byte_span bytes) override {
      if (!bytes.empty()) std::memcpy(position, bytes.data(), bytes.size());
      position += bytes.size();
    }
    std::byte* position = nullptr;
  };

  std::shared_ptr<const detail::byte_store> store_;
  size_t offset_ = 0;
  size_t size_ = 0;
};

namespace detail {

/// Bytes that are computed whenever they are read, in blocks of up to `rows_per_block` rows of `row_size` bytes.
class lazy_buffer : public byte_store {
 public:
  using row_generator = std::function<blob(size_t first_row, size_t row_count)>;

  lazy_buffer(size_t row_size, size_t rows_per_block, size_t cost, row_generator generate_rows)
      : row_size_(row_size), rows_per_block_(rows_per_block), cost_(cost), generate_rows_(std::move(generate_rows)) {}

  const std::byte* data() const override { return nullptr; }
  size_t block_size() const override { return row_size_ * rows_per_block_; }
  size_t cost() const override { return cost_; }

  void write_to(sink& out, size_t offset, size_t size) const override {
    const size_t end = offset + size;
    while (offset < end) {
      const size_t first_row = offset / row_size_;
      const size_t row_count = std::min(rows_per_block_, (end - 1) / row_size_ + 1 - first_row);
      const size_t byte_count = std::min(end, (first_row + row_count) * row_size_) - offset;
      generate_rows_(first_row, row_count).slice(offset - first_row * row_size_, byte_count).write_to(out);
      offset += byte_count;
    }
  }

 private:
  size_t row_size_;
  size_t rows_per_block_;
  size_t cost_;
  row_generator generate_rows_;
};

}  // namespace detail

}  // namespace nnx

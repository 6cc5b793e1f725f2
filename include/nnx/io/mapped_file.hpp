#pragma once

#include <sys/mman.h>

#include <atomic>
#include <nnx/io/blob.hpp>
#include <nnx/io/file_descriptor.hpp>
#include <nnx/io/paths.hpp>

namespace nnx {
namespace detail {

/// A memory-mapped file. It releases the pages that it has streamed, so resident memory does not grow with the file.
class file_mapping final : public byte_store {
 public:
  /// Takes over `file` if it is large. `path` is for error messages.
  file_mapping(file_descriptor& file, const std::filesystem::path& path, size_t size)
      : size_(size), address_(::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get(), 0)) {
    if (address_ == MAP_FAILED) fail_with_errno("map", path);
    // `pread` is faster than faulting pages in and releasing them. But a model can have more files than a process may
    // keep open, so only large files stay open, and only while the process has few descriptors.
    if (size >= min_open_file_size && file.get() < max_descriptor_count) file_.emplace(file.release());
  }
  ~file_mapping() override { ::munmap(address_, size_); }

  const std::byte* data() const override { return static_cast<const std::byte*>(address_); }

  void write_to(sink& out, size_t offset, size_t size) const override {
    if (file_) return write_from_descriptor(out, offset, size);
    for (const size_t end = offset + size; offset < end; offset += huge_page_size) {
      const size_t chunk_size = std::min(huge_page_size, end - offset);
      out.write({data() + offset, chunk_size});
      release_pages(offset, chunk_size);
    }
  }

  bool read_into(size_t offset, std::span<std::byte> target) const override {
    if (!file_) return false;
    while (!target.empty()) {
      const ssize_t count = ::pread(file_->get(), target.data(), target.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) {
        fail("a file of the model was truncated or became unreadable while it was in use: cannot read offset ", offset,
             " of ", size_);
      }
      offset += static_cast<size_t>(count);
      target = target.subspan(static_cast<size_t>(count));
    }
    return true;
  }

  void release_pages(size_t offset, size_t size) const override {
    // One access can map a whole huge page, so whole huge pages are released. That is slow, so the last one of the
    // range stays until the same thread releases another range. There may never be another, so it is released at once
    // in the first few calls and at the end of the file.
    constexpr unsigned eager_release_count = 4;
    static std::atomic<size_t> thread_count = 0;
    static thread_local const size_t thread_index = thread_count++;
    const size_t first_page = offset / huge_page_size;
    const size_t last_page = (offset + size - 1) / huge_page_size;
    const size_t previous_page =
        last_page_by_thread_[thread_index % last_page_by_thread_.size()].exchange(last_page, std::memory_order_relaxed);
    const bool is_eager =
        release_count_.fetch_add(1, std::memory_order_relaxed) < eager_release_count || offset + size == size_;
    if (is_eager || first_page < last_page) discard_huge_pages(first_page, is_eager ? last_page : last_page - 1);
    if (previous_page < first_page || previous_page > last_page) discard_huge_pages(previous_page, previous_page);
  }

 private:
  static constexpr size_t huge_page_size = size_t{2} << 20U;
  static constexpr size_t min_open_file_size = size_t{16} << 20U;
  static constexpr int max_descriptor_count = 128;

  void write_from_descriptor(sink& out, size_t offset, size_t size) const {
    std::byte* buffer_data = nullptr;
    const blob buffer = blob::allocate(std::min(size, stream_block_size), buffer_data);
    for (const size_t end = offset + size; offset < end; offset += buffer.size()) {
      const std::span chunk(buffer_data, std::min(buffer.size(), end - offset));
      read_into(offset, chunk);
      out.write(chunk);
    }
  }

  /// The range includes `last_page`.
  void discard_huge_pages(size_t first_page, size_t last_page) const {
    const size_t begin = first_page * huge_page_size;
    const size_t end = std::min(size_, (last_page + 1) * huge_page_size);
    ::madvise(static_cast<std::byte*>(address_) + begin, end - begin, MADV_DONTNEED);
  }

  size_t size_;
  void* address_;
  std::optional<file_descriptor> file_;
  mutable std::array<std::atomic<size_t>, 8> last_page_by_thread_{};
  mutable std::atomic<size_t> release_count_ = 0;
};

}  // namespace detail

/// Maps the regular file at `path` into memory, so that its pages are read on demand. The file must not be modified
/// while the blob is in use. Throws `error` if it cannot be read.
inline blob map_file(const std::filesystem::path& path) {
  // A file smaller than a page is read instead, since a process has a limited number of mappings.
  constexpr size_t min_mapped_size = 4096;
  // Without O_NONBLOCK, opening a named pipe would block.
  detail::file_descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) detail::fail_with_errno("read", path);
  if (!S_ISREG(status.st_mode)) fail("cannot read ", quote(path.native()), ": it is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size >= min_mapped_size) return {std::make_shared<detail::file_mapping>(file, path, size), size};
  std::byte* data = nullptr;
  blob content = blob::allocate(size, data);
  if (::read(file.get(), data, size) != status.st_size) detail::fail_with_errno("read", path);
  return content;
}

}  // namespace nnx

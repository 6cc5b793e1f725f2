#pragma once

#include <nnx/io/blob.hpp>
#include <nnx/io/file_descriptor.hpp>
#include <nnx/support/context.hpp>
#include <nnx/support/parallel.hpp>

namespace nnx::detail {

/// Writes a new file. A large blob is first only assigned its offset, and `close` writes all of those on several
/// threads. The file is complete only after `close` returns.
class file_sink final : public sink {
 public:
  /// `path` must not exist. It is usually a temporary one, so error messages name `display_path` instead.
  file_sink(const std::filesystem::path& path, std::filesystem::path display_path, mode_t mode = 0666)
      : display_path_(std::move(display_path)),
        file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) {
    if (!file_) fail_with_errno("write", display_path_);
  }

  void write(byte_span bytes) override { appender_.write(bytes); }

  bool write_by_reference(const blob& bytes) override {
    if (bytes.size() < min_deferred_size) return false;
    appender_.flush();
    const size_t chunk_size = std::max<size_t>(target_chunk_size / bytes.block_size(), 1) * bytes.block_size();
    for (size_t offset = 0; offset < bytes.size(); offset += chunk_size) {
      deferred_chunks_.push_back(
          {appender_.file_offset + offset, bytes.slice(offset, std::min(chunk_size, bytes.size() - offset))});
    }
    appender_.file_offset += bytes.size();
    return true;
  }

  void close() {
    appender_.flush();
    const size_t file_size = appender_.file_offset;
#ifdef __linux__
    // Preallocation saves a third of the file system's time. Its result is ignored: the writes report any real error.
    if (!deferred_chunks_.empty()) ::fallocate(file_.get(), 0, 0, static_cast<off_t>(file_size));
#endif
    const context* const caller_context = current_context;
    std::atomic<size_t> written_count = 0;
    const auto write_chunk = [&](size_t index) {
      buffered_writer writer(*this, deferred_chunks_[index].file_offset);
      deferred_chunks_[index].bytes.write_to(writer);
      writer.flush();
      report_progress("write", ++written_count, deferred_chunks_.size(), caller_context);
    };
    const bool use_threads = file_size >= min_parallel_file_size;
    parallel_for(deferred_chunks_.size(), write_chunk, use_threads);
    deferred_chunks_.clear();
    if (!file_.close()) fail_with_errno("write", display_path_);
  }

 private:
  static constexpr size_t min_deferred_size = size_t{64} << 10U;
  /// The unit of work of a thread.
  static constexpr size_t target_chunk_size = size_t{16} << 20U;
  static constexpr size_t min_parallel_file_size = size_t{1} << 20U;

  struct deferred_chunk {
    size_t file_offset;
    blob bytes;
  };

  /// Writes sequentially from a file offset. The kernel serializes the writes to one file, so each should be short: its
  /// source is a buffer in the CPU cache, and it covers an aligned block, which the page cache stores in larger pages.
  class buffered_writer final : public sink {
   public:
    buffered_writer(const file_sink& owner, size_t start_offset) : file_offset(start_offset), owner_(&owner) {}

    void write(byte_span bytes) override {
      while (!bytes.empty()) {
        const size_t size_to_boundary = stream_block_size - (file_offset + buffered_size_) % stream_block_size;
        const size_t size = std::min(bytes.size(), size_to_boundary);
        std::memcpy(buffer_.get() + buffered_size_, bytes.data(), size);
        buffered_size_ += size;
        bytes = bytes.subspan(size);
        if (size == size_to_boundary) flush();
      }
    }

    void flush() {
      byte_span remaining(buffer_.get(), std::exchange(buffered_size_, 0));
      while (!remaining.empty()) {
        throw_if_stopped();
        const ssize_t count =
            ::pwrite(owner_->file_.get(), remaining.data(), remaining.size(), static_cast<off_t>(file_offset));
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) fail_with_errno("write", owner_->display_path_);
        remaining = remaining.subspan(static_cast<size_t>(count));
        file_offset += static_cast<size_t>(count);
      }
    }

    /// The offset of the buffer's first byte.
    size_t file_offset;

   private:
    const file_sink* owner_;
    std::unique_ptr<std::byte[]> buffer_{new std::byte[stream_block_size]};
    size_t buffered_size_ = 0;
  };

  std::filesystem::path display_path_;
  file_descriptor file_;
  buffered_writer appender_{*this, 0};
  vec<deferred_chunk> deferred_chunks_;
};

}  // namespace nnx::detail

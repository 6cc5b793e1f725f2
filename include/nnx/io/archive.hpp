#pragma once

#include <map>
#include <nnx/io/location.hpp>

#ifdef NNX_WITH_ARCHIVES
#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#endif

namespace nnx::detail {

/// A file to write into an archive or a directory. Its content is the concatenation of `chunks`.
struct member_file {
  std::string name;
  vec<blob> chunks;
};

enum class archive_kind { tar, tar_gzip, zip };

#ifdef NNX_WITH_ARCHIVES

inline void check_archive_status(archive* handle, la_ssize_t status) {
  if (status >= ARCHIVE_WARN) return;
  const char* cause = archive_error_string(handle);
  fail("invalid archive: ", escape_control_characters(cause != nullptr ? cause : "it is truncated or corrupt"));
}

/// Sets this thread's locale to UTF-8 while it lives. In the "C" locale, libarchive drops names that are not ASCII.
class utf8_locale_scope {
 public:
  utf8_locale_scope()
      : locale_(::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), previous_locale_(::uselocale(locale_)) {}
  utf8_locale_scope(const utf8_locale_scope&) = delete;
  utf8_locale_scope& operator=(const utf8_locale_scope&) = delete;
  ~utf8_locale_scope() {
    ::uselocale(previous_locale_);
    if (locale_ != nullptr) ::freelocale(locale_);
  }

 private:
  locale_t locale_;
  locale_t previous_locale_;
};

/// Writes an archive to `out`. As a sink, it receives the content of the current member.
class archive_writer final : public sink {
 public:
  archive_writer(archive_kind kind, sink& out) : out_(&out) {
    if (kind == archive_kind::zip) {
      check_status(archive_write_set_format_zip(handle_.get()));
      check_status(archive_write_zip_set_compression_store(handle_.get()));
    } else {
      check_status(archive_write_set_format_pax_restricted(handle_.get()));
    }
    if (kind == archive_kind::tar_gzip) {
      check_status(archive_write_add_filter_gzip(handle_.get()));
      // Weights compress poorly, so the fastest level is used. A timestamp would make the output irreproducible.
      check_status(archive_write_set_options(handle_.get(), "gzip:compression-level=1,gzip:!timestamp"));
    }
    check_status(archive_write_set_bytes_in_last_block(handle_.get(), 1));
    check_status(archive_write_open(handle_.get(), this, nullptr, &archive_writer::write_callback, nullptr));
  }

  void add_member(const member_file& member) {
    size_t size = 0;
    for (const blob& chunk : member.chunks) size += chunk.size();
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), member.name.c_str());
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644U);
    check_status(archive_write_header(handle_.get(), entry.get()));
    for (const blob& chunk : member.chunks) chunk.write_to(*this);
  }

  void write(byte_span bytes) override {
    while (!bytes.empty()) {
      const la_ssize_t count = archive_write_data(handle_.get(), bytes.data(), bytes.size());
      check_status(count > 0 ? count : ARCHIVE_FATAL);
      bytes = bytes.subspan(static_cast<size_t>(count));
    }
  }

  void close() { check_status(archive_write_close(handle_.get())); }

 private:
  /// An exception must not unwind through libarchive's C frames, so it is stored, and `check_status` rethrows it.
  static la_ssize_t write_callback(archive* /*handle*/, void* self, const void* data, size_t size) {
    auto& writer = *static_cast<archive_writer*>(self);
    try {
      writer.out_->write({static_cast<const std::byte*>(data), size});
      return static_cast<la_ssize_t>(size);
    } catch (...) {
      writer.pending_exception_ = std::current_exception();
      return -1;
    }
  }

  void check_status(la_ssize_t status) {
    if (pending_exception_) std::rethrow_exception(pending_exception_);
    check_archive_status(handle_.get(), status);
  }

  sink* out_;
  std::exception_ptr pending_exception_;
  std::unique_ptr<archive, int (*)(archive*)> handle_{archive_write_new(), archive_write_free};
};

/// Extracts members into memory up to `memory_budget` bytes, and the others into one temporary spool file, so that
/// memory use does not grow with the weights.
class archive_extractor {
 public:
  /// Extracts the current member of `handle`, which has `size` bytes.
  void extract_member(archive* handle, std::string name, size_t size) {
    if (in_memory_size_ + size <= memory_budget) {
      in_memory_size_ += size;
      std::vector<std::byte> bytes;
      memory_sink out(bytes);
      copy_member_data(handle, out, size);
      members_[std::move(name)] = blob::copy(bytes);
      return;
    }
    if (!spool_) {
      spool_path_.emplace(std::filesystem::temp_directory_path());
      spool_.emplace(spool_path_->path(), spool_path_->path(), 0600);
    }
    copy_member_data(handle, *spool_, size);
    spooled_members_.emplace_back(std::move(name), size);
  }

  std::map<std::string, blob> finish() {
    if (spool_ && spool_path_) {
      spool_->close();
      const blob spool_content = map_file(spool_path_->path());
      size_t offset = 0;
      for (const auto& [name, size] : spooled_members_) {
        members_[name] = spool_content.slice(offset, size);
        offset += size;
      }
    }
    return std::move(members_);
  }

 private:
  static constexpr size_t memory_budget = size_t{16} << 20U;

  void copy_member_data(archive* handle, sink& out, size_t size) {
    while (size > 0) {
      const la_ssize_t count = archive_read_data(handle, buffer_.data(), std::min(size, buffer_.size()));
      check_archive_status(handle, count > 0 ? count : ARCHIVE_FATAL);
      out.write({buffer_.data(), static_cast<size_t>(count)});
      size -= static_cast<size_t>(count);
    }
  }

  std::vector<std::byte> buffer_ = std::vector<std::byte>(stream_block_size);
  std::map<std::string, blob> members_;
  size_t in_memory_size_ = 0;
  std::optional<temporary_path> spool_path_;
  std::optional<file_sink> spool_;
  /// The names and sizes of the members in the spool file, in order.
  vec<std::pair<std::string, size_t>> spooled_members_;
};

/// The regular files of a tar, gzipped tar or zip archive, by name.
inline std::map<std::string, blob> read_archive(const source& input) {
  const utf8_locale_scope locale_scope;
  const std::unique_ptr<archive, int (*)(archive*)> owner(archive_read_new(), archive_read_free);
  archive* handle = owner.get();
  archive_read_support_filter_gzip(handle);
  archive_read_support_format_tar(handle);
  archive_read_support_format_zip(handle);
  const blob content = input.content();
  const auto& path = input.path();
  check_archive_status(handle, path ? archive_read_open_filename(handle, path->c_str(), stream_block_size)
                                    : archive_read_open_memory(handle, content.bytes().data(), content.size()));
  archive_extractor extractor;
  // Weights compress poorly, so an archive that expands much more than this is a decompression bomb.
  const auto max_total_size = static_cast<int64_t>((size_t{256} << 20U) + 32 * content.size());
  // Each member is also charged this overhead, which bounds the number of empty ones.
  constexpr int64_t member_overhead = 8192;
  int64_t remaining_size = max_total_size;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(handle, &entry)) != ARCHIVE_EOF;) {
    check_archive_status(handle, status == ARCHIVE_RETRY ? ARCHIVE_FATAL : status);
    const int64_t size = archive_entry_size(entry);
    remaining_size -= member_overhead;
    if (size < 0 || size > remaining_size) {
      fail("the archive expands to more than ", max_total_size,
           " bytes (256 MiB plus 32 times its size); unpack it first");
    }
    remaining_size -= size;
    const char* name = archive_entry_pathname(entry);
    if (archive_entry_filetype(entry) != AE_IFREG || name == nullptr) continue;
    extractor.extract_member(handle, name, static_cast<size_t>(size));
  }
  return extractor.finish();
}

inline void write_archive(const vec<member_file>& members, archive_kind kind, sink& out) {
  const utf8_locale_scope locale_scope;
  archive_writer writer(kind, out);
  for (const member_file& member : members) writer.add_member(member);
  writer.close();
}

#else

inline constexpr const char* archives_disabled_message =
    "archive support is disabled: define NNX_WITH_ARCHIVES and link libarchive";
inline std::map<std::string, blob> read_archive(const source& /*input*/) { fail(archives_disabled_message); }
inline void write_archive(const vec<member_file>& /*members*/, archive_kind /*kind*/, sink& /*out*/) {
  fail(archives_disabled_message);
}

#endif

}  // namespace nnx::detail

#pragma once

#include <nnx/io/zip.hpp>

namespace nnx::detail {

/// A zip archive at the end of another file, which is copied without unpacking its members. The offsets in its central
/// directory are relative to the start of that file, so they are rewritten when the archive's position changes.
class appended_zip {
 public:
  /// Returns nothing if `file` does not end in an archive. Throws `error` if the archive is damaged or is ZIP64.
  static std::optional<appended_zip> find(const blob& file) {
    const std::optional<size_t> end_offset = zip::find_end_record(file.text());
    return end_offset ? std::optional(appended_zip(file, *end_offset)) : std::nullopt;
  }

  const vec<std::string>& get_member_names() const { return member_names_; }

  /// `position` is the number of bytes that were already written to `out`.
  void write_to(sink& out, size_t position) const {
    // Offsets have 32 bits. Past 4 GiB they are relative to the archive's start, as in a self-extracting archive.
    const size_t base = position + members_.size() < UINT32_MAX ? position : 0;
    std::string directory = directory_;
    for (const size_t field : offset_fields_) {
      const auto offset =
          static_cast<std::uint32_t>(zip::read_field<std::uint32_t>(directory, field) - min_offset_ + base);
      std::memcpy(&directory[field], &offset, sizeof offset);
    }
    members_.write_to(out);
    out.write(bytes_of(directory));
  }

 private:
  static void check_field(bool is_valid, const char* field_name, size_t field_value) {
    if (!is_valid) fail("the zip archive is damaged or uses ZIP64: invalid ", field_name, " ", field_value);
  }

  appended_zip(const blob& file, size_t end_offset) {
    const size_t directory_size = zip::read_field<std::uint32_t>(file.text(), end_offset + zip::directory_size_field);
    check_field(directory_size <= end_offset, "central directory size", directory_size);
    const size_t directory_start = end_offset - directory_size;
    directory_ = file.text().substr(directory_start);
    offset_fields_.push_back(directory_size + zip::directory_offset_field);
    const size_t directory_offset = zip::read_field<std::uint32_t>(directory_, offset_fields_[0]);
    min_offset_ = directory_offset;
    const std::string_view entries = std::string_view(directory_).substr(0, directory_size);
    for (size_t offset = 0; offset < directory_size;) {
      check_field(entries.substr(offset).starts_with(zip::entry_signature), "central directory entry at offset",
                  directory_start + offset);
      const zip::entry member(entries, offset);
      const size_t member_offset = zip::read_field<std::uint32_t>(entries, offset + zip::member_offset_field);
      check_field(member_offset <= directory_offset, "member offset", member_offset);
      min_offset_ = std::min(min_offset_, member_offset);
      offset_fields_.push_back(offset + zip::member_offset_field);
      member_names_.emplace_back(member.name);
      offset = member.end_offset;
    }
    const size_t members_size = directory_offset - min_offset_;
    check_field(members_size <= directory_start, "central directory offset", directory_offset);
    members_ = file.slice(directory_start - members_size, members_size);
    check_field(members_.empty() || members_.text().starts_with(zip::member_signature), "member header at offset",
                directory_start - members_size);
  }

  /// The local headers and data of all members.
  blob members_;
  /// The central directory, followed by the end record.
  std::string directory_;
  /// The positions in `directory_` that hold an offset, and the lowest such offset.
  vec<size_t> offset_fields_;
  size_t min_offset_ = 0;
  vec<std::string> member_names_;
};

}  // namespace nnx::detail

#pragma once

#include <algorithm>
#include <map>
#include <nnx/graph/names.hpp>
#include <nnx/io/archive.hpp>
#include <nnx/support/parallel.hpp>

/// The directory or archive that contains an NNEF model's files.
namespace nnx::formats::nnef {

inline constexpr std::string_view document_name = "graph.nnef";
inline constexpr std::string_view quant_file_name = "graph.quant";

/// Whether `content` starts with the signature of gzip or of tar.
inline bool is_archive(std::string_view content) {
  constexpr size_t tar_magic_offset = 257;
  return content.starts_with("\x1f\x8b") ||
         (content.size() > tar_magic_offset && content.substr(tar_magic_offset).starts_with("ustar"));
}

/// Opens the files of a model by name, and records which ones were opened.
class container_reader {
 public:
  /// `input` is a directory, the `graph.nnef` in one, or an archive.
  explicit container_reader(const source& input) {
    std::error_code ignored;
    if (input.path() && std::filesystem::is_directory(*input.path(), ignored)) {
      directory_ = input.path();
      return;
    }
    const blob content = input.content();
    throw_if_detected(detect_unsupported_file_type(content));
    if (is_archive(content.text())) {
      add_archive_members(read_archive(input));
      return;
    }
    members_[std::string(document_name)] = content;
    if (input.path()) directory_ = input.path()->parent_path();
  }

  bool has_file(const std::string& name) const {
    std::error_code ignored;
    return members_.contains(name) || (directory_ && std::filesystem::exists(*directory_ / name, ignored));
  }

  blob open_file(const std::string& name) {
    if (const auto found = members_.find(std::filesystem::path(name).lexically_normal()); found != members_.end()) {
      if (opened_members_.reserve(found->first) && unread_member_count_ > 0) --unread_member_count_;
      return found->second;
    }
    if (directory_) {
      const std::filesystem::path path = resolve_path_within(*directory_, name);
      if (has_file(name)) return map_file(opened_paths_.push_back(path));
    }
    fail("the model has no file ", quote(name));
  }

  /// Adds the opened files to `info.files`, and the unread members of an archive to `info.omitted_content`.
  void record_files(model_info& info) const {
    info.files.append(opened_paths_);
    if (unread_member_count_ > 0)
      info.omitted_content.push_back(count_of(unread_member_count_, "file") +
                                     " of the archive that the graph does not use");
  }

 private:
  /// An archive of the model's directory has that directory as a prefix of every name. The model's root is the
  /// shortest prefix of a `graph.nnef`.
  void add_archive_members(const std::map<std::string, blob>& archive_members) {
    std::optional<std::string> root;
    for (const auto& [name, content] : archive_members) {
      if (std::filesystem::path(name).filename() != document_name) continue;
      const size_t prefix_size = name.size() - document_name.size();
      if (!root || prefix_size < root->size()) root = name.substr(0, prefix_size);
    }
    unread_member_count_ = archive_members.size();
    for (const auto& [name, content] : archive_members) {
      if (root && name.starts_with(*root))
        members_[std::filesystem::path(name.substr(root->size())).lexically_normal()] = content;
    }
  }

  std::optional<std::filesystem::path> directory_;
  /// The files that are in memory, by their path relative to the model's root.
  std::map<std::string, blob> members_;
  vec<std::filesystem::path> opened_paths_;
  name_pool opened_members_;
  size_t unread_member_count_ = 0;
};

/// The relative paths of the files and subdirectories that can belong to the model in `directory`. Every string
/// literal of its document counts as a variable's label, so the document does not have to be valid.
inline name_pool list_model_files(const std::filesystem::path& directory) {
  namespace fs = std::filesystem;
  name_pool names;
  std::error_code ignored;
  if (!fs::is_regular_file(directory / document_name, ignored)) return names;
  names.reserve(document_name);
  names.reserve(quant_file_name);
  std::string document(map_file(directory / document_name).text());
  std::ranges::replace(document, '"', '\'');
  for (const std::string_view line : split_text(document, '\n')) {
    // The segments with odd indices are between quotes.
    const vec<std::string_view> segments = split_text(line, '\'');
    for (size_t i = 1; i < segments.size(); i += 2) {
      fs::path name = fs::path(cat(segments[i], ".dat")).relative_path();
      while (!name.empty() && names.reserve(name.native())) name = name.parent_path();
    }
  }
  return names;
}

inline void write_directory(const vec<member_file>& files, const std::filesystem::path& path,
                            const output_guard& guard) {
  const name_pool replaceable_names = list_model_files(path);
  staged_directory directory(path, guard, [&](const std::string& name) { return replaceable_names.contains(name); });
  const auto write_file = [&](size_t index) {
    directory.write(files[index].name, [&](sink& out) {
      for (const blob& chunk : files[index].chunks) chunk.write_to(out);
    });
  };
  constexpr size_t max_sequential_file_count = 100;
  const auto is_large = [](const member_file& file) { return file.chunks.back().size() > stream_block_size; };
  const bool use_threads = files.size() > max_sequential_file_count || std::ranges::any_of(files, is_large);
  parallel_for(files.size(), write_file, use_threads);
  directory.commit();
}

/// Writes `files` as an archive or as a directory, depending on the extension of `output`.
inline void write_container(const vec<member_file>& files, const destination& output) {
  const auto& path = output.path();
  const bool is_tar = path && has_extension(*path, ".tar");
  if (path && !is_tar && !has_extension(*path, ".tgz") && !has_extension(*path, ".tar.gz"))
    return write_directory(files, *path, output.guard);
  output.write([&](sink& out) { write_archive(files, is_tar ? archive_kind::tar : archive_kind::tar_gzip, out); });
}

}  // namespace nnx::formats::nnef

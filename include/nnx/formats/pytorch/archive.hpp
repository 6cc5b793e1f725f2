#pragma once

#include <nnx/io/archive.hpp>
#include <nnx/io/file_signatures.hpp>
#include <nnx/io/source.hpp>
#include <nnx/io/zip.hpp>

namespace nnx::formats::pytorch {

inline constexpr std::string_view old_layout_message =
    "it has the layout of an older PyTorch, whose weights are pickled, and nnx never unpickles; export and save the "
    "model again with a current PyTorch";

/// The files of a PT2 archive, by their path below its root directory. Those that are not compressed stay mapped.
class pt2_archive {
 public:
  explicit pt2_archive(const source& input) {
    const blob content = input.content();
    if (!content.text().starts_with(zip::member_signature)) {
      throw_if_detected(detect_unsupported_file_type(content));
      fail("it is not a zip archive; nnx reads PyTorch models that were saved with ", torch_export_call);
    }
    throw_if_detected(detect_keras_file(content));
    std::optional<std::map<std::string, blob>> mapped_members = zip::map_members(content);
    members_ = mapped_members ? std::move(*mapped_members) : read_archive(input);
    content.release_pages();
    const std::optional<std::string> root = find_directory_of("archive_format");
    if (!root) throw_other_archive_error();
    root_ = *root;
    check_text_file("archive_format", "pt2");
    check_text_file("archive_version", "0");
    check_text_file("byteorder", "little");
  }

  /// Null if there is no such file.
  const blob* find_file(std::string_view path) const {
    const auto member = members_.find(cat(root_, path));
    return member != members_.end() ? &member->second : nullptr;
  }

  const blob& get_file(std::string_view path) const {
    const blob* file = find_file(path);
    if (file == nullptr) fail("the archive has no file ", quote(path));
    return *file;
  }

  /// The paths of the files below `directory`, relative to it. `directory` ends with a slash.
  vec<std::string> list_files(std::string_view directory) const {
    const std::string prefix = cat(root_, directory);
    vec<std::string> paths;
    for (auto member = members_.lower_bound(prefix); member != members_.end() && member->first.starts_with(prefix);
         ++member) {
      if (!member->first.ends_with('/')) paths.push_back(member->first.substr(prefix.size()));
    }
    return paths;
  }

 private:
  /// The directory of a member called `file_name`, with its trailing slash.
  std::optional<std::string> find_directory_of(std::string_view file_name) const {
    for (const auto& [path, content] : members_) {
      const size_t name_offset = path.rfind('/') + 1;
      if (std::string_view(path).substr(name_offset) == file_name) return path.substr(0, name_offset);
    }
    return std::nullopt;
  }

  [[noreturn]] void throw_other_archive_error() const {
    if (find_directory_of("serialized_exported_program.json")) fail(old_layout_message);
    if (find_directory_of("constants.pkl"))
      fail("it is a TorchScript file, which is pickled, and nnx never unpickles; export the original module with ",
           torch_export_call);
    if (find_directory_of("data.pkl"))
      fail(
          "it is PyTorch's torch.save checkpoint, which is pickled and has no graph; load it into its model, and then "
          "call ",
          torch_export_call);
    fail("the zip archive has no file 'archive_format'; nnx reads PyTorch models that were saved with ",
         torch_export_call);
  }

  void check_text_file(std::string_view path, std::string_view expected) const {
    constexpr size_t max_quoted_size = 40;
    const blob* file = find_file(path);
    if (file != nullptr && file->text() != expected)
      fail("its ", path, " is ", quote(file->text().substr(0, max_quoted_size)), "; nnx reads only ", quote(expected));
  }

  std::map<std::string, blob> members_;
  std::string root_;
};

}  // namespace nnx::formats::pytorch

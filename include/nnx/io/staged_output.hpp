#pragma once

#include <cstdio>
#include <functional>
#include <nnx/io/file_sink.hpp>
#include <nnx/io/output_guard.hpp>
#include <nnx/io/temporary_path.hpp>
#include <nnx/support/function_ref.hpp>

/// Atomic output: a file, a pair of files or a directory is written under a temporary name, and `commit` renames it.
/// Without a successful `commit`, the destructor removes the temporary files and the target is unchanged.
namespace nnx::detail {

/// The path that an output named `path` is written to: the end of its chain of symlinks, which need not exist.
inline std::filesystem::path follow_symlinks(std::filesystem::path path) {
  std::error_code ignored;
  while (std::filesystem::is_symlink(path, ignored)) {
    // `stat` fails on a cycle, and on another user's symlink in a shared directory.
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 && errno != ENOENT) fail_with_errno("write", path);
    path = strip_trailing_slash(path.parent_path() / std::filesystem::read_symlink(path));
  }
  return path;
}

/// The permissions for a replacement of `target`, so that a private model stays private. Throws `error` if `target`
/// exists and does not have `type`, which is `regular` or `directory`.
inline mode_t get_replacement_mode(const std::filesystem::path& target, std::filesystem::file_type type) {
  const bool is_directory = type == std::filesystem::file_type::directory;
  struct stat status{};
  if (::stat(target.c_str(), &status) != 0) return is_directory ? 0777 : 0666;
  if (is_directory ? !S_ISDIR(status.st_mode) : !S_ISREG(status.st_mode))
    fail("cannot write ", quote(target.native()), ": it exists and is not a ",
         is_directory ? "directory" : "regular file");
  // The owner must be able to create files in the new directory.
  return (status.st_mode & 0777U) | (is_directory ? 0700U : 0U);
}

/// Waits until a file's content or a directory's entries are on the disk. Errors name `target`.
inline void sync_to_disk(const std::filesystem::path& path, const std::filesystem::path& target) {
  const file_descriptor file(::open(path.empty() ? "." : path.c_str(), O_RDONLY | O_CLOEXEC));
  // EINVAL means that the file system does not support syncing this file.
  if (!file || (::fsync(file.get()) != 0 && errno != EINVAL)) fail_with_errno("sync", target);
}

/// A complete temporary file or directory, and the name that it will have.
struct staged_entry {
  std::filesystem::path temporary;
  std::filesystem::path target;
};

/// Calls `guard.check_output` on the first of `entries`. They refer to each other by name, so they are moved into a
/// private directory under their final names during the call.
inline void check_staged_output(const output_guard& guard, std::initializer_list<staged_entry> entries) {
  if (!guard.check_output) return;
  const temporary_directory directory(entries.begin()->temporary.parent_path());
  const auto get_check_path = [&](const staged_entry& entry) { return directory.path() / entry.target.filename(); };
  for (const staged_entry& entry : entries) std::filesystem::rename(entry.temporary, get_check_path(entry));
  guard.check_output(get_check_path(*entries.begin()));
  for (const staged_entry& entry : entries) std::filesystem::rename(get_check_path(entry), entry.temporary);
}

/// A file that is renamed to `target` when it is complete. If it replaces the source, it is synced to disk first.
class staged_file {
 public:
  explicit staged_file(const std::filesystem::path& target, const output_guard& guard = {})
      : guard_(guard),
        requested_path_(target),
        target_(follow_symlinks(target)),
        replaces_source_(guard.check_target(target)),
        temporary_(target_.parent_path()),
        out_(temporary_.path(), target_, get_replacement_mode(target_, std::filesystem::file_type::regular)) {}

  file_sink& out() { return out_; }

  void commit() {
    close(replaces_source_);
    check_staged_output(guard_, {get_entry()});
    rename_to_target();
    if (replaces_source_) sync_directory();
  }

 private:
  friend class staged_pair;

  staged_entry get_entry() const { return {temporary_.path(), requested_path_}; }
  void close(bool needs_sync) {
    out_.close();
    if (needs_sync) sync_to_disk(temporary_.path(), target_);
  }
  void rename_to_target() const {
    if (std::rename(temporary_.path().c_str(), target_.c_str()) != 0) fail_with_errno("write", target_);
  }
  void sync_directory() const { sync_to_disk(target_.parent_path(), target_); }

  output_guard guard_;
  /// The path before and after following symlinks.
  std::filesystem::path requested_path_;
  std::filesystem::path target_;
  bool replaces_source_;
  temporary_path temporary_;
  file_sink out_;
};

/// A model file and its companion: a second file in the same directory, such as its weights, that it refers to by name.
class staged_pair {
 public:
  using companion_path_function = std::function<std::filesystem::path(const std::filesystem::path& model)>;

  /// If `model` is a symlink and its directory has no companion, the companion is written next to the link's target,
  /// and gets a symlink too.
  staged_pair(const std::filesystem::path& model, const companion_path_function& get_companion_path,
              const output_guard& guard)
      : companion_path_(get_companion_path(model)),
        model_(model, guard),
        companion_(choose_companion_target(get_companion_path(model_.target_), guard), guard) {}

  file_sink& model() { return model_.out(); }
  file_sink& companion() { return companion_.out(); }

  /// Two renames are not atomic, so the old files are first renamed to backups, and the new model file is renamed last.
  /// At any moment, the model's path refers to the old pair, to the new pair, or to nothing.
  void commit() {
    const bool needs_sync = model_.replaces_source_;
    model_.close(needs_sync);
    companion_.close(needs_sync);
    check_staged_output(model_.guard_, {model_.get_entry(), {companion_.temporary_.path(), companion_path_}});
    // Each backup path and its original path.
    vec<std::pair<std::string, std::string>> backups;
    try {
      for (const staged_file* file : {&model_, &companion_}) {
        const std::string backup = cat(file->target_.native(), file->temporary_.path().filename().native(), ".old");
        if (std::rename(file->target_.c_str(), backup.c_str()) == 0) {
          backups.emplace_back(backup, file->target_);
        } else if (errno != ENOENT) {
          fail_with_errno("replace", file->target_);
        }
      }
      companion_.rename_to_target();
      if (needs_sync) companion_.sync_directory();
      model_.rename_to_target();
      if (needs_sync) model_.sync_directory();
    } catch (const error&) {
      // Restore in reverse order, so that the model file again comes last.
      for (; !backups.empty(); backups.pop_back())
        static_cast<void>(std::rename(backups.back().first.c_str(), backups.back().second.c_str()));
      throw;
    }
    for (const auto& [backup, target] : backups) ::unlink(backup.c_str());
    // A failure to create the symlink is ignored, since the pair is complete at the link's target.
    std::error_code ignored;
    if (!std::filesystem::exists(companion_path_, ignored))
      std::filesystem::create_symlink(std::filesystem::canonical(companion_.target_), companion_path_, ignored);
  }

 private:
  /// The user does not name the companion, so it replaces a file of the source only if the model does too.
  std::filesystem::path choose_companion_target(const std::filesystem::path& sibling_of_model_target,
                                                const output_guard& guard) const {
    std::error_code ignored;
    const bool exists = std::filesystem::exists(std::filesystem::symlink_status(companion_path_, ignored));
    const std::filesystem::path& target = exists ? companion_path_ : sibling_of_model_target;
    if (guard.overlaps_source(target) && !model_.replaces_source_)
      fail("will not overwrite ", quote(target.native()), ", which the source needs; choose another output name");
    return target;
  }

  std::filesystem::path companion_path_;
  staged_file model_;
  staged_file companion_;
};

/// A directory that is renamed to `target` when it is complete.
class staged_directory {
 public:
  /// An existing directory is replaced entirely, so `is_replaceable` must be true for the relative path of each of its
  /// entries. Otherwise this throws `error`.
  staged_directory(const std::filesystem::path& target, const output_guard& guard,
                   function_ref<bool(const std::string&)> is_replaceable)
      : guard_(guard),
        target_(follow_symlinks(target)),
        replaces_source_(guard.check_target(target)),
        temporary_(target_.parent_path()) {
    std::error_code ignored;
    if (std::filesystem::is_directory(target_, ignored)) {
      for (const auto& entry : std::filesystem::recursive_directory_iterator(target_)) {
        if (const std::string name = entry.path().lexically_relative(target_); !is_replaceable(name))
          fail("will not replace the directory ", quote(target_.native()), ": it contains ", quote(name),
               ", which is not part of the model that nnx would write there");
      }
    }
    if (::mkdir(temporary_.path().c_str(), get_replacement_mode(target_, std::filesystem::file_type::directory)) != 0) {
      fail_with_errno("write", target_);
    }
  }

  /// Writes the file with the relative path `name`. Several threads may call it at once.
  void write(const std::string& name, function_ref<void(sink&)> write_content) const {
    file_sink out(temporary_.path() / name, target_ / name);
    write_content(out);
    out.close();
  }

  void create_directory(const std::string& name) const {
    if (::mkdir((temporary_.path() / name).c_str(), 0777) != 0) fail_with_errno("write", target_ / name);
  }

  /// Moves the old directory to the temporary path, where the destructor removes it. So a source is deleted only after
  /// its replacement is synced.
  void commit() {
    check_staged_output(guard_, {{temporary_.path(), "model"}});
    if (replaces_source_) {
      for (const auto& entry : std::filesystem::recursive_directory_iterator(temporary_.path()))
        sync_to_disk(entry.path(), target_);
      sync_to_disk(temporary_.path(), target_);
    }
    swap_with_target();
    if (replaces_source_) sync_to_disk(target_.parent_path(), target_);
  }

 private:
  void swap_with_target() const {
    const char* replacement = temporary_.path().c_str();
    if (std::rename(replacement, target_.c_str()) == 0) return;
#ifdef RENAME_EXCHANGE
    if (::renameat2(AT_FDCWD, replacement, AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0) return;
#endif
    // This file system cannot exchange two directories atomically, so the old one is first renamed to a backup.
    const std::string backup = temporary_.path().native() + "-old";
    if (std::rename(target_.c_str(), backup.c_str()) != 0) fail_with_errno("replace", target_);
    if (std::rename(replacement, target_.c_str()) != 0)
      fail_with_errno("rename the new directory; the old model is at", backup);
    static_cast<void>(std::rename(backup.c_str(), replacement));
  }

  output_guard guard_;
  std::filesystem::path target_;
  bool replaces_source_;
  temporary_path temporary_;
};

}  // namespace nnx::detail

#pragma once

#include <unistd.h>

#include <iostream>
#include <nnx/formats/common/descriptor.hpp>

#include "arguments.hpp"

/// The path `-`. A model passes through a temporary file, so that memory does not grow with its weights.
namespace nnx::cli {

inline constexpr std::string_view standard_stream_path = "-";

/// `format_name` is the value of the option that names the model's format.
inline source open_model(const std::string& path, std::string_view format_name, std::string_view format_flag) {
  if (path != standard_stream_path) return path;
  if (format_name.empty()) throw option_error(cat("name the format of standard input with ", format_flag));
  const temporary_directory directory;
  file_sink spool(directory.path() / "input", directory.path());
  for (std::vector<std::byte> buffer(stream_block_size);;) {
    throw_if_stopped();
    const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_with_errno("read", "standard input");
    if (count > 0) spool.write(std::span(buffer).first(static_cast<size_t>(count)));
  }
  spool.close();
  return map_file(directory.path() / "input");
}

/// Holds a model until it is complete, so that a failed conversion prints no part of it.
class standard_output_spool {
 public:
  explicit standard_output_spool(const runtime_format& format) : format_name_(format.name) {
    if (::isatty(STDOUT_FILENO) != 0)
      throw option_error("will not write a model to a terminal; redirect standard output");
    const vec<std::string_view> extensions = split_text(format.extensions, ' ');
    path_ = directory_.path() / cat("model", extensions.contains(".tgz") ? ".tgz" : extensions.front());
  }

  const std::filesystem::path& get_path() const { return path_; }

  void copy_to_standard_output() const {
    const auto entry_count = std::distance(std::filesystem::directory_iterator(directory_.path()), {});
    if (entry_count != 1 || !std::filesystem::is_regular_file(path_))
      fail("cannot write to standard output, since this ", format_name_, " model is several files; give a path");
    stream_sink out;
    map_file(path_).write_to(out);
  }

 private:
  struct stream_sink final : sink {
    void write(byte_span bytes) override {
      throw_if_stopped();
      std::cout.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
      require(std::cout.good(), "cannot write to standard output");
    }
  };

  std::string_view format_name_;
  temporary_directory directory_;
  std::filesystem::path path_;
};

}  // namespace nnx::cli

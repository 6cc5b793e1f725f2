#pragma once

#include <doctest/doctest.h>

#include <fstream>
#include <nnx/eval/verify.hpp>
#include <nnx/io/location.hpp>
#include <nnx/ops/parse.hpp>
#include <nnx/passes/pass.hpp>

namespace nnx::test {

using namespace detail;

/// The message of the error that a job throws.
inline std::string get_error_message(const std::function<void()>& job) {
  try {
    job();
  } catch (const error& cause) {
    return cause.what();
  }
  return "no error";
}

inline void check_contains(const std::string& text, std::string_view part) {
  CHECK_MESSAGE(text.find(part) != std::string::npos, text);
}

/// The text form without types, on one line.
template <class Traits>
std::string format_compact(const graph<Traits>& model) {
  std::string text;
  for (const std::string whole = to_text(model, {.types = false}); std::string_view line : split_text(whole, '\n')) {
    line.remove_prefix(line.find_first_not_of(' '));
    if (!line.starts_with("input ")) text += cat(text.empty() ? "" : "; ", line);
  }
  return text;
}

/// Runs a pass on a graph in the text form, checks that it computes the same, and returns it in compact form.
template <class Pass>
std::string run_pass_on_text(const Pass& pass, std::string_view text) {
  const core_graph original = parse_graph(text);
  core_graph changed = original;
  report conversion_report;
  run_pass(pass, changed, conversion_report);
  CHECK(verify(original, changed).mismatch_message == "");
  return format_compact(changed);
}

class scratch_directory {
 public:
  std::filesystem::path operator/(std::string_view name) const { return directory_.path() / name; }
  void write(std::string_view name, std::string_view content) const { std::ofstream(*this / name) << content; }
  std::string read(std::string_view name) const { return std::string(map_file(*this / name).text()); }
  std::ptrdiff_t count_entries() const {
    return std::distance(std::filesystem::directory_iterator(directory_.path()), {});
  }

 private:
  temporary_directory directory_;
};

}  // namespace nnx::test

#pragma once

#include <algorithm>
#include <nnx/support/text.hpp>

namespace nnx::detail {

/// Counts the comments that start with `#` outside a string literal, as in protobuf's text format and in NNEF.
inline size_t count_comments(std::string_view text) {
  size_t count = 0;
  // The quote that opened the current string literal, or zero outside one.
  char delimiter = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char character = text[i];
    if (delimiter != 0) {
      if (character == '\\') ++i;
      if (character == delimiter) delimiter = 0;
    } else if (character == '"' || character == '\'') {
      delimiter = character;
    } else if (character == '#') {
      ++count;
      i = std::min(text.find('\n', i), text.size());
    }
  }
  return count;
}

/// Adds the number of comments in `text` to `omitted_content`, minus the `preserved_count` that the reader has
/// preserved.
inline void record_omitted_comments(std::string_view text, vec<std::string>& omitted_content,
                                    size_t preserved_count = 0) {
  if (const size_t count = count_comments(text); count > preserved_count)
    omitted_content.push_back(count_of(count - preserved_count, "comment"));
}

}  // namespace nnx::detail

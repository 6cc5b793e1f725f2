#pragma once

#include <nnx/formats/nnef/lexer.hpp>
#include <set>

/// Detects tract's extension of NNEF, which nnx does not read, so that the error can name it.
namespace nnx::formats::nnef {

inline constexpr std::string_view tract_prefix = "tract_";

/// Throws `document_error` if `name`, of an extension or an op, is tract's. The message lists the tract identifiers in
/// `document`.
inline void reject_tract_name(std::string_view name, text_position position, std::string_view document) {
  if (!name.starts_with(tract_prefix)) return;
  constexpr size_t max_listed_count = 20;
  std::set<std::string_view> identifiers;
  for (size_t start = document.find(tract_prefix);
       start != std::string_view::npos && identifiers.size() < max_listed_count;
       start = document.find(tract_prefix, start + 1)) {
    if (start > 0 && (is_identifier_part(document[start - 1]) || document[start - 1] == '"')) continue;
    size_t end = start;
    while (end < document.size() && is_identifier_part(document[end])) ++end;
    identifiers.insert(document.substr(start, end - start));
  }
  throw document_error(position, cat("this is tract's dialect, not standard NNEF: it uses ", join(identifiers, ", "),
                                     "; convert the model that it was made from"));
}

}  // namespace nnx::formats::nnef

#pragma once

#include <nnx/graph/name_index.hpp>

/// A signature's input keys become the keyword arguments of a Python function.
namespace nnx::formats::tensorflow {

/// Outside ASCII, every code point counts as a letter, except in the blocks of punctuation, symbols and combining
/// marks.
inline bool is_alphanumeric(char32_t code_point) {
  constexpr std::array<std::pair<char32_t, char32_t>, 9> symbol_ranges{{{0x80, 0xbf},
                                                                        {0xd7, 0xd7},
                                                                        {0xf7, 0xf7},
                                                                        {0x300, 0x36f},
                                                                        {0x2000, 0x2bff},
                                                                        {0x3000, 0x303f},
                                                                        {0xfe00, 0xfe6f},
                                                                        {0xff00, 0xff0f},
                                                                        {0x1f000, 0x1faff}}};
  if (code_point < 0x80) return code_point != '_' && is_identifier_part(static_cast<char>(code_point));
  return std::ranges::none_of(
      symbol_ranges, [&](const auto& range) { return range.first <= code_point && code_point <= range.second; });
}

/// The Python parameter name that TensorFlow derives from `key`, which is UTF-8.
inline std::string sanitize_argument_name(std::string_view key) {
  std::string name;
  while (!key.empty()) {
    const auto lead_byte = static_cast<unsigned char>(key[0]);
    const std::string_view character = key.substr(0, std::max(std::countl_one(lead_byte), 1));
    char32_t code_point = lead_byte & (0xffU >> std::countl_one(lead_byte));
    for (const char continuation_byte : character.substr(1))
      code_point = code_point << 6U | (static_cast<unsigned char>(continuation_byte) & 0x3fU);
    name += is_alphanumeric(code_point) ? character : "_";
    key.remove_prefix(character.size());
  }
  return name.empty() || name[0] == '_' || is_digit(name[0]) ? "arg_" + name : name;
}

/// Returns `names`, with a new name for each that Python cannot pass, or that collides with another once sanitized.
inline vec<std::string> choose_input_keys(const vec<std::string>& names) {
  // Python's keywords, and `self`, which is the first parameter of a function object.
  constexpr std::string_view reserved_words =
      "False None True and as assert async await break class continue def del elif else except finally for from global "
      "if import in is lambda nonlocal not or pass raise return try while with yield self";
  name_pool parameters;
  for (const std::string_view word : split_text(reserved_words, ' ')) parameters.reserve(word);
  vec<bool> is_usable;
  for (const std::string& name : names) is_usable.push_back(parameters.reserve(sanitize_argument_name(name)));
  vec<std::string> keys;
  for (size_t i = 0; i < names.size(); ++i)
    keys.push_back(is_usable[i] ? names[i] : parameters.make_unique_name(sanitize_argument_name(names[i])));
  return keys;
}

/// Returns `names`, with a new name for each duplicate.
inline vec<std::string> choose_output_keys(const vec<std::string>& names) {
  name_pool used_names;
  vec<bool> is_usable;
  for (const std::string& name : names) is_usable.push_back(used_names.reserve(name));
  vec<std::string> keys;
  for (size_t i = 0; i < names.size(); ++i)
    keys.push_back(is_usable[i] ? names[i] : used_names.make_unique_name(names[i]));
  return keys;
}

}  // namespace nnx::formats::tensorflow

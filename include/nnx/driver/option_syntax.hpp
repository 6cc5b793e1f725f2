#pragma once

#include <cmath>
#include <nnx/driver/option_definition.hpp>
#include <nnx/eval/feeds.hpp>

/// The syntax of option values.
namespace nnx::detail {

/// The arrays of an option whose text is the path of a NumPy file.
inline named_tensors get_arrays(const option_assignment& option) {
  return option.arrays ? *option.arrays : read_arrays(option.text);
}

template <class Number>
Number parse_number_in_range(const option_assignment& option, Number low, Number high) {
  const std::optional<Number> number = parse_number<Number>(option.text);
  if (number && *number >= low && *number <= high) return *number;
  throw option_error(
      cat("--", option.name, " is ", quote(option.text), "; expected a number from ", low, " to ", high));
}

struct port_assignment {
  /// Empty if the text has no equals sign.
  std::string name;
  std::string_view value;
};

/// Splits at the last equals sign, since a port's name may contain one.
inline port_assignment split_assignment(std::string_view text) {
  const size_t offset = text.rfind('=');
  if (offset == std::string_view::npos) return {{}, text};
  return {std::string(text.substr(0, offset)), text.substr(offset + 1)};
}

/// Throws `option_error` unless both the name and the value are there. `form` is an example for the message.
inline port_assignment split_named_value(std::string_view text, std::string_view form) {
  port_assignment assignment = split_assignment(text);
  if (assignment.name.empty() || assignment.value.empty())
    throw option_error(cat(quote(text), " is not of the form ", form));
  return assignment;
}

inline std::string_view trim_text(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

/// Splits `1,2`, `[1, 2]` or `(1, 2)`.
inline vec<std::string_view> split_list(std::string_view text) {
  vec<std::string_view> items = split_text(trim_text(text, " []()"), ',');
  for (std::string_view& item : items) item = trim_text(item, " ");
  return items;
}

inline std::optional<dim> parse_dim(std::string_view text) {
  if (is_one_of(text, "-1 ? None")) return dim::unknown();
  if (const auto number = parse_number<int64_t>(text); number && *number >= 0) return *number;
  return is_identifier(text) ? std::optional(dim::symbol(text)) : std::nullopt;
}

/// Parses `NAME=1,3,height,width`, with or without brackets, or `NAME=1x3x224x224`. A word is a symbolic dimension, and
/// nothing after `=` is a scalar. The name may be omitted.
inline named_shape parse_named_shape(std::string_view text) {
  const auto [name, list] = split_assignment(text);
  vec<std::string_view> sizes = split_list(list);
  const auto is_number = [](std::string_view size) { return parse_number<int64_t>(size).has_value(); };
  if (sizes.size() == 1 && !list.contains(',') && std::ranges::any_of(split_text(sizes[0], 'x'), is_number))
    sizes = split_text(sizes[0], 'x');
  if (name.empty() && (sizes.empty() || (sizes.size() == 1 && is_identifier(sizes[0]))))
    throw option_error(cat(quote(text), " is not of the form NAME=1,3,224,224"));
  named_shape result{name, {}};
  for (const std::string_view size : sizes) {
    const std::optional<dim> parsed = parse_dim(size);
    if (!parsed)
      throw option_error(
          cat(quote(size), " in ", quote(text), " is neither a size nor the name of a symbolic dimension"));
    result.shape.push_back(*parsed);
  }
  return result;
}

/// Parses `NAME=8`.
inline named_size parse_named_size(std::string_view text) {
  const auto [name, value] = split_named_value(text, "NAME=8");
  const int64_t size = parse_number<int64_t>(value).value_or(-1);
  if (size < 0) throw option_error(cat(quote(value), " in ", quote(text), " is not a size"));
  return {name, size};
}

/// Parses `NAME=u8`, or NumPy's spelling `NAME=uint8`.
inline named_type parse_named_type(std::string_view text) {
  const auto [name, value] = split_named_value(text, "NAME=u8");
  std::string type_name = to_lower_case(std::string(value));
  for (const std::string_view word : {"float", "uint", "int"}) {
    if (const size_t offset = type_name.find(word); offset != std::string::npos)
      type_name.erase(offset + 1, word.size() - 1);
  }
  const element_type element = parse_element_type(type_name).value_or(element_type::unknown);
  if (element == element_type::unknown)
    throw option_error(
        cat(quote(value), " in ", quote(text), " is not an element type, such as f32, f16, i64, u8 or bool"));
  return {name, element};
}

/// Parses `NAME=0.5`, `NAME=true`, `NAME=1,2,3` or `NAME=FILE.npy`. With arrays in memory, the text is the name alone.
inline named_tensor parse_named_constant(const option_assignment& option) {
  const auto get_only_array = [&](const named_tensors& arrays) {
    if (arrays.size() != 1) fail("the constant ", quote(option.text), " has ", arrays.size(), " arrays; expected 1");
    return arrays[0].content;
  };
  if (option.arrays) return {option.text, get_only_array(*option.arrays)};
  const auto [name, value] = split_named_value(option.text, "NAME=0.5, NAME=1,2,3 or NAME=FILE.npy");
  if (has_extension(value, ".npy") || has_extension(value, ".npz"))
    return {name, get_only_array(read_arrays(std::string(value)))};
  vec<double> numbers;
  integers exact_integers;
  for (const std::string_view item : split_list(value)) {
    const std::string word = to_lower_case(std::string(item));
    const std::string_view digits = is_one_of(word, "false true") ? std::string_view(word == "true" ? "1" : "0") : item;
    const std::optional<double> number = parse_number<double>(digits);
    if (!number)
      throw option_error(cat(quote(item), " in ", quote(option.text), " is neither a number nor an .npy file"));
    numbers.push_back(*number);
    if (const auto integer = parse_number<int64_t>(digits)) exact_integers.push_back(*integer);
  }
  const tensor list = exact_integers.size() == numbers.size() ? tensor::list(exact_integers) : tensor::list(numbers);
  return {name,
          value.find_first_of(",[(") == std::string_view::npos && numbers.size() == 1 ? list.with_shape({}) : list};
}

/// Splits at the first equals sign, since a value is free text.
inline std::pair<std::string, std::string> parse_metadata_entry(std::string_view text) {
  const size_t offset = text.find('=');
  if (offset == 0 || offset == std::string_view::npos)
    throw option_error(cat(quote(text), " is not of the form KEY=VALUE"));
  return {std::string(text.substr(0, offset)), std::string(text.substr(offset + 1))};
}

/// Parses `NAME=nhwc` or `NAME=nchw`, or either word alone.
inline port_layout parse_port_layout(std::string_view text) {
  const auto [name, value] = split_assignment(text);
  const std::string layout = to_lower_case(std::string(value));
  if (layout != "nhwc" && layout != "nchw")
    throw option_error(cat(quote(text), " is not of the form NAME=nhwc or NAME=nchw"));
  return {name, layout == "nhwc"};
}

/// Parses `NAME=123.7,116.3,103.5`, or the numbers alone, into the member `field` of a preprocessing step.
inline input_preprocessing parse_preprocessing_step(std::string_view text, vec<float> input_preprocessing::* field) {
  const auto [name, list] = split_assignment(text);
  input_preprocessing step{name};
  vec<float>& numbers = step.*field;
  for (const std::string_view item : split_list(list)) numbers.push_back(parse_number<float>(item).value_or(NAN));
  if (numbers.empty() || !std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); }))
    throw option_error(cat(quote(text), " is not of the form NAME=123.7,116.3,103.5"));
  return step;
}

}  // namespace nnx::detail

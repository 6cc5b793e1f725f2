#pragma once

#include <functional>
#include <nnx/formats/caffe2/traits.hpp>
#include <nnx/support/function_ref.hpp>

/// `value_info.json` maps each input's name to its data type number and its shape: `{"data": [1, [1, 3, 224, 224]]}`.
namespace nnx::formats::caffe2 {

inline constexpr std::string_view value_info_file_name = "value_info.json";

/// This subset of JSON has the same tokens as protobuf's text format, so it uses that tokenizer.
inline vec<port> parse_value_info(std::string_view text) {
  proto::text_reader reader(text);
  const auto read_sequence = [&](char opening, char closing, function_ref<void()> read_element) {
    reader.expect(opening);
    if (reader.accept(closing)) return;
    read_element();
    while (reader.accept(',')) read_element();
    reader.expect(closing);
  };
  vec<port> inputs;
  read_sequence('{', '}', [&] {
    port& input = inputs.push_back({reader.read_string()});
    reader.expect(':');
    reader.expect('[');
    input.declared_type = {from_data_type(reader.read_number<int>()), dims()};
    reader.expect(',');
    read_sequence('[', ']', [&] {
      const auto size = reader.read_number<int64_t>();
      input.declared_type.optional_shape->push_back(size < 0 ? dim::unknown() : size);
    });
    reader.expect(']');
  });
  return inputs;
}

inline std::string quote_json_string(std::string_view text) {
  constexpr std::string_view hex_digits = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if (code < ' ' || character == '"' || character == '\\') {
      quoted += {'\\', 'u', '0', '0', hex_digits[code / 16], hex_digits[code % 16]};
    } else {
      quoted += character;
    }
  }
  return quoted + '"';
}

/// Lists the inputs that the caller must feed. An input with an initial value is omitted, since the init net fills it.
inline std::string format_value_info(const caffe2_graph& model) {
  vec<std::string> entries;
  for (const port& input : model.inputs()) {
    if (input.initial_value) continue;
    const fact& type = model[input.value].known;
    entries.push_back(
        cat(quote_json_string(input.name), ": [", to_data_type(type.element), ", [", join(type.sizes(), ", "), "]]"));
  }
  return cat("{", join(entries, ", "), "}\n");
}

}  // namespace nnx::formats::caffe2

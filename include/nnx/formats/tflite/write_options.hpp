#pragma once

#include <nnx/formats/tflite/file_writer.hpp>
#include <nnx/formats/tflite/traits.hpp>

namespace nnx::formats::tflite {

/// Converts the value of an integer option to the type of its field, or fails if it is out of range.
template <class Integer>
Integer narrow_option(const option& source_option) {
  constexpr Integer lowest = std::numeric_limits<Integer>::min();
  constexpr Integer highest = std::numeric_limits<Integer>::max();
  if (source_option.scalar < lowest || source_option.scalar > highest) {
    fail("cannot write ", source_option.scalar, " as TFLite's option ", source_option.name, "; its range is ",
         int64_t{lowest}, " to ", int64_t{highest});
  }
  return static_cast<Integer>(source_option.scalar);
}

/// Writes the options table of `operation`, omitting the options that are at their defaults.
inline flat_offset write_options(file_writer& file, const op& operation, const option_layout& layout) {
  vec<file_writer::field> fields;
  for (int slot = 0; slot < std::ssize(layout.fields); ++slot) {
    const option_field& field = layout.fields[slot];
    const option* match = operation.find_option(field.name);
    if (match == nullptr || (match->list.empty() && match->scalar == field.default_value)) continue;
    switch (field.type) {
      case option_type::uint8: fields.emplace_back(slot, narrow_option<std::uint8_t>(*match)); break;
      case option_type::int32: fields.emplace_back(slot, narrow_option<int32_t>(*match)); break;
      case option_type::float32: fields.emplace_back(slot, static_cast<float>(match->scalar)); break;
      case option_type::int32_list: fields.emplace_back(slot, file.add_i32_vector(match->list)); break;
      case option_type::uint8_list: {
        const vec<std::uint8_t> bytes(match->list.begin(), match->list.end());
        fields.emplace_back(slot, file.add_vector<std::uint8_t>(bytes));
        break;
      }
    }
  }
  return file.add_table(fields);
}

}  // namespace nnx::formats::tflite

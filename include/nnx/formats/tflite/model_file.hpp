#pragma once

#include <map>
#include <nnx/formats/common/inlining.hpp>
#include <nnx/formats/tflite/traits.hpp>
#include <nnx/io/flatbuffer.hpp>

namespace nnx::formats::tflite {

/// Describes the first field of `table` that is from a newer schema. Returns an empty string if there is none.
inline std::string describe_unknown_field(const flatbuffer_table& table, int slot_count, std::string_view table_name) {
  const std::optional<int> slot = table.find_unknown_slot(slot_count);
  return slot ? cat("a value in slot ", *slot, " of ", table_name) : std::string();
}

/// Fails on such a field. This is for tables that belong to no single op, so that no extraction can avoid them.
inline void check_known_fields(const flatbuffer_table& table, int slot_count, std::string_view table_name) {
  if (const std::string field = describe_unknown_field(table, slot_count, table_name); !field.empty())
    fail("the file has ", field, ", which is from a newer schema than nnx knows");
}

inline std::string describe_unknown_tensor_field(const flatbuffer_table& tensor_table) {
  std::string field = describe_unknown_field(tensor_table, tensor_slot::count, "the tensor");
  if (field.empty()) {
    field = describe_unknown_field(tensor_table.get_table(tensor_slot::quantization), quantization_slot::count,
                                   "the quantization of");
  }
  if (field.empty())
    field =
        describe_unknown_field(tensor_table.get_table(tensor_slot::sparsity), sparsity_slot::count, "the sparsity of");
  return field.empty() ? field : cat(field, " ", quote(tensor_table.get_string(tensor_slot::name)));
}

/// `layout` is null if nnx reads no options of the op.
inline std::string describe_unknown_op_field(std::string_view op_name, const option_layout* layout,
                                             const flatbuffer_table& operator_table,
                                             const flatbuffer_table& code_table) {
  if (const int format = operator_table.get_number<std::uint8_t>(operator_slot::custom_options_format); format != 0)
    return cat("custom_options_format ", format);
  const int option_count = layout != nullptr ? static_cast<int>(layout->fields.size()) : 0;
  std::string field = describe_unknown_field(operator_table, operator_slot::count, "the operator");
  if (field.empty()) field = describe_unknown_field(code_table, operator_code_slot::count, "its operator code");
  if (field.empty())
    field =
        describe_unknown_field(operator_table.get_table(operator_slot::builtin_options), option_count, "its options");
  // A composite is equivalent to its decomposition, whatever its other options are.
  if (field.empty() && op_name != "STABLEHLO_COMPOSITE")
    field = describe_unknown_field(operator_table.get_table(operator_slot::builtin_options_2), 0, "its options");
  return field;
}

inline option read_option(const flatbuffer_table& options, int slot, const option_field& field) {
  switch (field.type) {
    case option_type::int32_list: return {field.name, options.get_vector<int32_t>(slot)};
    case option_type::uint8_list: return {field.name, options.get_vector<std::uint8_t>(slot)};
    case option_type::float32: return {field.name, options.get_number<float>(slot)};
    case option_type::int32: return {field.name, options.get_number(slot, static_cast<int32_t>(field.default_value))};
    default: return {field.name, options.get_number(slot, static_cast<std::uint8_t>(field.default_value))};
  }
}

/// Reads every field of `layout`. If the operator has another type of options table, all are at their defaults.
inline option_list read_options(const flatbuffer_table& operator_table, const option_layout& layout) {
  flatbuffer_table table = operator_table.get_table(operator_slot::builtin_options);
  if (operator_table.get_number<std::uint8_t>(operator_slot::builtin_options_type) != layout.union_tag) table = {};
  option_list options;
  for (int slot = 0; const option_field& field : layout.fields) {
    if (!field.name.empty()) options.push_back(read_option(table, slot, field));
    ++slot;
  }
  return options;
}

/// The indices of the subgraphs that a composite, an IF or a WHILE calls.
inline integers get_called_subgraphs(const op& operation, const flatbuffer_table& operator_table) {
  if (operation.name == "STABLEHLO_COMPOSITE") {
    const flatbuffer_table options = operator_table.get_table(operator_slot::builtin_options_2);
    return {options.get_number<int32_t>(composite_slot::decomposition_subgraph_index)};
  }
  if (operation.find_option("second_body") == nullptr) return {};
  return {operation.get_int("first_body"), operation.get_int("second_body")};
}

/// The tables of an open file that all its subgraphs share.
struct model_file {
  explicit model_file(const blob& content)
      : file{content},
        root(flatbuffer_table::get_root(file)),
        operator_codes(root.get_tables(model_slot::operator_codes)),
        subgraphs(root.get_tables(model_slot::subgraphs)),
        buffers(root.get_tables(model_slot::buffers)),
        is_subgraph_read(subgraphs.size()) {
    check_known_fields(root, model_slot::count, "the model");
  }

  blob get_buffer(size_t index) const {
    if (index == 0 && buffers.empty()) return {};
    if (index >= buffers.size()) fail("buffer ", index, " is out of range; the buffer count is ", buffers.size());
    check_known_fields(buffers[index], buffer_slot::count, "a buffer");
    return get_bytes(buffers[index], buffer_slot::data, buffer_slot::offset, buffer_slot::size);
  }

  /// Reads an operator's name, version and options.
  op read_op(const flatbuffer_table& operator_table) const {
    const auto index = operator_table.get_number<std::uint32_t>(operator_slot::opcode_index);
    if (index >= operator_codes.size())
      fail("opcode_index ", index, " is out of range; the operator code count is ", operator_codes.size());
    const flatbuffer_table& code_table = operator_codes[index];
    // Files from before TensorFlow 2.4 have only the deprecated field, and later files cap that field at 127.
    const int code = std::max<int>(code_table.get_number<std::int8_t>(operator_code_slot::deprecated_builtin_code),
                                   code_table.get_number<int32_t>(operator_code_slot::builtin_code));
    const bool is_known_code = code >= 0 && code < std::ssize(get_builtin_names());
    op result;
    result.is_custom = code == custom_op_code;
    result.custom_options =
        get_bytes(operator_table, operator_slot::custom_options, operator_slot::large_custom_options_offset,
                  operator_slot::large_custom_options_size);
    result.version = code_table.get_number<int32_t>(operator_code_slot::version, 1);
    if (result.is_custom) {
      result.name = code_table.get_string(operator_code_slot::custom_code);
    } else {
      result.name = is_known_code ? to_text(get_builtin_names()[code]) : cat("BUILTIN_", code);
    }
    const option_layout* layout = result.is_custom ? nullptr : find_option_layout(result.name);
    result.unknown_field = describe_unknown_op_field(result.name, layout, operator_table, code_table);
    result.is_partly_read =
        !is_known_code || !result.unknown_field.empty() || operator_table.has_field(operator_slot::builtin_options_2);
    if (layout != nullptr) result.options = read_options(operator_table, *layout);
    return result;
  }

  /// The node count of subgraph `index` with its callees, which are read once for each call. `estimator` fails on
  /// recursion and on an excessive size.
  int64_t estimate_inlined_size(size_t index, inline_size_estimator& estimator) const {
    if (index >= subgraphs.size())
      fail("subgraph ", index, " is out of range; the subgraph count is ", subgraphs.size());
    return estimator.estimate_size(&subgraphs[index], cat("subgraph ", index), [&] {
      int64_t node_count = 1;
      for (const flatbuffer_table& operator_table : subgraphs[index].get_tables(subgraph_slot::operators)) {
        ++node_count;
        for (const int64_t callee : get_called_subgraphs(read_op(operator_table), operator_table))
          node_count += estimate_inlined_size(callee, estimator);
      }
      return node_count;
    });
  }

  flatbuffer_file file;
  flatbuffer_table root;
  vec<flatbuffer_table> operator_codes;
  vec<flatbuffer_table> subgraphs;
  vec<flatbuffer_table> buffers;

  // Each `subgraph_reader` adds to these.
  vec<bool> is_subgraph_read;
  vec<std::string> composite_names;
  std::map<std::string, int> op_versions;
  bool has_calibration_ranges = false;

 private:
  /// Bytes that are either inline, or stored after the flatbuffer. The schema reserves the offsets 0 and 1 for inline.
  blob get_bytes(const flatbuffer_table& table, int inline_slot, int offset_slot, int size_slot) const {
    const auto offset = table.get_number<std::uint64_t>(offset_slot);
    return offset > 1 ? file.content.slice(offset, table.get_number<std::uint64_t>(size_slot))
                      : table.get_bytes(inline_slot);
  }
};

}  // namespace nnx::formats::tflite

#pragma once

#include <algorithm>
#include <map>
#include <nnx/formats/tflite/file_writer.hpp>
#include <nnx/formats/tflite/traits.hpp>
#include <nnx/graph/name_index.hpp>

namespace nnx::formats::tflite {

/// The tables of the file being written that all its subgraphs share.
struct model_tables {
  file_writer file;
  vec<flat_offset> subgraphs;
  vec<flat_offset> operator_codes;
  name_index opcode_indices;
  /// The highest version of each op that was written.
  std::map<std::string, int> op_versions;
  /// The resource variables, which the signatures share by name.
  vec<std::pair<std::string, tensor>> initial_values;
  name_index variable_indices;
  /// The index of the subgraph that assigns `initial_values`, if there is one.
  std::optional<int64_t> initializer_index;

  /// Returns the index of a subgraph that is written later.
  int64_t reserve_subgraph() {
    subgraphs.emplace_back();
    return std::ssize(subgraphs) - 1;
  }

  void add_variable(const std::string& name, const tensor& initial_value) {
    const auto [index, is_new] = variable_indices.emplace(name, initial_values.size());
    if (is_new) {
      initial_values.emplace_back(name, initial_value);
    } else if (!are_identical(initial_values[index].second, initial_value)) {
      fail("the signatures give variable ", quote(name), " different initial values; select one with --signature");
    }
  }

  /// The index of the OperatorCode for `operation` at `version`. Adds that table at its first use.
  std::uint32_t get_opcode_index(const op& operation, int version) {
    const std::string key = cat(version, operation.is_custom ? "+" : " ", operation.name);
    const auto [index, is_new] = opcode_indices.emplace(key, operator_codes.size());
    if (is_new) {
      op_versions[operation.name] = std::max(op_versions[operation.name], version);
      operator_codes.push_back(write_operator_code(operation, version));
    }
    return static_cast<std::uint32_t>(index);
  }

 private:
  flat_offset write_operator_code(const op& operation, int version) {
    const auto& names = get_builtin_names();
    const int32_t code = operation.is_custom
                             ? custom_op_code
                             : static_cast<int32_t>(std::ranges::find(names, operation.name) - names.begin());
    const auto deprecated_code = static_cast<std::int8_t>(std::min<int32_t>(code, INT8_MAX));
    return file.add_table(
        {{operator_code_slot::custom_code, operation.is_custom ? file.add_string(operation.name) : flat_offset()},
         {operator_code_slot::version, version},
         {operator_code_slot::builtin_code, code},
         {operator_code_slot::deprecated_builtin_code, deprecated_code}});
  }
};

}  // namespace nnx::formats::tflite

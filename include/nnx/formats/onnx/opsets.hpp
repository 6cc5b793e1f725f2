#pragma once

#include <algorithm>
#include <nnx/formats/onnx/op_versions.hpp>
#include <nnx/formats/onnx/traits.hpp>
#include <nnx/ir/builder.hpp>

/// Queries on the standard ops of each opset, with their types and attributes.
namespace nnx::formats::onnx {

/// All versions of a standard op, oldest first.
inline std::span<const op_version> get_op_versions(std::string_view op_type) {
  const auto rows = std::ranges::equal_range(op_versions, op_type, {}, &op_version::type);
  return {rows.begin(), rows.end()};
}

/// The version of an op that `opset` selects, or null if the op was added later or has been removed.
inline const op_version* find_op_version(std::string_view op_type, int64_t opset) {
  const op_version* selected = nullptr;
  for (const op_version& row : get_op_versions(op_type)) {
    if (row.since_version <= opset) selected = &row;
  }
  return selected != nullptr && selected->output_types != 0 ? selected : nullptr;
}

/// An opset from which an op interprets the same attributes and inputs differently.
struct semantic_change {
  std::string_view op_type;
  int64_t opset;
};

inline constexpr semantic_change semantic_changes[] = {
    {"BatchNormalization", 14},
    {"Cast", 19},
    {"DFT", 20},
    {"Dropout", 12},
    {"Gemm", 29},
    {"GridSample", 20},
    {"GroupNormalization", 21},
    {"HammingWindow", 29},
    {"Hardmax", 13},
    {"LinearAttention", 29},
    {"LogSoftmax", 13},
    {"OneHot", 11},
    {"OptionalGetElement", 18},
    {"OptionalHasElement", 18},
    {"Pad", 19},
    {"QuantizeLinear", 13},
    {"Resize", 11},
    {"Resize", 13},
    {"Resize", 19},
    {"RoiAlign", 16},
    {"Scan", 9},
    {"ScatterElements", 18},
    {"ScatterElements", 29},
    {"ScatterND", 18},
    {"ScatterND", 29},
    {"Softmax", 13},
    {"Split", 18},
};

/// Whether `operation` has other semantics in `opset` than in its own version.
inline bool has_semantic_change(const op& operation, int64_t opset) {
  const int64_t older = std::min(operation.version, opset);
  const int64_t newer = std::max(operation.version, opset);
  if (older < 7 && older != newer && is_one_of(operation.name, "PRelu Tile")) return true;
  return std::ranges::any_of(semantic_changes, [&](const semantic_change& change) {
    return change.op_type == operation.name && older < change.opset && change.opset <= newer;
  });
}

/// Whether a type mask of `op_version` includes `type`. An unknown type is always allowed.
inline bool is_type_allowed(std::uint32_t type_mask, const tensor_type& type) {
  if (type.element == element_type::unknown || type.kind == value_kind::opaque) return true;
  const int container_bit = type.kind == value_kind::sequence ? op_version::sequence_bit : op_version::optional_bit;
  const int bit = type.is_tensor() ? encode_element_type(type.element) : container_bit;
  return ((type_mask >> bit) & 1U) != 0;
}

/// Declines unless `opset` has `operation` with its attributes, the types of `inputs` and the output types of `node`.
inline void require_in_opset(const op& operation, const values& inputs, const core_node& node, int64_t opset) {
  const op_version* row = find_op_version(operation.name, opset);
  if (row == nullptr) decline("opset ", opset, " has no ", escape_control_characters(operation.name));
  for (const attribute_proto& attribute : operation.attributes) {
    if (!find_word_index(row->attributes, attribute.name))
      decline(operation.name, " has no attribute ", quote(attribute.name), " in opset ", opset);
  }
  if (row->max_input_count >= 0 && std::ssize(inputs) > row->max_input_count)
    decline(operation.name, " has ", count_of(inputs.size(), "input"), "; the maximum in opset ", opset, " is ",
            row->max_input_count);
  const auto require_type = [&](std::uint32_t type_mask, const tensor_type& type) {
    if (!is_type_allowed(type_mask, type))
      decline(operation.name, " does not take ", tensor_type{type.element, {}, type.kind}, " in opset ", opset);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) require_type(i == 0 ? row->first_input_types : row->other_input_types, inputs[i].known());
  }
  for (const output_slot& slot : node.outputs) require_type(row->output_types, slot.known);
}

}  // namespace nnx::formats::onnx

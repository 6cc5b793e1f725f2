#pragma once

#include <nnx/formats/common/export.hpp>
#include <nnx/formats/onnx/opsets.hpp>
#include <nnx/ops/all.hpp>

namespace nnx::formats::onnx {

using attribute_list = vec<attribute_proto>;

/// Whether `node` was imported from an ONNX op of this name.
inline bool is_source_op(const node_call& node, std::string_view op_name) {
  const source_location_ptr& source = node.node().source;
  return source && source->op == op_name && onnx_traits::get_header(node.owner().target().info) != nullptr;
}

/// The argument of an export rule: a core node, and the opset to write.
struct target_node {
  const export_call<onnx_traits>& call;
  int64_t opset;

  value operator[](size_t index) const { return call[index]; }
  value output() const { return call.output(); }
  value make_i64_list(const integers& numbers) const { return call.owner().make_i64_list(numbers); }
  template <class Op>
  const Op& op() const {
    return call.op<Op>();
  }

  /// Emits the standard op `type`. Declines if the opset lacks that op, one of `attributes` or one of the types.
  values emit(std::string_view type, values inputs, attribute_list attributes = {}) const {
    while (!inputs.empty() && !inputs.back() && call.bodies().empty()) inputs.pop_back();
    auto operation = onnx::op::make_standard(type, opset, std::move(attributes));
    require_in_opset(operation, inputs, call.node(), opset);
    return call.emit(std::move(operation), std::move(inputs));
  }

  /// Emits an op that takes the same inputs as the core node.
  values emit_equivalent(std::string_view type, attribute_list attributes = {}) const {
    return emit(type, call.inputs(), std::move(attributes));
  }

  /// Emits an op whose list `numbers` is the attribute `key` before `first_input_opset`, and its second input from then
  /// on.
  values emit_with_list(std::string_view type, std::string_view key, const integers& numbers, int64_t first_input_opset,
                        attribute_list attributes = {}) const {
    if (opset >= first_input_opset) return emit(type, {call[0], make_i64_list(numbers)}, std::move(attributes));
    attributes.push_back(attribute(key, numbers));
    return emit(type, {call[0]}, std::move(attributes));
  }
};

/// Collects attributes. Those at their defaults can be omitted, so that opsets which lack them accept the op.
class attribute_builder {
 public:
  template <class T>
  attribute_builder& add(std::string_view key, const T& content) {
    attributes_.push_back(attribute(key, content));
    return *this;
  }
  template <class T>
  attribute_builder& add_unless_default(std::string_view key, const T& content,
                                        const std::type_identity_t<T>& default_value) {
    return content != default_value ? add(key, content) : *this;
  }
  /// Moves the attributes out.
  operator attribute_list() { return std::move(attributes_); }

 private:
  attribute_list attributes_;
};

inline values export_equivalent_op(const target_node& node, std::string_view type, int64_t /*version*/) {
  return node.emit_equivalent(type);
}

using export_rule = export_function<target_node, export_equivalent_op>;
using export_table = rule_table<export_rule>;

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/common/export.hpp>
#include <nnx/formats/tensorflow/export/signatures.hpp>
#include <nnx/formats/tensorflow/kernels.hpp>
#include <nnx/legalize/lowering/export_indexing.hpp>
#include <nnx/legalize/lowering/export_shape.hpp>
#include <nnx/legalize/lowering/while_loop.hpp>

namespace nnx::formats::tensorflow {

using namespace lowering;

using target_node = export_call<tensorflow_traits>;

/// An attribute that is constructed from its name and value: `{"keep_dims", true}`.
struct named_attribute : attribute {
  named_attribute(const char* name, bool content) : attribute{{}, name} { value.b = content; }
  named_attribute(const char* name, int64_t content) : attribute{{}, name} { value.i = content; }
  named_attribute(const char* name, float content) : attribute{{}, name} { value.f = content; }
  named_attribute(const char* name, const char* content) : attribute{{}, name} { value.s = content; }
  named_attribute(const char* name, const integers& content) : attribute{{}, name} {
    value.list.emplace_back().i = content;
  }
};

/// Makes the op `name` with `attributes`, and with the type attributes that its `op_signature` lists.
inline op make_typed_op(std::string_view name, const values& inputs, element_type output_type,
                        const vec<named_attribute>& attributes = {}) {
  const op_signature signature = get_signature(name);
  op operation{
      .name = std::string(name), .attributes = {attributes.begin(), attributes.end()}, .results = signature.results};
  for (const std::string_view entry : split_text(signature.type_attributes, ' ')) {
    const char operand = entry.back();
    operation.set_attribute(entry.substr(0, entry.find('='))).type =
        to_data_type(operand == 'y' ? output_type : inputs[operand - '0'].element());
  }
  return operation;
}

/// Replaces `node` by the TensorFlow op `name`.
inline values emit(const target_node& node, std::string_view name, const values& inputs,
                   const vec<named_attribute>& attributes = {}) {
  return node.emit(make_typed_op(name, inputs, node.output().element(), attributes), inputs);
}

inline values export_equivalent_op(const target_node& node, std::string_view name, int64_t /*version*/) {
  return emit(node, name, node.inputs());
}

using export_rule = export_function<target_node, export_equivalent_op>;
using export_table = rule_table<export_rule>;

/// `make_target_op` for the TensorFlow op `name`, in a rule that lowers one core op to several.
inline values make_op(std::string_view name, const values& inputs, const facts& output_types,
                      const vec<named_attribute>& attributes = {}) {
  return make_target_op<tensorflow_traits>(make_typed_op(name, inputs, output_types[0].element, attributes), inputs,
                                           output_types);
}

}  // namespace nnx::formats::tensorflow

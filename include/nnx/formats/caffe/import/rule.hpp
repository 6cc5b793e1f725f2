#pragma once

#include <nnx/formats/caffe/import/unread_fields.hpp>
#include <nnx/formats/caffe/traits.hpp>
#include <nnx/formats/common/caffe_family/import.hpp>

namespace nnx {
namespace formats::caffe {

using namespace caffe_family;

/// The argument of an import rule. Its inputs are the layer's bottoms; `read_blob` returns the weights in order.
class source_layer : public call {
 public:
  /// `read_blob` increments `blob_cursor`, which must start at 0.
  source_layer(const import_context<caffe_traits>& node, size_t& blob_cursor)
      : call(node.owner(), get_bottoms(node)),
        top_count(node.output_count),
        required_top_count(node.required_output_count),
        node_(node),
        blob_cursor_(blob_cursor) {
    node.set_preservation(has_dynamic_shapes(node) ? preservation_policy::always : preservation_policy::never);
  }

  const size_t top_count;
  /// The number of tops up to the last one that is used.
  const size_t required_top_count;

  /// The message `GROUP_param`: `get_parameters("convolution")` returns `convolution_param`.
  text_message get_parameters(std::string_view group) const {
    return text_message::make_tracked(node_.op.parameters.fields)[cat(group, "_param")];
  }

  /// Whether the model is going back to Caffe.
  bool preserves_source_ops() const { return node_.preserves_source_ops; }

  /// Keeps this layer unchanged in such a model. For a BVLC layer that the export rules cannot rebuild from core ops.
  void preserve_source_op() const { node_.set_preservation(preservation_policy::always); }

  /// Returns the next blob, reshaped to `shape`. The stored shape may differ from it only in unit axes. One dimension
  /// of `shape` may be dynamic, and is then inferred from the blob.
  value read_blob(const dims& shape) const {
    if (node_.op.blob_count == 0) return make_missing_blob(shape);
    const size_t index = blob_cursor_++;
    if (index == node_.op.blob_count)
      fail("the weights have ", count_of(index, "blob"), " for this layer; expected at least ", index + 1);
    const value stored = node_[size() + index];
    dims expected = shape;
    for (dim& size : expected) {
      if (size.is_static()) continue;
      size = 1;
      if (is_static(expected) && product(expected) != 0)
        size = stored.constant().element_count() / product(expected).value();
    }
    if (drop_unit_dims(expected) != drop_unit_dims(stored.shape()))
      fail("blob ", index, " of its weights has the shape ", stored.shape(), ", but the layer needs ", shape);
    if (expected == stored.shape()) return stored;
    const value result = owner().constant(stored.constant().with_shape(get_static_sizes(expected)));
    name_if_unnamed(result, owner().target()[stored.id()].name);
    return result;
  }

 private:
  static values get_bottoms(const import_context<caffe_traits>& node) {
    values inputs = node.inputs();
    inputs.resize(inputs.size() - node.op.blob_count);
    return inputs;
  }

  static dims drop_unit_dims(dims shape) {
    shape.erase_if([](const dim& size) { return size == 1; });
    return shape;
  }

  /// A typed placeholder, so that a definition without weights can be inspected. It blocks any conversion that uses it.
  value make_missing_blob(const dims& shape) const {
    node_.set_preservation(preservation_policy::never);
    const ops::foreign placeholder{.type = "missing_weights",
                                   .reason = node_.op.missing_blobs_reason,
                                   .declared_types = {{element_type::f32, shape}}};
    return owner().add_typed(placeholder, {}, placeholder.declared_types)[0];
  }

  const import_context<caffe_traits>& node_;
  size_t& blob_cursor_;
};

using import_rule = rule_function<source_layer>;
using import_table = rule_table<import_rule>;

import_table& imports();

/// Appends unit axes to `x` up to rank 4, which is how the older layers see every blob.
inline value extend_to_rank_4(value x) {
  if (x.rank() > 4) fail("a bottom has rank ", x.rank(), "; expected at most 4");
  return make_unsqueeze(x, make_index_range(x.rank(), 4));
}

}  // namespace formats::caffe

/// Connects the Caffe import rules to the importer. The primary template describes the members.
template <>
struct import_rules<caffe_traits> {
  /// The rule for the layer's type, or an empty rule.
  static formats::caffe::import_rule find(const formats::caffe::op& layer) {
    const formats::caffe::import_rule* rule = formats::caffe::imports().find(layer.type);
    return rule != nullptr ? *rule : nullptr;
  }

  /// Applies `rule`, and throws `error` unless it has read every blob.
  static values apply(const formats::caffe::import_rule& rule, const import_context<caffe_traits>& node) {
    size_t read_blob_count = 0;
    values results = rule(formats::caffe::source_layer(node, read_blob_count));
    if (read_blob_count < node.op.blob_count)
      fail("the weights have ", count_of(node.op.blob_count, "blob"), " for this layer; expected ", read_blob_count);
    return results;
  }

  /// Declines if the layer has a parameter that is neither read nor irrelevant.
  static void check_unread_attributes(const formats::caffe::op& layer, const attribute_tracker& tracker) {
    formats::caffe::check_unread_fields("layer", layer.parameters.fields, tracker);
  }

  /// The reason why a layer has no rule.
  static std::string describe_unsupported_op(const formats::caffe::op& layer) {
    if (layer.type.ends_with("Loss") || layer.type == "Accuracy") return "the layer is used only for training";
    if (layer.type == "Python") return "the layer runs Python code, which the model does not contain";
    return cat("nnx does not know the layer type ", quote(layer.type));
  }

  /// Every top is float32.
  static void infer_fallback_types(const formats::caffe::op& /*layer*/, const call& /*arguments*/, facts& outputs) {
    for (fact& output : outputs) output.element = element_type::f32;
  }
};

}  // namespace nnx

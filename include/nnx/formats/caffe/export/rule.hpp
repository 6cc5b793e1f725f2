#pragma once

#include <nnx/formats/caffe/traits.hpp>
#include <nnx/formats/common/caffe_family/export.hpp>

namespace nnx::formats::caffe {

using namespace caffe_family;

using target_node = export_call<caffe_traits>;
using export_rule = rule_function<target_node>;
using export_table = rule_table<export_rule>;

/// Declines unless `type` is a float32 tensor with a static shape.
inline void require_blob_type(const tensor_type& type) {
  require_static_shape(type, "Caffe");
  if (type.element != element_type::f32) decline("Caffe's blobs are float32, not ", type.element);
}

/// A layer op of `type`, whose message `GROUP_param` is `parameters`.
inline op make_op(std::string_view type, std::string_view group = {}, const text_message& parameters = {}) {
  op layer{std::string(type)};
  if (!parameters.fields.empty()) layer.parameters.set(cat(group, "_param"), parameters);
  return layer;
}

/// Adds a layer with one top, and returns that top. Absent `blobs` are skipped. The others must be constants after
/// constant folding.
inline value make_layer(op layer, values bottoms, const dims& top_shape, const values& blobs = {}) {
  values inputs = std::move(bottoms);
  for (const value& blob : blobs) {
    if (!blob) continue;
    inputs.push_back(blob);
    ++layer.blob_count;
  }
  return make_target_op<caffe_traits>(std::move(layer), std::move(inputs), {{element_type::f32, top_shape}})[0];
}

}  // namespace nnx::formats::caffe

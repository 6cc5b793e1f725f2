#pragma once

#include <nnx/formats/pytorch/aliasing.hpp>

namespace nnx::formats::pytorch {

/// Identifies a tensor of the program, whose content can change.
using tensor_id = size_t;

/// Maps mutable tensors to the immutable values of a graph. A tensor either owns a storage, or is a view of another
/// tensor. A write to a view is propagated to the owner through the inverse of each view op. The other views of that
/// storage are then stale, and are computed again when they are next read.
class alias_tracker {
 public:
  /// `added_size` counts the inputs and outputs of the nodes that all trackers of a model have added.
  alias_tracker(pytorch_graph& target, int64_t& added_size) : target_(&target), added_size_(&added_size) {}

  tensor_id add_owner(value_id content, meta_ptr meta) {
    const tensor_id id = tensors_.size();
    tensors_.push_back({.content = content, .meta = std::move(meta), .owner = id});
    return id;
  }

  /// `content` is a result of the view op, whose input `base_index` is the current content of `base`.
  tensor_id add_view(value_id content, meta_ptr meta, tensor_id base, size_t base_index, aliasing kind) {
    const tensor_id owner = tensors_[base].owner;
    tensors_.push_back({content, std::move(meta), owner, tensors_[owner].version, base, content, base_index, kind});
    return tensors_.size() - 1;
  }

  const meta_ptr& get_meta(tensor_id id) const { return tensors_[id].meta; }
  tensor_id get_owner(tensor_id id) const { return tensors_[id].owner; }
  bool is_written(tensor_id id) const { return tensors_[get_owner(id)].version > 0; }

  /// Whether it is unknown if a view between the tensor and its owner is really a copy.
  bool has_unknown_aliasing(tensor_id id) const {
    while (id != get_owner(id) && tensors_[id].kind == aliasing::view) id = tensors_[id].base;
    return id != get_owner(id);
  }

  /// Returns the tensor's current content.
  value_id read(tensor_id id) {
    const size_t version = tensors_[get_owner(id)].version;
    vec<tensor_id> stale_views;
    for (tensor_id view = id; tensors_[view].version != version; view = tensors_[view].base)
      stale_views.push_back(view);
    for (; !stale_views.empty(); stale_views.pop_back()) {
      tracked_tensor& view = tensors_[stale_views.back()];
      view.content = {target_->add(copy_view_node(view)), view.view_result.port};
      view.version = version;
    }
    return tensors_[id].content;
  }

  /// Replaces the tensor's content. `location` is that of the in-place op.
  void write(tensor_id id, value_id content, const source_location_ptr& location) {
    read(id);
    const size_t version = tensors_[get_owner(id)].version + 1;
    for (;; id = tensors_[id].base) {
      tracked_tensor& written = tensors_[id];
      written.content = content;
      written.version = version;
      if (id == written.owner) return;
      node<pytorch_traits> inverse = copy_view_node(written);
      inverse.op.write_back = {written.view_result.port, written.base_index};
      if (has_overlapping_elements(inverse.op, *written.meta))
        inverse.op.unsupported_reason = cat("it writes through a result of ", inverse.op.name,
                                            ", whose elements may share memory; clone() that tensor first");
      inverse.inputs.push_back(content);
      inverse.outputs = {{{}, get_meta(written.base)->get_graph_type()}};
      inverse.source = location;
      content = {target_->add(std::move(inverse)), 0};
    }
  }

 private:
  struct tracked_tensor {
    value_id content{};
    meta_ptr meta{};
    tensor_id owner = 0;
    /// The number of writes to the storage that `content` reflects.
    size_t version = 0;
    // The rest is for a view.
    tensor_id base = 0;
    value_id view_result{};
    size_t base_index = 0;
    aliasing kind = aliasing::view;
  };

  static bool has_overlapping_elements(const op& view, const value_meta& result) {
    const bool may_repeat =
        is_one_of(view.get_base_name(), "as_strided broadcast_tensors broadcast_to expand expand_as meshgrid unfold");
    return may_repeat && (!result.layout || result.layout->may_overlap());
  }

  /// Returns the op of `view`, applied to the current content of its base.
  node<pytorch_traits> copy_view_node(const tracked_tensor& view) {
    node<pytorch_traits> copy = (*target_)[view.view_result.node];
    for (const argument& source : copy.op.arguments) *added_size_ += 1 + std::ssize(source.items);
    *added_size_ += std::ssize(copy.outputs);
    if (*added_size_ > max_added_node_count)
      fail("replacing its in-place ops needs more than ", max_added_node_count,
           " operands and results, which is the limit");
    copy.inputs[view.base_index] = tensors_[view.base].content;
    for (output_slot& slot : copy.outputs) slot.name.clear();
    if (view.kind == aliasing::unknown) {
      copy.op.unsupported_reason = cat("an in-place op modifies the input or the result of ", copy.op.name,
                                       ", and the file does not show whether they share memory; clone() that result");
    }
    return copy;
  }

  pytorch_graph* target_;
  int64_t* added_size_;
  vec<tracked_tensor> tensors_;
};

}  // namespace nnx::formats::pytorch

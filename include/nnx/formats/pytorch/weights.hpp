#pragma once

#include <nnx/eval/lazy_folding.hpp>
#include <nnx/formats/pytorch/archive.hpp>
#include <nnx/formats/pytorch/schema.hpp>
#include <nnx/graph/lazy_constants.hpp>

namespace nnx::formats::pytorch {

/// The row-major tensor that `layout` selects from `storage`. Unless it is contiguous, it is reordered as it is read.
inline tensor read_strided_tensor(const blob& storage, element_type element, const memory_layout& layout) {
  if (layout.sizes.contains(0)) return {element, layout.sizes, {}};
  const auto width = static_cast<int64_t>(byte_width(element));
  const blob bytes = storage.slice(layout.offset * width, checked_multiply(layout.get_extent(), width));
  if (layout.is_dense()) {
    const integers axis_order = layout.get_axis_order();
    return fold_transpose({element, permute(layout.sizes, axis_order), bytes}, invert_permutation(axis_order));
  }
  return make_lazy_constant(element, layout.sizes, bytes.size(),
                            [layout = layout, bytes = bytes, width](size_t first, size_t count) {
                              std::byte* out = nullptr;
                              blob block = blob::allocate(count * width, out);
                              for (size_t i = 0; i < count; ++i) {
                                int64_t offset = 0;
                                auto flat_index = static_cast<int64_t>(first + i);
                                for (size_t axis = layout.sizes.size(); axis-- > 0; flat_index /= layout.sizes[axis])
                                  offset += flat_index % layout.sizes[axis] * layout.strides[axis];
                                std::copy_n(&bytes.bytes()[offset * width], width, out + i * width);
                              }
                              bytes.release_pages();
                              return block;
                            });
}

/// A parameter, buffer or constant.
struct weight {
  /// The path of its storage in the archive. Several weights may share one.
  std::string path;
  meta_ptr meta;

  /// A text that two weights share if they are the same elements of one storage, as tied weights are.
  std::string get_identity() const {
    return cat(path, " ", meta->get_graph_type(), meta->layout->strides, meta->layout->offset);
  }
};

/// The weights of one program, by their dotted names.
class weight_table {
 public:
  weight_table(const pt2_archive& archive, std::string_view program_name) : archive_(&archive) {
    read_config("weights", program_name);
    read_config("constants", program_name);
  }

  const weight& get_weight(const std::string& name) const {
    const auto entry = weights_.find(name);
    if (entry == weights_.end()) fail("the archive has no data for the weight ", quote(name));
    if (!entry->second.meta) {
      fail("the weight ", quote(name),
           " is pickled, and nnx never unpickles; it is a tensor subclass or a custom object, so "
           "replace it by plain tensors before the export, as torchao.utils.unwrap_tensor_subclass does");
    }
    return entry->second;
  }

  tensor read_tensor(const std::string& name) const {
    const weight& entry = get_weight(name);
    const blob& storage = archive_->get_file(entry.path);
    memory_layout layout = *entry.meta->layout;
    if (storage.empty() && !layout.sizes.contains(0))
      fail("the weight ", quote(name),
           " has no data, as after an export on the meta device or with fake tensors; export the model with its "
           "weights loaded");
    if (entry.meta->is_complex) {
      for (int64_t& stride : layout.strides) stride *= 2;
      layout.offset *= 2;
      layout.sizes.push_back(2);
      layout.strides.push_back(1);
    }
    try {
      return read_strided_tensor(storage, entry.meta->element, layout);
    } catch (const error& cause) {
      fail("the weight ", quote(name), ": ", cause.what());
    }
  }

 private:
  void read_config(std::string_view kind, std::string_view program_name) {
    const std::string directory = cat("data/", kind, "/");
    const blob* file = archive_->find_file(cat(directory, program_name, "_", kind, "_config.json"));
    if (file == nullptr && archive_->find_file(cat(directory, program_name, ".pt")) != nullptr)
      fail(old_layout_message);
    if (file == nullptr) return;
    const json::document config(file->text());
    meta_decoder decoder;
    for (const auto& [name, record] : config.root().at("config").get_members()) {
      const meta_ptr meta = record.at("use_pickle").get_bool() ? nullptr : decoder.decode(record.at("tensor_meta"));
      if (meta && (!meta->layout || meta->shape != to_dims(meta->layout->sizes)))
        fail("the weight ", quote(name), " has the shape ", meta->shape, "; expected static sizes and strides");
      weights_[name] = {directory + record.at("path_name").get_string(), meta};
    }
    file->release_pages();
  }

  const pt2_archive* archive_;
  std::map<std::string, weight> weights_;
};

}  // namespace nnx::formats::pytorch

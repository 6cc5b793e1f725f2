#pragma once

#include <nnx/graph/names.hpp>

/// Code that the Caffe and Caffe2 formats share.
namespace nnx::formats::caffe_family {

/// Converts named blobs to SSA form. A blob is a variable that several ops may write. Each write becomes a new value,
/// and only the last one keeps the blob's name.
template <class Traits>
class blob_scope {
 public:
  explicit blob_scope(graph<Traits>& model) : model_(model) {}

  /// The current value of blob `name`, or a null id if nothing has written it.
  value_id find(std::string_view name) const {
    const std::uint64_t* key = current_values_.find(name);
    return key != nullptr ? value_id::from_key(*key) : value_id();
  }

  /// Makes `new_value` the current value of blob `name`.
  void bind(const std::string& name, value_id new_value) {
    const auto [key, is_new] = current_values_.emplace(name, new_value.key());
    const value_id previous = value_id::from_key(std::exchange(key, new_value.key()));
    if (is_new) names_.push_back(name);
    if (!is_new && model_[previous.node].kind != role::input) model_[previous].name.clear();
    model_[new_value].name = name;
  }

  void add_input(const std::string& name, const tensor_type& type) { bind(name, model_.add_input(name, type)); }

  /// Adds `new_node` with one output for each of `output_names`.
  void add_node(node<Traits> new_node, const vec<std::string>& output_names) {
    new_node.outputs.resize(output_names.size());
    const node_id id = model_.add(std::move(new_node));
    for (std::uint32_t port = 0; port < output_names.size(); ++port) bind(output_names[port], {id, port});
  }

  /// The names of the blobs whose last value is an op output without uses.
  vec<std::string> find_unread_blobs() const {
    vec<std::string> names = names_;
    names.erase_if([&](const std::string& name) {
      const value_id last_value = find(name);
      return model_[last_value].use_count > 0 || model_[last_value.node].kind != role::op;
    });
    return names;
  }

  /// The end of an error message, which lists the blob names that resemble `unknown_name`.
  std::string suggest_blob_names(std::string_view unknown_name) const {
    return suggest_names(unknown_name, {names_.begin(), names_.end()});
  }

 private:
  graph<Traits>& model_;
  name_index current_values_;
  /// In the order of their first writes.
  vec<std::string> names_;
};

}  // namespace nnx::formats::caffe_family

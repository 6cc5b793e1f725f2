#pragma once

#include <functional>
#include <map>
#include <nnx/formats/onnx/types.hpp>
#include <nnx/io/location.hpp>

namespace nnx::formats::onnx {

/// The values of `TensorProto.DataLocation`.
inline constexpr int default_data_location = 0;
inline constexpr int external_data_location = 1;

using tensor_visitor = std::function<void(tensor_proto&)>;

inline void for_each_tensor(graph_proto& scope, const tensor_visitor& visit);

inline void for_each_tensor(sparse_tensor_proto& sparse, const tensor_visitor& visit) {
  visit(sparse.values);
  visit(sparse.indices);
}

inline void for_each_tensor(std::span<node_proto> nodes, const tensor_visitor& visit) {
  for (node_proto& node : nodes) {
    for (attribute_proto& attribute : node.attributes) {
      for (tensor_proto& message : attribute.t) visit(message);
      for (tensor_proto& message : attribute.tensors) visit(message);
      for (sparse_tensor_proto& sparse : attribute.sparse_tensor) for_each_tensor(sparse, visit);
      for (graph_proto& body : attribute.g) for_each_tensor(body, visit);
      for (graph_proto& body : attribute.graphs) for_each_tensor(body, visit);
    }
  }
}

inline void for_each_tensor(graph_proto& scope, const tensor_visitor& visit) {
  for (tensor_proto& initializer : scope.initializers) visit(initializer);
  for (sparse_tensor_proto& sparse : scope.sparse_initializers) for_each_tensor(sparse, visit);
  for_each_tensor(scope.nodes, visit);
}

inline void for_each_tensor(model_proto& model, const tensor_visitor& visit) {
  if (model.graph) for_each_tensor(*model.graph, visit);
  for (function_proto& function : model.functions) for_each_tensor(function.nodes, visit);
}

/// If the model is a symlink, its data may be beside the link's target.
inline std::filesystem::path find_data_file(const std::filesystem::path& model_path, const std::string& location) {
  const std::filesystem::path target_directory = follow_symlinks(model_path).parent_path();
  std::error_code ignored_error;
  const bool is_beside_target =
      std::filesystem::equivalent(target_directory / location, model_path.parent_path() / location, ignored_error);
  return resolve_path_within(is_beside_target ? target_directory : model_path.parent_path(), location);
}

/// Maps the external data files, and points the `raw_data` of each external tensor into them. Returns their paths.
inline vec<std::filesystem::path> attach_external_data(model_proto& model, const source& input) {
  std::map<std::string, blob> files;
  vec<std::filesystem::path> paths;
  for_each_tensor(model, [&](tensor_proto& message) {
    if (message.data_location == default_data_location) return;
    std::string location;
    std::string offset_text = "0";
    size_t length = 0;
    for (const string_pair& entry : message.external_data) {
      if (entry.key == "location") location = entry.value.value_or("");
      if (entry.key == "offset") offset_text = entry.value.value_or("");
      if (entry.key == "length") length = parse_number<size_t>(entry.value.value_or("")).value_or(0);
    }
    try {
      require(input.path().has_value(), "a model with external data must be read from its path");
      if (!files.contains(location)) {
        files[location] = map_file(paths.push_back(find_data_file(*input.path(), location)));
        throw_if_detected(detect_placeholder_file(files[location]));
      }

      const std::optional<size_t> offset = parse_number<size_t>(offset_text);
      if (!offset) fail("offset is ", quote(offset_text), "; expected a non-negative integer");
      const size_t size = byte_size(decode_element_type(message.data_type), message.dims);
      if (length != 0 && length != size)
        fail("length is ", length, " bytes; expected ", size, " for the shape ", message.dims);
      message.raw_data = files[location].slice(*offset, size);
    } catch (const error& cause) {
      fail("the weights of ", quote(message.name), " are in the file ", quote(location), ": ", cause.what());
    }
    message.data_location = default_data_location;
    message.external_data.clear();
  });
  return paths;
}

/// A `tensor_visitor` that moves the bytes of large tensors to `data_file`. `location` is that file's name in the
/// model.
class external_data_writer {
 public:
  external_data_writer(std::string location, sink& data_file)
      : location_(std::move(location)), data_file_(&data_file) {}

  void operator()(tensor_proto& message) {
    constexpr size_t min_external_size = 1024;
    constexpr size_t page_size = 4096;  // the alignment that lets a runtime map each tensor
    if (!message.raw_data || message.raw_data->size() < min_external_size) return;
    const size_t padding_size = (page_size - offset_ % page_size) % page_size;
    data_file_->write(bytes_of(std::string(padding_size, '\0')));
    message.raw_data->write_to(*data_file_);
    message.external_data = {{{}, "location", location_},
                             {{}, "offset", to_text(offset_ + padding_size)},
                             {{}, "length", to_text(message.raw_data->size())}};
    offset_ += padding_size + message.raw_data->size();
    message.data_location = external_data_location;
    message.raw_data.reset();
  }

 private:
  std::string location_;
  sink* data_file_;
  size_t offset_ = 0;
};

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/formats/tensorflow/schema.hpp>
#include <nnx/passes/signatures.hpp>

/// The messages around a graph in a SavedModel or a `.meta` file.
namespace nnx::formats::tensorflow {

/// A message whose presence matters, but whose fields are not read.
struct opaque_message : proto::message {
  static proto::fields schema() { return {}; }
};

struct tensor_info : proto::message {
  std::string name{};
  int dtype = 0;
  std::optional<shape_proto> tensor_shape{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&tensor_info::name>(1, "name"),
                                      proto::make_named_field<&tensor_info::dtype>(2, "dtype", data_types),
                                      proto::make_named_field<&tensor_info::tensor_shape>(3, "tensor_shape")};
    return table;
  }
};

struct port_entry : proto::message {
  std::string key{};
  tensor_info value{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&port_entry::key>(1, "key"),
                                      proto::make_named_field<&port_entry::value>(2, "value")};
    return table;
  }
};

struct signature_def : proto::message {
  vec<port_entry> inputs{};
  vec<port_entry> outputs{};
  std::string method_name{};
  vec<opaque_message> defaults{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&signature_def::inputs>(1, "inputs"),
                                      proto::make_named_field<&signature_def::outputs>(2, "outputs"),
                                      proto::make_named_field<&signature_def::method_name>(3, "method_name"),
                                      proto::make_named_field<&signature_def::defaults>(4, "defaults")};
    return table;
  }
};

struct signature_entry : proto::message {
  std::string key{};
  signature_def value{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&signature_entry::key>(1, "key"),
                                      proto::make_named_field<&signature_entry::value>(2, "value")};
    return table;
  }
};

struct op_list : proto::message {
  vec<op_def> op{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&op_list::op>(1, "op")};
    return table;
  }
};

struct meta_info : proto::message {
  op_list stripped_op_list{};
  vec<std::string> tags{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&meta_info::stripped_op_list>(2, "stripped_op_list"),
                                      proto::make_named_field<&meta_info::tags>(4, "tags")};
    return table;
  }
};

struct saver_def : proto::message {
  std::string filename_tensor_name{};
  std::string save_tensor_name{};
  std::string restore_op_name{};
  int layout = 0;

  static proto::fields schema() {
    static constexpr std::array table{
        proto::make_named_field<&saver_def::filename_tensor_name>(1, "filename_tensor_name"),
        proto::make_named_field<&saver_def::save_tensor_name>(2, "save_tensor_name"),
        proto::make_named_field<&saver_def::restore_op_name>(3, "restore_op_name"),
        proto::field::of<&saver_def::layout>(7)};
    return table;
  }
};

struct byte_strings : proto::message {
  vec<blob> value{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&byte_strings::value>(1, "value")};
    return table;
  }
};

struct collection_def : proto::message {
  byte_strings bytes_list{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&collection_def::bytes_list>(2, "bytes_list")};
    return table;
  }
};

struct collection_entry : proto::message {
  std::string key{};
  collection_def value{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&collection_entry::key>(1, "key"),
                                      proto::make_named_field<&collection_entry::value>(2, "value")};
    return table;
  }
};

struct asset_file_def : proto::message {
  tensor_info path_tensor{};
  std::string filename{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&asset_file_def::path_tensor>(1, "tensor_info"),
                                      proto::make_named_field<&asset_file_def::filename>(2, "filename")};
    return table;
  }
};

struct meta_graph : proto::message {
  meta_info meta_info_def{};
  graph_def graph{};
  std::optional<saver_def> saver{};
  vec<collection_entry> collections{};
  vec<signature_entry> signatures{};
  vec<asset_file_def> assets{};
  std::optional<opaque_message> object_graph{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&meta_graph::meta_info_def>(1, "meta_info_def"),
                                      proto::make_named_field<&meta_graph::graph>(2, "graph_def"),
                                      proto::make_named_field<&meta_graph::saver>(3, "saver_def"),
                                      proto::make_named_field<&meta_graph::collections>(4, "collection_def"),
                                      proto::make_named_field<&meta_graph::signatures>(5, "signature_def"),
                                      proto::make_named_field<&meta_graph::assets>(6, "asset_file_def"),
                                      proto::make_named_field<&meta_graph::object_graph>(7, "object_graph_def")};
    return table;
  }
};

struct saved_model : proto::message {
  int64_t version = 0;
  vec<meta_graph> meta_graphs{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&saved_model::version>(1, "saved_model_schema_version"),
                                      proto::make_named_field<&saved_model::meta_graphs>(2, "meta_graphs")};
    return table;
  }
};

struct variable_def : proto::message {
  std::string variable_name{};
  std::string initializer_name{};
  std::string snapshot_name{};
  bool is_resource = false;
  bool trainable = false;

  static proto::fields schema() {
    static constexpr std::array table{
        proto::field::of<&variable_def::variable_name>(1), proto::field::of<&variable_def::initializer_name>(2),
        proto::field::of<&variable_def::snapshot_name>(3), proto::field::of<&variable_def::is_resource>(5),
        proto::field::of<&variable_def::trainable>(7)};
    return table;
  }
};

/// Protobuf maps are unordered, so nnx records the order of a signature's keys in these collections.
inline constexpr std::string_view input_order_collection = "nnx.inputs";
inline constexpr std::string_view output_order_collection = "nnx.outputs";

inline std::string get_order_collection(std::string_view collection, std::string_view signature_key) {
  return signature_key == default_signature_key ? std::string(collection) : cat(collection, ".", signature_key);
}

/// A signature key with this prefix names an initialization op for the loader, and is not a callable signature.
inline constexpr std::string_view internal_signature_prefix = "__saved_model_";

}  // namespace nnx::formats::tensorflow

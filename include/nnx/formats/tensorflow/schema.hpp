#pragma once

#include <nnx/io/protobuf_text.hpp>

/// The GraphDef messages and fields that nnx uses, with TensorFlow's field names. A large optional message is stored
/// as a `vec` of at most one element, to keep its parent small.
namespace nnx::formats::tensorflow {

// clang-format off
inline constexpr std::array<proto::enumerator, 23> data_types{{
    {"DT_FLOAT", 1}, {"DT_DOUBLE", 2}, {"DT_INT32", 3}, {"DT_UINT8", 4}, {"DT_INT16", 5},
    {"DT_INT8", 6}, {"DT_STRING", 7}, {"DT_COMPLEX64", 8}, {"DT_INT64", 9}, {"DT_BOOL", 10},
    {"DT_QINT8", 11}, {"DT_QUINT8", 12}, {"DT_QINT32", 13}, {"DT_BFLOAT16", 14}, {"DT_QINT16", 15},
    {"DT_QUINT16", 16}, {"DT_UINT16", 17}, {"DT_COMPLEX128", 18}, {"DT_HALF", 19}, {"DT_RESOURCE", 20},
    {"DT_VARIANT", 21}, {"DT_UINT32", 22}, {"DT_UINT64", 23},
}};
// clang-format on

struct dim_proto : proto::message {
  int64_t size = 0;

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&dim_proto::size>(1, "size")};
    return table;
  }
};

struct shape_proto : proto::message {
  vec<dim_proto> dim{};
  bool unknown_rank = false;

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&shape_proto::dim>(2, "dim"),
                                      proto::make_named_field<&shape_proto::unknown_rank>(3, "unknown_rank")};
    return table;
  }
};

struct tensor_proto : proto::message {
  int dtype = 0;
  shape_proto tensor_shape{};
  blob tensor_content{};
  proto::fixed_array<float> float_val{};
  proto::fixed_array<double> double_val{};
  vec<int64_t> int_val{};
  vec<std::string> string_val{};
  proto::fixed_array<float> scomplex_val{};
  vec<int64_t> int64_val{};
  vec<bool> bool_val{};
  proto::fixed_array<double> dcomplex_val{};
  vec<int64_t> half_val{};
  vec<std::uint64_t> uint32_val{};
  vec<std::uint64_t> uint64_val{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&tensor_proto::dtype>(1, "dtype", data_types),
                                      proto::make_named_field<&tensor_proto::tensor_shape>(2, "tensor_shape"),
                                      proto::make_named_field<&tensor_proto::tensor_content>(4, "tensor_content"),
                                      proto::make_named_field<&tensor_proto::float_val>(5, "float_val"),
                                      proto::make_named_field<&tensor_proto::double_val>(6, "double_val"),
                                      proto::make_named_field<&tensor_proto::int_val>(7, "int_val"),
                                      proto::make_named_field<&tensor_proto::string_val>(8, "string_val"),
                                      proto::make_named_field<&tensor_proto::scomplex_val>(9, "scomplex_val"),
                                      proto::make_named_field<&tensor_proto::int64_val>(10, "int64_val"),
                                      proto::make_named_field<&tensor_proto::bool_val>(11, "bool_val"),
                                      proto::make_named_field<&tensor_proto::dcomplex_val>(12, "dcomplex_val"),
                                      proto::make_named_field<&tensor_proto::half_val>(13, "half_val"),
                                      proto::make_named_field<&tensor_proto::uint32_val>(16, "uint32_val"),
                                      proto::make_named_field<&tensor_proto::uint64_val>(17, "uint64_val")};
    return table;
  }
};

struct attribute;

struct function_reference : proto::message {
  std::string name{};
  vec<attribute> attr{};

  static proto::fields schema();
};

struct list_value : proto::message {
  vec<std::string> s{};
  vec<int64_t> i{};
  vec<float> f{};
  vec<bool> b{};
  vec<int> type{};
  vec<shape_proto> shape{};
  vec<tensor_proto> tensor{};
  vec<function_reference> func{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&list_value::s>(2, "s"),
                                      proto::make_named_field<&list_value::i>(3, "i"),
                                      proto::make_named_field<&list_value::f>(4, "f"),
                                      proto::make_named_field<&list_value::b>(5, "b"),
                                      proto::make_named_field<&list_value::type>(6, "type", data_types),
                                      proto::make_named_field<&list_value::shape>(7, "shape"),
                                      proto::make_named_field<&list_value::tensor>(8, "tensor"),
                                      proto::make_named_field<&list_value::func>(9, "func")};
    return table;
  }
};

struct attribute_value : proto::message {
  vec<list_value> list{};
  std::optional<std::string> s{};
  std::optional<int64_t> i{};
  std::optional<float> f{};
  std::optional<bool> b{};
  int type = 0;
  vec<shape_proto> shape{};
  vec<tensor_proto> tensor{};
  std::string placeholder{};
  vec<function_reference> func{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&attribute_value::list>(1, "list"),
                                      proto::make_named_field<&attribute_value::s>(2, "s"),
                                      proto::make_named_field<&attribute_value::i>(3, "i"),
                                      proto::make_named_field<&attribute_value::f>(4, "f"),
                                      proto::make_named_field<&attribute_value::b>(5, "b"),
                                      proto::make_named_field<&attribute_value::type>(6, "type", data_types),
                                      proto::make_named_field<&attribute_value::shape>(7, "shape"),
                                      proto::make_named_field<&attribute_value::tensor>(8, "tensor"),
                                      proto::make_named_field<&attribute_value::placeholder>(9, "placeholder"),
                                      proto::make_named_field<&attribute_value::func>(10, "func")};
    return table;
  }
};

struct attribute : proto::message {
  std::string key{};
  attribute_value value{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&attribute::key>(1, "key"),
                                      proto::make_named_field<&attribute::value>(2, "value")};
    return table;
  }
};

inline proto::fields function_reference::schema() {
  static constexpr std::array table{proto::make_named_field<&function_reference::name>(1, "name"),
                                    proto::make_named_field<&function_reference::attr>(2, "attr")};
  return table;
}

struct node_def : proto::message {
  std::string name{};
  std::string op{};
  vec<std::string> input{};
  vec<attribute> attr{};

  static proto::fields schema() {
    static constexpr std::array table{
        proto::make_named_field<&node_def::name>(1, "name"), proto::make_named_field<&node_def::op>(2, "op"),
        proto::make_named_field<&node_def::input>(3, "input"), proto::make_named_field<&node_def::attr>(5, "attr")};
    return table;
  }
};

struct argument_def : proto::message {
  std::string name{};
  int type = 0;
  /// For a list of tensors, the name of the attribute that holds their count or their types.
  std::string number_attr{};
  std::string type_list_attr{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&argument_def::name>(1, "name"),
                                      proto::make_named_field<&argument_def::type>(3, "type", data_types),
                                      proto::make_named_field<&argument_def::number_attr>(5, "number_attr"),
                                      proto::make_named_field<&argument_def::type_list_attr>(6, "type_list_attr")};
    return table;
  }
};

struct op_def : proto::message {
  std::string name{};
  vec<argument_def> input_arg{};
  vec<argument_def> output_arg{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&op_def::name>(1, "name"),
                                      proto::make_named_field<&op_def::input_arg>(2, "input_arg"),
                                      proto::make_named_field<&op_def::output_arg>(3, "output_arg")};
    return table;
  }
};

struct string_entry : proto::message {
  std::string key{};
  std::string value{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&string_entry::key>(1, "key"),
                                      proto::make_named_field<&string_entry::value>(2, "value")};
    return table;
  }
};

struct function_def : proto::message {
  op_def signature{};
  vec<node_def> nodes{};
  vec<string_entry> ret{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&function_def::signature>(1, "signature"),
                                      proto::make_named_field<&function_def::nodes>(3, "node_def"),
                                      proto::make_named_field<&function_def::ret>(4, "ret")};
    return table;
  }
};

struct function_library : proto::message {
  vec<function_def> function{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&function_library::function>(1, "function")};
    return table;
  }
};

struct version_def : proto::message {
  int producer = 0;

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&version_def::producer>(1, "producer")};
    return table;
  }
};

struct graph_def : proto::message {
  static constexpr std::uint32_t node_field = 1;

  vec<node_def> node{};
  function_library library{};
  version_def versions{};

  static proto::fields schema() {
    static constexpr std::array table{proto::make_named_field<&graph_def::node>(node_field, "node"),
                                      proto::make_named_field<&graph_def::library>(2, "library"),
                                      proto::make_named_field<&graph_def::versions>(4, "versions")};
    return table;
  }
};

}  // namespace nnx::formats::tensorflow

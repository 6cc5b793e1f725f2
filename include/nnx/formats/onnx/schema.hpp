#pragma once

#include <nnx/io/protobuf.hpp>

/// The fields of onnx.proto that nnx uses. All others are preserved as unknown fields.
/// A singular message field that is large or recursive is stored in a vector of at most one element.
namespace nnx::formats::onnx {

using proto::field;

/// `StringStringEntryProto`.
struct string_pair : proto::message {
  std::optional<std::string> key;
  std::optional<std::string> value;
  static proto::fields schema();
};

struct opset_proto : proto::message {
  std::optional<std::string> domain;
  int64_t version = 0;
  static proto::fields schema();
};

struct tensor_proto : proto::message {
  vec<int64_t> dims;
  int data_type = 0;
  proto::fixed_array<float> float_data;
  vec<int> int32_data;
  vec<std::string> string_data;
  vec<int64_t> int64_data;
  std::string name;
  std::optional<blob> raw_data;
  proto::fixed_array<double> double_data;
  vec<int64_t> uint64_data;
  vec<string_pair> external_data;
  int data_location = 0;
  static proto::fields schema();
};

struct sparse_tensor_proto : proto::message {
  tensor_proto values;
  tensor_proto indices;
  vec<int64_t> dims;
  static proto::fields schema();
};

struct dimension_proto : proto::message {
  std::optional<int64_t> value;
  std::string param;
  static proto::fields schema();
};

struct shape_proto : proto::message {
  vec<dimension_proto, 4> dims;
  static proto::fields schema();
};

struct tensor_type_proto : proto::message {
  int elem_type = 0;
  std::optional<shape_proto> shape;
  static proto::fields schema();
};

struct type_proto;

/// `TypeProto.Sequence` and `TypeProto.Optional`.
struct container_type_proto : proto::message {
  vec<type_proto> elem_type;
  static proto::fields schema();
};

struct type_proto : proto::message {
  std::optional<tensor_type_proto> tensor;
  vec<container_type_proto> sequence;
  std::string denotation;
  vec<container_type_proto> optional;
  static proto::fields schema();
};

struct value_info_proto : proto::message {
  std::string name;
  std::optional<type_proto> type;
  static proto::fields schema();
};

struct graph_proto;

/// `AttributeProto.AttributeType`.
enum attribute_type : int {
  undefined_attribute,
  float_attribute,
  int_attribute,
  string_attribute,
  tensor_attribute,
  graph_attribute,
  floats_attribute,
  ints_attribute,
  strings_attribute,
  tensors_attribute,
  graphs_attribute,
  type_attribute = 13
};

struct attribute_proto : proto::message {
  std::string name;
  std::optional<float> f;
  std::optional<int64_t> i;
  std::optional<std::string> s;
  vec<tensor_proto> t;
  vec<graph_proto> g;
  vec<float> floats;
  vec<int64_t> ints;
  vec<std::string> strings;
  vec<tensor_proto> tensors;
  vec<graph_proto> graphs;
  vec<type_proto> tp;
  int type = 0;
  /// In a function body, the caller's attribute that supplies the value.
  std::string ref_attr_name;
  vec<sparse_tensor_proto> sparse_tensor;
  static proto::fields schema();
};

struct node_proto : proto::message {
  vec<std::string, 2> inputs;
  vec<std::string, 1> outputs;
  std::string name;
  std::string op_type;
  vec<attribute_proto> attributes;
  std::string doc_string;
  std::string domain;
  std::string overload;
  vec<blob> metadata;
  static proto::fields schema();
};

struct graph_proto : proto::message {
  vec<node_proto> nodes;
  std::string name;
  vec<tensor_proto> initializers;
  vec<value_info_proto> inputs;
  vec<value_info_proto> outputs;
  vec<value_info_proto> value_infos;
  vec<sparse_tensor_proto> sparse_initializers;
  static proto::fields schema();
};

struct function_proto : proto::message {
  std::string name;
  vec<std::string> inputs;
  vec<std::string> outputs;
  vec<node_proto> nodes;
  vec<opset_proto> opsets;
  std::string domain;
  vec<attribute_proto> default_attributes;
  std::string overload;
  static proto::fields schema();
};

struct model_proto : proto::message {
  int64_t ir_version = 0;
  std::string producer_name;
  std::string producer_version;
  std::string doc_string;
  std::optional<graph_proto> graph;
  vec<opset_proto> opsets;
  vec<string_pair> metadata;
  vec<blob> training_info;
  vec<function_proto> functions;
  static proto::fields schema();
};

inline proto::fields string_pair::schema() {
  using self = string_pair;
  static constexpr std::array table{field::of<&self::key>(1), field::of<&self::value>(2)};
  return table;
}

inline proto::fields opset_proto::schema() {
  using self = opset_proto;
  static constexpr std::array table{field::of<&self::domain>(1), field::of<&self::version>(2)};
  return table;
}

inline proto::fields tensor_proto::schema() {
  using self = tensor_proto;
  static constexpr std::array table{
      field::of<&self::dims>(1),         field::of<&self::data_type>(2),      field::of<&self::float_data>(4),
      field::of<&self::int32_data>(5),   field::of<&self::string_data>(6),    field::of<&self::int64_data>(7),
      field::of<&self::name>(8),         field::of<&self::raw_data>(9),       field::of<&self::double_data>(10),
      field::of<&self::uint64_data>(11), field::of<&self::external_data>(13), field::of<&self::data_location>(14)};
  return table;
}

inline proto::fields sparse_tensor_proto::schema() {
  using self = sparse_tensor_proto;
  static constexpr std::array table{field::of<&self::values>(1), field::of<&self::indices>(2),
                                    field::of<&self::dims>(3)};
  return table;
}

inline proto::fields dimension_proto::schema() {
  using self = dimension_proto;
  static constexpr std::array table{field::of<&self::value>(1), field::of<&self::param>(2)};
  return table;
}

inline proto::fields shape_proto::schema() {
  using self = shape_proto;
  static constexpr std::array table{field::of<&self::dims>(1)};
  return table;
}

inline proto::fields tensor_type_proto::schema() {
  using self = tensor_type_proto;
  static constexpr std::array table{field::of<&self::elem_type>(1), field::of<&self::shape>(2)};
  return table;
}

inline proto::fields container_type_proto::schema() {
  using self = container_type_proto;
  static constexpr std::array table{field::of<&self::elem_type>(1)};
  return table;
}

inline proto::fields type_proto::schema() {
  using self = type_proto;
  static constexpr std::array table{field::of<&self::tensor>(1), field::of<&self::sequence>(4),
                                    field::of<&self::denotation>(6), field::of<&self::optional>(9)};
  return table;
}

inline proto::fields value_info_proto::schema() {
  using self = value_info_proto;
  static constexpr std::array table{field::of<&self::name>(1), field::of<&self::type>(2)};
  return table;
}

inline proto::fields attribute_proto::schema() {
  using self = attribute_proto;
  static constexpr std::array table{field::of<&self::name>(1),
                                    field::of<&self::f>(2),
                                    field::of<&self::i>(3),
                                    field::of<&self::s>(4),
                                    field::of<&self::t>(5),
                                    field::of<&self::g>(6),
                                    field::of<&self::floats>(7),
                                    field::of<&self::ints>(8),
                                    field::of<&self::strings>(9),
                                    field::of<&self::tensors>(10),
                                    field::of<&self::graphs>(11),
                                    field::of<&self::tp>(14),
                                    field::of<&self::type>(20),
                                    field::of<&self::ref_attr_name>(21),
                                    field::of<&self::sparse_tensor>(22)};
  return table;
}

inline proto::fields node_proto::schema() {
  using self = node_proto;
  static constexpr std::array table{
      field::of<&self::inputs>(1),  field::of<&self::outputs>(2),    field::of<&self::name>(3),
      field::of<&self::op_type>(4), field::of<&self::attributes>(5), field::of<&self::doc_string>(6),
      field::of<&self::domain>(7),  field::of<&self::overload>(8),   field::of<&self::metadata>(9)};
  return table;
}

inline proto::fields graph_proto::schema() {
  using self = graph_proto;
  static constexpr std::array table{field::of<&self::nodes>(1),
                                    field::of<&self::name>(2),
                                    field::of<&self::initializers>(5),
                                    field::of<&self::inputs>(11),
                                    field::of<&self::outputs>(12),
                                    field::of<&self::value_infos>(13),
                                    field::of<&self::sparse_initializers>(15)};
  return table;
}

inline proto::fields function_proto::schema() {
  using self = function_proto;
  static constexpr std::array table{field::of<&self::name>(1),
                                    field::of<&self::inputs>(4),
                                    field::of<&self::outputs>(5),
                                    field::of<&self::nodes>(7),
                                    field::of<&self::opsets>(9),
                                    field::of<&self::domain>(10),
                                    field::of<&self::default_attributes>(11),
                                    field::of<&self::overload>(13)};
  return table;
}

inline proto::fields model_proto::schema() {
  using self = model_proto;
  static constexpr std::array table{
      field::of<&self::ir_version>(1), field::of<&self::producer_name>(2),  field::of<&self::producer_version>(3),
      field::of<&self::doc_string>(6), field::of<&self::graph>(7),          field::of<&self::opsets>(8),
      field::of<&self::metadata>(14),  field::of<&self::training_info>(20), field::of<&self::functions>(25)};
  return table;
}

}  // namespace nnx::formats::onnx

#pragma once

#include <nnx/graph/tensor.hpp>
#include <nnx/io/protobuf_text.hpp>

/// The fields of `caffe2.proto` that nnx uses.
namespace nnx::formats::caffe2 {

using proto::make_named_field;

struct net_def;

/// An attribute of an op or a net. One of its value fields is set.
struct argument : proto::message {
  std::string name;
  std::optional<float> float_value;
  std::optional<int64_t> int_value;
  std::optional<blob> string_value;
  proto::fixed_array<float> floats;
  vec<int64_t> ints;
  vec<std::string> strings;
  /// At most one element. It is a list because `net_def` is incomplete here.
  vec<net_def> net;
  vec<net_def> nets;

  /// `floats` as a tensor of rank 1. It shares packed data, which may be large weights.
  tensor get_float_tensor() const {
    const blob bytes = floats.bytes();
    return {element_type::f32, {static_cast<int64_t>(bytes.size() / sizeof(float))}, bytes};
  }
  static proto::fields schema();
};

struct device_option : proto::message {
  int device_type = 0;

  bool is_cpu() const { return device_type == 0; }
  static proto::fields schema() {
    static constexpr std::array table{make_named_field<&device_option::device_type>(1, "device_type")};
    return table;
  }
};

struct operator_def : proto::message {
  vec<std::string> inputs;
  vec<std::string> outputs;
  std::string name;
  std::string type;
  vec<argument> arguments;
  std::string engine;
  std::optional<device_option> device;
  static proto::fields schema();
};

struct net_def : proto::message {
  std::string name;
  vec<operator_def> ops;
  vec<std::string> external_inputs;
  vec<std::string> external_outputs;
  std::string executor;
  std::optional<device_option> device;
  vec<argument> arguments;

  /// Whether the net has arguments, or an executor or a device other than the default.
  bool has_execution_options() const {
    return (!executor.empty() && executor != "simple") || (device && !device->is_cpu()) || !arguments.empty();
  }
  static proto::fields schema();
};

inline proto::fields argument::schema() {
  using self = argument;
  static constexpr std::array table{
      make_named_field<&self::name>(1, "name"),       make_named_field<&self::float_value>(2, "f"),
      make_named_field<&self::int_value>(3, "i"),     make_named_field<&self::string_value>(4, "s"),
      make_named_field<&self::floats>(5, "floats"),   make_named_field<&self::ints>(6, "ints"),
      make_named_field<&self::strings>(7, "strings"), make_named_field<&self::net>(8, "n"),
      make_named_field<&self::nets>(9, "nets")};
  return table;
}

inline proto::fields operator_def::schema() {
  using self = operator_def;
  static constexpr std::array table{
      make_named_field<&self::inputs>(1, "input"),        make_named_field<&self::outputs>(2, "output"),
      make_named_field<&self::name>(3, "name"),           make_named_field<&self::type>(4, "type"),
      make_named_field<&self::arguments>(5, "arg"),       make_named_field<&self::engine>(7, "engine"),
      make_named_field<&self::device>(6, "device_option")};
  return table;
}

inline proto::fields net_def::schema() {
  using self = net_def;
  static constexpr std::array table{make_named_field<&self::name>(1, "name"),
                                    make_named_field<&self::ops>(2, "op"),
                                    make_named_field<&self::external_inputs>(7, "external_input"),
                                    make_named_field<&self::external_outputs>(8, "external_output"),
                                    make_named_field<&self::executor>(3, "type"),
                                    make_named_field<&self::device>(5, "device_option"),
                                    make_named_field<&self::arguments>(6, "arg")};
  return table;
}

}  // namespace nnx::formats::caffe2

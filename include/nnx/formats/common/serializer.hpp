#pragma once

#include <nnx/formats/common/option_visitor.hpp>
#include <nnx/formats/common/prepare_output.hpp>
#include <nnx/graph/names.hpp>
#include <nnx/support/function_ref.hpp>

namespace nnx {

/// Turns a format's files into a graph in its own dialect and back. Each format specializes it:
///
///     static graph<Traits> read(const source&);
///     static void write(graph<Traits>, const destination&, report&, options...);
///     using writer = ...;      exports a core graph for a pass in this dialect
template <class Traits>
struct serializer;

/// A base class for the reader of a format that specializes `serializer`.
template <class Traits>
struct reader {
  using dialect = Traits;
  static constexpr std::string_view name = "read";

  /// Reads a model. Errors name the input.
  graph<Traits> read(const source& input) const { return read_with(input); }

 protected:
  /// The same, with options for `serializer<Traits>::read`.
  template <class... Options>
  static graph<Traits> read_with(const source& input, const Options&... options) {
    const auto read_file = [&] {
      vec<graph<Traits>> models;
      models.push_back(serializer<Traits>::read(input, options...));
      return models;
    };
    return std::move(read_graphs(input, read_file).front());
  }

  /// Returns the graphs that `read_file` gives, and names `input` in its errors.
  static vec<graph<Traits>> read_graphs(const source& input, detail::function_ref<vec<graph<Traits>>()> read_file) {
    try {
      vec<graph<Traits>> models = detail::translate_exceptions(read_file);
      if (input.path()) models.front().info.files.push_back(*input.path());
      return models;
    } catch (const error& cause) {
      if (std::string_view(cause.what()).starts_with("cannot read")) throw;
      fail("cannot read ", input.description(), " as ", Traits::name, ": ", cause.what());
    }
  }
};

namespace detail {

/// Gives each output port a distinct result of an op, by inserting `identity_op` where ports share a value or read an
/// input or a constant. With `allow_direct`, a value that already has the port's name needs no copy.
template <class Traits>
void separate_outputs(graph<Traits>& scope, const typename Traits::op& identity_op, bool allow_direct) {
  name_pool used_values;
  name_pool used_value_names;
  vec<port> outputs = scope.outputs();
  for (port& output : outputs) {
    const role kind = scope[output.value.node].kind;
    const std::string value_and_name = cat(output.value.key(), " ", output.name);
    if (kind == role::op && used_values.reserve(to_text(output.value.key()))) {
      used_value_names.reserve(value_and_name);
      continue;
    }
    const bool is_same_port =
        kind == role::input ? scope[output.value].name == output.name : used_value_names.contains(value_and_name);
    if (allow_direct && is_same_port) continue;
    if (kind == role::constant && scope[output.value].name == output.name) scope[output.value].name.clear();
    node<Traits> added{.op = identity_op, .inputs = {output.value}};
    added.outputs.push_back({{}, scope[output.value].known.type()});
    output.value = {scope.add(std::move(added)), 0};
  }
  scope.set_outputs(std::move(outputs));
}

}  // namespace detail

}  // namespace nnx

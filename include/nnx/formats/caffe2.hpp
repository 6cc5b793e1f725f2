#pragma once

#include <nnx/formats/caffe2/export.hpp>
#include <nnx/formats/caffe2/import.hpp>
#include <nnx/formats/caffe2/read.hpp>
#include <nnx/formats/caffe2/write.hpp>
#include <nnx/passes/unroll_loops.hpp>

namespace nnx {

struct caffe2_writer;

/// Reads and writes graphs in the Caffe2 dialect.
template <>
struct serializer<caffe2_traits> {
  /// The writer that exports core graphs to this dialect.
  using writer = caffe2_writer;

  /// Reads the model `input`. The blobs in `input_names` become inputs, even if the init net fills them.
  static caffe2_graph read(const source& input, const vec<std::string>& input_names = {}) {
    return formats::caffe2::read_model(input, input_names);
  }
  /// Writes `model` to `output`.
  static void write(caffe2_graph model, const destination& output, report& conversion_report) {
    const destination guarded_output = detail::prepare_output(model, output, conversion_report);
    formats::caffe2::write_model(std::move(model), guarded_output, conversion_report);
  }
};

/// Reads a directory with a predict net, an init net and `value_info.json`. The path may also name the predict net.
struct caffe2_reader : reader<caffe2_traits> {
  /// The names of blobs that are inputs, even if the init net fills them.
  vec<std::string> fed{};

  /// Adds each blob that `selection` gives a shape to `fed`.
  void select(const read_selection& selection) {
    for (const named_shape& shape : selection.shapes) fed.push_back(shape.name);
  }

  /// Reads the model `input`.
  caffe2_graph read(const source& input) const { return read_with(input, fed); }
};

/// Writes a model directory. Output to memory is a single net that starts with the ops that fill its weights.
struct caffe2_writer {
  using dialect = caffe2_traits;
  static constexpr std::string_view name = "write";

  /// Unrolls loops and exports `model` to Caffe2 ops. Throws a `refusal` that lists each unsupported node.
  caffe2_graph lower(core_graph model, report& conversion_report) const {
    formats::caffe_family::require_static_inputs(model, caffe2_traits::name);
    run_target_pass("unroll_loops", model, unroll_loops{});
    formats::caffe2::int8_lowering int8;
    return export_graph(formats::caffe2::target(int8), model, conversion_report);
  }
  /// Writes `model` to `output`.
  void write(caffe2_graph model, const destination& output, report& conversion_report) const {
    serializer<caffe2_traits>::write(std::move(model), output, conversion_report);
  }
};

}  // namespace nnx

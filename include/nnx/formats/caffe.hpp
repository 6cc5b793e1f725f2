#pragma once

#include <nnx/formats/caffe/export.hpp>
#include <nnx/formats/caffe/read.hpp>
#include <nnx/formats/caffe/recurrent_state.hpp>
#include <nnx/formats/caffe/write.hpp>
#include <nnx/passes/unroll_loops.hpp>

namespace nnx {

struct caffe_writer;

/// Reads and writes graphs in the Caffe dialect.
template <>
struct serializer<caffe_traits> {
  /// The writer that exports core graphs to this dialect.
  using writer = caffe_writer;

  /// Reads the net definition `input`. `weights` defaults to the `.caffemodel` file with the same stem.
  static caffe_graph read(const source& input, const std::optional<source>& weights = {}) {
    return formats::caffe::read_model(input, weights);
  }
  /// Writes `model` to `output`.
  static void write(caffe_graph model, const destination& output, report& conversion_report) {
    const destination guarded_output = detail::prepare_output(model, output, conversion_report);
    formats::caffe::write_model(std::move(model), guarded_output, conversion_report);
  }
};

/// Reads a `.prototxt` file and its weights, as the net runs in the TEST phase.
struct caffe_reader : reader<caffe_traits> {
  /// The path or the bytes of the weights. The default is the `.caffemodel` file with the definition's stem.
  std::optional<source> weights{};

  /// Declares the option `weights`.
  void visit_options(option_visitor& visit) {
    visit("weights", weights, "A Caffe model's weights, if they are not beside it");
  }

  /// Reads the net definition `input` with `weights`.
  caffe_graph read(const source& input) const { return read_with(input, weights); }
};

/// Writes a `.prototxt` file and a `.caffemodel` file. Output to memory is one definition with embedded weights.
struct caffe_writer {
  using dialect = caffe_traits;
  static constexpr std::string_view name = "write";

  /// Unrolls loops and exports `model` to Caffe layers. Throws a `refusal` that lists each unsupported node.
  caffe_graph lower(core_graph model, report& conversion_report) const {
    formats::caffe_family::require_static_inputs(model, caffe_traits::name);
    run_target_pass("unroll_loops", model, unroll_loops{});
    return export_graph(formats::caffe::target{}, model, conversion_report);
  }
  /// Writes `model` to `output`.
  void write(caffe_graph model, const destination& output, report& conversion_report) const {
    serializer<caffe_traits>::write(std::move(model), output, conversion_report);
  }
};

}  // namespace nnx

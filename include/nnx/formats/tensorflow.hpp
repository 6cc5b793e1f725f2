#pragma once

#include <nnx/formats/common/serializer.hpp>
#include <nnx/formats/tensorflow/export.hpp>
#include <nnx/formats/tensorflow/import.hpp>
#include <nnx/formats/tensorflow/read.hpp>
#include <nnx/formats/tensorflow/write.hpp>
#include <nnx/formats/tensorflow/write_saved_model.hpp>

namespace nnx {

/// Defined below.
struct tensorflow_writer;

/// Reads and writes GraphDef files.
template <>
struct serializer<tensorflow_traits> {
  /// The pass that lowers a core graph and writes it.
  using writer = tensorflow_writer;

  /// Reads a binary or text GraphDef, or a `.meta` file with its checkpoint.
  static tensorflow_graph read(const source& input, const formats::tensorflow::read_options& options = {}) {
    return formats::tensorflow::read_graph_file(input, options);
  }
  /// Writes a frozen GraphDef: text if the path ends in `.pbtxt`, and otherwise binary.
  static void write(tensorflow_graph model, const destination& output, report& conversion_report) {
    formats::tensorflow::write_graph_file(std::move(model), output, conversion_report);
  }
};

/// Reads a GraphDef, or a `.meta` file with its checkpoint: `tensorflow_reader{{.outputs = {"logits"}}}`.
struct tensorflow_reader : formats::tensorflow::read_options, reader<tensorflow_traits> {
  /// `options` selects the signature and the tensors to read.
  tensorflow_reader(read_options options = {}) : read_options(std::move(options)) {}

  /// Lists the options that the command line can set.
  void visit_options(option_visitor& visit) { visit("signature", signature, "The signature of a SavedModel to read"); }
  /// Sets the tensors to read. The reader skips every node that they do not depend on.
  void select(const read_selection& selection) {
    inputs = selection.inputs;
    outputs = selection.outputs;
  }

  /// Reads the nodes that the outputs depend on.
  tensorflow_graph read(const source& input) const { return read_with(input, static_cast<const read_options&>(*this)); }
};

/// Reads a SavedModel directory: `saved_model_reader{{.signature = "classify"}}`.
struct saved_model_reader : tensorflow_reader {
  /// The format's name on the command line.
  static constexpr std::string_view format = "saved_model";
  using tensorflow_reader::tensorflow_reader;

  /// Reads one signature: the one that `signature` names, the default one, or the only one.
  tensorflow_graph read(const source& input) const {
    return std::move(read_graphs(input, [&] { return read_saved_model(input, *this, nullptr); }).front());
  }

  /// Reads every signature, unless the options select a signature or tensors. `policy` handles those that fail.
  vec<tensorflow_graph> read_signatures(const source& input, const signature_policy& policy) const {
    return read_graphs(input, [&] { return read_saved_model(input, *this, &policy); });
  }
};

/// Writes a frozen GraphDef.
struct tensorflow_writer {
  using dialect = tensorflow_traits;
  static constexpr std::string_view name = "write";

  /// Legalizes a core graph for TensorFlow's CPU kernels. Throws a `refusal` that lists the unsupported nodes.
  tensorflow_graph lower(core_graph model, report& conversion_report) const {
    using namespace formats::tensorflow;
    const auto has_rule = [](std::string_view op_name) { return exports().find(op_name) != nullptr; };
    run_target_pass("lower_early", model,
                    rewrite<lower_early>{{lower_early{has_rule, &conversion_report, max_pooled_axis_count}}});
    run_target_pass("canonicalize", model,
                    [&](core_graph& lowered) { canonicalize_after_lowering(lowered, conversion_report); });
    run_target_pass("materialize_view_sizes", model, [](core_graph& lowered) {
      if (rewrite<materialize_view_sizes>{}(lowered)) merge_duplicates{}(lowered);
    });
    if (model.info.native_format != dialect::name)
      run_target_pass_on_each_graph("pad_empty_batch", model,
                                    [](core_graph& scope) { empty_batch_padder(scope).run(); });
    tensorflow_graph result = export_graph(target{}, model, conversion_report);
    run_target_pass("insert_grappler_barriers", result, grappler::insert_barriers);
    return result;
  }

  /// Writes a frozen GraphDef: text if the path ends in `.pbtxt`, and otherwise binary.
  void write(tensorflow_graph model, const destination& output, report& conversion_report) const {
    serializer<dialect>::write(infer_types(std::move(model), conversion_report), output, conversion_report);
  }

 protected:
  /// A graph straight from the reader lacks the types that a file must declare, so it is imported and lowered again.
  tensorflow_graph infer_types(tensorflow_graph model, report& conversion_report) const {
    const bool has_types = model.info.sizes_are_folded || model.info.native_format != dialect::name;
    return has_types ? std::move(model) : lower(to_core(model), conversion_report);
  }
};

/// Writes a SavedModel directory: `saved_model_writer{{.trainable = true}}`.
struct saved_model_writer : formats::tensorflow::saved_model_options, tensorflow_writer {
  /// The format's name on the command line.
  static constexpr std::string_view format = "saved_model";
  /// `options` selects how the weights are stored.
  saved_model_writer(saved_model_options options = {}) : saved_model_options(options) {}

  /// Lists the options that the command line can set.
  void visit_options(option_visitor& visit) {
    visit("trainable", trainable, "Store a SavedModel's weights as variables that can be fine-tuned");
  }

  /// Writes a SavedModel with `model` as its only signature.
  void write(tensorflow_graph model, const destination& output, report& conversion_report) const {
    write_signatures(detail::make_signature_list(std::move(model)), output, conversion_report);
  }

  /// Writes a SavedModel with one signature for each graph. The signatures share equal weights.
  void write_signatures(vec<tensorflow_graph> signatures, const destination& output, report& conversion_report) const {
    const bool is_from_tensorflow = signatures.front().info.native_format == dialect::name;
    const signature_policy policy{is_from_tensorflow ? nullptr : &conversion_report};
    const auto prepare = [&](tensorflow_graph model) {
      if (std::ranges::all_of(model.outputs(), detail::is_state_port)) {
        fail("a SavedModel's signature needs an output that is not state; this one has ",
             count_of(model.outputs().size(), "state output"), " and no other");
      }
      return infer_types(std::move(model), conversion_report);
    };
    formats::tensorflow::write_saved_model(
        detail::transform_signatures<dialect>(std::move(signatures), policy, prepare), output, conversion_report,
        *this);
  }
};

}  // namespace nnx

// A whole back end: a listing for an imaginary accelerator with a handful of instructions. Its rules say what it has;
// nnx decomposes every other op into those, folds what is constant, and refuses the rest by name.
#include <iostream>
#include <nnx/formats/common/export.hpp>
#include <nnx/formats/onnx.hpp>
#include <nnx/passes/optimize.hpp>
#include <nnx/pipeline.hpp>

using namespace nnx;

namespace toy {

struct instruction {
  std::string mnemonic;
  vec<std::string> attributes;
};

struct traits {
  using op = instruction;
  static constexpr std::string_view name = "toy";

  static std::string_view name_of(const op& operation) { return operation.mnemonic; }
  static vec<std::string> attributes_of(const op& operation) { return operation.attributes; }
  static std::string legal_name(const std::string& text) { return is_identifier(text) ? text : "t"; }
};

struct target {
  using traits = toy::traits;

  void check_value(const tensor_type& type) const {
    if (type.element != element_type::f32 || !type.is_static()) decline("the toy takes float32 of fixed shapes");
  }

  values apply(const export_call<traits>& node) const {
    static const vec<std::string_view> native_ops =
        split_text("add sub mul div min max exp tanh conv max_pool reduce", ' ');
    const op& operation = node.node().op;
    if (operation.kind() == op_kind::view) return node.emit({"view", {}}, {node[0]});
    if (native_ops.contains(operation.name()))
      return node.emit({std::string(operation.name()), operation.attributes()}, node.inputs());
    if (const auto* product = node.as<ops::matmul>()) {
      if (node[2] || product->transpose_a || product->transpose_b)
        decline("the toy's gemm has no bias and no transposed operand");
      return node.emit({"gemm", {}}, node.inputs());
    }
    return {};
  }
};

struct writer {
  using dialect = traits;
  static constexpr std::string_view name = "write";

  graph<traits> lower(core_graph model, report& conversion_report) const {
    return export_graph(target{}, model, conversion_report);
  }

  void write(graph<traits> model, const destination& output, report& conversion_report) const {
    conversion_report.renamed_ports = assign_names(model);
    conversion_report.target_ops = op_count(model);
    std::string listing;
    vec<blob> weights;
    for (const node_id id : model.nodes()) {
      const node<traits>& current = model[id];
      const output_slot& result = current.outputs[0];
      vec<std::string> words{current.kind == role::op      ? current.op.mnemonic
                             : current.kind == role::input ? "feed"
                                                           : "load"};
      for (const value_id input : current.inputs) words.push_back(model[input].name);
      words.append(current.op.attributes);
      listing += cat(result.name, result.known.shape(), " = ", join(words, " "), "\n");
      if (current.kind == role::constant) weights.push_back(result.known.constant.bytes());
    }
    for (const port& out : model.outputs()) listing += cat("yield ", model[out.value].name, "\n");
    // The weights follow in the order of their loads. Each streams from the source file.
    output.write([&](sink& out) {
      out.write(bytes_of(listing + "end\n"));
      for (const blob& bytes : weights) bytes.write_to(out);
    });
  }
};

}  // namespace toy

int main(int argc, char** argv) try {
  require(argc == 3, "usage: new_writer MODEL.onnx MODEL.toy");
  const report conversion_report = pipeline<onnx_reader, optimize, toy::writer>{}(argv[1], argv[2]);
  for (const auto& [name, count] : conversion_report.expanded_ops)
    std::cout << count << ' ' << name << " as simpler ops\n";
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

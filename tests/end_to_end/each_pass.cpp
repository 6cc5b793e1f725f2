// Writes an ONNX model once for each pass and each rule of the optimizer, with only that one applied.
#include <iostream>
#include <nnx/formats/onnx.hpp>
#include <nnx/passes/generate_names.hpp>
#include <nnx/passes/infer_shapes.hpp>
#include <nnx/passes/optimize.hpp>
#include <nnx/passes/remove_passthroughs.hpp>
#include <nnx/passes/unroll_loops.hpp>

using namespace nnx;

int main(int argc, char** argv) try {
  require(argc == 3, "usage: nnx_each_pass MODEL.onnx DIRECTORY");
  const core_graph original = to_core(onnx_reader{}.read(argv[1]));
  int count = 0;
  const auto run_and_write = [&](const auto& pass) {
    core_graph model = original;
    report conversion_report;
    run_pass(pass, model, conversion_report);
    const onnx_writer writer;
    writer.write(writer.lower(std::move(model), conversion_report), cat(argv[2], "/", ++count, "-", pass.name, ".onnx"),
                 conversion_report);
  };
  run_and_write(infer_shapes{});
  run_and_write(remove_unreachable{});
  run_and_write(remove_passthroughs<>{});
  run_and_write(generate_names{true});
  run_and_write(fold_constants{});
  run_and_write(merge_duplicates{});
  run_and_write(unroll_loops{});
  run_and_write(optimize_layout{});
  std::apply([&]<class... Rules>(const Rules&...) { (run_and_write(rewrite<Rules>{}), ...); }, simplify{}.rules);
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

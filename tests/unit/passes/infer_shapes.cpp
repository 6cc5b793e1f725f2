#include <nnx/passes/infer_shapes.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("infer_shapes leaves a valid graph unchanged") {
  CHECK(run_pass_on_text(infer_shapes{}, "input x: f32[N,2] unused = sin(x) y = exp(x) output y") ==
        "unused = sin(x); y = exp(x); output y");
}

TEST_CASE("infer_shapes applies a shape function to an unknown op and its consumers") {
  core_graph model;
  builder build(model);
  const value x = build.input("x", {element_type::f32, dims{2, 3}});
  const ops::foreign unknown_op{.type = "Mystery", .declared_types = {fact(element_type::f32, std::nullopt)}};
  build.output("y", ops::neg(make(unknown_op, {x})));
  const infer_shapes pass{.functions = {{"Mystery", [](const operands& inputs) { return facts{inputs[0].type()}; }}}};
  report conversion_report;
  run_pass(pass, model, conversion_report);
  CHECK(to_text(model[model.outputs()[0].value].known.type()) == "f32[2,3]");
}

TEST_CASE("infer_shapes rejects a wrongly declared type only if strict is set") {
  core_graph model = parse_graph("input x: f32[2] y = exp(x) output y");
  model.info.type_mismatches = {"'y' is declared as f32[3]"};
  core_graph copy = model;
  report conversion_report;
  CHECK_NOTHROW(infer_shapes{}(copy, conversion_report));
  check_contains(get_error_message([&] { infer_shapes{.strict = true}(model, conversion_report); }),
                 "'y' is declared as f32[3]");
}

}  // namespace nnx::test

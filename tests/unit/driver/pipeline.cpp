#include <nnx/nnx.hpp>

#include "onnx_models.hpp"

namespace nnx::test {

/// `small_network`, with an op of a private domain in place of the ReLU.
inline std::vector<std::byte> make_model_with_unknown_op() {
  onnx_graph model = export_text_to_onnx(small_network);
  model[find_value(model, "r").node].op = {"acme.Magic", 4, 1};
  for (const node_id id : model.ops()) model[id].outputs[0].known = {};
  model.output(0).declared_type = {element_type::f32, make_unknown_dims(2)};
  return serialize_onnx(std::move(model));
}

inline std::string join_stage_names(const stage_timer& timer) {
  vec<std::string> names;
  for (const auto& entry : timer.times) names.push_back(entry.first);
  return join(names, " ");
}

TEST_CASE("a pipeline converts, and inserts import and export where dialects differ") {
  const scratch_directory directory;
  const auto bytes = serialize_onnx(export_text_to_onnx("input x: f32[2,3] y = softmax(x, axis=1) output y"));
  stage_timer timer;
  const report conversion_report =
      pipeline<onnx_reader, infer_shapes, remove_unreachable, nnef_writer>{}(bytes, directory / "model.nnef", timer);
  CHECK(join_stage_names(timer) == "read import infer_shapes remove_unreachable unroll_loops export write");
  CHECK(conversion_report.target_ops == 1);
  check_contains(directory.read("model.nnef/graph.nnef"), "    y = softmax(x, axes = [1]);\n");
}

TEST_CASE("structural passes stay in the format's own dialect") {
  const auto structural = pipeline<onnx_reader, remove_passthroughs<>, remove_unreachable, generate_names>{};
  static_assert(std::is_same_v<decltype(structural("")), onnx_graph>);
  static_assert(std::is_same_v<decltype(pipeline<onnx_reader, infer_shapes>{}("")), core_graph>);
  stage_timer timer;
  std::vector<std::byte> written;
  pipeline{onnx_reader{}, extract{{}, {"c"}}, remove_unreachable{}, onnx_writer{}}(make_model_with_unknown_op(),
                                                                                   written, timer);
  CHECK(join_stage_names(timer) == "read extract remove_unreachable write");
  CHECK(op_count(structural(written)) == 1);
}

TEST_CASE("shapes are set before the import, and only refined after it") {
  const auto bytes = serialize_onnx(export_text_to_onnx(small_network));
  const core_graph larger = pipeline{onnx_reader{}, set_shapes{{{"image", {3, 1, 8, 8}}}}, optimize{}}(bytes);
  CHECK(to_text(larger[find_value(larger, "c")].known.type()) == "f32[3,2,7,7]");
  const auto convert_with_late_shape = [&](const dims& shape) {
    return pipeline{onnx_reader{}, infer_shapes{}, set_shapes{{{"image", shape}}}, nnef_writer{}}(bytes);
  };
  CHECK(verify(load(bytes, "onnx"), load(convert_with_late_shape({2, 1, 4, 4}), "nnef")));
  check_contains(get_error_message([&] { convert_with_late_shape({2, 1, 8, 8}); }),
                 "its sizes have been folded into constants");
}

TEST_CASE("a shape function types an unknown op, and the ops after it then import") {
  const auto describe_output = [](const infer_shapes& pass) {
    const core_graph model = pipeline{onnx_reader{}, pass}(make_model_with_unknown_op());
    const value_id y = model.outputs()[0].value;
    return cat(model[y.node].op.name(), " ", model[y].known.type());
  };
  CHECK(describe_output({}) == "ReduceMean f32[?,?]");
  CHECK(describe_output({{{"acme.Magic", [](const operands& in) { return facts{in[0].type()}; }}}}) ==
        "reduce f32[N,2]");
}

TEST_CASE("infer_shapes checks the declared shapes") {
  onnx_graph model = export_text_to_onnx(small_network);
  model[find_value(model, "c")].known.optional_shape = dims{1, 7, 3, 3};
  const auto bytes = serialize_onnx(std::move(model));
  report conversion_report;
  pipeline<onnx_reader, infer_shapes>{}(bytes, conversion_report);
  check_contains(conversion_report.notes[0], "'c' is declared as f32[1,7,3,3], but is f32[N,2,3,3]");
  check_contains(get_error_message([&] { pipeline{onnx_reader{}, infer_shapes{.strict = true}}(bytes); }),
                 "contradict");
}

TEST_CASE("a refusal lists every blocker once, and not their consequences") {
  const auto bytes = serialize_onnx(
      export_text_to_onnx("input x: f32[4] input n: i64[2] v, i = top_k(x, i64[1]{2}) m = mul(n, i) z = nonzero(v) w = "
                          "cast(z) output m output w"));
  try {
    pipeline<onnx_reader, nnef_writer>{}(bytes);
    FAIL("it converts");
  } catch (const refusal& refused) {
    vec<std::string> locations;
    for (const blocker& node_blocker : refused.blockers()) locations.push_back(node_blocker.where);
    CHECK(join(locations, "; ") == "TopK making 'v'; Mul making 'm'; NonZero making 'z'");
  }
}

TEST_CASE("convert chooses the formats at run time") {
  const scratch_directory directory;
  const auto bytes = serialize_onnx(export_text_to_onnx(small_network));
  const report conversion_report = convert(bytes, directory / "m.nnef.tgz",
                                           {.from = "onnx", .selection = {{{"image", {1, 1, 4, 4}}}}, .verify = true});
  CHECK(conversion_report.target_format == "nnef");
  convert(directory / "m.nnef.tgz", directory / "back.ONNX");
  CHECK(verify(load(bytes, "onnx"), load(directory / "back.ONNX")));
  CHECK(directory.count_entries() == 2);
}

}  // namespace nnx::test

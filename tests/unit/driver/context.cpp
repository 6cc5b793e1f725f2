#include "onnx_models.hpp"

namespace nnx::test {

inline std::vector<std::byte> make_softmax_model() {
  return serialize_onnx(export_text_to_onnx("input x: f32[2,3] y = softmax(x, axis=1) output y"));
}

TEST_CASE("an observer of convert sees the target passes, and each stage once with verify") {
  vec<std::string> events;
  size_t final_op_count = 0;
  context settings;
  settings.observer.finished = [&](std::string_view name, graph_view result) {
    events.push_back(cat(name, ":", result.get_dialect_name()));
    if (const nnef_graph* model = result.as<nnef_traits>()) final_op_count = op_count(*model);
  };
  std::vector<std::byte> output;
  convert(make_softmax_model(), output, {.from = "onnx", .to = "nnef", .verify = true}, settings);
  CHECK(join(events, " ") ==
        "read:onnx import:core infer_shapes:core optimize:core unroll_loops:core export:nnef write:nnef");
  CHECK(final_op_count == 1);
}

TEST_CASE("a stop request ends one conversion and leaves no file") {
  const scratch_directory directory;
  std::stop_source stop;
  context settings{.stop_token = stop.get_token()};
  settings.observer.started = [&](std::string_view name) {
    if (name == "write") stop.request_stop();
  };
  const auto model = make_softmax_model();
  CHECK(get_error_message([&] { convert(model, directory / "m.onnx", {.from = "onnx"}, settings); }) == "interrupted");
  CHECK(directory.count_entries() == 0);
  CHECK(convert(model, directory / "m.onnx", {.from = "onnx"}).target_ops == 1);
}

TEST_CASE("interrupt lasts until it is reset") {
  const auto model = make_softmax_model();
  interrupt();
  CHECK(get_error_message([&] { load(model, "onnx"); }) == "interrupted");
  reset_interrupt();
  CHECK(op_count(load(model, "onnx")) == 1);
}

TEST_CASE("a context adds a closure as an import rule, for its own calls only") {
  const auto model = make_softmax_model();
  const double factor = 3;
  context settings;
  settings.rules.add(formats::onnx::imports(),
                     {{"Softmax", [factor](const formats::onnx::source_node& node) {
                         return values{node[0] * (factor * static_cast<double>(node.op.get_int("axis", -1)))};
                       }}});
  report conversion_report;
  const core_graph replaced = pipeline<onnx_reader, infer_shapes>{}(model, conversion_report, settings);
  CHECK(format_compact(replaced) == "y = mul(x, f32[]{3}); output y");
  CHECK(format_compact(load(model, "onnx")) == "y = softmax(x, axis=1); output y");
}

TEST_CASE("a context limits the thread count") {
  const context settings{.thread_count = 1};
  const context_scope scope(settings);
  vec<std::thread::id> thread_ids(64);
  parallel_for(thread_ids.size(), [&](size_t index) { thread_ids[index] = std::this_thread::get_id(); });
  CHECK(std::ranges::count(thread_ids, std::this_thread::get_id()) == 64);
}

TEST_CASE("an option of another format is an error") {
  const auto get_message = [](const std::string& target, const option_values& options) {
    std::vector<std::byte> output;
    return get_error_message(
        [&] { convert(make_softmax_model(), output, {.from = "onnx", .to = target, .format_options = options}); });
  };
  CHECK(get_message("onnx", {{"opset", "13"}}) == "no error");
  CHECK(get_message("tflite", {{"opset", "13"}}) ==
        "option 'opset' does not apply to writing tflite; it applies to onnx");
  check_contains(get_message("onnx", {{"opset", "new"}}), "option 'opset' is 'new'; expected an integer");
  check_contains(get_message("tflite", {{"profile", "vnni"}}), "option 'profile' is 'vnni'; expected one of");
}

TEST_CASE("pipeline and convert agree on format names and on preserved source ops") {
  const scratch_directory directory;
  const auto model = serialize_onnx(export_text_to_onnx(small_network));
  CHECK(pipeline<onnx_reader, saved_model_writer>{}(model, directory / "saved").target_format == "saved_model");
  for (const bool uses_fp16 : {false, true}) {
    std::vector<std::byte> converted;
    convert(model, converted, {.from = "onnx", .to = "onnx", .precision = {.fp16 = uses_fp16}});
    CHECK(converted == (uses_fp16 ? pipeline<onnx_reader, infer_shapes, optimize, store_halves, onnx_writer>{}(model)
                                  : pipeline<onnx_reader, infer_shapes, optimize, onnx_writer>{}(model)));
  }
}

}  // namespace nnx::test

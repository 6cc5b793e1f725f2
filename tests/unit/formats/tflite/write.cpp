#include <nnx/formats/tflite.hpp>
#include <nnx/passes/extract.hpp>
#include <nnx/passes/optimize.hpp>
#include <nnx/pipeline.hpp>

#include "support.hpp"

namespace nnx::test {

inline std::vector<std::byte> convert_to_tflite(std::string_view text,
                                                size_t max_inline_file_size = formats::tflite::max_flatbuffer_size) {
  report conversion_report;
  std::vector<std::byte> bytes;
  formats::tflite::write_model(tflite_writer{}.lower(parse_graph(text), conversion_report), bytes, conversion_report,
                               max_inline_file_size);
  return bytes;
}

constexpr std::string_view dense_layer =
    "input x: f32[1,2] p = matmul(x, f32[2,3]{1,-2,3,4,5,-6}) y = relu(p) output y";

TEST_CASE("TFLite's buffers are inline up to the size limit, and stored by offset above it") {
  for (const size_t limit : {size_t{0}, size_t{1} << 20U}) {
    const blob file = blob::copy(convert_to_tflite(dense_layer, limit));
    const flatbuffer_file flatbuffer{file};
    const flatbuffer_table weights =
        flatbuffer_table::get_root(flatbuffer).get_tables(formats::tflite::model_slot::buffers)[1];
    CHECK(weights.has_field(formats::tflite::buffer_slot::offset) == (limit == 0));
    CHECK((formats::tflite::model_file(file).get_buffer(1).bytes().data() - file.bytes().data()) % 16 == 0);
    CHECK(verify(parse_graph(dense_layer), pipeline<tflite_reader, infer_shapes>{}(file)).mismatch_message.empty());
  }
}

TEST_CASE("structural passes stay in TFLite's dialect") {
  const std::vector<std::byte> bytes =
      pipeline<tflite_reader, remove_unreachable, tflite_writer>{}(convert_to_tflite(dense_layer));
  const tflite_graph model = pipeline<tflite_reader>{}(bytes);
  CHECK(op_count(model) == 1);
  check_contains(format_compact(model), "activation=1");
}

inline std::vector<std::byte> make_two_signatures() {
  report conversion_report;
  vec<tflite_graph> signatures;
  for (const char* key : {"encode", "decode"}) {
    signatures.push_back(tflite_writer{}.lower(parse_graph(dense_layer), conversion_report));
    signatures.back().info.signature_key = key;
  }
  std::vector<std::byte> bytes;
  tflite_writer{}.write_signatures(std::move(signatures), bytes, conversion_report);
  return bytes;
}

TEST_CASE("a pipeline keeps every signature, and stores their weights once") {
  report conversion_report;
  const std::vector<std::byte> bytes =
      pipeline<tflite_reader, optimize, tflite_writer>{}(make_two_signatures(), conversion_report);
  const vec<tflite_graph> signatures = tflite_reader{}.read_signatures(bytes, {});
  REQUIRE(signatures.size() == 2);
  CHECK(signatures[1].info.signature_key == "decode");
  CHECK(verify(parse_graph(dense_layer), to_core(signatures[1])).mismatch_message.empty());
  CHECK(conversion_report.weight_bytes == weight_bytes(signatures[0]));
  CHECK(conversion_report.dropped_content.empty());
}

TEST_CASE("a pipeline names the signature that it drops, and does not replace its source then") {
  const temporary_directory directory;
  const std::filesystem::path path = directory.path() / "model.tflite";
  destination(path).write([](sink& out) { out.write(make_two_signatures()); });
  const pipeline extract_output{tflite_reader{}, extract{.outputs = {"y"}}, tflite_writer{}};
  check_contains(join(extract_output(path, directory.path() / "extracted.tflite").dropped_content, ""), "'decode'");
  check_contains(get_error_message([&] { extract_output(path, path); }), "cannot replace the source");
  const auto write_directly = [&] {
    report conversion_report;
    tflite_writer{}.write(tflite_reader{}.read(path), path, conversion_report);
  };
  check_contains(get_error_message(write_directly), "'decode'");
}

TEST_CASE("a truncated TFLite file is an error at every length") {
  const blob file = blob::copy(convert_to_tflite(dense_layer));
  constexpr size_t trailing_padding_size = 16;
  for (size_t size = 0; size < file.size() - trailing_padding_size; ++size)
    check_contains(get_error_message([&] { tflite_reader{}.read(blob::copy(file.bytes().first(size))); }),
                   "cannot read");
}

}  // namespace nnx::test

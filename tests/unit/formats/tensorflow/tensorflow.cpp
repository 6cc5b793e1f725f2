#include <nnx/formats/tensorflow.hpp>
#include <nnx/passes/infer_shapes.hpp>
#include <nnx/pipeline.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("CRC-32C gives its check value wherever the input is split") {
  constexpr std::string_view digits = "123456789";
  for (size_t split_index = 0; split_index <= digits.size(); ++split_index) {
    crc32c_sink checksum_sink;
    checksum_sink.write(bytes_of(digits.substr(0, split_index)));
    checksum_sink.write(bytes_of(digits.substr(split_index)));
    CHECK(checksum_sink.get_checksum() == 0xe3069283);
  }
}

TEST_CASE("CRC-32C of one large write equals that of single-byte writes") {
  std::string text;
  for (int number = 0; text.size() < 40'000; ++number) text += to_text(number);
  crc32c_sink block_sink;
  crc32c_sink byte_sink;
  block_sink.write(bytes_of(text));
  for (const char& character : text) byte_sink.write(bytes_of({&character, 1}));
  CHECK(block_sink.get_checksum() == byte_sink.get_checksum());
}

TEST_CASE("a Snappy copy may overlap its own output") {
  const auto decompress = [](std::string_view compressed) {
    return std::string(formats::tensorflow::decompress_snappy({blob::copy(bytes_of(compressed))}).text());
  };
  CHECK(decompress("\x07\x04xy\x05\x02") == "xyxyxyx");
  check_contains(get_error_message([&] { decompress("\x07\x04xy\x05\x03"); }), "damaged");
}

TEST_CASE("a pipeline converts a GraphDef to a SavedModel without a core pass") {
  constexpr std::string_view layer = "input x: f32[1,2] p = matmul(x, f32[2,3]{1,-2,3,4,5,-6}) y = relu(p) output y";
  report conversion_report;
  std::vector<std::byte> graph_def_bytes;
  tensorflow_writer{}.write(tensorflow_writer{}.lower(parse_graph(layer), conversion_report), graph_def_bytes,
                            conversion_report);
  const scratch_directory directory;
  pipeline{tensorflow_reader{{.outputs = {"y"}}}, saved_model_writer{{.trainable = true}}}(graph_def_bytes,
                                                                                           directory / "saved");
  CHECK(map_file(directory / "saved/variables/variables.data-00000-of-00001").size() == 6 * sizeof(float));
  CHECK(verify(parse_graph(layer), pipeline<saved_model_reader, infer_shapes>{}(directory / "saved"))
            .mismatch_message.empty());
}

}  // namespace nnx::test

#include <nnx/io/protobuf.hpp>

#include "support.hpp"

namespace nnx::test {

struct sample_message : proto::message {
  vec<int64_t> numbers;
  blob payload;
  vec<sample_message> children;
  proto::fixed_array<float> floats;

  static proto::fields schema() {
    using proto::field;
    static constexpr std::array table{field::of<&sample_message::numbers>(1), field::of<&sample_message::payload>(2),
                                      field::of<&sample_message::children>(3), field::of<&sample_message::floats>(4)};
    return table;
  }
};

TEST_CASE("the protobuf codec reads packed lists, preserves unknown fields and does not copy bytes") {
  // Packed numbers, an unpacked number, the payload, a child, and the unknown field 9.
  const std::string encoded = "\x0a\x03\x01\xac\x02\x08\x07\x12\x02hi\x1a\x02\x08\x05\x48\x2a";
  const auto message = proto::decode<sample_message>(blob::borrow(bytes_of(encoded)));
  CHECK(message.numbers == integers{1, 300, 7});
  CHECK(message.payload.text().data() == encoded.data() + 9);
  std::vector<std::byte> reencoded;
  memory_sink out(reencoded);
  proto::encoder(message, sample_message::schema()).write_to(out);
  CHECK(blob::borrow(reencoded).text() == "\x08\x01\x08\xac\x02\x08\x07\x12\x02hi\x1a\x02\x08\x05\x48\x2a");
  check_contains(
      get_error_message([&] { proto::decode<sample_message>(blob::borrow(bytes_of(encoded)).slice(0, 10)); }),
      "truncated");
}

TEST_CASE("a long run of unpacked floats is decoded as a lazy blob") {
  std::string encoded;
  vec<float> expected;
  for (int i = 0; i < 100'000; ++i) {
    const float number = expected.push_back(static_cast<float>(i));
    encoded.append("\x25").append(reinterpret_cast<const char*>(&number), sizeof number);  // field 4, fixed32
  }
  encoded += "\x08\x01";
  const auto message = proto::decode<sample_message>(blob::borrow(bytes_of(encoded)));
  CHECK(message.numbers == integers{1});
  CHECK(message.floats.bytes().is_lazy());
  CHECK(message.floats.bytes().materialize().text() == blob::borrow(std::as_bytes(std::span(expected))).text());
}

}  // namespace nnx::test

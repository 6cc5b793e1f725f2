#include <nnx/io/protobuf_text.hpp>

#include "support.hpp"

namespace nnx::test {

struct named_message : proto::message {
  vec<int64_t> numbers;
  proto::fixed_array<float> floats;
  blob payload;
  vec<int> colors;
  bool flag = false;
  vec<named_message> children;

  static proto::fields schema() {
    using proto::make_named_field;
    using self = named_message;
    static constexpr std::array enumerators{proto::enumerator{"RED", 1}, proto::enumerator{"BLUE", 2}};
    static constexpr std::array table{
        make_named_field<&self::numbers>(1, "number"),  make_named_field<&self::floats>(2, "float"),
        make_named_field<&self::payload>(3, "payload"), make_named_field<&self::colors>(4, "color", enumerators),
        make_named_field<&self::flag>(5, "flag"),       make_named_field<&self::children>(6, "child")};
    return table;
  }
};

inline std::string encode_as_text(const named_message& message) {
  std::vector<std::byte> encoded;
  memory_sink out(encoded);
  proto::encode_text(message, out);
  return std::string(blob::borrow(encoded).text());
}

TEST_CASE("protobuf text is read in every syntax variant, and encoded in canonical form") {
  const std::string canonical =
      "number: 16\nnumber: -9223372036854775808\nnumber: 8\nfloat: 0.5\nfloat: -inf\nfloat: 3\n"
      "payload: \"a\\000\\377\\\"\\012b\"\ncolor: BLUE\ncolor: RED\ncolor: -1\nchild {\n  flag: true\n}\nchild "
      "{\n}\n";
  const std::string variants =
      "\xEF\xBB\xBF# größe\r\nnumber: [0x10, -9223372036854775808]; number:010,\tfloat: [.5f, -inf, 3] float: []\r\n"
      "payload: 'a\\0\\xff\"\\n' \"b\" other { nested: [{a: 1}, {b: 'x'}] } [some.extension] < c: -2 > 7: 1\r\n"
      "color: [BLUE, 1, GREEN] child: [< flag: True >, {}]";
  CHECK(encode_as_text(proto::decode_text<named_message>(variants)) == canonical);
  CHECK(encode_as_text(proto::decode_text<named_message>(canonical)) == canonical);
}

TEST_CASE("a syntax error in protobuf text has a line and a column") {
  const auto get_parse_error = [](const std::string& text) {
    return get_error_message([&] { proto::decode_text<named_message>(text); });
  };
  CHECK(get_parse_error("child {\n  number: 1.5\n}") ==
        "line 2, column 11: '1.5' is not a valid value for this field's type");
  check_contains(get_parse_error("number: 9223372036854775808"), "is not a valid value");
  check_contains(get_parse_error("child { flag: true"), "but found the end of the text");
  check_contains(get_parse_error("\npayload: \"open\n\""), "line 2");
  std::string nested;
  for (int level = 0; level < 1000; ++level) nested += "other {";
  check_contains(get_parse_error(nested), "nested too deeply");
}

}  // namespace nnx::test

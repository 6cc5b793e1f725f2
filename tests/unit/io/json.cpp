#include <nnx/io/json.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("a JSON document decodes nested values, escapes and non-finite numbers") {
  const json::document document(
      R"( {"a": [1, {"b": null}, -2.5e3, "-Infinity"], "c\"": "\u00e4\ud83d\ude00\n\\", "d": true} )");
  const auto items = document.root().at("a").get_items();
  REQUIRE(items.size() == 4);
  CHECK(items[0].get_int() == 1);
  CHECK(!items[1]["b"]);
  CHECK(!items[1]["absent"]["deeper"]);
  CHECK(items[2].get_double() == -2500);
  CHECK(items[3].get_double() == -HUGE_VAL);
  CHECK(document.root().get_members()[1].first == "c\"");
  CHECK(document.root().get_members()[1].second.get_string() == "\xc3\xa4\xf0\x9f\x98\x80\n\\");
  CHECK(document.root()["d"].get_bool());
}

TEST_CASE("invalid JSON and values of the wrong type are errors") {
  for (const std::string_view text : {"", "[1,]", "{1: 2}", "{\"a\" 2}", "\"a\\\"", "\"a\\", "[1] 2", "[1"})
    check_contains(get_error_message([&] { json::document(text).root(); }), "invalid JSON at byte");
  check_contains(get_error_message([] { json::document("1.5").root().get_int(); }), "expected a 64-bit integer");
  check_contains(get_error_message([] { json::document(R"("\u12")").root().get_string(); }), "valid escapes");
  check_contains(get_error_message([] { json::document("{}").root().at("key"); }), "'key' is missing");
}

}  // namespace nnx::test

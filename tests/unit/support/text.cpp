#include <nnx/support/text.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("split_text omits only an empty last segment") {
  CHECK(join(split_text(",a,,b,", ','), "|") == "|a||b");
  CHECK(split_text("", ',').empty());
}

TEST_CASE("quote escapes C0 and C1 control characters, and no others") {
  CHECK(quote("a\x1b[\xc2\x9b\xc2\xb5") == "'a\\x1b[\\xc2\\x9b\xc2\xb5'");
}

}  // namespace nnx::test

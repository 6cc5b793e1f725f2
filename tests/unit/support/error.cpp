#include <nnx/support/error.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("an overflow error has both operands") {
  CHECK(get_error_message([] { checked_add(INT64_MAX, 1); }) ==
        "the size computation 9223372036854775807 + 1 overflows 64 bits");
}

TEST_CASE("an error message keeps its line breaks and escapes other control characters") {
  CHECK(get_error_message([] { fail("a\n", "\tb"); }) == "a\n\\x09b");
}

}  // namespace nnx::test

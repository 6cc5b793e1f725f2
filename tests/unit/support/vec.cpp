#include <nnx/support/vec.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("a vec preserves its elements through growth, insertion, erasure and moves") {
  vec<std::string, 2> words{"a long string that is not stored inline", "b"};
  words.push_back(words[0]);
  words.insert(words.begin() + 1, "c");
  words.insert_all(words.begin(), {"d", "e"});
  words.erase(words.begin() + 2);
  words.erase_if([](const std::string& word) { return word.size() > 1; });
  const vec<std::string, 2> moved = std::move(words);
  CHECK(join(moved, "") == "decb");
  CHECK_THROWS_AS(moved[4], std::out_of_range);
}

TEST_CASE("a vec's out-of-range error has the index and the size") {
  vec<int64_t> numbers{1, 2, 3};
  CHECK_THROWS_WITH(numbers[3], "index 3 is out of range for a list of size 3");
  CHECK_THROWS_WITH(numbers.erase(numbers.end()), "index 3 is out of range for a list of size 3");
  CHECK_THROWS_WITH(numbers.erase(numbers.end(), numbers.begin()), "an iterator range has the negative length -3");
  numbers.clear();
  CHECK_THROWS_WITH(numbers.back(), "index -1 is out of range for a list of size 0");
}

}  // namespace nnx::test

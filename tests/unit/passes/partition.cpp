#include <nnx/passes/partition.hpp>

#include "support.hpp"

namespace nnx::test {

/// Returns the partitioned graph without the attributes of its `offloaded` ops, followed by each subgraph.
inline vec<std::string> partition_text(const matching& policy, std::string_view text, const boundary& conversion = {}) {
  vec<std::string> texts(1);
  const part_storage text_storage{"text", [&](const core_graph& subgraph) {
                                    return blob::copy(bytes_of(texts.emplace_back(format_compact(subgraph))));
                                  }};
  std::string result = run_pass_on_text(partition{policy, text_storage, conversion}, text);
  for (size_t offset = result.find(", format="); offset != std::string::npos; offset = result.find(", format="))
    result.erase(offset, result.find(')', offset) - offset);
  texts[0] = std::move(result);
  return texts;
}

TEST_CASE("partition starts a new subgraph only to avoid a cycle") {
  const auto texts = partition_text({{"exp", "s?n"}}, R"(
    input x: f32[2] a = exp(x) b = sin(a) c = neg(a) d = exp(c) e = neg(x) f = sin(e) g = add(b, d) y = add(g, f) output y)");
  REQUIRE(texts.size() == 3);
  CHECK(texts[0] ==
        "e = neg(x); a, b, f = offloaded(x, e); c = neg(a); d = offloaded(c); g = add(b, d); y = add(g, f); output y");
  CHECK(texts[2] == "output_0 = exp(input_0); output output_0");
}

TEST_CASE("partition converts tensors on both sides of a boundary") {
  const std::string_view text = "input x: f32[2,3,4,5] input z: f32[5] y = add(x, z) output y";
  check_contains(partition_text({{"add"}}, text, channels_last_boundary)[0], "transpose(x, order=[0,2,3,1])");
  check_contains(partition_text({{"add"}}, text, rank_4_boundary)[1], "squeeze(input_1, axes=[0,1,2])");
  check_contains(partition_text({{"exp"}}, "input x: f32[N,2,3,4,5] y = exp(x) output y", rank_4_boundary)[0],
                 "i64[4]{-1,3,4,5}");
}

}  // namespace nnx::test

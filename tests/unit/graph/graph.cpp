#include <boost/graph/topological_sort.hpp>
#include <range/v3/algorithm/count_if.hpp>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("the text form reads back as it prints") {
  const std::string text = R"(input "a/b": f32[N,2]
input state: f32[2] = f32[2]{0}
input c: bool[]
w = f32[3,3]{1,2,3,4,5,6,7,8,9}
p, q = split("a/b", axis=1, parts=2): f32[N,1], f32[N,1]
r = clip(p, _, f32[]{0.5}): f32[N,1]
y = branch(c, r, captures=1): f32[N,1] {
  input r: f32[N,1]
  e = exp(r): f32[N,1]
  output e
} {
  input r: f32[N,1]
  output r
}
output y
output "input" = w
output next = state updates state
)";
  const std::string printed = to_text(parse_graph(text));
  CHECK(to_text(parse_graph(printed)) == printed);
  check_contains(printed, "p, q = split(\"a/b\", axis=1, parts=2): f32[N,1], f32[N,1]\n");
  check_contains(printed, "output next = state updates state\n");
}

TEST_CASE("a mistake in the text form names its line") {
  check_contains(get_error_message([] { parse_graph("input x: f32[2]\ny = add(x, z)"); }),
                 "line 2: 'z' is not defined");
  check_contains(get_error_message([] { parse_graph("input x: f32[2]\n\ny = add(x, f32[3]{1})"); }),
                 "line 3: the shapes [2] and [3] do not broadcast");
  check_contains(get_error_message([] { parse_graph("input x: f32[2] y = softmax(x, axes=0)"); }),
                 "no attribute 'axes'");
}

TEST_CASE("Boost.Graph algorithms and range views run on a graph") {
  const core_graph model = parse_graph("input x: f32[2] a = exp(x) b = neg(x) y = add(a, b) output y");
  std::vector<size_t> order;
  boost::topological_sort(model.adjacency(), std::back_inserter(order));
  CHECK(model[static_cast<node_id>(order.front())].op.name() == "add");
  CHECK(boost::out_degree(0, model.adjacency()) == 2);
  CHECK(ranges::count_if(model.ops(), [&](node_id id) { return model[id].inputs.size() == 1; }) == 2);
}

TEST_CASE("compacting restores the order and the edges, and finds a cycle") {
  core_graph model = parse_graph("input x: f32[2] a = exp(x) b = neg(a) y = abs(b) output y");
  builder build(model);
  const value late = ops::sin({build, model.inputs()[0].value});
  model.replace_uses(find_value(model, "a"), late.id());
  model.eliminate_dead_nodes();
  CHECK(format_compact(model) == "sin = sin(x); b = neg(sin); y = abs(b); output y");
  CHECK(boost::num_edges(model.adjacency()) == 3);
  model.set_input({1, 0}, find_value(model, "y"));
  check_contains(get_error_message([&] { model.compact(); }), "cycle");
}

TEST_CASE("small floats and packed integers decode") {
  const auto decoded = [](element_type element, int64_t count, std::string_view bytes) {
    return tensor(element, {count}, blob::copy(bytes_of(bytes))).to_vector<double>();
  };
  CHECK(decoded(element_type::i4, 3, "\x8f\x07") == vec<double>{-1, -8, 7});
  CHECK(decoded(element_type::f8e4m3fn, 3, "\x7e\x01\xb8") == vec<double>{448, 0.001953125, -1});
  CHECK(decoded(element_type::f8e5m2, 2, "\x7b\xfc") == vec<double>{57344, -HUGE_VAL});
  CHECK(decoded(element_type::f4e2m1, 2, "\x17") == vec<double>{6, 0.5});
}

}  // namespace nnx::test

#include <nnx/eval/lazy_folding.hpp>
#include <numeric>

#include "support.hpp"

namespace nnx::test {

TEST_CASE("a lazy constant has the same bytes as the eagerly computed op") {
  const named_tensors samples =
      make_sample_feeds({{"w", {element_type::f32, dims{300, 7, 130}}}, {"s", {element_type::f32, dims{300, 1, 1}}}});
  const tensor& weights = samples[0].content;
  const vec<std::pair<op, tensors>> cases{{ops::mul, {weights, samples[1].content}},
                                          {ops::transpose{{0, 2, 1}}, {weights}},
                                          {ops::transpose{{2, 0, 1}}, {weights}},
                                          {ops::concat{1}, {weights, weights}}};
  for (const auto& [operation, inputs] : cases) {
    const tensor eager = run_node(operation, inputs)[0];
    const tensor lazy = fold_op(operation, inputs, fact(eager).type());
    CHECK(lazy.bytes().is_lazy());
    CHECK(are_identical(lazy, eager));
    CHECK(lazy.bytes().slice(70'001, 300'003).materialize().text() == eager.bytes().slice(70'001, 300'003).text());
  }
}

TEST_CASE("a chain of lazy ops gives the same bytes for any block size") {
  const auto fold_lazily = [](const op& operation, const tensors& inputs) {
    return fold_op(operation, inputs, fact(run_node(operation, inputs)[0]).type());
  };
  const scratch_directory directory;
  // The last shape is too large to stay resident, so it is transposed in bands.
  for (const integers& shape : {integers{3, 3, 48, 80}, integers{1, 1, 333, 401}, integers{1, 37, 11, 10'400}}) {
    const tensor x = tensor::of(shape, make_index_range(0, product(shape))).as(element_type::i32);
    const tensor condition = tensor::list(make_index_range(0, shape[3])).as(element_type::boolean);
    const tensor else_value = tensor::scalar<int32_t>(-1);
    const ops::transpose transpose_op{{3, 2, 0, 1}};
    const tensor selected = run_node(ops::select{}, {condition, x, else_value})[0];
    const tensor lazy = fold_op(transpose_op, {fold_op(ops::select{}, {condition, x, else_value}, fact(x).type())},
                                {x.element(), to_dims(permute(shape, transpose_op.permutation))});
    destination(directory / "weights").write([&](sink& out) { lazy.bytes().write_to(out); });
    CHECK((map_file(directory / "weights").text() == run_node(transpose_op, {selected})[0].bytes().text()));
    const tensor expanded =
        fold_op(ops::expand{}, {condition, tensor::list(shape)}, {condition.element(), to_dims(shape)});
    CHECK(are_identical(expanded, kernel::broadcast_to(condition, shape)));
    if (shape[3] < 1000)
      CHECK(are_identical(fold_lazily(ops::transpose{invert_permutation(transpose_op.permutation)}, {lazy}), selected));
  }
}

TEST_CASE("lazy transposition and addition of mapped weights are correct at every size") {
  const scratch_directory directory;
  const auto transpose_lazily = [](const tensor& x, const integers& permutation) {
    return fold_op(ops::transpose{permutation}, {x}, {x.element(), to_dims(permute(x.shape(), permutation))});
  };
  // A small tensor, one with long contiguous runs, and one whose rows are each larger than a band.
  for (const integers& shape : {integers{1, 70, 300}, integers{1, 1400, 3001}, integers{2050, 2050, 2}}) {
    const tensor_buffer buffer(element_type::i32, shape);
    std::iota(buffer.data<int32_t>(), buffer.data<int32_t>() + buffer.element_count(), 0);
    destination(directory / "in").write([&](sink& out) { buffer.result().bytes().write_to(out); });
    const tensor x(element_type::i32, shape, map_file(directory / "in"));
    const tensor addend = tensor::list(make_index_range(0, shape[1])).as(element_type::i32);
    const tensor transposed = transpose_lazily(x, {2, 0, 1});
    const tensor sum = fold_op(ops::add, {transposed, addend}, fact(transposed).type());
    const tensor expected = run_node(ops::add, {kernel::transpose(x, {2, 0, 1}), addend})[0];
    destination(directory / "out").write([&](sink& out) { sum.bytes().write_to(out); });
    CHECK((map_file(directory / "out").text() == expected.bytes().text()));
    const tensor restored = transpose_lazily(sum, {1, 2, 0});
    CHECK(restored.bytes().cost() == 1);
    CHECK(are_identical(restored, kernel::transpose(expected, {1, 2, 0})));
  }
}

}  // namespace nnx::test

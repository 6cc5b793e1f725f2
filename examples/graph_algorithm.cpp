// A pass on a Boost.Graph algorithm: how many ops lie between an input and each output, at least.
#include <boost/graph/breadth_first_search.hpp>
#include <iostream>
#include <nnx/formats/onnx.hpp>
#include <nnx/pipeline.hpp>

using namespace nnx;

struct note_distances {
  using dialect = any_dialect;
  static constexpr std::string_view name = "note_distances";

  template <class Traits>
  void operator()(graph<Traits>& model, report& conversion_report) const {
    for (const port& in : model.inputs()) {
      std::vector<size_t> distances(model.size());
      const auto record = boost::record_distances(distances.data(), boost::on_tree_edge());
      boost::breadth_first_search(model.adjacency(), in.value.node, boost::visitor(boost::make_bfs_visitor(record)));
      for (const port& out : model.outputs())
        conversion_report.note(
            cat(quote(out.name), " is ", count_of(distances[out.value.node], "op"), " from ", quote(in.name)));
    }
  }
};

int main(int argc, char** argv) try {
  require(argc == 2, "usage: graph_algorithm MODEL.onnx");
  report conversion_report;
  pipeline<onnx_reader, note_distances>{}(argv[1], conversion_report);
  std::cout << join(conversion_report.notes, "\n") << '\n';
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

// The program that docs/tutorial.md builds: an op, a fusion pass, and a writer for a small vector machine.
#include <iostream>
#include <nnx/formats/common/export.hpp>
#include <nnx/passes/rewrite.hpp>
#include <nnx/pipeline.hpp>
#include <nnx/trace.hpp>

using namespace nnx;

namespace tutorial {

/// `multiply_add(a, b, c)` is `a * b + c`.
struct multiply_add {
  static constexpr std::string_view name = "multiply_add";
  static constexpr op_kind kind = op_kind::elementwise;

  values decompose(const call& in) const { return {in[0] * in[1] + in[2]}; }
};

struct fuse_multiply_add {
  static constexpr std::string_view op_names = "add";

  patch operator()(const node_call& node) const {
    for (const size_t index : {0, 1}) {
      const value product = node[index];
      const value addend = node[1 - index];
      if (ops::mul.made(product) && has_one_use(product))
        return {make(multiply_add{}, {product.input(0), product.input(1), addend})};
    }
    return {};
  }
};

struct instruction {
  std::string mnemonic;
};

struct machine_traits {
  using op = instruction;
  static constexpr std::string_view name = "machine";

  static std::string_view name_of(const op& operation) { return operation.mnemonic; }
  static vec<std::string> attributes_of(const op& /*operation*/) { return {}; }
  static std::string legal_name(const std::string& text) { return is_identifier(text) ? text : "t"; }
};

struct machine_target {
  using traits = machine_traits;

  void check_value(const tensor_type& type) const {
    if (type.element != element_type::f32) decline("the machine computes in f32, not ", type.element);
  }

  values apply(const export_call<traits>& node) const {
    if (node.as<multiply_add>() != nullptr) return node.emit({"FMA"}, node.inputs());
    if (ops::max.made(node.output())) return node.emit({"MAX"}, node.inputs());
    return {};
  }
};

struct machine_writer {
  using dialect = machine_traits;
  static constexpr std::string_view name = "write";

  graph<dialect> lower(core_graph model, report& conversion_report) const {
    return export_graph(machine_target{}, model, conversion_report);
  }

  void write(graph<dialect> model, const destination& output, report& conversion_report) const {
    conversion_report.renamed_ports = assign_names(model);
    conversion_report.target_ops = op_count(model);
    const std::string listing = to_text(model, {.types = false, .max_value_count = INT64_MAX});
    output.write([&](sink& out) { out.write(bytes_of(listing)); });
  }
};

void build_network(builder& model) {
  const value x = model.input("x", {element_type::f32, dims{2}});
  const value scale = model.constant(tensor::list<float>({2, 3}));
  model.output("y", ops::relu(x * scale + 1));
}

}  // namespace tutorial

int main() try {
  using namespace tutorial;
  const std::vector<std::byte> bytes = pipeline{trace{build_network}, rewrite<fuse_multiply_add>{}, machine_writer{}}();
  std::cout << blob::borrow(bytes).text();
} catch (const std::exception& cause) {
  std::cerr << cause.what() << '\n';
  return 1;
}

#include <nnx/formats/common/export.hpp>
#include <nnx/passes/rewrite.hpp>
#include <nnx/pipeline.hpp>
#include <nnx/trace.hpp>

using namespace nnx;

struct non_const_rule {
  patch operator()(const node_call& node);
};

struct pass_without_graph {
  using dialect = core_traits;
  void operator()(report& conversion_report) const;
};

struct writer_without_report {
  using dialect = core_traits;
  void write(core_graph model, const destination& output) const;
};

struct target_without_apply {
  using traits = core_traits;
  void check_value(const tensor_type& type) const;
};

void run_stage(core_graph& model, report& conversion_report) { STATEMENT; }

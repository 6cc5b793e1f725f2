#pragma once

#include <nnx/ir/builder_interface.hpp>

namespace nnx::detail {

/// Builds the decomposition of `operation` and returns its outputs. Throws `unsupported` if there is none.
inline values decompose_op(const op& operation, const call& in) {
  values results;
  operation.decompose(in, results);
  if (results.empty()) decline("op ", quote(operation.name()), " has no decomposition");
  return results;
}

/// Decomposes `operation` in a scratch graph to obtain the types of its outputs or, with `folding::all`, their data.
inline facts infer_through_decomposition(const op& operation, const operands& in, folding mode,
                                         budget* remaining_budget) {
  core_graph scratch;
  builder build(scratch, mode);
  build.remaining_budget = remaining_budget;
  values inputs;
  for (const fact* input : in.all()) {
    if (input == nullptr) {
      inputs.emplace_back();
    } else {
      inputs.push_back(input->constant ? build.constant(input->constant) : build.input({}, *input));
    }
  }
  facts results;
  for (const value& result : decompose_op(operation, call(build, inputs, in.bodies())))
    results.push_back(result ? result.known() : fact());
  return results;
}

}  // namespace nnx::detail

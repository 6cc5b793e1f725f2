#pragma once

#include "common.hpp"
#include "json_output.hpp"

namespace nnx::cli {

inline permutations_by_name read_permutations(const std::string& report_path) {
  permutations_by_name permutations;
  if (report_path.empty()) return permutations;
  const json document = json::parse(map_file(report_path).text());
  for (const auto& [name, axes] : document.at("permutations").items()) {
    for (const json& axis : axes) permutations[name].push_back(axis.get<int64_t>());
  }
  return permutations;
}

inline std::string format_verdict(const signature_verdict& entry) {
  const std::string heading = entry.key ? cat("signature ", quote(*entry.key), ": ") : "";
  if (!entry.result) return heading + "nnx cannot evaluate it\n";
  const verdict& result = *entry.result;
  const std::string conclusion =
      result ? cat("the models agree on ", count_of(result.compared_output_count, "output"), evaluator_remark)
             : result.mismatch_message;
  return cat(format_verified_inputs(result.inputs, ""), to_text(result.layers), heading, conclusion, "\n");
}

inline int run_verify_command(const command_line_arguments& arguments) {
  const source reference = open_first_model(arguments);
  const source candidate = open_model(arguments.other_model_path, arguments.options.to, "--to");
  const permutations_by_name permutations = read_permutations(arguments.report_path);
  const auto compare_models = [&] {
    return compiled::verify_models(reference, candidate, arguments.options, permutations);
  };
  int status = exit_success;
  for (const signature_verdict& entry : run_with_progress("verify", compare_models)) {
    print_text(format_verdict(entry));
    if (entry.result && !*entry.result) status = exit_refused;
  }
  return status;
}

}  // namespace nnx::cli

#pragma once

#include <fstream>
#include <nnx/eval/verify.hpp>
#include <nnx/formats/common/descriptor.hpp>

#include "bundle.hpp"

/// What the fuzzer does with an input, and the unit tests with what it found.
namespace nnx::fuzz {

/// A bundle's files in a temporary directory.
class unpacked_model {
 public:
  explicit unpacked_model(std::string_view bytes) {
    for (const bundled_file& file : unbundle(bytes)) {
      if (model_name_.empty()) model_name_ = *std::filesystem::path(file.name).begin();
      std::error_code ignored;
      std::filesystem::create_directories((directory_.path() / file.name).parent_path(), ignored);
      std::ofstream(directory_.path() / file.name) << file.content;
    }
  }

  std::filesystem::path path() const { return directory_.path() / model_name_; }
  /// No bundled name starts with a dash.
  std::filesystem::path get_output_path(const runtime_format& writer) const {
    return directory_.path() / cat("-out", split_text(writer.extensions, ' ')[0]);
  }

 private:
  temporary_directory directory_;
  std::filesystem::path model_name_;
};

/// A valid model may need any amount of work, which the fuzzer would report as a timeout.
inline void evaluate_with_limits(const core_graph& model) {
  constexpr int64_t max_input_size = 1 << 16;
  constexpr int64_t dynamic_size = 3;
  vec<std::pair<std::string, tensor_type>> inputs;
  for (const port& in : model.inputs()) {
    const tensor_type& type = model[in.value].known;
    if (type.has_rank() && (type.rank() > 8 || check_shape(type.shape()) > max_input_size)) return;
    inputs.emplace_back(in.name, type);
  }
  evaluate(model, make_sample_feeds(inputs, dynamic_size), {.limit = {.iterations = 100, .work = 1 << 24}});
}

}  // namespace nnx::fuzz

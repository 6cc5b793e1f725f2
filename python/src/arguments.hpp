#pragma once

#include <nanobind/stl/filesystem.h>

#include "errors.hpp"

/// Reads the arguments of the module's functions. nnx/_core.pyi has their Python types. Each function needs the GIL.
namespace nnx::python {

/// Keeps a `bytes` object alive for as long as any tensor is a view of it.
class python_bytes_store final : public byte_store {
 public:
  explicit python_bytes_store(nb::bytes owner)
      : owner_(std::move(owner)), data_(static_cast<const std::byte*>(owner_.data())) {}
  ~python_bytes_store() override {
    const nb::gil_scoped_acquire gil;
    owner_.reset();
  }

  const std::byte* data() const override { return data_; }

 private:
  nb::bytes owner_;
  const std::byte* data_;
};

inline source read_location(nb::handle location) {
  if (!nb::isinstance<nb::bytes>(location)) return nb::cast<std::filesystem::path>(location);
  const auto content = nb::borrow<nb::bytes>(location);
  return blob(std::make_shared<python_bytes_store>(content), content.size());
}

inline convert_options read_options(nb::handle entries) {
  vec<option_assignment> assignments;
  for (const nb::handle entry : entries) {
    assignments.push_back({read_string(entry.attr("name")), read_string(entry.attr("text"))});
    if (!entry.attr("arrays").is_none()) assignments.back().arrays = read_named_tensors(entry.attr("arrays"));
  }
  // An option may name a large file of arrays.
  const nb::gil_scoped_release released_gil;
  convert_options options = translate_exceptions([&] { return compiled::parse_options(assignments); });
  if (calibration* data = options.precision.find_calibration())
    data->progress = [](size_t done, size_t total) { report_progress("calibrating", done, total); };
  return options;
}

inline permutations_by_name read_permutations(const nb::dict& reported) {
  permutations_by_name permutations;
  for (const auto [name, axes] : reported) {
    for (const nb::handle axis : axes) permutations[read_string(name)].push_back(nb::cast<int64_t>(axis));
  }
  return permutations;
}

/// Calls `RuntimePool.call`, and passes the runtime's name and the result to `read_result`.
inline void call_runtime(nb::handle pool, const char* function, const runtime_request& request,
                         function_ref<void(nb::handle, nb::handle)> read_result) {
  throw_if_stopped();
  const nb::gil_scoped_acquire gil;
  try {
    nb::dict options;
    for (const auto& [name, text] : request.options) options[make_string(name)] = make_string(text);
    const nb::object response =
        pool.attr("call")(function, make_string(request.description), make_string(request.format_name), request.path,
                          options, make_arrays(request.feeds), make_strings(request.output_names),
                          request.has_cut_inputs, request.has_cut_outputs);
    read_result(response[0], response[1]);
  } catch (const nb::python_error& cause) {
    throw callback_error(cause);
  }
}

/// Returns nothing if `pool` is None. It must outlive the result.
inline std::optional<runtime_verification_options> read_runtime_pool(nb::handle pool) {
  if (pool.is_none()) return std::nullopt;
  runtime_verification_options options;
  options.runtimes.run_model = [pool](const runtime_request& request) {
    tensors results;
    call_runtime(pool, "run_model", request, [&](nb::handle /*runtime_name*/, nb::handle arrays) {
      for (const nb::handle array : arrays) results.push_back(read_tensor(array));
    });
    return results;
  };
  options.runtimes.measure_latency = [pool](const runtime_request& request) {
    latency_measurement latency;
    call_runtime(pool, "measure_latency", request, [&](nb::handle runtime_name, nb::handle seconds) {
      latency = {read_string(runtime_name), nb::cast<double>(seconds)};
    });
    return latency;
  };
  if (const nb::object directory = pool.attr("reproducer_directory"); !directory.is_none())
    options.reproducer_directory = nb::cast<std::filesystem::path>(directory);
  return options;
}

}  // namespace nnx::python

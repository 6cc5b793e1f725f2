#pragma once

#include <nnx/graph/name_index.hpp>
#include <nnx/passes/pass.hpp>
#include <nnx/support/function_ref.hpp>

/// A TFLite file or a SavedModel can have several signatures. Each is converted as a graph of its own, the default one
/// first, and the writer stores their shared weights once.
namespace nnx {

/// Decides how an error in a signature other than the first is handled.
struct signature_policy {
  /// If set, the signature is dropped and listed in this report. If null, the error propagates; a conversion to the
  /// source format uses that, because it must keep every signature.
  report* drop_report = nullptr;

  /// Runs `job` for the signature at `index`. Returns false if that signature is dropped.
  bool try_run(size_t index, const std::string& key, detail::function_ref<void()> job) const {
    if (index == 0) {
      job();
      return true;
    }
    const detail::observer_pause pause;  // an observer sees only the first signature
    constexpr std::string_view remedy = "To convert one signature and drop the others, use --signature.";
    try {
      detail::translate_exceptions(job);
      return true;
    } catch (const refusal& cause) {
      if (drop_report == nullptr) throw refusal("convert the signature " + quote(key), cause.blockers(), remedy);
    } catch (const error& cause) {
      if (drop_report == nullptr) fail("in the signature ", quote(key), ": ", cause.what(), "\n", remedy);
    }
    drop_report->note_dropped(cat("the signature ", quote(key), ", which cannot be converted (--signature shows why)"));
    return false;
  }
};

namespace detail {

template <class Stage>
concept multi_signature_reader = requires { &Stage::read_signatures; };

template <class Stage>
concept multi_signature_writer = requires { &Stage::write_signatures; };

/// A list that has `model` as its only signature.
template <class Traits>
vec<graph<Traits>> make_signature_list(graph<Traits> model) {
  vec<graph<Traits>> signatures;
  signatures.push_back(std::move(model));
  return signatures;
}

/// The signature with `key`, or null.
template <class Traits>
const graph<Traits>* find_signature(const vec<graph<Traits>>& signatures, std::string_view key) {
  for (const graph<Traits>& model : signatures) {
    if (model.info.signature_key == key) return &model;
  }
  return nullptr;
}

inline constexpr std::string_view default_signature_key = "serving_default";

/// The key to write for each signature. A graph without a key gets the default one, made unique.
template <class Traits>
vec<std::string> get_signature_keys(const vec<graph<Traits>>& signatures) {
  name_pool used_keys;
  for (const graph<Traits>& model : signatures) used_keys.reserve(model.info.signature_key);
  vec<std::string> keys;
  for (const graph<Traits>& model : signatures) {
    const std::string& key = model.info.signature_key;
    keys.push_back(key.empty() ? used_keys.make_unique_name(std::string(default_signature_key)) : key);
  }
  return keys;
}

/// Whether a port reads or updates state. Such ports are in the graph, but not in the signature.
inline bool is_state_port(const port& model_port) {
  return model_port.initial_value || !model_port.updated_input.empty();
}

/// Applies `convert` to each signature. A signature that `policy` drops has no result.
template <class To, class From>
vec<graph<To>> transform_signatures(vec<graph<From>> signatures, const signature_policy& policy,
                                    std::type_identity_t<function_ref<graph<To>(graph<From>)>> convert) {
  vec<graph<To>> results;
  for (size_t i = 0; i < signatures.size(); ++i) {
    const std::string key = signatures[i].info.signature_key;
    policy.try_run(i, key, [&] { results.push_back(convert(std::move(signatures[i]))); });
  }
  return results;
}

/// Runs a pass on each signature. A pass that names ports has `for_signature(signatures, index)`, which returns the
/// pass to run on that signature, or nothing if the signature is dropped.
template <class Pass, class Traits>
void run_on_signatures(const Pass& pass, vec<graph<Traits>>& signatures, signature_policy policy,
                       report& conversion_report) {
  if constexpr (requires { Pass::is_required_for_every_signature; }) policy = {};
  for (size_t i = 0; i < signatures.size();) {
    const std::string key = signatures[i].info.signature_key;
    bool succeeded = false;
    if constexpr (requires { pass.for_signature(signatures, i); }) {
      if (const std::optional<Pass> specialized = pass.for_signature(signatures, i)) {
        succeeded = policy.try_run(i, key, [&] { run_pass(*specialized, signatures[i], conversion_report); });
      } else {
        conversion_report.note_dropped(cat("the signature ", quote(key), ", which the pass ", Pass::name, " omits"));
      }
    } else {
      succeeded = policy.try_run(i, key, [&] { run_pass(pass, signatures[i], conversion_report); });
    }
    if (succeeded) {
      ++i;
    } else {
      signatures.erase(&signatures[i]);
    }
  }
}

template <class Traits>
bool has_port(const graph<Traits>& model, std::string_view name) {
  return std::ranges::contains(model.inputs(), name, &port::name) ||
         std::ranges::contains(model.outputs(), name, &port::name);
}

/// Whether an option for the port `name` applies to the signature at `index`. If no signature has such a port, it
/// applies to the first, whose pass then reports the unknown name.
template <class Traits>
bool is_port_of_signature(std::string_view name, const vec<graph<Traits>>& signatures, size_t index) {
  const auto has_name = [&](const graph<Traits>& model) { return has_port(model, name); };
  return has_name(signatures[index]) || (index == 0 && std::ranges::none_of(signatures, has_name));
}

/// Records the op count of the source model, and the reader's notes, in the report.
template <class Traits>
void report_source_model(const vec<graph<Traits>>& signatures, report& conversion_report) {
  conversion_report.source_ops = 0;
  for (const graph<Traits>& model : signatures) {
    conversion_report.source_ops += op_count(model);
    for (const std::string& text : model.info.notes) conversion_report.note(text);
  }
}

inline std::string join_quoted(vec<std::string> names) {
  for (std::string& name : names) name = quote(name);
  return join(names, ", ");
}

/// For a reader that reads only the signature in `info`: adds the other `keys` to `info.omitted_content`.
inline void omit_other_signatures(model_info& info, const vec<std::string>& keys) {
  vec<std::string> other_keys;
  for (const std::string& key : keys) {
    if (key != info.signature_key) other_keys.push_back(key);
  }
  if (other_keys.empty()) return;
  const std::string reason = info.signature_key.empty() ? "" : cat("only ", quote(info.signature_key), " is read; ");
  info.omitted_content.push_back(cat(other_keys.size() == 1 ? "the signature " : "the signatures ",
                                     join_quoted(other_keys), " (", reason, "--signature selects another)"));
}

inline void check_signature_count(size_t count) {
  constexpr size_t max_signature_count = 256;
  if (count > max_signature_count)
    fail("the model has ", count, " signatures; the maximum is ", max_signature_count, "; select one with --signature");
}

}  // namespace detail

}  // namespace nnx

#pragma once

#include "arrays.hpp"
#include "runtime_verification.hpp"

/// Exceptions between the library and the classes of nnx/_errors.py.
namespace nnx::python {

/// Carries an exception of a Python callback through the library, which lets only an `error` pass unchanged.
class callback_error : public error {
 public:
  explicit callback_error(const nb::python_error& cause)
      : error(read_string(nb::str(cause.value()))), cause_(std::current_exception()) {}

  [[noreturn]] void rethrow_cause() const { std::rethrow_exception(cause_); }

 private:
  std::exception_ptr cause_;
};

template <class... Details>
void set_python_error(const char* class_name, const error& cause, const Details&... details) {
  const nb::object type = nb::module_::import_("nnx._errors").attr(class_name);
  PyErr_SetObject(type.ptr(), type(make_string(cause.what()), details...).ptr());
}

inline void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const callback_error& carrier) {
    try {
      carrier.rethrow_cause();
    } catch (nb::python_error& cause) {
      cause.restore();
    }
  } catch (const refusal& refused) {
    nb::list blockers;
    for (const auto& [where, cause] : refused.blockers())
      blockers.append(nb::make_tuple(make_string(where), make_string(cause)));
    set_python_error("RefusalError", refused, blockers);
  } catch (const verification_error& mismatch) {
    const std::optional<divergence>& first = mismatch.get_divergence();
    if (!first) return set_python_error("VerificationError", mismatch);
    set_python_error("VerificationError", mismatch, make_string(first->tensor_name),
                     make_strings(first->node_descriptions[0]), make_strings(first->node_descriptions[1]));
  } catch (const option_error& cause) {
    set_python_error("OptionError", cause);
  } catch (const error& cause) {
    set_python_error("Error", cause);
  }
}

}  // namespace nnx::python

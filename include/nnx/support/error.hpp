#pragma once

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <nnx/support/text.hpp>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace nnx {

/// The base class of every exception that nnx reports.
class error : public std::runtime_error {
 public:
  /// Escapes the control characters of `message`, except line breaks, so it is safe to print even if it quotes a model.
  explicit error(std::string_view message) : std::runtime_error(detail::escape_control_characters_by_line(message)) {}
};

/// The model is valid, but the rule that throws this cannot convert the node. The importer and the exporter catch it
/// and try an alternative, such as constant folding or decomposition.
class unsupported : public error {
 public:
  using error::error;
};

/// Throws `error` with the message `cat(arguments...)`. It is for invalid input and failed I/O.
template <class... Arguments>
[[noreturn]] void fail(const Arguments&... arguments) {
  throw error(detail::concatenate_arguments({arguments...}));
}

/// Throws `unsupported` with the message `cat(arguments...)`. A rule calls it for a valid node that it cannot convert.
template <class... Arguments>
[[noreturn]] void decline(const Arguments&... arguments) {
  throw unsupported(detail::concatenate_arguments({arguments...}));
}

/// Throws `error` for a broken invariant, which is a defect of nnx or of a host's rule and not of the model.
template <class... Arguments>
[[noreturn]] void fail_internal(const Arguments&... arguments) {
  fail("internal error: ", arguments...);
}

/// Throws `error` with `message` unless `condition` holds. For a message that contains values, use `fail`.
inline void require(bool condition, const char* message) {
  if (!condition) throw error(message);
}

namespace detail {

/// Ends the message of `decline_dynamic_shape`. The exporter replaces it by a hint that it has verified.
inline constexpr std::string_view static_shape_remedy = "; fix the inputs' shapes with --shape";

/// As `decline`, if the cause is a dynamic dimension or an unknown rank.
template <class... Arguments>
[[noreturn]] void decline_dynamic_shape(const Arguments&... arguments) {
  decline(arguments..., static_shape_remedy);
}

/// Throws `error` with the message "cannot `action` `path`", followed by the description of `errno`.
[[noreturn]] inline void fail_with_errno(std::string_view action, const std::filesystem::path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail("cannot ", action, " ", quote(path.native()), ": ", cause);
}

/// Returns the result of `job`, and rethrows any standard exception from it as an `error`.
template <class Job>
auto translate_exceptions(const Job& job) {
  try {
    return job();
  } catch (const error&) {
    throw;
  } catch (const std::bad_alloc&) {
    fail("there is not enough memory");
  } catch (const std::logic_error& cause) {
    fail_internal(cause.what());
  } catch (const std::exception& cause) {
    fail(cause.what());
  }
}

[[noreturn, gnu::cold]] inline void throw_overflow(int64_t a, const char* operator_symbol, int64_t b) {
  fail("the size computation ", a, " ", operator_symbol, " ", b, " overflows 64 bits");
}

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw_overflow(a, "+", b);
  return sum;
}

inline int64_t checked_subtract(int64_t a, int64_t b) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(a, b, &difference)) throw_overflow(a, "-", b);
  return difference;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw_overflow(a, "*", b);
  return product;
}

}  // namespace detail

}  // namespace nnx

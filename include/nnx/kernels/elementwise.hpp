#pragma once

#include <cstdint>
#include <nnx/kernels/strided.hpp>
#include <string_view>
#include <type_traits>

/// The inner loops of elementwise ops, instantiated for each compute type from a stateless function object.
namespace nnx::detail {

using unary_loop = void (*)(const void* x, void* out, int64_t count);
/// `a_step` and `b_step` are strides in elements; 0 broadcasts a scalar.
using binary_loop = void (*)(const void* a, int64_t a_step, const void* b, int64_t b_step, void* out, int64_t count);

template <class T, class Function>
void run_unary(const void* x, void* out, int64_t count) {
  using result = std::conditional_t<std::is_same_v<decltype(Function{}(T{})), bool>, bool, T>;
  for (int64_t i = 0; i < count; ++i)
    static_cast<result*>(out)[i] = static_cast<result>(Function{}(static_cast<const T*>(x)[i]));
}

template <class T, class Function>
void run_binary(const void* left, int64_t a_step, const void* right, int64_t b_step, void* target, int64_t count) {
  using result = std::conditional_t<std::is_same_v<decltype(Function{}(T{}, T{})), bool>, bool, T>;
  const auto* a = static_cast<const T*>(left);
  const auto* b = static_cast<const T*>(right);
  auto* out = static_cast<result*>(target);
  // Separate loops with constant strides let the compiler vectorize the common cases.
  if constexpr (std::is_same_v<T, float>) {
    if (a_step == 1 && b_step == 1) {
      for (int64_t i = 0; i < count; ++i) out[i] = Function{}(a[i], b[i]);
      return;
    }
    if (a_step == 1 && b_step == 0) {
      const T scalar_b = *b;
      for (int64_t i = 0; i < count; ++i) out[i] = Function{}(a[i], scalar_b);
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<result>(Function{}(a[i * a_step], b[i * b_step]));
}

/// One inner loop per compute type. It is null for a type that the function does not support.
template <class Loop>
struct typed_loops {
  Loop f32 = nullptr, f64 = nullptr, i64 = nullptr, u64 = nullptr;

  /// Combines the floating-point loops of this set with the integer loops of `integer_loops`.
  constexpr typed_loops operator|(const typed_loops& integer_loops) const {
    return {f32, f64, integer_loops.i64, integer_loops.u64};
  }

  /// Returns the loop for `stored` elements. If there is none, throws `unsupported` and names the op `name`.
  Loop select_loop(element_type stored, std::string_view name) const {
    Loop loop = nullptr;
    switch (kernel::get_compute_type(stored)) {
      case element_type::f32: loop = f32; break;
      case element_type::f64: loop = f64; break;
      case element_type::i64: loop = i64; break;
      default: loop = u64;
    }
    if (loop == nullptr) decline(name, " does not take elements of type ", stored);
    return loop;
  }
};

template <class Function>
constexpr auto make_float_loops(Function /*function*/) {
  if constexpr (std::is_invocable_v<Function, float>) {
    return typed_loops<unary_loop>{&run_unary<float, Function>, &run_unary<double, Function>};
  } else {
    return typed_loops<binary_loop>{&run_binary<float, Function>, &run_binary<double, Function>};
  }
}

template <class Function>
constexpr auto make_integer_loops(Function /*function*/) {
  if constexpr (std::is_invocable_v<Function, int64_t>) {
    return typed_loops<unary_loop>{nullptr, nullptr, &run_unary<int64_t, Function>,
                                   &run_unary<std::uint64_t, Function>};
  } else {
    return typed_loops<binary_loop>{nullptr, nullptr, &run_binary<int64_t, Function>,
                                    &run_binary<std::uint64_t, Function>};
  }
}

/// Returns integer loops that compute on signed elements as unsigned, because signed overflow is undefined in C++.
template <class Function>
constexpr auto make_unsigned_loops(Function function) {
  auto loops = make_integer_loops(function);
  loops.i64 = loops.u64;
  return loops;
}

template <class Function>
constexpr auto make_numeric_loops(Function function) {
  return make_float_loops(function) | make_integer_loops(function);
}

}  // namespace nnx::detail

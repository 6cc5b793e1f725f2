#pragma once

#include <type_traits>

namespace nnx::detail {

template <class Signature>
class function_ref;

/// A callback parameter that refers to its callable, like C++26's `std::function_ref`. It instantiates two functions
/// for each callable, where `std::function` instantiates about twenty, and it never allocates. Do not store one.
template <class Result, class... Arguments>
class function_ref<Result(Arguments...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<std::remove_cvref_t<Callable>, function_ref>)
  function_ref(Callable&& callable)  // NOLINT(bugprone-forwarding-reference-overload): constrained above
      : callable_(const_cast<void*>(reinterpret_cast<const void*>(&callable))),
        invoke_(&invoke<std::remove_reference_t<Callable>>) {}

  Result operator()(Arguments... arguments) const { return invoke_(callable_, static_cast<Arguments&&>(arguments)...); }

 private:
  template <class Callable>
  static Result invoke(void* callable, Arguments&&... arguments) {
    return static_cast<Result>((*reinterpret_cast<Callable*>(callable))(static_cast<Arguments&&>(arguments)...));
  }

  void* callable_;
  Result (*invoke_)(void*, Arguments&&...);
};

}  // namespace nnx::detail

#pragma once

#include <nnx/ir/builder.hpp>

/// PyTorch's type promotion.
namespace nnx::formats::pytorch {

/// Orders an absent type, booleans, integers and floats.
inline int get_type_category(element_type element) {
  if (element == element_type::unknown) return 0;
  if (element == element_type::boolean) return 1;
  return is_float(element) ? 3 : 2;
}

/// As `torch.promote_types`. Either type may be `unknown`.
inline element_type promote_types(element_type a, element_type b) {
  if (get_type_category(a) != get_type_category(b)) return get_type_category(a) > get_type_category(b) ? a : b;
  if (is_lossless_cast(a, b)) return a;
  if (is_lossless_cast(b, a)) return b;
  if (is_float(a)) return element_type::f32;
  return std::max(bit_width(a), bit_width(b)) == 8 ? element_type::i16 : element_type::i64;
}

/// As `torch.result_type`. A scalar tensor counts only if its category is above that of all tensors with axes, and a
/// Python number only if its category is above that of all tensors.
class type_promotion {
 public:
  void add(value x, bool is_python_number) {
    if (is_python_number) {
      numbers_ = promote_types(numbers_, is_float(x.element()) ? element_type::f32 : x.element());
    } else {
      element_type& group = x.rank() == 0 ? scalars_ : tensors_;
      group = promote_types(group, x.element());
    }
  }

  element_type get_result() const {
    element_type result = tensors_;
    for (const element_type lower_priority : {scalars_, numbers_}) {
      if (get_type_category(lower_priority) > get_type_category(result)) result = lower_priority;
    }
    return result;
  }

 private:
  element_type tensors_ = element_type::unknown;
  element_type scalars_ = element_type::unknown;
  element_type numbers_ = element_type::unknown;
};

}  // namespace nnx::formats::pytorch

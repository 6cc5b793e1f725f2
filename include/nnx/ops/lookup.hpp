#pragma once

#include <cstdint>
#include <nnx/ops/indexing.hpp>

namespace nnx {

/// Builds a table lookup, as a binary search. Each element of the integer tensor `x` that equals `keys[i]` becomes
/// `entries[i]`, and any other becomes `default_value`. `keys` and `entries` are lists of equal length.
inline value make_lookup(value x, const tensor& keys, value entries, value default_value) {
  if (!is_signed_integer(x.element()) || keys.element() != x.element() || !is_numeric(entries.element())) {
    decline("the lookup table maps ", keys.element(), " to ", entries.element(), " and is queried with ", x.element(),
            "; nnx supports tables from signed integers to numbers");
  }
  const integers key_list = keys.to_vector<int64_t>();
  if (entries.shape() != dims{key_list.size()})
    decline("the lookup table has ", count_of(key_list.size(), "key"), ", but values of shape ", entries.shape());
  if (key_list.empty()) return make_expand(default_value, {make_shape(x)});
  const integers order =
      detail::argsort(key_list.size(), [&](int64_t a, int64_t b) { return key_list[a] < key_list[b]; });
  const integers sorted_list = detail::permute(key_list, order);
  for (size_t i = 1; i < sorted_list.size(); ++i) {
    if (sorted_list[i - 1] == sorted_list[i]) decline("the lookup table has the key ", sorted_list[i], " twice");
  }
  const value sorted_keys = x.owner().constant(tensor::list(sorted_list).as(x.element()));
  value index = x.owner().make_scalar(0, element_type::i32);
  for (int64_t length = std::ssize(order); length > 1; length -= length / 2) {
    const int64_t half_length = length / 2;
    const value middle = index + half_length;
    index = where(make_gather(sorted_keys, 0, middle) <= x, middle, index);
  }
  return where(ops::equal(make_gather(sorted_keys, 0, index), x), make_gather(make_gather(entries, 0, order), 0, index),
               default_value);
}

}  // namespace nnx

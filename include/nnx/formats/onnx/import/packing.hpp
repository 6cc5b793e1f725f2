#pragma once

#include <bit>
#include <nnx/formats/onnx/import/rule.hpp>

/// Pack and Unpack. Codes are the digits of groups, and the bits of the groups are the digits of storage words.
namespace nnx::formats::onnx {

/// A positional number of `digit_count` digits in base `radix`, with the least significant digit first.
struct digit_layout {
  int64_t radix;
  int64_t digit_count;

  value make_powers(value x) const {
    integers powers{1};
    while (std::ssize(powers) < digit_count) powers.push_back(powers.back() * radix);
    return cast_to(x.owner().make_i64_list(powers), x.element());
  }

  /// Replaces each number along the last axis of `x` by its digits.
  value split_digits(value x) const {
    const value digits = ops::floor_mod(make_unsqueeze(x, {-1}) / make_powers(x), static_cast<double>(radix));
    return make_dynamic_reshape(digits, {make_shape(x, 0, -1), make_dim(x, -1) * digit_count});
  }

  /// The inverse of `split_digits`. Zeros complete the last number.
  value merge_digits(value x) const {
    const value number_count = (make_dim(x, -1) + (digit_count - 1)) / digit_count;
    const value amounts = make_size_list(
        x.owner(), {x.owner().make_i64_list(integers(2 * x.rank() - 1)), number_count * digit_count - make_dim(x, -1)});
    const value digits =
        make_dynamic_reshape(make(ops::pad{}, {x, amounts}), {make_shape(x, 0, -1), number_count, digit_count});
    return reduced(reducer::sum, digits * make_powers(x), {-1}, /*keep_dims=*/false);
  }
};

struct packing_layout {
  packing_layout(const op& operation, element_type word_type) : word_bits{2, bit_width(word_type)} {
    constexpr int64_t max_code_width = 8;
    if (word_type != element_type::u8 && word_type != element_type::u32)
      fail("the storage type is ", word_type, "; expected u8 or u32");
    if (operation.has_attribute("bits")) {
      const int64_t bits = operation.get_int("bits");
      if (bits < 1 || bits > max_code_width) fail("bits is ", bits, "; expected 1 to ", max_code_width);
      group_codes = {int64_t{1} << bits, 1};
    } else {
      group_codes = {operation.get_int("radix"), operation.get_int("group_size")};
    }
    if (group_codes.radix < 2 || group_codes.radix > int64_t{1} << max_code_width || group_codes.digit_count < 1) {
      fail("radix is ", group_codes.radix, " and group_size is ", group_codes.digit_count,
           "; expected 2 to 256, and at least 1");
    }
    int64_t group_range = 1;
    for (int64_t i = 0; i < group_codes.digit_count; ++i)
      group_range = checked_multiply(group_range, group_codes.radix);
    group_bits = {2, std::bit_width(static_cast<std::uint64_t>(group_range - 1))};
    if (std::max(group_bits.digit_count, word_bits.digit_count) >= 32) compute_type = element_type::i64;
  }

  digit_layout group_codes{};
  digit_layout group_bits{};
  digit_layout word_bits;
  element_type compute_type = element_type::i32;
};

inline values import_pack(const source_node& node) {
  const int64_t axis = node[0].axis(node.op.get_int("axis", -1));
  const element_type word_type = node.op.get_element_type("output_type", element_type::u8);
  const packing_layout layout(node.op, word_type);
  const value groups = layout.group_codes.merge_digits(cast_to(move_axis(node[0], axis, -1), layout.compute_type));
  return {
      move_axis(cast_to(layout.word_bits.merge_digits(layout.group_bits.split_digits(groups)), word_type), -1, axis)};
}

inline values import_unpack(const source_node& node) {
  const int64_t axis = node[0].axis(node.op.get_int("axis", -1));
  const packing_layout layout(node.op, node[0].element());
  const value bits = layout.word_bits.split_digits(cast_to(move_axis(node[0], axis, -1), layout.compute_type));
  const value codes = layout.group_codes.split_digits(layout.group_bits.merge_digits(bits));
  return {move_axis(cast_to(make_slice(codes, -1, 0, cast_to_i64_list(node[1])), element_type::u8), -1, axis)};
}

inline void add_packing_rules(import_table& table) { table.add({{"Pack", import_pack}, {"Unpack", import_unpack}}); }

}  // namespace nnx::formats::onnx

#pragma once

#include <map>
#include <nnx/formats/pytorch/size_expression.hpp>
#include <nnx/formats/pytorch/traits.hpp>
#include <nnx/io/json.hpp>

/// Decodes the records of an exported program's JSON. `torch/_export/serde/schema.py` defines them.
namespace nnx::formats::pytorch {

inline constexpr int64_t schema_major_version = 8;

/// Sets the element type of `meta` from a `ScalarType` of the schema, whose numbers differ from ATen's.
inline void decode_scalar_type(int64_t number, value_meta& meta) {
  using enum element_type;
  constexpr std::array common_types{unknown, u8, i8, i16, i32, i64, f16, f32, f64, f16, f32, f64, boolean, bf16};
  constexpr std::array newer_types{u16, f8e4m3fn, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f8e8m0, u32, u64};
  constexpr int64_t first_complex_type = 9;
  constexpr int64_t first_newer_type = 28;
  if (number > 0 && number < std::ssize(common_types)) {
    meta.element = common_types[number];
    meta.is_complex = number >= first_complex_type && number < first_complex_type + 3;
  } else if (number >= first_newer_type && number < first_newer_type + std::ssize(newer_types)) {
    meta.element = newer_types[number - first_newer_type];
  } else {
    fail("a tensor has the dtype number ", number, ", which nnx does not know");
  }
}

/// Decodes `TensorMeta` records. Equal size expressions give equal dimensions.
class meta_decoder {
 public:
  meta_ptr decode(json::element record) {
    constexpr int64_t strided_layout = 7;
    if (const int64_t layout = record.at("layout").get_int(); layout != strided_layout)
      fail("a tensor has the layout number ", layout,
           "; nnx reads only dense tensors, so call to_dense() on a sparse one");
    value_meta meta;
    decode_scalar_type(record.at("dtype").get_int(), meta);
    meta.device = record["device"].get_text();
    for (const json::element size : record.at("sizes").get_items()) meta.shape.push_back(decode_size(size));
    check_shape(meta.shape);
    meta.layout = decode_layout(record);
    return std::make_shared<const value_meta>(std::move(meta));
  }

 private:
  dim decode_size(json::element size) {
    if (const json::element number = size["as_int"]) return number.get_int();
    const json::element expression = size.at("as_expr").at("expr_str");
    const auto [entry, is_new] = sizes_by_expression_.try_emplace(expression.get_text());
    if (is_new) entry->second = size_expression_parser::parse(expression.get_string());
    return entry->second;
  }

  /// Appends the value that `size` had for the example inputs. Returns false if the file has none.
  static bool append_example_value(json::element size, integers& numbers) {
    const json::element number = size["as_int"] ? size["as_int"] : size["as_expr"]["hint"]["as_int"];
    if (!number) return false;
    if (numbers.push_back(number.get_int()) < 0 || numbers.back() > max_element_count)
      fail("a tensor has the size, stride or offset ", numbers.back(), "; expected 0 to 2^48");
    return true;
  }

  static std::optional<memory_layout> decode_layout(json::element record) {
    memory_layout layout;
    integers offsets;
    bool is_known = append_example_value(record.at("storage_offset"), offsets);
    for (const json::element size : record.at("sizes").get_items())
      is_known &= append_example_value(size, layout.sizes);
    for (const json::element stride : record.at("strides").get_items())
      is_known &= append_example_value(stride, layout.strides);
    if (!is_known) return std::nullopt;
    if (layout.sizes.size() != layout.strides.size())
      fail("a tensor has the sizes ", layout.sizes, " and the strides ", layout.strides, "; expected equal counts");
    check_shape(layout.sizes);
    layout.offset = offsets[0];
    layout.has_static_offset = static_cast<bool>(record.at("storage_offset")["as_int"]);
    return layout;
  }

  std::map<std::string_view, dim> sizes_by_expression_;
};

/// Decodes one item with the tag of an `Argument`, in the singular. Returns nothing for a tag that nnx does not know.
inline std::optional<operand> decode_operand(std::string_view tag, json::element content) {
  if (tag == "as_tensor") return operand{.name = content.at("name").get_string()};
  if (tag == "as_none") return operand{};
  if (tag == "as_float") return operand{.element = element_type::f64, .real = content.get_double()};
  if (tag == "as_bool")
    return operand{element_type::boolean, content.get_bool() ? 1 : 0, content.get_bool() ? 1.0 : 0.0};
  if (is_one_of(tag, "as_int as_scalar_type as_memory_format as_layout"))
    return operand{element_type::i64, content.get_int(), static_cast<double>(content.get_int())};
  if (!is_one_of(tag, "as_sym_int as_sym_float as_sym_bool as_optional_tensor")) return std::nullopt;
  const auto [inner_tag, inner_content] = content.get_variant();
  if (inner_tag != "as_name") return decode_operand(inner_tag, inner_content);
  operand symbol{.element = element_type::i64, .name = inner_content.get_string()};
  if (tag != "as_sym_int") symbol.element = tag == "as_sym_float" ? element_type::f64 : element_type::boolean;
  return symbol;
}

/// Decodes an `Argument`. Returns nothing for one that nnx cannot represent.
inline std::optional<argument> decode_argument(json::element record) {
  const auto [tag, content] = record.get_variant();
  if (tag == "as_string") return argument{.text = content.get_string()};
  if (tag == "as_device") return argument{.text = content.at("type").get_string()};
  argument result{.is_list = content.is_array()};
  const std::string_view item_tag = tag.substr(0, tag.size() - (result.is_list ? 1 : 0));
  for (const json::element item : result.is_list ? content.get_items() : vec<json::element, 4>{content}) {
    std::optional<operand> decoded = decode_operand(item_tag, item);
    if (!decoded) return std::nullopt;
    result.items.push_back(std::move(*decoded));
  }
  return result;
}

/// Decodes a list of `Argument`s and flattens it. A value that is neither a tensor nor a number becomes `None`.
inline vec<operand> decode_flat_operands(json::element records) {
  vec<operand> operands;
  for (const json::element record : records.get_items()) {
    const std::optional<argument> decoded = decode_argument(record);
    if (decoded && !decoded->text) {
      operands.append(decoded->items.begin(), decoded->items.end());
    } else {
      operands.emplace_back();
    }
  }
  return operands;
}

/// A `Node` whose operands are still names.
struct serialized_node {
  /// The operator as the file names it, without `torch.ops.` and `.default`.
  std::string target{};
  pytorch::op op{};
  vec<operand> outputs{};
  vec<json::element> bodies{};
  /// The path of the innermost module that called the op, such as `layer1.0.conv1`.
  std::string module_path{};
};

/// `nn_module_stack` has one `key,path,class` entry for each enclosing module, with semicolons between them.
inline std::string decode_module_path(json::element metadata) {
  const json::element stack = metadata["nn_module_stack"];
  const std::string entries = stack ? stack.get_string() : "";
  const size_t start = entries.find(',', entries.rfind(';') + 1);
  const size_t end = entries.rfind(',');
  return start < end ? entries.substr(start + 1, end - start - 1) : "";
}

inline serialized_node decode_node(json::element record) {
  serialized_node result{.target = record.at("target").get_string(),
                         .outputs = decode_flat_operands(record["outputs"]),
                         .module_path = decode_module_path(record["metadata"])};
  if (constexpr std::string_view prefix = "torch.ops."; result.target.starts_with(prefix))
    result.target.erase(0, prefix.size());
  if (result.target.ends_with(".default")) result.target.erase(result.target.rfind('.'));
  result.op.is_aten = result.target.starts_with("aten.");
  result.op.name = result.target.substr(result.op.is_aten ? result.target.find('.') + 1 : 0);
  if (std::ssize(result.outputs) > max_output_count)
    fail(quote(result.target), " has ", result.outputs.size(), " outputs; the limit is ", max_output_count);
  for (const json::element input : record["inputs"].get_items()) {
    constexpr std::string_view keyword_kind = "2";
    const json::element content = input.at("arg");
    if (const json::element body = content["as_graph"]) {
      result.bodies.push_back(body.at("graph"));
    } else if (std::optional<argument> decoded = decode_argument(content)) {
      decoded->name = input.at("name").get_string();
      decoded->is_keyword = input["kind"].get_text() == keyword_kind;
      result.op.arguments.push_back(std::move(*decoded));
    } else {
      result.op.unsupported_reason = cat("nnx does not support the type ", quote(content.get_variant().first),
                                         " of the argument ", quote(input.at("name").get_string()));
    }
  }
  return result;
}

}  // namespace nnx::formats::pytorch

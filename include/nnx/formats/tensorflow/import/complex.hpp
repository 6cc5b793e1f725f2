#pragma once

#include <nnx/formats/tensorflow/import/rule.hpp>
#include <nnx/ops/fourier.hpp>

/// The core has no complex arithmetic. A complex value is a foreign node whose inputs are its real and imaginary
/// components. Rules read those inputs directly, so the node is dead unless it reaches an output.
namespace nnx::formats::tensorflow {

inline bool is_complex(element_type element) { return element == element_type::c64 || element == element_type::c128; }

struct complex_value {
  value real;
  value imaginary;

  /// A real `x` gets an imaginary component of zero.
  static complex_value from_value(value x) {
    if (!is_complex(x.element())) return {x, make_zeros_like(x)};
    if (x.is_constant()) {
      integers shape = x.sizes();
      shape.push_back(2);
      return from_pairs(x.owner().constant(
          {x.element() == element_type::c64 ? element_type::f32 : element_type::f64, shape, x.constant().bytes()}));
    }
    const auto* producer = x.get_producer_as<ops::foreign>();
    if (producer == nullptr || producer->type != "Complex" || producer->source)
      decline("nnx supports complex numbers only between the ops that create them and those that split them");
    return {x.input(0), x.input(1)};
  }

  /// `pairs` has the two components along its last axis.
  static complex_value from_pairs(value pairs) {
    return {make_gather_item(pairs, -1, 0), make_gather_item(pairs, -1, 1)};
  }
  value to_pairs() const { return make_stack({real, imaginary}, -1); }

  /// Wraps the components in a foreign node of a complex element type.
  value to_value() const {
    const facts type{{real.element() == element_type::f64 ? element_type::c128 : element_type::c64, real.shape()}};
    const ops::foreign complex_op{
        .type = "Complex", .reason = "nnx has no complex results; cut the graph before them", .declared_types = type};
    return real.owner().add_typed(complex_op, {real, imaginary}, type)[0];
  }

  complex_value make_conjugate() const { return {real, -imaginary}; }
  value make_squared_norm() const { return real * real + imaginary * imaginary; }

  complex_value operator*(const complex_value& other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
};

/// The ops that apply separately to the real and the imaginary component.
inline constexpr std::string_view linear_ops =
    "Add AddV2 AddN Sub Neg Sum Mean Identity Reshape Squeeze ExpandDims Transpose StridedSlice Slice Pad ConcatV2 "
    "Pack Unpack Split SplitV Tile BroadcastTo ReverseV2 Gather GatherV2 SelectV2 ZerosLike";

inline values apply_to_components(const import_rule& rule, const source_node& node) {
  std::array<values, 2> inputs{node.inputs(), node.inputs()};
  for (size_t i = 0; i < node.size(); ++i) {
    if (!is_complex(node[i].element())) continue;
    const complex_value components = complex_value::from_value(node[i]);
    inputs[0][i] = components.real;
    inputs[1][i] = components.imaginary;
  }
  const auto apply_rule = [&](const values& components) { return rule(node.with_inputs(components)); };
  values results = apply_rule(inputs[0]);
  const values imaginary = apply_rule(inputs[1]);
  for (size_t i = 0; i < results.size(); ++i) results[i] = complex_value{results[i], imaginary[i]}.to_value();
  return results;
}

/// Imports an op whose `rule` handles only real operands. Returns no values if the node has no complex operand, or if
/// `rule` handles complex operands itself.
inline values import_complex_op(const import_rule& rule, const source_node& node) {
  const std::string& name = node.op.name;
  const values inputs = node.inputs();
  const bool has_complex_input = std::ranges::any_of(inputs, [](const value& x) { return is_complex(x.element()); });
  if (const element_type target_type = node.op.get_type("DstT");
      name == "Cast" && (has_complex_input || is_complex(target_type))) {
    const complex_value x = complex_value::from_value(node[0]);
    if (target_type == element_type::boolean) return {x.make_squared_norm() > 0};
    const element_type component_type = target_type == element_type::c64 ? element_type::f32 : element_type::f64;
    return {is_complex(target_type)
                ? complex_value{cast_to(x.real, component_type), cast_to(x.imaginary, component_type)}.to_value()
                : cast_to(x.real, target_type)};
  }
  if (!has_complex_input || name.contains("FFT") || is_one_of(name, "Real Imag Angle Conj ComplexAbs Shape Size Rank"))
    return {};
  if (is_one_of(name, linear_ops)) return apply_to_components(rule, node);
  if (!is_one_of(name, "Mul Div RealDiv Square Exp"))
    decline("nnx does not support ", quote(name), " on complex numbers");
  const complex_value a = complex_value::from_value(node[0]);
  const complex_value b = node[1] ? complex_value::from_value(node[1]) : a;
  if (name == "Exp") {
    const value magnitude = ops::exp(a.real);
    return {complex_value{magnitude * ops::cos(a.imaginary), magnitude * ops::sin(a.imaginary)}.to_value()};
  }
  if (!name.ends_with("Div")) return {(a * b).to_value()};
  const complex_value reciprocal{b.real / b.make_squared_norm(), -b.imaginary / b.make_squared_norm()};
  return {(a * reciprocal).to_value()};
}

/// The op's name encodes the variant: I for inverse, R for a real signal, and 2D for two axes.
inline values import_fourier(const source_node& node) {
  const value signal = node[0];
  const value fft_length = node[1];
  const bool is_inverse = node.op.name.starts_with('I');
  const bool is_real = node.op.name.contains('R');
  const bool is_2d = node.op.name.ends_with("2D");
  value x = is_real && !is_inverse ? make_unsqueeze(signal, {-1}) : complex_value::from_value(signal).to_pairs();
  // `axis` is -1 or -2.
  const auto get_length = [&](int64_t axis) {
    if (!is_real) return signal.size(axis).value();
    const integers lengths = fft_length.to_integers();
    return lengths[std::ssize(lengths) + axis];
  };
  const auto transform_outer_axis = [&](value pairs) {
    return move_axis(
        make_fourier_transform(move_axis(pairs, -3, -2), {get_length(-2), is_inverse, /*one_sided=*/false}), -2, -3);
  };
  if (is_2d && is_inverse) x = transform_outer_axis(x);
  x = make_fourier_transform(x, {get_length(-1), is_inverse, is_real});
  if (is_2d && !is_inverse) x = transform_outer_axis(x);
  return {is_real && is_inverse ? make_squeeze(x, {-1}) : complex_value::from_pairs(x).to_value()};
}

inline void add_complex_rules(import_table& table) {
  add_for_each_op(table, "FFT IFFT RFFT IRFFT FFT2D IFFT2D RFFT2D IRFFT2D", import_fourier);
  table.add({
      {"Real", [](const source_node& node) { return values{complex_value::from_value(node[0]).real}; }},
      {"Imag", [](const source_node& node) { return values{complex_value::from_value(node[0]).imaginary}; }},
      {"Conj",
       [](const source_node& node) {
         return values{is_complex(node[0].element()) ? complex_value::from_value(node[0]).make_conjugate().to_value()
                                                     : node[0]};
       }},
      {"ComplexAbs",
       [](const source_node& node) {
         return values{ops::sqrt(complex_value::from_value(node[0]).make_squared_norm())};
       }},
      {"Complex",
       [](const source_node& node) {
         return values{
             complex_value{make_expand(node[0], {make_shape(node[1])}), make_expand(node[1], {make_shape(node[0])})}
                 .to_value()};
       }},
      {"Angle",
       [](const source_node& node) {
         const complex_value x = complex_value::from_value(node[0]);
         return import_atan2(call(node.owner(), {x.imaginary, x.real}));
       }},
  });
}

}  // namespace nnx::formats::tensorflow

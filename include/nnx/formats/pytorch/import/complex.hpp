#pragma once

#include <nnx/formats/pytorch/import/arithmetic.hpp>
#include <nnx/formats/pytorch/import/views.hpp>
#include <nnx/ops/fourier.hpp>

/// Complex tensors, each of which is a real tensor with an extra last axis for the real and the imaginary part.
namespace nnx::formats::pytorch {

inline bool has_complex_value(const op& operation) {
  for (const argument& source : operation.arguments) {
    for (const operand& item : source.items) {
      if (item.meta && item.meta->is_complex) return true;
    }
  }
  return std::ranges::any_of(operation.results, [](const meta_ptr& result) { return result && result->is_complex; });
}

struct complex_parts {
  value real;
  value imaginary;

  value join() const { return make_stack(broadcast_together({real, imaginary}), -1); }
  complex_parts conjugate() const { return {real, -imaginary}; }
  complex_parts operator*(const complex_parts& other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
};

inline bool is_complex_argument(const source_node& node, std::string_view name) {
  const argument* found = node.find(name);
  return found != nullptr && !found->items.empty() && found->items[0].meta && found->items[0].meta->is_complex;
}

/// The argument at `position`, in the type of the result. It may be real.
inline complex_parts get_parts(const source_node& node, size_t position) {
  const value x = node.get_as_result(node.get_name(position));
  if (!is_complex_argument(node, node.get_name(position))) return {x, make_filled_like(x, 0)};
  return {make_gather_item(x, -1, 0), make_gather_item(x, -1, 1)};
}

/// Applies `real_rule` to the real parts and then to the imaginary parts, if the op only moves or sums elements.
inline import_rule make_partwise_rule(const import_rule& real_rule, const op& operation) {
  constexpr std::string_view partwise_names =
      "_to_copy _unsafe_view alias cat chunk clone contiguous copy cumsum detach expand flatten flip index "
      "index_select "
      "lift_fresh_copy mean movedim narrow neg permute repeat reshape resolve_conj resolve_neg roll select slice "
      "slice_scatter split split_with_sizes squeeze stack sum t to transpose unbind unflatten unsqueeze view zeros "
      "zeros_like";
  const auto is_complex = [](const meta_ptr& result) { return result && result->is_complex; };
  if (!real_rule || !is_one_of(operation.get_base_name(), partwise_names) || operation.name == "view.dtype" ||
      !std::ranges::all_of(operation.results, is_complex))
    return {};
  return import_rule(std::function<values(const source_node&)>([real_rule](const source_node& node) {
    std::array<values, 2> results;
    for (const int64_t part : {0, 1}) {
      values inputs = node.inputs();
      for (const argument& source : node.op.arguments) {
        for (const operand& item : source.items) {
          if (!item.is_tensor()) continue;
          value& input = inputs[item.input_index];
          const bool is_index = is_one_of(source.name, "index indices");
          if (item.meta->is_complex) {
            input = make_gather_item(input, -1, part);
          } else if (part == 1 && !is_index) {
            input = make_filled_like(input, 0);
          }
        }
      }
      results[part] = real_rule(source_node(node.with_inputs(inputs)));
    }
    for (size_t i = 0; i < results[0].size(); ++i) results[0][i] = make_stack({results[0][i], results[1][i]}, -1);
    return results[0];
  }));
}

template <const ops::binary& Op>
value import_complex_sum(const source_node& node) {
  const complex_parts a = get_parts(node, 0);
  const complex_parts b = get_parts(node, 1);
  return complex_parts{Op(a.real, scale_by(node, "alpha", b.real)),
                       Op(a.imaginary, scale_by(node, "alpha", b.imaginary))}
      .join();
}

inline value import_complex_divide(const source_node& node) {
  const complex_parts divisor = get_parts(node, 1);
  const value magnitude = make_hypot(divisor.real, divisor.imaginary);
  const complex_parts rotated =
      get_parts(node, 0) * complex_parts{divisor.real / magnitude, -divisor.imaginary / magnitude};
  return complex_parts{rotated.real / magnitude, rotated.imaginary / magnitude}.join();
}

inline value make_polar(value magnitude, value angle) {
  return complex_parts{magnitude * ops::cos(angle), magnitude * ops::sin(angle)}.join();
}

enum class fourier_kind : std::uint8_t { complex_to_complex, real_to_complex, complex_to_real };

/// Transforms `axes` of `x`, which has a last axis of 1 or 2 parts, to `lengths`. Only the last of `axes` can be
/// one-sided. The result is divided by the product of `lengths` to the power `exponent`.
inline value make_fourier_transforms(value x, const integers& axes, const integers& lengths, fourier_kind kind,
                                     bool is_inverse, double exponent) {
  if (axes.size() != lengths.size()) fail("there are the lengths ", lengths, " for the axes ", axes);
  // The one-sided axis comes first for a real input, and last for a real output.
  integers positions = make_index_range(0, std::ssize(axes));
  if (kind == fourier_kind::real_to_complex) std::ranges::reverse(positions);
  for (const int64_t i : positions) {
    const fourier_plan plan{lengths[i], is_inverse,
                            kind != fourier_kind::complex_to_complex && i + 1 == std::ssize(axes)};
    x = move_axis(make_fourier_transform(move_axis(x, axes[i], -2), plan), -2, axes[i]);
  }
  // An inverse plan has already divided by the length.
  const double factor = std::pow(static_cast<double>(product(lengths)), (is_inverse ? 1 : 0) - exponent);
  if (factor != 1) x = x * factor;
  return kind == fourier_kind::complex_to_real ? make_squeeze(x, {-1}) : x;
}

inline value get_signal(const source_node& node) {
  const value x = node.cast_to_result(node.self());
  return is_complex_argument(node, "self") ? x : make_unsqueeze(x, {-1});
}

/// Imports `_fft_c2c`, `_fft_r2c` and `_fft_c2r`. `normalization` counts the square roots of the length to divide by.
template <fourier_kind Kind>
value import_core_fft(const source_node& node) {
  const value x = get_signal(node);
  const integers axes = normalize_axes(node.get_ints("dim"), x.rank() - 1);
  integers lengths = get_static_sizes(permute(x.shape(), axes));
  lengths.back() = node.get_int("last_dim_size", lengths.back());
  const bool is_inverse = !node.get_bool("forward", Kind != fourier_kind::complex_to_real);
  const fourier_kind kind = node.get_bool("onesided", true) ? Kind : fourier_kind::complex_to_complex;
  return make_fourier_transforms(x, axes, lengths, kind, is_inverse,
                                 static_cast<double>(node.get_int("normalization")) / 2);
}

/// Imports the functions of `torch.fft`, over one axis, two or any number.
template <fourier_kind Kind, bool IsInverse>
value import_fft(const source_node& node) {
  const value x = get_signal(node);
  integers lengths = node.get_ints(node.has("n") ? "n" : "s");
  int64_t default_axis_count = node.op.name.ends_with('2') ? 2 : 1;
  if (node.op.name.ends_with('n')) default_axis_count = lengths.empty() ? x.rank() - 1 : std::ssize(lengths);
  const integers axes =
      normalize_axes(node.has("dim") ? node.get_ints("dim") : make_index_range(-default_axis_count, 0), x.rank() - 1);
  if (lengths.empty()) lengths = integers(axes.size(), -1);
  for (size_t i = 0; i < lengths.size(); ++i) {
    const bool is_half_spectrum = Kind == fourier_kind::complex_to_real && i + 1 == lengths.size();
    if (lengths[i] == -1) lengths[i] = is_half_spectrum ? 2 * (x.size(axes[i]).value() - 1) : x.size(axes[i]).value();
  }
  const double forward_exponent = static_cast<double>(node.get_choice("norm", "backward ortho forward")) / 2;
  return make_fourier_transforms(x, axes, lengths, Kind, IsInverse,
                                 IsInverse ? 1 - forward_exponent : forward_exponent);
}

/// `torch.stft` has already padded the signal. A real result has the same form as a complex one has here.
inline value import_stft(const source_node& node) {
  node.ignore("return_complex");
  const int64_t length = node.get_int("n_fft");
  const int64_t window_length = node.get_int("win_length", length);
  if (is_complex_argument(node, "self") || is_complex_argument(node, "window"))
    decline("nnx supports only a real signal and window");
  const value x = node.self();
  const value window = node.has("window") ? node.get_as_result("window") : make_filled(x, 1, {window_length});
  const int64_t padding = checked_subtract(length, window_length);
  const value frames = make_unfold(x, x.rank() - 1, length, node.get_int("hop_length", length / 4)) *
                       make_pad(window, {padding / 2}, {padding - padding / 2});
  const fourier_kind kind =
      node.get_bool("onesided", true) ? fourier_kind::real_to_complex : fourier_kind::complex_to_complex;
  return swap_axes(make_fourier_transforms(make_unsqueeze(frames, {-1}), {x.rank()}, {length}, kind,
                                           /*is_inverse=*/false, node.get_bool("normalized") ? 0.5 : 0),
                   -3, -2);
}

inline void add_complex_rules(import_table& table) {
  using enum fourier_kind;
  add_overloads(
      table,
      {
          {"view_as_real view_as_complex view_as_real_copy view_as_complex_copy",
           [](const source_node& node) { return node.self(); }},
          {"complex", [](const source_node& node) { return complex_parts{node["real"], node["imag"]}.join(); }},
          {"polar", [](const source_node& node) { return make_polar(node["abs"], node["angle"]); }},
          {"real", [](const source_node& node) { return get_parts(node, 0).real; }},
          {"imag", [](const source_node& node) { return get_parts(node, 0).imaginary; }},
          {"conj _conj conj_physical", [](const source_node& node) { return get_parts(node, 0).conjugate().join(); }},
          {"abs",
           [](const source_node& node) {
             const complex_parts x = get_parts(node, 0);
             return make_hypot(x.real, x.imaginary);
           }},
          {"angle",
           [](const source_node& node) {
             const complex_parts x = get_parts(node, 0);
             return make_atan2(x.imaginary, x.real);
           }},
          {"exp",
           [](const source_node& node) {
             const complex_parts x = get_parts(node, 0);
             return make_polar(ops::exp(x.real), x.imaginary);
           }},
          {"add.Tensor", import_complex_sum<ops::add>},
          {"sub.Tensor", import_complex_sum<ops::sub>},
          {"mul.Tensor mul.Scalar",
           [](const source_node& node) { return (get_parts(node, 0) * get_parts(node, 1)).join(); }},
          {"div.Tensor", import_complex_divide},
          {"sym_size.int",
           [](const source_node& node) {
             return reshape_to_scalar(
                 make_dim(node.self(), tensor_type::normalize_axis(node.get_int("dim"), node.self().rank() - 1)));
           }},
          {"_fft_c2c", import_core_fft<complex_to_complex>},
          {"_fft_r2c", import_core_fft<real_to_complex>},
          {"_fft_c2r", import_core_fft<complex_to_real>},
          {"fft_fft fft_fft2 fft_fftn", import_fft<complex_to_complex, false>},
          {"fft_ifft fft_ifft2 fft_ifftn", import_fft<complex_to_complex, true>},
          {"fft_rfft fft_rfft2 fft_rfftn", import_fft<real_to_complex, false>},
          {"fft_irfft fft_irfft2 fft_irfftn", import_fft<complex_to_real, true>},
          {"stft", import_stft},
      });
}

}  // namespace nnx::formats::pytorch

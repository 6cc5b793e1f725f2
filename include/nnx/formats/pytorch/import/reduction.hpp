#pragma once

#include <nnx/formats/pytorch/import/arithmetic.hpp>
#include <nnx/formats/pytorch/import/views.hpp>

namespace nnx::formats::pytorch {

/// The axes in the argument `dim`. An absent or empty list means all axes.
inline integers get_reduction_axes(const source_node& node) {
  const integers axes = node.get_ints("dim");
  return axes.empty() || node.self().rank() == 0 ? list_axes(node.self())
                                                 : sort_integers(normalize_axes(axes, node.self().rank()));
}

/// Reduces `x` with the arguments `dim` and `keepdim` of `node`.
inline value make_reduction(const source_node& node, reducer function, value x) {
  return reduced(function, x, get_reduction_axes(node), node.get_bool("keepdim"));
}

template <reducer Function>
value import_reduce(const source_node& node) {
  return make_reduction(node, Function, node.cast_to_result(node.self()));
}

/// Imports `any` and `all`, for which an empty list of axes reduces nothing.
template <reducer Function>
value import_logical_reduce(const source_node& node) {
  const value x = cast_to_bool(node.self());
  const value y = make_reduction(node, Function, x);
  return node.cast_to_result(node.has("dim") && node.get_ints("dim").empty() ? x : y);
}

inline value import_nan_sum(const source_node& node) {
  const value x = node.cast_to_result(node.self());
  return make_reduction(node, reducer::sum,
                        is_float(x.element()) ? where(ops::is_nan(x), make_scalar_like(x, 0), x) : x);
}

/// Returns the variance and the mean, in at least `f32`.
inline values make_variance_and_mean(const source_node& node) {
  const value x = promote_to_f32(node.self());
  const integers axes = get_reduction_axes(node);
  const value squares = make_square(x - reduced(reducer::mean, x, axes));
  const double correction = node.get_double("correction", node.get_bool("unbiased", true) ? 1 : 0);
  const value mean = make_reduction(node, reducer::mean, x);
  if (correction == 0) return {make_reduction(node, reducer::mean, squares), mean};
  value count = node.owner().make_i64_list({1});
  for (const int64_t axis : axes) count = count * make_dim(x, axis);
  return {make_reduction(node, reducer::sum, squares) /
              ops::max(cast_to(reshape_to_scalar(count), x.element()) - correction, 0.0),
          mean};
}

template <bool TakesRoot>
values import_variance(const source_node& node) {
  const values moments = make_variance_and_mean(node);
  return {node.cast_to_result(TakesRoot ? ops::sqrt(moments[0]) : moments[0]), node.cast_to_result(moments[1])};
}

inline value make_vector_norm(value x, double order, const integers& axes, bool keep_dims) {
  if (order == 2) return ops::sqrt(reduced(reducer::sum, x * x, axes, keep_dims));
  if (order == 0) return reduced(reducer::sum, cast_to(cast_to_bool(x), x.element()), axes, keep_dims);
  if (std::isinf(order)) return reduced(order > 0 ? reducer::max : reducer::min, ops::abs(x), axes, keep_dims);
  if (order == 1) return reduced(reducer::sum, ops::abs(x), axes, keep_dims);
  return ops::pow(reduced(reducer::sum, ops::pow(ops::abs(x), order), axes, keep_dims), 1 / order);
}

inline value import_vector_norm(const source_node& node) {
  const integers axes = get_reduction_axes(node);
  if (node.op.name == "linalg_norm" && node.has("ord") && axes.size() != 1)
    decline("nnx does not support matrix norms other than the Frobenius norm");
  const bool is_frobenius = node.op.name == "linalg_norm.ord_str" && node.get_choice("ord", "fro") == 0;
  const double order = is_frobenius ? 2 : node.get_double(node.has("p") ? "p" : "ord", 2);
  return node.cast_to_result(make_vector_norm(get_wide_input(node), order, axes, node.get_bool("keepdim")));
}

/// Subtracts the maximum, if it is finite, so that the exponentials cannot overflow.
inline value import_log_sum_exp(const source_node& node) {
  const value x = get_wide_input(node);
  return node.cast_to_result(make_log_sum_exp(x, get_reduction_axes(node), node.get_bool("keepdim")));
}

template <reducer Function>
value import_cumulate(const source_node& node) {
  return make(ops::cumulate{Function, node.get_axis("dim")}, {node.cast_to_result(node.self())});
}

/// Imports `cummax` and `cummin`. The index is that of the last element that equals the running extreme.
template <reducer Function>
values import_running_extreme(const source_node& node) {
  const value extremes = import_cumulate<Function>(node);
  if (node.required_output_count == 1) return {extremes};
  const int64_t axis = node.get_axis("dim");
  const value indices = make_axis_indices(extremes, axis) * cast_to_i64(ops::equal(node.self(), extremes));
  return {extremes, make(ops::cumulate{reducer::max, axis}, {indices})};
}

inline value import_cosine_similarity(const source_node& node) {
  const values operands =
      broadcast_together({promote_to_f32(node.get_as_result("x1")), promote_to_f32(node.get_as_result("x2"))});
  const integers axes{node.get_int("dim", 1)};
  const auto normalize = [&](value x) {
    return x / ops::max(make_vector_norm(x, 2, axes, /*keep_dims=*/true), node.get_double("eps", 1e-8));
  };
  return node.cast_to_result(
      reduced(reducer::sum, normalize(operands[0]) * normalize(operands[1]), axes, /*keep_dims=*/false));
}

inline value import_pairwise_distance(const source_node& node) {
  const value difference =
      promote_to_f32(node.get_as_result("x1") - node.get_as_result("x2")) + node.get_double("eps", 1e-6);
  return node.cast_to_result(make_vector_norm(difference, node.get_double("p", 2), {-1}, node.get_bool("keepdim")));
}

/// The distance of each row of `a` from each row of `b`.
inline value make_distances(const source_node& node, value a, value b) {
  const value differences = promote_to_f32(make_unsqueeze(a, {-2})) - promote_to_f32(make_unsqueeze(b, {-3}));
  return node.cast_to_result(make_vector_norm(differences, node.get_double("p", 2), {-1}, /*keep_dims=*/false));
}

/// The distances above the diagonal, in row-major order.
inline value import_row_distances(const source_node& node) {
  const value distances = make_distances(node, node.self(), node.self());
  const int64_t row_count = distances.size(0).value();
  check_list_length(checked_multiply(row_count, row_count));
  integers indices;
  for (int64_t row = 0; row < row_count; ++row)
    indices.append(make_index_range(row * row_count + row + 1, (row + 1) * row_count));
  return make_gather(flatten(distances), 0, indices);
}

/// `Penalty` maps the difference from `target` to the loss of one element.
template <const auto& Penalty>
value import_loss(const source_node& node) {
  const value losses = Penalty(node.get_as_result("self") - node.get_as_result("target"));
  // The numbers stand for none, mean and sum.
  const int64_t reduction = node.get_int("reduction", 1);
  return reduction == 0
             ? losses
             : reduced(reduction == 1 ? reducer::mean : reducer::sum, losses, list_axes(losses), /*keep_dims=*/false);
}

inline void add_reduction_rules(import_table& table) {
  add_overloads(table,
                {
                    {"sum sum.dim_IntList", import_reduce<reducer::sum>},
                    {"mean mean.dim", import_reduce<reducer::mean>},
                    {"prod prod.dim_int", import_reduce<reducer::product>},
                    {"amax max", import_reduce<reducer::max>},
                    {"amin min", import_reduce<reducer::min>},
                    {"aminmax",
                     [](const source_node& node) {
                       return values{import_reduce<reducer::min>(node), import_reduce<reducer::max>(node)};
                     }},
                    {"any any.dim any.dims", import_logical_reduce<reducer::max>},
                    {"all all.dim all.dims", import_logical_reduce<reducer::min>},
                    {"count_nonzero count_nonzero.dim_IntList",
                     [](const source_node& node) {
                       return make_reduction(node, reducer::sum, cast_to_i64(cast_to_bool(node.self())));
                     }},
                    {"nansum", import_nan_sum},
                    {"var var.dim var.correction var_mean var_mean.dim var_mean.correction", import_variance<false>},
                    {"std std.dim std.correction std_mean std_mean.dim std_mean.correction", import_variance<true>},
                    {"linalg_vector_norm linalg_norm linalg_norm.ord_str frobenius_norm.dim norm.Scalar "
                     "norm.ScalarOpt_dim norm.ScalarOpt_dtype norm.ScalarOpt_dim_dtype",
                     import_vector_norm},
                    {"logsumexp special_logsumexp", import_log_sum_exp},
                    {"cumsum", accept_scalar<import_cumulate<reducer::sum>>},
                    {"cumprod", accept_scalar<import_cumulate<reducer::product>>},
                    {"cummax", accept_scalar<import_running_extreme<reducer::max>>},
                    {"cummin", accept_scalar<import_running_extreme<reducer::min>>},
                    {"trace",
                     [](const source_node& node) {
                       return reduced(reducer::sum, node.cast_to_result(make_diagonal(node.self(), 0, 0, 1)), {0},
                                      /*keep_dims=*/false);
                     }},
                    {"cosine_similarity", import_cosine_similarity},
                    {"pairwise_distance", import_pairwise_distance},
                    {"cdist _cdist_forward",
                     [](const source_node& node) { return make_distances(node, node["x1"], node["x2"]); }},
                    {"pdist _pdist_forward", import_row_distances},
                    {"mse_loss", import_loss<make_square>},
                    {"l1_loss", import_loss<ops::abs>},
                });
}

}  // namespace nnx::formats::pytorch

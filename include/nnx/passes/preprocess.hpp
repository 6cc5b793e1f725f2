#pragma once

#include <cmath>
#include <nnx/passes/rewrite.hpp>
#include <nnx/passes/set_layouts.hpp>

namespace nnx {

/// Adds `(reverse_channels(x) - mean) / scale` to the model's inputs.
struct preprocess {
  using dialect = core_traits;
  static constexpr std::string_view name = "preprocess";
  static constexpr bool needs_core_ops = true;
  /// What to apply to which input. Several steps for one input are combined, with at most one mean and one scale.
  vec<input_preprocessing> steps{};
  /// Whether to fold the preprocessing into the first convolution, as far as that is exact.
  bool fold_into_weights = true;

  /// Returns the pass with only the steps that apply to the signature at `index`.
  preprocess for_signature(const vec<core_graph>& signatures, size_t index) const {
    const auto has_float_input = [](const core_graph& model) {
      return std::ranges::any_of(model.inputs(), [&](const port& input) {
        return is_float(model[input.value].known.element) && !input.initial_value;
      });
    };
    // If no signature has a float input, the steps are kept so that the pass reports the error.
    const bool keeps_unnamed_steps =
        has_float_input(signatures[index]) || std::ranges::none_of(signatures, has_float_input);
    preprocess result = *this;
    result.steps.erase_if([&](const input_preprocessing& step) {
      return step.input.empty() ? !keeps_unnamed_steps : !detail::is_port_of_signature(step.input, signatures, index);
    });
    return result;
  }

  void operator()(core_graph& model) const {
    builder build(model);
    vec<std::string_view> input_names;
    for (const port& input : model.inputs()) input_names.emplace_back(input.name);
    for (const input_preprocessing& step : steps) {
      if (!step.input.empty() && !input_names.contains(step.input))
        fail("the model has no input named ", quote(step.input), detail::suggest_names(step.input, input_names));
    }
    bool changed = false;
    for (const port& input : model.inputs()) {
      const input_preprocessing step = combine_steps(input, model[input.value].known.element);
      if (step.mean.empty() && step.scale.empty() && !step.reverse_channels) continue;
      apply_step(value(build, input.value), input.name, step);
      model.info.preprocessed_inputs.push_back(input.name);
      changed = true;
    }
    require(changed || steps.empty(), "the model has no float input to preprocess");
    model.compact();
  }

 private:
  input_preprocessing combine_steps(const port& input, element_type element) const {
    input_preprocessing combined;
    for (const input_preprocessing& step : steps) {
      const bool applies = step.input.empty() ? is_float(element) && !input.initial_value : step.input == input.name;
      if (!applies) continue;
      if (!is_float(element))
        fail("cannot preprocess the input ", quote(input.name), ": its type is ", element, "; expected a float type");
      if ((!step.mean.empty() && !combined.mean.empty()) || (!step.scale.empty() && !combined.scale.empty()))
        fail("the input ", quote(input.name), " has two means or two scales; expected at most one of each");
      combined.mean.append(step.mean);
      combined.scale.append(step.scale);
      combined.reverse_channels |= step.reverse_channels;
    }
    for (const float scale : combined.scale) {
      if (!std::isnormal(scale))
        fail("the input ", quote(input.name), " has the scale ", scale, "; expected a finite number that is not zero");
    }
    return combined;
  }

  /// A constant that broadcasts `elements` along `axis` of `x`.
  static value make_channel_constant(value x, const vec<float>& elements, int64_t axis) {
    const value vector = x.owner().constant(tensor::list(elements).as(x.element()));
    return elements.size() == 1 ? reshape_to_scalar(vector) : align_with_axis(vector, axis, x.rank());
  }

  void apply_step(value x, const std::string& port_name, input_preprocessing step) const {
    core_graph& model = x.owner().target();
    const bool is_matrix = x.known().has_rank() && x.rank() == 2;
    const std::optional<int64_t> axis =
        is_matrix ? 1 : detail::find_channel_axis(model, x.id(), detail::port_direction::input);
    if (!axis && (step.mean.size() > 1 || step.scale.size() > 1 || step.reverse_channels)) {
      fail("cannot determine the channel axis of the input ", quote(port_name),
           ", since it reaches no convolution, pool or normalization");
    }
    const auto check_length = [&](std::string_view parameter, const vec<float>& elements) {
      if (elements.size() <= 1 || !x.size(*axis).is_static() || x.size(*axis) == std::ssize(elements)) return;
      fail("the input ", quote(port_name), " has ", x.size(*axis), " channels, but its ", parameter, " has ",
           elements.size(), " elements");
    };
    check_length("mean", step.mean);
    check_length("scale", step.scale);
    if (const value conv = fold_into_weights ? find_first_convolution(x) : value()) fold_into_convolution(conv, step);
    // The existing uses move to a placeholder first, because the new ops read the input too.
    const value placeholder = x.owner().add_typed(ops::identity{}, {}, {x.known()})[0];
    model.replace_uses(x.id(), placeholder.id());
    if (step.reverse_channels) x = make_reverse(x, *axis);
    if (!step.mean.empty()) x = x - make_channel_constant(x, step.mean, axis.value_or(0));
    if (!step.scale.empty()) x = x / make_channel_constant(x, step.scale, axis.value_or(0));
    model.replace_uses(placeholder.id(), x.id());
    model.erase_if_unused(placeholder.id().node);
  }

  /// The result of the only consumer of `x`, after any transposes, if that is an ungrouped float32 convolution with
  /// constant weights and bias.
  static value find_first_convolution(value x) {
    while (has_one_use(x)) {
      const vec<use> uses = x.owner().target().get_uses(x.id());
      if (uses.empty() || uses[0].input != 0) break;
      x = {x.owner(), {uses[0].node, 0}};
      if (const auto* conv = x.get_producer_as<ops::conv>()) {
        const value weights = x.input(1);
        const value bias = x.input(2);
        const bool is_foldable = conv->groups == 1 && x.element() == element_type::f32 && weights.is_constant() &&
                                 (!bias || bias.is_constant());
        return is_foldable ? x : value();
      }
      if (x.get_producer_as<ops::transpose>() == nullptr) break;
    }
    return {};
  }

  /// Removes from `step` what it folds. The mean stays if the convolution pads, because the padding is zero only after
  /// the mean has been subtracted.
  static void fold_into_convolution(value conv, input_preprocessing& step) {
    constexpr int64_t input_channel_axis = 1;
    value weights = conv.input(1);
    value bias = conv.input(2);
    conv.owner().source = conv.producer().source;
    if (!step.scale.empty()) {
      weights = weights / make_channel_constant(weights, step.scale, input_channel_axis);
      step.scale.clear();
    }
    if (!step.mean.empty() && !conv.get_producer_as<ops::conv>()->window.is_padded()) {
      const value weighted_mean = weights * make_channel_constant(weights, step.mean, input_channel_axis);
      const value offset =
          reduced(reducer::sum, weighted_mean, detail::make_index_range(1, weights.rank()), /*keep_dims=*/false);
      bias = bias ? bias - offset : -offset;
      step.mean.clear();
    }
    if (step.reverse_channels) {
      weights = make_reverse(weights, input_channel_axis);
      std::ranges::reverse(step.mean);
      step.reverse_channels = false;
    }
    const value replacement = make(conv.producer().op, {conv.input(0), weights, bias});
    detail::name_if_unnamed(replacement, get_value_name(conv));
    conv.owner().target().replace_uses(conv.id(), replacement.id());
    conv.owner().target().erase_if_unused(conv.id().node);
  }
};

}  // namespace nnx

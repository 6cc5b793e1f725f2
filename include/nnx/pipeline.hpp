#pragma once

#include <nnx/driver/stage_runner.hpp>
#include <nnx/formats/common/serializer.hpp>

namespace nnx {

/// A first stage that takes no input, such as `trace`.
template <class Stage>
concept generator_stage = requires(const Stage& stage) {
  { stage.read() } -> std::same_as<graph<typename Stage::dialect>>;
};

/// A reader has `using dialect = ...` and `graph<dialect> read(const source&) const`.
template <class Stage>
concept reader_stage = generator_stage<Stage> || requires(const Stage& stage, const source& input) {
  { stage.read(input) } -> std::same_as<graph<typename Stage::dialect>>;
};

/// A writer has `using dialect = ...` and `void write(graph<dialect>, const destination&, report&) const`. Unless its
/// dialect is the core, it also has `graph<dialect> lower(core_graph, report&) const`.
template <class Stage>
concept writer_stage =
    requires(const Stage& stage, graph<typename Stage::dialect> model, const destination& output,
             report& conversion_report) { stage.write(std::move(model), output, conversion_report); };

/// Any other stage is a pass, and must satisfy `pass_on` for the dialect that it gets.
template <class Stage>
concept pass_stage = requires { typename Stage::dialect; } && !reader_stage<Stage> && !writer_stage<Stage>;

namespace detail {

template <class Writer>
concept lowering_writer = requires(const Writer& writer, core_graph model, report& conversion_report) {
  { writer.lower(std::move(model), conversion_report) } -> std::same_as<graph<typename Writer::dialect>>;
};

/// A pass with a member `write` is a writer with a wrong signature.
template <class Stage>
concept malformed_writer = pass_stage<Stage> && requires { &Stage::write; };

template <class... Stages>
struct pipeline_checks {
  static constexpr bool all_are_stages = ((reader_stage<Stages> || writer_stage<Stages> || pass_stage<Stages>) && ...);
  static constexpr bool writers_are_valid = !(malformed_writer<Stages> || ...);
  static constexpr std::array<bool, sizeof...(Stages) + 1> is_reader{reader_stage<Stages>..., false};
  static constexpr std::array<bool, sizeof...(Stages) + 1> is_writer{false, writer_stage<Stages>...};
  static constexpr bool takes_no_input = (generator_stage<Stages> || ...);
  static constexpr bool starts_with_reader = is_reader.front();
  static constexpr bool ends_with_writer = is_writer.back();
  static constexpr bool has_one_reader = (0 + ... + (reader_stage<Stages> ? 1 : 0)) == 1;
  static constexpr bool writer_is_last = (0 + ... + (writer_stage<Stages> ? 1 : 0)) == (ends_with_writer ? 1 : 0);
  static constexpr bool is_valid =
      all_are_stages && writers_are_valid && starts_with_reader && has_one_reader && writer_is_last;
};

/// Appends the export to `Traits`: that of the last stage if it writes that dialect, and otherwise the default one.
template <class Traits, class Last>
void append_export_stage(stage_list& stages, const Last& last) {
  if constexpr (writer_stage<Last> && std::is_same_v<typename Last::dialect, Traits>) {
    static_assert(lowering_writer<Last>,
                  "nnx::pipeline: a writer needs `graph<dialect> lower(core_graph, report&) const`");
    if constexpr (lowering_writer<Last>) stages.push_back(make_export_stage(std::cref(last)));
  } else {
    stages.push_back(make_export_stage(typename serializer<Traits>::writer()));
  }
}

/// Appends the stages after the reader, with imports and exports where dialects differ. The model is in the dialect
/// `Current`. The return type names its final dialect.
template <class Current, class Last>
std::type_identity<Current> append_stages(stage_list& /*stages*/, const Last& /*last*/) {
  return {};
}

template <class Current, class Last, class Stage, class... Rest>
auto append_stages(stage_list& stages, const Last& last, const Stage& next, const Rest&... rest) {
  using required =
      std::conditional_t<std::is_same_v<typename Stage::dialect, any_dialect>, Current, typename Stage::dialect>;
  if constexpr (!std::is_same_v<required, Current>) {
    if constexpr (!std::is_same_v<Current, core_traits>) stages.push_back(make_import_stage<Current>());
    if constexpr (!std::is_same_v<required, core_traits>) append_export_stage<required>(stages, last);
  }
  if constexpr (writer_stage<Stage>) {
    stages.push_back(make_write_stage(std::cref(next)));
  } else {
    stages.push_back(make_pass_stage<required>(std::cref(next)));
  }
  return append_stages<required>(stages, last, rest...);
}

/// Calls `observer.finished` with a typed pointer if `result` has the dialect `Traits`. Returns whether it has.
template <class Traits, class Observer>
bool notify_finished(Observer& observer, std::string_view name, graph_view result) {
  if constexpr (requires { observer.finished(name, result.as<Traits>()); }) {
    if (result.get_dialect_name() != Traits::name) return false;
    observer.finished(name, result.as<Traits>());
    return true;
  } else {
    return false;
  }
}

template <class Stage>
using concrete_dialect =
    std::conditional_t<std::is_same_v<typename Stage::dialect, any_dialect>, core_traits, typename Stage::dialect>;

/// The context in which a pipeline of `Stages` runs, for a third argument that is a context or an observer.
template <class... Stages, class Argument>
context make_pipeline_context(Argument& argument) {
  if constexpr (std::is_same_v<std::remove_const_t<Argument>, context>) {
    return argument;
  } else {
    context result = current_context != nullptr ? *current_context : context();
    result.observer = {[&](std::string_view name) { argument.started(name); },
                       [&](std::string_view name, graph_view model) {
                         static_cast<void>(notify_finished<core_traits>(argument, name, model) ||
                                           (notify_finished<concrete_dialect<Stages>>(argument, name, model) || ...));
                       }};
    return result;
  }
}

}  // namespace detail

/// A reader, any number of passes, and optionally a writer:
///
///     pipeline<onnx_reader, infer_shapes, remove_unreachable, nnef_writer>{}("model.onnx", "model.nnef");
///     auto model = pipeline{onnx_reader{}, optimize{}}("model.onnx");
///
/// The order and the signatures of the stages are checked at compile time. Imports and exports are inserted where the
/// dialects of adjacent stages differ.
template <class... Stages>
class pipeline {
  using checks = detail::pipeline_checks<Stages...>;
  // Each check assumes the earlier ones, so that one mistake gives one message.
  static_assert(checks::all_are_stages, "nnx::pipeline: every stage must be a reader, a pass or a writer");
  static_assert(checks::writers_are_valid,
                "nnx::pipeline: a writer needs `void write(graph<dialect>, const destination&, report&) const`");
  static_assert(!checks::all_are_stages || checks::starts_with_reader,
                "nnx::pipeline: the first stage must be a reader");
  static_assert(!checks::all_are_stages || !checks::starts_with_reader || checks::has_one_reader,
                "nnx::pipeline: only the first stage may be a reader");
  static_assert(!checks::all_are_stages || !checks::starts_with_reader || !checks::has_one_reader ||
                    checks::writer_is_last,
                "nnx::pipeline: only the last stage may be a writer");

 public:
  /// Default-constructs each stage.
  pipeline() = default;
  /// Takes stages that have options.
  explicit pipeline(Stages... stages)
    requires(sizeof...(Stages) > 0)
      : stages_(std::move(stages)...) {}

  /// Converts a model, and returns the report.
  report operator()(const source& input, const destination& output) const {
    static_assert(!checks::is_valid || checks::ends_with_writer,
                  "nnx::pipeline: without a writer it takes no output, and returns the graph");
    report conversion_report;
    if constexpr (checks::is_valid && checks::ends_with_writer) run({input, output, conversion_report});
    return conversion_report;
  }

  /// Returns the graph or, with a writer, the bytes of the written model.
  auto operator()(const source& input) const
    requires(!checks::takes_no_input)
  {
    report conversion_report;
    return (*this)(input, conversion_report);
  }

  /// The same, and fills in `conversion_report`.
  auto operator()(const source& input, report& conversion_report) const {
    if constexpr (checks::is_valid && checks::ends_with_writer) {
      std::vector<std::byte> bytes;
      run({input, destination(bytes), conversion_report});
      return bytes;
    } else if constexpr (checks::is_valid) {
      return run({input, std::nullopt, conversion_report});
    }
  }

  /// Converts a model with a `context` or an observer. An observer has `started(std::string_view name)` and
  /// `finished(std::string_view name, const graph<Traits>* result)`; `result` is null after the writer.
  template <class ContextOrObserver>
  report operator()(const source& input, const destination& output, ContextOrObserver&& argument) const {
    const context settings = detail::make_pipeline_context<Stages...>(argument);
    const context_scope scope(settings);
    return (*this)(input, output);
  }

  /// Returns the graph or the bytes, with a `context` or an observer.
  template <class ContextOrObserver>
  auto operator()(const source& input, report& conversion_report, ContextOrObserver&& argument) const {
    const context settings = detail::make_pipeline_context<Stages...>(argument);
    const context_scope scope(settings);
    return (*this)(input, conversion_report);
  }

  /// Writes the model of a first stage that takes no input, and returns the report.
  report operator()(const destination& output) const
    requires checks::takes_no_input
  {
    return (*this)(blob(), output);
  }

  /// Returns the graph or the bytes, after a first stage that takes no input.
  auto operator()() const
    requires checks::takes_no_input
  {
    report conversion_report;
    return (*this)(blob(), conversion_report);
  }

 private:
  auto run(detail::conversion_state state) const {
    detail::stage_list stages;
    const auto append_all = [&]<class Reader>(const Reader& first, const auto&... rest) {
      stages.push_back(detail::make_read_stage(std::cref(first)));
      return detail::append_stages<typename Reader::dialect>(stages, std::get<sizeof...(rest)>(stages_), rest...);
    };
    [[maybe_unused]] const auto final_dialect = std::apply(append_all, stages_);
    detail::run_conversion(stages, state);
    if constexpr (!checks::ends_with_writer)
      return std::move(state.get_signatures<typename decltype(final_dialect)::type>().front());
  }

  std::tuple<Stages...> stages_;
};

}  // namespace nnx

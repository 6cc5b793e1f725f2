#pragma once

#include <atomic>
#include <nnx/support/error.hpp>
#include <nnx/support/function_ref.hpp>
#include <nnx/support/observer.hpp>
#include <nnx/support/rule_sets.hpp>
#include <stop_token>

namespace nnx {

/// The default for `context::thread_count`. Zero means one thread for each core, up to four.
inline std::atomic<unsigned> thread_limit = 0;

/// The settings of one conversion or evaluation that do not depend on the model. Pass it to `convert` or to a
/// pipeline, or install it with `context_scope`.
struct context {
  /// The maximum number of threads, or zero for `thread_limit`. No result depends on it.
  unsigned thread_count = 0;
  /// After a stop request, the running call throws `error` and removes its temporary files.
  std::stop_token stop_token{};
  /// Called before and after each stage.
  stage_observer observer{};
  /// Import and export rules that apply in this context only.
  rule_sets rules{};
  /// Called from any thread, as a long step advances. `total` is 0 if it is not known.
  std::function<void(std::string_view step, size_t done, size_t total)> progress{};
};

namespace detail {

inline std::atomic<int> temporary_path_count = 0;
inline std::atomic<bool> is_interrupted = false;

/// Passes, kernels and lazy constants have no context parameter, so each thread records its current one.
inline thread_local const context* current_context = nullptr;
/// Null inside a stage, so that an observer never gets nested events.
inline thread_local const stage_observer* current_observer = nullptr;

inline void throw_if_stopped() {
  const bool is_stop_requested = current_context != nullptr && current_context->stop_token.stop_requested();
  require(!is_stop_requested && !is_interrupted.load(std::memory_order_relaxed), "interrupted");
}

/// A worker thread has a context of its own, so a parallel loop passes that of its caller.
inline void report_progress(std::string_view step, size_t done = 0, size_t total = 0,
                            const context* settings = current_context) {
  if (settings != nullptr && settings->progress) settings->progress(step, done, total);
}

/// Hides stages from the observer until the end of the enclosing scope.
class observer_pause {
 public:
  observer_pause() = default;
  observer_pause(const observer_pause&) = delete;
  observer_pause& operator=(const observer_pause&) = delete;
  ~observer_pause() { current_observer = observer; }

  const stage_observer* const observer = std::exchange(current_observer, nullptr);
};

/// Runs `job` as the stage `name`. It returns the graph that the observer gets.
inline void run_observed(std::string_view name, function_ref<graph_view()> job) {
  const observer_pause pause;
  if (pause.observer != nullptr && pause.observer->started) pause.observer->started(name);
  const graph_view result = job();
  throw_if_stopped();
  if (pause.observer != nullptr && pause.observer->finished) pause.observer->finished(name, result);
}

}  // namespace detail

/// Makes a context the current one of this thread, for every nnx call until the end of the enclosing scope.
class context_scope {
 public:
  /// `settings` must outlive this object.
  explicit context_scope(const context& settings) : outer_context_(std::exchange(detail::current_context, &settings)) {
    detail::current_observer = &settings.observer;
  }
  explicit context_scope(const context&&) = delete;
  context_scope(const context_scope&) = delete;
  context_scope& operator=(const context_scope&) = delete;
  ~context_scope() { detail::current_context = outer_context_; }

 private:
  detail::observer_pause outer_observer_;
  const context* outer_context_;
};

/// Stops every conversion and evaluation in the process, now and until `reset_interrupt`. A signal handler may call
/// it. Returns whether there are temporary files, which the stopped calls remove as they throw.
inline bool interrupt() noexcept {
  detail::is_interrupted = true;
  return detail::temporary_path_count > 0;
}

/// Lets conversions run again after `interrupt`. Call it when the interrupted calls have returned.
inline void reset_interrupt() noexcept { detail::is_interrupted = false; }

}  // namespace nnx

#pragma once

#include <mutex>
#include <nnx/support/context.hpp>
#include <nnx/support/vec.hpp>

namespace nnx::python {

struct progress_event {
  std::string step;
  size_t done = 0;
  /// Zero if it is unknown.
  size_t total = 0;
};

/// The context of one call. Another thread can stop it and read its progress, and the call never waits for the GIL.
class task {
 public:
  explicit task(unsigned thread_count)
      : settings_{
            .thread_count = thread_count,
            .stop_token = stop_source_.get_token(),
            .observer = {.started = [this](std::string_view stage) { add_progress(stage, 0, 0); }},
            .progress = [this](std::string_view step, size_t done, size_t total) { add_progress(step, done, total); }} {
  }

  const context& get_context() const { return settings_; }
  void request_stop() { stop_source_.request_stop(); }

  vec<progress_event> take_progress() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(events_, {});
  }

 private:
  /// An event replaces an unread one of the same step.
  void add_progress(std::string_view step, size_t done, size_t total) {
    const std::scoped_lock lock(mutex_);
    if (!events_.empty() && events_.back().step == step) events_.pop_back();
    events_.push_back({std::string(step), done, total});
  }

  std::stop_source stop_source_;
  context settings_;
  std::mutex mutex_;
  vec<progress_event> events_;
};

}  // namespace nnx::python

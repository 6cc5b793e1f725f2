#pragma once

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <nnx/support/context.hpp>
#include <thread>

namespace nnx::cli {

/// From the first second on, shows the current step on one line of a terminal, and erases it at the end. A thread
/// redraws it, so that a step which reports nothing still shows its name and the time.
class progress_display {
 public:
  explicit progress_display(std::string_view first_step) : step_(first_step) {}

  void update(std::string_view step, size_t done, size_t total) {
    const std::scoped_lock lock(mutex_);
    step_ = step;
    done_ = done;
    total_ = total;
  }

 private:
  void redraw_until_stopped(const std::stop_token& stop_token) {
    using namespace std::chrono_literals;
    constexpr size_t bar_length = 30;
    const auto start = std::chrono::steady_clock::now();
    const auto is_stopped = [&] { return stop_token.stop_requested(); };
    std::condition_variable_any timer;
    std::unique_lock lock(mutex_);
    if (timer.wait_for(lock, stop_token, 1s, is_stopped)) return;
    do {
      std::string bar(total_ == 0 ? 0 : std::min(done_, total_) * bar_length / total_, '#');
      bar.resize(bar_length, '.');
      std::cerr << cat("\r\x1b[K", step_, total_ == 0 ? "" : cat(" [", bar, "] ", done_, "/", total_), " ",
                       (std::chrono::steady_clock::now() - start) / 1s, " s");
    } while (!timer.wait_for(lock, stop_token, 200ms, is_stopped));
    std::cerr << "\r\x1b[K";
  }

  std::mutex mutex_;
  std::string step_;
  size_t done_ = 0;
  size_t total_ = 0;
  /// It is the last member, so it starts after the others exist and ends before they do.
  std::jthread thread_{[this](const std::stop_token& stop_token) { redraw_until_stopped(stop_token); }};
};

/// Returns the result of `job`, and shows its progress if standard error is a terminal. `job` must not print.
template <class Job>
auto run_with_progress(std::string_view first_step, const Job& job) {
  if (::isatty(STDERR_FILENO) == 0) return job();
  progress_display display(first_step);
  context settings = *detail::current_context;
  settings.progress = [&](std::string_view step, size_t done, size_t total) { display.update(step, done, total); };
  settings.observer.started = [&](std::string_view stage) { display.update(stage, 0, 0); };
  const context_scope scope(settings);
  return job();
}

}  // namespace nnx::cli

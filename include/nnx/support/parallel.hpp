#pragma once

#include <algorithm>
#include <future>
#include <nnx/support/context.hpp>
#include <nnx/support/function_ref.hpp>
#include <thread>

namespace nnx::detail {

inline size_t get_max_thread_count() {
  static const unsigned default_count = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
  const context* current = current_context;
  if (current != nullptr && current->thread_count != 0) return current->thread_count;
  const unsigned limit = thread_limit;
  return limit != 0 ? limit : default_count;
}

/// `job` must outlive the result. This is the only instantiation of `std::async`, which is slow to compile.
inline std::future<void> start_thread(function_ref<void()> job) { return std::async(std::launch::async, job); }

/// Calls `job` on a new thread in the current context, and waits for it. A deep recursion gets a new stack that way.
inline void run_on_new_stack(function_ref<void()> job) {
  const context* const caller_context = current_context;
  const auto run_job = [&] {
    current_context = caller_context;
    job();
  };
  start_thread(run_job).get();
}

/// Calls `job` for each index below `count`, on threads that end before it returns. Nested calls are sequential.
inline void parallel_for(size_t count, function_ref<void(size_t)> job, bool use_threads = true) {
  const size_t thread_count = use_threads ? std::min(count, get_max_thread_count()) : 1;
  if (thread_count <= 1) {
    for (size_t index = 0; index < count; ++index) job(index);
    return;
  }
  context worker_context{.thread_count = 1};
  if (current_context != nullptr) worker_context.stop_token = current_context->stop_token;
  std::atomic<size_t> next_index = 0;
  const auto run_jobs = [&] {
    const context_scope scope(worker_context);
    try {
      for (size_t index = next_index++; index < count; index = next_index++) job(index);
    } catch (...) {
      next_index = count;
      throw;
    }
  };
  vec<std::future<void>> workers;
  while (workers.size() + 1 < thread_count) workers.push_back(start_thread(run_jobs));
  run_jobs();
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace nnx::detail

#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "simd/lanes.hpp"

namespace eligo {

/// The cores that this thread may run on.
inline size_t usable_cores() {
#if defined(__linux__)
  if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

/// Calls job(i, worker) for every i < count, on up to `threads` threads of which the caller's is
/// worker 0, and rethrows the first exception. No thread outlives the call, so `fork` is safe.
template <class Job>
void parallel_for(size_t count, size_t threads, Job job) {
  threads = std::min(threads, count);
  if (threads <= 1) {
    for (size_t i = 0; i < count; ++i) job(i, size_t{0});
    return;
  }
  std::atomic<size_t> next = 0;
  std::exception_ptr failure;
  std::once_flag failed;
  const auto work = [&](size_t worker) {
    try {
      for (size_t i; (i = next++) < count;) job(i, worker);
    } catch (...) {
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  {
    std::vector<std::jthread> pool;
    for (size_t worker = 1; worker < threads; ++worker) pool.emplace_back(work, worker);
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace eligo

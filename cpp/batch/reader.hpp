#pragma once

#include "envs/inputs.hpp"
#include "models/head.hpp"
#include "policies/policy.hpp"
#include "simd/float_mode.hpp"
#include "simd/matrix.hpp"
#include "simd/threads.hpp"

namespace eligo {

/// Applies each run's policy to a batch of observations, with the observations across the lanes.
template <class T>
class Reader {
  using V = Lanes<T>;
  /// A job is this many rows of one run. It has its own streams, so threads change no bits.
  static constexpr size_t rows_per_job = 4096;

 public:
  Reader(Function<T> of, const Policy<T>& policy, Inputs inputs, std::vector<Key> keys)
      : function(std::move(of)), inputs_(std::move(inputs)), keys_(std::move(keys)) {
    workers_.push_back(std::make_unique<Worker>(*this, policy));
  }

  /// Calls put(row, part, value) for each action, as the environment would get it.
  void act(const Matrix& observations, bool deterministic, size_t threads, auto put) {
    const uint64_t call = deterministic ? 0 : calls++;
    for_each_group(observations, threads, [&](Worker& worker, Group group) {
      if (deterministic) {
        worker.policy->mode(worker.action.data());
      } else {
        for (size_t lane = 0; group.first % rows_per_job == 0 && lane < group.count; ++lane) {
          worker.random.seed(lane, keys_[group.run] / call / (group.first + lane));
        }
        worker.policy->sample(worker.random, Mask<T>(true), worker.action.data());
      }
      const V* command = worker.policy->command(worker.action.data());
      for (size_t i = 0; i < worker.action.size(); ++i) {
        for (size_t lane = 0; lane < group.count; ++lane) {
          put(group.run * observations.rows + group.first + lane, i, at(command[i], lane));
        }
      }
    });
  }

  const Function<T> function;
  uint64_t calls = 0;  ///< Each call that samples takes new streams.

 private:
  struct alignas(cache_line) Worker {
    Worker(const Reader& reader, const Policy<T>& kind)
        : work(reader.function.workspace()),
          policy(kind.another(false)),
          observation(reader.inputs_.size()),
          action(kind.action_size) {}

    Workspace<T> work;
    std::unique_ptr<Policy<T>> policy;
    Buffer<V> observation, action;
    Random<T> random;
  };

  /// As many rows of one run as there are lanes.
  struct Group {
    size_t run, first, count;
  };

  void for_each_group(const Matrix& observations, size_t threads, auto use) {
    const size_t rows = observations.rows, jobs_per_run = ceil_div(rows, rows_per_job);
    threads = std::clamp<size_t>(function.runs * rows / rows_per_job, 1, threads);
    while (workers_.size() < threads) {
      workers_.push_back(std::make_unique<Worker>(*this, *workers_[0]->policy));
    }
    parallel_for(function.runs * jobs_per_run, threads, [&](size_t job, size_t thread) {
      const auto mode = FloatMode::flushing();
      Worker& worker = *workers_[thread];
      const size_t run = job / jobs_per_run, start = job % jobs_per_run * rows_per_job;
      for (size_t first = start; first < std::min(start + rows_per_job, rows); first += width<T>) {
        const size_t count = std::min(width<T>, rows - first);
        V* observation = worker.observation.data();
        inputs_.load(observations, run, first, count, observation);
        const V* outputs = function.read(run, observation, first_lanes(count), worker.work);
        if (first_lanes(count) & ~bits(worker.policy->observe(outputs))) {
          refuse("the policy of run ", run, " has no distribution at obs: its weights have diverged");
        }
        use(worker, Group{run, first, count});
      }
    });
  }

  Inputs inputs_;
  std::vector<Key> keys_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace eligo

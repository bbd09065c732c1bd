#pragma once

#include "batch/worker.hpp"
#include "simd/float_mode.hpp"
#include "simd/threads.hpp"

namespace eligo {

/// Applies each run's policy or value function to a batch of rows, with rows across the lanes.
/// Results are [runs, rows, ...].
template <class T>
class Reader {
  using V = Lanes<T>;
  /// A job is this many rows of one run. It has its own streams, so threads change no bits.
  static constexpr size_t rows_per_job = 4096;

 public:
  Reader(Subject<T> of, Keys keys, size_t threads)
      : subject(std::move(of)), keys_(std::move(keys)), threads_(threads) {}

  size_t runs() const { return subject.function.runs; }

  /// Writes `size` numbers per row: those that compute(worker) points to.
  void map(const Rows& rows, size_t size, T* out, auto compute) {
    const auto each_row = [&](const Rows& some, T* to) {
      for_each_group(some, [&](Worker<T>& worker) {
        store_rows(compute(worker), size, worker.count,
                   to + (worker.run * some.count() + worker.first) * size);
      });
    };
    const size_t states = subject.inputs.size() == 1 ? subject.inputs.counts[0] : 0;
    if (!states || rows.count() < 4 * states || rows.actions.data || rows.mask.data)
      return each_row(rows, out);
    // With more rows than states, each state is worked out once.
    std::vector<double> all(states);
    std::iota(all.begin(), all.end(), subject.inputs.origin[0]);
    std::vector<T> table(runs() * states * size);
    try {
      each_row({Matrix::of(all), {}, {}}, table.data());
    } catch (const std::invalid_argument&) {
      // The state that has no distribution may not be among the rows.
      return each_row(rows, out);
    }
    look_up(rows.observations, table.data(), size, out);
  }

  /// Calls put(row, part, value) for each action.
  void act(const Rows& rows, bool deterministic, bool clipped, auto put) {
    const uint64_t call = deterministic ? 0 : calls++;
    for_each_group(rows, [&](Worker<T>& worker) {
      worker.evaluate();
      const size_t count = worker.count, row = worker.run * rows.count() + worker.first;
      if (deterministic) {
        worker.policy->mode(worker.action.data());
      } else {
        if (worker.first % rows_per_job == 0) {
          const Key key = keys_[worker.run] / call;
          for (size_t lane = 0; lane < count; ++lane)
            worker.random.seed(lane, key / (worker.first + lane));
        }
        worker.policy->sample(worker.random, Mask<T>(true), worker.action.data());
      }
      const V* command = worker.policy->command(worker.action.data(), clipped);
      for (size_t i = 0; i < worker.action.size(); ++i) {
        for (size_t lane = 0; lane < count; ++lane) put(row + lane, i, at(command[i], lane));
      }
    });
  }

  /// [rows, features] or [rows, actions, features] for each of `runs`, into zeros.
  void features(const Rows& rows, size_t count, T* out) {
    const BasisShape& shape = subject.function.basis().shape;
    const size_t each = std::max<size_t>(shape.actions, 1);
    for_each_group(rows, count, [&](Worker<T>& worker) {
      T* to = out + (worker.run * rows.count() + worker.first) * each * shape.size;
      if (shape.layout == Layout::columns)
        return store_rows(worker.work.features.columns(), shape.size, worker.count, to);
      for (size_t i = 0; i < worker.count * each; ++i, to += shape.size) {
        worker.unpacker.add(worker.work.features, i / each, i % each, 1, to);
      }
    });
  }

  /// For each row, Σ_k coefficient_k·∇output_k, into zeros. coefficients(worker) gives them.
  void gradients(const Rows& rows, T* out, auto coefficients) {
    for_each_group(rows, [&](Worker<T>& worker) {
      const V* each = coefficients(worker);
      T* to = out + (worker.run * rows.count() + worker.first) * subject.weights();
      worker.write_gradients(each, to);
    });
  }

  /// Their sum over the rows. It is formed in shards that are added in order, on any threads.
  void gradient(const Rows& rows, T* out, auto coefficients) {
    const size_t weights = subject.weights();
    const size_t shard =
        ceil_div(std::max(subject.function.network() ? 0 : weights, 4 * rows_per_job), feed_rows) *
        feed_rows;
    const size_t shards = ceil_div(rows.count(), shard), threads = hire(runs() * rows.count());
    const auto sum = [&](Worker<T>& worker, size_t run, size_t first) {
      const size_t last = std::min(first + shard, rows.count());
      worker.clear_gradient(last - first);
      worker.visit(rows, run, first, last, [&] { worker.accumulate(coefficients(worker)); });
    };
    if (shards <= 1) {
      return parallel_for(runs(), threads, [&](size_t run, size_t thread) {
        sum(*workers_[thread], run, 0);
        std::copy_n(workers_[thread]->take_gradient(), weights, out + run * weights);
      });
    }
    for (size_t run = 0; run < runs(); ++run) {
      std::vector<double> total(weights);
      for (size_t first = 0; first < shards; first += threads) {
        const size_t count = std::min(threads, shards - first);
        parallel_for(count, threads,
                     [&](size_t i, size_t) { sum(*workers_[i], run, (first + i) * shard); });
        for (size_t i = 0; i < count; ++i) {
          std::ranges::transform(total, workers_[i]->gradient(), total.begin(), std::plus{});
        }
      }
      std::ranges::copy(total, out + run * weights);
    }
  }

  /// Calls job(worker, run) for each run, on as many threads as that many rows each are worth.
  void for_each_run(size_t rows, auto job) {
    parallel_for(runs(), hire(runs() * rows), [&](size_t run, size_t thread) {
      const auto mode = FloatMode::flushing();
      job(*workers_[thread], run);
    });
  }

  Key key(size_t run) const { return keys_[run]; }

  const Subject<T> subject;
  uint64_t calls = 0;  ///< Each call that samples takes new streams.

 private:
  /// Makes sure of a worker for each thread that this many rows are worth, and says how many.
  size_t hire(size_t rows) {
    const Function<T>& function = subject.function;
    const size_t work =
        rows * (8 + (function.network() ? subject.weights() / 32 : function.basis().shape.extent));
    const size_t threads = std::clamp<size_t>(work >> 17, 1, threads_);
    while (workers_.size() < threads) workers_.push_back(std::make_unique<Worker<T>>(subject));
    return threads;
  }

  /// Copies each observation's row of a table of [runs, states, size].
  [[gnu::noinline]] void look_up(const Matrix& observations, const T* table, size_t size, T* out) {
    const size_t states = subject.inputs.counts[0], count = observations.rows;
    parallel_for(runs(), hire(runs() * count / 8), [&](size_t run, size_t thread) {
      Feed<T>& feed = workers_[thread]->observation;
      const T* own = table + run * states * size;
      T* to = out + run * count * size;
      for (size_t first = 0; first < count; first += feed_rows) {
        feed.next(observations, run, first, subject.inputs, "obs");
        const size_t rows = std::min(feed_rows, count - first);
        std::array<std::int32_t, feed_rows> index;
        std::copy_n(scalars(feed.data()), rows, index.begin());
        with_small_constant(size, [&](auto each) {
          T* __restrict some = to + first * each;
#pragma GCC unroll 4
          for (size_t row = 0; row < rows; ++row)
            std::memcpy(some + row * each, own + index[row] * each, each * sizeof(T));
        });
      }
    });
  }

  void for_each_group(const Rows& rows, auto use) { for_each_group(rows, runs(), use); }

  void for_each_group(const Rows& rows, size_t count, auto use) {
    const size_t jobs_per_run = ceil_div(rows.count(), rows_per_job);
    parallel_for(count * jobs_per_run, hire(count * rows.count()), [&](size_t job, size_t thread) {
      const size_t first = job % jobs_per_run * rows_per_job;
      Worker<T>& worker = *workers_[thread];
      worker.visit(rows, job / jobs_per_run, first, std::min(first + rows_per_job, rows.count()),
                   [&] { use(worker); });
    });
  }

  Keys keys_;
  size_t threads_;
  std::vector<std::unique_ptr<Worker<T>>> workers_;
};

}  // namespace eligo

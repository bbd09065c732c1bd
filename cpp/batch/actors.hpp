#pragma once

#include <atomic>

#include "batch/worker.hpp"
#include "envs/rollout.hpp"
#include "online/runs.hpp"
#include "simd/threads.hpp"

namespace eligo {

/// Runs that each play their own policy, one run to a thread at a time.
template <class T>
class Actors : public Runs {
 protected:
  using V = Lanes<T>;

 public:
  Actors(Subject<T> of, std::shared_ptr<const Environment<T>> environment, const Keys& keys)
      : Runs(of.function.runs, environment->shape.native),
        subject(std::move(of)),
        task_(std::move(environment)),
        records_(count) {
    for (size_t run = 0; run < count; ++run) records_[run].key = keys.at(run);
  }

  void start() final {
    for (Record& record : records_)
      record.start = {record.steps + record.spare, record.log.count()};
  }

  bool work(const Goal& goal, int64_t ticks, size_t threads) final {
    threads = native ? std::min(threads, count) : 1;
    while (workers_.size() < threads) workers_.push_back(std::make_unique<Worker<T>>(subject));
    std::atomic<bool> more = false;
    parallel_for(count, threads, [&](size_t run, size_t thread) {
      const auto mode = FloatMode::flushing();
      if (records_[run].diverged || waits(run)) return;
      if (fill(run, *workers_[thread], goal, ticks)) more = true;
    });
    return more;
  }

  Status status(size_t run) const final {
    const Record& record = records_.at(run);
    return {record.steps, record.start.steps, record.diverged, record.endless};
  }

  EpisodeLog& log(size_t run) final { return records_.at(run).log; }
  void stop(size_t run) { records_.at(run).diverged = true; }

  void transfer(size_t run, State& fields, Transfer::Direction direction) final {
    const Transfer state(fields, direction, 0);
    Record& record = records_.at(run);
    state.number("key", record.key.value);
    state.count("steps", record.steps);
    state.number("spare", record.spare);
    // It is below 0 where a round that an exception broke off went past the goal.
    const auto round = static_cast<int64_t>(environments());
    state.require(record.spare < round && record.spare >= -std::min(round, record.steps), "spare");
    state.number("diverged", record.diverged);
    record.log.transfer(state.within("log"));
    transfer_own(run, fields, direction);
  }

  /// Those that a run steps together.
  virtual size_t environments() const { return 1; }
  /// The numbers in a row of observations, masks included.
  size_t observation_size() const { return task_->shape.observation_size; }

  const Subject<T> subject;

 protected:
  struct alignas(cache_line) Record {
    Key key{};
    EpisodeLog log;
    Start start;
    int64_t steps = 0, spare = 0;  ///< `spare` steps were granted, but too few to go round.
    bool diverged = false, endless = false;
  };

  /// Goes on for at most `ticks` rounds, and says whether the run is neither waiting nor stopped.
  virtual bool fill(size_t run, Worker<T>& worker, const Goal& goal, int64_t ticks) = 0;
  virtual bool waits(size_t /*run*/) const { return false; }
  virtual void transfer_own(size_t run, State& state, Transfer::Direction direction) = 0;

  /// Draws an action in each of the lanes into worker.action, unless the run has diverged.
  bool choose(size_t run, Worker<T>& worker, const Rollout<T>& rollout, Random<T>& random,
              Bits lanes) {
    subject.function.basis().compute(rollout.observation(), lanes, worker.work.features);
    const V* outputs = subject.function.read(run, lanes, worker.work);
    worker.policy->serve(run);
    if (lanes & ~bits(worker.policy->observe(outputs, rollout.allowed())))
      return !(records_[run].diverged = true);
    worker.policy->sample(random, mask<T>(lanes), worker.action.data());
    return true;
  }

  std::shared_ptr<const Environment<T>> task_;
  std::vector<Record> records_;

 private:
  std::vector<std::unique_ptr<Worker<T>>> workers_;
};

}  // namespace eligo

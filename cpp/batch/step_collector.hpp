#pragma once

#include "batch/collector.hpp"

namespace eligo {

/// A batch is so many steps of each of a run's environments. Episodes go on across batches.
template <class T>
class StepCollector final : public Collector<T> {
  using V = Lanes<T>;
  using Base = Collector<T>;

 public:
  StepCollector(Subject<T> of, std::shared_ptr<const Environment<T>> environment, const Keys& keys,
                size_t environments)
      : Base(std::move(of), std::move(environment), keys),
        environments_(environments),
        inputs_(this->observation_size()),
        parts_(this->subject.action_inputs.size()),
        copies_(this->task_->shape.copies),
        runs_(this->count) {
    for (size_t run = 0; run < this->count; ++run) {
      runs_[run].start_steps.resize(environments);
      for (size_t env = 0; env < environments; ++env) {
        if (env % copies_ == 0) runs_[run].groups.emplace_back(*this->task_);
        Group& group = runs_[run].groups.back();
        group.rollout.seed(env % copies_, this->records_[run].key / env / 0);
        group.rollout.allow(env % copies_, unlimited, false);
        group.random.seed(env % copies_, this->records_[run].key / env / 1);
      }
    }
  }

  /// Sets the steps of each environment in a batch. What is already collected is kept, if it fits.
  void resize(size_t steps) {
    for (Run& run : runs_) {
      if (run.rows > steps * environments_) run.rows = 0;
      run.observations.resize(steps * environments_ * inputs_);
      run.next_observations.resize(run.observations.size());
      run.actions.resize(steps * environments_ * parts_);
      for (auto* column : {&run.rewards, &run.log_probabilities})
        column->resize(steps * environments_);
      for (auto* column : {&run.terminated, &run.truncated}) column->resize(steps * environments_);
    }
  }

  size_t environments() const override { return environments_; }

  size_t rows(size_t run) const override {
    return runs_[run].rows == runs_[run].rewards.size() ? runs_[run].rows : 0;
  }

  bool take(size_t index, const Columns<T>& out) override {
    Run& run = runs_[index];
    std::ranges::copy(run.observations, out.observations);
    std::ranges::copy(run.next_observations, out.next_observations);
    std::ranges::copy(run.actions, out.actions);
    std::ranges::copy(run.rewards, out.rewards);
    std::ranges::copy(run.log_probabilities, out.log_probabilities);
    std::memcpy(out.terminated, run.terminated.data(), run.rows);
    std::memcpy(out.truncated, run.truncated.data(), run.rows);
    std::ranges::copy(run.start_steps, out.start_steps);
    bool whole = std::ranges::max(run.start_steps) == 0;
    for (size_t row = run.rows - environments_; row < run.rows; ++row) {
      whole &= run.terminated[row] || run.truncated[row];
    }
    run.rows = 0;
    return whole;
  }

 private:
  struct Group {
    explicit Group(const Environment<T>& task) : rollout(task) {}

    Rollout<T> rollout;
    Random<T> random;
  };

  struct alignas(cache_line) Run {
    std::vector<Group> groups;
    std::vector<T> observations, next_observations, actions, rewards, log_probabilities;
    std::vector<std::uint8_t> terminated, truncated;
    size_t rows = 0;
    std::vector<int64_t> start_steps;
  };

  [[gnu::flatten]] bool fill(size_t index, Worker<T>& worker, const Goal& goal,
                             int64_t ticks) override {
    Run& run = runs_[index];
    auto& record = this->records_[index];
    record.spare = 0, record.endless = false;
    for (size_t env = run.rows % environments_; run.rows < run.rewards.size(); env = 0) {
      if (env == 0) {
        const int64_t left = goal.last_step(record.start) - record.steps;
        if (goal.met(record.log, record.start)) return false;
        if ((record.endless = !goal.steps && run.groups[0].rollout.seems_endless(0))) return false;
        if (left < static_cast<int64_t>(environments_)) return record.spare = left, false;
        if (ticks-- == 0) return true;
      }
      for (; env < environments_; env += copies_) {
        if (!step(index, worker, run.groups[env / copies_], std::min(copies_, environments_ - env)))
          return false;
      }
    }
    return false;
  }

  bool step(size_t index, Worker<T>& worker, Group& group, size_t size) {
    Run& run = runs_[index];
    auto& record = this->records_[index];
    const size_t row = run.rows;
    const Mask<T> which = mask<T>(first_lanes(size));
    // An episode that an exception broke off is cut where it last stood.
    for_each_lane(group.rollout.between_episodes() & first_lanes(size), [&](size_t lane) {
      if (row < environments_) return;
      run.truncated[row + lane - environments_] |= !run.terminated[row + lane - environments_];
    });
    group.rollout.restart(first_lanes(size));
    for (size_t lane = 0; row < environments_ && lane < size; ++lane) {
      run.start_steps[row + lane] = group.rollout.episode_steps(lane);
    }
    if (!this->choose(index, worker, group.rollout, group.random, first_lanes(size))) return false;
    const V* action = worker.action.data();
    const V log_probability = worker.policy->log_probability(action);
    store_rows(group.rollout.observation(), inputs_, size, &run.observations[row * inputs_]);
    store_rows(worker.policy->command(action, false), parts_, size, &run.actions[row * parts_]);
    store_rows(&log_probability, 1, size, &run.log_probabilities[row]);

    const Outcome<T> outcome = group.rollout.step(worker.policy->command(action), which);
    store_rows(group.rollout.observation(), inputs_, size, &run.next_observations[row * inputs_]);
    store_rows(&outcome.reward, 1, size, &run.rewards[row]);
    std::fill_n(&run.terminated[row], size, 0), std::fill_n(&run.truncated[row], size, 0);
    group.rollout.count(outcome, which, [&](size_t lane, double episode_return, int64_t length) {
      record.log.add(episode_return, length);
      run.terminated[row + lane] = bits(outcome.terminated) >> lane & 1;
      run.truncated[row + lane] = group.rollout.truncates(outcome, lane, length);
    });
    run.rows += size, record.steps += static_cast<int64_t>(size);
    return true;
  }

  std::vector<Runs::Unfinished> unfinished(size_t run) const override {
    std::vector<Runs::Unfinished> each;
    for (size_t env = 0; env < environments_; ++env) {
      const Rollout<T>& rollout = runs_.at(run).groups[env / copies_].rollout;
      each.push_back({rollout.episode_steps(env % copies_), rollout.return_so_far(env % copies_)});
    }
    return each;
  }

  void transfer_own(size_t index, State& fields, Transfer::Direction direction) override {
    Run& run = runs_[index];
    const Transfer state(fields, direction, 0);
    for (size_t env = 0; env < environments_; ++env) {
      const Transfer own(fields, direction, env % copies_, "env.");
      Group& group = run.groups[env / copies_];
      group.rollout.transfer(own.within("rollout"));
      group.rollout.allow(env % copies_, unlimited, false);
      group.random.transfer(own);
    }
    for (int64_t& steps : run.start_steps) state.count("start_steps", steps);
    state.count("rows", run.rows);
    state.require(run.rows <= run.rewards.size(), "rows");
    const auto column = [&](const char* name, auto& numbers, size_t each) {
      state.array(name, numbers.data(), run.rows * each);
    };
    column("obs", run.observations, inputs_), column("next_obs", run.next_observations, inputs_);
    column("actions", run.actions, parts_), column("rewards", run.rewards, 1);
    column("log_probs", run.log_probabilities, 1);
    column("terminated", run.terminated, 1), column("truncated", run.truncated, 1);
    if (!state.loading()) return;
    for (size_t row = 0; row < run.rows; ++row)
      state.require((run.terminated[row] | run.truncated[row]) <= 1, "terminated");
    // A round that was broken off under narrower lanes may end within a group. Those steps are
    // dropped, and their episodes cut.
    while (run.rows % environments_ % copies_) {
      if (--run.rows < environments_) continue;
      run.truncated[run.rows - environments_] |= !run.terminated[run.rows - environments_];
    }
  }

  size_t environments_, inputs_, parts_, copies_;
  std::vector<Run> runs_;
};

}  // namespace eligo

#pragma once

#include "batch/actors.hpp"
#include "batch/optimizer.hpp"
#include "batch/replay.hpp"

namespace eligo {

struct DqnSettings {
  std::vector<double> gamma;  ///< One per run, as is `epsilon`.
  std::vector<Schedule> epsilon;
  size_t buffer, minibatch, gradient_steps, n_step;
  int64_t warmup, train_every, target_every;
  bool double_q;
};

/// Deep Q-learning (Mnih et al., 2015), with double targets (van Hasselt, Guez and Silver, 2016).
/// Each run steps one environment; the lanes hold the rows of its minibatch.
template <class T>
class Dqn final : public Actors<T> {
  using V = Lanes<T>;

 public:
  Dqn(Subject<T> actor, Function<T> target, std::shared_ptr<Optimizer<T>> optimizer,
      std::shared_ptr<const Environment<T>> environment, const Keys& keys, DqnSettings settings)
      : Actors<T>(actor, std::move(environment), keys),
        settings_(std::move(settings)),
        values_(std::move(actor)),
        optimizer_(std::move(optimizer)) {
    // The buffer holds the core's own inputs, which are relative to their origins already.
    values_.policy = nullptr;
    for (Inputs* inputs : {&values_.inputs, &values_.action_inputs})
      std::ranges::fill(inputs->origin, 0);
    target_ = values_, target_.function = std::move(target);
    for (size_t run = 0; run < this->count; ++run) {
      runs_.push_back(std::make_unique<Run>(*this));
      runs_[run]->rollout.seed(0, keys[run] / 0);
      runs_[run]->random.seed(0, keys[run] / 1);
    }
  }

 private:
  struct alignas(cache_line) Run {
    explicit Run(const Dqn& of)
        : rollout(*of.task_),
          replay(of.settings_.buffer, of.values_.inputs.size(), of.observation_size()),
          worker(of.values_),
          target(of.target_),
          before(of.observation_size() + 1),
          rows(of.settings_.minibatch),
          last_rows(rows.size()),
          rewards(ceil_div(rows.size(), width<T>)),
          discounts(rewards.size()),
          best(rewards.size()) {}

    Rollout<T> rollout;
    Random<T> random;
    Replay<T> replay;
    Worker<T> worker, target;
    std::vector<T> before;
    std::vector<size_t> rows, last_rows;
    Buffer<V> rewards, discounts, best;
  };

  bool fill(size_t index, Worker<T>& worker, const Goal& goal, int64_t ticks) override {
    Run& run = *runs_[index];
    auto& record = this->records_[index];
    run.rollout.allow(0, goal.last_step(record.start), !goal.steps);
    for (record.endless = false; ticks > 0; --ticks) {
      record.endless = run.rollout.endless();
      if (!run.rollout.running() || goal.met(record.log, record.start)) return false;
      if (record.steps % settings_.target_every == 0) {
        target_.function.copy_weights(index, values_.function);
      }
      if (!act(index, worker)) return false;
      const int64_t t = ++record.steps;
      if (t >= settings_.warmup && t % settings_.train_every == 0) {
        for (size_t i = 0; i < settings_.gradient_steps; ++i) {
          if ((record.diverged = !learn(index, record.key / 2 / t / i))) return false;
        }
      }
    }
    return true;
  }

  bool act(size_t index, Worker<T>& worker) {
    Run& run = *runs_[index];
    auto& record = this->records_[index];
    if (run.rollout.restart(1)) run.replay.cut();
    (*worker.policy->exploration_of_runs)[index] = settings_.epsilon[index](double(record.steps));
    if (!this->choose(index, worker, run.rollout, run.random, 1)) return false;
    for (size_t i = 0; i + 1 < run.before.size(); ++i)
      run.before[i] = at(run.rollout.observation()[i], 0);
    run.before.back() = at(worker.action[0], 0);
    const Outcome<T> outcome = run.rollout.step(worker.action.data(), mask<T>(1));
    run.replay.add(run.before.data(), at(outcome.reward, 0), run.rollout.observation(),
                   bits(outcome.terminated) & 1);
    run.rollout.count(outcome, mask<T>(1),
                      [&](size_t, double total, int64_t length) { record.log.add(total, length); });
    return true;
  }

  /// One step along the mean of (target − q(S, A))·∇q(S, A). Says whether all stayed finite.
  bool learn(size_t index, Key key) {
    Run& run = *runs_[index];
    Worker<T>& worker = run.worker;
    const size_t size = settings_.minibatch, choices = values_.outputs();
    for (size_t i = 0; i < size; ++i) {
      run.rows[i] = (key / i).below(run.replay.count());
      const auto ahead =
          run.replay.look_ahead(run.rows[i], settings_.n_step, T(settings_.gamma[index]));
      scalars(run.rewards.data())[i] = ahead.rewards, run.last_rows[i] = ahead.last;
      scalars(run.discounts.data())[i] = ahead.discount;
    }

    V* targets = run.rewards.data();
    const Rows next = run.replay.next_observations().select(size, run.last_rows.data());
    const auto greedy = [&](Worker<T>& of) {
      return greatest(of.evaluate(), of.masked ? of.allowed.data() : nullptr, choices);
    };
    if (settings_.double_q) {
      worker.visit(next, index, 0, size,
                   [&] { run.best[worker.first / width<T>] = greedy(worker).action; });
    }
    Worker<T>& target = run.target;
    target.visit(next, index, 0, size, [&] {
      const size_t v = target.first / width<T>;
      target.action.data()[0] = run.best[v], target.masked &= !settings_.double_q;
      const V value = settings_.double_q ? target.value(target.evaluate()) : greedy(target).value;
      targets[v] = only(mask<T>(target.lanes()), fma(run.discounts[v], value, targets[v]));
    });

    V loss(0), squared_norm(0), squared_target(0);
    worker.clear_gradient(size);
    worker.visit(
        run.replay.observations_and_actions().select(size, run.rows.data()), index, 0, size, [&] {
          const V wanted = targets[worker.first / width<T>];
          const V error = worker.descend(wanted, worker.evaluate());
          loss = fma(error, error, loss), squared_target = fma(wanted, wanted, squared_target);
          squared_norm += only(mask<T>(worker.lanes()), worker.work.features.squared_norm);
        });
    const auto mean = [&](V sum) { return double{reduce_add(sum)} / static_cast<double>(size); };
    auto& state = optimizer_->runs[index];
    state.steps = this->records_[index].steps;
    optimizer_->step(values_, index, worker.take_gradient(), 1.0 / static_cast<double>(size),
                     {mean(squared_norm), std::sqrt(mean(loss)), mean(squared_target)});
    return !state.diverged;
  }

  std::vector<Runs::Unfinished> unfinished(size_t run) const override {
    const Rollout<T>& rollout = runs_.at(run)->rollout;
    return {{rollout.episode_steps(0), rollout.return_so_far(0)}};
  }

  void transfer_own(size_t index, State& fields, Transfer::Direction direction) override {
    const Transfer state(fields, direction, 0);
    Run& run = *runs_[index];
    run.rollout.transfer(state.within("rollout"));
    state.require(run.rollout.steps(0) == this->records_[index].steps, "steps");
    run.random.transfer(state);
    run.replay.transfer(state.within("replay"));
    optimizer_->transfer(index, state.within("optimizer"));
    values_.function.transfer(index, state.within("model"));
    target_.function.transfer(index, state.within("target"));
  }

  const DqnSettings settings_;
  Subject<T> values_, target_;
  std::shared_ptr<Optimizer<T>> optimizer_;
  std::vector<std::unique_ptr<Run>> runs_;
};

}  // namespace eligo

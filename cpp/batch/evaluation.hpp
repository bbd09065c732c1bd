#pragma once

#include <atomic>

#include "envs/rollout.hpp"
#include "models/head.hpp"
#include "policies/policy.hpp"
#include "simd/float_mode.hpp"
#include "simd/threads.hpp"

namespace eligo {

struct EvaluationSettings {
  size_t trials;  ///< Per run. A trial is one whole episode or, with `steps`, that many steps.
  int64_t steps;  ///< `unlimited` for whole episodes.
  bool deterministic;
  Keys keys;
};

/// Plays each run's policy without learning, with that run's trials across the lanes. A trial has
/// streams of its own and is always played to its end, so short episodes are not favoured.
template <class T>
class Evaluation {
  using V = Lanes<T>;
  static constexpr size_t trials_per_job = 512;

 public:
  /// `totals` is [runs, trials], and gets NaN where the policy's outputs are not finite.
  Evaluation(const Environment<T>& task, Function<T> actor, const Policy<T>& policy,
             EvaluationSettings settings, size_t threads, double* totals)
      : actor_(std::move(actor)),
        settings_(settings),
        jobs_per_run_(ceil_div(settings.trials, trials_per_job)),
        totals_(totals) {
    const size_t players = task.shape.native ? std::min(threads, actor_.runs * jobs_per_run_) : 1;
    for (size_t i = 0; i < players; ++i) {
      players_.push_back(std::make_unique<Player>(*this, task, policy));
    }
  }

  /// The run, if any, with an episode that has no end in sight. The totals are then incomplete.
  std::atomic<int64_t> endless_run = -1;

  bool native() const { return players_[0]->rollout.shape().native; }

  /// One chunk of work. Returns whether there is more to do.
  bool work(int64_t ticks, size_t threads) {
    std::atomic<bool> more = false;
    parallel_for(players_.size(), threads, [&](size_t i, size_t) {
      const auto mode = FloatMode::flushing();
      if (players_[i]->play(ticks)) more = true;
    });
    return more && endless_run < 0;
  }

 private:
  struct alignas(cache_line) Player {
    Player(Evaluation& of, const Environment<T>& task, const Policy<T>& kind)
        : whole(of),
          rollout(task),
          policy(kind.another(Use::reading)),
          work(of.actor_.workspace()),
          action(kind.action_size) {}

    bool play(int64_t ticks) {
      const EvaluationSettings& settings = whole.settings_;
      for (; ticks > 0; --ticks) {
        if (!playing && !take_job()) return false;
        rollout.restart(playing);
        whole.actor_.basis().compute(rollout.observation(), playing, work.features);
        const V* outputs = whole.actor_.read(run, playing, work);
        if (const Bits lost = playing & ~bits(policy->observe(outputs, rollout.allowed()))) {
          for_each_lane(
              lost, [&](size_t lane) { finish(lane, std::numeric_limits<double>::quiet_NaN()); });
          continue;
        }
        const Mask<T> which = mask<T>(playing);
        if (settings.deterministic) {
          policy->mode(action.data());
        } else {
          policy->sample(random, which, action.data());
        }
        rollout.count(rollout.step(policy->command(action.data()), which), which,
                      [&](size_t lane, double episode_return, int64_t) {
                        earned[lane] += episode_return;
                        if (settings.steps == unlimited) rollout.stop(lane);
                      });
        if (rollout.endless()) return whole.endless_run = run, false;
        for_each_lane(playing & ~rollout.running(), [&](size_t lane) {
          finish(lane, earned[lane] + rollout.return_so_far(lane));
        });
      }
      return true;
    }

    bool take_job() {
      const size_t job = whole.next_job_++;
      if (job >= whole.actor_.runs * whole.jobs_per_run_) return false;
      run = job / whole.jobs_per_run_;
      policy->serve(run);
      next_trial = job % whole.jobs_per_run_ * trials_per_job;
      last_trial = std::min(next_trial + trials_per_job, whole.settings_.trials);
      for (size_t lane = 0; lane < rollout.shape().copies; ++lane) begin(lane);
      return true;
    }

    void begin(size_t lane) {
      if (next_trial == last_trial) return;
      trial[lane] = next_trial++, earned[lane] = 0;
      const Key key = whole.settings_.keys[run] / trial[lane];
      const int64_t steps = whole.settings_.steps;
      rollout.seed(lane, key / 0);
      random.seed(lane, key / 1);
      rollout.allow(lane, steps == unlimited ? steps : rollout.steps(lane) + steps,
                    steps == unlimited);
      playing |= bit(lane);
    }

    void finish(size_t lane, double total) {
      whole.totals_[run * whole.settings_.trials + trial[lane]] = total;
      playing &= ~bit(lane);
      begin(lane);
    }

    Evaluation& whole;
    Rollout<T> rollout;
    Random<T> random;
    std::unique_ptr<Policy<T>> policy;
    Workspace<T> work;
    Buffer<V> action;
    Bits playing = 0;
    size_t run = 0, next_trial = 0, last_trial = 0;
    std::array<size_t, width<T>> trial{};
    std::array<double, width<T>> earned{};
  };

  Function<T> actor_;
  EvaluationSettings settings_;
  size_t jobs_per_run_;
  double* totals_;
  std::atomic<size_t> next_job_ = 0;
  std::vector<std::unique_ptr<Player>> players_;
};

}  // namespace eligo

#pragma once

#include <optional>

#include "envs/rollout.hpp"
#include "models/head.hpp"
#include "models/storage.hpp"
#include "online/episode_log.hpp"
#include "online/step_sizes.hpp"
#include "policies/policy.hpp"

namespace eligo {

/// All that makes an online learner. The vectors have one entry per run.
template <class T>
struct Plan {
  std::shared_ptr<const Environment<T>> environment;
  std::shared_ptr<const Policy<T>> policy;
  /// The critic's may be the same object, or null for no critic.
  std::shared_ptr<const Basis<T>> actor_basis, critic_basis;
  std::vector<double> gamma, lambda, entropy;
  StepSizeSettings actor_lr, critic_lr;
  bool discount_gradient;
  Key key;

  size_t runs() const { return gamma.size(); }
};

/// When a run stops. The counts are from the last call of `Block::start`.
struct Goal {
  std::optional<int64_t> steps, episodes;
  std::optional<double> target;
};

/// Up to one vector of runs that step together: the stages, and all that the learners share.
template <class T>
class alignas(cache_line) Block {
 protected:
  using V = Lanes<T>;

 public:
  virtual ~Block() = default;

  void start() {
    for (size_t lane = 0; lane < logs_.size(); ++lane) {
      start_[lane] = {rollout_.steps(lane), logs_[lane].count()};
    }
  }

  /// Works toward the goal for at most `ticks` rounds, and says whether there is more to do.
  bool work(const Goal& goal, int64_t ticks) {
    goal_ = goal;
    for (size_t lane = 0; lane < logs_.size(); ++lane) {
      const int64_t from = start_[lane].steps;
      rollout_.allow(lane, from + std::min(goal.steps.value_or(unlimited), unlimited - from),
                     !traced_ || !goal.steps);
      if (diverged(lane) || arrived(lane)) rollout_.stop(lane);
    }
    const bool more = run(ticks);
    rollout_.require_ends();
    return more;
  }

  const Head<T>& actor() const { return actor_; }
  const Head<T>& critic() const { return critic_; }
  const Rollout<T>& rollout() const { return rollout_; }
  int64_t steps_at_start(size_t lane) const { return start_[lane].steps; }
  EpisodeLog& log(size_t lane) { return logs_[lane]; }
  bool diverged(size_t lane) const { return diverged_ & bit(lane); }

  virtual void transfer(const Transfer& state) {
    rollout_.transfer(state.within("rollout"));
    random_.transfer(state);
    actor_.model->transfer(state.within("model"));
    if (second_model_) second_model_->transfer(state.within("critic_model"));
    clock_.transfer(state.within("clock"));
    actor_lr_.transfer(state.within("actor_lr"));
    critic_lr_.transfer(state.within("critic_lr"));
    standardise_.transfer(state.within("error"));
    logs_[state.lane()].transfer(state.within("log"));
    state.lanes("action", action_.data(), action_.size());
    state.lanes("importance", &importance_);
    state.flag("diverged", diverged_);
  }

 protected:
  Block(const Plan<T>& plan, size_t first_run, size_t runs, bool traced)
      : rollout_(*plan.environment),
        policy_(plan.policy->another(plan.actor_lr.automatic ? Use::guided : Use::learning)),
        action_(policy_->action_size),
        actor_lr_(plan.actor_lr, first_run, runs),
        critic_lr_(plan.critic_lr, first_run, runs),
        gamma_(load(plan.gamma, first_run, runs)),
        importance_decay_(plan.discount_gradient ? gamma_ : V(1)),
        entropy_(load(plan.entropy, first_run, runs)),
        has_entropy_(any(entropy_ != T(0))),
        pulls_(policy_->pulls()),
        traced_(traced),
        logs_(runs) {
    const bool shared = plan.critic_basis == plan.actor_basis;
    const bool direct = !traced || has_entropy_ || pulls_;
    actor_ = {make_model(plan.actor_basis, {policy_->output_size + shared, traced, direct}, runs),
              0, policy_->output_size};
    if (shared) {
      critic_ = {actor_.model, policy_->output_size, 1};
    } else if (plan.critic_basis) {
      second_model_ = make_model(plan.critic_basis, {1, traced, !traced}, runs);
      critic_ = {second_model_, 0, 1};
    }
    for (size_t lane = 0; lane < runs; ++lane) {
      const Key key = plan.key / (first_run + lane);
      rollout_.seed(lane, key / 0);
      random_.seed(lane, key / 1);
    }
  }

  /// Between calls, a lane that has stopped keeps no valid outputs: begin with `look`.
  virtual bool run(int64_t ticks) = 0;

  static V load(const std::vector<double>& values, size_t first_run, size_t runs) {
    V lanes(0);
    for (size_t lane = 0; lane < runs; ++lane) at(lanes, lane) = T(values[first_run + lane]);
    return lanes;
  }

  void look(const V* observation, Bits lanes) {
    actor_.model->look(observation, lanes);
    if (second_model_) second_model_->look(observation, lanes);
  }

  void advance(V decay, const V* observation, Bits lanes) {
    actor_.model->advance(decay, observation, lanes);
    if (second_model_) second_model_->advance(decay, observation, lanes);
  }

  /// Steps the environment with `action_`.
  Outcome<T> act(Mask<T> which) { return rollout_.step(policy_->command(action_.data()), which); }

  /// Counts that step. Returns the lanes whose episode it ended.
  Bits count(const Outcome<T>& outcome, Mask<T> which) {
    Bits ended = 0;
    rollout_.count(outcome, which, [&](size_t lane, double episode_return, int64_t length) {
      logs_[lane].add(episode_return, length);
      if (arrived(lane)) rollout_.stop(lane);
      ended |= bit(lane);
    });
    return ended;
  }

  /// Stops for good those of the lanes that are not `sound`, and returns the others.
  Bits keep_sound(Bits lanes, Mask<T> sound) {
    if (const Bits lost = lanes & ~bits(sound)) [[unlikely]] {
      for_each_lane(lost, [&](size_t lane) { rollout_.stop(lane); });
      diverged_ |= lost;
      lanes &= ~lost;
    }
    return lanes;
  }

  /// The error as the actor's step takes it.
  V for_actor(V error, Mask<T> which) {
    return actor_lr_.automatic ? standardise_(error, clock_, which) : error;
  }

  /// Adds the actor's terms that no error multiplies: the entropy bonus and the policy's pull.
  bool has_direct_terms() const { return has_entropy_ || pulls_; }
  void add_direct_terms(V actor_step) {
    if (has_entropy_) {
      policy_->add_entropy_gradient(actor_step * entropy_ * importance_, actor_.direct());
    }
    if (pulls_) policy_->add_pull(actor_step, actor_.direct());
  }

  Rollout<T> rollout_;
  Random<T> random_;
  std::unique_ptr<Policy<T>> policy_;
  Head<T> actor_, critic_;
  Buffer<V> action_;
  Clock<T> clock_;
  StepSize<T> actor_lr_, critic_lr_;
  const V gamma_, importance_decay_;
  /// The book's I: γ^t, or 1 without `discount_gradient`.
  V importance_ = V(1);

 private:
  bool arrived(size_t lane) const {
    const EpisodeLog& log = logs_[lane];
    return (goal_.episodes && log.count() - start_[lane].episodes >= *goal_.episodes) ||
           (goal_.target && log.averages(*goal_.target));
  }

  struct Counts {
    int64_t steps = 0, episodes = 0;
  };

  const V entropy_;
  Standardiser<T> standardise_;
  std::shared_ptr<Model<T>> second_model_;  ///< The critic's, where it has features of its own.
  const bool has_entropy_, pulls_, traced_;
  Bits diverged_ = 0;
  Goal goal_;
  std::array<Counts, width<T>> start_{};
  std::vector<EpisodeLog> logs_;
};

}  // namespace eligo

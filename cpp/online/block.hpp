#pragma once

#include <optional>

#include "envs/rollout.hpp"
#include "models/head.hpp"
#include "models/storage.hpp"
#include "online/average_reward.hpp"
#include "online/plan.hpp"
#include "online/runs.hpp"
#include "online/trace_decay.hpp"

namespace eligo {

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
      rollout_.allow(lane, goal.last_step(start_[lane]),
                     whole_episodes_ || !(goal.steps || average_));
      if (diverged_ & bit(lane) || goal.met(logs_[lane], start_[lane])) rollout_.stop(lane);
    }
    return run(ticks);
  }

  const Head<T>& actor() const { return actor_; }
  const Head<T>& critic() const { return critic_; }
  EpisodeLog& log(size_t lane) { return logs_[lane]; }

  Runs::Status status(size_t lane) const {
    return {rollout_.steps(lane), start_[lane].steps, (diverged_ & bit(lane)) != 0,
            (rollout_.endless() & bit(lane)) != 0};
  }

  Runs::Unfinished unfinished(size_t lane) const {
    return {rollout_.episode_steps(lane),
            average_ ? average_->mean_so_far(lane) : rollout_.return_so_far(lane)};
  }

  virtual void transfer(const Transfer& state) {
    rollout_.transfer(state.within("rollout"));
    random_.transfer(state);
    actor_.model->transfer(state.within("model"));
    if (second_model_) second_model_->transfer(state.within("critic_model"));
    clock_.transfer(state.within("clock"));
    actor_lr_.transfer(state.within("actor_lr"));
    critic_lr_.transfer(state.within("critic_lr"));
    standardise_.transfer(state.within("error"));
    if (average_) average_->transfer(state.within("average_reward"));
    logs_[state.lane()].transfer(state.within("log"));
    state.lanes("action", action_.data(), action_.size());
    state.lanes("importance", &importance_);
    state.flag("diverged", diverged_);
  }

 protected:
  Block(const Plan<T>& plan, size_t first_run, size_t runs, Needs needs)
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
        whole_episodes_(needs.whole_episodes),
        logs_(runs) {
    auto models = plan.models(needs);
    models[0].second.direct |= has_direct_terms();
    actor_ = {make_model(models[0].first, models[0].second, runs), 0, policy_->output_size};
    if (models.size() == 2) {
      second_model_ = make_model(models[1].first, models[1].second, runs);
      critic_ = {second_model_, 0, plan.critic_outputs(needs)};
    } else if (plan.critic_basis) {
      critic_ = {actor_.model, actor_.count, plan.critic_outputs(needs)};
    } else if (needs.action_values) {
      critic_ = actor_;
    }
    if (plan.reward_lr) average_.emplace(*plan.reward_lr, first_run, runs);
    for (size_t lane = 0; lane < runs; ++lane) {
      const Key key = plan.keys[first_run + lane];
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

  /// Sets the policy's distribution from the current outputs, which are those of this observation.
  Mask<T> observe(const V* observation) {
    return policy_->observe(actor_.outputs(), rollout_.allowed(observation));
  }
  Mask<T> observe() { return observe(rollout_.observation()); }

  void advance(V decay, const V* observation, Bits lanes) {
    actor_.model->advance(decay, observation, lanes);
    if (second_model_) second_model_->advance(decay, observation, lanes);
  }

  void turn() {
    actor_.model->turn();
    if (second_model_) second_model_->turn();
  }

  void settle(Bits lanes) {
    actor_.model->settle(lanes);
    if (second_model_) second_model_->settle(lanes);
  }

  /// Steps the environment with `action_`. In a continuing task a termination ends nothing: the
  /// step leads straight on to the first state of the next episode.
  Outcome<T> act(Mask<T> which) {
    Outcome<T> outcome = rollout_.step(policy_->command(action_.data()), which);
    if (average_) [[unlikely]]
      continue_after(outcome, which);
    return outcome;
  }

  /// Counts that step. Returns the lanes whose episode it ended.
  Bits count(const Outcome<T>& outcome, Mask<T> which) {
    if (average_) return cut_;
    Bits ended = 0;
    rollout_.count(outcome, which, [&](size_t lane, double episode_return, int64_t length) {
      record(lane, episode_return, length);
      ended |= bit(lane);
    });
    return ended;
  }

  /// δ = target − v(S), w += α·δ·∇v(S) and θ += α·I·δ·∇ ln π(A|S), at the current observation, for
  /// `advance` or `settle` to add. Returns the lanes where the steps are finite.
  Mask<T> learn_toward(V target, const V* action, Mask<T> which) {
    V delta = target, critic_step(0);
    if (critic_.model) {
      delta -= critic_.value();
      critic_step = critic_lr_.next(clock_, critic_.squared_norm(), V(1), which) * delta;
      critic_.direct()[0] = only(which, critic_step);
    }
    const V actor_lr = actor_lr_.next(clock_, actor_.squared_norm(), V(1), which);
    const V actor_step = actor_lr * importance_ * for_actor(delta, which);
    policy_->score(action, only(which, actor_step), actor_.direct());
    add_direct_terms(only(which, actor_lr));
    if (average_) average_->learn(delta, clock_, which);
    assign(which, importance_, importance_ * importance_decay_);
    clock_.tick(which);
    return finite(critic_step) & finite(actor_step);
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

  /// What the actor's step makes of one unit of reward, given this error.
  V per_unit_of(V error, Mask<T> which) {
    return actor_lr_.automatic ? standardise_.per_unit(error, clock_, which) : V(1);
  }

  bool has_direct_terms() const { return has_entropy_ || pulls_; }

  /// Adds the actor's terms that no error multiplies: the entropy bonus and the policy's pull.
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
  std::optional<AverageReward<T>> average_;
  const V gamma_, importance_decay_;
  /// The book's I: γ^t, or 1 without `discount_gradient`.
  V importance_ = V(1);

 private:
  void record(size_t lane, double score, int64_t length) {
    logs_[lane].add(score, length);
    if (goal_.met(logs_[lane], start_[lane])) rollout_.stop(lane);
  }

  [[gnu::noinline]] void continue_after(Outcome<T>& outcome, Mask<T> which) {
    cut_ = 0;
    rollout_.count(outcome, which, [&](size_t lane, double, int64_t) { cut_ |= bit(lane); });
    average_->count(outcome.reward, which, [&](size_t lane, double mean) {
      record(lane, mean, AverageReward<T>::window);
    });
    cut_ &= ~rollout_.restart(bits(which & outcome.terminated));
    outcome.terminated = Mask<T>(false);
  }

  const V entropy_;
  Standardiser<T> standardise_;
  std::shared_ptr<Model<T>> second_model_;  ///< The critic's, where it has features of its own.
  const bool has_entropy_, pulls_, whole_episodes_;
  Bits diverged_ = 0, cut_ = 0;
  Goal goal_;
  std::array<Start, width<T>> start_{};
  std::vector<EpisodeLog> logs_;
};

}  // namespace eligo

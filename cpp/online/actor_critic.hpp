#pragma once

#include "online/block.hpp"

namespace eligo {

/// Actor-critic with eligibility traces (Sutton and Barto, section 13.6). λ = 0 is section 13.5.
template <class T>
class ActorCritic final : public Block<T> {
  using V = Lanes<T>;
  using Base = Block<T>;
  using Base::action_, Base::actor_, Base::actor_lr_, Base::average_, Base::clock_, Base::critic_,
      Base::critic_lr_, Base::gamma_, Base::importance_, Base::policy_, Base::random_,
      Base::rollout_;

 public:
  static constexpr Needs needs{.traces = true};

  ActorCritic(const Plan<T>& plan, size_t first_run, size_t runs)
      : Base(plan, first_run, runs, needs),
        decay_(gamma_ * Base::load(plan.lambda, first_run, runs)) {
    critic_.gradient()[0] = V(1);
  }

  void transfer(const Transfer& state) override {
    Base::transfer(state);
    decay_.transfer(state);
  }

 private:
  [[gnu::flatten]] bool run(int64_t ticks) override {
    Bits unseen = rollout_.running();
    for (; ticks > 0 && rollout_.running(); --ticks) {
      if (const Bits starting = rollout_.restart(rollout_.running())) {
        // The traces are cleared only now that the last episode's last update is made.
        decay_.cut(mask<T>(starting));
        assign(mask<T>(starting), importance_, V(1));
        unseen |= starting;
      }
      if (unseen) this->look(rollout_.observation(), std::exchange(unseen, 0));
      step(this->keep_sound(rollout_.running(), this->observe()));
    }
    return rollout_.running();
  }

  void step(Bits lanes) {
    const Mask<T> which = mask<T>(lanes);
    policy_->sample(random_, which, action_.data());
    const Outcome<T> outcome = this->act(which);

    const V reach = decay_.reach(which);
    const V critic_lr = critic_lr_.next(clock_, critic_.squared_norm(), reach, which);
    const V actor_lr = actor_lr_.next(clock_, actor_.squared_norm(), reach, which);

    // z ← γλ·z + ∇v for the critic, and z ← γλ·z + I·∇ ln π for the actor.
    const V value = critic_.value();
    policy_->score(action_.data(), importance_, actor_.gradient());
    if (this->has_direct_terms()) {
      std::fill_n(actor_.direct(), actor_.count, V(0));
      this->add_direct_terms(actor_lr);
    }
    this->advance(decay_.take(which), rollout_.observation(), lanes);

    const V reward = average_ ? outcome.reward - average_->estimate() : outcome.reward;
    const V delta = fma(only(~outcome.terminated, gamma_), critic_.value(), reward - value);
    const V critic_step = critic_lr * delta, actor_step = actor_lr * this->for_actor(delta, which);
    const Mask<T> sound = finite(critic_step) & finite(actor_step);
    actor_.update(actor_step, which & sound);
    critic_.update(critic_step, which & sound);
    if (average_) average_->learn(delta, clock_, which);

    assign(which, importance_, importance_ * this->importance_decay_);
    clock_.tick(which);
    this->count(outcome, which);
    this->keep_sound(lanes, sound);
  }

  TraceDecay<T> decay_;
};

}  // namespace eligo

#pragma once

#include "online/block.hpp"

namespace eligo {

/// Semi-gradient control with accumulating traces. The actor and the critic are the same values.
template <class T>
class Sarsa final : public Block<T> {
  using V = Lanes<T>;
  using Base = Block<T>;
  using Base::action_, Base::average_, Base::clock_, Base::critic_, Base::critic_lr_, Base::gamma_,
      Base::policy_, Base::random_, Base::rollout_;

 public:
  static constexpr Needs needs{.traces = true, .action_values = true};

  Sarsa(const Plan<T>& plan, size_t first_run, size_t runs)
      : Base(plan, first_run, runs, needs),
        backup_(plan.backup),
        exploration_(*plan.exploration, first_run, runs),
        decay_(gamma_ * Base::load(plan.lambda, first_run, runs)),
        values_(critic_.count),
        probabilities_(critic_.count) {}

  void transfer(const Transfer& state) override {
    Base::transfer(state);
    decay_.transfer(state);
    // It goes to the environment as it is.
    state.require_index(action_[0], critic_.count, "action");
  }

 private:
  [[gnu::flatten]] bool run(int64_t ticks) override {
    Bits unseen = rollout_.running();
    for (; ticks > 0 && rollout_.running(); --ticks) {
      Bits lanes = rollout_.running();
      const Bits starting = rollout_.restart(lanes);
      decay_.cut(mask<T>(starting));
      unseen |= starting;
      if (unseen) this->look(rollout_.observation(), std::exchange(unseen, 0));
      policy_->exploration = exploration_.next(clock_, V(1), V(1), mask<T>(lanes));
      // Sarsa has chosen its action already, for the last step's target.
      if (const Bits choosing = backup_ == Backup::sampled ? starting : lanes) {
        lanes = this->keep_sound(lanes, this->observe());
        policy_->sample(random_, mask<T>(choosing & lanes), action_.data());
      }
      step(lanes);
    }
    return rollout_.running();
  }

  void step(Bits lanes) {
    const Mask<T> which = mask<T>(lanes);
    const V value = taken(critic_.outputs());
    if (backup_ == Backup::greatest) decay_.cut(which & (value < best(critic_.outputs())));
    for (size_t a = 0; a < critic_.count; ++a)
      critic_.gradient()[a] = only(action_[0] == T(a), T(1));
    const Outcome<T> outcome = this->act(which);
    const V lr = critic_lr_.next(clock_, critic_.squared_norm(), decay_.reach(which), which);

    // z ← γλ·z + ∇q(S, A)
    this->advance(decay_.take(which), rollout_.observation(), lanes);

    const V reward = average_ ? outcome.reward - average_->estimate() : outcome.reward;
    const V delta = fma(only(~outcome.terminated, gamma_), next_value(which), reward - value);
    const Mask<T> sound = finite(lr * delta);
    critic_.update(lr * delta, which & sound);
    if (average_) average_->learn(delta, clock_, which);

    clock_.tick(which);
    this->count(outcome, which);
    this->keep_sound(lanes, sound);
  }

  /// It is NaN where the values are not all finite.
  V next_value(Mask<T> which) {
    V* q = values_.data();
    for (size_t a = 0; a < critic_.count; ++a) q[a] = critic_.model->output(a);
    if (backup_ == Backup::greatest) return best(q);
    const Mask<T> sound = policy_->observe(q, rollout_.allowed());
    V value = select(sound, V(0), V(std::numeric_limits<T>::quiet_NaN()));
    if (backup_ == Backup::sampled) {
      policy_->sample(random_, which, action_.data());
      return value + taken(q);
    }
    policy_->parameters(probabilities_.data());
    for (size_t a = 0; a < critic_.count; ++a) value = fma(probabilities_[a], q[a], value);
    return value;
  }

  V taken(const V* q) const {
    V value = q[0];
    for (size_t a = 1; a < critic_.count; ++a) assign(action_[0] == T(a), value, q[a]);
    return value;
  }

  V best(const V* q) const { return greatest(q, rollout_.allowed(), critic_.count).value; }

  const Backup backup_;
  StepSize<T> exploration_;
  TraceDecay<T> decay_;
  Buffer<V> values_, probabilities_;
};

}  // namespace eligo

#pragma once

#include "online/block.hpp"

namespace eligo {

/// The all-actions policy gradient (Sutton and Barto, equation 13.7), with action values learned by
/// Expected Sarsa (section 6.6).
template <class T>
class AllActions final : public Block<T> {
  using V = Lanes<T>;
  using Base = Block<T>;
  using Base::action_, Base::actor_, Base::actor_lr_, Base::clock_, Base::critic_, Base::critic_lr_,
      Base::gamma_, Base::importance_, Base::policy_, Base::random_, Base::rollout_;

 public:
  static constexpr Needs needs{.action_values = true};

  AllActions(const Plan<T>& plan, size_t first_run, size_t runs)
      : Base(plan, first_run, runs, needs), probabilities_(critic_.count), slopes_(critic_.count) {}

 private:
  [[gnu::flatten]] bool run(int64_t ticks) override {
    Bits unseen = rollout_.running();
    for (; ticks > 0 && rollout_.running(); --ticks) {
      const Bits starting = rollout_.restart(rollout_.running());
      assign(mask<T>(starting), importance_, V(1));
      unseen |= starting;
      if (unseen) this->look(rollout_.observation(), std::exchange(unseen, 0));
      step(this->keep_sound(rollout_.running(), this->observe()));
    }
    return rollout_.running();
  }

  void step(Bits lanes) {
    const Mask<T> which = mask<T>(lanes);
    const size_t actions = critic_.count, unstored = actions - actor_.count;
    policy_->sample(random_, which, action_.data());
    const Outcome<T> outcome = this->act(which);
    const V critic_lr = critic_lr_.next(clock_, critic_.squared_norm(), V(1), which);
    const V actor_lr = actor_lr_.next(clock_, actor_.squared_norm(), V(1), which);

    // Σ_a q(S, a)·∇π(a|S) has the slope π(a)·(q(a) − v) in the preference for a.
    const V value = expected_value(), *q = critic_.outputs();
    V taken(0);
    for (size_t a = 0; a < actions; ++a) {
      slopes_[a] = probabilities_[a] * (q[a] - value);
      assign(action_[0] == T(a), taken, q[a]);
    }
    std::fill_n(actor_.direct(), actor_.count, V(0));
    this->add_direct_terms(actor_lr);

    this->turn();
    this->look(rollout_.observation(), lanes);
    this->observe();
    const V delta =
        fma(only(~outcome.terminated, gamma_), expected_value(), outcome.reward - taken);
    const V critic_step = critic_lr * delta;
    const V actor_step = actor_lr * importance_ * this->per_unit_of(delta, which);
    for (size_t a = 0; a < actions; ++a)
      critic_.direct()[a] = only(action_[0] == T(a), critic_step);
    for (size_t k = 0; k < actor_.count; ++k)
      actor_.direct()[k] += actor_step * slopes_[unstored + k];

    assign(which, importance_, importance_ * this->importance_decay_);
    clock_.tick(which);
    this->count(outcome, which);
    this->settle(this->keep_sound(lanes, finite(critic_step) & finite(actor_step)));
  }

  /// Σ_a π(a)·q(a), at the current observation.
  V expected_value() {
    policy_->parameters(probabilities_.data());
    const V* q = critic_.outputs();
    V sum(0);
    for (size_t a = 0; a < critic_.count; ++a) sum = fma(probabilities_[a], q[a], sum);
    return sum;
  }

  Buffer<V> probabilities_, slopes_;
};

}  // namespace eligo
